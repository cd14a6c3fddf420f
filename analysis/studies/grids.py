"""The paper's figures 4 and 6."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from analysis.report.figures.style import PAGE_WIDTH, Plot, add_legend
from analysis.studies.lines import draw_lines, method_looks

_PERCENT = ("error", "active_share")


def truncation_plots(read: Callable[[str], pd.DataFrame]) -> dict[str, Plot]:
    panels = {"error": "test error, %", "depth": "depth in use", "seconds": "training seconds"}
    figure = _grid(read, "max_depth", "truncation level K, or depth L", panels, logarithmic=tuple(panels))
    caption = (
        "Every network has the same steps and its method's one set of settings. A gap is a diverged network."
    )
    return {"truncation": Plot(figure, "Error and cost against depth", caption)}


def width_plots(read: Callable[[str], pd.DataFrame], units: str = "channels") -> dict[str, Plot]:
    panels = {"depth": "inferred depth", "active_share": "active units, %", "error": "test error, %"}
    figure = _grid(read, "width", f"{units} M", panels, logarithmic=("width",))
    caption = (
        "A layer counts if it expects an active unit. The share is of all units within the truncation level."
    )
    return {"width": Plot(figure, "Structure against width", caption)}


def _grid(
    read: Callable[[str], pd.DataFrame],
    x: str,
    label: str,
    panels: Mapping[str, str],
    logarithmic: tuple[str, ...],
) -> Figure:
    """A row of panels for each data set."""
    points, looks = read("points"), method_looks(read("methods"))
    points = points.assign(**{name: 100 * points[name] for name in _PERCENT})
    datasets = points["dataset"].unique()
    figure = Figure(figsize=(PAGE_WIDTH, 0.5 + 2.1 * len(datasets)), layout="constrained")
    for row, dataset in zip(
        figure.subplots(len(datasets), len(panels), squeeze=False), datasets, strict=True
    ):
        rows = points[points["dataset"] == dataset]
        for axes, (y, name) in zip(row, panels.items(), strict=True):
            draw_lines(axes, rows, x, y, looks)
            if x in logarithmic:
                axes.set_xscale("log", base=2)
            if y in logarithmic and (rows[y] > 0).any():
                axes.set_yscale("log")
                axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
                axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
                axes.yaxis.set_minor_formatter(NullFormatter())
            else:
                axes.set_ylim(0, 1.1 * rows[y].max() if rows[y].max() > 0 else 1)
            ticks = sorted(rows[x].unique())
            axes.set_xticks(ticks, list(map(str, ticks)))
            axes.set(title=dataset, xlabel=label, ylabel=name)
    add_legend(figure, list(looks.values()))
    return figure
