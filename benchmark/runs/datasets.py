"""Loads the data sets that a command asks for. Nothing here needs torch."""

import math
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from benchmark.data import catalog, openml
from benchmark.data.dataset import Dataset, TaskType
from benchmark.data.image_sets import IMAGE_SETS
from benchmark.data.predefined import MOST_FOLDS, Predefined, checked_pairs
from benchmark.data.splittings import split_dataset
from benchmark.errors import MAX_CELLS, MAX_REPEATS, InputError, whole_number
from benchmark.options import RunOptions
from benchmark.presets import Preset, Sizes
from benchmark.protocol import PROTOCOL
from benchmark.reading.options import DataOptions
from benchmark.reading.preset_file import is_file, resolve_preset
from benchmark.reading.text import key
from benchmark.reading.user import dataset_name, load_file
from benchmark.runs.sources import OF_OWN_FILES, Source, in_entry, sources
from benchmark.store.folder import folder_name
from benchmark.store.manifest import DatasetRecord, Manifest, stated
from benchmark.tuners import DEFAULT_TUNER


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

    def data_manifest(self, seed: int, bf16: bool = False, tuner: str = DEFAULT_TUNER) -> Manifest:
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
        datasets = load_datasets(options, preset, seed)
        count = max(len(dataset.splits) for dataset in datasets)
    plan = DataPlan(datasets, preset, count)
    repeats = len(options.seeds) * len(options.tuners)
    if (cells := repeats * len(options.methods) * sum(map(plan.split_count, datasets))) > MAX_CELLS:
        raise InputError(f"A command may ask for at most {MAX_CELLS:,} cells, not {cells:,}; ask for fewer.")
    return plan


def default_name(options: RunOptions) -> str:
    """Name the run's folder, for when the user does not."""
    first, *others = (source.location for source in sources(options))
    subject = first.replace(":", "-") if isinstance(first, str) else dataset_name(first)
    if options.suite is not None:
        subject = "suite" if isinstance(options.suite, Mapping) else Path(options.suite).stem
    elif others:
        subject = "mixed"
    parts = [subject, Path(options.preset).stem if is_file(options.preset) else str(options.preset)]
    if options.settings_from:
        parts.append("winners")
    elif options.tuners != (DEFAULT_TUNER,):
        tuner, *further = options.tuners
        parts.append("tuners" if further else getattr(tuner, "__name__", str(tuner).rpartition(":")[2]))
    if options.seeds[0]:
        parts.append(f"seed{options.seeds[0]}")
    return folder_name("-".join(parts))


def load_datasets(
    options: RunOptions, preset: Preset, seed: int, splits: int | None = None
) -> tuple[Dataset, ...]:
    """Load the data sets, each with up to this many splits: by default all its folds, or the preset's number."""
    asked = sources(options)
    if options.train_images is not None and not any(source.built_in in IMAGE_SETS for source in asked):
        raise InputError("--train-images applies to the built-in image sets only; leave it out.")
    names = [each.location for each in asked if not (each.name or isinstance(each.location, pd.DataFrame))]
    loaded = []
    for source in asked:
        count = splits or (MOST_FOLDS if source.options.folds else preset.splits)
        with in_entry(source.name):
            if source.built_in:
                whole = load_built_in(source.built_in, preset, names)
                loaded.append(_on_own_splits(whole, options.pairs, count))
            else:
                loaded.append(_load_own(source, options.pairs, seed, count))
    folded = [dataset.name.casefold() for dataset in loaded]
    for dataset in loaded:
        if folded.count(dataset.name.casefold()) > 1:
            raise InputError(
                f"Two data sets are called {dataset.name!r}; rename a file or an entry, or set a frame's attrs['name']."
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
        return replace(data, splits=data.splits[:count])
    own = Predefined("lists", checked_pairs(pairs, len(data.targets)))
    rows = (data.schema, data.inputs, data.targets, data.classes)
    split = split_dataset(data.name, *rows, own, count, PROTOCOL)
    return replace(split, note=data.note, built_in=True, augmentation=data.augmentation)


def _load_own(source: Source, pairs: Sequence[Any] | None, seed: int, splits: int) -> Dataset:
    location, options, name = source.location, source.options, source.name
    if isinstance(location, str):
        table = openml.table(location)
        location, options, name = table.path, _as_openml_says(table, options), name or table.name
    given = {each: getattr(options, each) for each in OF_OWN_FILES}
    dataset = load_file(
        location, PROTOCOL, seed=seed, splits=splits, pairs=pairs, options=options.reading, **given
    )
    return replace(dataset, name=name or dataset.name)


def _as_openml_says(table: openml.OpenmlTable, options: DataOptions) -> DataOptions:
    """OpenML names the target, and says whether it holds classes. Its other targets and its row ids are no inputs."""
    targets = [each for each in table.features if each.is_target]
    if options.target is None and len(targets) == 1:
        task: TaskType = "regression" if targets[0].data_type == "numeric" else "classification"
        options = replace(options, target=targets[0].name, task=options.task or task)
    idle = [
        each.name for each in table.features if each.is_target or each.is_ignore or each.is_row_identifier
    ]
    used = {key(name) for name in (options.target or "", *options.dividers.values(), *options.reading.types)}
    types = {name: "ignore" for name in idle if key(name) not in used}
    return replace(options, read_options=replace(options.reading, types={**types, **options.reading.types}))
