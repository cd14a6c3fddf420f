"""Which methods differ: their mean ranks, and their paired differences from the reference and from each other."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import pandas as pd

from analysis.metrics import METRICS, RANKED, Metric
from analysis.report.formatting import decimals_for, number, plus_minus, probability
from analysis.report.page import PageSection
from analysis.report.tables import Mark, ReportTable, Text, dataset_table, method_table
from analysis.results import Results
from analysis.statistics.paired import Comparison, Interval, Verdict
from analysis.statistics.standings import Standings

ACROSS = (
    "the mean over data sets with its 95% interval, which on one data set is over splits. A verdict is that of a test "
    "that allows for the number of comparisons, as the intervals do not. A failure makes a difference infinite."
)


def section(results: Results, tasks: Sequence[Standings]) -> PageSection:
    folded = {}
    for one in tasks:
        folded[f"ranks-{one.task}"] = mean_rank_table(results, one)
        folded[f"differences-{one.task}"] = across_table(results, one)
        folded[f"pairs-{one.task}"] = pair_table(results, one)
        for name in sorted({"ll", one.lead} & one.comparisons.keys()):
            folded[f"differences-{one.task}-{name}"] = within_table(results, one, METRICS[name])
    return PageSection("Which methods differ", folded=folded)


def mean_rank_table(results: Results, standings: Standings) -> ReportTable | None:
    """Methods x metrics."""
    found = {name: standings.ranking(name) for name in RANKED[standings.task]}
    rankings = {name: ranking for name, ranking in found.items() if ranking and ranking.intervals}
    if not rankings:
        return None
    columns: dict[str, dict[str, Text]] = {}
    data = []
    for name, ranking in rankings.items():
        column = columns[METRICS[name].short] = {}
        for (method, one), std in zip(ranking.intervals.items(), ranking.complete.std(), strict=True):
            mark: Mark = "best" if one.mean == ranking.mean.min() else ""
            column[method] = Text(plus_minus(one.mean, std, 2), mark, one.ends(1))
            data.append((name, method, one.mean, std, one.count, one.low, one.high, ranking.friedman))
    caption = (
        "Mean ± standard deviation of the rank over data sets, and in brackets the mean's 95% t interval; 1 is best. "
        "Each data set ranks the methods by their mean over the splits that they share. A failure ranks last. "
        "A small p in Friedman's test says that some methods differ, and not which."
    )
    if left_out := list(dict.fromkeys(name for one in rankings.values() for name in one.left_out)):
        caption += f" Left out, as not every method has a rank there: {', '.join(left_out)}."
    names = ["metric", "method", "mean_rank", "standard_deviation", "datasets", "low", "high", "friedman_p"]
    title, titles = f"Mean ranks, {standings.task}", results.titles_of(standings.ranked)
    table = method_table(title, caption, titles, columns, pd.DataFrame(data, columns=names))
    counts = ["Data sets", *(str(len(one.complete)) for one in rankings.values())]
    friedman = ["Friedman's p", *(probability(one.friedman) for one in rankings.values())]
    return replace(table, rows=[*table.rows, counts, friedman])


def across_table(results: Results, standings: Standings) -> ReportTable:
    """Methods x metrics: the difference from the reference over all data sets, and the verdict on it."""
    columns: dict[str, dict[str, Text]] = {}
    data = []
    for name, comparisons in standings.comparisons.items():
        metric, decimals = METRICS[name], decimals_of([one.across for one in comparisons])
        column = columns[f"{metric.label}, {scale_of(metric)}"] = {}
        for one in comparisons:
            record = record_of(one, metric)
            data.append(record)
            text = f"{number(one.across.mean, decimals, signed=True)} {one.across.ends(decimals)}".strip()
            note = f"{one.verdict} ({record['wins']} to {record['losses']}; p {probability(one.p_value)})"
            column[one.method] = judged(text, one.verdict, note)
    reference = results.titles[standings.reference]
    caption = f"Each method minus {reference}: {ACROSS} In brackets: its wins to its losses, and the adjusted p-value."
    titles = results.titles_of(method for column in columns.values() for method in column)
    title = f"Against {reference}, {standings.task}"
    return method_table(title, caption, titles, columns, pd.DataFrame(data))


def pair_table(results: Results, standings: Standings) -> ReportTable | None:
    """Set each method against each that ranks after it, if there are more than two."""
    comparisons, metric = standings.all_pairs(), METRICS[standings.lead]
    if len(comparisons) < 2:
        return None
    decimals = decimals_of([one.across for one in comparisons])
    columns: dict[str, dict[str, Text]] = {results.titles[one.reference]: {} for one in comparisons}
    for one in comparisons:
        columns[results.titles[one.reference]][one.method] = across_entry(one, decimals)
    caption = (
        f"The {scale_of(metric)} in {metric.label} of the row's method from the column's: {ACROSS} "
        f"Bold marks a verdict, among all {len(comparisons)} pairs."
    )
    titles = {one.method: results.titles[one.method] for one in comparisons}
    data = pd.DataFrame(record_of(one, metric) for one in comparisons)
    return method_table(f"Every pair, {standings.task}", caption, titles, columns, data)


def within_table(results: Results, standings: Standings, metric: Metric) -> ReportTable:
    """Give the difference from the reference on each data set."""
    comparisons, entries, data = standings.comparisons[metric.name], {}, []
    for dataset in (info.name for info in standings.datasets):
        found = {one.method: one.within[dataset] for one in comparisons if dataset in one.within}
        decimals = decimals_of(found.values())
        for method, one in found.items():
            verdict = one.verdict(metric.direction)
            entries[dataset, method] = entry_of(one, verdict, decimals)
            pair = (method, standings.reference, scale_of(metric))
            data.append((dataset, *pair, one.mean, one.low, one.high, one.count, verdict))
    reference = results.titles[standings.reference]
    caption = (
        f"The {scale_of(metric)} in {metric.label} of each method from {reference}, on the splits that the two share. "
        "The 95% intervals have Nadeau and Bengio's correction for overlapping splits, and none for the number of "
        "entries. Bold excludes zero; for the others, and where there is no interval, the data cannot tell."
    )
    names = ["dataset", "method", "reference", "scale", "mean", "low", "high", "splits", "verdict"]
    title = f"{metric.short} against {reference} by data set, {standings.task}"
    return dataset_table(results, title, caption, entries, pd.DataFrame(data, columns=names))


def scale_of(metric: Metric) -> str:
    return "log ratio" if metric.ratio else "difference"


def decimals_of(intervals: Collection[Interval]) -> int:
    return decimals_for([one.mean for one in intervals], [(one.high - one.low) / 2 for one in intervals])


def record_of(one: Comparison, metric: Metric) -> dict[str, object]:
    """Give the CSV's columns for one difference across data sets."""
    gains = [interval.mean * metric.direction for interval in one.within.values()]
    record = {"metric": metric.name, "method": one.method, "reference": one.reference}
    interval = {"mean": one.across.mean, "low": one.across.low, "high": one.across.high}
    tally = {"datasets": len(gains), "wins": sum(g > 0 for g in gains), "losses": sum(g < 0 for g in gains)}
    test = {"p_adjusted": one.p_value, "verdict": one.verdict}
    return {**record, "scale": scale_of(metric), **interval, **tally, **test}


def entry_of(interval: Interval, verdict: Verdict, decimals: int) -> Text:
    """Write a difference, with its interval as the note."""
    return judged(number(interval.mean, decimals, signed=True), verdict, interval.ends(decimals))


def across_entry(one: Comparison, decimals: int) -> Text:
    """Write a difference across data sets. A verdict that its sign would belie is spelt out."""
    entry = entry_of(one.across, one.verdict, decimals)
    return replace(entry, text=f"{entry.text}, yet {one.verdict}") if one.contrary else entry


def judged(text: str, verdict: Verdict, note: str = "") -> Text:
    """Mark the text as better or worse, unless the data cannot tell."""
    return Text(text, "" if verdict == "cannot tell" else verdict, note)
