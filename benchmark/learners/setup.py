"""Puts a method, its optimiser and the trainer together."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
import torch

from analysis.mixtures import Mixture, from_arrays
from benchmark.features.encoder import Pixels
from benchmark.learners.learner import Learner, Network, Pooled, Prediction, SideBySide
from benchmark.learners.optimiser import CohortAdamW
from benchmark.learners.recipes import Recipe
from benchmark.learners.runtime import seeded
from benchmark.learners.trainer import Trainer
from benchmark.presets import Sizes
from benchmark.seeds import derive_seed
from methods.model import Model
from methods.problem import Problem

_COHORT_NETWORKS = {"cpu": 80, "cuda": 240}


@dataclass(frozen=True)
class Setup:
    """What the networks of a cohort have in common."""

    recipe: Recipe
    problem: Problem
    sizes: Sizes
    device: str
    bf16: bool = False
    """Whether networks on images train in bfloat16. They predict in single precision."""
    pixels: Pixels = field(default_factory=Pixels)

    continues: ClassVar[bool] = True
    """Whether a learner can go on from one budget to the next. If not, a promoted trial starts again."""

    @property
    def cohort_trials(self) -> int:
        """How many trials to train in one task."""
        if not self.recipe.batches(self.problem):
            return 1
        return max(1, _COHORT_NETWORKS[self.device] // self.recipe.members)

    def learner(self, trials: Sequence[Network]) -> Learner:
        members = self.recipe.members
        if members == 1:
            return self._learner(trials)
        networks = [replace(t, seed=derive_seed(t.seed, member)) for t in trials for member in range(members)]
        return Pooled(self._learner(networks), members)

    def _learner(self, networks: Sequence[Network]) -> Learner:
        if len(networks) > 1 and not self.recipe.batches(self.problem):
            return SideBySide([self.trainer([network]) for network in networks])
        return self.trainer(networks)

    def model(self, networks: Sequence[Network]) -> Model:
        with seeded(networks[0].seed, torch.device(self.device)):
            return self.recipe.build(self.problem, [n.config for n in networks], [n.seed for n in networks])

    def trainer(self, networks: Sequence[Network]) -> Trainer:
        """One program for these networks."""
        configs, device = [network.config for network in networks], torch.device(self.device)
        model = self.model(networks)
        optimiser = CohortAdamW(
            [c["learning_rate"] for c in configs],
            [c.get("weight_decay", 0) for c in configs],
            compiled=self.device == "cpu" and model.use_compiled_code(),
        )
        bf16 = self.bf16 and len(self.problem.input_shape) > 1
        return Trainer(
            model, optimiser, self.problem, networks, self.sizes.batch_size, device, bf16, self.pixels
        )


def to_mixture(prediction: Prediction) -> Mixture | None:
    """None for a network that has diverged."""
    finite = all(np.isfinite(values).all() for values in prediction.values())
    return from_arrays(prediction) if finite and np.all(prediction.get("std", 1) > 0) else None
