"""The tuner seam: what a tuner is told about a cell, what it asks for, and the base of the built-in ones.

A tuner is any class with `__init__(space, budgets, steps, seed)`, `ask()` and `tell(config, budget, score)`.
docs/tuners.md has the contract.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

from ConfigSpace import ConfigurationSpace

from benchmark.presets import Bracket, Sizes
from benchmark.protocol import Protocol
from methods.core.problem import Config

TrialId = tuple[int, int, int]
"""A configuration's name, as in hpbandster: its bracket, the rung at which it entered, and its number there."""


@dataclass(frozen=True)
class Proposal:
    """A pair of a configuration and a budget that also has a name. If that has been trained before, it continues."""

    id: TrialId
    config: dict[str, Any]
    budget: int
    model_based: bool = False

    def __iter__(self) -> Iterator[Any]:
        return iter((self.config, self.budget))


@dataclass(frozen=True)
class Search:
    """All that is known about one cell's search."""

    space: ConfigurationSpace
    """The search's own copy."""
    sizes: Sizes
    seed: int
    protocol: Protocol
    known: Mapping[TrialId, Proposal] = field(default_factory=dict)
    """The picks that a journal already holds, which need not be worked out again."""
    settled: Config | None = None
    """The winner, if it is known without a search."""


class BuiltIn:
    """Beyond a user's tuner, it may follow the preset's brackets and say how many trials it will ask for."""

    abandons: ClassVar[bool] = False
    """Whether a trial that a wave of promotions leaves out is never asked for again, so that its state can go."""
    searches: ClassVar[bool] = True
    """If not, it trains only the settled configuration."""

    def __init__(
        self,
        space: ConfigurationSpace,
        budgets: Sequence[int],
        steps: int,
        seed: int,
        search: Search | None = None,
    ) -> None:
        """Without a `search`, as when a user builds one, it has the largest bracket that the steps pay for."""
        self.space, self.budgets, self.steps, self.seed, self.search = (
            space,
            tuple(budgets),
            steps,
            seed,
            search,
        )
        self.sizes = search.sizes if search else self._affordable()
        self.known = search.known if search else {}
        self.start()

    def start(self) -> None:
        """For a subclass to set itself up."""

    @classmethod
    def of(cls, search: Search) -> Self:
        return cls(search.space, search.sizes.budgets, search.sizes.search_steps, search.seed, search)

    @staticmethod
    def planned(sizes: Sizes, protocol: Protocol) -> Sizes:
        """The preset's sizes, with the budgets and the numbers of trials that this tuner will ask for."""
        return sizes

    def tell(self, config: Config, budget: int, score: float | None) -> None:
        """It is told of a wave's trials in their order."""

    def _affordable(self) -> Sizes:
        for trials in range(max(1, self.steps // self.budgets[0]), 0, -1):
            sizes = Sizes(0, 0, self.budgets, (Bracket.of(trials, len(self.budgets)),))
            if sizes.search_steps <= self.steps:
                break
        return sizes


def at_top_budget(sizes: Sizes, trials: int) -> Sizes:
    return replace(sizes, budgets=sizes.budgets[-1:], brackets=(Bracket((trials,)),))
