"""The panels and lines that the figures of several studies share."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from analysis.report.figures import Look, blank_figure, looks_of, mean_and_range, where


def panels(height: float, rows: int, columns: int, **sharing: Any) -> tuple[Figure, np.ndarray]:
    """Start a figure as wide as the page, with a (rows, columns) array of axes."""
    figure = blank_figure(height)
    return figure, figure.subplots(rows, columns, squeeze=False, **sharing)


def method_looks(methods: pd.DataFrame) -> dict[str, Look]:
    colours = [None if pd.isna(index) else int(index) for index in methods["colour"]]
    return looks_of(list(zip(methods["method"], map(str, methods["title"]), colours, strict=True)))


def draw_lines(axes: Axes, rows: pd.DataFrame, x: str, y: str, looks: Mapping[str, Look]) -> None:
    """Draw a line for each method, the first on top, through the means over any seeds."""
    for method, look in reversed(list(looks.items())):
        line = where(rows, method=method).groupby(x)[y].mean()
        look.plot(axes, line.index, line, ms=2.6, lw=0.8)
    axes.grid(axis="y")


def draw_range(
    axes: Axes, rows: pd.DataFrame, x: str, y: str, look: Look, shift: float = 1.0, logarithmic: bool = True
) -> None:
    """Draw one line through the means over seeds, with their range. `shift` moves it aside by that factor."""
    spread = mean_and_range(rows, x, y)
    look.plot_range(axes, spread.index * shift, spread, label=look.label)
    axes.set_xscale("log" if logarithmic else "linear")
    axes.set_xticks(spread.index, [f"{value:,}" for value in spread.index])
    if logarithmic and len(spread) == 1:  # matplotlib can give one value an axis of no width
        axes.set_xlim(spread.index[0] / 2, spread.index[0] * 2)
    axes.xaxis.set_minor_locator(NullLocator())
    axes.grid(True, axis="y")
