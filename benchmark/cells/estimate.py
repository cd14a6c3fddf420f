"""How long bundles will take, from a few timed steps of each method on this machine."""

import copy
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import torch

from benchmark.cells.bundle import Bundle
from benchmark.errors import MethodError, blaming_method
from benchmark.execution.executor import attempt
from benchmark.training.learner import Network
from benchmark.training.recipes import plain_values
from benchmark.training.runtime import clock, one_thread
from methods.core.problem import Config

_PROBE_ROWS = 2000
_PROBE_TRIALS = 16
_OVERHEAD = 1.25  # validation, proposals and storage, and the best trials being deeper than most


@dataclass(frozen=True)
class _StepCost:
    """A cohort's step takes `fixed` seconds, and `each` more for every trial in it."""

    fixed: float
    each: float
    cohort_trials: int = 1
    compiled: bool = False

    def cohorts(self, trials: int) -> int:
        return math.ceil(trials / self.cohort_trials)

    def of(self, trials: int) -> float:
        return self.cohorts(trials) * self.fixed + trials * self.each


@dataclass(frozen=True)
class Estimate:
    seconds: float
    """On one worker."""
    least: float
    """On any number of workers: waves follow each other, and a cohort is not divided."""
    compiled: bool = False
    """Whether it trains in the compiled code, so that these seconds can be relied on."""

    def __mul__(self, share: float) -> "Estimate":
        return Estimate(share * self.seconds, share * self.least, self.compiled)


def wall_seconds(estimates: Collection[Estimate], workers: int) -> float:
    return max(sum(each.seconds for each in estimates) / workers, *(each.least for each in estimates))


def estimate_bundles(bundles: Sequence[Bundle], timeout: float | None = None) -> dict[Bundle, Estimate]:
    costs: dict[tuple[str, int, int, int], _StepCost] = {}
    estimates, ends = {}, {}
    for bundle in bundles:
        sizes, dataset = bundle.sizes, bundle.dataset
        if dataset not in ends:
            features = bundle.encoder(dataset.splits[0].fit[:_PROBE_ROWS]).input_shape
            ends[dataset] = math.prod(features) + len(dataset.classes)
        # Up to a layer's width, the number of features and classes hardly matters.
        key = (bundle.recipe.name, sizes.width, sizes.batch_size, ends[dataset] // sizes.width)
        if key not in costs:
            cost = attempt(_step_cost, bundle, timeout)
            broken = isinstance(cost, MethodError)  # it will stop at once, and say why
            costs[key] = _StepCost(0, 1e-9) if broken else cost
        waves = [
            (costs[key].of(trials) * steps, costs[key].cohorts(trials)) for trials, steps in bundle.waves()
        ]
        least = sum(seconds / cohorts for seconds, cohorts in waves)
        estimates[bundle] = (
            Estimate(sum(seconds for seconds, _ in waves), least, costs[key].compiled) * _OVERHEAD
        )
    torch.cuda.empty_cache()  # the workers need the GPU's memory, and the driver does not
    return estimates


def probe_device(device: str) -> str:
    """The driver of a cluster of GPUs may have none itself."""
    return device if torch.cuda.is_available() else "cpu"


def _step_cost(bundle: Bundle) -> _StepCost:
    """From a cohort of random configurations, and from its middle one alone."""
    setup, data = bundle.search(0, limit=_PROBE_ROWS)
    setup, rows = setup.on(probe_device(setup.device)), data.fit
    compiled = bundle.recipe.kind.compiled(setup) and setup.device == bundle.conditions.device
    images = bool(bundle.dataset.schema.image_shape)
    warm_up, timed = (1, 2) if images else (3, 12)  # steps
    if compiled or setup.device == "cuda":  # steps are quick there, but each call has a cost
        timed = 150
    space = copy.deepcopy(setup.space())
    space.seed(0)
    configs: list[Config] = [dict(space.sample_configuration()) for _ in range(_PROBE_TRIALS)]
    configs.sort(key=bundle.recipe.cost, reverse=True)

    def seconds(chosen: Sequence[Config]) -> float:
        with one_thread(), blaming_method(bundle.recipe.name):
            learner = setup.learner([Network(config, seed, rows) for seed, config in enumerate(chosen)])
            learner.advance(warm_up)
            began = clock(setup.device)
            learner.advance(warm_up + timed)
            return (clock(setup.device) - began) / timed

    if not setup.continues:  # each trial is a whole fit, whose time may grow in any way: this is a guess
        effort, rows_share = bundle.sizes.budgets[0], len(rows.targets) / len(bundle.dataset.splits[0].fit)
        with one_thread(), blaming_method(bundle.recipe.name):
            for _ in range(2):  # the first may import a library
                began = clock(setup.device)
                setup.learner([Network(plain_values(space.get_default_configuration()), 0, rows)]).advance(
                    effort
                )
        return _StepCost(0, (clock(setup.device) - began + 1e-6) / effort / rows_share**0.5)
    if setup.cohort_trials == 1:
        few = [settled] if (settled := bundle.settled(bundle.splits[0])) else configs[2::6]
        return _StepCost(0, seconds(few) / len(few), compiled=compiled)
    cohort = configs[2::6] if images else configs
    alone, together = seconds([configs[_PROBE_TRIALS // 2]]), seconds(cohort)
    each = max(together - alone, 0) / (len(cohort) - 1)
    return _StepCost(max(alone - each, 0), each, setup.cohort_trials)
