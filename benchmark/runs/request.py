"""Checks what a user asked for, and turns it into a plan."""

import math
import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from benchmark.datasets import catalog
from benchmark.datasets.dataset import Dataset, Task
from benchmark.datasets.image_sets import IMAGE_SETS
from benchmark.errors import InputError, whole_number
from benchmark.learners.resolving import Given, refuse_task
from benchmark.learners.setup import Conditions
from benchmark.presets import Preset
from benchmark.protocols import Protocol
from benchmark.reading.options import ReadOptions
from benchmark.reading.user import dataset_name, load_file
from benchmark.runs.plan import Plan
from benchmark.runs.vetting import vetted
from benchmark.store.names import folder_name
from benchmark.tuners import DEFAULT_TUNER
from benchmark.tuners.tuner import resolve_tuner
from benchmark.tuners.winners import Winners

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame
"""A built-in data set's name, a path, or a data frame."""


@dataclass(frozen=True)
class FileRequest:
    """How to read and split a user's file."""

    target: str | None = None
    task: Task | None = None
    group: str | None = None
    time: str | None = None
    options: ReadOptions = field(default_factory=ReadOptions)


@dataclass(frozen=True)
class Request:
    """The options of `run` that decide which cells are made, and how."""

    methods: Sequence[Given] | None
    """None where only the data is wanted."""
    suite: str | None = None
    datasets: Sequence[Source] = ()
    files: FileRequest = field(default_factory=FileRequest)
    preset: str = "quick"
    splits: int | None = None
    seed: int = 0
    tuner: str = DEFAULT_TUNER
    settings_from: Path | None = None
    train_images: int | None = None
    bf16: bool = False
    timeout: float | None = None

    @property
    def name(self) -> str:
        """For its folder, if none is given."""
        first, *others = self._sources()
        subject = "mixed" if others else folder_name(first if isinstance(first, str) else dataset_name(first))
        tuner = "winners" if self.settings_from else self.tuner
        parts = (
            self.suite or subject,
            self.preset,
            tuner != DEFAULT_TUNER and tuner,
            self.seed and f"seed{self.seed}",
        )
        return "-".join(str(part) for part in parts if part)

    def plan(self, protocol: Protocol) -> Plan:
        preset, tuner = protocol.preset(self.preset).on_images(self.train_images), resolve_tuner(self.tuner)
        if self.settings_from:
            if self.tuner != DEFAULT_TUNER:
                raise InputError("--settings-from takes the place of a tuner; leave out one of the two.")
            tuner = Winners(self.settings_from)
        count = (
            preset.splits
            if self.splits is None
            else whole_number("The number of splits", self.splits, least=1)
        )
        seed, _ = whole_number("The seed", self.seed, least=0), self._sources()
        recipes = () if self.methods is None else vetted(self.methods, protocol, preset, self.timeout)
        loaded = self.load(protocol, preset, count)
        for recipe in recipes:
            if not any(dataset.task in recipe.tasks for dataset in loaded):
                refuse_task(recipe, loaded[0].task)
        if self.splits is not None and count > (most := max(len(dataset.splits) for dataset in loaded)):
            raise InputError(f"{count} splits were asked for, but there are only {most}; give fewer.")
        if self.bf16 and not any(dataset.schema.image_shape for dataset in loaded):
            raise InputError("--bf16 applies to images only; leave it out.")
        return Plan(recipes, loaded, preset, count, Conditions(protocol, seed, bf16=bool(self.bf16)), tuner)

    def load(self, protocol: Protocol, preset: Preset, splits: int) -> tuple[Dataset, ...]:
        sources = self._sources()
        names = [source for source in sources if not isinstance(source, pd.DataFrame)]
        if self.train_images is not None and not IMAGE_SETS.keys() & names:
            raise InputError("--train-images applies to the built-in image sets only; leave it out.")
        splitting = catalog.SUITES[self.suite].splitting if self.suite else None
        loaded = tuple(
            load_built_in(source, protocol, preset, names, splitting)
            if isinstance(source, str)
            else load_file(source, protocol, **vars(self.files), seed=self.seed, splits=splits)
            for source in sources
        )
        folded = [dataset.name.casefold() for dataset in loaded]
        for dataset in loaded:
            if folded.count(dataset.name.casefold()) > 1:
                raise InputError(
                    f"Two data sets are called {dataset.name!r}; rename a file, or set a frame's attrs['name']."
                )
        return loaded

    def _sources(self) -> list[str | Path | pd.DataFrame]:
        """The names of built-in data sets, and the paths or frames of the others."""
        suite, datasets, files = self.suite, self.datasets, self.files
        if (suite is None) == (not datasets):
            raise InputError(f"Give either a suite ({', '.join(catalog.SUITES)}) or data sets.")
        if suite is not None and suite not in catalog.SUITES:
            raise InputError(f"Unknown suite {suite!r}; choose from {', '.join(catalog.SUITES)}.")
        sources: list[str | Path | pd.DataFrame] = []
        asked = catalog.SUITES[suite].datasets if suite else datasets
        for given in {id(each) if isinstance(each, pd.DataFrame) else each: each for each in asked}.values():
            if isinstance(given, pd.DataFrame) or (isinstance(given, str) and given in catalog.DATASETS):
                sources.append(given)
            elif Path(given).expanduser().exists():
                sources.append(Path(given).expanduser())
            else:
                raise InputError(
                    f"{os.fspath(given)!r} is neither a file nor a built-in data set ({', '.join(catalog.DATASETS)})."
                )
        if files != FileRequest() and all(isinstance(source, str) for source in sources):
            raise InputError(
                "--target and the other options for reading apply to your own files only; leave them out."
            )
        return sources


def load_built_in(
    name: str, protocol: Protocol, preset: Preset, asked: Sequence[str | Path], splitting: str | None = None
) -> Dataset:
    """If it cannot be had, the error also says how to go on without it."""
    try:
        return catalog.load(name, protocol, preset.train_images, preset.test_images, splitting)
    except InputError as error:
        message = str(error)
        if others := [str(each) for each in asked if each != name]:
            message += f" To go without {name}, give --dataset {shlex.join(others)}."
        each_file = IMAGE_SETS[name].images_a_file if name in IMAGE_SETS else None
        if each_file and (preset.train_images or math.inf) > each_file:
            message += f" Each batch holds {each_file:,} images, and --train-images N needs fewer."
        raise InputError(message) from error
