"""The lines and grids of panels that the figures of the studies share."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from analysis.report.figures import GREY, Look, add_legend, blank_figure, looks_of, mean_and_range, where
from analysis.results import StudyResults

RANGE = "Marks are means over the seeds, and bars span their range."
_TITLES = {"mnist": "MNIST", "fashion-mnist": "Fashion-MNIST", "svhn": "SVHN", "cifar10": "CIFAR-10"}


def method_looks(study: StudyResults) -> dict[str, Look]:
    """Give the looks of the methods that the user chose for a study."""
    methods = study.read("methods")
    colours = [None if pd.isna(index) else int(index) for index in methods["colour"]]
    return looks_of(list(zip(methods["method"], map(str, methods["title"]), colours, strict=True)))


def named_looks(study: StudyResults, names: Iterable[str]) -> dict[str, Look]:
    """Give looks that are labelled by these names. Only a built-in method gets a built-in method's colour."""
    return looks_of([(name, name, study.colours.get(name)) for name in dict.fromkeys(names)])


def titled(rows: pd.DataFrame) -> pd.DataFrame:
    """Add the column `title`, which spells each row's data set as the papers do."""
    return rows.assign(title=rows["dataset"].replace(_TITLES))


def letter(axes: Axes, text: str) -> None:
    """Name a part of the figure as the paper does, at the top left of its first panel."""
    axes.annotate(f"({text})", (0, 1), (-24, 4), "axes fraction", "offset points", weight="bold")


def draw_lines(
    axes: Axes,
    rows: pd.DataFrame,
    x: str,
    y: str,
    looks: Mapping[str, Look],
    by: str = "method",
    **style: Any,
) -> None:
    """Draw a line through the means for each value of `by`, with bars over the range of any seeds.

    The values of `x` are spaced evenly, and the lines stand a little apart, so that none hides another.
    The first line is the boldest, and lies on top.
    """
    values = pd.Index(sorted(rows[x].unique()))
    offsets = (np.arange(len(looks)) - (len(looks) - 1) / 2) * min(0.045, 0.3 / len(looks))
    for order, (name, look) in enumerate(looks.items()):
        spread = mean_and_range(where(rows, **{by: name}), x, y)
        places = values.get_indexer(spread.index) + offsets[order]
        axes.vlines(places, spread["min"], spread["max"], color=look.colour, linewidth=0.5)
        weight = {"lw": 1.5, "ms": 3.6, "zorder": 3} if order == 0 else {"lw": 0.8, "ms": 2.8}
        look.plot(axes, places, spread["mean"], **weight | style)
    if rows[y].min() < 0 < rows[y].max():
        axes.axhline(0, color=GREY, linewidth=0.7, zorder=1)
    every = 1 + len(values) // 8
    axes.set_xticks(range(0, len(values), every), [f"{value:,}" for value in values[::every]])
    axes.grid(True, axis="y")


def line_grid(
    rows: pd.DataFrame,
    x: str,
    label: str,
    measures: Mapping[str, str],
    looks: Mapping[str, Look],
    by: str = "method",
    height: float = 1.9,
) -> tuple[Figure, np.ndarray]:
    """Draw a row of panels for each measure, given with its label, and a column for each `title` of the rows.

    The axes come as (measures, titles), though the panels of a single title stand side by side.
    """
    groups = rows.groupby("title", sort=False)
    shape = (len(measures), len(groups)) if len(groups) > 1 else (1, len(measures))
    figure = blank_figure(0.4 + height * shape[0], width=0.8 + 3.2 * shape[1])
    grid = figure.subplots(*shape, squeeze=False).reshape(len(measures), len(groups))
    for column, (title, own) in zip(grid.T, groups, strict=True):
        for axes, (measure, name) in zip(column, measures.items(), strict=True):
            draw_lines(axes, own, x, measure, looks, by)
            place = axes.get_subplotspec()
            axes.set_title(str(title) if place.is_first_row() else "")
            axes.set_xlabel(label if place.is_last_row() else "")
            axes.set_ylabel(name if axes in grid[:, 0] else "")
    add_legend(figure, looks.values())
    return figure, grid
