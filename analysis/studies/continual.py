"""The paper's figure 7."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from analysis.report.figures import Look, Plot, add_legend, blank_figure, mean_and_range, where
from analysis.results import StudyResults
from analysis.studies.panels import letter, named_looks

_GROUP = 0.8  # of the distance between two tasks, which the methods share


def tasks(study: StudyResults) -> Plot:
    accuracies, layers = study.read("accuracies"), study.read("layers")
    part = "test"
    if "validation_accuracy" in accuracies:  # as in the paper; older studies lack it
        part, accuracies = "validation", accuracies.assign(accuracy=accuracies["validation_accuracy"])
    last = where(accuracies, after=accuracies["after"].max())
    looks, streams = named_looks(study, last["method"]), last["stream"].unique()
    figure = blank_figure(4.2)
    grid = figure.subplots(2, len(streams), squeeze=False, height_ratios=(3, 2))
    for (above, below), stream in zip(grid.T, streams, strict=True):
        _draw_accuracies(above, where(last, stream=stream), looks)
        _draw_layers(below, where(layers, stream=stream), looks)
        above.set_title(f"{stream} MNIST")
    grid[0, 0].set_ylabel(f"{part} accuracy, %")
    grid[1, 0].set_ylabel("E[π], layer on layer")
    letter(grid[0, 0], "a")
    letter(grid[1, 0], "b")
    add_legend(figure, looks.values())
    caption = (
        "(a) The accuracy on each task after the last is learnt, and on all of them: the mean and range over seeds. "
        "(b) The structure after each task. A block is a layer, with the first at the bottom, and its height "
        "is that layer's expected share of active units, as a mean over seeds."
    )
    return Plot(figure, "Continual learning", caption)


def _offsets(count: int) -> np.ndarray:
    return _GROUP * (np.arange(count) - (count - 1) / 2) / count


def _draw_accuracies(axes: Axes, rows: pd.DataFrame, looks: Mapping[str, Look]) -> None:
    count = rows["task"].max()
    overall = rows.groupby(["method", "seed"], as_index=False)["accuracy"].mean().assign(task=count + 1)
    rows = pd.concat([rows, overall])
    for (method, look), offset in zip(looks.items(), _offsets(len(looks)), strict=True):
        spread = 100 * mean_and_range(where(rows, method=method), "task", "accuracy")
        axes.vlines(spread.index + offset, spread["min"], spread["max"], color=look.colour, linewidth=0.8)
        look.plot(axes, spread.index + offset, spread["mean"], lw=0, ms=3.4)
    axes.vlines(np.arange(count) + 1.5, 0, 1, "#d0d0d0", lw=0.5, transform=axes.get_xaxis_transform())
    axes.axvspan(count + 0.5, count + 1.5, color="#f4f4f0", zorder=0)
    axes.set_xticks(range(1, count + 2), [*map(str, range(1, count + 1)), "all"])
    axes.set(xlabel="task", xlim=(0.5, count + 1.5))
    axes.grid(axis="y")


def _draw_layers(axes: Axes, rows: pd.DataFrame, looks: Mapping[str, Look]) -> None:
    methods = rows.groupby("method", sort=False)
    for (method, own), offset in zip(methods, _offsets(len(methods)), strict=True):
        # A seed that has not grown a layer has none of its units on.
        pi = own.pivot_table("pi", ["after", "seed"], "layer", fill_value=0).groupby("after").mean()
        width, colour = _GROUP / len(methods), looks[str(method)].colour
        for layer, top in pi.cumsum(axis=1).items():
            axes.bar(pi.index + offset, pi[layer], width, top - pi[layer], color=colour, ec="white", lw=0.6)
    axes.set(xlabel="after task", xticks=pi.index)
    axes.grid(axis="y")
