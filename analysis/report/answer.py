"""What a run's page opens on: a sentence for each task, one picture, and the table for a paper."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from analysis.metrics import MAIN, METRICS, Metric
from analysis.report.dots import Dot, Panel, dot_figure
from analysis.report.figures import Plot, looks
from analysis.report.formatting import counted, number, ordinal
from analysis.report.sections.scores import score_panels
from analysis.report.tables import MANY_METHODS, NO_VALUE, ReportTable, Text, mean_texts
from analysis.results import Results
from analysis.statistics.failures import known, shared, summarised
from analysis.statistics.paired import FEWEST_DATASETS, Comparison, tied_with_best
from analysis.statistics.standings import Standings

_MOST_NAMED = 3


def sentence(results: Results, winners: Standings, pools: Standings) -> str:
    """Say where the reference ranks, as a single winner and as a pool, and which methods the tests tell from it."""
    reference, ranking = results.titles[winners.reference], winners.ranking(winners.lead)
    if ranking is None:
        return f"In {winners.task}, only {reference} has scores, so there is nothing to rank."
    if not (place := _place(winners)):
        return f"In {winners.task}, {reference} has no rank, as no data set has a split that all share."
    names = ranking.complete.index
    where = counted(len(winners.datasets), f"{winners.task} data set")
    if len(names) < len(winners.datasets):
        where = f"{len(names)} of {where}"
    where = names[0] if len(names) == 1 else where
    text = f"By {METRICS[winners.lead].short} on {where}, {reference} ranks {place}"
    leaders = ranking.mean.index[ranking.mean == ranking.mean.min()]
    if winners.reference not in leaders:
        text += f" ({_named(results, leaders)} {'leads' if len(leaders) == 1 else 'lead'})"
    if place := _place(pools):
        text += f" and its pool {place}"
    comparisons = winners.comparisons.get(winners.lead, [])
    text += f"; {_verdicts(results, comparisons, len(winners.methods) - 1)}."
    return " ".join([text, *_omissions(results, winners)])


def _omissions(results: Results, standings: Standings) -> Iterator[str]:
    """Name the methods that the rank leaves out, and why."""
    without = set(standings.methods) - set(known(standings.cells, standings.lead)["method"])
    if without:
        text = f"There is no {METRICS[standings.lead].short} of {_named(results, without)}"
        if by_crps := [one for one in standings.comparisons.get("crps", []) if one.method in without]:
            reference = results.titles[standings.reference]
            text += f"; by CRPS, {_verdicts(results, by_crps, len(standings.methods) - 1, reference)}"
        yield f"{text}."
    if unranked := set(standings.methods) - set(standings.ranked) - without:
        yield f"The rank leaves out {_named(results, unranked)}, for lack of data sets or splits."
    if absent := set(results.scored_methods) - set(standings.methods):
        yield f"There are no {standings.task} scores of {_named(results, absent)}."


def _named(results: Results, methods: Iterable[str]) -> str:
    """Give the methods' titles, or their number if they are many."""
    *titles, last = results.titles_of(methods).values()
    if len(titles) >= _MOST_NAMED:
        return counted(len(titles) + 1, "method")
    return f"{', '.join(titles)} and {last}" if titles else last


def _place(standings: Standings) -> str:
    """Give the reference's place by mean rank, such as "3rd of 11", or nothing if it has none."""
    ranking = standings.ranking(standings.lead)
    if ranking is None or standings.reference not in ranking.intervals:
        return ""
    means, own = ranking.mean, ranking.mean[standings.reference]
    joint = "joint " if (means == own).sum() > 1 else ""
    return f"{joint}{ordinal((means < own).sum() + 1)} of {len(means)}"


def _verdicts(results: Results, comparisons: list[Comparison], others: int, subject: str = "it") -> str:
    """Put the reference's comparisons into words. They may be with fewer than all the `others`."""
    clauses = []
    for verdict, words in (("better", "worse than"), ("worse", "better than")):
        if methods := [one.method for one in comparisons if one.verdict == verdict]:
            clauses.append(f"{words} {_named(results, methods)}")
    if not clauses:
        compared = [one.method for one in comparisons]
        whom = _named(results, compared) if 0 < len(compared) < others else "any other method"
        return f"the tests cannot tell {subject} from {whom}"
    text = f"the tests find {subject} {' and '.join(clauses)}"
    if unclear := sum(one.verdict == "cannot tell" for one in comparisons):
        text += f", and cannot tell it from {counted(unclear, 'other')}"
    return text


def picture(results: Results, tasks: Sequence[tuple[Standings, Standings]]) -> Plot | None:
    """Draw a panel for each task's single winners and one for its pools, with the best method on top."""
    if not tasks:
        return None
    panels = []
    for winners, pools in tasks:
        panels += [_panel(one, kind) for one, kind in ((winners, "Winners"), (pools, "Pools")) if one.methods]
    order = [method for winners, _ in tasks for method in winners.order]
    style = looks(results, order)
    marked = results.own | {winners.reference for winners, _ in tasks}
    figure = dot_figure([panels], {method: style[method] for method in order}, marked)
    caption = (
        "A search's winner is its best model, and its pool mixes the best few. Each panel is a contest of its own, and "
        "the first sets the order. A mean rank has its 95% interval over data sets, and one data set's score its "
        "standard deviation over the splits counted in brackets. Overlapping bars are no test."
    )
    if any(len(winners.datasets) < FEWEST_DATASETS for winners, _ in tasks):
        caption += " On so few data sets a verdict needs a lead on each, and says nothing of others."
    return Plot(figure, "The methods in order", caption)


def _panel(standings: Standings, kind: str) -> Panel:
    metric, ranking = METRICS[standings.lead], standings.ranking(standings.lead)
    if ranking is None or len(ranking.complete) < 2:
        panels = score_panels(standings, metric)
        panel = panels[next(iter(ranking.complete.index if ranking else ()), standings.datasets[0].name)]
        return replace(panel, title=f"{kind}, {panel.title}")
    dots = {method: Dot.of(interval) for method, interval in ranking.intervals.items()}
    gaps = dict.fromkeys(standings.methods, "too few cells")
    gaps |= dict.fromkeys(standings.ranked, "no density")
    label = f"mean rank by {metric.short} ↓"
    return Panel(f"{kind}, {standings.task}", label, dots, -1, gaps, places=len(dots))


def main_table(results: Results, tasks: Sequence[Standings], title: str) -> ReportTable | None:
    """Make data sets x methods, with a block for each task's first metrics that ends in a row of mean ranks."""
    tasks = [one for one in tasks if one.methods]
    titles = results.titles_of(method for one in tasks for method in one.methods)
    rows: list[list[str | Text]] = []
    frames = []
    for one in tasks:
        for metric in (METRICS[name] for name in dict.fromkeys([*MAIN[one.task][:2], one.lead])):
            block, data = _block(one, metric, list(titles))
            if block:
                rows += [[f"{metric.label}, {one.task}" if len(tasks) > 1 else metric.label], *block]
                frames.append(data)
    if not rows:
        return None
    fewest, most = pd.concat(frames)["splits"].agg(["min", "max"])
    caption = "The scores on one split. The best is underlined."
    if most > 1:
        caption = (
            f"The mean{' ± standard error' if len(titles) <= MANY_METHODS else ''} over the "
            f"{most if fewest == most else f'{fewest} to {most}'} splits that a data set's methods share. The best is "
            "underlined. Bold marks it and the next best, up to the first that is worse by its paired 95% interval, "
            "with Nadeau and Bengio's correction."
        )
        caption += " One split has no interval, and so no ties." if fewest == 1 else ""
    if any(NO_VALUE in row for row in rows):
        caption += " A dash marks a missing score."
    if any(len(one.datasets) > 1 for one in tasks):
        caption += " The mean rank is over the data sets that all ranked methods have, counted in brackets."
    return ReportTable(title, caption, ["Data set", *titles.values()], rows, pd.concat(frames))


def _block(
    standings: Standings, metric: Metric, methods: list[str]
) -> tuple[list[list[str | Text]], pd.DataFrame]:
    data = summarised(shared(standings.alongside, metric.name))
    tied = tied_with_best(standings.alongside, standings.datasets, metric)
    merits, errors = data["mean"] * metric.direction, len(methods) <= MANY_METHODS
    best = set(data.index[merits == merits.groupby("dataset").transform("max")])
    units = _units(data["mean"])
    scaled = data.assign(**data[["mean", "standard_error"]].div(units, axis=0, level="dataset"))
    entries = {}
    for key, text in mean_texts(scaled, errors).items():
        entries[key] = Text(text, ("first" if key in best else "best") if key in tied else "")
    entries |= dict.fromkeys(data.index[data["failed"] > 0], Text("failed", "failed"))
    rows: list[list[str | Text]] = []
    for name in (info.name for info in standings.datasets if info.name in units):
        label = name if units[name] == 1 else f"{name} (\N{MULTIPLICATION SIGN}{units[name]:g})"
        rows.append([label, *(entries.get((name, method), NO_VALUE) for method in methods)])
    data = data.assign(bold=data.index.isin(tied), rank=math.nan)
    if ranking := standings.ranking(metric.name):
        data["rank"] = ranking.ranks.stack().reindex(data.index)
        means = ranking.mean.reindex(methods)
        ranks = [Text(number(mean, 1), "first" if mean == means.min() else "") for mean in means]
        rows += [[f"Mean rank ({len(ranking.complete)})", *ranks]] if len(ranking.complete) > 1 else []
    data.insert(0, "metric", metric.name)
    return rows, data.reset_index()


def _units(means: pd.Series) -> pd.Series:
    """Give each data set a power of ten that keeps its entries short, which is 1 unless they are tiny or huge."""
    sizes = means.abs().where(lambda size: (size > 0) & (size < math.inf)).groupby("dataset").median()
    return (10 ** np.floor(np.log10(sizes))).where((sizes < 0.005) | (sizes >= 1e4), 1.0)
