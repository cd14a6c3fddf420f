"""The ranks of the methods within each data set, and their means."""

from __future__ import annotations

import math
from collections.abc import Sequence

import pandas as pd

from analysis.metrics import METRICS, RANKED, TESTED, Metric
from analysis.report.dots import Dot, Panel, dot_figure
from analysis.report.figures import Plot, looks, stamp
from analysis.report.formatting import plus_minus, probability
from analysis.report.page import PageSection
from analysis.report.tables import NO_VALUE, ReportTable, Text, method_table
from analysis.results import Results
from analysis.statistics.standings import Ranking, Standings


def section(results: Results, standings: Sequence[Standings]) -> PageSection:
    return PageSection(
        "Ranks",
        plots={f"ranks-{one.task}": rank_plot(results, one) for one in standings},
        tables={f"ranks-{one.task}": mean_rank_table(results, one) for one in standings},
        folded={
            f"ranks-{one.task}-{name}": rank_table(results, one, METRICS[name])
            for one in standings
            for name in RANKED[one.task]
        },
    )


def rank_plot(results: Results, standings: Standings) -> Plot | None:
    """A panel of mean ranks per tested metric, given several data sets."""
    panels = [
        mean_rank_panel(ranking, f"{METRICS[name].short} ({len(ranking.complete)})", "mean rank ↓")
        for name, ranking in standings.rankings.items()
        if name in TESTED[standings.task] and len(ranking.complete) > 1
    ]
    if not panels:
        return None
    figure = dot_figure([panels], looks(results, standings.methods))
    stamp(figure, results, "95% intervals; data sets in brackets.")
    caption = (
        "The mean rank over data sets, counted in brackets, with its 95% t interval. A rank that never varies "
        "has none. Each interval is about one method, so their overlap is no test of a pair."
    )
    return Plot(figure, f"Mean ranks, {standings.task}", caption)


def mean_rank_panel(ranking: Ranking, title: str, label: str) -> Panel:
    """Show each method's mean rank with its 95% interval."""
    dots = {method: Dot.of(interval) for method, interval in ranking.intervals.items()}
    gaps = dict.fromkeys(ranking.ranks.columns, "cannot tell")
    return Panel(title, label, dots, direction=-1, gaps=gaps, places=len(ranking.ranks.columns))


def mean_rank_table(results: Results, standings: Standings) -> ReportTable | None:
    """Methods x metrics."""
    rankings = standings.rankings
    if not rankings:
        return None
    columns = [_mean_ranks(ranking, standings.methods) for ranking in rankings.values()]
    rows: list[list[str | Text]] = [
        [results.titles[m], *(each[m] for each in columns)] for m in standings.methods
    ]
    rows.append(["Data sets", *(str(len(one.complete)) for one in rankings.values())])
    data = pd.concat(_rank_columns(name, ranking) for name, ranking in rankings.items())
    caption = (
        "Mean ± standard deviation of the rank over data sets; 1 is best. Each data set ranks the methods "
        "by their mean over the splits that they share, and ties share the lowest rank."
    )
    if data["low"].notna().any():
        caption += " In brackets: the 95% t interval of the mean, unless the method's rank never varies."
    if data["friedman_p"].notna().any():
        rows.append(["Friedman's p", *(probability(one.friedman) for one in rankings.values())])
        caption += " A small p in Friedman's test says that some methods differ, and not which."
    if left_out := list(dict.fromkeys(name for one in rankings.values() for name in one.left_out)):
        caption += f" Left out, as not every method has a rank there: {', '.join(left_out)}."
    header = ["Method", *(METRICS[name].short for name in rankings)]
    return ReportTable(f"Mean ranks, {standings.task}", caption, header, rows, data)


def _mean_ranks(ranking: Ranking, methods: list[str]) -> dict[str, Text]:
    if ranking.complete.empty:
        return dict.fromkeys(methods, Text("cannot tell", "gap"))
    entries, least, stds = dict.fromkeys(methods, NO_VALUE), ranking.mean.min(), ranking.std
    for method, one in ranking.intervals.items():
        text = plus_minus(one.mean, stds[method], 2)
        entries[method] = Text(text, "best" if one.mean == least else "", one.ends(1))
    return entries


def _rank_columns(metric: str, ranking: Ranking) -> pd.DataFrame:
    data = pd.DataFrame({"metric": metric, "method": ranking.ranks.columns.to_series()})
    data = data.assign(mean_rank=ranking.mean, standard_deviation=ranking.std, datasets=len(ranking.complete))
    data["low"] = pd.Series({name: one.low for name, one in ranking.intervals.items()}, dtype=float)
    data["high"] = pd.Series({name: one.high for name, one in ranking.intervals.items()}, dtype=float)
    return data.assign(friedman_p=ranking.friedman)


def rank_table(results: Results, standings: Standings, metric: Metric) -> ReportTable | None:
    """Methods x data sets for one metric."""
    if metric.name not in standings.rankings:
        return None
    ranks = standings.rankings[metric.name].ranks.reindex(columns=standings.methods)
    titles = results.titles_of(standings.methods)
    columns = {str(dataset): own.map(_rank).to_dict() for dataset, own in ranks.iterrows()}
    data = pd.DataFrame(
        [(dataset, method, rank) for method in ranks for dataset, rank in ranks[method].items()],
        columns=["dataset", "method", "rank"],
    )
    caption = "Rank by the mean over shared splits; 1 is best. A dash is a gap."
    return method_table(f"Ranks by {metric.short}, {standings.task}", caption, titles, columns, data)


def _rank(rank: float) -> Text:
    return NO_VALUE if math.isnan(rank) else Text(f"{rank:.0f}", "best" if rank == 1 else "")
