"""What the searches show: progress, crowded edges, which settings matter, how rungs agree, and which tuner leads."""

import json
import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from analysis.results import MethodInfo, Range, Results
from analysis.statistics.paired import Interval, Verdict, corrected_interval, holm, t_interval, verdict_of

FEWEST_TRIALS = 60
"""With fewer, a forest explains nothing."""
_MOST_TRIALS = 1200  # are enough for a forest, and keep a large report quick
_GRID = 8
_MARGINAL_TRIALS = 200  # over which an effect is averaged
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


def best_so_far(trials: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Steps spent and the best validation LL by then, averaged over the splits of one method and data set.

    The curve starts once every split has a score. A failed trial costs its steps and scores nothing.
    """
    trials = trials.sort_values("order")
    spent, best = trials["steps"].to_numpy(), trials["validation_ll"].to_numpy()
    journals = [(spent[rows], best[rows]) for rows in trials.groupby(["split", "seed"]).indices.values()]
    steps = np.unique(np.concatenate([np.nancumsum(own) for own, _ in journals]))
    mean = np.mean([_best_by(*journal, steps) for journal in journals], axis=0)
    return steps[np.isfinite(mean)], mean[np.isfinite(mean)]


def settings_of(config: str) -> dict[str, Any]:
    """A configuration that cannot be read has none."""
    try:
        parsed = json.loads(config)
    except json.JSONDecodeError:
        return {}
    return parsed if isinstance(parsed, dict) else {}


@dataclass(frozen=True, eq=False)
class Effects:
    """What one method's settings do, from a forest that predicts a trial's standing in its search from its settings."""

    method: MethodInfo
    trials: int
    explained: float
    """The forest's R² on trials that it was not fitted to."""
    importances: dict[str, float]
    """How far that R² falls when a setting's values are shuffled."""
    marginals: dict[str, pd.Series]
    """By a setting's value, the standing that is expected over all values of the others."""


def effects_of_settings(results: Results) -> list[Effects]:
    """From the trials at the lowest budget. A standing runs from 0 for the worst, or a failure, to 1."""
    families = results.trials["method"].map(results.families)
    lowest = results.trials.groupby(["dataset", families])["budget"].transform("min")
    trials = results.trials[results.trials["budget"] == lowest]
    searches = trials.fillna({"merit": -np.inf}).groupby(_SEARCH)["merit"]
    trials = trials.assign(standing=(searches.rank() - 1) / (searches.transform("size") - 1))
    trials = trials.dropna(subset="standing")
    found = []
    for family, own in trials.groupby(trials["method"].map(results.families), sort=False):
        own = own.drop_duplicates(["dataset", "split", "seed", "config"])  # tuners share their first picks
        own = own.sample(min(len(own), _MOST_TRIALS), random_state=0)
        settings = pd.DataFrame(map(settings_of, own["config"]))
        settings = settings.loc[:, settings.nunique() > 1].sort_index(axis=1)
        if len(own) >= FEWEST_TRIALS and settings.shape[1]:
            method = next(each for each in results.methods if results.families[each.name] == family)
            found.append(_effects(method, settings, own["standing"].to_numpy()))
    return sorted(found, key=lambda each: results.methods.index(each.method))


def _effects(method: MethodInfo, settings: pd.DataFrame, standings: np.ndarray) -> Effects:
    from sklearn.ensemble import RandomForestRegressor

    names = [str(name) for name in settings]
    categorical = [name for name in names if settings[name].dtype.kind not in "if"]
    choices = {name: settings[name].astype(str).factorize(sort=True) for name in categorical}
    numbers = settings.assign(**{name: codes for name, (codes, _) in choices.items()}).astype(float)
    x, fitted = numbers.fillna(numbers.median()).to_numpy(), 2 * len(settings) // 3
    forest = RandomForestRegressor(20, min_samples_leaf=max(2, fitted // 100), random_state=0)
    forest.fit(x[:fitted], standings[:fitted])
    held_out, wanted, random = x[fitted:], standings[fitted:], np.random.default_rng(0)

    def predicted(rows: np.ndarray, place: int, columns: np.ndarray) -> np.ndarray:
        """Predict the rows with each of these columns in that place, in one call, since a call is slow."""
        copies = np.repeat(rows[None], len(columns), axis=0)
        copies[:, :, place] = columns
        return forest.predict(copies.reshape(-1, len(names))).reshape(len(columns), -1)

    error, spread = np.mean((forest.predict(held_out) - wanted) ** 2), np.var(wanted) or 1.0
    importances, marginals = {}, {}
    for place, name in enumerate(names):
        shuffled = np.array([random.permutation(held_out[:, place]) for _ in range(3)])
        importances[name] = (np.mean((predicted(held_out, place, shuffled) - wanted) ** 2) - error) / spread
        grid = np.unique(np.quantile(x[:, place], np.linspace(0.02, 0.98, _GRID), method="nearest"))
        grid = np.unique(x[:, place]) if name in choices else grid
        means = predicted(x[:_MARGINAL_TRIALS], place, grid[:, None]).mean(axis=1)
        marginals[name] = pd.Series(means, choices[name][1] if name in choices else grid)
    return Effects(method, len(x), 1 - error / spread, importances, marginals)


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
    found = dict(list(labelled(results.trials).sort_values("order").groupby([*_RACED, "tuner"])))
    for failed in cells.loc[cells["status"] != "ok", [*_RACED, "tuner"]].itertuples(index=False, name=None):
        found.setdefault(failed, results.trials.iloc[:0])
    searches, progress = final["ll"].index, np.empty((0, len(tuners), len(SHARES)))
    if all((*search, tuner) in found for search in searches for tuner in tuners):
        journals = [[found[*search, tuner] for tuner in tuners] for search in searches]
        steps = [[each["steps"].sum() for each in row] for row in journals]
        final["steps"] = pd.DataFrame(steps, searches, tuners)
        pairs = zip(journals, map(max, steps), strict=True)
        progress = np.array(
            [[_best_by(j["steps"], j["validation_ll"], total * SHARES) for j in row] for row, total in pairs]
        )
    test_shares = {info.name: info.test_share for info in results.datasets}
    return Race(tuners, final, progress, test_shares, begun - len(searches))


def _best_by(spent: ArrayLike, scores: ArrayLike, steps: np.ndarray) -> np.ndarray:
    """From its trials' steps and scores, give a search's best score after each number of steps; -inf before any."""
    best = np.maximum.accumulate(np.append(-np.inf, np.where(np.isfinite(scores), scores, -np.inf)))
    return best[np.searchsorted(np.nancumsum(np.asarray(spent)), steps + 0.5, side="right")]
