"""The sentences at the top of the report: what the scores say, and what should make a reader careful."""

from __future__ import annotations

from analysis.formatting import counted
from analysis.metrics import MAIN, METRICS
from analysis.paired import Verdict
from analysis.results import Results
from analysis.searches import Edge
from analysis.standings import Standings


def findings(results: Results, standings: Standings) -> list[str]:
    """Per main metric: who ranks first, and which differences from the reference the data support."""
    if not standings.rankings:
        return [f"{standings.task.capitalize()}: only one method has scores, so there is nothing to rank."]
    sentences = []
    for name in MAIN[standings.task]:
        if name not in standings.rankings:
            continue
        ranking = standings.rankings[name]
        opening = f"{standings.task.capitalize()}, {METRICS[name].short}"
        if ranking.complete.empty:
            sentence = f"{opening}: cannot tell who ranks first, as no data set has a split that all share."
        else:
            means, count = ranking.mean, len(ranking.complete)
            best = " and ".join(results.titles[m] for m in standings.methods if means.get(m) == means.min())
            sentence = f"{opening}: the best mean rank is {means.min():.2f} over {counted(count, 'data set')}"
            sentence += f", by {best}."
        sentences.append(f"{sentence} {_verdicts(results, standings, name)}")
    return sentences


def cautions(results: Results, edges: list[Edge]) -> list[str]:
    """Gaps, failures, searches that were only random, and ranges that may be too narrow."""
    sentences = []
    planned = sum(info.planned(method.name) for info in results.datasets for method in results.methods)
    if len(results.scores) < planned:
        sentences.append(
            f"{len(results.scores)} of {counted(planned, 'planned cell')} finished. Methods are compared "
            "only on the splits that they share."
        )
    if failed := len(results.scores) - len(results.ok):
        sentences.append(f"{counted(failed, 'cell')} failed. The reasons are under Gaps and failures.")
    picks = results.ok.groupby("method")["model_based"].max()
    random = [title for name, title in results.titles.items() if picks.get(name) == 0]
    if results.ok["trials"].max() == 1:
        return [
            *sentences,
            f"No settings were searched in this run (tuner: {results.settings.get('tuner')}).",
        ]
    if random:
        sentences.append(f"The search was purely random, with no model-based pick, for: {', '.join(random)}.")
    if edges:
        titles = ", ".join(dict.fromkeys(results.titles[edge.method] for edge in edges))
        sentences.append(f"Winning settings sit at the edge of a searched range for: {titles}. See Fairness.")
    return sentences


def _verdicts(results: Results, standings: Standings, name: str) -> str:
    reference = results.titles[standings.reference]
    if name not in standings.comparisons:
        return f"No other method shares a split with {reference}."
    alone = standings.datasets[0].name if len(standings.datasets) == 1 else None
    groups: dict[Verdict, list[str]] = {"better": [], "worse": [], "cannot tell": []}
    for one in standings.comparisons[name]:
        verdict = one.verdict if alone is None else one.within[alone].verdict(METRICS[name].direction)
        groups[verdict].append(results.titles[one.method])
    if not (groups["better"] or groups["worse"]):
        scope = "Across data sets, the" if alone is None else "The"
        return f"{scope} data cannot tell any method from {reference}."
    openings = {"better": f"Better than {reference}", "worse": f"Worse than {reference}"}
    sentences = [
        f"{openings.get(verdict, 'Cannot tell')}: {', '.join(titles)}."
        for verdict, titles in groups.items()
        if titles
    ]
    if alone is not None:
        sentences.append("That rests on one data set, with no adjustment for the number of methods.")
    return " ".join(sentences)
