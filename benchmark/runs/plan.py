"""The cells that a command asks for, in the order in which they are made."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from ConfigSpace import ConfigurationSpace
from ConfigSpace.hyperparameters import IntegerHyperparameter, NumericalHyperparameter

from analysis.results import Range
from benchmark.cells.bundle import Bundle
from benchmark.data.dataset import Dataset
from benchmark.presets import Preset, Sizes
from benchmark.store.environment import describe_environment
from benchmark.store.manifest import DatasetRecord, Manifest, MethodRecord, stated
from benchmark.training.recipes import Recipe
from benchmark.training.setup import Conditions
from benchmark.tuners.tuner import Tuner, resolve_tuner

BUNDLE_SPLITS = {"cpu": 5, "cuda": 20}
"""How many splits are searched side by side. A GPU needs large cohorts."""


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

    def bundles(self) -> Iterator[Bundle]:
        """Each bundle of splits goes to all methods before the next, so an unfinished run is balanced."""
        for first in range(max(map(self.split_count, self.datasets))):
            for dataset in self.datasets:
                for recipe in self.recipes_for(dataset):
                    conditions = self.conditions_for(dataset, recipe)
                    together = BUNDLE_SPLITS[conditions.device]
                    splits = tuple(range(first, min(first + together, self.split_count(dataset))))
                    if splits and first % together == 0:
                        yield Bundle(dataset, splits, recipe, self.sizes(dataset), conditions, self.tuner)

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
