"""The work of a search: train a cohort of trials to a budget, and score them on validation rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from benchmark.errors import blaming_method
from benchmark.protocol import NoiseFitting
from benchmark.training.learner import Network, Prediction, Rows, State, to_predictive
from benchmark.training.runtime import clock, one_thread, within_memory
from benchmark.training.setup import Setup
from methods.core.forms import ContractError
from methods.core.problem import Config


@dataclass(frozen=True, eq=False)
class SearchData:
    """All that a search sees of a split. It holds no test row."""

    fit: Rows
    validation: Rows
    target_scale: float = 1.0
    by_accuracy: bool = False
    """Whether trials are compared by their accuracy, and not their log-likelihood."""
    noise_floor: float = 0.0
    """In the target's own units."""


@dataclass(frozen=True)
class Check:
    """A trial's validation score after some steps, in the target's original units."""

    step: int
    merit: float
    """The log-likelihood, or without a density minus the logarithm of the CRPS."""
    typical_noise: float | None = None
    """The geometric mean of the fitted noise on the validation inputs; None for classification."""
    accuracy: float | None = None
    """Only where trials are compared by it."""
    has_density: bool = True
    noise_factor: float | None = None

    @property
    def score(self) -> float:
        return self.merit if self.accuracy is None else self.accuracy


@dataclass(frozen=True, eq=False)
class Trial:
    split: int
    config: Config
    seed: int
    state: State | None = None
    """Where a promoted trial stopped."""


@dataclass(frozen=True, eq=False)
class Outcome:
    best: Check | None
    """None if no check gave a finite score."""
    depth: float
    seconds: float
    state: State | None


@dataclass(frozen=True, eq=False)
class TrainTrials:
    """Train trials from `start` to `budget` steps as one cohort."""

    setup: Setup
    trials: tuple[Trial, ...]
    start: int
    budget: int

    def __call__(self, data: Mapping[int, SearchData]) -> list[Outcome]:
        return within_memory(lambda trials: self._train(trials, data), self.trials)

    def _train(self, trials: Sequence[Trial], data: Mapping[int, SearchData]) -> list[Outcome]:
        sizes, splits = self.setup.sizes, [data[trial.split] for trial in trials]
        best: list[Check | None] = [None] * len(splits)
        with one_thread(), blaming_method(self.setup.recipe.name):
            began = clock(self.setup.device)
            learner = self.setup.learner([Network(t.config, t.seed, data[t.split].fit) for t in trials])
            if self.start:
                learner.restore([trial.state for trial in trials if trial.state is not None])
            for step in self._stops(len(splits[0].validation.targets)):
                learner.advance(step)
                predictions = learner.predict([s.validation.inputs for s in splits], sizes.validation_draws)
                checks = [
                    validate(p, split, step, self.setup.protocol.noise)
                    for p, split in zip(predictions, splits, strict=True)
                ]
                best = [better(*pair) for pair in zip(best, checks, strict=True)]
            structures = learner.structures()
            may_continue = self.setup.continues and self.budget < sizes.budgets[-1]
            states = learner.states() if may_continue else [None] * len(splits)
            share = (clock(self.setup.device) - began) / len(splits)
        return [
            Outcome(b, s.depth, share, state) for b, s, state in zip(best, structures, states, strict=True)
        ]

    def _stops(self, validation_rows: int) -> list[int]:
        """The steps at which to validate, spaced evenly in log time. A method may only forgo the early ones."""
        if not self.setup.continues:
            return [self.budget]
        sizes, validation = self.setup.sizes, self.setup.protocol.validation
        training = 3 * (self.budget - self.start) * sizes.batch_size  # a backward pass costs two forward ones
        affordable = int(validation.cost_share * training / (validation_rows * sizes.validation_draws))
        checks = min(max(affordable, 1), validation.max_checks)
        stops = np.geomspace(self.start or self.budget * validation.earliest, self.budget, checks + 1)[1:]
        first = min(max(self.start + 1, self.setup.recipe.settling_steps), self.budget)
        return sorted({max(first, round(stop)) for stop in stops.tolist()})


def validate(prediction: Prediction, split: SearchData, step: int, fitting: NoiseFitting) -> Check | None:
    """Fit one factor on the noise, if there is any, and then score."""
    predictive, targets = to_predictive(prediction), split.validation.targets
    if predictive is None:
        return None
    if predictive.task != (task := "regression" if targets.dtype.kind == "f" else "classification"):
        raise ContractError(f"predict() gave {', '.join(predictive.keys)}, which is no prediction for {task}")
    with np.errstate(all="ignore"):  # a network on its way to diverging may overflow
        trust, floor = len(targets) / (len(targets) + fitting.doubt), split.noise_floor / split.target_scale
        factor = predictive.fit_noise_factor(targets, fitting.limits) ** trust
        if floor and predictive.has_density:  # spikes on tied targets would pull the factor to 0
            factor = max(factor, min(1, floor / (predictive.typical_noise or floor)))
        predictive = predictive.scale_noise(factor).floor_noise(floor)
        merit = predictive.merit(targets) - math.log(split.target_scale)
        noise = predictive.typical_noise and predictive.typical_noise * split.target_scale
    accuracy = float(np.mean(predictive.mean.argmax(1) == targets)) if split.by_accuracy else None
    if not all(map(math.isfinite, (merit, noise or 0, factor))):
        return None
    return Check(step, merit, noise, accuracy, predictive.has_density, factor)


def better(earlier: Check | None, later: Check | None) -> Check | None:
    return max(filter(None, (earlier, later)), key=lambda check: check.score, default=None)
