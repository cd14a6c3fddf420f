"""The cells that a command asks for, in the order in which they are made."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from ConfigSpace import ConfigurationSpace
from ConfigSpace.hyperparameters import IntegerHyperparameter, NumericalHyperparameter

from analysis.results import Range
from benchmark.data.dataset import Dataset
from benchmark.presets import Preset, Sizes
from benchmark.runs.cell import Cell
from benchmark.store.environment import describe_environment
from benchmark.store.manifest import DatasetRecord, Manifest, MethodRecord, stated
from benchmark.training.learner import Conditions
from benchmark.training.recipes import Recipe
from benchmark.tuners.tuner import Tuner, resolve_tuner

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

    def on(self, device: str, tables_on_cpu: bool = False) -> "Plan":
        return replace(self, conditions=replace(self.conditions, device=device), tables_on_cpu=tables_on_cpu)

    def conditions_for(self, dataset: Dataset, recipe: Recipe) -> Conditions:
        """A cell's device follows from its own data and method, whatever else the run has."""
        stays = not recipe.uses_gpu or (self.tables_on_cpu and not dataset.schema.image_shape)
        return replace(self.conditions, device="cpu") if stays else self.conditions

    def sizes(self, dataset: Dataset) -> Sizes:
        return self.tuner.sizes(
            self.preset.sizes(dataset.inputs.shape, len(dataset.splits[0].fit)), self.conditions.protocol
        )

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
            cells={
                dataset.name: [recipe.name for recipe in self.recipes_for(dataset)]
                for dataset in self.datasets
            },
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
        space = recipe.space(
            "classification", self.sizes(self.datasets[0]).max_depth, self.conditions.protocol, embeds=True
        )
        return MethodRecord(
            recipe.title,
            recipe.fingerprint,
            recipe.infers_depth,
            _ranges(space),
            recipe.imports,
            recipe.departures,
        )


def grouped(cells: Iterable[Cell]) -> list[Group]:
    """Cut cells that are in a plan's order into the groups that run side by side."""
    groups = itertools.groupby(
        cells, lambda c: (c.dataset, c.recipe, c.conditions, c.tuner, _first_of_group(c))
    )
    return [tuple(group) for _, group in groups]


def _first_of_group(cell: Cell) -> int:
    return cell.split - cell.split % SIDE_BY_SIDE[cell.conditions.device]


def _ranges(space: ConfigurationSpace) -> dict[str, Range]:
    return {
        name: Range(
            float(setting.lower),
            float(setting.upper),
            bool(setting.log),
            isinstance(setting, IntegerHyperparameter),
        )
        for name, setting in space.items()
        if isinstance(setting, NumericalHyperparameter)
    }
