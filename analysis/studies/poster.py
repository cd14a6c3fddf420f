"""How MC dropout differs from one pass in the poster's network, by dropout's position."""

from __future__ import annotations

from collections.abc import Callable

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from analysis.report.figures import GREY, MARKERS, PAGE_WIDTH, PALETTE, Look, Plot, add_legend
from analysis.studies.lines import draw_range

_MEASURES = ("confidence", "accuracy")
_SPREAD = "Mean and range over seeds."
_CLAIM = "The poster has MC dropout's confidence below the line, and its accuracy mostly above."


def plots(read: Callable[[str], pd.DataFrame]) -> dict[str, Plot]:
    curves = read("curves").query("part == 'test'")
    looks = {
        position: Look(position, PALETTE[number], MARKERS[number])
        for number, position in enumerate(curves["position"].unique())
    }
    whole = curves["training_images"] == curves["training_images"].max()
    return {
        "gap-by-step": _by_step(_gaps(curves[whole], "step"), looks),
        "gap-by-corruption": _by_corruption(_gaps(read("corruption")), looks),
        "overfitting": _overfitting(curves[~whole], looks),
    }


def _gaps(rows: pd.DataFrame, *keys: str) -> pd.DataFrame:
    """MC dropout minus one pass, in points."""
    values = rows.set_index(["prediction", "position", "seed", "corrupted", *keys])[list(_MEASURES)]
    return (100 * (values.loc["mc"] - values.loc["standard"])).reset_index()


def _draw(axes: Axes, rows: pd.DataFrame, x: str, y: str, looks: dict[str, Look]) -> None:
    for position, each in rows.groupby("position"):
        draw_range(axes, each, x, y, looks[str(position)], logarithmic=x == "step")


def _finished(figure: Figure, rows: pd.DataFrame, looks: dict[str, Look]) -> Figure:
    add_legend(figure, [look for position, look in looks.items() if position in set(rows["position"])])
    return figure


def _by_step(gaps: pd.DataFrame, looks: dict[str, Look]) -> Plot:
    figure = Figure(figsize=(PAGE_WIDTH, 4.0), layout="constrained")
    panels = figure.subplots(2, gaps["corrupted"].nunique(), sharex=True)
    for column, (percent, rows) in zip(panels.T, gaps.groupby("corrupted"), strict=True):
        for axes, measure in zip(column, _MEASURES, strict=True):
            axes.axhline(0, color=GREY, linewidth=0.7)
            _draw(axes, rows, "step", measure, looks)
        column[0].set_title(f"{percent}% of pixels corrupted")
        column[1].set_xlabel("training steps")
    for axes, measure in zip(panels[:, 0], _MEASURES, strict=True):
        axes.set_ylabel(f"{measure}: MC minus\none pass, in points")
    return Plot(_finished(figure, gaps, looks), "The gap as training goes on", f"{_SPREAD} {_CLAIM}")


def _by_corruption(gaps: pd.DataFrame, looks: dict[str, Look]) -> Plot:
    figure = Figure(figsize=(PAGE_WIDTH, 2.5), layout="constrained")
    for axes, measure in zip(figure.subplots(1, 2), _MEASURES, strict=True):
        axes.axhline(0, color=GREY, linewidth=0.7)
        _draw(axes, gaps, "corrupted", measure, looks)
        axes.set(xlabel="corrupted pixels (%)", ylabel=f"{measure}: MC minus\none pass, in points")
    return Plot(_finished(figure, gaps, looks), "The gap after training", f"{_SPREAD} {_CLAIM}")


def _overfitting(curves: pd.DataFrame, looks: dict[str, Look]) -> Plot:
    sampled = curves.loc[curves["prediction"] == "mc", "position"]
    curves = curves[(curves["prediction"] == "mc") | ~curves["position"].isin(sampled)]
    figure = Figure(figsize=(PAGE_WIDTH, 2.5), layout="constrained")
    for axes, (images, rows) in zip(figure.subplots(1, 2), curves.groupby("training_images"), strict=True):
        _draw(axes, rows, "step", "ll", looks)
        axes.set(title=f"{images:,} training images", xlabel="training steps", ylabel="test log-likelihood")
    caption = f"{_SPREAD} A network with dropout predicts by MC dropout."
    return Plot(_finished(figure, curves, looks), "On few images", caption)
