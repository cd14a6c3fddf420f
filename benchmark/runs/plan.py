"""The cells that a command asks for, in the order in which they are made."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from ConfigSpace import ConfigurationSpace
from ConfigSpace.hyperparameters import IntegerHyperparameter, NumericalHyperparameter

from benchmark.cells.bundle import Bundle
from benchmark.datasets.dataset import Dataset
from benchmark.learners.recipes import Recipe
from benchmark.presets import BLOCK, Preset, Sizes
from benchmark.store.environment import describe_environment
from benchmark.store.manifest import DatasetRecord, Manifest, MethodRecord
from benchmark.tuners.winners import Winners
from methods.problem import Config


@dataclass(frozen=True, eq=False)
class Plan:
    recipes: tuple[Recipe, ...]
    datasets: tuple[Dataset, ...]
    preset: Preset
    splits: int
    """The first this many of each data set, or all that it has."""
    seed: int
    device: str = "cpu"
    bf16: bool = False
    tuner: str = "bohb"
    """How settings are chosen, as run.json records it: one of `TUNERS`, or the origin of `winners`."""
    winners: Winners | None = None
    """Settings to use without a search."""

    def sizes(self, dataset: Dataset) -> Sizes:
        return self.preset.sizes(dataset.inputs.shape, len(dataset.splits[0].fit)).for_tuner(self.tuner)

    def split_count(self, dataset: Dataset) -> int:
        return min(self.splits, len(dataset.splits))

    def bundles(self) -> Iterator[Bundle]:
        """Each bundle of splits goes to all methods before the next, so an unfinished run is balanced."""
        for first in range(0, max(map(self.split_count, self.datasets)), BLOCK):
            for dataset in self.datasets:
                splits = tuple(range(first, min(first + BLOCK, self.split_count(dataset))))
                for recipe in self.recipes if splits else ():
                    given = self._given(dataset, splits, recipe)
                    yield Bundle(
                        dataset, splits, recipe, self.sizes(dataset), self.seed, self.device, self.bf16, given
                    )

    def _given(self, dataset: Dataset, splits: tuple[int, ...], recipe: Recipe) -> dict[int, Config] | None:
        max_depth = self.sizes(dataset).max_depth
        if self.winners:
            return {split: self.winners.config(dataset.name, split, recipe, max_depth) for split in splits}
        return (
            dict.fromkeys(splits, recipe.defaults(dataset.task, max_depth))
            if self.tuner == "default"
            else None
        )

    def manifest(self, hardware: str) -> Manifest:
        settings: dict[str, Any] = {"preset": self.preset.name, "seed": self.seed}
        settings |= {"bf16": True} if self.bf16 else {}
        settings |= {"tuner": self.tuner} if self.tuner != "bohb" else {}
        return Manifest(
            settings=settings,
            datasets={dataset.name: self._dataset_record(dataset) for dataset in self.datasets},
            methods={recipe.name: self._method_record(recipe) for recipe in self.recipes},
            cells={dataset.name: [recipe.name for recipe in self.recipes] for dataset in self.datasets},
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
            note=dataset.note,
            classes=list(dataset.classes),
            sizes=json.loads(json.dumps(asdict(self.sizes(dataset)))),  # as it reads back
        )

    def _method_record(self, recipe: Recipe) -> MethodRecord:
        space = recipe.space("classification", self.sizes(self.datasets[0]).max_depth)
        return MethodRecord(recipe.title, recipe.fingerprint, recipe.infers_depth, _ranges(space))


def _ranges(space: ConfigurationSpace) -> dict[str, dict[str, Any]]:
    return {
        name: {
            "lower": float(setting.lower),
            "upper": float(setting.upper),
            "log": bool(setting.log),
            "integer": isinstance(setting, IntegerHyperparameter),
        }
        for name, setting in space.items()
        if isinstance(setting, NumericalHyperparameter)
    }
