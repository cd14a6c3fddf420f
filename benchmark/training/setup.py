"""Makes a method's learner: it builds the networks, and picks the fastest trainer that can train them."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import torch
from ConfigSpace import ConfigurationSpace

from benchmark.errors import MethodError, blaming_method
from benchmark.protocol import derive_seed
from benchmark.training.cohorts import check_cohort
from benchmark.training.compiled import CompiledTrainer
from benchmark.training.fitting import Fitter
from benchmark.training.learner import Context, Learner, Network, Pooled, SideBySide
from benchmark.training.obstacles import MIXED, obstacle
from benchmark.training.optimiser import CohortAdamW, PackedAdamW
from benchmark.training.plain_module import OwnOptimiser, PlainModule
from benchmark.training.recipes import Recipe, defaults_of
from benchmark.training.replayed import LANES, Lanes, ReplayedTrainer
from benchmark.training.runtime import seeded
from benchmark.training.trainer import Trainer
from methods.core.base import Method
from methods.core.embedding import embedded, frequencies
from methods.core.model import Model
from methods.core.problem import Config, Problem

# On a GPU this is more than any wave has. A cohort that its memory does not hold is halved until it does.
_COHORT_NETWORKS = {"cpu": 80, "cuda": 4096}


@dataclass(frozen=True)
class Setup(Context):
    """A setup makes the learners of one method on one problem."""

    @property
    def continues(self) -> bool:
        return self.recipe.continues

    def on(self, device: str) -> Self:
        return replace(self, conditions=replace(self.conditions, device=device))

    def space(self) -> ConfigurationSpace:
        problem = self.problem
        return self.recipe.space(problem.task, problem.max_depth, self.protocol, bool(frequencies(problem)))

    @property
    def method_problem(self) -> Problem:
        """This is the problem as a network is told it."""
        budget = self.problem.budget or max(self.sizes.budgets, default=None)
        return embedded(replace(self.problem, budget=budget))

    def learner(self, trials: Sequence[Network]) -> Learner:
        members = self.recipe.members
        trials = [replace(trial, config=self.recipe.completed(trial.config)) for trial in trials]
        if members == 1:
            return self.unpooled_learner(trials)
        networks = [replace(t, seed=derive_seed(t.seed, member)) for t in trials for member in range(members)]
        return Pooled(self.unpooled_learner(networks), members)

    def unpooled_learner(self, networks: Sequence[Network]) -> Learner:
        """Make a learner in which each network is a trial, even if the method is an ensemble."""
        if self.recipe.style == "learner":
            return self.recipe.cls(self, networks)
        if self.recipe.style == "fitting":
            return SideBySide([Fitter(self, network) for network in networks])
        if (len(networks) == 1 and not self.replayed) or self._one_program:
            return make_trainer(self, networks)
        trainers: list[Any] = [make_trainer(self, [network]) for network in networks]
        return Lanes(trainers) if self.replayed else SideBySide(trainers)

    @property
    def cohort_trials(self) -> int:
        """So many trials train at once: more than one only if they are cheaper together."""
        apart = LANES if self.replayed else 1
        networks = _COHORT_NETWORKS[self.device] if self._one_program else apart
        return max(1, networks // self.recipe.members)

    @property
    def compiled(self) -> bool:
        """A route on a table and a CPU may train in the kernel, whose cost can be foreseen."""
        return self.device == "cpu" and self._batches and not self.obstacle

    @property
    def obstacle(self) -> str:
        """Why a route on a table cannot train in the kernel, at its default settings. It is empty if it can."""
        if not self._batches:
            return ""
        if self.recipe.own_training:
            return f"it has its own {self.recipe.own_training}"
        return _obstacle_at_defaults(self.on("cpu")) if self.recipe.adds_code else ""

    @property
    def mixing(self) -> str:
        """Why the networks of a user's route would be wrong in one cohort. It is empty if they would not."""
        return _mixing(self.on("cpu")) if self._batches and self.recipe.adds_code else ""

    @property
    def replayed(self) -> bool:
        """A GPU replays the steps of our own routes. Those of a user's may not have fixed shapes."""
        is_ours = not (self.recipe.adds_code or self.recipe.own_training)
        return self.device == "cuda" and self.recipe.style == "route" and is_ours

    @property
    def _batches(self) -> bool:
        return self.recipe.style == "route" and self.recipe.cls.batches(self.problem)

    @property
    def _one_program(self) -> bool:
        alone = not self._batches or self.recipe.has_optimiser or self.recipe.has_last_step
        return not (alone or self.compiled or self.obstacle.startswith(MIXED) or self.mixing)


def build_model(recipe: Recipe, problem: Problem, configs: Sequence[Config], seeds: Sequence[int]) -> Model:
    """Build the model of a route, with a network for each configuration, or of one torch module."""
    configs = [recipe.completed(config) for config in configs]
    if recipe.style == "route":
        return recipe.cls(problem, configs, seeds)
    (config,) = configs
    return PlainModule(recipe.cls, problem, config)


def make_model(setup: Setup, networks: Sequence[Network]) -> Model:
    configs = [network.config for network in networks]
    seeds = [network.seed for network in networks]
    with seeded(seeds[0], torch.device(setup.device)):
        return build_model(setup.recipe, setup.method_problem, configs, seeds)


def make_trainer(setup: Setup, networks: Sequence[Network]) -> Trainer:
    """Make one program that trains these networks."""
    model: Any = make_model(setup, networks)
    constants = setup.protocol.optimisation
    is_route = setup.recipe.style == "route"
    if setup.recipe.has_optimiser:
        if is_route:
            model.backbone.grow(model.problem.max_depth - 1)  # it must be given all the weights at once
        own = model.to(setup.device).owner.make_optimizer(dict(networks[0].config))
        return Trainer(model, OwnOptimiser(own, constants), setup, networks)

    rates = [network.config["learning_rate"] for network in networks]
    decays = [network.config.get("weight_decay", 0) for network in networks]
    if setup.replayed:
        packed = PackedAdamW(rates, decays, constants, torch.device("cuda"))
        return ReplayedTrainer(model, packed, setup, networks)
    optimiser = CohortAdamW(rates, decays, constants)
    if not setup.compiled or (setup.recipe.adds_code and _obstacle(setup, networks[0])):
        return Trainer(model, optimiser, setup, networks)
    return CompiledTrainer(model, optimiser, setup, networks, functools.partial(_copies, setup, networks[0]))


def _copies(setup: Setup, network: Network, count: int) -> Method:
    configs, seeds = [setup.recipe.completed(network.config)] * count, [network.seed] * count
    with seeded(network.seed, torch.device("cpu")):
        return setup.recipe.cls.without_weights(setup.method_problem, configs, seeds)


def _obstacle(setup: Setup, network: Network) -> str:
    model = cast(Method, make_model(setup, [network]))
    with seeded(network.seed, torch.device("cpu")):
        return obstacle(model, functools.partial(_copies, setup, network), setup.sizes.batch_size)


@functools.lru_cache(64)
def _obstacle_at_defaults(setup: Setup) -> str:
    try:
        with blaming_method(setup.recipe.name):
            return _obstacle(setup, Network(defaults_of(setup.space()), 0))
    except MethodError:  # an older saved model may not fit today's space; training reports any true error
        return "it cannot be built at its default settings"


@functools.lru_cache(64)
def _mixing(setup: Setup) -> str:
    def cohort(configs: Sequence[Config]) -> Any:
        return make_model(setup, [Network(config, seed) for seed, config in enumerate(configs)])

    try:
        with blaming_method(setup.recipe.name):
            check_cohort(cohort, setup.space())
    except MethodError as error:  # alone it may well work, and training reports any true error
        return str(error).splitlines()[0].removeprefix(f"{setup.recipe.name}: ").rstrip(".")
    return ""
