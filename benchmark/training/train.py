"""The one training task. Cells, folds, studies and the estimate of time all train their networks with it."""

import functools
import math
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from analysis.distributions.predictive import Prediction, Predictive, to_predictive
from benchmark.errors import ContractError, blaming_method
from benchmark.protocol import NoiseFitting
from benchmark.training.learner import Learner, Network, Rows, State
from benchmark.training.runtime import clock, one_thread, within_memory
from benchmark.training.setup import Setup
from methods.core.model import Structure
from methods.core.problem import Config

TrialId = tuple[int, int, int]
"""A configuration's name, as in hpbandster: its bracket, the rung at which it entered, and its number there."""


@dataclass(frozen=True, eq=False)
class TrialData:
    """All that a trial sees of a split. It holds no test target, and in a search no test input either."""

    fit: Rows
    validation: Rows
    target_scale: float = 1.0
    resolution: float = 0.0
    """Of the standardised targets."""
    by_accuracy: bool = False
    """Whether trials are compared by their accuracy, and not their log-likelihood."""
    test_inputs: np.ndarray | None = None


@dataclass(frozen=True)
class Trial:
    """A configuration to train up to a budget of steps. It unpacks as the pair that a tuner asks for."""

    config: Config
    budget: int
    id: TrialId = (0, 0, 0)
    """If a search has trained this one before, it continues."""
    model_based: bool = False
    seed: int = 0
    split: int = 0
    """Which of its task's data it trains on."""
    state: State | None = None
    """Where a promoted trial stopped."""
    judge: Callable[["Trained", TrialData], "Trained"] | None = None
    """Is applied at its end by the worker that trained it, where a method that fits itself is still fitted."""
    to_beat: float = math.inf
    """If its best validation scores above this, that stop gives its `best_state`."""

    def __iter__(self) -> Iterator[Any]:
        return iter((self.config, self.budget))


@dataclass(frozen=True, eq=False)
class FinalModel:
    """Averaged weights, and the factor that gives their noise the size that validation found, with a margin."""

    setup: Setup
    network: Network
    state: State
    noise_factor: float = 1.0

    def on(self, device: str) -> "FinalModel":
        return replace(self, setup=self.setup.on(device))

    def predict(self, inputs: np.ndarray, draws: int | None = None, **options: Any) -> Predictive | None:
        """Predict in standardised units, before the noise factor. None means that the result is not finite."""
        draws = 1 if options.get("mean_weights") else draws or self.setup.sizes.draws
        with one_thread(), blaming_method(self.setup.recipe.name):
            return to_predictive(self.learner().predict([inputs], draws, **options)[0])

    def calibrated(self, rows: Rows) -> "FinalModel":
        """Give a copy on which the method's own `calibrate`, if it has one, has been called with these rows."""
        if not (self.setup.recipe.calibrates and len(rows.targets)):
            return self
        with one_thread(), blaming_method(self.setup.recipe.name):
            (state,) = self.learner().calibrated(rows)
        return replace(self, state=self.state | state)

    def held_out(self, data: TrialData, draws: int) -> list[Predictive]:
        """Predict each of the `validation_parts`, calibrated on the other. It is empty if any is not finite."""
        parts = validation_parts(self.setup, data)
        models = [self.calibrated(part.validation) for part in reversed(parts)] if parts[1:] else [self]
        pairs = zip(models, parts, strict=True)
        found = [model.predict(part.validation.inputs, draws) for model, part in pairs]
        return [] if None in found else cast(list[Predictive], found)

    def learner(self) -> Learner:
        """Build its network afresh."""
        learner = self.setup.learner([self.network])
        learner.restore([self.state])
        return learner


@dataclass(frozen=True, eq=False)
class Trained:
    """What is known of a trial after some steps. Its scores are in the target's original units."""

    step: int
    merit: float = math.nan
    """The validation log-likelihood, or without a density minus the logarithm of the CRPS. NaN is a failure."""
    typical_noise: float | None = None
    """The geometric mean of the fitted noise on the validation inputs; None for classification."""
    accuracy: float | None = None
    """Only where trials are compared by it."""
    has_density: bool = True
    noise_factor: float | None = None
    temperature: float | None = None
    """For classes, the one that suits the validation rows. The merit is without it."""
    seconds: float = 0.0
    """Its share of its cohort's time so far."""
    structure: Structure = Structure(math.nan, math.nan, 0)  # noqa: RUF009
    state: State | None = None
    best_state: State | None = None
    """What a model needs to predict as it did at this stop, before any `calibrate`."""
    model: FinalModel | None = None
    test: Predictive | None = None
    """On the test inputs, in standardised units. None if it is not finite."""
    test_seconds: float = math.nan

    @property
    def score(self) -> float:
        return self.merit if self.accuracy is None else self.accuracy

    @property
    def failed(self) -> bool:
        return math.isnan(self.merit)


@dataclass(frozen=True, eq=False)
class Train:
    """Trains trials as one cohort, and gives for each a `Trained` at every stop up to its budget."""

    setup: Setup
    trials: tuple[Trial, ...]
    stops: tuple[int, ...]
    """Rising steps, among which is every trial's budget."""
    validation_draws: int = 0
    """With any, trials are validated at every stop."""
    test_draws: int = 0
    """With any, trials predict the test inputs at every stop."""
    keeps_models: bool = False
    """Whether every stop gives a model that predicts, and its structure. If not, only the last has a structure."""
    keeps_states: bool = False
    """Whether the last stop gives the state from which a trial can continue."""

    def __call__(self, data: Mapping[int, TrialData]) -> list[list[Trained]]:
        found = within_memory(lambda trials: self._train(trials, data), self.trials)
        with blaming_method(self.setup.recipe.name):
            return [
                [trial.judge(stops[-1], data[trial.split])] if trial.judge else stops
                for trial, stops in zip(self.trials, found, strict=True)
            ]

    def _train(self, trials: Sequence[Trial], data: Mapping[int, TrialData]) -> list[list[Trained]]:
        found: list[list[Trained]] = [[] for _ in trials]
        going = dict(enumerate(trials))
        to_beat = [trial.to_beat for trial in trials]
        learner, seconds = None, 0.0
        with one_thread(), blaming_method(self.setup.recipe.name):
            for stop in self.stops:
                cohort = list(going.values())
                began = clock(self.setup.device)
                learner = learner or self._learner(cohort, data)
                learner.advance(stop)
                trained = self._validated(learner, stop, cohort, data)
                seconds += (clock(self.setup.device) - began) / len(cohort)
                kept = self._kept(learner, stop, cohort, data)
                final_states = functools.cache(functools.partial(learner.states, final=True))
                for i, (place, each, parts) in enumerate(zip(going, trained, kept, strict=True)):
                    if each.score > to_beat[place]:
                        to_beat[place], parts["best_state"] = each.score, final_states()[i]
                        found[place] = [replace(earlier, best_state=None) for earlier in found[place]]
                    found[place].append(replace(each, seconds=seconds, **parts))
                if all(trial.budget <= stop for trial in cohort):
                    break
                if any(trial.budget <= stop for trial in cohort):  # the others go on as a smaller cohort
                    states = zip(going.items(), learner.states(), strict=True)
                    going = {i: replace(t, state=state) for (i, t), state in states if t.budget > stop}
                    learner = None
        return found

    def _learner(self, trials: Sequence[Trial], data: Mapping[int, TrialData]) -> Learner:
        learner = self.setup.learner([Network(t.config, t.seed, data[t.split].fit) for t in trials])
        if states := [trial.state for trial in trials if trial.state is not None]:
            learner.restore(states)
        return learner

    def _validated(
        self, learner: Learner, stop: int, trials: Sequence[Trial], data: Mapping[int, TrialData]
    ) -> list[Trained]:
        setup, draws, given = self.setup, self.validation_draws, [data[trial.split] for trial in trials]
        if not draws:
            return [Trained(stop)] * len(trials)
        if setup.recipe.calibrates:
            models = zip(self._models(learner, trials), given, strict=True)
            return [validate_parts(model.held_out(each, draws), each, stop, setup) for model, each in models]
        pairs = zip(learner.predict([each.validation.inputs for each in given], draws), given, strict=True)
        return [validate(prediction, each, stop, _noise_fitting(setup)) for prediction, each in pairs]

    def _models(self, learner: Learner, trials: Sequence[Trial]) -> list[FinalModel]:
        states = zip(trials, learner.states(final=True), strict=True)
        return [FinalModel(self.setup, Network(trial.config, trial.seed), state) for trial, state in states]

    def _kept(
        self, learner: Learner, stop: int, trials: Sequence[Trial], data: Mapping[int, TrialData]
    ) -> list[dict[str, Any]]:
        """Give each trial's further fields of `Trained`. None is worked out unless it is wanted."""
        fields: dict[str, Sequence[Any]] = {}
        is_last = stop == self.stops[-1]
        if self.keeps_models:
            models = zip(self._models(learner, trials), trials, strict=True)
            fields["model"] = [model.calibrated(data[trial.split].validation) for model, trial in models]
        if self.keeps_models or is_last:
            fields["structure"] = learner.structures()
        if self.keeps_states and is_last:
            fields["state"] = learner.states()
        if self.test_draws:
            inputs = [np.asarray(data[trial.split].test_inputs) for trial in trials]
            fields["test"] = list(map(to_predictive, learner.predict(inputs, self.test_draws)))
        return [{name: values[i] for name, values in fields.items()} for i in range(len(trials))]


def train_unvalidated(
    setup: Setup, trials: Sequence[Trial], rows: Rows, test: Rows | None = None, stops: tuple[int, ...] = ()
) -> list[list[Trained]]:
    """Train trials of one budget on the same rows. At each stop each gives its model, and predicts any test rows."""
    data = TrialData(rows, rows[:0], test_inputs=test.inputs if test else None)
    draws = setup.sizes.draws if test else 0
    task = Train(setup, tuple(trials), stops or (trials[0].budget,), test_draws=draws, keeps_models=True)
    return task({trials[0].split: data})


def check_order(predictive: Predictive) -> None:
    """Refuse a trained model's falling quantiles. An untrained one's may well fall, so validation sorts them."""
    try:
        predictive.check_order()
    except ValueError as error:
        raise ContractError(f"in what predict() gave, {error}") from None


def validate(prediction: Prediction, data: TrialData, step: int, fitting: NoiseFitting) -> Trained:
    """Fit one factor on the noise, if there is any, and then score."""
    predictive, targets = to_predictive(prediction), data.validation.targets
    if predictive is None:
        return Trained(step)
    task = "regression" if targets.dtype.kind == "f" else "classification"
    if predictive.task != task:
        raise ContractError(f"predict() gave {', '.join(predictive.keys)}, which is no prediction for {task}")
    with np.errstate(all="ignore"):  # a network on its way to diverging may overflow
        trust = len(targets) / (len(targets) + fitting.doubt)
        factor = predictive.fit_noise_factor(targets, fitting.limits, data.resolution) ** trust
        predictive = predictive.scale_noise(factor)
        merit = predictive.merit(targets, data.resolution) - math.log(data.target_scale)
        noise = predictive.typical_noise and predictive.typical_noise * data.target_scale
    temperature = predictive.fit_temperature(targets)
    accuracy = float(np.mean(predictive.mean.argmax(1) == targets)) if data.by_accuracy else None
    if not all(map(math.isfinite, (merit, noise or 0, factor))):
        return Trained(step)
    return Trained(step, merit, noise, accuracy, predictive.has_density, factor, temperature)


def validation_parts(setup: Setup, data: TrialData) -> list[TrialData]:
    """Give the validation rows whole, or for a method that calibrates itself, in two halves.

    Each half is scored by a copy of the model that was calibrated on the other, so it gains nothing by remembering
    rows. They are the first and the second half, since neighbours in time or in a group would give each other away.
    """
    half = len(data.validation.targets) // 2
    if not (setup.recipe.calibrates and half):
        return [data]
    return [replace(data, validation=rows) for rows in (data.validation[:half], data.validation[half:])]


def validate_parts(predictions: Sequence[Predictive], data: TrialData, step: int, setup: Setup) -> Trained:
    """`validate` a prediction for each of the `validation_parts`, and give their means. None at all is a failure."""
    pairs = zip(map(Predictive.arrays, predictions), validation_parts(setup, data), strict=False)
    found = [validate(prediction, part, step, _noise_fitting(setup)) for prediction, part in pairs]
    if not found or any(each.failed for each in found):
        return Trained(step)
    scores = ("merit", "typical_noise", "accuracy", "temperature")
    values = {name: [getattr(each, name) for each in found] for name in scores}
    means: dict[str, Any] = {
        name: statistics.fmean(each) for name, each in values.items() if None not in each
    }
    return replace(found[0], **means)


def noise_margin(setup: Setup, data: TrialData) -> float:
    """Give the factor that widens a winner's noise, because its errors on the rows that chose it are too small."""
    return 1 + _noise_fitting(setup).margin / math.sqrt(len(data.validation.targets))


def _noise_fitting(setup: Setup) -> NoiseFitting:
    """A method that gets no noise factor gets no margin either."""
    fitting = setup.protocol.noise
    return fitting if setup.recipe.gets_noise_factor else replace(fitting, limits=(1.0, 1.0), margin=0.0)
