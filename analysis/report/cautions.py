"""What should make a reader careful."""

from collections.abc import Iterator

import pandas as pd

from analysis.report.formatting import counted
from analysis.results import Results
from analysis.statistics.failures import shared
from analysis.statistics.searches import Edge
from analysis.statistics.seeds import unpaired

OFTEN_CAPPED = 0.05
"""The share of a method's cells at the truncation level that is worth a caution."""


def cautions(results: Results, edges: list[Edge]) -> list[str]:
    """List copied rows, capped depths, unlike methods, purely random searches, and ranges that may be too narrow."""
    return [*_copies(results), *_capped(results), *_unlike(results), *_searches(results, edges)]


def gaps(results: Results) -> Iterator[str]:
    """Say which cells are missing, left out or failed. These bear on the answer, and so stand beside it."""
    planned = sum(info.planned(method.name) for info in results.datasets for method in results.methods)
    if len(results.scores) < planned:
        finished = f"{len(results.scores)} of {counted(planned, 'planned cell')} finished."
        yield f"{finished} Methods are compared only on the splits that they share."
    if lone := unpaired(results.cells, [info.name for info in results.datasets if info.seeded]).sum():
        reason = "On your own data each seed has other test rows, so one counts only if all methods have it."
        yield f"{counted(lone, 'cell')} had to be left out. {reason}"
    seeds = results.cells.groupby(["dataset", "split", "method"]).size()
    if seeds.nunique() > 1:
        fewer = set(seeds[seeds < seeds.max()].index.get_level_values("method"))
        titles = ", ".join(results.titles_of(fewer).values())
        yield f"Some splits have fewer than {seeds.max()} seeds, which makes their means noisier, for: {titles}."
    if failed := len(results.failures):
        rule = "A method ranks last on a data set where it has failed"
        yield f"{counted(failed, 'cell')} failed. {rule}. The reasons are under Fairness, failures and data."


def _copies(results: Results) -> Iterator[str]:
    """Name the data sets whose test rows often copy a training row, and say where that decides the best LL."""
    found = []
    for dataset, share in results.copied.items():
        remark = f"{share:.0%}"
        on_all = _best_ll(results, results.scores, str(dataset))
        on_new = _best_ll(results, results.new_rows, str(dataset))
        if on_new and on_new != on_all:
            remark += f"; without them the best LL is by {on_new}, not {on_all}"
        found.append(f"{dataset} ({remark})")
    if found:
        yield f"Many test rows copy a training row on {', '.join(found)}."


def _best_ll(results: Results, scores: pd.DataFrame, dataset: str) -> str | None:
    means = shared(scores[scores["dataset"] == dataset], "ll").groupby("method")["value"].mean()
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
    """Say if the machines differ, and name the methods that lack a score or a step of the protocol."""
    if ";" in results.settings.get("hardware", ""):
        yield "The cells were made on several machines, so their times may not compare."
    has_ll = results.ok.groupby("method")["ll"].count()
    if titles := ", ".join(title for name, title in results.titles.items() if has_ll.get(name) == 0):
        yield f"These give no density, so they have no LL, and a search tunes them by CRPS: {titles}."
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
