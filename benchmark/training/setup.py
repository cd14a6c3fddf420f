"""What the networks of a cohort have in common."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from ConfigSpace import ConfigurationSpace

from benchmark.data.encoder import Pixels
from benchmark.presets import Sizes
from benchmark.protocol import Protocol
from benchmark.seeds import derive_seed
from benchmark.training.learner import Learner, Network, Pooled
from benchmark.training.recipes import Recipe
from methods.core.embedding import frequencies
from methods.core.problem import Problem


@dataclass(frozen=True)
class Conditions:
    """What holds for everything that one command trains."""

    protocol: Protocol
    seed: int = 0
    device: str = "cpu"
    bf16: bool = False
    """Whether networks on images train in bfloat16. They predict in single precision."""


@dataclass(frozen=True)
class Setup:
    recipe: Recipe
    problem: Problem
    sizes: Sizes
    conditions: Conditions
    pixels: Pixels = field(default_factory=Pixels)

    @property
    def continues(self) -> bool:
        return self.recipe.kind.continues

    @property
    def protocol(self) -> Protocol:
        return self.conditions.protocol

    @property
    def device(self) -> str:
        return self.conditions.device

    def on(self, device: str) -> Self:
        return replace(self, conditions=replace(self.conditions, device=device))

    def space(self) -> ConfigurationSpace:
        problem = self.problem
        return self.recipe.space(problem.task, problem.max_depth, self.protocol, bool(frequencies(problem)))

    @property
    def cohort_trials(self) -> int:
        """How many trials to train at once."""
        return max(1, self.recipe.kind.cohort_networks(self) // self.recipe.members)

    def learner(self, trials: Sequence[Network]) -> Learner:
        kind, members = self.recipe.kind, self.recipe.members
        trials = [replace(trial, config=self.recipe.completed(trial.config)) for trial in trials]
        if members == 1:
            return kind.learner(self, trials)
        networks = [replace(t, seed=derive_seed(t.seed, member)) for t in trials for member in range(members)]
        return Pooled(kind.learner(self, networks), members)
