"""The paired differences of each method from the reference, within data sets and across them."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import pandas as pd

from analysis.metrics import MAIN, METRICS, TESTED, Metric
from analysis.report.dots import BEYOND, Dot, Panel, dot_figure
from analysis.report.figures import Plot, looks, shortened, stamp
from analysis.report.formatting import GAP, counted, decimals_for, number, probability
from analysis.report.page import PageSection
from analysis.report.tables import ReportTable, Text, method_table
from analysis.results import Results
from analysis.statistics.paired import FEWEST_DATASETS, Interval, Verdict
from analysis.statistics.standings import Standings


def section(results: Results, standings: Sequence[Standings]) -> PageSection:
    return PageSection(
        "Paired differences",
        plots={f"differences-{one.task}": difference_plot(results, one) for one in standings},
        tables={f"differences-{one.task}": across_table(results, one) for one in standings},
        folded={
            f"differences-{one.task}-{name}": within_table(results, one, METRICS[name])
            for one in standings
            for name in TESTED[one.task]
        },
    )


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
    stamp(figure, results, f"Against {reference.label}; 95% intervals; hollow: cannot tell.")
    caption = (
        "Paired by split, with 95% intervals: Nadeau and Bengio's within a data set, and a bootstrap over "
        "data sets across them. A hollow mark means that the data cannot tell; across data sets, a filled "
        f"one also needs Wilcoxon's test with Holm's adjustment. {BEYOND}"
    )
    return Plot(figure, f"Differences from {results.titles[standings.reference]}, {standings.task}", caption)


def across_table(results: Results, standings: Standings) -> ReportTable | None:
    """A row per metric and method: the difference from the reference over all data sets."""
    if len(standings.datasets) < 2:
        return None
    rows: list[list[str | Text]] = []
    data = []
    for name, comparisons in standings.comparisons.items():
        metric = METRICS[name]
        label = metric.short + (", log ratio" if metric.ratio else "")
        decimals = _decimals([one.across for one in comparisons])
        for one in comparisons:
            across = one.across
            signs = [interval.mean * metric.direction for interval in one.within.values()]
            wins, losses = sum(sign > 0 for sign in signs), sum(sign < 0 for sign in signs)
            difference = [number(across.mean, decimals, signed=True), across.ends(decimals) or GAP]
            tally = f"{wins} / {across.count - wins - losses} / {losses}"
            tests = [probability(one.p_value), probability(one.p_holm)]
            rows.append(
                [
                    label,
                    results.titles[one.method],
                    *difference,
                    tally,
                    *tests,
                    judged(one.verdict, one.verdict),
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
    return ReportTable(title, caption, header, rows, pd.DataFrame(data), text_columns=2)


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
            column[method] = judged(
                number(interval.mean, decimals, signed=True), verdict, interval.ends(decimals)
            )
            data.append(
                {"dataset": dataset, "method": method, "reference": standings.reference}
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
    titles = results.titles_of(one.method for one in comparisons)
    title = f"{metric.short} against {reference} by data set, {standings.task}"
    return method_table(title, caption, titles, columns, pd.DataFrame(data))


def _decimals(intervals: Collection[Interval]) -> int:
    return decimals_for([one.mean for one in intervals], [(one.high - one.low) / 2 for one in intervals])


def _columns(interval: Interval, metric: Metric, unit: str) -> dict[str, object]:
    scale = "log ratio" if metric.ratio else "difference"
    return {
        "scale": scale,
        "mean": interval.mean,
        "low": interval.low,
        "high": interval.high,
        unit: interval.count,
    }


def judged(text: str, verdict: Verdict, note: str = "") -> Text:
    """Mark the text as better or worse, unless the data cannot tell."""
    return Text(text, "" if verdict == "cannot tell" else verdict, note)
