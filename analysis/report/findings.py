"""The sentences at the top of the report: what the scores say, and what should make a reader careful."""

from collections.abc import Iterator, Sequence

from analysis.metrics import METRICS, TESTED
from analysis.report.formatting import counted
from analysis.results import Results
from analysis.statistics.paired import FEWEST_DATASETS, Verdict
from analysis.statistics.searches import Edge
from analysis.statistics.seeds import unpaired
from analysis.statistics.standings import Ranking, Standings

OFTEN_CAPPED = 0.05
"""The share of a method's cells at the truncation level that is worth a caution."""


def verdict(results: Results, standings: Standings, pooled: Standings) -> str:
    """The finding on the metric that leads, the best of the pools, and for regression how the intervals hold."""
    sentence = findings(results, standings, [standings.lead])
    ranking = pooled.rankings.get(standings.lead)
    if ranking and not ranking.complete.empty:
        sentence.append(f"Among the pools, {_best_rank(results, ranking)}.")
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
            sentence = f"{opening}: {_best_rank(results, ranking)}"
            if len(ranking.mean) < len(standings.methods):
                sentence += f", among the {len(ranking.mean)} methods that have this score"
            sentence += "."
        sentences.append(f"{sentence} {_verdicts(results, standings, name)}")
    return sentences


def _best_rank(results: Results, ranking: Ranking) -> str:
    means, datasets = ranking.mean, counted(len(ranking.complete), "data set")
    best = " and ".join(results.titles_of(means.index[means == means.min()]).values())
    return f"the best mean rank is {means.min():.2f} over {datasets}, by {best}"


def cautions(results: Results, edges: list[Edge]) -> list[str]:
    """List gaps, failures, copied rows, capped depths, purely random searches, and ranges that may be too narrow."""
    return [
        *_gaps(results),
        *_copies(results),
        *_capped(results),
        *_unlike(results),
        *_searches(results, edges),
    ]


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
    if failed := len(results.failures):
        rule = "A method ranks last on a data set where it has failed"
        yield f"{counted(failed, 'cell')} failed. {rule}. The reasons are under Gaps and failures."


def _copies(results: Results) -> Iterator[str]:
    """Name the data sets whose test rows often copy a training row, and say where that decides the best LL."""
    found = []
    for dataset, share in results.copied.items():
        remark = f"{share:.0%}"
        on_all, on_new = (_best_ll(each, str(dataset)) for each in (results, results.new_rows))
        if on_new and on_new != on_all:
            remark += f"; without them the best LL is by {on_new}, not {on_all}"
        found.append(f"{dataset} ({remark})")
    if found:
        yield f"Many test rows copy a training row on {', '.join(found)}. See the scores on new rows, under Scores."


def _best_ll(results: Results, dataset: str) -> str | None:
    means = results.by_split(dataset, "ll").dropna().mean().dropna()
    return results.titles[str(means.idxmax())] if len(means) else None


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
    comparisons = standings.comparisons[name]
    groups: dict[Verdict, list[str]] = {"better": [], "worse": [], "cannot tell": []}
    for one in comparisons:
        groups[one.verdict].append(results.titles[one.method])
    unclear, count = groups.pop("cannot tell"), len(comparisons)
    sentences = []
    for side, titles in groups.items():
        if len(titles) == count > 1:
            opposite = "worse" if side == "better" else "better"
            sentences.append(f"{reference} is {opposite} than each of the {count} methods that it meets.")
        elif titles:
            sentences.append(f"{side.capitalize()} than {reference}: {', '.join(titles)}.")
    if len(unclear) == count:
        sentences.append(f"The data cannot tell any method from {reference}.")
    elif unclear:
        named = ", ".join(unclear) if len(unclear) <= 3 else f"the other {len(unclear)}"
        sentences.append(f"Cannot tell: {named}.")
    datasets = len({dataset for one in comparisons for dataset in one.within})
    if datasets == 1:
        sentences.append("That rests on one data set, and says nothing of others.")
    elif datasets < FEWEST_DATASETS:
        need = "a verdict needs a clear lead over the splits of each"
        sentences.append(f"On only {datasets} data sets, {need}, and says nothing of others.")
    return " ".join(sentences)
