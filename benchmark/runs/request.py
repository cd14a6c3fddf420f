"""Checks what a user asked for, and turns it into a plan."""

import math
import os
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from benchmark.datasets import catalog, openml
from benchmark.datasets.dataset import Dataset
from benchmark.datasets.given import MOST_FOLDS, checked_pairs
from benchmark.datasets.given import Given as GivenSplits
from benchmark.datasets.image_sets import IMAGE_SETS
from benchmark.datasets.splittings import split_dataset
from benchmark.errors import InputError, whole_number
from benchmark.learners.resolving import Given, refuse_task
from benchmark.learners.setup import Conditions
from benchmark.presets import Preset
from benchmark.protocols import Protocol
from benchmark.reading.preset_file import is_file, resolve_preset
from benchmark.reading.rows import FileRequest
from benchmark.reading.user import dataset_name, load_file
from benchmark.runs.plan import Plan
from benchmark.runs.vetting import vetted
from benchmark.store.names import folder_name
from benchmark.tuners import DEFAULT_TUNER
from benchmark.tuners.tuner import Tuner, resolve_tuner
from benchmark.tuners.winners import Winners

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame
"""A built-in data set's name, `openml:ID`, a path, or a data frame."""


@dataclass(frozen=True)
class Request:
    """The options of `run` that decide which cells are made, and how."""

    methods: Sequence[Given] | None
    """None where only the data is wanted."""
    suite: str | None = None
    datasets: Sequence[Source] = ()
    files: FileRequest = field(default_factory=FileRequest)
    preset: str | os.PathLike[str] = "quick"
    splits: int | None = None
    seed: int = 0
    tuner: str | type = DEFAULT_TUNER
    settings_from: Path | None = None
    train_images: int | None = None
    bf16: bool = False
    timeout: float | None = None
    pairs: Sequence[Any] | None = None
    """The user's own training and test rows, for each split."""

    def name(self, seeds: Sequence[int], tuners: Sequence[str | type]) -> str:
        """For its folder, if none is given."""
        first, *others = self._sources()
        subject = (
            "mixed" if others else first.replace(":", "-") if isinstance(first, str) else dataset_name(first)
        )
        tuner = (
            "winners"
            if self.settings_from
            else "tuners"
            if len(tuners) > 1
            else resolve_tuner(tuners[0]).name
        )
        parts = (
            self.suite or subject,
            Path(self.preset).stem if is_file(self.preset) else self.preset,
            tuner != DEFAULT_TUNER and tuner,
            seeds[0] and f"seed{seeds[0]}",
        )
        return "-".join(folder_name(str(part)) for part in parts if part)

    def sized(self, protocol: Protocol) -> Preset:
        return resolve_preset(self.preset, protocol).on_images(self.train_images)

    def plans(self, protocol: Protocol, seeds: Sequence[int], tuners: Sequence[str | type]) -> list[Plan]:
        """One for each seed and tuner. Data is read again only where the seed decides its splits."""
        plans = [replace(self, seed=seeds[0], tuner=tuners[0]).plan(protocol)]
        first = plans[0]
        for seed in seeds:
            request, datasets = replace(self, seed=seed), first.datasets
            if seed != seeds[0] and any(dataset.unseeded for dataset in datasets):
                datasets = request.load(protocol, first.preset, first.splits)
            conditions = replace(first.conditions, seed=seed)
            plans += [
                replace(
                    first, datasets=datasets, conditions=conditions, tuner=replace(request, tuner=t)._tuner()
                )
                for t in tuners
                if (seed, t) != (seeds[0], tuners[0])
            ]
        if len({plan.tuner.name.casefold() for plan in plans}) < len(tuners):
            raise InputError("Two tuners have the same name; rename one of the classes.")
        return plans

    def _tuner(self) -> Tuner:
        if not self.settings_from:
            return resolve_tuner(self.tuner)
        if self.tuner != DEFAULT_TUNER:
            raise InputError("--settings-from takes the place of a tuner; leave out one of the two.")
        return Winners(self.settings_from, self.seed)

    def plan(self, protocol: Protocol) -> Plan:
        preset, tuner = self.sized(protocol), self._tuner()
        count = (
            preset.splits
            if self.splits is None
            else whole_number("The number of splits", self.splits, least=1)
        )
        seed, _ = whole_number("The seed", self.seed, least=0), self._sources()
        recipes = () if self.methods is None else vetted(self.methods, protocol, preset, self.timeout)
        if self.splits is None and (self.pairs is not None or self.files.folds is not None):
            loaded = self.load(protocol, preset, len(self.pairs or ()) or MOST_FOLDS)  # all of the user's own
            count = max(len(d.splits) for d in loaded if self.pairs or not d.built_in)
        else:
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
        loaded = tuple(self._loaded(source, protocol, preset, splits, names) for source in sources)
        folded = [dataset.name.casefold() for dataset in loaded]
        for dataset in loaded:
            if folded.count(dataset.name.casefold()) > 1:
                raise InputError(
                    f"Two data sets are called {dataset.name!r}; rename a file, or set a frame's attrs['name']."
                )
        return loaded

    def _loaded(
        self, source: Source, protocol: Protocol, preset: Preset, splits: int, asked: Sequence[str | Path]
    ) -> Dataset:
        files = self.files
        if isinstance(source, str) and catalog.knows(source):
            data = load_built_in(source, protocol, preset, asked)
            if self.pairs is None:
                return data
            own = GivenSplits("lists", checked_pairs(self.pairs, len(data.targets)))
            split = split_dataset(
                data.name, data.schema, data.inputs, data.targets, data.classes, own, splits, protocol
            )
            return replace(
                data, splits=split.splits, splitting=split.splitting, checksum=split.checksum, rule=own
            )
        if isinstance(source, str):
            source, files = _with_its_target(openml.table(source), files)
        data_source = source if isinstance(source, pd.DataFrame) else Path(source)
        return load_file(
            data_source, protocol, **vars(files), seed=self.seed, splits=splits, pairs=self.pairs
        )

    def _sources(self) -> list[str | Path | pd.DataFrame]:
        """The names of built-in data sets, and the paths or frames of the others."""
        suite, datasets, files = self.suite, self.datasets, self.files
        if (suite is None) == (not datasets):
            raise InputError(f"Give either a suite ({', '.join(catalog.SUITES)}) or data sets.")
        if suite is not None and suite not in catalog.SUITES:
            raise InputError(f"Unknown suite {suite!r}; choose from {', '.join(catalog.SUITES)}.")
        sources: list[str | Path | pd.DataFrame] = []
        asked = catalog.members(suite) if suite else datasets
        for given in {id(each) if isinstance(each, pd.DataFrame) else each: each for each in asked}.values():
            if isinstance(given, pd.DataFrame) or (
                isinstance(given, str) and (catalog.knows(given) or given.startswith(openml.PREFIX))
            ):
                sources.append(given)
            elif Path(given).expanduser().exists():
                sources.append(Path(given).expanduser())
            else:
                raise InputError(
                    f"{os.fspath(given)!r} is neither a file nor a built-in data set ({', '.join(catalog.DATASETS)})."
                )
        if files != FileRequest() and all(isinstance(each, str) and catalog.knows(each) for each in sources):
            raise InputError(
                "--target and the other options for reading apply to your own files only; leave them out."
            )
        return sources


def several(given: Any, what: str) -> list[Any]:
    """One seed or tuner, or a list of them, as a list in which each comes once."""
    if not (
        values := list(
            dict.fromkeys(given if isinstance(given, Iterable) and not isinstance(given, str) else [given])
        )
    ):
        raise InputError(f"Give at least one {what}.")
    return values


def _with_its_target(frame: pd.DataFrame, files: FileRequest) -> tuple[pd.DataFrame, FileRequest]:
    """OpenML says which column is the target, and whether it holds classes. Its other targets are no inputs."""
    listed = frame.attrs["targets"]
    if files.target is None and len(listed) == 1:
        task = "classification" if frame[listed[0]].dtype == "category" else "regression"
        return frame, replace(files, target=listed[0], task=files.task or task)  # type: ignore[arg-type]
    others = {name: "ignore" for name in listed if name != files.target} if files.target else {}
    return frame, replace(files, options=replace(files.options, types={**others, **files.options.types}))


def load_built_in(name: str, protocol: Protocol, preset: Preset, asked: Sequence[str | Path]) -> Dataset:
    """If it cannot be had, the error also says how to go on without it."""
    try:
        return catalog.load(name, protocol, preset.train_images, preset.test_images)
    except InputError as error:
        message = str(error)
        if others := [str(each) for each in asked if each != name]:
            message += f" To go without {name}, give --dataset {shlex.join(others)}."
        each_file = IMAGE_SETS[name].images_a_file if name in IMAGE_SETS else None
        if each_file and (preset.train_images or math.inf) > each_file:
            message += f" Each batch holds {each_file:,} images, and --train-images N needs fewer."
        raise InputError(message) from error
