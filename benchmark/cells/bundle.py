"""One method on a bundle of splits of one data set: a search for each split, then the final models."""

import functools
import math
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from benchmark.cells.final import FinalData, Retraining, TrainWinners, Winner
from benchmark.cells.searches import best_entry, cohorts, run_searches, trial_seed
from benchmark.cells.trials import SearchData
from benchmark.datasets.dataset import Dataset
from benchmark.execution.executor import Executor, WorkItem
from benchmark.features.encoder import Encoder
from benchmark.learners.learner import Rows
from benchmark.learners.recipes import Recipe
from benchmark.learners.setup import Setup
from benchmark.presets import Sizes
from benchmark.store.journal import Entry
from benchmark.store.search_files import SearchFiles
from methods.problem import Config, Problem

MAX_VALIDATION_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class Cell:
    """A finished cell, not yet scored. All but the journal is None if every trial failed."""

    split: int
    journal: list[Entry]
    winner: Entry | None = None
    final_steps: int = 0
    encoder: Encoder | None = None
    retrained: Retraining | None = None


@dataclass(frozen=True, eq=False)
class Bundle:
    """Cells whose networks share cohorts. What a cohort holds follows from these fields alone."""

    dataset: Dataset
    splits: tuple[int, ...]
    recipe: Recipe
    sizes: Sizes
    seed: int
    device: str
    bf16: bool = False
    given: Mapping[int, Config] | None = None
    """By split, the settings that take the place of a search's picks."""

    @property
    def search_steps(self) -> int:
        """Summed over all its networks."""
        return len(self.splits) * self.recipe.members * self.sizes.search_steps

    @property
    def steps(self) -> int:
        """With those of its final models."""
        return self.recipe.members * sum(trials * steps for trials, steps in self.waves())

    def waves(self) -> list[tuple[int, int]]:
        """The trials and steps of its searches, and then of its final models, taken to have the top budget."""
        waves = (*self.sizes.waves(), (1, self.sizes.budgets[-1]))
        return [(len(self.splits) * count, steps) for count, steps in waves]

    def setup(self, rows: Rows, encoder: Encoder) -> Setup:
        dataset, sizes, shape = self.dataset, self.sizes, rows.inputs.shape
        problem = Problem(
            dataset.task, shape[1:], len(dataset.classes), shape[0], sizes.width, sizes.max_depth
        )
        return Setup(
            self.recipe, problem, sizes, self.device, self.bf16, encoder.pixels(dataset.augmentation)
        )

    def search(self, split: int, limit: int | None = None) -> tuple[Setup, SearchData]:
        """With a `limit`, only that many rows to fit on: enough to time a method."""
        rows = self.dataset.splits[split].fit[:limit]
        encoder = Encoder.fit(self.dataset, rows)
        fit, validation = self.encode(encoder, rows), self.encode(encoder, self.validation_rows(split))
        return self.setup(fit, encoder), SearchData(fit, validation, encoder.target_scale)

    def validation_rows(self, split: int) -> np.ndarray:
        """All of them, or of a very large table an evenly spaced sample: scoring them would dwarf the training."""
        rows = self.dataset.splits[split].validation
        return rows[:: math.ceil(len(rows) / MAX_VALIDATION_ROWS)]

    def encode(self, encoder: Encoder, rows: np.ndarray) -> Rows:
        return Rows(encoder.inputs(self.dataset.inputs[rows]), encoder.targets(self.dataset.targets[rows]))


def tune(
    bundle: Bundle,
    files: Mapping[int, SearchFiles],
    executor: Executor,
    on_steps: Callable[[int, bool], None],
) -> Generator[list[WorkItem], None, list[Cell]]:
    """Yields the tasks of the whole protocol. `on_steps` hears of `bundle.steps` in all, and whether they were new."""
    setups, data = {}, {}
    for split in bundle.splits:
        setups[split], data[split] = bundle.search(split)
    shared = executor.share(data, key=("search", bundle.dataset.checksum, bundle.splits))
    del data
    journals = yield from run_searches(setups, shared, bundle.seed, files, on_steps, bundle.given)
    cells = yield from _retrain(bundle, journals, executor)
    on_steps(bundle.steps - bundle.search_steps, True)
    return cells


def _retrain(
    bundle: Bundle, journals: Mapping[int, list[Entry]], executor: Executor
) -> Generator[list[WorkItem], None, list[Cell]]:
    """Train each winner for the number of epochs that validation chose, now over all training rows."""
    dataset = bundle.dataset
    cells, winners, data, setups = {}, [], {}, {}
    for split, journal in journals.items():
        entry, rows = best_entry(journal), dataset.splits[split]
        if entry is None or entry.best_step is None or entry.validation_ll is None:
            cells[split] = Cell(split, journal)
            continue
        encoder = Encoder.fit(dataset, rows.train)
        steps = round(entry.best_step * len(rows.train) / len(rows.fit))
        cells[split] = Cell(split, journal, entry, steps, encoder)
        winners.append(
            Winner(
                split,
                entry.config,
                trial_seed(bundle.seed, bundle.recipe, split, *entry.id),
                steps,
                entry.validation_ll,
                entry.typical_noise,
            )
        )
        data[split] = FinalData(
            train=bundle.encode(encoder, rows.train),
            validation=bundle.encode(encoder, bundle.validation_rows(split)),
            target_scale=encoder.target_scale,
            test_inputs=encoder.inputs(dataset.inputs[rows.test]),
        )
        setups[split] = bundle.setup(data[split].train, encoder)

    def record(cohort: Sequence[Winner], results: Sequence[Retraining]) -> None:
        for winner, retrained in zip(cohort, results, strict=True):
            cells[winner.split] = replace(cells[winner.split], retrained=retrained)

    shared = executor.share(data, key=("final", dataset.checksum, tuple(data)))
    winners.sort(key=lambda winner: bundle.recipe.cost(winner.config), reverse=True)
    yield [
        WorkItem(
            TrainWinners(setup, tuple(cohort)), shared, functools.partial(record, cohort), bundle.recipe.name
        )
        for setup, cohort in cohorts(winners, lambda winner: setups[winner.split])
    ]
    return list(cells.values())
