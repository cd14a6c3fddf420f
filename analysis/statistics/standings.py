"""The ranks and paired comparisons of one task, computed once for the tables, the figures and the text."""

from __future__ import annotations

from dataclasses import dataclass

from analysis.metrics import METRICS, RANKED, TESTED
from analysis.results import DatasetInfo, Results, Task
from analysis.statistics.paired import Comparison, compare
from analysis.statistics.ranks import Ranking, rank_methods


@dataclass(frozen=True)
class Standings:
    """``rankings`` and ``comparisons`` are by metric, and hold only those with something to compare.

    ``methods`` are those with a finished cell of this task, failed or not.
    """

    task: Task
    datasets: list[DatasetInfo]
    methods: list[str]
    reference: str
    rankings: dict[str, Ranking]
    comparisons: dict[str, list[Comparison]]
    lead: str = "ll"
    """The metric of the verdict: the CRPS if some method has no density."""


def standings_of(results: Results, task: Task, reference: str | None) -> Standings | None:
    """None if no cell of the task has a score. The reference defaults to the first method that has one."""
    datasets = results.started(task)
    names = [info.name for info in datasets]
    cells = results.scores[results.scores["dataset"].isin(names)]
    finished, scored = set(cells["method"]), set(cells.loc[cells["status"] == "ok", "method"])
    if not scored:
        return None
    methods = [name for name in results.titles if name in finished]
    if reference is None:
        reference = next(name for name in methods if name in scored)
    having = cells[cells["status"] == "ok"].groupby("method")[["ll", "crps"]].count().gt(0).sum()
    lead = "crps" if having["crps"] > having["ll"] else "ll"
    if len(scored) == 1:
        return Standings(task, datasets, methods, reference, {}, {}, lead)
    rankings = {name: rank_methods(cells, names, METRICS[name]) for name in RANKED[task]}
    comparisons = {name: compare(cells, datasets, methods, reference, METRICS[name]) for name in TESTED[task]}
    return Standings(
        task,
        datasets,
        methods,
        reference,
        {name: ranking for name, ranking in rankings.items() if ranking.ranks.shape[1] > 1},
        {name: found for name, found in comparisons.items() if found},
        lead,
    )
