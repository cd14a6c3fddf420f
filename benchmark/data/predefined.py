"""Splits whose test rows are fixed beforehand: by lists of positions, by a column of folds, or by a paper."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from analysis.report.formatting import counted
from benchmark.data import download
from benchmark.data.copies import Copies, found_in
from benchmark.data.dataset import Remark, Split
from benchmark.data.splittings import AtRandom, Splitting
from benchmark.errors import InputError

FEWEST_TO_TRAIN = 10
MOST_FOLDS = 100
_BY_CHANCE = 0.999  # so often, the equal rows that chance puts on both sides are let through
_FEW_COPIES = 3  # may fill a tiny test set, as when one row is left out at a time
_TRAIN, _TEST = {"train", "training"}, {"test", "testing", "holdout"}
_FLAGS = ({"0", "1"}, {"false", "true"}, {"no", "yes"})
_VALIDATION = {"val", "valid", "validation", "dev"}  # these rows train, and the protocol picks its own

TrainTest = tuple[np.ndarray, np.ndarray]
"""The positions of a split's training rows and of its test rows."""

_COMMIT = "https://raw.githubusercontent.com/cambridge-mlg/DUN/4fc85182f911d48c0de8b71f901866f42f7955e4"
_GAPS = f"{_COMMIT}/experiments/data/UCI_for_sharing/gap"


@dataclass(frozen=True, eq=False)
class Predefined(Splitting):
    """Splits with these training and test rows, which no seed of a run moves."""

    name: str
    pairs: tuple[TrainTest, ...]
    within: Splitting = field(default_factory=lambda: AtRandom(0, test_share=0))
    """Picks the validation rows among a split's training rows."""
    copies: Copies | None = None
    copied: int = 0
    """How many test rows copy a training row, over all the splits."""

    keeps_copies = True

    def __post_init__(self) -> None:
        for number, (train, test) in enumerate(self.pairs):
            if len(shared := np.intersect1d(train, test)):
                raise InputError(
                    f"In split {number}, the training and the test rows share {counted(len(shared), 'row')}, "
                    f"such as row {shared[0]}; keep each row on one side."
                )
            if len(train) < FEWEST_TO_TRAIN or not len(test):
                raise InputError(
                    f"Split {number} has {len(train)} training and {len(test)} test rows; "
                    f"it needs at least {FEWEST_TO_TRAIN} and 1."
                )

    @property
    def identity(self) -> str:
        way = self.within.identity.split()[0]
        return f"{self.name}, validating by {way}" if self.within.keys else self.name

    @property
    def keys(self) -> tuple[np.ndarray, ...]:
        parts = [rows for pair in self.pairs for rows in pair]
        return (np.array(list(map(len, parts))), *parts, *self.within.keys)

    def keeping(self, copies: Copies) -> Self:
        """The test rows are the user's choice, so a few copies among them are let through, and many are refused."""
        if copies.equal.max() + 1 == len(copies.equal):
            return self
        repeated = max(_repeated_share(copies.equal[train]) for train, _ in self.pairs)
        certain, copied = copies.certain, 0
        for number, (train, test) in enumerate(self.pairs):
            equal = found_in(copies.equal, train, test)
            own = int((equal & certain[test]).sum())
            mostly = own > max(len(test) / 2, _FEW_COPIES)
            if mostly or equal.sum() > self._explained(repeated, len(train), len(test)):
                raise InputError(
                    f"The test set of split {number} overlaps the training data: {equal.sum():,} of its "
                    f"{counted(len(test), 'row')} are also training rows, the first being its row number "
                    f"{equal.argmax() + 1}. Keep each row and its copies on one side, or drop the copies."
                )
            copied += own
        return replace(self, copies=copies, copied=copied)

    def _explained(self, repeated: float, train: int, test: int) -> float:
        """The most test rows that can equal a training row by chance, if that share of those has an equal.

        It is at least one, since a table's only pair leaves no repeat among the training rows when a split parts it.
        """
        from scipy.stats import betabinom  # slow to import

        hits, misses = repeated * train / 2, ((1 - repeated) * train + 1) / 2  # pairs count half
        level = _BY_CHANCE ** (1 / len(self.pairs))
        return max(1, betabinom.ppf(level, test, hits, misses)) if repeated else 1

    def remarks(self, found: int, wanted: int) -> list[Remark]:
        sizes = [f"{len(train):,} and {len(test):,}" for train, test in self.pairs[: min(found, 10)]]
        more = "; and more" if found > 10 else ""
        remarks = [Remark(f"Your splits' training and test rows: {'; '.join(sizes)}{more}.")]
        if self.copied:
            tested = f"{self.copied:,} of the {sum(len(test) for _, test in self.pairs):,} test rows"
            advice = "A run also scores the others alone, in the columns that begin with new_."
            remarks.append(Remark(f"{tested} copy a training row. {advice}", warns=True))
        return remarks

    def splits(self, inputs: np.ndarray, classes: np.ndarray | None, percent: int) -> Iterator[Split]:
        for train, test in self.pairs:
            their_classes = None if classes is None else classes[train]
            within = self.within.among(train)
            within = within.keeping(self.copies.among(train)) if self.copies else within
            inner = next(within.splits(train, their_classes, percent))
            yield Split(train[inner.fit], train[inner.validation], test)


def _repeated_share(codes: np.ndarray) -> float:
    return float(np.mean(np.bincount(codes)[codes] > 1))


def by_folds(codes: np.ndarray, labels: Sequence[str], column: str) -> tuple[TrainTest, ...]:
    """Each fold is tested in turn, but for one called -1. A column that says train and test makes one split."""
    marker = re.fullmatch(r"(?:is|in)?[\W_]*(train|test)(?:ing)?(?:[\W_]*(?:set|rows?))?", column)
    if marker and set(labels) in _FLAGS:
        other = "test" if marker[1] == "train" else "train"
        labels = [marker[1] if label in ("1", "true", "yes") else other for label in labels]
    names = set(labels)
    if names & _TRAIN or names & _TEST:
        if odd := sorted(names - _TRAIN - _TEST - _VALIDATION):
            raise InputError(f"The folds are called train and test, and also {odd[0]!r}; rename that one.")
        tested = [code for code, label in enumerate(labels) if label in _TEST]
        return (holding_out(np.flatnonzero(np.isin(codes, tested)), len(codes)),)
    if not 2 <= len(names) <= MOST_FOLDS:
        found = counted(len(names), "value")
        raise InputError(f"The column of folds has {found}; it needs 2 to {MOST_FOLDS}.")
    if len(names) == 2 and "-1" not in names and (names in _FLAGS[1:] or not 0.45 < codes.mean() < 0.55):
        raise InputError(
            f"The column of folds has only {labels[0]!r} and {labels[1]!r}, which look like training rows and test "
            "rows; call them train and test."
        )
    folds = [code for code, label in enumerate(labels) if label != "-1"]
    return tuple(holding_out(np.flatnonzero(codes == code), len(codes)) for code in folds)


def holding_out(test: np.ndarray, rows: int) -> TrainTest:
    """All the other rows train."""
    return np.setdiff1d(np.arange(rows), test), np.sort(test)


def checked_pairs(splits: Iterable[Any], rows: int) -> tuple[TrainTest, ...]:
    """From a user's `(train, test)` pairs, each of positions or of a boolean for every row."""
    pairs = []
    for number, pair in enumerate(splits):
        if not (isinstance(pair, tuple | list | np.ndarray) and len(pair) == 2 and np.ndim(pair[0]) == 1):
            raise InputError(f"Split {number} is no pair of lists; give splits=[(train, test), ...].")
        pairs.append((_positions(pair[0], rows, number), _positions(pair[1], rows, number)))
    if not pairs:
        raise InputError("The list of splits is empty; a generator can be used only once.")
    return tuple(pairs)


def _positions(side: Any, rows: int, number: int) -> np.ndarray:
    values = np.asarray(side)
    if values.dtype == bool and values.shape == (rows,):
        return np.flatnonzero(values)
    if values.ndim != 1 or (len(values) and values.dtype.kind not in "iu"):
        raise InputError(f"Split {number} needs whole numbers, or a boolean for each of the {rows:,} rows.")
    if len(outside := values[(values < 0) | (values >= rows)]):
        raise InputError(
            f"Split {number} names row {outside[0]}, but rows are positions from 0 to {rows - 1}, and not index labels."
        )
    distinct, counts = np.unique(values.astype(np.int64), return_counts=True)
    if (counts > 1).any():
        raise InputError(f"Split {number} names row {distinct[counts.argmax()]} twice; name each row once.")
    return distinct


class Published(Predefined):
    """Splits that others have scored on. Their test rows stay as they are, whatever they copy."""

    def keeping(self, copies: Copies) -> Self:
        """Only the validation rows are ours to choose."""
        return replace(self, copies=copies)

    def remarks(self, found: int, wanted: int) -> list[Remark]:
        return []


def scoringbench(rows: int) -> Published:
    """Give ScoringBench's five folds, with the test rows in its order.

    They are scikit-learn's `KFold(5, shuffle=True, random_state=42)`, cut to 2,400 training rows and 600 test rows.
    """

    def at_most(count: int, part: np.ndarray, seed: int) -> np.ndarray:
        return part if len(part) <= count else np.random.default_rng(seed).choice(part, count, replace=False)

    pairs = []
    for fold, held in enumerate(np.array_split(np.random.RandomState(42).permutation(rows), 5)):
        train, test = holding_out(held, rows)
        seed = 42 * 10007 + fold
        pairs.append((at_most(2400, train, seed), at_most(600, test, seed + 1)))
    return Published("scoringbench", tuple(pairs))


def _gap_file(name: str, column: int, sha256: str) -> download.RemoteFile:
    file = f"index_test_{column}.txt"
    return download.RemoteFile(f"uci/{name}/gap/{file}", (f"{_GAPS}/{name}/data/{file}",), sha256)


GAP_FILES = {
    name: tuple(_gap_file(name, column, sha256) for column, sha256 in enumerate(checksums))
    for name, checksums in json.loads(Path(__file__).with_name("gap_checksums.json").read_bytes()).items()
}


@dataclass(frozen=True, eq=False)
class Gap(Splitting):
    """The gap splits of Foong et al. (2019): split i tests on the middle third of the rows, in the order of input i.

    They are read from the DUN paper's files. Most have ties at a gap's edge, where a sort would give other rows.
    """

    tests: tuple[np.ndarray, ...]
    copies: Copies | None = None

    identity = "gap"
    keeps_copies = True

    @classmethod
    def of(cls, name: str) -> Self:
        return cls(tuple(np.loadtxt(download.fetch(file), dtype=np.int64) for file in GAP_FILES[name]))

    @property
    def keys(self) -> tuple[np.ndarray, ...]:
        return self.tests

    def keeping(self, copies: Copies) -> Self:
        """Only the validation rows are ours to choose."""
        return replace(self, copies=copies)

    def splits(self, inputs: np.ndarray, classes: np.ndarray | None, percent: int) -> Iterator[Split]:
        pairs = tuple(holding_out(test, len(inputs)) for test in self.tests)
        return Predefined(self.identity, pairs, copies=self.copies).splits(inputs, classes, percent)

    def caveat(self, found: int) -> str:
        distinct = len({np.sort(test).tobytes() for test in self.tests[:found]})
        if distinct == found:
            return ""
        sets = counted(distinct, "different set")
        return f"Its {found} gap splits hold out only {sets} of rows, so standard errors over them are too small."
