"""What decides the depth, how far the KL is from BIC's penalty, and the paper's figures 4 and 6."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from analysis.report.figures import GREY, PALETTE, Look, Plot, add_legend, where
from analysis.results import ReadTable
from analysis.studies.panels import draw_lines, draw_range, method_looks, panels

_TARGETS = {
    "noise": Look("pure noise", "#888888", "o"),
    "linear": Look("a linear target", PALETTE[1], "s"),
    "real": Look("the real target", PALETTE[0], "D"),
}
_PENALTIES = {"bic": Look("BIC's penalty", "#000000", "o"), "kl": Look("the KL", PALETTE[0], "s")}


def plots(read: ReadTable) -> dict[str, Plot]:
    networks = read("networks")
    grid = networks.groupby("method").filter(lambda rows: rows["target"].nunique() > 1)
    return {"depth": _depth(grid), "penalty": _penalty(where(grid, target="real"))}


def _depth(networks: pd.DataFrame) -> Plot:
    methods, starts = networks["method"].unique(), sorted(networks["start"].unique())
    figure, grid = panels(0.4 + 1.8 * len(methods), len(methods), len(starts), sharex=True, sharey=True)
    for row, method in zip(grid, methods, strict=True):
        for axes, start in zip(row, starts, strict=True):
            axes.axhline(start, color=GREY, linewidth=0.7, linestyle="--")
            for (target, look), shift in zip(_TARGETS.items(), (0.93, 1, 1.075), strict=True):
                rows = where(networks, method=method, start=start, target=target)
                draw_range(axes, rows, "rows", "depth", look, shift)
            axes.set_title(f"{method}, started at {start} layers")
        row[0].set_ylabel("depth after training")
    for axes in grid[-1]:
        axes.set_xlabel("training rows")
    add_legend(figure, _TARGETS.values())
    caption = (
        "Mean and range over seeds. The dashed line is the start. Where the data decide, the panels "
        "of a row are alike, and the real target needs the most layers."
    )
    return Plot(figure, "What decides the depth", caption)


def _penalty(networks: pd.DataFrame) -> Plot:
    method, starts = networks["method"].iloc[0], sorted(networks["start"].unique())
    figure, (row,) = panels(2.3, 1, len(starts), sharey=True)
    for axes, start in zip(row, starts, strict=True):
        for column, look in _PENALTIES.items():
            draw_range(axes, where(networks, method=method, start=start), "rows", column, look)
        axes.set(title=f"{method}, started at {start} layers", xlabel="training rows")
    row[0].set(ylabel="nats", ylim=(0, None))
    add_legend(figure, _PENALTIES.values())
    caption = (
        "On the real target: mean and range over seeds. By Theorem 1 the two lines meet as the rows grow."
    )
    return Plot(figure, "The KL against BIC's penalty", caption)


def truncation_plots(read: ReadTable) -> dict[str, Plot]:
    measures = {"error": "test error, %", "depth": "depth in use", "seconds": "training seconds"}
    figure = _grid(read, "max_depth", "truncation level K, or depth L", measures, logarithmic=tuple(measures))
    caption = (
        "Every network has the same steps and its method's one set of settings. A gap is a diverged network."
    )
    return {"truncation": Plot(figure, "Error and cost against depth", caption)}


def width_plots(read: ReadTable, units: str = "channels") -> dict[str, Plot]:
    measures = {"depth": "inferred depth", "active_share": "active units, %", "error": "test error, %"}
    figure = _grid(read, "width", f"{units} M", measures, logarithmic=("width",))
    caption = (
        "A layer counts if it expects an active unit. The share is of all units within the truncation level."
    )
    return {"width": Plot(figure, "Structure against width", caption)}


def _grid(
    read: ReadTable, x: str, label: str, measures: dict[str, str], logarithmic: Sequence[str]
) -> Figure:
    """Draw a row of panels for each data set."""
    points, looks = read("points"), method_looks(read("methods"))
    points = points.assign(**{name: 100 * points[name] for name in ("error", "active_share")})
    datasets = points.groupby("dataset", sort=False)
    figure, grid = panels(0.5 + 2.1 * len(datasets), len(datasets), len(measures))
    for row, (dataset, rows) in zip(grid, datasets, strict=True):
        for axes, (y, name) in zip(row, measures.items(), strict=True):
            draw_lines(axes, rows, x, y, looks)
            if x in logarithmic:
                axes.set_xscale("log", base=2)
            if y in logarithmic and (rows[y] > 0).any():
                axes.set_yscale("log")
                axes.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}")
                axes.yaxis.set_minor_formatter(NullFormatter())
            else:
                axes.set_ylim(0, 1.1 * rows[y].max() if rows[y].max() > 0 else 1)
            ticks = sorted(rows[x].unique())
            axes.set_xticks(ticks, list(map(str, ticks)))
            axes.set(title=dataset, xlabel=label, ylabel=name)
    add_legend(figure, looks.values())
    return figure
