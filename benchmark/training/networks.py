"""The kinds of method that our optimiser trains: cohorts on the shared backbone, and ordinary torch modules."""

import functools
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import torch
from ConfigSpace.hyperparameters import Hyperparameter
from torch import nn

from benchmark.errors import MethodError, blaming_method
from benchmark.protocol import Protocol
from benchmark.training.compiled import CompiledTrainer
from benchmark.training.hooks import OwnOptimiser
from benchmark.training.kind import Kind
from benchmark.training.learner import Learner, Network, SideBySide
from benchmark.training.optimiser import CohortAdamW, PackedAdamW
from benchmark.training.recipes import Recipe, plain_values
from benchmark.training.replayed import LANES, Lanes, ReplayedTrainer
from benchmark.training.runtime import seeded
from benchmark.training.setup import Setup
from benchmark.training.trainer import Trainer
from methods.core import base
from methods.core.base import Method
from methods.core.embedding import embedded
from methods.core.likelihood import Likelihood
from methods.core.model import Model
from methods.core.modules import PlainModule
from methods.core.problem import Config, Problem
from methods.kernel.ahead import can_draw_ahead
from methods.kernel.mlp import Twin
from search_spaces.common import COMMON_SETTINGS, EMBEDDING, common

# On a GPU this is more than any wave has. A cohort that its memory does not hold is halved until it does.
_COHORT_NETWORKS = {"cpu": 80, "cuda": 4096}


class _Networks(Kind):
    needs = ("search_space", "loss", "predict")
    hooks = (*Kind.hooks, "make_optimizer", "after_training", "averages_weights")
    reserved_settings = COMMON_SETTINGS

    @abstractmethod
    def build(self, problem: Problem, configs: Sequence[Config], seeds: Sequence[int]) -> Model: ...

    def trainer(self, model: Model, setup: Setup, networks: Sequence[Network]) -> Trainer:
        if not hasattr(self.cls, "make_optimizer"):
            return Trainer(model, _adamw(setup, networks), setup, networks)
        optimizer = model.to(setup.device).owner.make_optimizer(dict(networks[0].config))
        return Trainer(model, OwnOptimiser(optimizer, setup.protocol.optimisation), setup, networks)

    def departures(self) -> list[str]:
        found = {
            "its own optimiser": hasattr(self.cls, "make_optimizer"),
            "no weight averaging": not getattr(self.cls, "averages_weights", True),
            "a step after training": hasattr(self.cls, "after_training"),
        }
        return [text for text, holds in found.items() if holds]

    def learner(self, setup: Setup, networks: Sequence[Network]) -> Learner:
        if len(networks) > 1 and self.cohort_networks(setup) == 1:
            return SideBySide([make_trainer(setup, [network]) for network in networks])
        return make_trainer(setup, networks)

    def shared_settings(self, task: str, protocol: Protocol, embeds: bool) -> list[Hyperparameter]:
        decays = getattr(self.cls, "uses_weight_decay", True)
        return common(protocol.space, regression=task == "regression", weight_decay=decays, embeds=embeds)


class Cohort(_Networks):
    """A route through the shared backbone. On tables it is compiled, or else many networks are one program."""

    @staticmethod
    def accepts(cls: type) -> bool:
        return issubclass(cls, Method)

    def build(self, problem: Problem, configs: Sequence[Config], seeds: Sequence[int]) -> Model:
        return self.cls(problem, configs, seeds)

    def shared_settings(self, task: str, protocol: Protocol, embeds: bool) -> list[Hyperparameter]:
        space = replace(protocol.space, learning_rate=self.cls.learning_rates or protocol.space.learning_rate)
        return super().shared_settings(task, replace(protocol, space=space), embeds)

    def cohort_networks(self, setup: Setup) -> int:
        if self._one_program(setup):
            return _COHORT_NETWORKS[setup.device]
        return LANES if self._replayed(setup) else 1

    def learner(self, setup: Setup, networks: Sequence[Network]) -> Learner:
        if self._replayed(setup) and not self._one_program(setup):
            return Lanes([cast(ReplayedTrainer, make_trainer(setup, [network])) for network in networks])
        return super().learner(setup, networks)

    def _one_program(self, setup: Setup) -> bool:
        alone = hasattr(self.cls, "make_optimizer") or hasattr(self.cls, "after_training")
        return self.cls.batches(setup.problem) and not alone and not self.compiled(setup)

    def _replayed(self, setup: Setup) -> bool:
        """The steps of a method without a twin may not have fixed shapes."""
        return setup.device == "cuda" and self.cls.valid_twin() is not None

    def compiled(self, setup: Setup) -> bool:
        if setup.device != "cpu":
            return False
        return bool(twin.library()) if (twin := self._twin(setup)) else _drawn_ahead(setup)

    def trainer(self, model: Model, setup: Setup, networks: Sequence[Network]) -> Trainer:
        assert isinstance(model, Method)
        if hasattr(self.cls, "make_optimizer"):
            model.backbone.grow(model.problem.max_depth - 1)  # it must be given all the weights at once
            return super().trainer(model, setup, networks)
        if self._replayed(setup):
            packed = PackedAdamW(*_rates(networks), setup.protocol.optimisation, torch.device("cuda"))
            return ReplayedTrainer(model, packed, setup, networks)
        compiled = self.compiled(setup) and (self._twin(setup) or can_draw_ahead(model))
        compiled = setup.device == "cpu" and model.use_compiled_code() and compiled
        return (CompiledTrainer if compiled else Trainer)(model, _adamw(setup, networks), setup, networks)

    def _twin(self, setup: Setup) -> Twin | None:
        return self.cls.valid_twin() if self.cls.batches(setup.problem) else None

    def cost(self, config: Config) -> float:
        return self.cls.cost(config)

    @property
    def prediction_options(self) -> tuple[str, ...]:
        return self.cls.prediction_options


class TorchModule(_Networks):
    """One network with `loss(x, y)` and `predict(x, draws)`, as docs/adding-a-method.md describes."""

    @staticmethod
    def accepts(cls: type) -> bool:
        return issubclass(cls, nn.Module) and (hasattr(cls, "loss") or not hasattr(cls, "fit"))

    def build(self, problem: Problem, configs: Sequence[Config], seeds: Sequence[int]) -> Model:
        (config,) = configs
        config = {name: value for name, value in config.items() if name != EMBEDDING}
        # Only `Likelihood` knows what a mixture's outputs mean, so a module without one gets the usual two.
        single = replace(problem, design=replace(problem.design, components=1))
        module = self.cls(single, dict(config))
        if problem.outputs != single.outputs and any(
            isinstance(part, Likelihood) for part in module.modules()
        ):
            module = self.cls(problem, dict(config))
        return PlainModule(module, problem)


def build_model(recipe: Recipe, problem: Problem, configs: Sequence[Config], seeds: Sequence[int]) -> Model:
    """For a recipe of one of the kinds above."""
    return cast(_Networks, recipe.kind).build(problem, list(map(recipe.completed, configs)), seeds)


def make_model(setup: Setup, networks: Sequence[Network]) -> Model:
    with seeded(networks[0].seed, torch.device(setup.device)):
        return build_model(
            setup.recipe, embedded(setup.problem), [n.config for n in networks], [n.seed for n in networks]
        )


@functools.lru_cache(64)
def _drawn_ahead(setup: Setup) -> bool:
    """Whether a user's route without a twin can train in the compiled code, as judged at its default settings."""
    recipe = setup.recipe
    if not (recipe.code and recipe.cls.batches(setup.problem) and base.library()) or hasattr(
        recipe.cls, "make_optimizer"
    ):
        return False
    try:
        with blaming_method(recipe.name):
            network = Network(plain_values(setup.space().get_default_configuration()), 0)
            return can_draw_ahead(cast(Method, make_model(setup, [network])))
    except MethodError:  # an older saved model may not fit today's space; training reports any true error
        return False


def make_trainer(setup: Setup, networks: Sequence[Network]) -> Trainer:
    """One program for these networks."""
    return cast(_Networks, setup.recipe.kind).trainer(make_model(setup, networks), setup, networks)


def _adamw(setup: Setup, networks: Sequence[Network]) -> CohortAdamW:
    return CohortAdamW(*_rates(networks), setup.protocol.optimisation)


def _rates(networks: Sequence[Network]) -> tuple[list[float], list[float]]:
    """Each network's learning rate, and each one's weight decay."""
    rates = [network.config["learning_rate"] for network in networks]
    return rates, [network.config.get("weight_decay", 0) for network in networks]
