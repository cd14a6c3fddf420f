"""How much is spent on a cell. The protocol's presets differ from each other in sizes alone."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from benchmark.errors import whole_number

_FIRST_WAVE, _LATER_WAVE = 18, 9


@dataclass(frozen=True)
class Bracket:
    """One round of successive halving."""

    waves: tuple[int, ...]
    """New configurations, asked for in waves, so that later ones can come from a model of the earlier."""
    promoted: tuple[int, ...] = ()
    """How many go on to each higher budget. The last of these budgets is the top one."""

    @classmethod
    def of(cls, trials: int | tuple[int, ...], rungs: int) -> "Bracket":
        """From how many train at each rung, or how many start, of which a third go on each time.

        After a first wave, the configurations come a few at a time, so that a model can learn from each wave.
        """
        if isinstance(trials, int):
            trials = tuple(max(1, trials // 3**rung) for rung in range(rungs))
        started, *promoted = trials
        first = min(started - started // 3, _FIRST_WAVE)
        later = (min(_LATER_WAVE, started - done) for done in range(first, started, _LATER_WAVE))
        return cls((first, *later), tuple(promoted))

    @property
    def counts(self) -> tuple[int, ...]:
        return (sum(self.waves), *self.promoted)


@dataclass(frozen=True)
class Sizes:
    """What every method gets on one data set. A new field needs a default, which is what stored sizes lack."""

    width: int
    max_depth: int
    budgets: tuple[int, ...]
    """The rungs, in optimiser steps."""
    brackets: tuple[Bracket, ...]
    batch_size: int = 128
    validation_draws: int = 20
    draws: int = 100
    truncation: int | None = None
    """The most layers that `bpd` may grow to, if that is not `max_depth`."""
    total: int | None = None
    """The steps at which a search is stopped, if its trials would come to more."""

    def rungs(self, bracket: Bracket) -> tuple[int, ...]:
        return self.budgets[-len(bracket.counts) :]

    @property
    def trials(self) -> int:
        return sum(sum(bracket.counts) for bracket in self.brackets)

    def waves(self, continues: bool = True) -> Iterator[tuple[int, int]]:
        """How many trials of a search train at the same time, and for how many steps: all, unless a trial continues."""
        for bracket in self.brackets:
            rungs = self.rungs(bracket)
            yield from ((count, rungs[0]) for count in bracket.waves)
            for count, (start, budget) in zip(bracket.promoted, itertools.pairwise(rungs), strict=True):
                yield count, budget - start if continues else budget

    def trained_steps(self, continues: bool) -> int:
        """The steps of all the waves, with one network a trial."""
        return sum(count * steps for count, steps in self.waves(continues))

    @property
    def search_steps(self) -> int:
        """The steps that a tuner may spend."""
        return self.total or self.trained_steps(continues=True)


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
    large_rows: int = 5000
    """Tables with this many rows get the `large` sizes."""
    huge: Sizes | None = None
    huge_rows: int = 25_000
    """Tables with this many rows get the `huge` sizes, if there are any."""

    def on_images(self, count: int | None) -> "Preset":
        """With this many training images, or with None its own number."""
        if count is None:
            return self
        return replace(self, train_images=whole_number("The number of training images", count, least=20))

    def sizes(self, shape: tuple[int, ...], fit_rows: int) -> Sizes:
        """The sizes for a data set whose inputs have this shape, rows first. An epoch covers `fit_rows`."""
        large = self.huge if self.huge and shape[0] >= self.huge_rows else self.large
        sizes = self.images if len(shape) > 2 else large if shape[0] >= self.large_rows else self.small
        if not self.in_epochs:
            return sizes
        epoch = math.ceil(fit_rows / sizes.batch_size)
        return replace(sizes, budgets=tuple(epoch * budget for budget in sizes.budgets))
