"""The best validation score against the compute spent."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullLocator

from analysis.metrics import by_split
from analysis.report.figures.dots import Dot, readable_limits
from analysis.report.figures.style import Plot, add_legend, looks, panel_grid, shortened, stamp
from analysis.report.formatting import MINUS, counted
from analysis.results import Results
from analysis.statistics.searches import best_so_far

Curves = dict[str, tuple[np.ndarray, np.ndarray]]


def search_plot(results: Results) -> Plot | None:
    """A panel per data set and a curve per method, over the finished searches of the shared splits."""
    found = {info.name: _curves(results, info.name) for info in results.started()}
    found = {dataset: (curves, splits) for dataset, (curves, splits) in found.items() if curves}
    if not found:
        return None
    style = looks(results)
    figure, panels, columns = panel_grid(len(found), height=1.75)
    for place, (axes, (dataset, (curves, splits))) in enumerate(zip(panels, found.items(), strict=True)):
        low, high = _scale(axes, curves)
        beyond = 0
        for method, (steps, best) in curves.items():
            look = style[method]
            axes.step(
                steps, best, where="post", color=look.colour, lw=0.9, marker=look.marker, markevery=[-1]
            )
            if best[-1] < low:
                text = f"{best[-1]:.3g} ▼".replace("-", MINUS)
                height = low + (high - low) * (0.03 + 0.09 * beyond)
                axes.text(axes.get_xlim()[1], height, text, color=look.colour, size=6, ha="right")
                beyond += 1
        axes.set_title(f"{shortened(dataset, 24)} ({counted(splits, 'split')})", y=1)
        axes.set_xlabel("optimiser steps" if place + columns >= len(panels) else "")
        axes.set_ylabel("best validation LL ↑" if place % columns == 0 else "")
    drawn = {method for curves, _ in found.values() for method in curves}
    add_legend(figure, [look for method, look in style.items() if method in drawn])
    stamp(figure, results, "Mean over splits.")
    caption = (
        "The best validation log-likelihood found so far against the optimiser steps that the search has "
        "spent, averaged over the shared splits. A curve that still climbs at its end would gain from a "
        "longer search. Poor early trials lie below the axis; an arrowhead gives the end of a curve that "
        "never enters it."
    )
    return Plot(figure, "Progress of the searches", caption)


def _curves(results: Results, dataset: str) -> tuple[Curves, int]:
    shared = by_split(results.scores, dataset, "ll").dropna()
    trials = results.trials[
        (results.trials["dataset"] == dataset) & results.trials["split"].isin(shared.index)
    ]
    curves = {
        name: best_so_far(trials[trials["method"] == name]) for name in results.titles if name in shared
    }
    return {name: curve for name, curve in curves.items() if len(curve[0])}, len(shared)


def _scale(axes: Axes, curves: Curves) -> tuple[float, float]:
    """Frame the later three quarters of the curves, where they differ; returns the vertical limits."""
    climbs = [(best[-1], best[len(best) // 4]) for _, best in curves.values()]
    dots = [Dot(end, start, 2 * end - start) for end, start in climbs]
    low, _ = readable_limits(dots, direction=1)
    top = max(end for end, _ in climbs)
    high = top + 0.08 * (top - low)
    first = max(1.0, min(steps[0] for steps, _ in curves.values()))
    last = max(first, *(steps[-1] for steps, _ in curves.values()))
    axes.set(xscale="log", xlim=(first / 1.2, last * 1.3), ylim=(low, high))
    axes.xaxis.set_major_locator(
        LogLocator(subs=(1,) if last > 200 * first else (1, 3) if last > 8 * first else (1, 2, 5))
    )
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.grid()
    return low, high
