"""What a study is, and how it is carried out in its folder.

A study has sizes that its preset decides, pieces of work that are each stored when done, and tables.
"""

import json
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar

import pandas as pd
from rich.console import Console

from benchmark.data.image_sets import CLASSES, IMAGE_SETS
from benchmark.errors import InputError, MethodError, whole_number
from benchmark.execution.driver import Load, drive, together
from benchmark.execution.scheduler import Job
from benchmark.execution.workers import find_workers
from benchmark.options import WorkerOptions
from benchmark.presets import Sizes
from benchmark.protocol import PROTOCOL
from benchmark.runs.cell import Trials, resuming, search
from benchmark.store.folder import refuse_other_protocol
from benchmark.store.journal import best_entry
from benchmark.store.manifest import describe_environment
from benchmark.store.study_folder import StudyFolder, StudyManifest
from benchmark.studies import STUDIES
from benchmark.terminal import plain_console, print_table
from benchmark.training.learner import Conditions, Rows
from benchmark.training.recipes import Recipe
from benchmark.training.setup import Setup, make_trainer
from benchmark.training.train import FinalModel, TrialData
from benchmark.training.warm_up import prepare_kernel
from benchmark.tuners.search import resolve_tuner
from methods.bpd import BetaProcessDropout
from methods.core.problem import Problem
from methods.core.registry import palette_index

T = TypeVar("T")
Tables = dict[str, pd.DataFrame]
_PRESETS = ("smoke", "quick", "standard", "paper")


def by_preset(*values: T) -> T:
    """Declare a study's size at `smoke`, `quick`, `standard` and `paper`. The last value given serves the rest."""
    padded = values + values[-1:] * (len(_PRESETS) - len(values))
    return field(metadata=dict(zip(_PRESETS, padded, strict=True)))


class Piece(NamedTuple):
    key: str
    steps: int
    """About how many optimiser steps it takes, by which progress is measured."""
    job: Job[Tables]
    """It is started only if the folder lacks the piece."""
    stage: int = 0
    """It starts when all pieces of earlier stages are done."""


@dataclass(frozen=True)
class Subjects:
    """The options of the studies on images."""

    runs: tuple[Path, ...] = ()
    datasets: tuple[str, ...] = ()
    methods: tuple[str, ...] = ()
    train_images: int | None = None
    repeats: int | None = None

    @property
    def run(self) -> Path | None:
        """Give the run, to a study that takes at most one."""
        if len(self.runs) > 1:
            raise InputError("This study takes its settings from one run; give --run one folder.")
        return self.runs[0] if self.runs else None


@dataclass(init=False)
class Study(ABC):
    """A study's fields are its sizes. They are stored in study.json, and must agree when it is resumed."""

    takes_subjects: ClassVar[bool] = False

    def __init__(self, preset: str, subjects: Subjects, seed: int, folder: StudyFolder) -> None:
        self.preset, self.subjects, self.seed, self.folder = preset, subjects, seed, folder
        self.conditions = Conditions(PROTOCOL, seed)
        self.recipes: Sequence[Recipe] = ()  # the methods, if the user chooses them
        self.cells: Sequence[str] = ()  # and then each 'METHOD on DATASET'
        for size in fields(self):
            setattr(self, size.name, size.metadata.get(preset, size.default))
        self.load()

    @abstractmethod
    def load(self) -> None:
        """Read the data, so that any that is missing is reported before anything is written."""

    @abstractmethod
    def scale(self) -> str:
        """State the sizes in a sentence, for the plan and for every figure."""

    @abstractmethod
    def pieces(self) -> Iterator[Piece]:
        """Give the pieces, the longest first."""

    @abstractmethod
    def summarise(self, tables: Tables) -> pd.DataFrame:
        """Make summary.csv from the pieces' tables, in which those of one name are joined."""

    def finished(self, key: str) -> Tables:
        """Read the tables of a piece that is done."""
        if (tables := self.folder.piece(key)) is None:
            raise InputError(f"The piece {key} has gone from {self.folder.path}; repeat the command.")
        return tables

    def setup(self, recipe: Recipe, rows: Rows, sizes: Sizes) -> Setup:
        """Give the setup of networks that learn these images of ten classes."""
        count, shape = len(rows.inputs), rows.inputs.shape[1:]
        problem = Problem("classification", shape, CLASSES, count, sizes.width, sizes.max_depth)
        return Setup(recipe, problem, sizes, self.conditions)

    def search(self, piece: str, setup: Setup, data: TrialData, key: str) -> Job[dict[str, Any]]:
        """Give a row that says what a piece's search cost and what it found. `key` names its data.

        Where trials start again, a small budget is another experiment, so the winner is of the largest.
        """
        files = self.folder.search_files(piece, 0)
        job = resuming(
            lambda: together([search(Trials(setup, data, files, key=key), resolve_tuner())]), [files]
        )
        (journal,) = yield from job
        scored = [entry for entry in journal if entry.validation_ll is not None]
        top = max((entry.budget for entry in scored), default=0)
        winner = best_entry([entry for entry in scored if setup.continues or entry.budget == top])
        if winner is None:
            raise MethodError(f"All {len(journal)} trials of {setup.recipe.title} diverged.")
        picks = len({entry.id for entry in journal if entry.model_based})
        row = {"trials": len(journal), "model_based": picks, "validation_ll": winner.validation_ll}
        if winner.accuracy is not None:
            row["validation_accuracy"] = winner.accuracy
        return {**row, **winner.config}


def mnist() -> tuple[Rows, Rows]:
    """Read the training images and the test images."""
    train, test = IMAGE_SETS["mnist"].training(), IMAGE_SETS["mnist"].test()
    return Rows(train.images, train.labels), Rows(test.images, test.labels)


def bpd_of(model: FinalModel) -> BetaProcessDropout:
    """Give a final model's module, with the averaged posterior that its structure describes."""
    trainer = make_trainer(model.setup, [model.network])
    trainer.restore([model.state])
    assert isinstance(trainer.model, BetaProcessDropout)
    return trainer.model


def led_by(tables: Tables, **columns: Any) -> Tables:
    """Put these columns, each of one value, at the left of every table."""
    return {name: table.assign(**columns)[[*columns, *table]] for name, table in tables.items()}


def run_study(
    name: str, subjects: Subjects, preset: str, seed: int, out: Path, request: WorkerOptions, dry_run: bool
) -> None:
    """Make the pieces that the folder lacks, then its tables."""
    seed, folder, console = whole_number("The seed", seed, least=0), StudyFolder(out), plain_console()
    refuse_other_protocol(out)
    cls = pkgutil.resolve_name(STUDIES[name])
    if subjects != Subjects() and not cls.takes_subjects:
        options = "--run, --dataset, --method, --train-images or --repeats"
        raise InputError(f"The {name} study takes no {options}; leave them out.")
    study: Study = cls(PROTOCOL.preset(preset).name, subjects, seed, folder)
    with find_workers(request, [path for recipe in study.recipes for path in recipe.helpers()]) as workers:
        study.conditions = Conditions(PROTOCOL, seed, workers.device)
        pieces = list(study.pieces())
        wanted = StudyManifest(
            study=name,
            preset=study.preset,
            seed=seed,
            scale=study.scale(),
            sizes=json.loads(json.dumps(asdict(study))),  # as they read back
            pieces=[piece.key for piece in pieces],
            environments=[describe_environment(workers.hardware)],
            cells=list(study.cells),
            protocol=PROTOCOL.number,
        )
        folder.admit(wanted)
        console.print(f"Study {name}. Preset {study.preset}, seed {seed}. Protocol {PROTOCOL.number}.")
        console.print(f"  {wanted.scale}")
        missing = [piece for piece in pieces if folder.piece(piece.key) is None]
        work = f"{len(missing)} of {len(pieces)}, about {sum(piece.steps for piece in missing):,} steps"
        console.print(f"Pieces to make in {folder.path}: {work} ({workers}).")
        if dry_run:
            return
        if missing and workers.device == "cpu":
            prepare_kernel(console.print)
        with folder.open_for(wanted):
            jobs = {_make(each, folder, console): Load(each.steps, stage=each.stage) for each in missing}
            drive(jobs, workers, console)
            summary = _write_tables(study, pieces)
    console.print()
    rows = summary.itertuples(index=False)
    shown = ([f"{value:.4g}" if isinstance(value, float) else value for value in row] for row in rows)
    print_table(list(summary.columns), shown, console)


def _make(piece: Piece, folder: StudyFolder, console: Console) -> Job[None]:
    if folder.piece(piece.key) is not None:  # another command made it just before this one got the folder
        return
    try:
        tables = yield from piece.job
    except MethodError as error:
        raise MethodError(f"{piece.key} failed; the finished pieces are kept. {error}") from None
    folder.add_piece(piece.key, tables)
    console.print(f"{piece.key}: done")


def _write_tables(study: Study, pieces: Sequence[Piece]) -> pd.DataFrame:
    """Write the pieces' tables of each name as one, with the methods' looks and the summary, and give that."""
    parts: dict[str, list[pd.DataFrame]] = {}
    for piece in pieces:
        for name, table in study.finished(piece.key).items():
            parts.setdefault(name, []).append(table)
    tables = {name: pd.concat(each, ignore_index=True) for name, each in parts.items()}
    if study.recipes:
        looks = [(recipe.name, recipe.title, palette_index(recipe.name)) for recipe in study.recipes]
        tables["methods"] = pd.DataFrame(looks, columns=["method", "title", "colour"])
    tables["summary"] = study.summarise(tables)
    for name, table in tables.items():
        study.folder.write_table(name, table)
    return tables["summary"]
