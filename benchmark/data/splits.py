"""Ways to divide rows into fit, validation and test parts."""

from __future__ import annotations

import math

import numpy as np

from benchmark.data.dataset import Split

TEST_SHARE = 0.1
VALIDATION_PERCENT = 15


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
