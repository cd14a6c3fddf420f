"""Finds equal rows, and tells copies of one observation from rows that are equal by chance.

A copy on the other side of a split makes a row look easy to predict. A row that is equal by chance does not, since new
rows will be so too, and holding out all of its like would hide what there is to learn.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

_CHUNK_WORDS = 1 << 15  # so that hashing stays in the processor's cache
_DROPPED_BITS = 29  # which double precision has, and single precision lacks

_FEWEST_INPUTS = 8  # fewer cannot fill the parts of a split
_FEW_INPUTS, _MANY_TIMES = 20, 10
_MOST_COMBINATIONS, _MOST_LEVELS = 100, 3
_RECURRING = 1 / 3
"""Inputs recur by chance if their targets disagree this share as often as the targets of any rows do."""
_COMMON_SHARE, _COMMON_ROWS = 0.1, 20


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
        first, counts = _firsts(equal), np.bincount(equal)
        lookup = _is_lookup(inputs, kinds, cells)
        mixed = np.bincount(cells[first]) > 1
        # If every row comes a multiple of three times, the whole table was copied, whatever else repeats in it.
        whole = len(counts) >= _FEW_INPUTS and (mixed.any() or not lookup)
        times = int(np.gcd.reduce(counts)) if whole else 1
        recurring = mixed.sum() > _RECURRING * _expected_mixed(np.bincount(cells) // times, values)
        shared = np.bincount(values[first])[values] > 1
        by_chance = lookup | (shared & (recurring | mixed[cells]))
        if not by_chance.any():
            return cls(equal, equal)
        turn = pd.Series(equal).groupby(equal).cumcount().to_numpy() // times
        return cls(equal, coded(equal * len(equal) + by_chance * turn))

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
        """Whether each row has so many copies that they would swamp any held-out part."""
        return np.bincount(self.sets)[self.sets] > max(_COMMON_SHARE * len(self.sets), _COMMON_ROWS)


def found_in(codes: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Say of each test row whether some training row has its code."""
    return np.isin(codes[test], codes[train], kind="table")


def gathered(sets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Give the first row of each set the weight of all, and the others none."""
    codes, totals = coded(sets), np.zeros(len(sets))
    totals[_firsts(codes)] = np.bincount(codes, weights)
    return totals


def coded(values: np.ndarray) -> np.ndarray:
    """Number the distinct values from 0, in the order of their first appearance."""
    return pd.factorize(values)[0]


def hashed(inputs: np.ndarray, kinds: tuple[str, ...] = ()) -> np.ndarray:
    """Give each row 64 bits that follow from its values alone."""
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
        hashes[start : start + step] = pd.util.hash_array(words.ravel()).reshape(words.shape) @ factors
    return hashes


def _bits(values: np.ndarray, exact: np.ndarray | bool = False) -> np.ndarray:
    """A copy may have been kept in single precision, so fractions are rounded to that. Whole numbers are not."""
    values = np.where(
        np.isnan(values), np.nan, values + 0.0
    )  # one pattern for all NaNs, and one for both zeros
    bits = values.astype(np.float64, copy=False).view(np.uint64)
    rounded = (bits + (1 << _DROPPED_BITS - 1)) >> _DROPPED_BITS << _DROPPED_BITS
    return np.where((values == np.rint(values)) | exact, bits, rounded)


def _firsts(codes: np.ndarray) -> np.ndarray:
    """Give the position at which each code first appears."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def _is_lookup(inputs: np.ndarray, kinds: tuple[str, ...], cells: np.ndarray) -> bool:
    """Whether there are so few possible inputs that a new row is bound to have one of the table's."""
    count = int(cells.max()) + 1
    if count < _FEWEST_INPUTS or (count < _FEW_INPUTS and len(cells) >= _MANY_TIMES * count):
        return True
    if count > _MOST_COMBINATIONS or not kinds:
        return False
    levels = [len(np.unique(column)) for column in inputs[_firsts(cells)].T]
    stepped = all(
        kind == "category" or each <= _MOST_LEVELS for kind, each in zip(kinds, levels, strict=True)
    )
    return stepped and math.prod(levels) < 2 * count


def _expected_mixed(sizes: np.ndarray, values: np.ndarray) -> float:
    """How many inputs, with so many rows each, would have several targets if those were dealt at random."""
    shares = np.sort(np.bincount(values))[-100:] / len(values)
    repeats, inputs = np.unique(sizes[sizes > 1], return_counts=True)
    return float(inputs @ (1 - (shares[:, None] ** repeats).sum(axis=0)))
