"""The depth of the final models, per data set."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from analysis.report.figures.style import PAGE_WIDTH, Plot, add_legend, looks, shortened, stamp
from analysis.results import Results


def depth_plot(results: Results) -> Plot | None:
    """A row of axes for the methods that infer depth, one for those that search it, one for active units."""
    inferring = results.ok["method"].isin([method.name for method in results.methods if method.infers_depth])
    candidates = (
        ("Depth inferred in training", "layers", "depth", results.ok[inferring]),
        ("Depth chosen by the search", "layers", "depth", results.ok[~inferring]),
        ("Active units", "active units", "active_units", results.ok),
    )
    rows = [
        (title, label, column, cells.dropna(subset=column))
        for title, label, column, cells in candidates
        if cells[column].notna().any()
    ]
    if not rows:
        return None
    style, datasets = looks(results), [info.name for info in results.started()]
    size = (min(PAGE_WIDTH, 2.2 + 0.8 * len(datasets)), 0.45 + 1.35 * len(rows))
    figure = Figure(figsize=size, layout="constrained")
    for place, (title, label, column, cells) in enumerate(rows, start=1):
        axes = figure.add_subplot(len(rows), 1, place)
        methods = [method for method in style if method in set(cells["method"])]
        offsets = (np.arange(len(methods)) - (len(methods) - 1) / 2) * min(0.2, 0.75 / len(methods))
        for method, offset in zip(methods, offsets, strict=True):
            own, look = cells[cells["method"] == method], style[method]
            spread = own.groupby("dataset")[column].agg(["mean", "min", "max"]).reindex(datasets)
            x = np.arange(len(datasets)) + offset
            axes.vlines(x, spread["min"], spread["max"], color=look.colour, linewidth=0.8)
            axes.plot(x, spread["mean"], linestyle="", marker=look.marker, color=look.colour, mew=0.5)
        for stripe in range(1, len(datasets), 2):
            axes.axvspan(stripe - 0.5, stripe + 0.5, color="#f5f5f5", linewidth=0, zorder=0)
        axes.set_xticks(range(len(datasets)), [shortened(name, 13) for name in datasets])
        axes.tick_params(axis="x", length=0, labelrotation=45 if len(datasets) > 10 else 0)
        top = cells[column].max()
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=bool(top >= 1)))
        axes.set(xlim=(-0.5, len(datasets) - 0.5), ylim=(0, 1.1 * top or 1), ylabel=label)
        axes.set_title(title, y=1)
        axes.grid(axis="y")
    drawn = {method for *_, cells in rows for method in cells["method"]}
    add_legend(figure, [look for method, look in style.items() if method in drawn])
    stamp(figure, results, "Mean and range over splits.")
    return Plot(
        figure, "Size of the final models", "Mean over splits, with a line from the least to the most."
    )
