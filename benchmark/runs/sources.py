"""Finds and loads the data sets that a user names."""

import math
import os
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from benchmark.data import catalog, openml
from benchmark.data.dataset import Dataset, Task
from benchmark.data.given import Given, checked_pairs
from benchmark.data.image_sets import IMAGE_SETS
from benchmark.data.splittings import split_dataset
from benchmark.errors import InputError
from benchmark.presets import Preset
from benchmark.protocol import PROTOCOL
from benchmark.reading.rows import FileRequest

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame
"""A built-in data set's name, `openml:ID`, a path, or a data frame."""
Found: TypeAlias = str | Path | pd.DataFrame
"""The same, where no string is a path."""


def is_built_in(source: Source) -> bool:
    return isinstance(source, str) and catalog.knows(source)


def find_sources(suite: str | None, datasets: Sequence[Source]) -> list[Found]:
    """Each once."""
    if (suite is None) == (not datasets):
        raise InputError(f"Give either a suite ({', '.join(catalog.SUITES)}) or data sets.")
    if suite is not None and suite not in catalog.SUITES:
        raise InputError(f"Unknown suite {suite!r}; choose from {', '.join(catalog.SUITES)}.")
    asked = catalog.members(suite) if suite else datasets
    distinct = {id(each) if isinstance(each, pd.DataFrame) else each: each for each in asked}
    return list(map(_found, distinct.values()))


def _found(given: Source) -> Found:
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
    own = Given("lists", checked_pairs(pairs, len(data.targets)))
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
