"""What decides the depth, and how far the KL is from the penalty that it should tend to."""

from __future__ import annotations

from collections.abc import Callable

import pandas as pd
from matplotlib.figure import Figure

from analysis.report.figures.style import GREY, MARKERS, PAGE_WIDTH, PALETTE, Look, Plot, add_legend
from analysis.studies.lines import draw_range

_TARGETS = {
    "noise": Look("pure noise", "#888888", MARKERS[0]),
    "linear": Look("a linear target", PALETTE[1], MARKERS[1]),
    "real": Look("the real target", PALETTE[0], MARKERS[2]),
}
_PENALTIES = {
    "bic": Look("BIC's penalty", "#000000", MARKERS[0]),
    "kl": Look("the KL", PALETTE[0], MARKERS[1]),
}


def plots(read: Callable[[str], pd.DataFrame]) -> dict[str, Plot]:
    networks = read("networks")
    grid = networks.groupby("method").filter(lambda rows: rows["target"].nunique() > 1)
    return {"depth": _depth(grid), "penalty": _penalty(grid[grid["target"] == "real"])}


def _depth(networks: pd.DataFrame) -> Plot:
    methods, starts = networks["method"].unique(), sorted(networks["start"].unique())
    figure = Figure(figsize=(PAGE_WIDTH, 0.4 + 1.8 * len(methods)), layout="constrained")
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
    add_legend(figure, list(_TARGETS.values()))
    caption = (
        "Mean and range over seeds. The dashed line is the start. Where the data decide, the panels "
        "of a row are alike, and the real target needs the most layers."
    )
    return Plot(figure, "What decides the depth", caption)


def _penalty(networks: pd.DataFrame) -> Plot:
    rows, starts = (
        networks[networks["method"] == networks["method"].iloc[0]],
        sorted(networks["start"].unique()),
    )
    figure = Figure(figsize=(PAGE_WIDTH, 2.3), layout="constrained")
    panels = figure.subplots(1, len(starts), sharey=True, squeeze=False)[0]
    for axes, start in zip(panels, starts, strict=True):
        for column, look in _PENALTIES.items():
            draw_range(axes, rows[rows["start"] == start], "rows", column, look)
        axes.set(title=f"{rows['method'].iloc[0]}, started at {start} layers", xlabel="training rows")
    panels[0].set(ylabel="nats", ylim=(0, None))
    add_legend(figure, list(_PENALTIES.values()))
    caption = (
        "On the real target: mean and range over seeds. By Theorem 1 the two lines meet as the rows grow."
    )
    return Plot(figure, "The KL against BIC's penalty", caption)
