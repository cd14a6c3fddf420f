"""Finds and loads the data sets and the methods that a user asks for."""

import math
import os
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace  # alias: remove
from typing import Any, TypeAlias

import pandas as pd

from benchmark.data import catalog, openml
from benchmark.data.dataset import Dataset
from benchmark.data.given import Given as GivenSplits
from benchmark.data.given import checked_pairs
from benchmark.data.image_sets import IMAGE_SETS
from benchmark.data.splittings import split_dataset
from benchmark.errors import InputError, MethodError
from benchmark.execution.executor import OverdueError, can_limit_time, time_limit
from benchmark.options import DataSource, RunOptions, as_path, listed
from benchmark.presets import Preset
from benchmark.protocol import PROTOCOL
from benchmark.reading.options import ReadOptions
from benchmark.reading.sources import refuse_idle_sheet
from benchmark.reading.user import load_file
from benchmark.training.lookup import resolve_method, resolve_methods, stand_in
from benchmark.training.recipes import Recipe

SPACE_SECONDS = 30.0
_OF_OWN_FILES = ("target", "task", "group", "time", "folds", "test")

Found: TypeAlias = str | Path | pd.DataFrame
"""A `DataSource`, where no string is a path."""


def find_sources(options: RunOptions) -> list[Found]:
    """Give each data set that was asked for once."""
    suite, given = options.suite, options.dataset
    datasets = [given] if isinstance(given, str | os.PathLike | pd.DataFrame) else given
    if (suite is None) == (not datasets):
        raise InputError(f"Give either a suite ({', '.join(catalog.SUITES)}) or data sets.")
    if suite is not None and suite not in catalog.SUITES:
        raise InputError(f"Unknown suite {suite!r}; choose from {', '.join(catalog.SUITES)}.")
    asked = catalog.members(suite) if suite else datasets
    distinct = {id(each) if isinstance(each, pd.DataFrame) else each: each for each in asked}
    sources, reading = list(map(_found, distinct.values())), options.read_options or ReadOptions()
    for_files = reading != ReadOptions() or any(getattr(options, name) is not None for name in _OF_OWN_FILES)
    if for_files and all(isinstance(each, str) and catalog.knows(each) for each in sources):
        raise InputError(
            "--target and the other options for reading apply to your own files only; leave them out."
        )
    refuse_idle_sheet(reading, [*sources, _test_rows(options)])
    return sources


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


def _test_rows(options: RunOptions) -> Path | pd.DataFrame | None:
    return options.test if isinstance(options.test, pd.DataFrame) else as_path(options.test)


def load_datasets(options: RunOptions, preset: Preset, seed: int, splits: int) -> tuple[Dataset, ...]:
    """Load the data sets, with up to this many splits each."""
    sources = find_sources(options)
    names = [source for source in sources if not isinstance(source, pd.DataFrame)]
    if options.train_images is not None and not IMAGE_SETS.keys() & names:
        raise InputError("--train-images applies to the built-in image sets only; leave it out.")
    loaded = tuple(
        _on_own_splits(load_built_in(source, preset, names), options.pairs, splits)
        if isinstance(source, str) and catalog.knows(source)
        else _load_own(source, options, seed, splits)
        for source in sources
    )
    folded = [dataset.name.casefold() for dataset in loaded]
    for dataset in loaded:
        if folded.count(dataset.name.casefold()) > 1:
            raise InputError(
                f"Two data sets are called {dataset.name!r}; rename a file, or set a frame's attrs['name']."
            )
    return loaded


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


def _on_own_splits(data: Dataset, pairs: Sequence[Any] | None, count: int) -> Dataset:
    if pairs is None:
        return data
    own = GivenSplits("lists", checked_pairs(pairs, len(data.targets)))
    split = split_dataset(
        data.name, data.schema, data.inputs, data.targets, data.classes, own, count, PROTOCOL
    )
    return replace(data, splits=split.splits, splitting=split.splitting, checksum=split.checksum, rule=own)


def _load_own(source: Found, options: RunOptions, seed: int, splits: int) -> Dataset:
    """OpenML says which column is the target, and whether it holds classes. Its other targets are no inputs."""
    given: dict[str, Any] = {name: getattr(options, name) for name in _OF_OWN_FILES}
    given |= {"test": _test_rows(options), "pairs": options.pairs}
    reading = options.read_options or ReadOptions()
    if isinstance(source, str):
        source = openml.table(source)
        targets = source.attrs["targets"]
        if options.target:
            others = {each: "ignore" for each in targets if each != options.target}
            reading = replace(reading, types={**others, **reading.types})
        elif len(targets) == 1:
            task = "classification" if source[targets[0]].dtype == "category" else "regression"
            given |= {"target": targets[0], "task": options.task or task}
    return load_file(source, PROTOCOL, **given, options=reading, seed=seed, splits=splits)


def working_methods(options: RunOptions, preset: Preset) -> tuple[Recipe, ...]:
    """A broken method gets a stand-in whose cells fail. If all are broken, the first error is raised."""
    errors = []

    def resolve(each: str | type) -> Recipe:
        try:
            recipe = resolve_method(each)
            if recipe.code:
                _try_space(recipe, preset.small.max_depth, options.trial_timeout)
        except MethodError as error:
            errors.append(error)
            return stand_in(each, error)
        return recipe

    recipes = resolve_methods(listed(options.method), resolve)
    if len(errors) >= len(recipes):
        raise errors[0]
    return recipes


def _try_space(recipe: Recipe, max_depth: int, timeout: float | None) -> None:
    seconds = min(timeout or SPACE_SECONDS, SPACE_SECONDS)
    try:
        with time_limit(seconds if can_limit_time() else None):
            for task in recipe.tasks:
                recipe.space(task, max_depth, PROTOCOL, embeds=True)
    except OverdueError as error:
        raise MethodError(
            f"{recipe.name}: search_space() took over {seconds:g} s, and was at {error.place}."
        ) from None


Request: Any = lambda methods, datasets, **rest: SimpleNamespace(plan=lambda: __import__("benchmark.runs.plan", fromlist=["_"]).make_plans(RunOptions(methods, dataset=datasets, **rest))[0])  # noqa  # fmt: skip  # alias: remove
