"""What a study is: pieces of work, each stored when it is done, and tables made from them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from benchmark.cells.searches import Searches, best_entry
from benchmark.data.image_sets import CLASSES, IMAGE_SETS
from benchmark.errors import MethodError
from benchmark.execution.driver import Desk
from benchmark.execution.scheduler import Work
from benchmark.presets import Sizes
from benchmark.store.journal import Entry
from benchmark.store.search_files import SearchFiles
from benchmark.training.learner import Rows
from benchmark.training.recipes import Recipe, palette_index
from benchmark.training.setup import Conditions, Setup
from methods.core.problem import Problem

Tables = dict[str, pd.DataFrame]
Making = Work[Tables]


@dataclass(frozen=True)
class Bench:
    """What a piece is made with."""

    desk: Desk
    conditions: Conditions
    files: Callable[[int], SearchFiles]
    """Of the piece's search on a split."""
    finished: Callable[[str], Tables]
    """The tables of a piece of an earlier stage."""

    @property
    def seed(self) -> int:
        return self.conditions.seed

    def share(self, data: Any, key: Hashable = None) -> Any:
        return self.desk.executor.share(data, key)

    def gather(self, works: Sequence[Callable[[Any], Any]], data: Any) -> Work[list[Any]]:
        return self.desk.gather(works, data, "the study")

    def setup(self, recipe: Recipe, rows: Rows, sizes: Sizes) -> Setup:
        """For networks that learn these digits."""
        (count, *shape), design = rows.inputs.shape, self.conditions.protocol.design
        problem = Problem(
            "classification", tuple(shape), CLASSES, count, sizes.width, sizes.max_depth, design
        )
        return Setup(recipe, problem, sizes, self.conditions)

    def search(self, setup: Setup, data: Any) -> Work[tuple[Entry, list[Entry]]]:
        """The winner and the journal of one search, on shared `{0: SearchData}`.

        Where trials start again, a small budget is another experiment, so the winner is of the largest.
        """
        journals = yield from Searches({0: setup}, data, {0: self.files(0)}, self.desk).run()
        scored = [entry for entry in journals[0] if entry.validation_ll is not None]
        top = max((entry.budget for entry in scored), default=0)
        winner = best_entry([entry for entry in scored if setup.continues or entry.budget == top])
        if winner is None:
            raise MethodError(f"All {len(journals[0])} trials of {setup.recipe.title} diverged.")
        return winner, journals[0]


@dataclass(frozen=True, eq=False)
class Piece:
    key: str
    steps: int
    """About how many optimiser steps it takes, by which progress is measured."""
    make: Callable[[Bench], Making]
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
