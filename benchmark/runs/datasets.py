"""Finds and loads the data sets that a command asks for. Nothing here needs torch."""

import math
import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from benchmark.data import catalog, openml
from benchmark.data.dataset import Dataset
from benchmark.data.image_sets import IMAGE_SETS
from benchmark.data.predefined import MOST_FOLDS, Predefined, checked_pairs
from benchmark.data.splittings import split_dataset
from benchmark.errors import MAX_REPEATS, InputError, whole_number
from benchmark.options import RunOptions
from benchmark.presets import Preset, Sizes
from benchmark.protocol import PROTOCOL
from benchmark.reading.options import DataSource, ReadOptions, refuse_idle_sheet
from benchmark.reading.preset_file import is_file, resolve_preset
from benchmark.reading.user import dataset_name, load_file
from benchmark.store.folder import folder_name
from benchmark.store.manifest import DatasetRecord, Manifest, stated
from benchmark.tuners import DEFAULT_TUNER

_OF_OWN_FILES = ("target", "task", "group", "time", "folds", "test")

Located: TypeAlias = str | Path | pd.DataFrame
"""A `DataSource`, where no string is a path."""


@dataclass(frozen=True, eq=False)
class DataPlan:
    """The part of a plan that has no methods."""

    datasets: tuple[Dataset, ...]
    preset: Preset
    splits: int
    """The first this many of each data set, or all that it has."""

    def sizes(self, dataset: Dataset) -> Sizes:
        """A table is as large as its largest split, which may be a sample of its rows."""
        rows = max(len(split.fit) + len(split.validation) + len(split.test) for split in dataset.splits)
        return self.preset.sizes((rows, *dataset.inputs.shape[1:]), len(dataset.splits[0].fit))

    def split_count(self, dataset: Dataset) -> int:
        return min(self.splits, len(dataset.splits))

    def manifest(self, seed: int, bf16: bool = False, tuner: str = DEFAULT_TUNER) -> Manifest:
        settings = stated(preset=self.preset.name, seed=seed, bf16=bf16, tuner=tuner)
        datasets = {dataset.name: self._dataset_record(dataset) for dataset in self.datasets}
        return Manifest(protocol=PROTOCOL.number, settings=settings, datasets=datasets, methods={}, cells={})

    def _dataset_record(self, dataset: Dataset) -> DatasetRecord:
        split = dataset.splits[0]
        return DatasetRecord(
            task=dataset.task,
            built_in=dataset.built_in,
            rows=len(dataset.targets),
            splits=self.split_count(dataset),
            test_share=len(split.test) / (len(split.train) + len(split.test)),
            checksum=dataset.checksum,
            note=f"{dataset.note} {dataset.rule.caveat(self.split_count(dataset))}".strip(),
            classes=list(dataset.classes),
            sizes=self.sizes(dataset),
            splitting=dataset.splitting,
            unseeded=dataset.unseeded,
        )


def plan_data(options: RunOptions, seed: int) -> DataPlan:
    """Load the data sets with their splits."""
    preset, pairs = resolve_preset(options.preset).on_images(options.train_images), options.pairs
    if pairs is None and options.splits is not None:
        count = whole_number("The number of splits", options.splits, least=1, most=MAX_REPEATS)
        datasets = load_datasets(options, preset, seed, count)
        most = max(len(dataset.splits) for dataset in datasets)
        if count > most:
            raise InputError(f"{count} splits were asked for, but there are only {most}; give fewer.")
    elif pairs is not None or options.folds is not None:  # all of the user's own
        datasets = load_datasets(options, preset, seed, len(pairs or ()) or MOST_FOLDS)
        count = max(len(dataset.splits) for dataset in datasets if pairs or not dataset.built_in)
    else:
        count = preset.splits
        datasets = load_datasets(options, preset, seed, count)
    return DataPlan(datasets, preset, count)


def default_name(options: RunOptions) -> str:
    """Name the run's folder, for when the user does not."""
    first, *others = _sources(options)
    subject = first.replace(":", "-") if isinstance(first, str) else dataset_name(first)
    preset = Path(options.preset).stem if is_file(options.preset) else str(options.preset)
    parts = [options.suite or ("mixed" if others else subject), preset]
    if options.settings_from:
        parts.append("winners")
    elif options.tuners != (DEFAULT_TUNER,):
        tuner, *further = options.tuners
        parts.append("tuners" if further else getattr(tuner, "__name__", str(tuner).rpartition(":")[2]))
    if options.seeds[0]:
        parts.append(f"seed{options.seeds[0]}")
    return folder_name("-".join(parts))


def _sources(options: RunOptions) -> list[Located]:
    """Give each data set that was asked for once."""
    suite, given = options.suite, options.dataset
    datasets = [given] if isinstance(given, str | os.PathLike | pd.DataFrame) else given
    if (suite is None) == (not datasets):
        raise InputError(f"Give either a suite ({', '.join(catalog.SUITES)}) or data sets.")
    if suite is not None and suite not in catalog.SUITES:
        raise InputError(f"Unknown suite {suite!r}; choose from {', '.join(catalog.SUITES)}.")
    asked = catalog.members(suite) if suite else datasets
    distinct = {id(each) if isinstance(each, pd.DataFrame) else each: each for each in asked}
    sources, reading = list(map(_located, distinct.values())), options.reading
    for_files = reading != ReadOptions() or any(getattr(options, name) is not None for name in _OF_OWN_FILES)
    if for_files and all(isinstance(each, str) and catalog.knows(each) for each in sources):
        raise InputError(
            "--target and the other options for reading apply to your own files only; leave them out."
        )
    refuse_idle_sheet(reading, [*sources, options.test_rows])
    return sources


def _located(given: DataSource) -> Located:
    if isinstance(given, pd.DataFrame):
        return given
    if isinstance(given, str) and (catalog.knows(given) or given.startswith(openml.PREFIX)):
        return given
    if (path := Path(given).expanduser()).exists():
        return path
    known = ", ".join(catalog.DATASETS)
    raise InputError(f"{os.fspath(given)!r} is neither a file nor a built-in data set ({known}).")


def load_datasets(options: RunOptions, preset: Preset, seed: int, splits: int) -> tuple[Dataset, ...]:
    """Load the data sets, with up to this many splits each."""
    sources = _sources(options)
    names = [source for source in sources if not isinstance(source, pd.DataFrame)]
    if options.train_images is not None and not IMAGE_SETS.keys() & names:
        raise InputError("--train-images applies to the built-in image sets only; leave it out.")
    loaded = []
    for source in sources:
        if isinstance(source, str) and catalog.knows(source):
            loaded.append(_on_own_splits(load_built_in(source, preset, names), options.pairs, splits))
        else:
            loaded.append(_load_own(source, options, seed, splits))
    folded = [dataset.name.casefold() for dataset in loaded]
    for dataset in loaded:
        if folded.count(dataset.name.casefold()) > 1:
            raise InputError(
                f"Two data sets are called {dataset.name!r}; rename a file, or set a frame's attrs['name']."
            )
    return tuple(loaded)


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
    own = Predefined("lists", checked_pairs(pairs, len(data.targets)))
    rows = (data.schema, data.inputs, data.targets, data.classes)
    split = split_dataset(data.name, *rows, own, count, PROTOCOL)
    return replace(split, note=data.note, built_in=True, augmentation=data.augmentation)


def _load_own(source: Located, options: RunOptions, seed: int, splits: int) -> Dataset:
    """OpenML says which column is the target, and whether it holds classes. Its other targets are no inputs."""
    given: dict[str, Any] = {name: getattr(options, name) for name in _OF_OWN_FILES}
    reading, pairs = options.reading, options.pairs
    if isinstance(source, str):
        source = openml.table(source)
        targets = source.attrs["targets"]
        if options.target:
            others = {each: "ignore" for each in targets if each != options.target}
            reading = replace(reading, types={**others, **reading.types})
        elif len(targets) == 1:
            task = "classification" if source[targets[0]].dtype == "category" else "regression"
            given |= {"target": targets[0], "task": options.task or task}
    return load_file(source, PROTOCOL, seed=seed, splits=splits, pairs=pairs, options=reading, **given)
