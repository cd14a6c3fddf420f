"""The scores, laid out as the paper's figure 3, the mean ranks, and the paired differences from the reference."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from analysis.metrics import MAIN, METRICS, TESTED, Metric, by_split
from analysis.report.figures.dots import Dot, Panel, dot_figure
from analysis.report.figures.style import Plot, looks, shortened, stamp
from analysis.results import Results
from analysis.statistics.paired import Interval, Verdict
from analysis.statistics.ranks import Ranking
from analysis.statistics.standings import Standings

_OUTLIERS = "An arrowhead with a number is a mean beyond the axis, and a bar that meets the edge goes on."


def comparison_plot(results: Results, standings: Standings) -> Plot:
    """Per main metric: a panel for each data set, then the mean rank if there are several."""
    blocks = []
    for metric in (METRICS[name] for name in MAIN[standings.task]):
        block = [score_panel(results, info.name, metric) for info in standings.datasets]
        if metric.name in standings.rankings and len(block) > 1:
            block.append(_rank_panel(standings.rankings[metric.name], metric))
        blocks.append(block)
    style = looks(results)
    figure = dot_figure(blocks, {method: style[method] for method in standings.methods})
    stamp(figure, results, "Mean ± one standard deviation; n in brackets.")
    caption = "Mean and one standard deviation over the splits that the methods share, counted in brackets."
    if blocks[0][-1].overall:
        caption += " Shaded panels: the mean rank and its standard deviation over that many data sets."
    return Plot(figure, f"Test scores, {standings.task}", f"{caption} {_OUTLIERS}")


def lead_plot(results: Results, standings: Sequence[Standings]) -> Plot | None:
    """The one picture: each task's first metric, with the best method on top. It is narrow, to suit one column."""
    panels = []
    for one in standings:
        ranking, metric = one.rankings.get(one.lead), METRICS[one.lead]
        if ranking and len(ranking.complete) > 1:
            dots = {method: Dot(each.mean, each.low, each.high) for method, each in ranking.intervals.items()}
            title = f"{one.task}, {len(ranking.complete)} data sets"
            panel, label = _rank_panel(ranking, metric), f"mean rank by {metric.short} ↓"
            panels.append(replace(panel, title=title, label=label, dots=dots, overall=False))
        else:
            panels.append(score_panel(results, one.datasets[0].name, metric))
    if not panels:
        return None
    first, style = panels[0], looks(results)
    shown = [method for method in style if any(method in one.methods for one in standings)]
    shown.sort(key=lambda m: -first.direction * first.dots[m].value if m in first.dots else math.inf)
    figure = dot_figure([panels], {method: style[method] for method in shown})
    figure.set_figwidth(2.1 + 1.7 * len(panels))
    stamp(figure, results, "Best on top." if len(panels) == 1 else "In the order of the first panel.")
    caption = (
        "A mean rank comes with its 95% interval over data sets, and one data set's score with its standard "
        "deviation over the splits counted in brackets. Overlapping bars are no test."
    )
    return Plot(figure, "The methods in order", caption)


def coverage_plot(results: Results, standings: Standings) -> Plot | None:
    """How often the 95% intervals hold, with the range over splits."""
    panels = []
    for info in standings.datasets:
        values = 100 * by_split(results.scores, info.name, "coverage95")
        dots = {str(method): Dot(own.mean(), own.min(), own.max()) for method, own in values.items()}
        panels += [Panel(shortened(info.name), "% covered", dots, 0, target=95)] if dots else []
    if not panels:
        return None
    style = looks(results)
    figure = dot_figure([panels], {method: style[method] for method in standings.methods})
    stamp(figure, results, "Mean and range over splits.")
    caption = "The share of test targets inside the central 95% interval. Left of the line, a method is overconfident."
    return Plot(figure, "Coverage", caption)


def rank_plot(results: Results, standings: Standings) -> Plot | None:
    """A panel of mean ranks per tested metric, given several data sets."""
    panels = []
    for name, ranking in standings.rankings.items():
        if name in TESTED[standings.task] and len(ranking.complete) > 1:
            dots = {method: Dot(one.mean, one.low, one.high) for method, one in ranking.intervals.items()}
            title = f"{METRICS[name].short} ({len(ranking.complete)})"
            panel = _rank_panel(ranking, METRICS[name])
            panels.append(replace(panel, title=title, label="mean rank ↓", dots=dots, overall=False))
    if not panels:
        return None
    style = looks(results)
    figure = dot_figure([panels], {method: style[method] for method in standings.methods})
    stamp(figure, results, "95% intervals; data sets in brackets.")
    caption = (
        "The mean rank over data sets, counted in brackets, with its 95% t interval. A rank that never varies "
        "has none. Each interval is about one method, so their overlap is no test of a pair."
    )
    return Plot(figure, f"Mean ranks, {standings.task}", caption)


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
            dots = {method: _dot(one, one.verdict(metric.direction)) for method, one in found.items()}
            block.append(Panel(shortened(dataset), label, dots, metric.direction, zero=True))
        if len(block) > 1:
            dots = {one.method: _dot(one.across, one.verdict) for one in comparisons}
            block.append(Panel("all data sets", label, dots, metric.direction, overall=True, zero=True))
        blocks.append(block)
    style = looks(results)
    others = {method: style[method] for method in standings.methods if method != standings.reference}
    figure = dot_figure(blocks, others)
    stamp(figure, results, f"Against {style[standings.reference].label}; 95% intervals; hollow: cannot tell.")
    caption = (
        "Paired by split, with 95% intervals: Nadeau and Bengio's within a data set, and a bootstrap over "
        "data sets across them. A hollow mark means that the data cannot tell; across data sets, a filled "
        f"one also needs Wilcoxon's test with Holm's adjustment. {_OUTLIERS}"
    )
    return Plot(figure, f"Differences from {results.titles[standings.reference]}, {standings.task}", caption)


def score_panel(results: Results, dataset: str, metric: Metric) -> Panel:
    """Each method's mean and standard deviation over the shared splits of one data set."""
    shared = by_split(results.scores, dataset, metric.name).dropna()
    cells = results.scores[results.scores["dataset"] == dataset]
    gaps = dict.fromkeys(cells.loc[cells["status"] != "ok", "method"], "failed")
    gaps |= dict.fromkeys(shared.columns, "no shared split")
    dots = _spread_dots(shared)
    return Panel(f"{shortened(dataset, 15)} ({len(shared)})", metric.label, dots, metric.direction, gaps)


def _rank_panel(ranking: Ranking, metric: Metric) -> Panel:
    return Panel(
        f"mean rank ({len(ranking.complete)})",
        f"rank by {metric.short} ↓",
        _spread_dots(ranking.complete),
        direction=-1,
        gaps=dict.fromkeys(ranking.ranks.columns, "cannot tell"),
        overall=True,
        places=len(ranking.ranks.columns),
    )


def _spread_dots(values: pd.DataFrame) -> dict[str, Dot]:
    """Each column's mean and standard deviation; nothing if there are no rows."""
    means, stds = values.mean().dropna(), values.std()
    return {
        name: Dot(means[name], means[name] - stds[name], means[name] + stds[name]) for name in means.index
    }


def _dot(interval: Interval, verdict: Verdict) -> Dot:
    return Dot(interval.mean, interval.low, interval.high, filled=verdict != "cannot tell")
