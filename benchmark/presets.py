"""How much is spent on a cell. Presets change sizes only, never the protocol."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from benchmark.errors import InputError, whole_number

BLOCK = 5
"""Splits are trained together in fixed blocks of this many."""

LARGE_ROWS = 5000
"""Data sets with this many rows get a preset's larger sizes."""

TUNERS = ("bohb", "random", "default")


@dataclass(frozen=True)
class Bracket:
    """One round of successive halving."""

    waves: tuple[int, ...]
    """New configurations, asked for in waves, so that later ones can come from a model of the earlier."""
    promoted: tuple[int, ...] = ()
    """How many go on to each higher budget. The last of these budgets is the top one."""

    @property
    def counts(self) -> tuple[int, ...]:
        return (sum(self.waves), *self.promoted)


@dataclass(frozen=True)
class Sizes:
    """What every method gets on one data set."""

    width: int
    max_depth: int
    budgets: tuple[int, ...]
    """The rungs, in optimiser steps."""
    brackets: tuple[Bracket, ...]
    batch_size: int = 128
    validation_draws: int = 20
    draws: int = 100

    def rungs(self, bracket: Bracket) -> tuple[int, ...]:
        return self.budgets[-len(bracket.counts) :]

    @property
    def trials(self) -> int:
        return sum(sum(bracket.counts) for bracket in self.brackets)

    def waves(self) -> Iterator[tuple[int, int]]:
        """How many trials of a search train at the same time, and for how many further steps."""
        for bracket in self.brackets:
            rungs = self.rungs(bracket)
            yield from ((count, rungs[0]) for count in bracket.waves)
            for count, (start, budget) in zip(bracket.promoted, itertools.pairwise(rungs), strict=True):
                yield count, budget - start

    @property
    def search_steps(self) -> int:
        """The steps of one search with one network a trial."""
        return sum(count * steps for count, steps in self.waves())

    def for_tuner(self, tuner: str) -> "Sizes":
        """The other tuners train each configuration to the top budget: as many as BOHB's steps pay for, or one."""
        if tuner == "bohb":
            return self
        count = round(self.search_steps / self.budgets[-1]) if tuner == "random" else 1
        return replace(self, budgets=self.budgets[-1:], brackets=(Bracket((count,)),))


@dataclass(frozen=True)
class Preset:
    name: str
    summary: str
    splits: int
    """The first this many splits, or all that a data set has."""
    small: Sizes
    large: Sizes
    images: Sizes
    in_epochs: bool = False
    """Whether the budgets above count epochs, until `sizes` turns them into steps."""
    train_images: int | None = None
    test_images: int | None = None
    """The first this many of a built-in set's images; None for all."""

    def on_images(self, count: int | None) -> "Preset":
        """With this many training images, or with None its own number."""
        if count is None:
            return self
        return replace(self, train_images=whole_number("The number of training images", count, least=20))

    def sizes(self, shape: tuple[int, ...], fit_rows: int) -> Sizes:
        """The sizes for a data set whose inputs have this shape, rows first. An epoch covers `fit_rows`."""
        sizes = self.images if len(shape) > 2 else self.large if shape[0] >= LARGE_ROWS else self.small
        if not self.in_epochs:
            return sizes
        epoch = math.ceil(fit_rows / sizes.batch_size)
        return replace(sizes, budgets=tuple(epoch * budget for budget in sizes.budgets))


def _images(width: int, max_depth: int, budgets: tuple[int, ...], brackets: tuple[Bracket, ...]) -> Sizes:
    return Sizes(width, max_depth, budgets, brackets, batch_size=64, validation_draws=4, draws=10)


_SMOKE = Sizes(16, 3, (30, 90), (Bracket((4, 2), (2,)),), batch_size=64, validation_draws=8, draws=16)
_QUICK = (Bracket((16, 11), (9, 3)),)
_HYPERBAND = ((Bracket((9,), (3, 1)), Bracket((3,), (1,)), Bracket((3,))) * 7)[:20]

PRESETS = {
    preset.name: preset
    for preset in (
        Preset(
            "smoke",
            "for tests: seconds a cell",
            1,
            _SMOKE,
            _SMOKE,
            _images(8, 3, (10, 30), (Bracket((3,), (1,)),)),
            train_images=400,
            test_images=200,
        ),
        Preset(
            "quick",
            "for a laptop",
            5,
            Sizes(50, 8, (600, 1800, 5400), _QUICK, batch_size=64),
            Sizes(50, 8, (800, 2400, 7200), _QUICK),
            _images(16, 8, (75, 300, 1200), (Bracket((14, 4), (5, 2)),)),
            train_images=10_000,
        ),
        Preset(
            "standard",
            "for a paper's table",
            20,
            Sizes(50, 8, (800, 2400, 7200), (Bracket((16, 14), (9, 3)),), batch_size=64),
            Sizes(64, 8, (1000, 4000, 20000), (Bracket((16, 14), (6, 2)),)),
            _images(32, 8, (700, 2100, 6300), _QUICK),
        ),
        Preset(
            "paper",
            "the sizes of the DUN paper, for GPUs and many cores",
            20,
            Sizes(100, 40, (222, 667, 2000), _HYPERBAND),
            Sizes(100, 40, (56, 167, 500), _HYPERBAND),
            _images(64, 40, (6, 17, 50), _HYPERBAND),
            in_epochs=True,
        ),
    )
}


def get_preset(name: str) -> Preset:
    if name not in PRESETS:
        raise InputError(f"Unknown preset {name!r}; choose from {', '.join(PRESETS)}.")
    return PRESETS[name]
