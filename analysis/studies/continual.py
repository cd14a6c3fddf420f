"""The two panels of the paper's figure 7."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from analysis.report.figures.style import MARKERS, PAGE_WIDTH, PALETTE, Look, Plot, add_legend


def plots(read: Callable[[str], pd.DataFrame]) -> dict[str, Plot]:
    return {"accuracy": _accuracy(read("accuracies")), "structure": _structure(read("layers"))}


def _accuracy(accuracies: pd.DataFrame) -> Plot:
    last = accuracies[accuracies["after"] == accuracies["after"].max()]
    methods, streams = last["method"].unique(), last["stream"].unique()
    colours = (PALETTE[0], PALETTE[3], PALETTE[6], PALETTE[1], "#888888", PALETTE[4], "#000000")
    looks = [Look(*look) for look in zip(methods, colours, MARKERS, strict=False)]
    figure = Figure(figsize=(PAGE_WIDTH, 2.9), layout="constrained")
    for axes, stream in zip(figure.subplots(1, len(streams), squeeze=False)[0], streams, strict=True):
        for look, offset in zip(looks, np.linspace(-0.2, 0.2, len(looks)), strict=True):
            rows = last[(last["stream"] == stream) & (last["method"] == look.label)]
            spread = rows.groupby("task")["accuracy"].agg(["mean", "min", "max"])
            axes.vlines(spread.index + offset, spread["min"], spread["max"], color=look.colour, linewidth=0.8)
            axes.plot(spread.index + offset, spread["mean"], color=look.colour, marker=look.marker)
        axes.set(
            title=f"{stream} MNIST",
            xlabel="task",
            ylabel="test accuracy after the last task",
            xticks=spread.index,
        )
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(axis="y")
    add_legend(figure, looks)
    return Plot(figure, "What is left of each task", "Mean and range over seeds.")


def _structure(layers: pd.DataFrame) -> Plot:
    methods, streams = layers["method"].unique(), layers["stream"].unique()
    figure = Figure(figsize=(PAGE_WIDTH, 0.5 + 1.6 * len(methods)), layout="constrained")
    grid = figure.subplots(len(methods), len(streams), squeeze=False, sharey=True)
    for axes, (method, stream) in zip(grid.flat, ((m, s) for m in methods for s in streams), strict=True):
        rows = layers[(layers["method"] == method) & (layers["stream"] == stream)]
        sns.barplot(
            rows,
            x="layer",
            y="pi",
            hue="after",
            palette="flare",
            errorbar=None,
            legend=axes is grid[0, -1],
            linewidth=0.3,
            ax=axes,
        )
        axes.set(title=f"{method}, {stream} MNIST", ylabel="E[π]", ylim=(0, 1.03))
    sns.move_legend(grid[0, -1], "upper left", bbox_to_anchor=(1, 1), title="after task")
    return Plot(
        figure, "Structure by task", "Each layer's expected share of active units, as a mean over seeds."
    )
