"""The final models: each search's winner, retrained on all training rows."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from analysis.mixtures import GaussianMixture, Mixture
from benchmark.errors import blaming_method
from benchmark.seeds import derive_seed
from benchmark.training.learner import Network, Rows, State
from benchmark.training.runtime import one_thread
from benchmark.training.setup import Setup, to_mixture
from methods.model import Structure
from methods.problem import Config

MAX_RESTARTS = 2


@dataclass(frozen=True, eq=False)
class FinalData:
    """All that a final model sees of a split: training rows, whose last ones validated, and no test target."""

    train: Rows
    validation_rows: int
    target_scale: float
    test_inputs: np.ndarray


@dataclass(frozen=True)
class Winner:
    split: int
    config: Config
    seed: int
    steps: int
    noise_rms: float | None


@dataclass(frozen=True, eq=False)
class FinalModel:
    """Averaged weights, and the factor that gives their noise the size that validation found."""

    setup: Setup
    network: Network
    state: State
    noise_factor: float = 1.0

    def predict(self, inputs: np.ndarray) -> Mixture | None:
        """In standardised units, before the noise factor; None if the result is not finite."""
        with one_thread(), blaming_method(self.setup.recipe.name):
            learner = self.setup.learner([self.network])
            learner.restore([self.state])
            return to_mixture(learner.predict([inputs], self.setup.sizes.draws)[0])


@dataclass(frozen=True, eq=False)
class Retrained:
    model: FinalModel | None
    """None if every attempt diverged."""
    structure: Structure
    test: Mixture | None
    restarts: int
    seconds: float


@dataclass(frozen=True, eq=False)
class TrainWinners:
    """Train winners as one cohort, each for its own number of steps.

    One whose predictions on its own training rows are not finite starts again from another seed.
    """

    setup: Setup
    winners: tuple[Winner, ...]

    def __call__(self, data: Mapping[int, FinalData]) -> list[Retrained]:
        began = time.perf_counter()
        results: dict[int, Retrained] = {}
        pending = list(self.winners)
        for restarts in range(MAX_RESTARTS + 1):
            for winner, state, structure in self._train(pending, data):
                model = self._calibrated(winner, state, data[winner.split])
                inputs = data[winner.split].test_inputs
                test = model.predict(inputs) if model and len(inputs) else None
                results[winner.split] = Retrained(model, structure, test, restarts, 0.0)
            pending = [replace(w, seed=derive_seed(w.seed)) for w in pending if not results[w.split].model]
        per_step = (time.perf_counter() - began) / sum(winner.steps for winner in self.winners)
        return [replace(results[winner.split], seconds=per_step * winner.steps) for winner in self.winners]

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

    def _calibrated(self, winner: Winner, state: State, data: FinalData) -> FinalModel | None:
        model = FinalModel(self.setup, Network(winner.config, winner.seed), state)
        mixture = model.predict(data.train.inputs[-data.validation_rows :])
        if isinstance(mixture, GaussianMixture) and winner.noise_rms is not None:
            return replace(model, noise_factor=winner.noise_rms / (mixture.noise_rms * data.target_scale))
        return None if mixture is None else model
