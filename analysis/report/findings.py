"""The sentences at the top of the report: what the scores say, and what should make a reader careful."""

import itertools
import math
from collections.abc import Iterator, Sequence

from analysis.metrics import METRICS, TESTED
from analysis.report.formatting import counted, probability
from analysis.results import Results
from analysis.statistics.paired import ALPHA, Verdict, least_p_holm
from analysis.statistics.searches import Edge
from analysis.statistics.seeds import unpaired
from analysis.statistics.standings import Ranking, Standings, critical_difference

OFTEN_CAPPED = 0.05
"""The share of a method's cells at the truncation level that is worth a caution."""


def verdict(results: Results, standings: Standings) -> str:
    """The finding on the metric that leads, and for regression how the intervals hold."""
    sentence = findings(results, standings, [standings.lead])
    cells = results.ok[results.ok["dataset"].isin([info.name for info in standings.datasets])]
    covered = cells.pivot_table("coverage95", "dataset", "method").mean()
    if len(covered):
        extremes = dict.fromkeys([covered.idxmin(), covered.idxmax()])
        ends = [f"{covered[name]:.1%} ({results.titles[str(name)]})" for name in extremes]
        sentence.append(f"The 95% intervals hold {' to '.join(ends)} of the test targets.")
    return " ".join(sentence)


def findings(results: Results, standings: Standings, metrics: Sequence[str] | None = None) -> list[str]:
    """Per tested metric: who ranks first, and which differences from the reference the data support."""
    if not standings.rankings:
        return [f"{standings.task.capitalize()}: only one method has scores, so there is nothing to rank."]
    sentences = []
    for name in metrics or TESTED[standings.task]:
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
            sentence += f", by {best}"
            if len(means) < len(standings.methods):
                sentence += f", among the {len(means)} methods that have this score"
            sentence += f".{_friedman(ranking)}"
        sentences.append(f"{sentence} {_verdicts(results, standings, name)}")
    return sentences


def limits(standings: Standings) -> list[str]:
    """What so few data sets cannot show, whatever the scores. The counts are those of the first metric."""
    name = TESTED[standings.task][0]
    sentences = []
    comparisons = standings.comparisons.get(name, [])
    if (datasets := max((one.across.count for one in comparisons), default=0)) > 1:
        sentences.append(_wilcoxon_limit(datasets, len(comparisons)))
    if name in standings.rankings and len(ranks := standings.rankings[name].complete) > 1:
        count, methods = ranks.shape
        gap = critical_difference(count, methods)
        sentences.append(
            f"Among {methods} methods on {count} data sets, two mean ranks must be {gap:.2f} apart for Nemenyi's "
            f"test to separate them{', which is more than they can be' if gap > methods - 1 else ''}."
        )
    if not sentences:
        return []
    opening = f"{standings.task.capitalize()}, what these data sets cannot show."
    return [" ".join([opening, *sentences, "Where the data cannot tell, two methods may still differ."])]


def cautions(results: Results, edges: list[Edge]) -> list[str]:
    """List gaps, failures, capped depths, searches that were only random, and ranges that may be too narrow."""
    return [*_gaps(results), *_capped(results), *_unlike(results), *_searches(results, edges)]


def _gaps(results: Results) -> Iterator[str]:
    planned = sum(info.planned(method.name) for info in results.datasets for method in results.methods)
    if len(results.scores) < planned:
        finished = f"{len(results.scores)} of {counted(planned, 'planned cell')} finished."
        yield f"{finished} Methods are compared only on the splits that they share."
    if lone := unpaired(results.cells, [info.name for info in results.datasets if info.seeded]).sum():
        reason = (
            "On your own data each seed has other test rows, so a seed counts only where all methods have it."
        )
        yield f"{counted(lone, 'cell')} had to be left out. {reason}"
    seeds = results.cells.groupby(["dataset", "split", "method"]).size()
    if seeds.nunique() > 1:
        fewer = set(seeds[seeds < seeds.max()].index.get_level_values("method"))
        titles = ", ".join(results.titles_of(fewer).values())
        yield f"Some splits have fewer than {seeds.max()} seeds, which makes their means noisier, for: {titles}."
    if ";" in results.settings.get("hardware", ""):
        yield "The cells were made on several machines, so their times may not compare."
    if failed := len(results.cells) - len(results.ok_cells):
        yield f"{counted(failed, 'cell')} failed. The reasons are under Gaps and failures."


def _searches(results: Results, edges: list[Edge]) -> Iterator[str]:
    if results.ok["trials"].max() == 1:
        yield f"No settings were searched in this run (tuner: {results.settings.get('tuner')})."
        return
    picks = results.ok[~(results.ok["trials"] <= 1)].groupby("method")["model_based"].max()
    random = [method.name for method in results.methods if method.models and picks.get(method.name) == 0]
    if titles := ", ".join(results.titles_of(random).values()):
        yield f"The search was purely random, with no model-based pick, for: {titles}."
    if titles := ", ".join(dict.fromkeys(results.titles[edge.method] for edge in edges)):
        yield f"Winning settings sit at the edge of a searched range for: {titles}. See Search."


def _unlike(results: Results) -> Iterator[str]:
    """Name the methods that lack a score, or a step of the protocol."""
    has_ll = results.ok.groupby("method")["ll"].count()
    if titles := ", ".join(title for name, title in results.titles.items() if has_ll.get(name) == 0):
        lack = "These give no density, so they have no LL"
        yield f"{lack}; a search tunes them by CRPS, and they are ranked by it: {titles}."
    if titles := ", ".join(results.titles[method.name] for method in results.methods if not method.tuned):
        yield f"These were scored from a file, and nothing shows how they were tuned or which rows they saw: {titles}."


def _friedman(ranking: Ranking) -> str:
    if math.isnan(p := ranking.friedman):
        return ""
    verdict = "finds that the methods differ" if p < ALPHA else "cannot tell the methods apart"
    return f" Friedman's test {verdict} (p {'' if p < 0.001 else '= '}{probability(p)})."


def _wilcoxon_limit(datasets: int, comparisons: int) -> str:
    least = least_p_holm(datasets, comparisons)
    tests = f"{counted(comparisons, 'comparison')} on {datasets} data sets"
    sentence = f"With {tests}, the least possible adjusted p is {probability(least)}"
    if least >= ALPHA:
        enough = next(n for n in itertools.count(datasets) if least_p_holm(n, comparisons) < ALPHA)
        return f"{sentence}, so no verdict across data sets is possible: that takes {enough} of them."
    if 2 * least >= ALPHA:  # the next p-value that the test can give
        return f"{sentence}, so there is no verdict unless some method wins, or loses, on every one."
    return f"{sentence}."


def _capped(results: Results) -> Iterator[str]:
    """Name the methods that are often at the truncation level, or mostly on some data set."""
    found = []
    for name, title in results.titles.items():
        cells = results.ok_cells[results.ok_cells["method"] == name].dropna(subset="capped")
        shares = cells.groupby("dataset", sort=False)["capped"].mean()
        mostly = ", ".join(shares.index[shares > 0.5])
        if mostly or cells["capped"].mean() >= OFTEN_CAPPED:
            count = f"{cells['capped'].sum():.0f} of {counted(len(cells), 'cell')}"
            found.append(f"{title} in {count}" + (f" (most of those of {mostly})" if mostly else ""))
    if found:
        meaning = "Such a depth is set by that limit, and not inferred from the data. See Depth."
        yield f"The depth reached the truncation level for {'; '.join(found)}. {meaning}"


def _verdicts(results: Results, standings: Standings, name: str) -> str:
    reference = results.titles[standings.reference]
    if name not in standings.comparisons:
        if standings.reference not in standings.rankings[name].ranks:
            return f"{reference} lacks this score, so there are no paired tests."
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
    found = {verdict: ", ".join(titles) for verdict, titles in groups.items() if titles}
    sentences = [f"{openings.get(verdict, 'Cannot tell')}: {titles}." for verdict, titles in found.items()]
    if alone is not None:
        sentences.append("That rests on one data set, with no adjustment for the number of methods.")
    return " ".join(sentences)
