"""What decides the depth, how far the KL is from BIC's penalty, and the paper's figures 4 and 6."""

from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from analysis.report.figures import GREY, MARKERS, PALETTE, Look, Plot, add_legend, blank_figure
from analysis.results import ReadTable
from analysis.studies.lines import draw_lines, draw_range, method_looks

_TARGETS = {
    "noise": Look("pure noise", "#888888", MARKERS[0]),
    "linear": Look("a linear target", PALETTE[1], MARKERS[1]),
    "real": Look("the real target", PALETTE[0], MARKERS[2]),
}
_PENALTIES = {
    "bic": Look("BIC's penalty", "#000000", MARKERS[0]),
    "kl": Look("the KL", PALETTE[0], MARKERS[1]),
}


def plots(read: ReadTable) -> dict[str, Plot]:
    networks = read("networks")
    grid = networks.groupby("method").filter(lambda rows: rows["target"].nunique() > 1)
    return {"depth": _depth(grid), "penalty": _penalty(grid[grid["target"] == "real"])}


def _depth(networks: pd.DataFrame) -> Plot:
    methods, starts = networks["method"].unique(), sorted(networks["start"].unique())
    figure = blank_figure(0.4 + 1.8 * len(methods))
    panels = figure.subplots(len(methods), len(starts), sharex=True, sharey=True, squeeze=False)
    for row, method in zip(panels, methods, strict=True):
        for axes, start in zip(row, starts, strict=True):
            rows = networks[(networks["method"] == method) & (networks["start"] == start)]
            axes.axhline(start, color=GREY, linewidth=0.7, linestyle="--")
            for (target, look), shift in zip(_TARGETS.items(), (0.93, 1, 1.075), strict=True):
                draw_range(axes, rows[rows["target"] == target], "rows", "depth", look, shift)
            axes.set_title(f"{method}, started at {start} layers")
        row[0].set_ylabel("depth after training")
    for axes in panels[-1]:
        axes.set_xlabel("training rows")
    add_legend(figure, _TARGETS.values())
    caption = (
        "Mean and range over seeds. The dashed line is the start. Where the data decide, the panels "
        "of a row are alike, and the real target needs the most layers."
    )
    return Plot(figure, "What decides the depth", caption)


def _penalty(networks: pd.DataFrame) -> Plot:
    rows = networks[networks["method"] == networks["method"].iloc[0]]
    starts = sorted(networks["start"].unique())
    figure = blank_figure(2.3)
    panels = figure.subplots(1, len(starts), sharey=True, squeeze=False)[0]
    for axes, start in zip(panels, starts, strict=True):
        for column, look in _PENALTIES.items():
            draw_range(axes, rows[rows["start"] == start], "rows", column, look)
        axes.set(title=f"{rows['method'].iloc[0]}, started at {start} layers", xlabel="training rows")
    panels[0].set(ylabel="nats", ylim=(0, None))
    add_legend(figure, _PENALTIES.values())
    caption = (
        "On the real target: mean and range over seeds. By Theorem 1 the two lines meet as the rows grow."
    )
    return Plot(figure, "The KL against BIC's penalty", caption)


def truncation_plots(read: ReadTable) -> dict[str, Plot]:
    panels = {"error": "test error, %", "depth": "depth in use", "seconds": "training seconds"}
    figure = _grid(read, "max_depth", "truncation level K, or depth L", panels, logarithmic=tuple(panels))
    caption = (
        "Every network has the same steps and its method's one set of settings. A gap is a diverged network."
    )
    return {"truncation": Plot(figure, "Error and cost against depth", caption)}


def width_plots(read: ReadTable, units: str = "channels") -> dict[str, Plot]:
    panels = {"depth": "inferred depth", "active_share": "active units, %", "error": "test error, %"}
    figure = _grid(read, "width", f"{units} M", panels, logarithmic=("width",))
    caption = (
        "A layer counts if it expects an active unit. The share is of all units within the truncation level."
    )
    return {"width": Plot(figure, "Structure against width", caption)}


def _grid(
    read: ReadTable, x: str, label: str, panels: Mapping[str, str], logarithmic: Sequence[str]
) -> Figure:
    """A row of panels for each data set."""
    points, looks = read("points"), method_looks(read("methods"))
    points = points.assign(**{name: 100 * points[name] for name in ("error", "active_share")})
    datasets = points["dataset"].unique()
    figure = blank_figure(0.5 + 2.1 * len(datasets))
    grid = figure.subplots(len(datasets), len(panels), squeeze=False)
    for row, dataset in zip(grid, datasets, strict=True):
        rows = points[points["dataset"] == dataset]
        for axes, (y, name) in zip(row, panels.items(), strict=True):
            draw_lines(axes, rows, x, y, looks)
            if x in logarithmic:
                axes.set_xscale("log", base=2)
            if y in logarithmic and (rows[y] > 0).any():
                axes.set_yscale("log")
                axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
                axes.yaxis.set_major_formatter("{x:g}")
                axes.yaxis.set_minor_formatter(NullFormatter())
            else:
                axes.set_ylim(0, 1.1 * rows[y].max() if rows[y].max() > 0 else 1)
            ticks = sorted(rows[x].unique())
            axes.set_xticks(ticks, list(map(str, ticks)))
            axes.set(title=dataset, xlabel=label, ylabel=name)
    add_legend(figure, looks.values())
    return figure
