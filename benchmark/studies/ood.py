"""Out-of-distribution detection: whether a model's doubt tells images of another data set from its own."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis.distributions.mixtures import CategoricalMixture
from benchmark.data import download
from benchmark.data.image_sets import IMAGE_SETS
from benchmark.errors import InputError, MethodError
from benchmark.execution.driver import gather
from benchmark.execution.scheduler import Job
from benchmark.studies.saved import OfSavedModels
from benchmark.studies.study import Piece, PieceContext, Subjects, Tables
from benchmark.training.train import FinalModel

STRANGERS = {"mnist": "fashion-mnist", "fashion-mnist": "mnist", "cifar10": "svhn", "svhn": "cifar10"}
_DOWNLOADED = ("mnist", "fashion-mnist")  # the others are large, and are used only if they are there
_IMAGES = {"smoke": 40, "quick": 2000, "standard": 10_000, "paper": 10_000}
_ROUNDING = 1e-9  # nats, under which a single draw's information differs from 0 by chance


@dataclass(frozen=True)
class OodScale:
    images: int
    """Of each data set's test images."""


class OutOfDistribution(OfSavedModels):
    sizes: OodScale

    def __init__(self, preset: str, subjects: Subjects) -> None:
        self.load("ood", subjects)
        self.sizes = OodScale(_IMAGES[preset])
        self._names = [name for name in self.models if _at_hand(STRANGERS[name])]
        self._lacking = "".join(
            f" {name} is left out, as the official test images of {STRANGERS[name]} are missing."
            for name in self.models
            if name not in self._names
        )
        if not self._names or (self._lacking and subjects.datasets):
            raise InputError(f"{self._lacking.strip()} The `data` command downloads them.")
        needed = {each for name in self._names for each in (name, STRANGERS[name])}
        self._images = {name: IMAGE_SETS[name].test(self.sizes.images).images for name in sorted(needed)}

    @property
    def scale(self) -> str:
        return (
            f"{self.trained(self._names)} {self.sizes.images:,} test images of each data set.{self._lacking}"
        )

    def pieces(self) -> list[Piece]:
        return [
            Piece(
                self.key(name, STRANGERS[name]),
                self.sizes.images * len(self.models[name]) // 10,
                functools.partial(self._detect, name),
            )
            for name in self._names
        ]

    def _detect(self, name: str, context: PieceContext) -> Job[Tables]:
        works = [Detect(model.on(context.conditions.device)) for model in self.models[name].values()]
        rows = yield from gather(works, (self._images[name], self._images[STRANGERS[name]]))
        return {
            "detection": pd.DataFrame({"dataset": name, "against": STRANGERS[name], **row} for row in rows)
        }

    def summarise(self, tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
        return tables["detection"]


def _at_hand(name: str) -> bool:
    return name in _DOWNLOADED or all(map(download.locate, IMAGE_SETS[name].test_files))


@dataclass(frozen=True, eq=False)
class Detect:
    model: FinalModel

    def __call__(self, images: tuple[np.ndarray, np.ndarray]) -> dict[str, object]:
        """For the model's own test images, and the strange ones."""
        from sklearn.metrics import roc_auc_score

        method, predictive = self.model.setup.recipe.name, self.model.predict(np.concatenate(images))
        if predictive is None:
            raise MethodError(f"{method}'s predictions on the other images are not finite.")
        assert isinstance(predictive, CategoricalMixture)
        strange = np.repeat([False, True], list(map(len, images)))
        information = predictive.mutual_information
        return {
            "method": method,
            "auroc_entropy": roc_auc_score(strange, predictive.entropy),
            "auroc_mutual_information": roc_auc_score(strange, information)
            if information.max() > _ROUNDING
            else np.nan,
        }
