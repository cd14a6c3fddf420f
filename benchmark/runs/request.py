"""Checks what a user asked for, finds its data sets and its methods, and turns it into a plan."""

import math
import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from benchmark.data import catalog, openml
from benchmark.data.dataset import Dataset, Task
from benchmark.data.given import MOST_FOLDS, checked_pairs
from benchmark.data.given import Given as GivenSplits
from benchmark.data.image_sets import IMAGE_SETS
from benchmark.data.splittings import split_dataset
from benchmark.errors import InputError, MethodError, whole_number
from benchmark.execution.executor import OverdueError, can_limit_time, time_limit
from benchmark.presets import Preset
from benchmark.protocol import PROTOCOL
from benchmark.reading.preset_file import is_file, resolve_preset
from benchmark.reading.rows import FileRequest
from benchmark.reading.sources import refuse_idle_sheet
from benchmark.reading.user import dataset_name, load_file
from benchmark.runs.plan import Plan
from benchmark.store.names import folder_name
from benchmark.training.learner import Conditions
from benchmark.training.lookup import (
    Given,
    refuse_task,
    resolve_method,
    resolve_methods,
    stand_in,
)
from benchmark.training.recipes import Recipe
from benchmark.tuners import DEFAULT_TUNER
from benchmark.tuners.tuner import Tuner, resolve_tuner
from benchmark.tuners.winners import Winners

SPACE_SECONDS = 30.0

DataSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame
"""A built-in data set's name, `openml:ID`, a path, or a data frame."""
Found: TypeAlias = str | Path | pd.DataFrame
"""The same, where no string is a path."""


@dataclass(frozen=True)
class Request:
    """The options of `run` that decide which cells are made, and how."""

    methods: Sequence[Given] | None
    """None where only the data is wanted."""
    suite: str | None = None
    datasets: Sequence[DataSource] = ()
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
        subject = first.replace(":", "-") if isinstance(first, str) else dataset_name(first)
        tuner = "tuners" if len(tuners) > 1 else resolve_tuner(tuners[0]).name
        tuner = "winners" if self.settings_from else tuner
        parts = (
            self.suite or ("mixed" if others else subject),
            Path(self.preset).stem if is_file(self.preset) else self.preset,
            tuner != DEFAULT_TUNER and tuner,
            seeds[0] and f"seed{seeds[0]}",
        )
        return folder_name("-".join(str(part) for part in parts if part))

    def sized(self) -> Preset:
        return resolve_preset(self.preset).on_images(self.train_images)

    def plans(self, seeds: Sequence[int], tuners: Sequence[str | type]) -> list[Plan]:
        """One for each seed and tuner. Data is read again only where the seed decides its splits."""
        first, plans = replace(self, seed=seeds[0], tuner=tuners[0]).plan(), []
        for seed in seeds:
            plan = replace(first, conditions=replace(first.conditions, seed=seed))
            if seed != seeds[0] and any(dataset.unseeded for dataset in first.datasets):
                plan = replace(plan, datasets=replace(self, seed=seed).load(plan.preset, plan.splits))
            plans += [replace(plan, tuner=replace(self, seed=seed, tuner=each)._tuner()) for each in tuners]
        if len({plan.tuner.name.casefold() for plan in plans}) < len(tuners):
            raise InputError("Two tuners have the same name; rename one of the classes.")
        return plans

    def _tuner(self) -> Tuner:
        if not self.settings_from:
            return resolve_tuner(self.tuner)
        if self.tuner != DEFAULT_TUNER:
            raise InputError("--settings-from takes the place of a tuner; leave out one of the two.")
        return Winners(self.settings_from, self.seed)

    def plan(self) -> Plan:
        preset, tuner = self.sized(), self._tuner()
        count = (
            preset.splits
            if self.splits is None
            else whole_number("The number of splits", self.splits, least=1)
        )
        seed, _ = whole_number("The seed", self.seed, least=0), self._sources()
        recipes = () if self.methods is None else working_methods(self.methods, preset, self.timeout)
        if self.splits is None and (self.pairs is not None or self.files.folds is not None):
            loaded = self.load(preset, len(self.pairs or ()) or MOST_FOLDS)  # all of the user's own
            count = max(len(d.splits) for d in loaded if self.pairs or not d.built_in)
        else:
            loaded = self.load(preset, count)
        for recipe in recipes:
            if not any(dataset.task in recipe.tasks for dataset in loaded):
                refuse_task(recipe, loaded[0].task)
        if self.splits is not None and count > (most := max(len(dataset.splits) for dataset in loaded)):
            raise InputError(f"{count} splits were asked for, but there are only {most}; give fewer.")
        if self.bf16 and not any(dataset.schema.image_shape for dataset in loaded):
            raise InputError("--bf16 applies to images only; leave it out.")
        return Plan(recipes, loaded, preset, count, Conditions(PROTOCOL, seed, bf16=bool(self.bf16)), tuner)

    def load(self, preset: Preset, splits: int) -> tuple[Dataset, ...]:
        sources = self._sources()
        names = [source for source in sources if not isinstance(source, pd.DataFrame)]
        if self.train_images is not None and not IMAGE_SETS.keys() & names:
            raise InputError("--train-images applies to the built-in image sets only; leave it out.")
        loaded = tuple(self._loaded(source, preset, splits, names) for source in sources)
        folded = [dataset.name.casefold() for dataset in loaded]
        for dataset in loaded:
            if folded.count(dataset.name.casefold()) > 1:
                raise InputError(
                    f"Two data sets are called {dataset.name!r}; rename a file, or set a frame's attrs['name']."
                )
        return loaded

    def _loaded(self, source: Found, preset: Preset, splits: int, asked: Sequence[str | Path]) -> Dataset:
        files = self.files
        if isinstance(source, str):
            if is_built_in(source):
                data = load_built_in(source, preset, asked)
                return data if self.pairs is None else on_own_splits(data, self.pairs, splits)
            source, files = from_openml(source, files)
        return load_file(source, PROTOCOL, **vars(files), seed=self.seed, splits=splits, pairs=self.pairs)

    def _sources(self) -> list[Found]:
        sources = find_sources(self.suite, self.datasets)
        if self.files != FileRequest() and all(map(is_built_in, sources)):
            raise InputError(
                "--target and the other options for reading apply to your own files only; leave them out."
            )
        refuse_idle_sheet(self.files.options, [*sources, self.files.test])
        return sources


def is_built_in(source: DataSource) -> bool:
    return isinstance(source, str) and catalog.knows(source)


def find_sources(suite: str | None, datasets: Sequence[DataSource]) -> list[Found]:
    """Give each data set that was asked for once."""
    if (suite is None) == (not datasets):
        raise InputError(f"Give either a suite ({', '.join(catalog.SUITES)}) or data sets.")
    if suite is not None and suite not in catalog.SUITES:
        raise InputError(f"Unknown suite {suite!r}; choose from {', '.join(catalog.SUITES)}.")
    asked = catalog.members(suite) if suite else datasets
    distinct = {id(each) if isinstance(each, pd.DataFrame) else each: each for each in asked}
    return list(map(_found, distinct.values()))


def _found(given: DataSource) -> Found:
    if isinstance(given, pd.DataFrame):
        return given
    if isinstance(given, str) and (catalog.knows(given) or given.startswith(openml.PREFIX)):
        return given
    if (path := Path(given).expanduser()).exists():
        return path
    raise InputError(
        f"{os.fspath(given)!r} is neither a file nor a built-in data set ({', '.join(catalog.DATASETS)})."
    )


def load_built_in(name: str, preset: Preset, asked: Sequence[str | Path]) -> Dataset:
    """If it cannot be had, the error also says how to go on without it."""
    try:
        return catalog.load(name, PROTOCOL, preset.train_images, preset.test_images)
    except InputError as error:
        message = str(error)
        if others := [str(each) for each in asked if each != name]:
            message += f" To go without {name}, give --dataset {shlex.join(others)}."
        each_file = IMAGE_SETS[name].images_a_file if name in IMAGE_SETS else None
        if each_file and (preset.train_images or math.inf) > each_file:
            message += f" Each batch holds {each_file:,} images, and --train-images N needs fewer."
        raise InputError(message) from error


def on_own_splits(data: Dataset, pairs: Sequence[Any], count: int) -> Dataset:
    own = GivenSplits("lists", checked_pairs(pairs, len(data.targets)))
    split = split_dataset(
        data.name, data.schema, data.inputs, data.targets, data.classes, own, count, PROTOCOL
    )
    return replace(data, splits=split.splits, splitting=split.splitting, checksum=split.checksum, rule=own)


def from_openml(name: str, files: FileRequest) -> tuple[pd.DataFrame, FileRequest]:
    """OpenML says which column is the target, and whether it holds classes. Its other targets are no inputs."""
    frame = openml.table(name)
    listed = frame.attrs["targets"]
    if files.target is None and len(listed) == 1:
        task: Task = "classification" if frame[listed[0]].dtype == "category" else "regression"
        return frame, replace(files, target=listed[0], task=files.task or task)
    others = {each: "ignore" for each in listed if each != files.target} if files.target else {}
    return frame, replace(files, options=replace(files.options, types={**others, **files.options.types}))


def working_methods(given: Sequence[Given], preset: Preset, timeout: float | None) -> tuple[Recipe, ...]:
    """A broken method gets a stand-in whose cells fail. If all are broken, the first error is raised."""
    errors = []

    def resolve(each: Given) -> Recipe:
        try:
            recipe = resolve_method(each)
            if recipe.code:
                try_space(recipe, preset.small.max_depth, timeout)
        except MethodError as error:
            errors.append(error)
            return stand_in(each, error)
        return recipe

    recipes = resolve_methods(given, resolve)
    if len(errors) >= len(recipes):
        raise errors[0]
    return recipes


def try_space(recipe: Recipe, max_depth: int, timeout: float | None = None) -> None:
    seconds = min(timeout or SPACE_SECONDS, SPACE_SECONDS)
    try:
        with time_limit(seconds if can_limit_time() else None):
            for task in recipe.tasks:
                recipe.space(task, max_depth, PROTOCOL, embeds=True)
    except OverdueError as error:
        raise MethodError(
            f"{recipe.name}: search_space() took over {seconds:g} s, and was at {error.place}."
        ) from None
