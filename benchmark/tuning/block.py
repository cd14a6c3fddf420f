"""One method on a block of splits of one data set: a search for each split, then the final models."""

import functools
import math
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from benchmark.data.dataset import Dataset
from benchmark.data.encoding import Encoder
from benchmark.execution.executor import Executor, Task
from benchmark.presets import Sizes
from benchmark.recipes import Recipe
from benchmark.store.journal import Entry
from benchmark.store.search_files import SearchFiles
from benchmark.training.learner import Rows
from benchmark.training.setup import Setup
from benchmark.tuning.final import FinalData, Retrained, TrainWinners, Winner
from benchmark.tuning.searches import best_entry, cohorts, run_searches, trial_seed
from benchmark.tuning.trials import SearchData
from methods.problem import Config, Problem

MAX_VALIDATION_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class Tuned:
    """A finished cell, not yet scored. All but the journal is None if every trial failed."""

    split: int
    journal: list[Entry]
    winner: Entry | None = None
    final_steps: int = 0
    encoder: Encoder | None = None
    retrained: Retrained | None = None


@dataclass(frozen=True, eq=False)
class Block:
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
    block: Block, files: Mapping[int, SearchFiles], executor: Executor, on_steps: Callable[[int, bool], None]
) -> Generator[list[Task], None, list[Tuned]]:
    """Yields the tasks of the whole protocol. `on_steps` hears of `block.steps` in all, and whether they were new."""
    setups, data = {}, {}
    for split in block.splits:
        setups[split], data[split] = block.search(split)
    shared = executor.share(data, key=("search", block.dataset.checksum, block.splits))
    del data
    journals = yield from run_searches(setups, shared, block.seed, files, on_steps, block.given)
    cells = yield from _retrain(block, journals, executor)
    on_steps(block.steps - block.search_steps, True)
    return cells


def _retrain(
    block: Block, journals: Mapping[int, list[Entry]], executor: Executor
) -> Generator[list[Task], None, list[Tuned]]:
    """Train each winner for the number of epochs that validation chose, now over all training rows."""
    dataset = block.dataset
    cells, winners, data, setups = {}, [], {}, {}
    for split, journal in journals.items():
        entry, rows = best_entry(journal), dataset.splits[split]
        if entry is None or entry.best_step is None or entry.validation_ll is None:
            cells[split] = Tuned(split, journal)
            continue
        encoder = Encoder.fit(dataset, rows.train)
        steps = round(entry.best_step * len(rows.train) / len(rows.fit))
        cells[split] = Tuned(split, journal, entry, steps, encoder)
        winners.append(
            Winner(
                split,
                entry.config,
                trial_seed(block.seed, block.recipe, split, *entry.id),
                steps,
                entry.validation_ll,
                entry.typical_noise,
            )
        )
        data[split] = FinalData(
            train=block.encode(encoder, rows.train),
            validation=block.encode(encoder, block.validation_rows(split)),
            target_scale=encoder.target_scale,
            test_inputs=encoder.inputs(dataset.inputs[rows.test]),
        )
        setups[split] = block.setup(data[split].train, encoder)

    def record(cohort: Sequence[Winner], results: Sequence[Retrained]) -> None:
        for winner, retrained in zip(cohort, results, strict=True):
            cells[winner.split] = replace(cells[winner.split], retrained=retrained)

    shared = executor.share(data, key=("final", dataset.checksum, tuple(data)))
    winners.sort(key=lambda winner: block.recipe.cost(winner.config), reverse=True)
    yield [
        Task(TrainWinners(setup, tuple(cohort)), shared, functools.partial(record, cohort), block.recipe.name)
        for setup, cohort in cohorts(winners, lambda winner: setups[winner.split])
    ]
    return list(cells.values())
