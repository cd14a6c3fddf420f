"""Turns the options of a command into the cells that it asks for, in the order in which they are made."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from ConfigSpace.hyperparameters import IntegerHyperparameter, NumericalHyperparameter

from analysis.results import Range
from benchmark.data.dataset import Dataset
from benchmark.data.given import MOST_FOLDS
from benchmark.errors import InputError, whole_number
from benchmark.execution.workers import Workers
from benchmark.options import RunOptions, as_path
from benchmark.presets import Preset, Sizes
from benchmark.protocol import PROTOCOL
from benchmark.reading.preset_file import is_file, resolve_preset
from benchmark.reading.user import dataset_name
from benchmark.runs.cell import Cell
from benchmark.runs.request import find_sources, load_datasets, working_methods
from benchmark.store.environment import describe_environment
from benchmark.store.manifest import DatasetRecord, Manifest, MethodRecord, stated
from benchmark.store.names import folder_name
from benchmark.training.learner import Conditions
from benchmark.training.lookup import refuse_task
from benchmark.training.recipes import Recipe
from benchmark.tuners import DEFAULT_TUNER
from benchmark.tuners.tuner import Tuner, resolve_tuner
from benchmark.tuners.winners import Winners

SIDE_BY_SIDE = {"cpu": 5, "cuda": 20}
"""How many splits are searched side by side. A GPU needs large cohorts."""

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
        sizes = self.preset.sizes(dataset.inputs.shape, len(dataset.splits[0].fit))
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
        return sorted(cells, key=_first_of_group)

    def manifest(self, hardware: str) -> Manifest:
        conditions = self.conditions
        return Manifest(
            protocol=conditions.protocol.number,
            settings=stated(
                preset=self.preset.name, seed=conditions.seed, bf16=conditions.bf16, tuner=self.tuner.name
            ),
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
        return MethodRecord(
            recipe.title, recipe.fingerprint, recipe.infers_depth, ranges, recipe.imports, recipe.departures
        )


def make_plans(options: RunOptions) -> list[Plan]:
    """Give a plan for each seed and tuner. Data is read again only where the seed decides its splits."""
    tuners = {seed: _tuners(options, seed) for seed in options.seeds}
    recipes = working_methods(options, resolve_preset(options.preset))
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
        if count > (most := max(len(dataset.splits) for dataset in datasets)):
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
    first, *others = find_sources(options)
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


def grouped(cells: Iterable[Cell]) -> list[Group]:
    """Cut cells that are in a plan's order into the groups that run side by side."""
    groups = itertools.groupby(
        cells, lambda c: (c.dataset, c.recipe, c.conditions, c.tuner, _first_of_group(c))
    )
    return [tuple(group) for _, group in groups]


def _first_of_group(cell: Cell) -> int:
    return cell.split - cell.split % SIDE_BY_SIDE[cell.conditions.device]
