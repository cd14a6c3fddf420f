"""What the searches show: progress, crowded edges, which settings matter, how rungs agree, and which tuner leads."""

import json
import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from analysis.results import Range, Results
from analysis.statistics.paired import Interval, Verdict, corrected_interval, holm, t_interval, verdict_of

FEWEST_TRIALS = 60
"""With fewer, the effects of the settings are noise."""
_BINS = 4
_SEARCH = ["dataset", "method", "split", "seed"]
EDGE_SHARE = 0.05
"""The outer part of a range, on its own scale, that counts as its edge."""
SHARES = np.linspace(0.02, 1, 50)
"""Of a search's steps."""
_RACED = ["family", "dataset", "split", "seed"]  # the same search, whatever its tuner


@dataclass(frozen=True)
class Edge:
    """``count`` of a method's ``winners`` put a setting at one bound.

    ``datasets`` names those on which most winners, and at least three, did so.
    """

    method: str
    setting: str
    side: str
    bound: float
    count: int
    winners: int
    datasets: tuple[str, ...]


def edge_of(value: float, limits: Range) -> str | None:
    """Which edge, "lower" or "upper", the value is at. A count of 0 or 1 cannot go lower: it is no edge."""
    lower, upper = limits.lower, limits.upper
    if upper <= lower:
        return None
    value = min(max(value, lower), upper)
    if limits.log:
        position = math.log(value / lower) / math.log(upper / lower)
    else:
        position = (value - lower) / (upper - lower)
    if position >= 1 - EDGE_SHARE:
        return "upper"
    natural_limit = limits.integer and lower in (0, 1)
    return "lower" if position <= EDGE_SHARE and not natural_limit else None


def crowded_edges(results: Results) -> list[Edge]:
    """The edges that hold a third of a method's winners, or most of them on some data set.

    One winner in twenty lands at a given edge by chance, so not every one is worth a warning.
    """
    edges = []
    for method in results.methods:
        cells = results.ok_cells[results.ok_cells["method"] == method.name]
        winners = list(zip(cells["dataset"], map(settings_of, cells["config"]), strict=True))
        for setting, limits in method.ranges.items():
            values = [(name, config[setting]) for name, config in winners if setting in config]
            sides = [(name, edge_of(value, limits)) for name, value in values if type(value) in (int, float)]
            totals = Counter(name for name, _ in sides)
            for side, bound in (("lower", limits.lower), ("upper", limits.upper)):
                hits = Counter(name for name, found in sides if found == side)
                crowded = tuple(name for name in hits if hits[name] >= 3 and 2 * hits[name] > totals[name])
                if crowded or (hits and 3 * hits.total() >= len(sides)):
                    edges.append(Edge(method.name, setting, side, bound, hits.total(), len(sides), crowded))
    return edges


def best_so_far(trials: pd.DataFrame, alike: list[str]) -> tuple[pd.DataFrame, pd.Series]:
    """Give each search's best validation LL at each of the `SHARES`, which is -inf before any, and its steps.

    The shares are of the longest search among those that are `alike` in these columns. A failed trial costs its steps.
    """
    trials = trials.sort_values("order")
    searches = trials.groupby(list(dict.fromkeys([*alike, "method"])))
    spent, scores = searches["steps"].cumsum().to_numpy(), trials["validation_ll"].to_numpy()
    steps, curves = searches["steps"].sum(), []
    for search, end in steps.groupby(alike).transform("max").items():
        rows = searches.indices[search]
        best = np.fmax.accumulate(np.append(-np.inf, scores[rows]))
        curves.append(best[np.searchsorted(spent[rows], end * SHARES + 0.5, side="right")])
    return pd.DataFrame(curves, steps.index, SHARES), steps


def settings_of(config: str) -> dict[str, Any]:
    """A configuration that cannot be read has none."""
    try:
        parsed = json.loads(config)
    except json.JSONDecodeError:
        return {}
    return parsed if isinstance(parsed, dict) else {}


def effects_of_settings(results: Results) -> pd.DataFrame:
    """By method and setting, give the mean `standing` of the trials in each quarter of its values, or at each of few.

    A standing runs from 0 for a search's worst trial at the lowest budget, or a failure, to 1. Only random picks count,
    among which a mean is a marginal effect. The `importance` is the share of the variance that those means explain.
    """
    trials = results.trials.assign(family=results.trials["method"].map(results.families))
    trials = trials[trials["budget"] == trials.groupby(["dataset", "family"])["budget"].transform("min")]
    trials = trials[trials["model_based"] != 1].fillna({"merit": -np.inf})
    searches = trials.groupby(_SEARCH)["merit"]
    trials = trials.assign(standing=(searches.rank() - 1) / (searches.transform("size") - 1))
    trials = trials.dropna(subset="standing").drop_duplicates([*_RACED, "config"])  # tuners share picks
    found = []
    for family, own in trials.groupby("family"):
        for name, column in pd.DataFrame(map(settings_of, own["config"]), own.index).items():
            values = column.dropna() if column.dtype.kind in "if" else column.dropna().astype(str)
            if len(values) < FEWEST_TRIALS or values.nunique() < 2:
                continue
            if values.dtype.kind in "if" and values.nunique() > _BINS:
                values = values.groupby(np.ceil(_BINS * values.rank(pct=True))).transform("median")
            standings = own.loc[values.index, "standing"]
            groups = standings.groupby(values)
            left = ((standings - groups.transform("mean")) ** 2).sum() / max(1, len(values) - groups.ngroups)
            importance = 1 - left / standings.var() if standings.var() else 0.0
            found += [(family, name, importance, len(values), *each) for each in groups.mean().items()]
    return pd.DataFrame(found, columns=["method", "setting", "importance", "trials", "value", "standing"])


def rung_agreement(results: Results) -> pd.DataFrame:
    """By method and rung, the pairs of trials that went on to the next rung, and how many kept their order there."""
    trials = results.trials[results.trials["id"] != ""].fillna({"merit": -1e30})
    searches = trials.groupby(_SEARCH)
    rungs = trials[["id", "merit"]].assign(
        method=trials["method"].map(results.families),
        search=searches.ngroup(),
        rung=searches["budget"].rank(method="dense").astype(int),
    )
    place = ["method", "search", "rung"]
    promoted = rungs.merge(rungs.assign(rung=rungs["rung"] - 1), on=[*place, "id"], suffixes=("", "_next"))
    pairs = promoted.merge(promoted, on=place).query("merit_x > merit_y and merit_next_x != merit_next_y")
    kept = (pairs["merit_next_x"] > pairs["merit_next_y"]).groupby([pairs["method"], pairs["rung"]])
    return kept.agg(pairs="size", kept="sum").reset_index()


@dataclass(frozen=True, eq=False)
class Race:
    """Each frame has a row for each search and a column for each tuner. The first tuner is the reference."""

    tuners: list[str]
    final: dict[str, pd.DataFrame]
    """By `validation_ll` and `ll`, of the winners, and by `steps`, of their searches."""
    progress: np.ndarray
    """The best validation LL so far, as searches x tuners x `SHARES`; -inf before the first. Empty without journals."""
    test_shares: dict[str, float]
    left_out: int
    """The searches that some tuner lacks, or that all of them failed."""

    def interval(self, values: pd.Series) -> Interval:
        """Of a mean over searches: a t interval over data sets, or on a single one Nadeau and Bengio's over splits."""
        splits = values.groupby(["dataset", "split"]).mean(skipna=False)
        means = splits.groupby("dataset").mean(skipna=False)
        if len(means) == 1:
            return corrected_interval(splits.to_numpy(), self.test_shares[str(means.index[0])])
        return t_interval(means.to_numpy())

    def difference(self, column: str, tuner: str, family: str | None = None) -> Interval:
        """From the reference, for one method or for all. A search that both have failed is a tie."""
        frame = self.final[column] if family is None else self.final[column].loc[[family]]
        return self.interval((frame[tuner] - frame[self.tuners[0]]).fillna(0))

    def verdicts(self, column: str) -> dict[str, Verdict]:
        """Judge each other tuner against the reference, with Holm's adjustment for their number."""
        found = {tuner: self.difference(column, tuner) for tuner in self.tuners[1:]}
        p_values = holm([one.p_value for one in found.values()])
        return {name: verdict_of(one.mean, p) for (name, one), p in zip(found.items(), p_values, strict=True)}

    @property
    def regret(self) -> np.ndarray:
        """How far each is behind the best that any tuner found in that search."""
        return self.progress.max(axis=(1, 2), keepdims=True) - self.progress

    @property
    def ranks(self) -> np.ndarray:
        """Ties share their middle rank, and a tuner without a score yet is last."""
        own, others = self.progress[:, :, None], self.progress[:, None]
        return (others > own).sum(axis=2) + ((others == own).sum(axis=2) + 1) / 2

    def curve(self, values: np.ndarray, tuner: str) -> list[Interval]:
        """Of `regret` or `ranks`, at each share. It is NaN until every search has a value."""
        columns = pd.DataFrame(values[:, self.tuners.index(tuner)], self.final["ll"].index)
        unknown = Interval(math.nan, math.nan, math.nan, 0)
        return [self.interval(each) if np.isfinite(each).all() else unknown for _, each in columns.items()]


def race_of(results: Results) -> Race | None:
    """None unless some search has been made by every one of several tuners. A failure has an LL of -inf."""
    tuner_of = {method.name: method.tuner for method in results.methods if method.tuner}
    if not tuner_of:
        return None

    def labelled(rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(tuner=rows["method"].map(tuner_of), family=rows["method"].map(results.families))

    cells = labelled(results.cells)
    begun = len(cells.dropna(subset="tuner").drop_duplicates(_RACED))
    cells["validation_ll"] = cells["validation_ll"].mask(cells["status"] != "ok", -math.inf)
    cells = cells.dropna(subset=["tuner", "ll", "validation_ll"])
    cells = cells[cells.groupby(_RACED)["ll"].transform("max") > -math.inf]
    tuners = [name for name in dict.fromkeys(tuner_of.values()) if name in set(cells["tuner"])]
    cells = cells[cells.groupby(_RACED)["tuner"].transform("nunique") == len(tuners)]
    if len(tuners) < 2 or cells.empty:
        return None
    final = {name: cells.pivot_table(name, _RACED, "tuner")[tuners] for name in ("validation_ll", "ll")}
    best, steps = best_so_far(labelled(results.trials), _RACED)
    wanted = pd.MultiIndex.from_frame(cells[[*_RACED, "method"]])
    searches, progress = final["ll"].index, np.empty((0, len(tuners), len(SHARES)))
    if (wanted.isin(steps.index) | (cells["status"] != "ok")).all():
        cells["steps"] = steps.reindex(wanted, fill_value=0).to_numpy()
        final["steps"] = cells.pivot_table("steps", _RACED, "tuner")[tuners]
        places = cells.assign(place=range(len(cells))).pivot(index=_RACED, columns="tuner", values="place")
        progress = best.reindex(wanted, fill_value=-math.inf).to_numpy(float)[places[tuners].to_numpy()]
    test_shares = {info.name: info.test_share for info in results.datasets}
    return Race(tuners, final, progress, test_shares, begun - len(searches))
