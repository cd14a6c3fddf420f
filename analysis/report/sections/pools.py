"""Single winners and pools side by side, and what each of them cost."""

import math
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from analysis.metrics import METRICS, TESTED
from analysis.report.dots import BEYOND, Dot, Panel, dot_figure
from analysis.report.figures import Plot, looks
from analysis.report.formatting import amount, counted, number
from analysis.report.page import PageSection
from analysis.report.sections.comparisons import across_table, mean_rank_table
from analysis.report.sections.scores import score_table
from analysis.report.tables import ReportTable
from analysis.results import Results
from analysis.statistics.standings import Standings, singles_and_pools

_POOLS = (
    "A pool mixes the best few models of a method's search, where the single winner keeps one. The two are ranked "
    "together, and come from one cell, whose seconds they share."
)
_CAPTION = (
    "Means over the shared splits, and then over data sets. A cost includes the search and the final training, and "
    "every member of an ensemble. Steps compare only among networks, and seconds only within one machine."
)


def section(results: Results, standings: Sequence[Standings], pooled: Sequence[Standings]) -> PageSection:
    """``pooled`` are the standings of ``results.pools``, task by task."""
    plots = {}
    folded: dict[str, ReportTable | None] = {}
    for one in standings:
        means = singles_and_pools(results, one)
        plots[f"compute-{one.task}"] = compute_plot(results, one, means)
        folded[f"compute-{one.task}"] = compute_table(results, one, means)
    tables = {f"ranks-{one.task}": mean_rank_table(results.pools, one) for one in pooled}
    tables |= {f"differences-{one.task}": across_table(results.pools, one) for one in pooled}
    tested = [name for names in TESTED.values() for name in names]
    tables |= {f"scores-{name}": score_table(results.pools, METRICS[name]) for name in tested}
    folded |= {f"pools-{name}": t and replace(t, title=f"Pools: {t.title}") for name, t in tables.items()}
    heading = "Pools and compute" if results.pools.scored_methods else "Compute"
    return PageSection(heading, plots, folded=folded)


def compute_plot(results: Results, standings: Standings, means: pd.DataFrame) -> Plot | None:
    """A line per method, best on top, with panels for its scores and then for its costs."""
    if means.empty:
        return None
    with_pools = bool(means["pooled"].any())
    means = means.assign(thousands=means["steps"] / 1000)

    def panel(column: str, title: str, label: str, direction: int) -> Panel:
        dots = {}
        for method, own in means.dropna(subset=column).groupby("method"):
            single, pool = own.set_index("pooled")[column].reindex([False, True])
            if math.isnan(pool):
                dots[str(method)] = Dot(single, math.nan, math.nan, filled=not with_pools)
            else:
                dots[str(method)] = Dot(pool, math.nan, math.nan, origin=single)
        gaps = dict.fromkeys(standings.methods, "unknown")
        return Panel(title, label, dots, direction, gaps, zero=not direction)

    ranked = f"mean rank by {METRICS[standings.lead].short} ↓"
    panels = [
        replace(panel("mean_rank", f"Rank among {len(means)}", ranked, -1), places=len(means)),
        panel("ll", "Score", "mean test LL ↑", 1),
        panel("thousands", "Training", "thousand steps a cell", 0),
        panel("seconds", "Time", "seconds a cell", 0),
    ]
    style = looks(results, means["method"])
    if with_pools:  # a star is too thin to be seen as hollow
        style = {name: replace(look, marker="o") for name, look in style.items()}
    best_first = means.groupby("method")["mean_rank"].min()[list(style)].sort_values(kind="stable").index
    figure = dot_figure([[each for each in panels if each.dots]], {name: style[name] for name in best_first})
    remark = f"Means over {counted(means['datasets'].max(), 'data set')}."
    caption = _CAPTION
    if with_pools:
        remark = f"Hollow: the single winner; filled: the pool. {remark}"
        caption = f"{_POOLS} {caption}"
    return Plot(figure, f"Score against compute, {standings.task}", f"{caption} {BEYOND}", remark)


def compute_table(results: Results, standings: Standings, means: pd.DataFrame) -> ReportTable:
    """The figure's numbers, best first."""
    means = means.sort_values("mean_rank", kind="stable")
    rows = []
    for one in means.to_dict("records"):
        name = results.titles[one["method"]] + (", pool" if one["pooled"] else "")
        scores = [number(one["mean_rank"], 2), number(one["ll"], 3)]
        rows.append([name, *scores, amount(one["steps"]), amount(one["seconds"])])
    header = ["Method", f"Mean rank by {METRICS[standings.lead].short}", "LL", "Steps", "Seconds"]
    return ReportTable(f"Score against compute, {standings.task}", _CAPTION, header, rows, means)
