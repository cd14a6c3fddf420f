"""The paper's figure 2."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from analysis.report.figures import GREY, PALETTE, Look, Plot, blank_figure, where
from analysis.report.formatting import counted
from analysis.results import StudyResults
from analysis.studies.panels import RANGE, draw_lines, letter, named_looks

_OURS, _CLOSED = PALETTE[0], "#e3e3e3"
_TRUE_NOISE = 0.1
_FAINT_PI = 0.005
_PARTS = ["total", "aleatoric", "epistemic"]


def growth(study: StudyResults) -> Plot:
    runs, layers = study.read("runs"), study.read("layers")
    looks, ours = named_looks(study, runs["method"]), where(runs, method="bpd")
    shown = layers[layers["layer"] <= max(6, layers.loc[layers["pi"] > _FAINT_PI, "layer"].max() + 1)]
    heights = (0.3 + 0.11 * shown["layer"].max(), 1.4)
    figure = blank_figure(3.2 + sum(heights))
    grid = figure.add_gridspec(2, 2, height_ratios=(1.1 + sum(heights), 2.1), width_ratios=(2.3, 1))
    _draw_structures(figure.add_subfigure(grid[0, :]), study, shown, ours, heights)
    _draw_errors(figure.add_subfigure(grid[1, 0]), runs, looks)
    _draw_uncertainty(figure.add_subfigure(grid[1, 1]).subplots(), ours, named_looks(study, _PARTS))
    caption = (
        "(a) At each size, bpd's seed with the median number of active units: each layer's expected share of active "
        "units, one draw of the gates, and the predictive mean with a band of one standard deviation (sd) that "
        "includes the noise. (b) The mean and sd over seeds. Dropout has the same width and bpd's mean depth, at "
        f"the rates given. (c) The parts of bpd's uncertainty, as root mean squares over the test points. {RANGE}"
    )
    return Plot(figure, "The network grows with the data", caption)


def _draw_structures(
    figure: SubFigure,
    study: StudyResults,
    layers: pd.DataFrame,
    runs: pd.DataFrame,
    heights: tuple[float, float],
) -> None:
    fit, observations = study.read("fit"), study.read("observations")
    chosen = runs.merge(layers[["points", "seed"]].drop_duplicates()).sort_values("points")
    grid = figure.add_gridspec(2, len(chosen), height_ratios=heights, wspace=0.08)
    for column, (points, depth, units) in enumerate(chosen[["points", "depth", "active_units"]].values):
        pair = grid[0, column].subgridspec(1, 2, width_ratios=(1, 2.6), wspace=0)
        bars, dots = pair.subplots(sharey=True, squeeze=False)[0]
        _draw_layers(bars, dots, where(layers, points=points))
        dots.set_title(f"{counted(int(depth), 'layer')}, {units:.0f} units", color=GREY)
        bars.set_title(f"{points:,.0f} points")
        axes = figure.add_subplot(grid[1, column])
        _draw_fit(axes, where(fit, points=points), where(observations, points=points))
        axes.set_ylim(fit["truth"].min() - 0.5, fit["truth"].max() + 0.5)
        if column == 0:
            letter(bars, "a")
            bars.set_ylabel("layer")
            axes.set_ylabel("y")
            figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)


def _draw_layers(bars: Axes, dots: Axes, layers: pd.DataFrame) -> None:
    bars.barh(layers["layer"], 1, color=_CLOSED, height=0.62, alpha=0.5)
    bars.barh(layers["layer"], layers["pi"], color=_OURS, height=0.62)
    bars.set(xlim=(0, 1.04), xticks=(0, 1), yticks=layers["layer"], ylim=(layers["layer"].max() + 0.6, 0.4))
    bars.set_xlabel("E[π]", labelpad=-6)
    bars.tick_params(axis="y", length=0)
    bars.spines["left"].set_visible(False)
    gates = np.array([text.split() for text in layers["gates"]]) == "1"
    row, unit = np.indices(gates.shape).reshape(2, -1)
    dots.scatter(unit, row + 1, s=17, linewidths=0, color=np.where(gates.ravel(), _OURS, _CLOSED))
    dots.set(xticks=(), xlim=(-0.8, gates.shape[1] - 0.2))
    dots.set_xlabel("one draw of the gates", labelpad=6)
    dots.tick_params(left=False)
    dots.spines[:].set_visible(False)


def _draw_fit(axes: Axes, fit: pd.DataFrame, observations: pd.DataFrame) -> None:
    few = len(observations) < 100
    size, opacity = (9, 1.0) if few else (3, min(0.6, 500 / len(observations)))
    x, y = observations["x"], observations["y"]
    axes.scatter(x, y, size, "#1b2a41", alpha=opacity, linewidths=0, label="data", zorder=4 if few else 2)
    axes.plot(fit["x"], fit["truth"], color=GREY, linewidth=0.6, linestyle=(0, (3, 2)), label="true function")
    axes.plot(fit["x"], fit["mean"], color=_OURS, linewidth=1.1, label="prediction", zorder=3)
    low, high = fit["mean"] - fit["std"], fit["mean"] + fit["std"]
    axes.fill_between(fit["x"], low, high, color=_OURS, alpha=0.22, linewidth=0, label="± 1 sd", zorder=1)
    axes.set(xlim=(-2.05, 2.05), xticks=range(-2, 3), xlabel="x")


def _draw_errors(figure: SubFigure, runs: pd.DataFrame, looks: Mapping[str, Look]) -> None:
    """Each size has an axis of its own, since the errors at the first dwarf the differences at the others."""
    runs = runs.assign(label=runs["method"] + runs["rate"].map(" {:g}".format).str.removesuffix(" nan"))
    methods, sizes = runs.groupby("label", sort=False)["method"].first(), runs.groupby("points")
    (row,) = figure.subplots(1, len(sizes), sharey=True, squeeze=False)
    for axes, (points, rows) in zip(row, sizes, strict=True):
        for line, (label, method) in enumerate(methods.items()):
            errors, look = where(rows, label=label)["rmse"], looks[method]
            axes.errorbar(errors.mean(), line, xerr=errors.std(), color=look.colour, marker=look.marker)
        axes.set(title=f"{points:,} points", xlabel="test RMSE", ylim=(len(methods) - 0.4, -0.6))
        axes.grid(axis="y")
    row[0].set_yticks(range(len(methods)), methods.index)
    letter(row[0], "b")


def _draw_uncertainty(axes: Axes, runs: pd.DataFrame, looks: Mapping[str, Look]) -> None:
    draw_lines(axes, runs.melt("points", _PARTS, "part"), "points", "value", looks, "part")
    axes.axhline(_TRUE_NOISE, color=GREY, linewidth=0.6, linestyle="--")
    axes.legend(axes.lines, [*looks, "true noise"], loc="upper right", labelspacing=0.2, borderaxespad=0)
    axes.set(xlabel="points", ylabel="predictive sd")
    axes.set_ylim(bottom=0)
    letter(axes, "c")
