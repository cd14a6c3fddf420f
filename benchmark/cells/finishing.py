"""What a worker does of a cell beside its training, so that the driver has only to write."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from benchmark.cells.bundle import Bundle, Cell, tune
from benchmark.cells.scoring import score_cell
from benchmark.data.dataset import Dataset
from benchmark.execution.driver import done_here, quiet_desk
from benchmark.store.journal import Entry
from benchmark.store.scores import Score
from benchmark.store.search_files import SearchMemory
from benchmark.tuners.tuner import Tuner


@dataclass(frozen=True, eq=False)
class Finished:
    score: Score
    prediction: dict[str, np.ndarray] | None
    """On the test rows, as it is stored."""
    journal: list[Entry]
    predict_seconds: float


class Finish:
    """Scores a cell, on the data set that the executor shares. Given only a split, it first makes the whole cell."""

    def __init__(self, bundle: Bundle, split: int, cell: Cell | None = None) -> None:
        shared: Any = None
        tuner = Tuner(bundle.tuner.name) if cell else bundle.tuner  # a user's code stays with the driver
        self._bundle, self._cell = replace(bundle, dataset=shared, splits=(split,), tuner=tuner), cell

    def __call__(self, dataset: Dataset) -> Finished:
        bundle = replace(self._bundle, dataset=dataset)
        cell = self._cell or done_here(tune(bundle, {bundle.splits[0]: SearchMemory()}, quiet_desk()))[0]
        score, predictive = score_cell(bundle, cell)
        seconds = cell.retrained.predict_seconds if cell.retrained else math.nan
        return Finished(score, predictive.arrays() if predictive else None, cell.journal, seconds)
