"""The ranks and paired comparisons of one task, computed once for the tables, the figures and the text."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
from scipy import stats

from analysis.metrics import METRICS, RANKED, TESTED, Metric
from analysis.results import DatasetInfo, Results, TaskType
from analysis.statistics.failures import by_split
from analysis.statistics.paired import ALPHA, Comparison, Interval, compare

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
    def std(self) -> pd.Series:
        """Standard deviation (divisor n - 1) of the rank by method; NaN under two complete data sets."""
        return self.complete.std()

    @functools.cached_property
    def intervals(self) -> dict[str, Interval]:
        """By method, the t interval of its mean rank over data sets, cut to the ranks that exist.

        Ranks that are all equal say nothing of their spread, and give no ends.
        """
        count, places = self.complete.shape
        halves = stats.t.ppf(1 - ALPHA / 2, count - 1) * self.complete.sem().where(self.std > 0)
        lows, highs = (self.mean - halves).clip(lower=1), (self.mean + halves).clip(upper=places)
        names = map(str, self.mean.dropna().index)
        return {name: Interval(float(self.mean[name]), lows[name], highs[name], count) for name in names}

    @functools.cached_property
    def friedman(self) -> float:
        """The p-value of Friedman's test that no method tends to outrank another; NaN with too little data."""
        if min(self.complete.shape) < FEWEST_FOR_FRIEDMAN:
            return math.nan
        if (self.complete.nunique(axis=1) == 1).all():
            return 1.0
        return float(stats.friedmanchisquare(*self.complete.to_numpy().T).pvalue)


def ranked(values: pd.Series, metric: Metric) -> pd.Series:
    """Give 1 to the best. Ties share the lowest rank, as in the DUN paper, but failures share the last."""
    # Twelve digits, so that the order of summation cannot break a tie between equal error rates.
    losses = values.map(lambda value: float(f"{-metric.direction * value:.12g}"))
    return losses.rank(method="min").mask(losses == math.inf, losses.count())


def rank_methods(scores: pd.DataFrame, datasets: Sequence[str], metric: Metric) -> Ranking:
    """Rank by the mean over the splits that a data set's methods share.

    A method without this metric is not ranked, and a data set with fewer than two methods, or with no shared split,
    gives no ranks.
    """
    rows = {}
    for dataset in datasets:
        ranks = ranked(by_split(scores, dataset, metric.name).dropna().mean(), metric)
        rows[dataset] = ranks.where(pd.Series(len(ranks) > 1, index=ranks.index))
    return Ranking(pd.DataFrame(rows, dtype=float).T.reindex(list(datasets)))


@dataclass(frozen=True)
class Standings:
    """``rankings`` and ``comparisons`` are by metric, and hold only those with something to compare.

    ``methods`` are those with a finished cell of this task, failed or not.
    """

    task: TaskType
    datasets: list[DatasetInfo]
    methods: list[str]
    reference: str
    rankings: dict[str, Ranking]
    comparisons: dict[str, list[Comparison]]
    lead: str = "ll"
    """The metric of the verdict: the CRPS if some method has no density."""


def standings_of(results: Results, task: TaskType, reference: str | None) -> Standings:
    """They are empty if no cell of the task has a score. The reference defaults to the first method that has one."""
    datasets = results.started(task)
    names = [info.name for info in datasets]
    cells = results.scores[results.scores["dataset"].isin(names)]
    finished, scored = set(cells["method"]), set(cells.loc[cells["status"] == "ok", "method"])
    if not scored:
        return Standings(task, [], [], "", {}, {})
    methods = list(results.titles_of(finished))
    if reference is None:
        reference = next(name for name in methods if name in scored)
    having = cells[cells["status"] == "ok"].groupby("method")[["ll", "crps"]].count().gt(0).sum()
    lead = "crps" if having["crps"] > having["ll"] else "ll"
    if len(methods) == 1:
        return Standings(task, datasets, methods, reference, {}, {}, lead)
    rankings = {name: rank_methods(cells, names, METRICS[name]) for name in RANKED[task]}
    rankings = {name: ranking for name, ranking in rankings.items() if ranking.ranks.shape[1] > 1}
    comparisons = {name: compare(cells, datasets, methods, reference, METRICS[name]) for name in TESTED[task]}
    comparisons = {name: found for name, found in comparisons.items() if found}
    return Standings(task, datasets, methods, reference, rankings, comparisons, lead)


def singles_and_pools(results: Results, standings: Standings) -> pd.DataFrame:
    """Rank the single winners and the pools together by the leading metric, and give their mean LL and costs.

    There is a row for each `method` and value of `pooled`. Means are over the data sets that enter the mean rank.
    """
    parts = [results.scores.assign(pooled=False), results.pools.scores.assign(pooled=True)]
    cells = pd.concat(parts, ignore_index=True).rename(columns={"method": "name"})
    cells["method"] = cells.groupby(["name", "pooled"]).ngroup()  # so that each is ranked as a method
    ranking = rank_methods(cells, [info.name for info in standings.datasets], METRICS[standings.lead])
    costs = ["steps", "seconds"]
    cells[costs] = cells[costs].where(cells[costs] > 0)  # those of predictions from a file are not known
    splits = {name: by_split(cells, name, standings.lead).dropna().index for name in ranking.complete.index}
    shared = [(name, split) for name, own in splits.items() for split in own]
    cells = cells[pd.MultiIndex.from_frame(cells[["dataset", "split"]]).isin(shared)]
    entrant = ["method", "name", "pooled"]
    means = cells.groupby([*entrant, "dataset"])[["ll", *costs]].mean().groupby(entrant).mean().reset_index()
    means = means.assign(mean_rank=means["method"].map(ranking.mean), datasets=len(ranking.complete))
    return means.dropna(subset="mean_rank").drop(columns="method").rename(columns={"name": "method"})
