"""Ways to divide rows into fit, validation and test parts."""

from __future__ import annotations

import math

import numpy as np

from benchmark.datasets.dataset import Split
from benchmark.errors import InputError

TEST_SHARE = 0.1
VALIDATION_PERCENT = 15
MIN_WINDOW = 10
"""The fewest rows that an earlier origin in time may be left with."""


def part_sizes(rows: int, test_share: float = TEST_SHARE) -> tuple[int, int, int]:
    """Rows to fit, validate and test on. No part that was asked for is empty if the rows allow it."""
    train = math.floor((1 - test_share) * rows + 0.5)
    train = min(rows, max(2, min(train, rows - (test_share > 0))))
    fit = max(1, train * (100 - VALIDATION_PERCENT) // 100)
    return fit, train - fit, rows - train


def _cut(order: np.ndarray, fit: int, validation: int) -> Split:
    order = order.astype(np.int64, copy=False)
    return Split(order[:fit], order[fit : fit + validation], order[fit + validation :])


def standard_splits(rows: int, count: int) -> tuple[Split, ...]:
    """The splits of Hernández-Lobato and Adams (2015): successive permutations from the legacy seed 1."""
    generator = np.random.RandomState(1)
    fit, validation, _ = part_sizes(rows)
    return tuple(_cut(generator.permutation(rows), fit, validation) for _ in range(count))


def official_split(train: int, test: int) -> Split:
    """For training rows followed by test rows. The last training rows validate."""
    fit, validation, _ = part_sizes(train, 0)
    return _cut(np.arange(train + test), fit, validation)


def random_split(
    rows: int, seed: int, index: int, test_share: float, classes: np.ndarray | None = None
) -> Split:
    """Split number `index` of a seed, stratified by the class codes if given. All have the same sizes."""
    generator = np.random.default_rng([seed, index])
    fit, validation, _ = part_sizes(rows, test_share)
    order = generator.permutation(rows) if classes is None else _stratified_order(classes, generator)
    return _shuffled(_cut(order, fit, validation), generator)


def group_split(
    groups: np.ndarray, seed: int, index: int, test_share: float, classes: np.ndarray | None = None
) -> Split:
    """A split that keeps each group (codes 0, 1, ...) in one part, as near the usual sizes as it can.

    With class codes, the groups are stratified by the commonest class of each.
    """
    generator = np.random.default_rng([seed, index])
    sizes = np.bincount(groups)
    if classes is None:
        group_order = generator.permutation(len(sizes))
    else:
        group_order = _stratified_order(_commonest_class(groups, classes), generator)
    order = np.argsort(np.argsort(group_order)[groups], kind="stable")
    split = _cut_between_blocks(order, np.cumsum(sizes[group_order]), test_share)
    if split is None:
        raise InputError(f"There are only {len(sizes)} groups; --group needs a column with 3 or more values.")
    return _shuffled(split, generator)


def time_splits(times: np.ndarray, count: int, test_share: float) -> tuple[Split, ...]:
    """Rolling origins: split 0 tests on the latest rows, and each further one divides the training rows of
    the one before. Equal times stay in one part. Fewer than `count` come back if the rows run out."""
    order = np.argsort(times, kind="stable")
    ends = np.cumsum(np.unique(times, return_counts=True)[1])
    splits: list[Split] = []
    while len(splits) < count and (split := _cut_between_blocks(order, ends, test_share)):
        splits.append(split)
        order = order[: len(order) - len(split.test)]
        ends = ends[ends <= len(order)]
        if len(order) < MIN_WINDOW or not test_share:
            break
    if not splits:
        raise InputError(f"There are only {len(ends)} different times; --time needs a column with 3 or more.")
    return tuple(splits)


def _stratified_order(classes: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """A random order that spreads every class evenly, and starts with one member of each."""
    shuffled = generator.permutation(len(classes))
    by_class = shuffled[np.argsort(classes[shuffled], kind="stable")]
    counts = np.bincount(classes)
    codes = classes[by_class]
    rank = np.arange(len(classes)) - (np.cumsum(counts) - counts)[codes]
    place = np.where(rank == 0, -1.0, (rank + generator.random(len(classes))) / counts[codes])
    return by_class[np.argsort(place, kind="stable")]


def _commonest_class(groups: np.ndarray, classes: np.ndarray) -> np.ndarray:
    base = int(classes.max()) + 1
    pairs, counts = np.unique(groups * base + classes, return_counts=True)
    pairs = pairs[np.argsort(-counts, kind="stable")]
    return pairs[np.unique(pairs // base, return_index=True)[1]] % base


def _cut_between_blocks(order: np.ndarray, ends: np.ndarray, test_share: float) -> Split | None:
    """Cut `order` only where a block ends. None if there are too few blocks to fill the parts."""
    if len(ends) < 2 + (test_share > 0):
        return None
    fit, validation, _ = part_sizes(len(order), test_share)
    train = _nearest(ends[1:-1], fit + validation) if test_share else len(order)
    fit = _nearest(ends[ends < train], train * (100 - VALIDATION_PERCENT) // 100)
    return _cut(order, fit, train - fit)


def _nearest(values: np.ndarray, wanted: int) -> int:
    return int(values[np.argmin(np.abs(values - wanted))])


def _shuffled(split: Split, generator: np.random.Generator) -> Split:
    for part in (split.fit, split.validation, split.test):
        generator.shuffle(part)
    return split
