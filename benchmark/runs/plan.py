"""Turns the options of a command into the cells that it asks for, in the order in which they are made.

`make_plans` is the way in. Below it, the data sets are found and loaded, and then the methods.
"""

import itertools
import math
import os
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
from ConfigSpace.hyperparameters import IntegerHyperparameter, NumericalHyperparameter

from analysis.results import Range
from benchmark.data import catalog, openml
from benchmark.data.dataset import Dataset
from benchmark.data.image_sets import IMAGE_SETS
from benchmark.data.predefined import MOST_FOLDS, Predefined, checked_pairs
from benchmark.data.splittings import split_dataset
from benchmark.errors import InputError, MethodError, whole_number
from benchmark.execution.executor import OverdueError, can_limit_time, time_limit
from benchmark.execution.workers import Workers
from benchmark.options import RunOptions, listed
from benchmark.presets import Preset, Sizes
from benchmark.protocol import PROTOCOL
from benchmark.reading.options import DataSource, ReadOptions, as_path, refuse_idle_sheet
from benchmark.reading.preset_file import is_file, resolve_preset
from benchmark.reading.user import dataset_name, load_file
from benchmark.runs.cell import Cell
from benchmark.store.folder import folder_name
from benchmark.store.manifest import DatasetRecord, Manifest, MethodRecord, describe_environment, stated
from benchmark.training.learner import Conditions
from benchmark.training.lookup import refuse_task, resolve_method, resolve_methods, stand_in
from benchmark.training.recipes import Recipe
from benchmark.tuners import DEFAULT_TUNER
from benchmark.tuners.search import Tuner, resolve_tuner
from benchmark.tuners.simple import Winners

SIDE_BY_SIDE = {"cpu": 5, "cuda": 20}
"""How many splits are searched side by side. A GPU needs large cohorts."""
SPACE_SECONDS = 30.0
_OF_OWN_FILES = ("target", "task", "group", "time", "folds", "test")

Located: TypeAlias = str | Path | pd.DataFrame
"""A `DataSource`, where no string is a path."""
Group = tuple[Cell, ...]
"""Cells that differ only in their splits, and whose trials can share cohorts."""


@dataclass(frozen=True, eq=False)
class Plan:
    recipes: tuple[Recipe, ...]
    datasets: tuple[Dataset, ...]
    preset: Preset
    splits: int
    """The first this many of each data set, or all that it has."""
    conditions: Conditions
    tuner: Tuner = field(default_factory=resolve_tuner)
    tables_on_cpu: bool = False
    """Whether the device of `conditions` is for images alone."""

    @property
    def tables_only(self) -> bool:
        return not any(dataset.schema.image_shape for dataset in self.datasets)

    def on(self, workers: Workers) -> "Plan":
        conditions = replace(self.conditions, device=workers.device)
        return replace(self, conditions=conditions, tables_on_cpu=not workers.trains_tables)

    def conditions_for(self, dataset: Dataset, recipe: Recipe) -> Conditions:
        """A cell's device follows from its own data and method, whatever else the run has."""
        stays = not recipe.uses_gpu or (self.tables_on_cpu and not dataset.schema.image_shape)
        return replace(self.conditions, device="cpu") if stays else self.conditions

    def sizes(self, dataset: Dataset) -> Sizes:
        """A table is as large as its largest split, which may be a sample of its rows."""
        rows = max(len(split.fit) + len(split.validation) + len(split.test) for split in dataset.splits)
        sizes = self.preset.sizes((rows, *dataset.inputs.shape[1:]), len(dataset.splits[0].fit))
        return self.tuner.sizes(sizes, self.conditions.protocol)

    def split_count(self, dataset: Dataset) -> int:
        return min(self.splits, len(dataset.splits))

    def recipes_for(self, dataset: Dataset) -> list[Recipe]:
        return [recipe for recipe in self.recipes if dataset.task in recipe.tasks]

    def cells(self) -> list[Cell]:
        """Each group of splits goes to all methods before the next, so an unfinished run is balanced."""
        cells = []
        for dataset in self.datasets:
            sizes, splits = self.sizes(dataset), range(self.split_count(dataset))
            for recipe in self.recipes_for(dataset):
                conditions = self.conditions_for(dataset, recipe)
                cells += [Cell(dataset, split, recipe, sizes, conditions, self.tuner) for split in splits]
        return sorted(cells, key=_first_split)

    def manifest(self, hardware: str) -> Manifest:
        preset, conditions = self.preset.name, self.conditions
        return Manifest(
            protocol=conditions.protocol.number,
            settings=stated(preset=preset, seed=conditions.seed, bf16=conditions.bf16, tuner=self.tuner.name),
            datasets={dataset.name: self._dataset_record(dataset) for dataset in self.datasets},
            methods={recipe.name: self._method_record(recipe) for recipe in self.recipes},
            cells={data.name: [recipe.name for recipe in self.recipes_for(data)] for data in self.datasets},
            tuners={self.tuner.name: self.tuner.fingerprint} if self.tuner.fingerprint else {},
            environments=[describe_environment(hardware)],
        )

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

    def _method_record(self, recipe: Recipe) -> MethodRecord:
        max_depth = self.sizes(self.datasets[0]).max_depth
        space = recipe.space("classification", max_depth, self.conditions.protocol, embeds=True)
        ranges = {
            name: Range(float(s.lower), float(s.upper), bool(s.log), isinstance(s, IntegerHyperparameter))
            for name, s in space.items()
            if isinstance(s, NumericalHyperparameter)
        }
        record = MethodRecord(recipe.title, recipe.fingerprint, recipe.infers_depth, ranges)
        return replace(record, imports=recipe.imports, departures=recipe.departures)


def grouped(cells: Iterable[Cell]) -> list[Group]:
    """Cut cells that are in a plan's order into the groups that run side by side."""
    runs = itertools.groupby(cells, lambda c: (c.dataset, c.recipe, c.conditions, c.tuner, _first_split(c)))
    return [tuple(group) for _, group in runs]


def _first_split(cell: Cell) -> int:
    """Give the first split of the cell's group."""
    return cell.split - cell.split % SIDE_BY_SIDE[cell.conditions.device]


def make_plans(options: RunOptions) -> list[Plan]:
    """Give a plan for each seed and tuner. Data is read again only where the seed decides its splits."""
    tuners = {seed: _tuners(options, seed) for seed in options.seeds}
    recipes = _working_methods(options, resolve_preset(options.preset))
    plan, plans = plan_data(options, options.seeds[0]), list[Plan]()
    for recipe in recipes:
        if not any(dataset.task in recipe.tasks for dataset in plan.datasets):
            refuse_task(recipe, plan.datasets[0].task)
    if options.bf16 and plan.tables_only:
        raise InputError("--bf16 applies to images only; leave it out.")
    for seed in options.seeds:
        if plans and any(dataset.unseeded for dataset in plan.datasets):
            plan = plan_data(options, seed)
        conditions = Conditions(PROTOCOL, seed, bf16=bool(options.bf16))
        plans += [replace(plan, recipes=recipes, conditions=conditions, tuner=each) for each in tuners[seed]]
    return plans


def plan_data(options: RunOptions, seed: int) -> Plan:
    """Give a plan that has its data sets and their splits, but no methods yet."""
    preset, pairs = resolve_preset(options.preset).on_images(options.train_images), options.pairs
    if pairs is None and options.splits is not None:
        count = whole_number("The number of splits", options.splits, least=1)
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
    return Plan((), datasets, preset, count, Conditions(PROTOCOL, seed))


def _tuners(options: RunOptions, seed: int) -> list[Tuner]:
    if earlier_run := as_path(options.settings_from):
        if options.tuners != (DEFAULT_TUNER,):
            raise InputError("--settings-from takes the place of a tuner; leave out one of the two.")
        return [Winners(earlier_run, seed)]
    tuners = list(map(resolve_tuner, options.tuners))
    if len({tuner.name.casefold() for tuner in tuners}) < len(tuners):
        raise InputError("Two tuners have the same name; rename one of the classes.")
    return tuners


def default_name(options: RunOptions) -> str:
    """Name the run's folder, for when the user does not."""
    first, *others = _sources(options)
    subject = first.replace(":", "-") if isinstance(first, str) else dataset_name(first)
    preset = Path(options.preset).stem if is_file(options.preset) else str(options.preset)
    parts = [options.suite or ("mixed" if others else subject), preset]
    if options.settings_from:
        parts.append("winners")
    elif options.tuners != (DEFAULT_TUNER,):
        parts.append("tuners" if len(options.tuners) > 1 else resolve_tuner(options.tuners[0]).name)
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


def _working_methods(options: RunOptions, preset: Preset) -> tuple[Recipe, ...]:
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
    except OverdueError as place:
        message = f"{recipe.name}: search_space() took over {seconds:g} s, and was at {place}."
        raise MethodError(message) from None
