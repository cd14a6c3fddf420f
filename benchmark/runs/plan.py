"""Turns the options of a command into the cells that it asks for, in the order in which they are made.

`make_plans` is the way in. It joins the data sets, which datasets.py loads, to the methods and the tuners.
"""

import contextlib
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from ConfigSpace.hyperparameters import IntegerHyperparameter, NumericalHyperparameter

from analysis.results import Range
from benchmark.data.dataset import Dataset
from benchmark.errors import ContractError, InputError, MethodError
from benchmark.execution.executor import OverdueError, can_limit_time, time_limit
from benchmark.execution.workers import Workers
from benchmark.options import RunOptions
from benchmark.presets import Preset, Sizes
from benchmark.protocol import PROTOCOL
from benchmark.reading.options import as_path
from benchmark.reading.preset_file import resolve_preset
from benchmark.runs.cell import Cell
from benchmark.runs.datasets import DataPlan, plan_data
from benchmark.store.manifest import Manifest, MethodRecord, describe_environment
from benchmark.training import lookup
from benchmark.training.easy import check_mean, easy_problem
from benchmark.training.learner import Conditions
from benchmark.training.recipes import Recipe
from benchmark.tuners import DEFAULT_TUNER
from benchmark.tuners.search import Tuner, resolve_tuner
from benchmark.tuners.simple import Winners

SIDE_BY_SIDE = {"cpu": 5, "cuda": 20}
"""How many splits are searched side by side. A GPU needs large cohorts."""
SPACE_SECONDS = 30.0

Group = tuple[Cell, ...]
"""Cells that differ only in their splits, and whose trials can share cohorts."""


@dataclass(frozen=True, eq=False)
class Plan(DataPlan):
    """The cells of one seed and one tuner."""

    recipes: tuple[Recipe, ...]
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
        return self.tuner.sizes(super().sizes(dataset), self.conditions.protocol)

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
        conditions = self.conditions
        bare = self.data_manifest(conditions.seed, conditions.bf16, self.tuner.name)
        return replace(
            bare,
            protocol=conditions.protocol.number,
            methods={recipe.name: self._method_record(recipe) for recipe in self.recipes},
            cells={data.name: [recipe.name for recipe in self.recipes_for(data)] for data in self.datasets},
            tuners={self.tuner.name: self.tuner.fingerprint} if self.tuner.fingerprint else {},
            environments=[describe_environment(hardware)],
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
    data, plans = plan_data(options, options.seeds[0]), list[Plan]()
    for recipe in recipes:
        if not any(dataset.task in recipe.tasks for dataset in data.datasets):
            lookup.refuse_task(recipe, data.datasets[0].task)
    for seed in options.seeds:
        if plans and any(dataset.unseeded for dataset in data.datasets):
            data = plan_data(options, seed)
        conditions = Conditions(PROTOCOL, seed, bf16=bool(options.bf16))
        for tuner in tuners[seed]:
            plans.append(Plan(data.datasets, data.preset, data.splits, recipes, conditions, tuner))
    if options.bf16 and plans[0].tables_only:
        raise InputError("--bf16 applies to images only; leave it out.")
    return plans


def _tuners(options: RunOptions, seed: int) -> list[Tuner]:
    if earlier_run := as_path(options.settings_from):
        if options.tuners != (DEFAULT_TUNER,):
            raise InputError("--settings-from takes the place of a tuner; leave out one of the two.")
        return [Winners(earlier_run, seed)]
    tuners = list(map(resolve_tuner, options.tuners))
    if len({tuner.name.casefold() for tuner in tuners}) < len(tuners):
        raise InputError("Two tuners have the same name; rename one of the classes.")
    return tuners


def _working_methods(options: RunOptions, preset: Preset) -> tuple[Recipe, ...]:
    """A broken method gets a stand-in whose cells fail. If all are broken, the first error is raised."""
    seconds = min(options.trial_timeout or SPACE_SECONDS, SPACE_SECONDS) if can_limit_time() else None
    errors = []

    def resolve(each: str | type) -> Recipe:
        try:
            recipe = lookup.resolve_method(each)
            if recipe.code:
                lookup.refuse_misspelt_hooks(recipe)
                _try_space(recipe, preset.small.max_depth, seconds)
                _try_mean(recipe, seconds)
        except MethodError as error:
            errors.append(error)
            return lookup.stand_in(each, error)
        return recipe

    recipes = lookup.resolve_methods(options.methods, resolve)
    if len(errors) >= len(recipes):
        raise errors[0]
    return recipes


def _try_space(recipe: Recipe, max_depth: int, seconds: float | None) -> None:
    try:
        with time_limit(seconds):
            for task in recipe.tasks:
                recipe.space(task, max_depth, PROTOCOL, embeds=True)
    except OverdueError as place:
        message = f"{recipe.name}: search_space() took over {seconds:g} s, and was at {place}."
        raise MethodError(message) from None


def _try_mean(recipe: Recipe, seconds: float | None) -> None:
    """Any other error may be due to the easy problem, and is left for training to report."""
    if recipe.style != "module" or "regression" not in recipe.tasks:
        return
    try:
        with contextlib.suppress(MethodError, OverdueError), time_limit(seconds):
            check_mean(*easy_problem(recipe, "regression", images=False))
    except ContractError as error:
        raise MethodError(f"{recipe.name}: {error}.") from None
