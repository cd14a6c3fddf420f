"""Lets the trainer train an ordinary torch module that knows nothing of cohorts."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from benchmark.errors import ContractError
from benchmark.training.predictions import checked, shown
from methods.core.likelihood import Likelihood
from methods.core.model import Model, Slot, Structure
from methods.core.problem import Config, Problem
from methods.core.randomness import Randomness
from search_spaces.common import EMBEDDING


class PlainModule(Model):
    """One module with `loss(x, y)` and `predict(x, draws)`. It draws from torch's generator, seeded by the trainer."""

    networks = 1

    def __init__(self, cls: Any, problem: Problem, config: Config) -> None:
        super().__init__()
        config = {name: value for name, value in config.items() if name != EMBEDDING}
        # Only `Likelihood` knows what a mixture's outputs mean, so a module without one gets the usual two.
        # Whether it has one shows only once it is built.
        single = replace(problem, design=replace(problem.design, components=1))
        module = cls(single, dict(config))
        if problem.outputs != single.outputs and _likelihoods(module):
            module = cls(problem, dict(config))
        self.module: Any = module
        self.problem = problem
        structural = [parameter for each in _likelihoods(module) for parameter in each.parameters()]
        structural += getattr(module, "structural_parameters", list)()
        self._structural = {id(parameter) for parameter in structural}

    @property
    def owner(self) -> Any:
        return self.module

    def loss(self, x: Tensor, y: Tensor, random: Randomness) -> Tensor:
        loss = self.module.loss(x[0], y[0])
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            given = shown(loss)
            raise ContractError(f"loss() must return a scalar tensor, the batch's mean; it gave {given}")
        if torch.is_grad_enabled() and not loss.requires_grad:
            raise ContractError(
                "loss() returned a tensor without a gradient: is it detached from the parameters?"
            )
        return loss.view(1)

    def predict(self, x: Tensor, draws: int, random: Randomness) -> dict[str, Tensor]:
        prediction = checked(self.module.predict(x[0], draws), self.problem, rows=x.shape[1])
        return {key: value.unsqueeze(0) for key, value in prediction.items()}

    def slots(self) -> list[Slot]:
        return [Slot(name, p, id(p) in self._structural) for name, p in self.named_parameters()]

    def structures(self) -> list[Structure]:
        depth = float(getattr(self.module, "depth", math.nan))
        return [Structure(depth, math.nan, sum(p.numel() for p in self.parameters()))]


def _likelihoods(module: Any) -> list[Likelihood]:
    return [part for part in module.modules() if isinstance(part, Likelihood)]
