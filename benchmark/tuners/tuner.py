"""The `Tuner` seam."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from ConfigSpace import ConfigurationSpace

from benchmark.datasets.dataset import Dataset
from benchmark.errors import InputError
from benchmark.learners.recipes import Recipe
from benchmark.presets import Bracket, Sizes
from benchmark.protocols import Protocol
from benchmark.tuners import DEFAULT_TUNER, TUNERS
from methods.problem import Config

TrialId = tuple[int, int, int]
"""A configuration's name, as in hpbandster: its bracket, the rung at which it entered, and its number there."""


@dataclass(frozen=True)
class Proposal:
    """A configuration to train up to `budget` steps. If its id has been trained before, it continues."""

    id: TrialId
    config: dict[str, Any]
    budget: int
    model_based: bool = False


@dataclass(frozen=True)
class Search:
    """All that a tuner is told about one cell."""

    space: ConfigurationSpace
    """The search's own copy."""
    sizes: Sizes
    seed: int
    protocol: Protocol
    known: Mapping[TrialId, Proposal] = field(default_factory=dict)
    """The picks that a journal already holds, which need not be worked out again."""
    settled: Config | None = None
    """What `Tuner.settled` gave."""


Waves = Generator[list[Proposal], Sequence[float], None]


class Tuner(ABC):
    """It keeps no state of its own: one tuner serves every cell of a run."""

    abandons: ClassVar[bool] = False
    """Whether a trial that a wave of promotions leaves out is never asked for again, so that its state can go."""

    def __init__(self, name: str) -> None:
        self.name = name
        """As run.json records it."""

    @abstractmethod
    def search(self, search: Search) -> Waves:
        """Yields waves of proposals, and is sent their validation scores: higher is better, and NaN is a failure.

        A resumed search starts again and is sent the journal's scores, so what it asks for must follow from
        `search` and the scores alone.
        """

    def sizes(self, sizes: Sizes) -> Sizes:
        """The preset's sizes, with the budgets and the numbers of trials that this tuner will ask for."""
        return sizes

    def settled(
        self, dataset: Dataset, split: int, recipe: Recipe, sizes: Sizes, protocol: Protocol
    ) -> Config | None:
        """The winner, if it is known without a search."""
        return None


def at_top_budget(sizes: Sizes, trials: int) -> Sizes:
    return replace(sizes, budgets=sizes.budgets[-1:], brackets=(Bracket((trials,)),))


def resolve_tuner(name: str = DEFAULT_TUNER) -> Tuner:
    if name not in TUNERS:
        raise InputError(f"Unknown tuner {name!r}; choose from {', '.join(TUNERS)}.")
    return pkgutil.resolve_name(TUNERS[name])(name)
