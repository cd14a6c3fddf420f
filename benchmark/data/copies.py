"""Finds equal rows, and tells copies of one observation from rows that are equal by chance.

A copy on the other side of a split makes a row look easy to predict. A row that is equal by chance does not, since new
rows will be so too, and holding out all of its like would hide what there is to learn.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

_CHUNK_WORDS = 1 << 15  # so that hashing stays in the processor's cache
_DROPPED_BITS = 29  # which double precision has, and single precision lacks

_FEWEST_INPUTS = 8  # fewer cannot fill the parts of a split
_FEW_INPUTS = 20
_MANY_TIMES = 10
_MOST_COMBINATIONS = 100
_MOST_LEVELS = 3  # of a number that is taken for a setting; it may have more if rows come many times
_MOST_BUSY_LEVELS = 10
_RECURRING = 0.5
"""Inputs recur by chance if their targets disagree this share as often as the targets of any rows do."""
_LIKELY = 0.05  # the chance of a tie, from which it needs no copying to explain it
_COMMON_SHARE = 0.1
_COMMON_ROWS = 20


@dataclass(frozen=True, eq=False)
class Copies:
    """Each array has a code for every row, from 0 in the order of first appearance."""

    equal: np.ndarray
    """Is shared by rows with the same inputs and the same target."""
    sets: np.ndarray
    """Is shared by the copies of one observation."""

    @classmethod
    def find(cls, inputs: np.ndarray, targets: np.ndarray, kinds: tuple[str, ...] = ()) -> Self:
        """`inputs` and `targets` are a `Dataset`'s, and `kinds` are those of a table's columns."""
        cells = coded(hashed(inputs, kinds))
        if cells.max() + 1 == len(cells):
            return cls(cells, cells)
        values = coded(_bits(targets.astype(np.float64)))
        equal = coded(cells * len(cells) + values)
        return cls(equal, _sets(cells, equal, values, targets, _is_lookup(inputs, kinds, cells)))

    def among(self, rows: np.ndarray) -> Self:
        return type(self)(coded(self.equal[rows]), coded(self.sets[rows]))

    @property
    def certain(self) -> np.ndarray:
        """Whether all the rows that equal each one are copies of it."""
        return np.bincount(self.sets)[self.sets] == np.bincount(self.equal)[self.equal]

    @property
    def count(self) -> int:
        """How many rows copy an earlier one."""
        return len(self.sets) - int(self.sets.max()) - 1

    @property
    def common(self) -> np.ndarray:
        """Whether each row has so many copies that they would swamp any held-out part, and enough others are left."""
        large = np.bincount(self.sets) > max(_COMMON_SHARE * len(self.sets), _COMMON_ROWS)
        return large[self.sets] & (np.count_nonzero(~large) >= _FEWEST_INPUTS)


def found_in(codes: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Say of each test row whether some training row has its code."""
    return np.isin(codes[test], codes[train], kind="table")


def gathered(sets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Give the first row of each set the weight of all, and the others none."""
    codes, totals = coded(sets), np.zeros(len(sets))
    totals[first_rows(codes)] = np.bincount(codes, weights)
    return totals


def coded(values: np.ndarray) -> np.ndarray:
    """Number the distinct values from 0, in the order of their first appearance."""
    from pandas import factorize  # the catalog imports this file, and must load quickly

    return factorize(values)[0]


def hashed(inputs: np.ndarray, kinds: tuple[str, ...] = ()) -> np.ndarray:
    """Give each row 64 bits that follow from its values alone."""
    from pandas.util import hash_array

    dates = np.array([kind == "date" for kind in kinds] or False)
    size = inputs[0].size
    width = math.ceil(size / 8) if inputs.dtype == np.uint8 else size
    factors = np.random.default_rng(0).integers(1 << 64, size=width, dtype=np.uint64) | np.uint64(1)
    hashes, step = np.empty(len(inputs), np.uint64), max(1, _CHUNK_WORDS // width)
    for start in range(0, len(inputs), step):
        rows = inputs[start : start + step].reshape(-1, size)
        if inputs.dtype == np.uint8:
            words = np.zeros((len(rows), width), np.uint64)
            words.view(np.uint8)[:, :size] = rows
        else:
            words = _bits(rows, dates)
        hashes[start : start + step] = hash_array(words.ravel()).reshape(words.shape) @ factors
    return hashes


def _bits(values: np.ndarray, exact: np.ndarray | bool = False) -> np.ndarray:
    """A copy may have been kept in single precision, so fractions are rounded to that. Whole numbers are not."""
    values = np.where(np.isnan(values), np.nan, values + 0.0)  # all NaNs are one, and so are both zeros
    bits = values.astype(np.float64, copy=False).view(np.uint64)
    rounded = (bits + (1 << _DROPPED_BITS - 1)) >> _DROPPED_BITS << _DROPPED_BITS
    return np.where((values == np.rint(values)) | exact, bits, rounded)


def first_rows(codes: np.ndarray) -> np.ndarray:
    """Give the position at which each code first appears, where they appear in order."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def _sets(
    cells: np.ndarray, equal: np.ndarray, values: np.ndarray, targets: np.ndarray, lookup: bool
) -> np.ndarray:
    """Give equal rows one code, unless chance explains them. `cells` codes the inputs, and `values` the targets."""
    first, counts, sizes = first_rows(equal), np.bincount(equal), np.bincount(cells)
    mixed = np.bincount(cells[first]) > 1  # whether an input has several targets
    # If every row comes a multiple of n times, the whole table is there n times, whatever else repeats in it.
    can_tell = len(counts) >= _FEW_INPUTS and (mixed.any() or not lookup)
    times = int(np.gcd.reduce(counts)) if can_tell else 1
    coarse = _may_tie(cells[first], values[first], targets[first].astype(np.float64))[equal]
    if lookup:
        by_chance = coarse | (counts[equal] >= _COMMON_SHARE * sizes[cells])
    else:
        recurring = mixed.sum() > _RECURRING * _expected_mixed(sizes // times, values)
        by_chance = coarse & (recurring | mixed[cells])
    if not by_chance.any():
        return equal
    places = np.argsort(np.argsort(equal, kind="stable"))
    turn = (places - places[first][equal]) // times
    return coded(equal * len(equal) + by_chance * turn)


def _is_lookup(inputs: np.ndarray, kinds: tuple[str, ...], cells: np.ndarray) -> bool:
    """Whether there are so few possible inputs that a new row is bound to have one of the table's."""
    count = int(cells.max()) + 1
    busy = len(cells) >= _MANY_TIMES * count
    if count < _FEWEST_INPUTS or (count < _FEW_INPUTS and busy):
        return True
    if count > _MOST_COMBINATIONS or not kinds:
        return False
    levels = [len(np.unique(column)) for column in inputs[first_rows(cells)].T]
    most = _MOST_BUSY_LEVELS if busy else _MOST_LEVELS
    stepped = all(kind == "category" or each <= most for kind, each in zip(kinds, levels, strict=True))
    return stepped and math.prod(levels) < (4 if busy else 2) * count


def _may_tie(cells: np.ndarray, values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Say of each distinct row whether its target is coarse enough to come again with the same inputs.

    It is if many other rows have it, or if those inputs also have the very next value: chance leaves near misses.
    """
    likely = np.bincount(cells)[cells] * (np.bincount(values)[values] - 1) >= _LIKELY * len(cells)
    order = np.lexsort((targets, cells))
    step = np.diff(np.unique(targets)).min(initial=np.inf)
    near = (np.diff(cells[order]) == 0) & (np.diff(targets[order]) < 1.5 * step)
    if near.sum() >= _LIKELY * len(cells):  # some two values are always the closest
        likely[order] |= np.r_[near, False] | np.r_[False, near]
    return likely


def _expected_mixed(sizes: np.ndarray, values: np.ndarray) -> float:
    """How many inputs, with so many rows each, would have several targets if those were dealt at random."""
    shares = np.sort(np.bincount(values))[-100:] / len(values)
    repeats, inputs = np.unique(sizes[sizes > 1], return_counts=True)
    return float(inputs @ (1 - (shares[:, None] ** repeats).sum(axis=0)))
