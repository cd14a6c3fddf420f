"""Tables of ranks and of paired differences."""

from __future__ import annotations

import math

import pandas as pd

from analysis.metrics import METRICS, Metric
from analysis.report.formatting import GAP, counted, decimals_for, number, plus_minus, probability
from analysis.report.tables.table import Entry, Table
from analysis.results import Results
from analysis.statistics.paired import FEWEST_DATASETS, Interval, Verdict
from analysis.statistics.ranks import Ranking
from analysis.statistics.standings import Standings


def mean_rank_table(results: Results, standings: Standings) -> Table | None:
    """Methods x metrics."""
    rankings = standings.rankings
    if not rankings:
        return None
    columns = [_mean_ranks(ranking, standings.methods) for ranking in rankings.values()]
    rows = [
        [Entry(results.titles[name]), *(column[name] for column in columns)] for name in standings.methods
    ]
    rows.append([Entry("Data sets"), *(Entry(str(len(one.complete))) for one in rankings.values())])
    data = pd.concat(_rank_columns(name, ranking) for name, ranking in rankings.items())
    caption = (
        "Mean ± standard deviation of the rank over data sets; 1 is best. Each data set ranks the methods "
        "by their mean over the splits that they share, and ties share the lowest rank."
    )
    if data["low"].notna().any():
        caption += " In brackets: the 95% t interval of the mean, unless the method's rank never varies."
    if data["friedman_p"].notna().any():
        rows.append([Entry("Friedman's p"), *(Entry(probability(one.friedman)) for one in rankings.values())])
        caption += " A small p in Friedman's test says that some methods differ, and not which."
    if left_out := list(dict.fromkeys(name for one in rankings.values() for name in one.left_out)):
        caption += f" Left out, as not every method has a rank there: {', '.join(left_out)}."
    header = ["Method", *(METRICS[name].short for name in rankings)]
    return Table(f"Mean ranks, {standings.task}", caption, header, rows, data)


def rank_table(results: Results, standings: Standings, metric: Metric) -> Table | None:
    """Methods x data sets for one metric."""
    if metric.name not in standings.rankings:
        return None
    ranks = standings.rankings[metric.name].ranks.reindex(columns=standings.methods)
    rows = [[Entry(results.titles[method]), *map(_rank, ranks[method])] for method in standings.methods]
    data = pd.DataFrame(
        [(dataset, method, rank) for method in ranks for dataset, rank in ranks[method].items()],
        columns=["dataset", "method", "rank"],
    )
    caption = "Rank by the mean over shared splits; 1 is best. A dash is a gap."
    return Table(f"Ranks by {metric.short}, {standings.task}", caption, ["Method", *ranks.index], rows, data)


def across_table(results: Results, standings: Standings) -> Table | None:
    """A row per metric and method: the difference from the reference over all data sets."""
    if len(standings.datasets) < 2:
        return None
    rows, data = [], []
    for name, comparisons in standings.comparisons.items():
        metric = METRICS[name]
        decimals = _decimals([one.across for one in comparisons])
        for one in comparisons:
            across = one.across
            signs = [interval.mean * metric.direction for interval in one.within.values()]
            wins, losses = sum(sign > 0 for sign in signs), sum(sign < 0 for sign in signs)
            rows.append(
                [
                    Entry(metric.short + (", log ratio" if metric.ratio else "")),
                    Entry(results.titles[one.method]),
                    Entry(number(across.mean, decimals, signed=True)),
                    Entry(_ends(across, decimals) or GAP),
                    Entry(f"{wins} / {across.count - wins - losses} / {losses}"),
                    Entry(probability(one.p_value)),
                    Entry(probability(one.p_holm)),
                    _judged(one.verdict, one.verdict),
                ]
            )
            data.append(
                {"metric": name, "method": one.method, "reference": standings.reference}
                | _columns(across, metric, "datasets")
                | {"wins": wins, "losses": losses, "p": one.p_value, "p_holm": one.p_holm}
                | {"verdict": one.verdict}
            )
    if not rows:
        return None
    reference = results.titles[standings.reference]
    caption = (
        f"Each method minus {reference}, averaged over data sets, with a 95% bootstrap interval over data "
        f"sets (given {counted(FEWEST_DATASETS, 'data set')} or more). The p-values are two-sided, from "
        "Wilcoxon's signed-rank test, adjusted by Holm's method within each metric. The verdict is on the "
        "row's method, and needs both an adjusted p under 0.05 and an interval that excludes zero."
    )
    header = [
        "Metric",
        "Method",
        "Difference",
        "95% interval",
        "Win / tie / loss",
        "p",
        "p (Holm)",
        "Verdict",
    ]
    title = f"Against {reference} across data sets, {standings.task}"
    return Table(title, caption, header, rows, pd.DataFrame(data), text_columns=2)


def within_table(results: Results, standings: Standings, metric: Metric) -> Table | None:
    """Methods x data sets: the difference from the reference on each data set."""
    if metric.name not in standings.comparisons:
        return None
    comparisons = standings.comparisons[metric.name]
    rows, data = [[Entry(results.titles[one.method])] for one in comparisons], []
    for dataset in (info.name for info in standings.datasets):
        decimals = _decimals([one.within[dataset] for one in comparisons if dataset in one.within])
        for row, one in zip(rows, comparisons, strict=True):
            if (interval := one.within.get(dataset)) is None:
                row.append(Entry(GAP, "gap"))
                continue
            verdict = interval.verdict(metric.direction)
            row.append(
                _judged(number(interval.mean, decimals, signed=True), verdict, _ends(interval, decimals))
            )
            data.append(
                {"dataset": dataset, "method": one.method, "reference": standings.reference}
                | _columns(interval, metric, "splits")
                | {"verdict": verdict}
            )
    reference = results.titles[standings.reference]
    what = (
        f"Log of each method's {metric.short} over" if metric.ratio else f"Each method's {metric.short} minus"
    )
    caption = (
        f"{what} that of {reference}, on the splits the two share; "
        f"{'positive' if metric.direction > 0 else 'negative'} favours the row's method. The 95% intervals "
        "have Nadeau and Bengio's correction for overlapping splits, and none for the number of entries. "
        "Bold excludes zero; for the others, and where there is no interval, the data cannot tell."
    )
    header = ["Method", *(info.name for info in standings.datasets)]
    title = f"{metric.short} against {reference} by data set, {standings.task}"
    return Table(title, caption, header, rows, pd.DataFrame(data))


def _mean_ranks(ranking: Ranking, methods: list[str]) -> dict[str, Entry]:
    if ranking.complete.empty:
        return dict.fromkeys(methods, Entry("cannot tell", "gap"))
    entries, least, stds = dict.fromkeys(methods, Entry(GAP, "gap")), ranking.mean.min(), ranking.std
    for method, one in ranking.intervals.items():
        text = plus_minus(one.mean, stds[method], 2)
        entries[method] = Entry(text, "best" if one.mean == least else "", _ends(one, 1))
    return entries


def _rank_columns(metric: str, ranking: Ranking) -> pd.DataFrame:
    intervals = ranking.intervals
    return pd.DataFrame(
        {
            "metric": metric,
            "method": ranking.ranks.columns.to_series(),
            "mean_rank": ranking.mean,
            "standard_deviation": ranking.std,
            "datasets": len(ranking.complete),
            "low": pd.Series({name: one.low for name, one in intervals.items()}, dtype=float),
            "high": pd.Series({name: one.high for name, one in intervals.items()}, dtype=float),
            "friedman_p": ranking.friedman,
        }
    )


def _rank(rank: float) -> Entry:
    return Entry(GAP, "gap") if math.isnan(rank) else Entry(f"{rank:.0f}", "best" if rank == 1 else "")


def _judged(text: str, verdict: Verdict, note: str = "") -> Entry:
    return Entry(text, "" if verdict == "cannot tell" else verdict, note)


def _decimals(intervals: list[Interval]) -> int:
    return decimals_for([one.mean for one in intervals], [(one.high - one.low) / 2 for one in intervals])


def _ends(interval: Interval, decimals: int) -> str:
    if math.isnan(interval.low):
        return ""
    return f"[{number(interval.low, decimals)}, {number(interval.high, decimals)}]"


def _columns(interval: Interval, metric: Metric, unit: str) -> dict[str, object]:
    scale = "log ratio" if metric.ratio else "difference"
    return {
        "scale": scale,
        "mean": interval.mean,
        "low": interval.low,
        "high": interval.high,
        unit: interval.count,
    }
