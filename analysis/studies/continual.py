"""The two panels of the paper's figure 7."""

import itertools

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.ticker import PercentFormatter

from analysis.report.figures import MARKERS, PALETTE, Look, Plot, add_legend, mean_and_range, where
from analysis.results import ReadTable
from analysis.studies.panels import panels


def plots(read: ReadTable) -> dict[str, Plot]:
    return {"accuracy": _accuracy(read("accuracies")), "structure": _structure(read("layers"))}


def _accuracy(accuracies: pd.DataFrame) -> Plot:
    last = where(accuracies, after=accuracies["after"].max())
    methods, streams = last["method"].unique(), last["stream"].unique()
    colours = (PALETTE[0], PALETTE[3], PALETTE[6], PALETTE[1], "#888888", PALETTE[4], "#000000")
    looks = [Look(*look) for look in zip(methods, colours, MARKERS, strict=False)]
    figure, (row,) = panels(2.9, 1, len(streams))
    for axes, stream in zip(row, streams, strict=True):
        for look, offset in zip(looks, np.linspace(-0.2, 0.2, len(looks)), strict=True):
            spread = mean_and_range(where(last, stream=stream, method=look.label), "task", "accuracy")
            look.plot_range(axes, spread.index + offset, spread)
        axes.set(title=f"{stream} MNIST", xlabel="task", xticks=spread.index)
        axes.set_ylabel("test accuracy after the last task")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(axis="y")
    add_legend(figure, looks)
    return Plot(figure, "What is left of each task", "Mean and range over seeds.")


def _structure(layers: pd.DataFrame) -> Plot:
    methods, streams = layers["method"].unique(), layers["stream"].unique()
    figure, grid = panels(0.5 + 1.6 * len(methods), len(methods), len(streams), sharey=True)
    for axes, (method, stream) in zip(grid.flat, itertools.product(methods, streams), strict=True):
        rows = where(layers, method=method, stream=stream)
        style = {"palette": "flare", "errorbar": None, "linewidth": 0.3}
        sns.barplot(rows, x="layer", y="pi", hue="after", legend=axes is grid[0, -1], ax=axes, **style)
        axes.set(title=f"{method}, {stream} MNIST", ylabel="E[π]", ylim=(0, 1.03))
    sns.move_legend(grid[0, -1], "upper left", bbox_to_anchor=(1, 1), title="after task")
    caption = "Each layer's expected share of active units, as a mean over seeds."
    return Plot(figure, "Structure by task", caption)
