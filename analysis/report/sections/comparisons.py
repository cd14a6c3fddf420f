"""The ranks of the methods, and their paired differences from the reference, within data sets and across them."""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pandas as pd

from analysis.metrics import MAIN, METRICS, RANKED, TESTED, Metric
from analysis.report.dots import BEYOND, Dot, Panel, dot_figure
from analysis.report.figures import Plot, looks
from analysis.report.formatting import decimals_for, number, plus_minus, probability, shortened
from analysis.report.page import PageSection
from analysis.report.tables import NO_VALUE, ReportTable, Text, method_table
from analysis.results import Results
from analysis.statistics.paired import FEWEST_DATASETS, Interval, Verdict
from analysis.statistics.standings import Ranking, Standings

_INFINITE = "A difference is infinite where one of the two has failed."


def sections(results: Results, standings: Sequence[Standings]) -> Iterator[PageSection]:
    """Both sections have a figure and a table for each task, and a folded table for each of its metrics."""
    for heading, name, plot, table, by_dataset, metrics in (
        ("Ranks", "ranks", rank_plot, mean_rank_table, rank_table, RANKED),
        ("Paired differences", "differences", difference_plot, across_table, within_table, TESTED),
    ):
        plots = {f"{name}-{one.task}": plot(results, one) for one in standings}
        tables = {f"{name}-{one.task}": table(results, one) for one in standings}
        pairs = [(one, METRICS[metric]) for one in standings for metric in metrics[one.task]]
        folded = {f"{name}-{one.task}-{m.name}": by_dataset(results, one, m) for one, m in pairs}
        yield PageSection(heading, plots, tables, folded)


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
    caption = (
        "The mean rank over data sets, counted in brackets, with its 95% t interval. A rank that never varies "
        "has none. Each interval is about one method, so their overlap is no test of a pair."
    )
    return Plot(figure, f"Mean ranks, {standings.task}", caption, "95% intervals; data sets in brackets.")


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
    rows: list[list[str | Text]]
    rows = [[results.titles[method], *(each[method] for each in columns)] for method in standings.methods]
    rows.append(["Data sets", *(str(len(one.complete)) for one in rankings.values())])
    data = pd.concat(_rank_columns(name, ranking) for name, ranking in rankings.items())
    caption = (
        "Mean ± standard deviation of the rank over data sets; 1 is best. Each data set ranks the methods "
        "by their mean over the splits that they share, and ties share the lowest rank. A failure ranks last."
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
    records = [(dataset, method, rank) for method in ranks for dataset, rank in ranks[method].items()]
    data = pd.DataFrame(records, columns=["dataset", "method", "rank"])
    caption = "Rank by the mean over shared splits; 1 is best. A dash is a gap."
    return method_table(f"Ranks by {metric.short}, {standings.task}", caption, titles, columns, data)


def _rank(rank: float) -> Text:
    return NO_VALUE if math.isnan(rank) else Text(f"{rank:.0f}", "best" if rank == 1 else "")


def difference_plot(results: Results, standings: Standings) -> Plot | None:
    """Per main metric: a panel for each data set, then one across them if there are several."""
    main = {name: found for name, found in standings.comparisons.items() if name in MAIN[standings.task]}
    if not main:
        return None
    blocks = []
    for name, comparisons in main.items():
        metric = METRICS[name]
        label = f"log ratio, {metric.label}" if metric.ratio else f"Δ {metric.label}"
        block = []
        for dataset in (info.name for info in standings.datasets):
            found = {one.method: one.within[dataset] for one in comparisons if dataset in one.within}
            dots = {method: Dot.of(one, one.verdict(metric.direction)) for method, one in found.items()}
            block.append(Panel(shortened(dataset), label, dots, metric.direction, zero=True))
        if len(block) > 1:
            dots = {one.method: Dot.of(one.across, one.verdict) for one in comparisons}
            block.append(Panel("all data sets", label, dots, metric.direction, overall=True, zero=True))
        blocks.append(block)
    reference = looks(results, [standings.reference])[standings.reference]
    figure = dot_figure(blocks, looks(results, set(standings.methods) - {standings.reference}))
    remark = f"Against {reference.label}; 95% intervals; hollow: cannot tell."
    caption = (
        "Paired by split, with 95% intervals: Nadeau and Bengio's within a data set, and a t interval over "
        "data sets across them. A hollow mark means that the data cannot tell; across data sets, that is the "
        f"verdict of a test that allows for the number of methods. {BEYOND} {_INFINITE}"
    )
    title = f"Differences from {results.titles[standings.reference]}, {standings.task}"
    return Plot(figure, title, caption, remark)


def across_table(results: Results, standings: Standings) -> ReportTable | None:
    """Methods x metrics: the difference from the reference over all data sets, and the verdict on it."""
    if not standings.comparisons:
        return None
    columns: dict[str, dict[str, Text]] = {}
    data: list[dict[str, Any]] = []
    for name, comparisons in standings.comparisons.items():
        metric = METRICS[name]
        column = columns[metric.label + (", log ratio" if metric.ratio else "")] = {}
        decimals = _decimals([one.across for one in comparisons])
        for one in comparisons:
            gains = [interval.mean * metric.direction for interval in one.within.values()]
            wins, losses = sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)
            text = f"{number(one.across.mean, decimals, signed=True)} {one.across.ends(decimals)}".strip()
            note = f"{one.verdict} ({wins} to {losses}; p {probability(one.p_value)})"
            column[one.method] = judged(text, one.verdict, note)
            record = {"metric": name} | _record(one.method, standings, one.across, metric, "datasets")
            data.append(
                record | {"wins": wins, "losses": losses, "p_adjusted": one.p_value, "verdict": one.verdict}
            )
    reference = results.titles[standings.reference]
    caption = (
        f"Each method minus {reference}: the mean over data sets with its 95% t interval, the verdict on the row's "
        "method, its wins to its losses, and a p-value that is adjusted for the number of methods. The test is a "
        f"max-T permutation test over data sets, or on fewer than {FEWEST_DATASETS} asks for a lead on each of them."
    )
    if not all(math.isfinite(record["mean"]) for record in data):
        caption += f" {_INFINITE}"
    titles = results.titles_of(method for column in columns.values() for method in column)
    title = f"Against {reference} across data sets, {standings.task}"
    return method_table(title, caption, titles, columns, pd.DataFrame(data))


def within_table(results: Results, standings: Standings, metric: Metric) -> ReportTable | None:
    """Methods x data sets: the difference from the reference on each data set."""
    if metric.name not in standings.comparisons:
        return None
    comparisons = standings.comparisons[metric.name]
    columns: dict[str, dict[str, Text]] = {info.name: {} for info in standings.datasets}
    data = []
    for dataset, column in columns.items():
        intervals = {one.method: one.within[dataset] for one in comparisons if dataset in one.within}
        decimals = _decimals(intervals.values())
        for method, interval in intervals.items():
            verdict = interval.verdict(metric.direction)
            text = number(interval.mean, decimals, signed=True)
            column[method] = judged(text, verdict, interval.ends(decimals))
            record = _record(method, standings, interval, metric, "splits")
            data.append({"dataset": dataset, **record, "verdict": verdict})
    reference = results.titles[standings.reference]
    what = "Log of each method's {} over" if metric.ratio else "Each method's {} minus"
    caption = (
        f"{what.format(metric.short)} that of {reference}, on the splits the two share; "
        f"{'positive' if metric.direction > 0 else 'negative'} favours the row's method. The 95% intervals "
        "have Nadeau and Bengio's correction for overlapping splits, and none for the number of entries. "
        "Bold excludes zero; for the others, and where there is no interval, the data cannot tell."
    )
    titles = results.titles_of(one.method for one in comparisons)
    title = f"{metric.short} against {reference} by data set, {standings.task}"
    return method_table(title, caption, titles, columns, pd.DataFrame(data))


def _decimals(intervals: Collection[Interval]) -> int:
    return decimals_for([one.mean for one in intervals], [(one.high - one.low) / 2 for one in intervals])


def _record(method: str, standings: Standings, one: Interval, metric: Metric, unit: str) -> dict[str, object]:
    """Give the CSV's columns for one difference, whose ``unit`` is what it counts."""
    scale = "log ratio" if metric.ratio else "difference"
    numbers = {"mean": one.mean, "low": one.low, "high": one.high, unit: one.count}
    return {"method": method, "reference": standings.reference, "scale": scale, **numbers}


def judged(text: str, verdict: Verdict, note: str = "") -> Text:
    """Mark the text as better or worse, unless the data cannot tell."""
    return Text(text, "" if verdict == "cannot tell" else verdict, note)
