"""The work of the studies of MC dropout. Each task is given the training and the test rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from analysis.distributions.mixtures import CategoricalMixture
from analysis.metrics import score
from benchmark.data.transforms import corrupt_pixels
from benchmark.errors import MethodError
from benchmark.execution.driver import gather
from benchmark.execution.scheduler import Job
from benchmark.seeds import derive_seed
from benchmark.studies.study import PieceContext, Tables
from benchmark.training.learner import Rows
from benchmark.training.setup import Setup
from benchmark.training.train import FinalModel, Trial, train_alone
from methods.core.problem import Config

Data = tuple[Rows, Rows]
DIGITS = "all digits"
"""The key under which workers keep that data."""

RATE = 0.5
"""The poster's probability that a unit is dropped."""
CORRUPTED_PERCENT = (0, 20, 40, 60, 80, 100)
BATCH = 64
_SHARING_MASKS = 25


def corruption_table(
    model: FinalModel, counts: tuple[int, ...], context: PieceContext, data: Data
) -> Job[pd.DataFrame]:
    works = [Corrupted(model, percent, context.seed, counts) for percent in CORRUPTED_PERCENT]
    return pd.concat((yield from gather(works, data, DIGITS)))


def passes_table(
    model: FinalModel, rates: tuple[float, ...], few: int, repeats: int, context: PieceContext, data: Data
) -> Job[pd.DataFrame]:
    """The mean and the sd of the error, over predictions that are repeated with other masks."""
    seeds = [derive_seed(context.seed, "repeat", number) for number in range(repeats)]
    works = [Passes(replace(model, network=replace(model.network, seed=seed)), rates, few) for seed in seeds]
    errors = pd.concat((yield from gather(works, data, DIGITS)))
    return errors.groupby(["test_rate", "passes"], as_index=False)["error"].agg(error="mean", error_sd="std")


@dataclass(frozen=True, eq=False)
class TrainWithCurve:
    """Train on the first `images` rows, and score a few training and test rows at each stop. No stop is chosen."""

    setup: Setup
    config: Config
    network_seed: int
    images: int
    stops: tuple[int, ...]
    few: int
    percents: tuple[int, ...] = (0,)
    """The test rows are scored with each of these shares of their pixels corrupted."""
    seed: int = 0

    def __call__(self, data: Data) -> tuple[FinalModel, pd.DataFrame]:
        train, test = data[0][: self.images], data[1]
        parts = [("training", 0, train[: self.few])] + [
            ("test", percent, Rows(_corrupt(test.inputs, percent, self.seed), test.targets)[: self.few])
            for percent in self.percents
        ]
        brief = replace(self.setup, sizes=replace(self.setup.sizes, draws=self.setup.sizes.validation_draws))
        trial, curve = Trial(self.config, self.stops[-1], seed=self.network_seed), []
        for trained in train_alone(self.setup, trial, train, stops=self.stops):
            model = cast(FinalModel, trained.model)
            for part, percent, rows in parts:
                for way, mixture in _both_ways(replace(model, setup=brief), rows.inputs):
                    place = {"step": trained.step, "part": part, "prediction": way}
                    curve.append(place | _scores(mixture, rows) | {"corrupted": percent})
        return model, pd.DataFrame(curve)


@dataclass(frozen=True, eq=False)
class Corrupted:
    """Score the first `counts` test images with a share of their pixels replaced, the same for every model."""

    model: FinalModel
    percent: int
    seed: int
    counts: tuple[int, ...]

    def __call__(self, data: Data) -> pd.DataFrame:
        test = Rows(_corrupt(data[1].inputs, self.percent, self.seed), data[1].targets)
        rows = []
        for way, mixture in _both_ways(self.model, test.inputs[: max(self.counts)]):
            for count in self.counts:
                first = CategoricalMixture(np.ones(1), mixture.mean[None, :count])
                scores = _scores(first, test[:count])
                if way == "mc":
                    wrong = first.mean.argmax(1) != test.targets[:count]
                    scores["error_auroc"] = finding_errors(mixture.mutual_information[:count], wrong)
                rows.append({"corrupted": self.percent, "prediction": way, "images": count, **scores})
        return pd.DataFrame(rows)


@dataclass(frozen=True, eq=False)
class Passes:
    """The error of the mean of the first 1, 2, ... passes, at each test-time rate. Rate 0 is standard dropout."""

    model: FinalModel
    rates: tuple[float, ...]
    few: int

    def __call__(self, data: Data) -> pd.DataFrame:
        test, rows = data[1][: self.few], []
        for rate in (0.0, *self.rates):
            options = {"dropout_rate": rate} if rate else {"mean_weights": True}
            guesses = _predict(self.model, test.inputs, **options).probs.cumsum(0).argmax(2)
            errors = (guesses != test.targets).mean(1)
            rows += [(rate, passes, error) for passes, error in enumerate(errors, start=1)]
        return pd.DataFrame(rows, columns=["test_rate", "passes", "error"])


@dataclass(frozen=True, eq=False)
class Ambiguous:
    """The samples for the test image whose second likeliest class is likeliest, and the images that figures show."""

    model: FinalModel
    few: int
    percents: tuple[int, ...]
    seed: int

    def __call__(self, data: Data) -> Tables:
        test = data[1]
        mixture = _predict(self.model, test.inputs[: self.few])
        ranked = np.sort(mixture.mean, axis=1)
        chosen = int(np.argmax(ranked[:, -2]))
        standard = _predict(self.model, test.inputs[chosen : chosen + 1], mean_weights=True).mean[0]
        passes = [("standard", 0, standard), *(("mc", i, p) for i, p in enumerate(mixture.probs[:, chosen]))]
        samples = [(way, i, digit, p) for way, i, probs in passes for digit, p in enumerate(probs)]
        images = [("ambiguous", chosen, test.inputs[chosen])]
        images += [(f"corrupted {p}", 0, _corrupt(test.inputs, p, self.seed)[0]) for p in self.percents]
        return {
            "samples": pd.DataFrame(samples, columns=["prediction", "pass", "digit", "probability"]),
            "images": pd.DataFrame(
                [(name, i, test.targets[i], " ".join(map(str, image.flat))) for name, i, image in images],
                columns=["image", "test_index", "label", "pixels"],
            ),
        }


def finding_errors(doubt: np.ndarray, wrong: np.ndarray) -> float:
    """The chance that a misread image gets more doubt than one read rightly. NaN unless there are both."""
    from sklearn.metrics import roc_auc_score

    return float(roc_auc_score(wrong, doubt)) if 0 < wrong.mean() < 1 else np.nan


def _corrupt(images: np.ndarray, percent: int, seed: int) -> np.ndarray:
    return corrupt_pixels(images, percent / 100, np.random.default_rng([seed, percent]))


def _predict(model: FinalModel, images: np.ndarray, **options: Any) -> CategoricalMixture:
    """A model's own passes give all rows the same masks, whose luck would not average out over the images."""
    group, parts = len(images) if options.get("mean_weights") else _SHARING_MASKS, []
    for start in range(0, len(images), group):
        network = replace(model.network, seed=derive_seed(model.network.seed, start))
        mixture = replace(model, network=network).predict(images[start : start + group], **options)
        if mixture is None:
            raise MethodError("The network diverged.")
        parts.append(cast(CategoricalMixture, mixture))
    return CategoricalMixture(parts[0].weights, np.concatenate([part.probs for part in parts], axis=1))


def _both_ways(model: FinalModel, images: np.ndarray) -> Iterator[tuple[str, CategoricalMixture]]:
    yield "standard", _predict(model, images, mean_weights=True)
    if dict(model.setup.recipe.fixed)["rate"]:  # without dropout, all passes are that one
        yield "mc", _predict(model, images)


def _scores(mixture: CategoricalMixture, rows: Rows) -> dict[str, float]:
    metrics = score(mixture, rows.targets)
    confidence = float(mixture.mean.max(1).mean())
    return {
        "confidence": confidence,
        "accuracy": 1 - metrics["error"],
        "ll": metrics["ll"],
        "ece": metrics["ece"],
    }
