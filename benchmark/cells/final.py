"""The final models: each search's winner, retrained on all training rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from analysis.distributions.predictive import Predictive
from benchmark.errors import blaming_method
from benchmark.seeds import derive_seed
from benchmark.training.learner import Network, Rows, State, to_predictive
from benchmark.training.runtime import clock, one_thread, within_memory
from benchmark.training.setup import Setup
from methods.core.model import Structure
from methods.core.problem import Config


@dataclass(frozen=True, eq=False)
class FinalData:
    """All that a final model sees of a split: training rows, those of them that validated, and no test target."""

    train: Rows
    validation: Rows
    target_scale: float
    test_inputs: np.ndarray
    noise_floor: float = 0.0


@dataclass(frozen=True)
class Winner:
    split: int
    config: Config
    seed: int
    steps: int
    merit: float
    typical_noise: float | None
    noise_factor: float | None = None


@dataclass(frozen=True, eq=False)
class FinalModel:
    """Averaged weights, and the factor that gives their noise the size that validation found, with a margin."""

    setup: Setup
    network: Network
    state: State
    noise_factor: float = 1.0

    def on(self, device: str) -> "FinalModel":
        return replace(self, setup=self.setup.on(device))

    def predict(self, inputs: np.ndarray, **options: Any) -> Predictive | None:
        """In standardised units, before the noise factor; None if the result is not finite."""
        with one_thread(), blaming_method(self.setup.recipe.name):
            learner = self.setup.learner([self.network])
            learner.restore([self.state])
            draws = 1 if options.get("mean_weights") else self.setup.sizes.draws
            return to_predictive(learner.predict([inputs], draws, **options)[0])


@dataclass(frozen=True, eq=False)
class Retraining:
    model: FinalModel | None
    """None if every attempt diverged."""
    structure: Structure
    test: Predictive | None
    restarts: int
    seconds: float
    predict_seconds: float = math.nan
    """For all the test rows."""


@dataclass(frozen=True, eq=False)
class _Attempt:
    model: FinalModel | None
    structure: Structure
    merit: float
    """On the validation rows, which are now among its training rows."""


@dataclass(frozen=True, eq=False)
class TrainWinners:
    """Train winners as one cohort, each for its own number of steps.

    Retraining can go astray at a rate that was stable in the search. A final model has seen the validation rows,
    so it should fit them at least as well as the validated model did. One that falls clearly short starts again
    from another seed, and the attempt that fits them best is kept.
    """

    setup: Setup
    winners: tuple[Winner, ...]

    def __call__(self, data: Mapping[int, FinalData]) -> list[Retraining]:
        with blaming_method(self.setup.recipe.name):  # a failed CUDA kernel may surface in `clock`
            return self._retrain(data)

    def _retrain(self, data: Mapping[int, FinalData]) -> list[Retraining]:
        began = clock(self.setup.device)
        attempts: dict[int, list[_Attempt]] = {winner.split: [] for winner in self.winners}
        pending, restarts = list(self.winners), self.setup.protocol.restarts
        for _ in range(restarts.most + 1):
            for winner, state, structure in within_memory(lambda some: self._train(some, data), pending):
                attempts[winner.split].append(self._attempt(winner, state, structure, data[winner.split]))
            astray = [w for w in pending if attempts[w.split][-1].merit < w.merit - restarts.shortfall]
            pending = [replace(winner, seed=derive_seed(winner.seed)) for winner in astray]

        per_step = (clock(self.setup.device) - began) / sum(
            w.steps * len(attempts[w.split]) for w in self.winners
        )
        results = []
        for winner in self.winners:
            tried, inputs = attempts[winner.split], data[winner.split].test_inputs
            best = max(tried, key=lambda attempt: attempt.merit)
            began = clock(self.setup.device)
            test = best.model.predict(inputs) if best.model and len(inputs) else None
            seconds = per_step * winner.steps * len(tried), clock(self.setup.device) - began
            results.append(Retraining(best.model, best.structure, test, len(tried) - 1, *seconds))
        return results

    def _train(
        self, winners: Sequence[Winner], data: Mapping[int, FinalData]
    ) -> list[tuple[Winner, State, Structure]]:
        done = []
        states: list[State] = []
        with one_thread(), blaming_method(self.setup.recipe.name):
            for stop in sorted({winner.steps for winner in winners}):
                learner = self.setup.learner(
                    [Network(w.config, w.seed, data[w.split].train) for w in winners]
                )
                if states:
                    learner.restore(states)
                learner.advance(stop)
                ends = zip(winners, learner.states(final=True), learner.structures(), strict=True)
                done += [end for end in ends if end[0].steps == stop]
                states = [state for w, state in zip(winners, learner.states(), strict=True) if w.steps > stop]
                winners = [winner for winner in winners if winner.steps > stop]
        return done

    def _attempt(self, winner: Winner, state: State, structure: Structure, data: FinalData) -> _Attempt:
        model = FinalModel(self.setup, Network(winner.config, winner.seed), state)
        predictive = model.predict(data.validation.inputs)
        if predictive is None:
            return _Attempt(None, structure, -math.inf)
        if winner.typical_noise:
            noise = predictive.typical_noise
            factor = winner.typical_noise / (noise * data.target_scale) if noise else 1.0
            if self.setup.recipe.kind.keeps_noise_factor:
                factor = winner.noise_factor or 1.0
            margin = 1 + self.setup.protocol.noise.margin / math.sqrt(len(data.validation.targets))
            model, predictive = replace(model, noise_factor=factor * margin), predictive.scale_noise(factor)
        predictive = predictive.floor_noise(data.noise_floor / data.target_scale)
        return _Attempt(
            model, structure, predictive.merit(data.validation.targets) - math.log(data.target_scale)
        )
