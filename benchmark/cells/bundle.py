"""One method on a bundle of splits of one data set: a search for each split, then the final models."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from benchmark.cells.final import FinalData, Retraining, TrainWinners, Winner
from benchmark.cells.searches import Searches, best_entry, cohorts, trial_seed
from benchmark.cells.trials import SearchData
from benchmark.data.dataset import Dataset
from benchmark.data.encoder import Encoder
from benchmark.errors import MethodError
from benchmark.execution.driver import Desk
from benchmark.execution.scheduler import Work
from benchmark.presets import Sizes
from benchmark.store.journal import Entry
from benchmark.store.scores import Repeat, Score
from benchmark.store.search_files import SearchStore
from benchmark.training.learner import Rows
from benchmark.training.recipes import Recipe
from benchmark.training.setup import Conditions, Setup
from benchmark.tuners.tuner import Tuner, resolve_tuner
from methods.core.problem import Config, Problem


@dataclass(frozen=True, eq=False)
class Cell:
    """One method on one split, finished but not yet scored. All but the journal is None if every trial failed."""

    split: int
    journal: list[Entry]
    winner: Entry | None = None
    final_steps: int = 0
    encoder: Encoder | None = None
    retrained: Retraining | None = None


@dataclass(frozen=True, eq=False)
class Bundle:
    """Cells that are searched side by side, so that their networks can share cohorts."""

    dataset: Dataset
    splits: tuple[int, ...]
    recipe: Recipe
    sizes: Sizes
    conditions: Conditions
    tuner: Tuner = field(default_factory=resolve_tuner)

    @property
    def repeat(self) -> Repeat:
        return Repeat(self.conditions.seed, self.tuner.name)

    def failed(self, split: int, reason: str = "") -> Score:
        """A cell's row, as it stands until it has scores."""
        return Score(
            self.dataset.name, split, self.recipe.name, "failed", reason=reason, **self.repeat._asdict()
        )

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

    def settled(self, split: int) -> Config | None:
        return self.tuner.settled(self.dataset, split, self.recipe, self.sizes, self.conditions.protocol)

    def setup(self, rows: Rows, encoder: Encoder) -> Setup:
        dataset, sizes, (count, *shape) = self.dataset, self.sizes, rows.inputs.shape
        design = self.conditions.protocol.design
        if (floor := encoder.noise_floor / encoder.target_scale) > design.noise_floor:
            # Rounded down, so that splits can share a cohort. The scoring applies the exact floor.
            design = replace(design, noise_floor=2 ** (math.floor(4 * math.log2(floor)) / 4))
        problem = Problem(
            *(dataset.task, tuple(shape), len(dataset.classes), count, sizes.width, sizes.max_depth),
            *(design, sizes.truncation, encoder.numbers),
        )
        return Setup(self.recipe, problem, sizes, self.conditions, encoder.pixels(dataset.augmentation))

    def search(self, split: int, limit: int | None = None) -> tuple[Setup, SearchData]:
        """With a `limit`, only that many rows to fit on: enough to time a method."""
        rows = self.dataset.splits[split].fit[:limit]
        encoder = self.encoder(rows, among=self.dataset.splits[split].train)
        fit, validation = self.encode(encoder, rows), self.encode(encoder, self.validation_rows(split))
        return self.setup(fit, encoder), SearchData(
            fit, validation, encoder.target_scale, noise_floor=encoder.noise_floor
        )

    def validation_rows(self, split: int) -> np.ndarray:
        rows = self.dataset.splits[split].validation
        return rows[:: math.ceil(len(rows) / self.conditions.protocol.validation.max_rows)]

    def encoder(self, rows: np.ndarray, among: np.ndarray | None = None) -> Encoder:
        return Encoder.fit(self.dataset, rows, self.conditions.protocol.encoding, among)

    def encode(self, encoder: Encoder, rows: np.ndarray) -> Rows:
        return Rows(
            encoder.kept_inputs(self.dataset.inputs[rows]), encoder.targets(self.dataset.targets[rows])
        )


def tune(bundle: Bundle, files: Mapping[int, SearchStore], desk: Desk) -> Work[list[Cell]]:
    """The whole protocol, but for the scoring."""
    setups, data = {}, {}
    for split in bundle.splits:
        setups[split], data[split] = bundle.search(split)
    shared = desk.executor.share(data, key=("search", bundle.dataset.checksum, bundle.splits))
    del data
    settled = {split: bundle.settled(split) for split in bundle.splits}
    journals = yield from Searches(setups, shared, files, desk, bundle.tuner, settled).run()
    return (yield from retrain(bundle, journals, desk))


def retrain(bundle: Bundle, journals: Mapping[int, list[Entry]], desk: Desk) -> Work[list[Cell]]:
    """Train each winner for the number of epochs that validation chose, now over all training rows."""
    dataset = bundle.dataset
    cells, winners, data, setups = {}, [], {}, {}
    for split, journal in journals.items():
        if any(e.validation_crps for e in journal) and any(e.validation_ll is not None for e in journal):
            raise MethodError(
                f"{bundle.recipe.name} has a density in some trials only, so they cannot be compared."
            )
        entry, rows = best_entry(journal), dataset.splits[split]
        if entry is None or entry.best_step is None or entry.merit is None:
            cells[split] = Cell(split, journal)
            continue
        encoder = bundle.encoder(rows.train)
        steps = round(entry.best_step * len(rows.train) / len(rows.fit))
        cells[split] = Cell(split, journal, entry, steps, encoder)
        data[split] = FinalData(
            train=bundle.encode(encoder, rows.train),
            validation=bundle.encode(encoder, bundle.validation_rows(split)),
            target_scale=encoder.target_scale,
            test_inputs=encoder.kept_inputs(dataset.inputs[rows.test]),
            noise_floor=encoder.noise_floor,
        )
        setups[split] = bundle.setup(data[split].train, encoder)
        seed = trial_seed(setups[split], split, *entry.id)
        winners.append(
            Winner(split, entry.config, seed, steps, entry.merit, entry.typical_noise, entry.noise_factor)
        )

    shared = desk.executor.share(data, key=("final", dataset.checksum, tuple(data)))
    winners.sort(key=lambda winner: bundle.recipe.cost(winner.config), reverse=True)
    works = [TrainWinners(setup, tuple(some)) for setup, some in cohorts(winners, lambda w: setups[w.split])]
    for work, results in zip(works, (yield from desk.gather(works, shared, bundle.recipe.name)), strict=True):
        for winner, retrained in zip(work.winners, results, strict=True):
            cells[winner.split] = replace(cells[winner.split], retrained=retrained)
    return list(cells.values())
