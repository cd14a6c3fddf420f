"""The kinds of method that our optimiser trains: cohorts on the shared backbone, and ordinary torch modules."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import torch
from ConfigSpace.hyperparameters import Hyperparameter
from torch import nn

from benchmark.learners.kind import Kind
from benchmark.learners.learner import Learner, Network, SideBySide
from benchmark.learners.optimiser import CohortAdamW
from benchmark.learners.recipes import Recipe
from benchmark.learners.runtime import seeded
from benchmark.learners.setup import Setup
from benchmark.learners.trainer import Trainer
from benchmark.protocols import Protocol
from methods.base import Method
from methods.model import Model
from methods.plain import PlainModule
from methods.problem import Config, Problem
from search_spaces.common import common


class _Networks(Kind):
    needs = ("search_space", "loss", "predict")

    @abstractmethod
    def build(self, problem: Problem, configs: Sequence[Config], seeds: Sequence[int]) -> Model: ...

    def learner(self, setup: Setup, networks: Sequence[Network]) -> Learner:
        if len(networks) > 1 and not self.batches(setup.problem):
            return SideBySide([make_trainer(setup, [network]) for network in networks])
        return make_trainer(setup, networks)

    def shared_settings(self, task: str, protocol: Protocol) -> list[Hyperparameter]:
        decays = getattr(self.cls, "uses_weight_decay", True)
        return common(protocol.space, regression=task == "regression", weight_decay=decays)


class Cohort(_Networks):
    """A route through the shared backbone. On tables, many of its networks are one program."""

    @staticmethod
    def accepts(cls: type) -> bool:
        return issubclass(cls, Method)

    def build(self, problem: Problem, configs: Sequence[Config], seeds: Sequence[int]) -> Model:
        return self.cls(problem, configs, seeds)

    def shared_settings(self, task: str, protocol: Protocol) -> list[Hyperparameter]:
        space = replace(protocol.space, learning_rate=self.cls.learning_rates or protocol.space.learning_rate)
        return super().shared_settings(task, replace(protocol, space=space))

    def batches(self, problem: Problem) -> bool:
        return self.cls.batches(problem)

    def cost(self, config: Config) -> float:
        return self.cls.cost(config)

    @property
    def prediction_options(self) -> tuple[str, ...]:
        return self.cls.prediction_options


class TorchModule(_Networks):
    """One network with `loss(x, y)` and `predict(x, draws)`, as docs/adding-a-method.md describes."""

    @staticmethod
    def accepts(cls: type) -> bool:
        return issubclass(cls, nn.Module)

    def build(self, problem: Problem, configs: Sequence[Config], seeds: Sequence[int]) -> Model:
        (config,) = configs
        return PlainModule(self.cls(problem, dict(config)), problem)


def build_model(recipe: Recipe, problem: Problem, configs: Sequence[Config], seeds: Sequence[int]) -> Model:
    """For a recipe of one of the kinds above."""
    return cast(_Networks, recipe.kind).build(problem, list(map(recipe.completed, configs)), seeds)


def make_model(setup: Setup, networks: Sequence[Network]) -> Model:
    with seeded(networks[0].seed, torch.device(setup.device)):
        return build_model(
            setup.recipe, setup.problem, [n.config for n in networks], [n.seed for n in networks]
        )


def make_trainer(setup: Setup, networks: Sequence[Network]) -> Trainer:
    """One program for these networks."""
    model = make_model(setup, networks)
    optimiser = CohortAdamW(
        [network.config["learning_rate"] for network in networks],
        [network.config.get("weight_decay", 0) for network in networks],
        setup.protocol.optimisation,
        compiled=setup.device == "cpu" and model.use_compiled_code(),
    )
    return Trainer(model, optimiser, setup, networks)
