"""The paper's figure 5: a run's saved models, scored on turned and on corrupted test images."""

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from analysis.formulas import confidence_bins, top_label
from analysis.metrics import score
from benchmark.data import download, image_files
from benchmark.data.corruptions import CORRUPTIONS, SEVERITIES, corrupt
from benchmark.data.image_sets import IMAGE_SETS, Labelled, read_cifar10_c
from benchmark.data.transforms import rotate
from benchmark.errors import MethodError
from benchmark.execution.driver import gather
from benchmark.execution.scheduler import Job
from benchmark.seeds import derive_seed
from benchmark.studies.saved import OfSavedModels
from benchmark.studies.study import Piece, PieceContext, Subjects, Tables
from benchmark.training.train import FinalModel

ANGLES = tuple(range(0, 181, 15))

Images = Callable[[int, int], np.ndarray]
"""The test images at a level of shift, given that level and a seed."""


@dataclass(frozen=True)
class ShiftScale:
    turned: int
    corrupted: int
    """Test images at each angle, and for each corruption and severity."""
    corruptions: tuple[str, ...] = tuple(CORRUPTIONS)
    official: bool = False
    """Whether cifar10's corruptions are the files of CIFAR-10-C."""


_SCALES = {
    "smoke": ShiftScale(40, 20, ("gaussian_noise", "fog")),
    "quick": ShiftScale(1000, 500),
    "standard": ShiftScale(10_000, 2000),
    "paper": ShiftScale(10_000, 10_000),
}


class Shift(OfSavedModels):
    """Grey images are turned, and colour images are corrupted. A piece makes its images once, for all methods."""

    sizes: ShiftScale

    def __init__(self, preset: str, subjects: Subjects) -> None:
        self.load("shift", subjects)
        sizes = _SCALES[preset]
        files = {name: image_files.CIFAR10_C[name] for name in sizes.corruptions}
        self.sizes = replace(
            sizes, official="cifar10" in self.models and any(map(download.copies, files.values()))
        )
        self._official = {name: download.fetch(file) for name, file in files.items() if self.sizes.official}
        self._tests = {name: IMAGE_SETS[name].test(self._count(name)) for name in self.models}

    def _count(self, name: str) -> int:
        return self.sizes.corrupted if _in_colour(name) else self.sizes.turned

    @property
    def scale(self) -> str:
        tested = dict.fromkeys(
            f"{self._count(name):,} test images "
            + (
                f"for each corruption ({self._source(name)}) and severity"
                if _in_colour(name)
                else "at each angle"
            )
            for name in self.models
        )
        return f"{self.trained(self.models)} {', and '.join(tested)}."

    def _source(self, name: str) -> str:
        return "CIFAR-10-C" if name == "cifar10" and self.sizes.official else "generated"

    def pieces(self) -> list[Piece]:
        return [
            Piece(
                self.key(name, change),
                len(levels) * self._count(name) * len(models) // 20,
                functools.partial(self._score, name, change, levels, images),
            )
            for name, models in self.models.items()
            for change, levels, images in self._changes(name)
        ]

    def _changes(self, name: str) -> Iterator[tuple[str, tuple[int, ...], Images]]:
        clean = self._tests[name].images
        if not _in_colour(name):
            yield "rotation", ANGLES, lambda angle, seed: rotate(clean, angle)
            return

        def corrupted(corruption: str, severity: int, seed: int) -> np.ndarray:
            if self._source(name) != "generated":
                return read_cifar10_c(self._official[corruption], severity, len(clean))
            return corrupt(
                clean, corruption, severity, np.random.default_rng(derive_seed(seed, corruption, severity))
            )

        yield "clean", (0,), lambda level, seed: clean
        for corruption in self.sizes.corruptions:
            yield corruption, SEVERITIES, functools.partial(corrupted, corruption)

    def _score(
        self, name: str, change: str, levels: tuple[int, ...], images: Images, context: PieceContext
    ) -> Job[Tables]:
        shifted = {level: Labelled(images(level, context.seed), self._tests[name].labels) for level in levels}
        works = [ScoreShifted(model.on(context.conditions.device)) for model in self.models[name].values()]
        results = yield from gather(works, shifted)
        shift = f"{self._source(name)} corruption" if _in_colour(name) else "rotation"
        place = {"dataset": name, "shift": shift, "change": change}
        return {
            table: pd.DataFrame([place | row for result in results for row in result[table]])
            for table in ("scores", "reliability")
        }

    def summarise(self, tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
        """Means over all shifted levels and corruptions, beside the error on the clean images."""
        scores, keys = tables["scores"], ["dataset", "shift", "method"]
        clean = scores[scores["level"] == 0].set_index(keys)["error"].rename("clean_error")
        shifted = (
            scores[scores["level"] > 0].groupby(keys, sort=False)[["error", "ll", "brier", "ece"]].mean()
        )
        return pd.concat([clean, shifted.add_prefix("shifted_")], axis=1).reset_index()


def _in_colour(name: str) -> bool:
    return IMAGE_SETS[name].shape[0] == 3


@dataclass(frozen=True, eq=False)
class ScoreShifted:
    model: FinalModel

    def __call__(self, shifted: Mapping[int, Labelled]) -> dict[str, list[dict[str, object]]]:
        method, scores, bins = self.model.setup.recipe.name, [], []
        for level, test in shifted.items():
            predictive, place = self.model.predict(test.images), {"level": level, "method": method}
            if predictive is None:
                raise MethodError(f"{method}'s predictions on shifted images are not finite.")
            scores.append(place | score(predictive, test.labels))
            for count, confidence, accuracy in zip(
                *confidence_bins(*top_label(predictive, test.labels)), strict=True
            ):
                bins.append(place | {"images": count, "confidence": confidence, "accuracy": accuracy})
        return {"scores": scores, "reliability": bins}
