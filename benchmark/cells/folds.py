"""The work of cross-fitting: train the winner on folds, and keep what each network makes of the rows it never saw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from benchmark.cells.final import FinalModel
from benchmark.cells.trials import Check, SearchData, Trial, validate
from benchmark.errors import blaming_method
from benchmark.training.learner import Network
from benchmark.training.runtime import one_thread, within_memory
from benchmark.training.setup import Setup
from methods.core.model import Structure


@dataclass(frozen=True, eq=False)
class Snapshot:
    """One network after some steps."""

    model: FinalModel
    structure: Structure
    check: Check | None
    """On its validation rows; None if it has diverged."""


@dataclass(frozen=True, eq=False)
class TrainFolds:
    """Train networks as one cohort, each on the fold that its trial names, with a snapshot at each stop."""

    setup: Setup
    trials: tuple[Trial, ...]
    stops: tuple[int, ...]

    def __call__(self, data: Mapping[int, SearchData]) -> list[list[Snapshot]]:
        return within_memory(lambda trials: self._train(trials, data), self.trials)

    def _train(self, trials: Sequence[Trial], data: Mapping[int, SearchData]) -> list[list[Snapshot]]:
        setup, folds, taken = self.setup, [data[trial.split] for trial in trials], []
        with one_thread(), blaming_method(setup.recipe.name):
            learner = setup.learner([Network(t.config, t.seed, data[t.split].fit) for t in trials])
            for step in self.stops:
                learner.advance(step)
                predictions = learner.predict([fold.validation.inputs for fold in folds], setup.sizes.draws)
                parts = zip(
                    trials, learner.states(final=True), learner.structures(), predictions, folds, strict=True
                )
                taken.append(
                    [
                        Snapshot(
                            FinalModel(setup, Network(trial.config, trial.seed), state),
                            structure,
                            validate(prediction, fold, step, setup.protocol.noise),
                        )
                        for trial, state, structure, prediction, fold in parts
                    ]
                )
        return [list(each) for each in zip(*taken, strict=True)]
