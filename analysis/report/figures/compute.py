"""The test score against the compute that it took."""

from __future__ import annotations

import pandas as pd
from matplotlib.ticker import EngFormatter

from analysis.metrics import by_split
from analysis.report.figures.style import Plot, add_legend, looks, panel_grid, stamp
from analysis.report.formatting import counted
from analysis.results import Results
from analysis.statistics.standings import Standings

_COSTS = {"steps": "optimiser steps per cell", "seconds": "training seconds per cell"}


def score_and_costs(results: Results, datasets: list[str]) -> pd.DataFrame:
    """Methods x (``ll``, ``steps``, ``seconds``): means over the shared splits, and then over the data sets."""
    means = []
    for dataset in datasets:
        shared = by_split(results.scores, dataset, "ll").dropna().index
        cells = results.ok[(results.ok["dataset"] == dataset) & results.ok["split"].isin(shared)]
        means.append(cells.groupby("method")[["ll", *_COSTS]].mean())
    return pd.concat(means).groupby("method").mean()


def compute_plot(results: Results, standings: Standings) -> Plot | None:
    """A panel per kind of cost and a mark per method, over the data sets that enter the mean rank."""
    if "ll" not in standings.rankings or not (datasets := list(standings.rankings["ll"].complete.index)):
        return None
    tuned = [method.name for method in results.methods if method.tuned]
    means = score_and_costs(results, datasets).filter(tuned, axis=0).dropna(subset="ll")
    costs = [name for name in _COSTS if (means[name] > 0).any()]
    if not costs:
        return None
    style = {method: look for method, look in looks(results).items() if method in means.index}
    figure, panels, _ = panel_grid(len(costs), height=2.4)
    for axes, cost in zip(panels, costs, strict=True):
        for method, look in style.items():
            place = means[cost][method], means["ll"][method]
            axes.plot(*place, marker=look.marker, color=look.colour, ms=5, mew=0.5)
        axes.set(xlim=(0, 1.08 * means[cost].max()), xlabel=_COSTS[cost], ylabel="mean test LL ↑")
        if cost == "steps":
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid()
    add_legend(figure, list(style.values()))
    stamp(figure, results, f"Means over {counted(len(datasets), 'data set')}; upper left is best.")
    caption = (
        "Test log-likelihood against the cost of a cell, both averaged over the shared splits and then over "
        "data sets. The cost includes the search and the final training, summed over all networks, so each "
        "member of an ensemble counts. Steps compare only among networks, and seconds only within one machine. "
        "For whether a gap in the "
        "score is real, see the paired differences."
    )
    return Plot(figure, f"Score against compute, {standings.task}", caption)
