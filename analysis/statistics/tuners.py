"""Compares tuners on the searches that all of them have made."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from analysis.results import Results
from analysis.statistics.paired import ALPHA, Interval, corrected_interval

SHARES = np.linspace(0.02, 1, 50)
"""Of a search's steps."""
_SEARCH = ["family", "dataset", "split", "seed"]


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
    """The searches that some tuner lacks, or failed."""

    def interval(self, values: pd.Series) -> Interval:
        """Of a mean over searches: a t interval over data sets, or on a single one Nadeau and Bengio's over splits."""
        splits = values.groupby(["dataset", "split"]).mean()
        means = splits.groupby("dataset").mean()
        if len(means) == 1:
            return corrected_interval(splits.to_numpy(), self.test_shares[str(means.index[0])])
        half = stats.t.ppf(1 - ALPHA / 2, len(means) - 1) * stats.sem(means)
        return Interval(means.mean(), means.mean() - half, means.mean() + half, len(means))

    def difference(self, column: str, tuner: str, family: str | None = None) -> Interval:
        """From the reference, for one method or for all."""
        frame = self.final[column] if family is None else self.final[column].loc[[family]]
        return self.interval(frame[tuner] - frame[self.tuners[0]])

    @property
    def regret(self) -> np.ndarray:
        """How far each is behind the best that any tuner found in that search."""
        return self.progress.max(axis=(1, 2), keepdims=True) - self.progress

    @property
    def ranks(self) -> np.ndarray:
        """Ties share their middle rank, and a tuner without a score yet is last."""
        return stats.rankdata(-self.progress, axis=1)

    def curve(self, values: np.ndarray, tuner: str) -> list[Interval]:
        """Of `regret` or `ranks`, at each share. It is NaN until every search has a value."""
        columns = pd.DataFrame(values[:, self.tuners.index(tuner)], self.final["ll"].index)
        unknown = Interval(math.nan, math.nan, math.nan, 0)
        return [self.interval(each) if np.isfinite(each).all() else unknown for _, each in columns.items()]


def race_of(results: Results) -> Race | None:
    """None unless some search has an LL from every one of several tuners."""
    tuner_of = {method.name: method.tuner for method in results.methods if method.tuner}

    def labelled(rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(tuner=rows["method"].map(tuner_of), family=rows["method"].map(results.families))

    begun = len(labelled(results.cells).dropna(subset="tuner").drop_duplicates(_SEARCH))
    cells = labelled(results.ok_cells).dropna(subset=["tuner", "ll", "validation_ll"])
    tuners = [name for name in dict.fromkeys(tuner_of.values()) if name in set(cells["tuner"])]
    cells = cells[cells.groupby(_SEARCH)["tuner"].transform("nunique") == len(tuners)]
    if len(tuners) < 2 or cells.empty:
        return None
    final = {name: cells.pivot_table(name, _SEARCH, "tuner")[tuners] for name in ("validation_ll", "ll")}
    found = dict(list(labelled(results.trials).sort_values("order").groupby([*_SEARCH, "tuner"])))
    searches, progress = final["ll"].index, np.empty((0, len(tuners), len(SHARES)))
    if all((*search, tuner) in found for search in searches for tuner in tuners):
        journals = [[found[*search, tuner] for tuner in tuners] for search in searches]
        steps = [[each["steps"].sum() for each in row] for row in journals]
        final["steps"] = pd.DataFrame(steps, searches, tuners)
        pairs = zip(journals, map(max, steps), strict=True)
        progress = np.array([[_best_by(each, total * SHARES) for each in row] for row, total in pairs])
    test_shares = {info.name: info.test_share for info in results.datasets}
    return Race(tuners, final, progress, test_shares, begun - len(searches))


def _best_by(journal: pd.DataFrame, steps: np.ndarray) -> np.ndarray:
    best = np.append(-np.inf, journal["validation_ll"].fillna(-np.inf).cummax())
    return best[np.searchsorted(journal["steps"].cumsum(), steps + 0.5, side="right")]
