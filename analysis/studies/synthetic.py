"""The three panels of the paper's figure 2."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from analysis.report.figures import GREY, MARKERS, PALETTE, Look, Plot, blank_figure, where
from analysis.report.formatting import counted
from analysis.results import ReadTable
from analysis.studies.panels import draw_range, panels

_OURS, _CLOSED = PALETTE[0], "#e3e3e3"
_TRUE_NOISE = 0.1
_FAINT_PI = 0.005


def plots(read: ReadTable) -> dict[str, Plot]:
    runs = read("runs")
    ours = where(runs, method=runs["method"].iloc[0])
    return {"structure": _structure(read, ours), "error-and-uncertainty": _scores(runs, ours)}


def _structure(read: ReadTable, runs: pd.DataFrame) -> Plot:
    layers, fit, observations = read("layers"), read("fit"), read("observations")
    sizes = sorted(set(layers["points"]))
    shown = layers[layers["layer"] <= max(6, layers.loc[layers["pi"] > _FAINT_PI, "layer"].max() + 1)]
    chosen = runs.merge(layers[["points", "seed"]].drop_duplicates()).set_index("points")
    heights = (0.3 + 0.11 * shown["layer"].max(), 1.8)
    figure = blank_figure(1.2 + sum(heights))
    grid = figure.add_gridspec(2, len(sizes), height_ratios=heights, wspace=0.08)
    for column, points in enumerate(sizes):
        pair = grid[0, column].subgridspec(1, 2, width_ratios=(1, 2.6), wspace=0)
        bars, dots = pair.subplots(sharey=True, squeeze=False)[0]
        _draw_layers(bars, dots, where(shown, points=points))
        depth, units = int(chosen.loc[points, "depth"]), chosen.loc[points, "active_units"]
        dots.set_title(f"{counted(depth, 'layer')}, {units:.0f} units", color=GREY, loc="center")
        bars.set_title(f"{points:,} points", fontsize=8.5, fontweight="bold", loc="left", x=-0.2)
        axes = figure.add_subplot(grid[1, column])
        _draw_fit(axes, where(fit, points=points), where(observations, points=points))
        axes.set_ylim(fit["truth"].min() - 0.5, fit["truth"].max() + 0.5)
        if column == 0:
            bars.set_ylabel("layer")
            axes.set_ylabel("y")
            figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    caption = (
        "At each size, the seed with the median number of active units. Above: each layer's expected share of "
        "active units, and one draw of the gates. Below: the predictive mean, with a band of "
        "one standard deviation that includes the noise."
    )
    return Plot(figure, "The network grows with the data", caption)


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


def _scores(runs: pd.DataFrame, ours: pd.DataFrame) -> Plot:
    figure, ((error, uncertainty),) = panels(2.8, 1, 2)
    labels = runs["method"] + runs["rate"].map(" {:g}".format).str.removesuffix(" nan")
    lines = runs.groupby(labels, sort=False)
    for i, (label, rows) in enumerate(lines):
        shift = 1.09 ** (i - (len(lines) - 1) / 2)
        draw_range(error, rows, "points", "rmse", Look(str(label), PALETTE[i], MARKERS[i]), shift)
    parts = (("total", "#000000", 1.09), ("aleatoric", PALETTE[3], 1.0), ("epistemic", PALETTE[5], 1 / 1.09))
    for (part, colour, shift), marker in zip(parts, MARKERS, strict=False):
        draw_range(uncertainty, ours, "points", part, Look(part, colour, marker), shift)
    for axes, label in ((error, "test RMSE"), (uncertainty, "predictive standard deviation")):
        axes.axhline(_TRUE_NOISE, color=GREY, linewidth=0.6, linestyle="--", label="true noise", zorder=0)
        axes.set(xlabel="points", ylabel=label, ylim=(0, None))
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, columnspacing=1, handlelength=1.5)
    caption = (
        "Mean and range over seeds. Left: MC dropout has the same width, and the mean inferred depth. Right: "
        "the parts of beta-process dropout's uncertainty, as root mean squares over the test points."
    )
    return Plot(figure, "Error and uncertainty", caption)
