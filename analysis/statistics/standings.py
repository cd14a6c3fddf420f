"""The ranks and paired comparisons of one task, computed once for the tables, the figures and the text."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import pandas as pd
from scipy import special

from analysis.metrics import METRICS, TESTED, Metric
from analysis.results import DatasetInfo, Results, TaskType
from analysis.statistics.failures import known, shared
from analysis.statistics.paired import Comparison, Interval, compare, t_interval

FEWEST_FOR_FRIEDMAN = 3
"""Of methods, and of data sets."""


@dataclass(frozen=True, eq=False)
class Ranking:
    """``ranks`` is data sets x methods, with 1 for the best and NaN for a gap.

    Only data sets on which every method has a rank enter the mean: second of two is not second of eight.
    """

    ranks: pd.DataFrame

    @functools.cached_property
    def complete(self) -> pd.DataFrame:
        """The rows of ``ranks`` without a gap."""
        return self.ranks.dropna() if self.ranks.shape[1] else self.ranks.iloc[:0]

    @functools.cached_property
    def left_out(self) -> list[str]:
        """The data sets that do not enter the mean."""
        return list(self.ranks.index.difference(self.complete.index, sort=False))

    @functools.cached_property
    def mean(self) -> pd.Series:
        """Mean rank by method; NaN if no data set is complete."""
        return self.complete.mean()

    @functools.cached_property
    def intervals(self) -> dict[str, Interval]:
        """By method, the t interval of its mean rank over data sets, cut to the ranks that exist."""
        count, places = self.complete.shape
        found = {str(name): t_interval(ranks.to_numpy()) for name, ranks in self.complete.items() if count}
        return {n: replace(i, low=max(i.low, 1), high=min(i.high, places)) for n, i in found.items()}

    @functools.cached_property
    def friedman(self) -> float:
        """The p-value of Friedman's test that no method tends to outrank another; NaN with too little data.

        This is Conover's form of the statistic, which allows for ties. scipy's would take 0.4 s to import.
        """
        if min(self.complete.shape) < FEWEST_FOR_FRIEDMAN:
            return math.nan
        free = self.complete.shape[1] - 1
        centred = self.complete.rank(axis=1).to_numpy() - (free + 2) / 2
        if not centred.any():
            return 1.0
        return float(special.chdtrc(free, free * (centred.sum(axis=0) ** 2).sum() / (centred**2).sum()))


def ranked(means: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """Give 1 to the best of each row. Ties share the lowest rank, as in the DUN paper, but failures share the last."""
    # Twelve digits, so that the order of summation cannot break a tie between equal error rates.
    losses = means.map(lambda value: float(f"{-metric.direction * value:.12g}"))
    return losses.rank(axis=1, method="min").mask(losses == math.inf, losses.count(axis=1), axis=0)


def rank_methods(scores: pd.DataFrame, datasets: Sequence[str], metric: Metric) -> Ranking:
    """Rank by the mean over the splits that a data set's methods share.

    A method without this metric is not ranked, and a data set with fewer than two methods, or with no shared split,
    gives no ranks.
    """
    means = shared(scores, metric.name).groupby(["dataset", "method"])["value"].mean().unstack()
    methods = sorted(set(known(scores, metric.name)["method"]))
    ranks = ranked(means[means.count(axis=1) > 1], metric)
    return Ranking(ranks.reindex(index=list(datasets), columns=methods).astype(float))


@dataclass(frozen=True, eq=False)
class Standings:
    """The methods of one task, with their ranks and differences.

    ``cells`` are the task's scores, ``methods`` those with any, failed or not, and ``ranked`` those of the mean rank.
    """

    task: TaskType
    datasets: list[DatasetInfo]
    cells: pd.DataFrame
    methods: list[str]
    ranked: list[str]
    reference: str
    lead: str
    """The metric of the verdict: the LL, unless the reference, a user's method or all but one have no density."""

    @functools.cached_property
    def alongside(self) -> pd.DataFrame:
        """The cells to show side by side: those of a method outside the rank only where it has the rank's splits."""
        methods = self.cells.groupby(["dataset", "split"])["method"].agg(set)
        ranked = self.cells[self.cells["method"].isin(self.ranked)].groupby("dataset")["method"].agg(set)
        lacking = {
            (dataset, method)
            for (dataset, _), some in methods.items()
            if dataset in ranked and ranked[dataset] <= some
            for method in set(self.methods) - some
        }
        return self.cells[~self.cells.set_index(["dataset", "method"]).index.isin(lacking)]

    @functools.cached_property
    def ranking(self) -> Callable[[str], Ranking | None]:
        """Gives the ranking by a metric, which is made once, or None unless two methods have that metric."""
        cells, names = self.cells[self.cells["method"].isin(self.ranked)], [d.name for d in self.datasets]

        def by(metric: str) -> Ranking | None:
            found = rank_methods(cells, names, METRICS[metric])
            return found if found.ranks.shape[1] > 1 else None

        return functools.cache(by)

    @functools.cached_property
    def comparisons(self) -> dict[str, list[Comparison]]:
        """By tested metric, each other method against the reference, wherever there is something to compare."""
        pairs = [(method, self.reference) for method in self.methods if method != self.reference]
        found = {name: compare(self.cells, self.datasets, pairs, METRICS[name]) for name in TESTED[self.task]}
        return {name: some for name, some in found.items() if some}

    @functools.cached_property
    def order(self) -> list[str]:
        """The methods by their mean rank on the leading metric, and then those without one."""
        ranking = self.ranking(self.lead)
        means = ranking.mean.dropna() if ranking else {}
        return sorted(self.methods, key=lambda method: means.get(method, math.inf))

    def by(self, scores: pd.DataFrame) -> "Standings":
        """Give the standings of the same task by other scores, such as the pools', among the methods that have them."""
        cells = scores[scores["dataset"].isin([info.name for info in self.datasets])]
        methods = [method for method in self.methods if method in set(cells["method"])]
        return replace(self, cells=cells, methods=methods)

    def all_pairs(self) -> list[Comparison]:
        """Compare each method with each that follows it in `order`, on the leading metric."""
        return compare(self.cells, self.datasets, itertools.combinations(self.order, 2), METRICS[self.lead])


def standings_of(results: Results, task: TaskType, reference: str | None) -> Standings:
    """They are empty if no cell of the task has a score.

    The reference defaults to the first method with a score that is a user's, or else that was not shipped.
    """
    datasets = results.started(task)
    cells = results.scores[results.scores["dataset"].isin([info.name for info in datasets])]
    ok = cells[cells["status"] == "ok"]
    if ok.empty:
        return Standings(task, [], ok, [], [], "", "ll")
    methods, made_here = list(results.titles_of(cells["method"])), set(ok.loc[ok["shipped"] != 1, "method"])
    if reference not in methods:
        scored = results.titles_of(ok["method"])
        reference = min(scored, key=lambda name: (name not in results.own, name not in made_here))
    marked = {reference, *results.own}
    has = ok.groupby("method")[["ll", "crps"]].count() > 0
    without_density = set(has.index[has["crps"] & ~has["ll"]])
    lead = "crps" if without_density & marked or (without_density and has["ll"].sum() < 2) else "ll"
    rankable = _rankable(cells, methods, marked, without_density if lead == "ll" else set())
    return Standings(task, datasets, cells, methods, rankable, reference, lead)


def _rankable(cells: pd.DataFrame, methods: list[str], kept: set[str], uncounted: set[str]) -> list[str]:
    """Choose the methods that leave the most cells on the splits that they all have. No score is read.

    So a rival that lacks some tables or splits does not take them out of everyone's mean rank.
    """
    present = cells.groupby(["dataset", "split", "method"]).size().unstack().notna()
    rarest = [name for name in present.sum().sort_values(kind="stable").index if name not in kept]
    choices = [[name for name in methods if name not in rarest[:count]] for count in range(len(rarest) + 1)]

    def cells_left(some: list[str]) -> int:
        counted = len(set(some) - uncounted)
        return counted * present[some].all(axis=1).sum() if counted > 1 else 0

    return max(choices, key=cells_left)


def winners_and_pools(results: Results, standings: Standings) -> pd.DataFrame:
    """Rank single winners and pools together, and compare each with the reference's single winner.

    There is a row for each `method` and value of `pooled`, best first, with its `comparison` on the leading metric.
    The rank, LL and costs are means over the data sets of the rank, and `share` is the interval of its share of the
    reference's steps on them.
    """
    metric, names = METRICS[standings.lead], [info.name for info in standings.datasets]
    cells = pd.concat([standings.cells.assign(pooled=False), results.pools.assign(pooled=True)])
    cells = cells[cells["dataset"].isin(names) & cells["method"].isin(standings.ranked)]
    entrants = cells["pooled"].map({False: "winner ", True: "pool "}) + cells["method"]
    cells = cells.assign(name=cells["method"], method=entrants).reset_index(drop=True)
    ranking, reference = rank_methods(cells, names, metric), f"winner {standings.reference}"
    pairs = [(entrant, reference) for entrant in ranking.ranks if entrant != reference]
    comparisons = {one.method: one for one in compare(cells, standings.datasets, pairs, metric)}

    costs = ["steps", "seconds"]
    cells = cells.loc[shared(cells, metric.name).index]
    cells = cells[cells["dataset"].isin(ranking.complete.index)]
    cells[costs] = cells[costs].where(cells[costs] > 0)  # those of predictions from a file are not known
    cells["steps"] = cells["steps"].mask(cells["name"].isin(results.stepless))
    means = cells.groupby(["method", "dataset"])[["ll", *costs]].mean()
    steps = means["steps"].unstack("method")
    shares = steps.div(steps.get(reference, math.nan), axis=0)
    found = cells.groupby("method")[["name", "pooled"]].first().join(means.groupby("method").mean())
    found["mean_rank"], found["datasets"] = found.index.map(ranking.mean), len(ranking.complete)
    found["comparison"] = [comparisons.get(entrant) for entrant in found.index]
    found["share"] = [t_interval(shares[entrant].to_numpy()) for entrant in found.index]
    return found.sort_values("mean_rank", kind="stable").rename(columns={"name": "method"})
