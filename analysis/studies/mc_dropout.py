"""The figures of MC dropout: the poster's own and one of the training rate, then the gaps in its network."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullLocator, PercentFormatter

from analysis.report.figures import GREY, MARKERS, PALETTE, Look, Plot, add_legend, blank_figure, where
from analysis.results import ReadTable
from analysis.studies.panels import draw_range, panels

_STANDARD, _MC = Look("standard dropout", PALETTE[4], "^"), Look("MC dropout", PALETTE[1], "s")
_WAYS = {"standard": _STANDARD, "mc": _MC}
_NONE = Look("no dropout", "#000000", "o")
_MEASURES = ("confidence", "accuracy")
_SPREAD = "Mean and range over seeds."
_CLAIM = "The poster has MC dropout's confidence below the line, and its accuracy mostly above."


def plots(read: ReadTable) -> dict[str, Plot]:
    images, corruption = read("images").set_index("image"), read("corruption")
    return {
        "learning-curves": _curves(read("curves"), corruption["rate"].iloc[0]),
        "corruption": _corruption(corruption, images),
        "ambiguous-digit": _ambiguous(read("samples"), images.loc["ambiguous"]),
        "passes": _passes(read("passes")),
        "training-rate": _training_rate(read("training-rates")),
    }


def _show(axes: Axes, image: pd.Series, title: str) -> None:
    pixels = np.array(image["pixels"].split(), dtype=float)
    axes.imshow(pixels.reshape(int(len(pixels) ** 0.5), -1), cmap="gray_r", vmin=0, vmax=255)
    axes.set(title=title)
    axes.set_axis_off()


def _curves(curves: pd.DataFrame, rate: float) -> Plot:
    sizes = sorted(set(curves["training_images"]), reverse=True)
    lines = [(0.0, "standard", _NONE), (rate, "standard", _STANDARD), (rate, "mc", _MC)]
    figure, grid = panels(4.0, 2, len(sizes), sharex=True)
    for (error, ll), size in zip(grid.T, sizes, strict=True):
        for drop, way, look in lines:
            for part, style, marker in (("test", "-", look.marker), ("training", ":", "")):
                rows = where(curves, training_images=size, rate=drop, prediction=way, part=part)
                error.plot(rows["step"], 1 - rows["accuracy"], style, color=look.colour, marker=marker, ms=3)
                ll.plot(rows["step"], -rows["ll"], style, color=look.colour, marker=marker, ms=3)
        error.set(title=f"{size:,} training images", ylabel="error", ylim=(0, None))
        error.yaxis.set_major_formatter(PercentFormatter(1))
        ll.set(xlabel="steps", ylabel="negative log-likelihood", ylim=(0, None), xlim=(0, None))
    handles = [Line2D([], [], color=look.colour, marker=look.marker, label=look.label) for *_, look in lines]
    handles.append(Line2D([], [], color=GREY, linestyle=":", label="on training images"))
    figure.legend(handles=handles, loc="outside upper center", ncols=len(handles))
    return Plot(figure, "Learning curves", f"Solid lines are on test images. The dropout rate is {rate:g}.")


def _corruption(corruption: pd.DataFrame, images: pd.DataFrame) -> Plot:
    percents = sorted(set(corruption["corrupted"]))
    figure = blank_figure(3.3)
    grid = figure.add_gridspec(2, 1, height_ratios=(1, 3.2))
    pictures = grid[0].subgridspec(1, len(percents)).subplots(squeeze=False)
    for axes, percent in zip(pictures.flat, percents, strict=True):
        _show(axes, images.loc[f"corrupted {percent}"], f"{percent}%")
    measures = {"accuracy": "accuracy", "confidence": "mean confidence", "ece": "ECE"}
    curves = grid[1].subgridspec(1, 3).subplots(squeeze=False)
    for axes, (measure, label) in zip(curves.flat, measures.items(), strict=True):
        for way, look in _WAYS.items():
            rows = where(corruption, prediction=way)
            look.plot(axes, rows["corrupted"], rows[measure], ms=3)
        axes.set(xlabel="corrupted pixels (%)", ylabel=label, ylim=(0, 1.02), xticks=percents)
        axes.grid(axis="y")
    add_legend(figure, _WAYS.values())
    return Plot(figure, "Corrupted pixels", "One network, predicting in two ways from the same images.")


def _ambiguous(samples: pd.DataFrame, image: pd.Series) -> Plot:
    figure = blank_figure(2.5, width=5.6)
    picture, axes = figure.subplots(1, 2, width_ratios=(1, 3.5))
    _show(picture, image, f"labelled {image['label']}")
    passes, standard = where(samples, prediction="mc"), where(samples, prediction="standard")
    jittered = passes["digit"] + 0.5 * (passes["pass"] / max(1, passes["pass"].max()) - 0.5)
    axes.scatter(jittered, passes["probability"], 7, _MC.colour, alpha=0.45, linewidths=0, label="one pass")
    means = passes.groupby("digit")["probability"].mean()
    axes.hlines(means, means.index - 0.35, means.index + 0.35, _MC.colour, label="their mean")
    style = {"marker": _STANDARD.marker, "label": _STANDARD.label}
    axes.scatter(standard["digit"], standard["probability"], 18, _STANDARD.colour, **style)
    axes.set(xticks=means.index, xlabel="digit", ylabel="probability", ylim=(-0.03, 1.03))
    figure.legend(loc="outside upper center", ncols=3)
    return Plot(figure, "An ambiguous digit", "The test image whose second likeliest class is likeliest.")


def _passes(passes: pd.DataFrame) -> Plot:
    figure, ((mean, spread),) = panels(2.6, 1, 2)
    colours = (PALETTE[3], PALETTE[2], PALETTE[1], PALETTE[5])
    for (rate, rows), colour in zip(passes.query("test_rate > 0").groupby("test_rate"), colours, strict=True):
        mean.plot(rows["passes"], rows["error"], color=colour, label=f"test-time rate {rate:g}")
        spread.plot(rows["passes"], rows["error_sd"], color=colour)
    standard = where(passes, test_rate=0)["error"].item()
    mean.axhline(standard, color=_STANDARD.colour, linestyle="--", label=_STANDARD.label)
    for axes, label in ((mean, "mean error (%)"), (spread, "standard deviation of the error (%)")):
        axes.set_xscale("log", base=2)
        axes.set(yscale="log", xlabel="forward passes", ylabel=label)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_locator=NullLocator())
        axes.yaxis.set_major_formatter(lambda value, _: f"{100 * value:.3g}")
        axes.grid(axis="y")
    figure.legend(loc="outside upper center", ncols=5)
    caption = "Over repeated predictions of one network, each with other masks."
    return Plot(figure, "Bias and variance", caption)


def _training_rate(scores: pd.DataFrame) -> Plot:
    scores = scores.assign(error=1 - scores["accuracy"], nll=-scores["ll"]).sort_values("rate")
    measures = {"error": "error", "nll": "negative log-likelihood", "ece": "ECE"}
    rates = scores["rate"].unique()
    figure, grid = panels(3.9, 2, 3, sharex=True)
    for row, percent in zip(grid, (0, 40), strict=True):
        rows, title = where(scores, corrupted=percent), f"{percent}% of pixels corrupted"
        for axes, (measure, label) in zip(row, measures.items(), strict=True):
            for way, look in _WAYS.items():
                line = rows[(rows["prediction"] == way) | (rows["rate"] == 0)]
                look.plot(axes, line["rate"], line[measure], ms=3)
            axes.set(title=title, xlabel="dropout rate in training", ylabel=label, ylim=(0, None))
            axes.set_xticks(rates, [f"{rate:g}" for rate in rates])
            axes.tick_params(labelbottom=True)
    add_legend(figure, _WAYS.values())
    return Plot(figure, "The training rate", "A network for each rate, with its own learning rate and decay.")


def poster_plots(read: ReadTable) -> dict[str, Plot]:
    curves = where(read("curves"), part="test")
    looks = {name: Look(name, PALETTE[i], MARKERS[i]) for i, name in enumerate(curves["position"].unique())}
    whole = curves["training_images"] == curves["training_images"].max()
    return {
        "gap-by-step": _gap_by_step(_gaps(curves[whole], "step"), looks),
        "gap-by-corruption": _gap_by_corruption(_gaps(read("corruption")), looks),
        "overfitting": _overfitting(curves[~whole], looks),
    }


def _gaps(rows: pd.DataFrame, *keys: str) -> pd.DataFrame:
    """Subtract one pass from MC dropout, in points."""
    values = rows.set_index(["prediction", "position", "seed", "corrupted", *keys])[list(_MEASURES)]
    return (100 * (values.loc["mc"] - values.loc["standard"])).reset_index()


def _draw_positions(axes: Axes, rows: pd.DataFrame, x: str, y: str, looks: dict[str, Look]) -> list[Look]:
    """Draw a line for each of dropout's positions, and give the looks of those that the rows have."""
    if y in _MEASURES:
        axes.axhline(0, color=GREY, linewidth=0.7)
    for position, each in rows.groupby("position"):
        draw_range(axes, each, x, y, looks[str(position)], logarithmic=x == "step")
    return [look for position, look in looks.items() if position in set(rows["position"])]


def _gap_by_step(gaps: pd.DataFrame, looks: dict[str, Look]) -> Plot:
    figure, grid = panels(4.0, 2, gaps["corrupted"].nunique(), sharex=True)
    for row, measure in zip(grid, _MEASURES, strict=True):
        row[0].set_ylabel(f"{measure}: MC minus\none pass, in points")
        for column, (percent, rows) in enumerate(gaps.groupby("corrupted")):
            drawn = _draw_positions(row[column], rows, "step", measure, looks)
            grid[0, column].set_title(f"{percent}% of pixels corrupted")
            grid[1, column].set_xlabel("training steps")
    add_legend(figure, drawn)
    return Plot(figure, "The gap as training goes on", f"{_SPREAD} {_CLAIM}")


def _gap_by_corruption(gaps: pd.DataFrame, looks: dict[str, Look]) -> Plot:
    figure, (row,) = panels(2.5, 1, 2)
    for axes, measure in zip(row, _MEASURES, strict=True):
        drawn = _draw_positions(axes, gaps, "corrupted", measure, looks)
        axes.set(xlabel="corrupted pixels (%)", ylabel=f"{measure}: MC minus\none pass, in points")
    add_legend(figure, drawn)
    return Plot(figure, "The gap after training", f"{_SPREAD} {_CLAIM}")


def _overfitting(curves: pd.DataFrame, looks: dict[str, Look]) -> Plot:
    sampled = where(curves, prediction="mc")["position"]
    curves = curves[(curves["prediction"] == "mc") | ~curves["position"].isin(sampled)]
    figure, (row,) = panels(2.5, 1, 2)
    for axes, (images, rows) in zip(row, curves.groupby("training_images"), strict=True):
        drawn = _draw_positions(axes, rows, "step", "ll", looks)
        axes.set(title=f"{images:,} training images", xlabel="training steps", ylabel="test log-likelihood")
    add_legend(figure, drawn)
    return Plot(figure, "On few images", f"{_SPREAD} A network with dropout predicts by MC dropout.")
