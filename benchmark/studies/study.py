"""What a study is: pieces of work, each stored when it is done, and tables made from them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from benchmark.data.image_sets import CLASSES, IMAGE_SETS
from benchmark.errors import MethodError
from benchmark.execution.driver import together
from benchmark.execution.scheduler import Job
from benchmark.presets import Sizes
from benchmark.runs.cell import Trials, resuming, search
from benchmark.store.journal import Entry, SearchFiles, best_entry
from benchmark.training.learner import Conditions, Rows
from benchmark.training.recipes import Recipe
from benchmark.training.setup import Setup, make_trainer
from benchmark.training.train import FinalModel, TrialData
from benchmark.tuners.tuner import resolve_tuner
from methods.bpd import BetaProcessDropout
from methods.core.problem import Problem
from methods.core.registry import palette_index

Tables = dict[str, pd.DataFrame]


@dataclass(frozen=True)
class PieceContext:
    """What a piece is made with."""

    conditions: Conditions
    files: Callable[[int], SearchFiles]
    """Of the piece's search on a split."""
    finished: Callable[[str], Tables]
    """The tables of a piece of an earlier stage."""

    @property
    def seed(self) -> int:
        return self.conditions.seed

    def setup(self, recipe: Recipe, rows: Rows, sizes: Sizes) -> Setup:
        """For networks that learn these digits."""
        (count, *shape), design = rows.inputs.shape, self.conditions.protocol.design
        problem = Problem(
            "classification", tuple(shape), CLASSES, count, sizes.width, sizes.max_depth, design
        )
        return Setup(recipe, problem, sizes, self.conditions)

    def search(self, setup: Setup, data: TrialData, key: str) -> Job[tuple[Entry, list[Entry]]]:
        """Give the winner and the journal of one search. `key` names its data.

        Where trials start again, a small budget is another experiment, so the winner is of the largest.
        """
        files = self.files(0)
        (journal,) = yield from resuming(
            lambda: together([search(Trials(setup, data, files, key=key), resolve_tuner())]), [files]
        )
        scored = [entry for entry in journal if entry.validation_ll is not None]
        top = max((entry.budget for entry in scored), default=0)
        winner = best_entry([entry for entry in scored if setup.continues or entry.budget == top])
        if winner is None:
            raise MethodError(f"All {len(journal)} trials of {setup.recipe.title} diverged.")
        return winner, journal


@dataclass(frozen=True, eq=False)
class Piece:
    key: str
    steps: int
    """About how many optimiser steps it takes, by which progress is measured."""
    make: Callable[[PieceContext], Job[Tables]]
    stage: int = 0
    """It starts when all pieces of earlier stages are done."""


@dataclass(frozen=True)
class Subjects:
    """The options of the studies on images."""

    run: Path | None = None
    datasets: tuple[str, ...] = ()
    methods: tuple[str, ...] = ()
    train_images: int | None = None


class Study(ABC):
    sizes: Any
    """A dataclass of all that its preset decides."""
    recipes: Sequence[Recipe] = ()
    """The methods, if the user chooses them."""
    cells: Sequence[str] = ()
    """Then also which method meets which data set, each as 'METHOD on DATASET'."""
    takes_subjects: ClassVar[bool] = False
    """Whether `__init__` takes `Subjects` after the preset."""

    @abstractmethod
    def __init__(self, preset: str) -> None:
        """Read the data too, so that missing data is reported before anything is written."""

    @property
    @abstractmethod
    def scale(self) -> str:
        """Its sizes in a sentence, for the plan and for every figure."""

    @abstractmethod
    def pieces(self) -> list[Piece]: ...

    @abstractmethod
    def summarise(self, tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
        """summary.csv, from the pieces' tables of each name joined together."""


def mnist() -> tuple[Rows, Rows]:
    """The training images and the test images."""
    train, test = IMAGE_SETS["mnist"].training(), IMAGE_SETS["mnist"].test()
    return Rows(train.images, train.labels), Rows(test.images, test.labels)


def bpd_of(model: FinalModel) -> BetaProcessDropout:
    """Give a final model's module, with the averaged posterior that its structure describes."""
    trainer = make_trainer(model.setup, [model.network])
    trainer.restore([model.state])
    assert isinstance(trainer.model, BetaProcessDropout)
    return trainer.model


def method_table(recipes: Sequence[Recipe]) -> pd.DataFrame:
    """How figures name and colour the methods."""
    return pd.DataFrame(
        [{"method": r.name, "title": r.title, "colour": palette_index(r.name)} for r in recipes]
    )


def search_record(winner: Entry, journal: Sequence[Entry]) -> dict[str, Any]:
    """A row that says what a search found and what it cost."""
    return {
        "trials": len(journal),
        "model_based": len({entry.id for entry in journal if entry.model_based}),
        "validation_ll": winner.validation_ll,
        **({} if winner.accuracy is None else {"validation_accuracy": winner.accuracy}),
        **winner.config,
    }
