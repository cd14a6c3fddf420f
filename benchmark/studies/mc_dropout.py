"""MC dropout against standard dropout on MNIST, after the poster of Burt, Ísaksson, Shah and Sun.

The study has two set-ups: `mc-dropout` tunes a small LeNet at several rates, and `poster` has the poster's own.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import methodcaller
from typing import Any, cast

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from analysis.distributions.mixtures import CategoricalMixture
from analysis.metrics import score
from analysis.report.formatting import counted
from benchmark.data.transforms import corrupt_pixels
from benchmark.errors import MethodError
from benchmark.execution.driver import gather
from benchmark.execution.scheduler import Job
from benchmark.presets import Bracket, Sizes
from benchmark.protocol import derive_seed
from benchmark.studies.study import Piece, Study, Tables, by_preset, mnist
from benchmark.training.learner import Rows
from benchmark.training.recipes import Recipe
from benchmark.training.setup import Setup
from benchmark.training.train import FinalModel, Trial, TrialData, train_unvalidated
from methods.studies.lenet import POSITIONS

_RATE = 0.5  # the poster's probability that a unit is dropped
_TRAINING_RATES = (_RATE, 0.0, 0.1, 0.25, 0.75)
_CORRUPTED_PERCENTS = (0, 20, 40, 60, 80, 100)
_NO_DROPOUT = "no dropout"
_BATCH = 64
_IMAGES_SHARING_MASKS = 25


@dataclass(frozen=True, eq=False)
class _Digits:
    """The images, which workers keep, and the work that is done on them."""

    train: Rows
    test: Rows
    few: int
    seed: int

    def corrupted(self, percent: int) -> Rows:
        """Give the test images with a share of their pixels replaced, the same for every model."""
        generator = np.random.default_rng([self.seed, percent])
        return Rows(corrupt_pixels(self.test.inputs, percent / 100, generator), self.test.targets)

    def curve(
        self, setup: Setup, trial: Trial, images: int, stops: tuple[int, ...], percents: Sequence[int]
    ) -> tuple[FinalModel, pd.DataFrame]:
        """Train on the first `images`, and score a few of them and of the test images at each stop."""
        train, curve = self.train[:images], []
        parts = [("training", 0, train[: self.few])]
        parts += [("test", percent, self.corrupted(percent)[: self.few]) for percent in percents]
        brief = replace(setup, sizes=replace(setup.sizes, draws=setup.sizes.validation_draws))
        for trained in train_unvalidated(setup, [trial], train, stops=stops)[0]:
            model = cast(FinalModel, trained.model)
            for part, percent, rows in parts:
                for way, mixture in _both_ways(replace(model, setup=brief), rows.inputs):
                    place = {"step": trained.step, "part": part, "prediction": way}
                    curve.append(place | _scores(mixture, rows) | {"corrupted": percent})
        return model, pd.DataFrame(curve)

    def corruption(self, model: FinalModel, percent: int, images: int) -> pd.DataFrame:
        """Score the first so many corrupted images."""
        test, rows = self.corrupted(percent)[:images], []
        for way, mixture in _both_ways(model, test.inputs):
            row = {"corrupted": percent, "prediction": way, "images": images, **_scores(mixture, test)}
            if way == "mc":
                wrong = mixture.mean.argmax(1) != test.targets
                row["error_auroc"] = finding_errors(mixture.mutual_information, wrong)
            rows.append(row)
        return pd.DataFrame(rows)

    def passes(self, model: FinalModel, rates: Sequence[float], repeat: int) -> pd.DataFrame:
        """Give the error of the mean of the first 1, 2, ... passes at each rate, where 0 is standard dropout."""
        model = _reseeded(model, derive_seed(self.seed, "repeat", repeat))
        test, rows = self.test[: self.few], []
        for rate in (0.0, *rates):
            options = {"dropout_rate": rate} if rate else {"mean_weights": True}
            guesses = _predict(model, test.inputs, **options).probs.cumsum(0).argmax(2)
            errors = (guesses != test.targets).mean(1)
            rows += [(rate, passes, error) for passes, error in enumerate(errors, start=1)]
        return pd.DataFrame(rows, columns=["test_rate", "passes", "error"])

    def ambiguous(self, model: FinalModel) -> Tables:
        """Give the passes for the image whose second likeliest class is likeliest, and the images of the figures."""
        test = self.test
        mixture = _predict(model, test.inputs[: self.few])
        chosen = int(np.argmax(np.sort(mixture.mean, axis=1)[:, -2]))
        standard = _predict(model, test.inputs[chosen : chosen + 1], mean_weights=True).mean[0]
        passes = [("standard", 0, standard), *(("mc", i, p) for i, p in enumerate(mixture.probs[:, chosen]))]
        samples = [(way, i, digit, p) for way, i, probs in passes for digit, p in enumerate(probs)]
        shown = [("ambiguous", chosen, test.inputs[chosen])]
        shown += [(f"corrupted {each}", 0, self.corrupted(each).inputs[0]) for each in _CORRUPTED_PERCENTS]
        images = [(name, i, test.targets[i], " ".join(map(str, image.flat))) for name, i, image in shown]
        return {
            "samples": pd.DataFrame(samples, columns=["prediction", "pass", "digit", "probability"]),
            "images": pd.DataFrame(images, columns=["image", "test_index", "label", "pixels"]),
        }


@dataclass(init=False)
class _DropoutStudy(Study):
    """Both set-ups train, corrupt and summarise alike."""

    width: int
    passes: int
    test_images: int
    few_images: int
    """For learning curves, validation, repeats, and the other training rates under corruption."""
    repeats: int
    images: int = by_preset(1280, 60_000)

    def load(self) -> None:
        train, test = mnist()
        self._digits = _Digits(train[: self.images], test[: self.test_images], self.few_images, self.seed)

    def summarise(self, tables: Tables) -> pd.DataFrame:
        scores = tables["corruption"]
        keys = [name for name in ("position", "corrupted") if name in scores]
        means = scores.pivot_table(["confidence", "accuracy"], keys, "prediction", sort=False)
        return means.set_axis(["_".join(names) for names in means], axis=1).reset_index()

    def _gather(self, work: str, calls: Sequence[tuple]) -> Job[list[Any]]:
        """Have the workers call the named method of `_Digits` with each of these tuples of arguments."""
        return gather([methodcaller(work, *arguments) for arguments in calls], self._digits, "all digits")

    def _corruption(self, model: FinalModel, images: int) -> Job[pd.DataFrame]:
        calls = [(model, percent, images) for percent in _CORRUPTED_PERCENTS]
        return pd.concat((yield from self._gather("corruption", calls)))

    def _passes(self, model: FinalModel, *rates: float) -> Job[pd.DataFrame]:
        """Give the mean and the sd of the error, over predictions that are repeated with other masks."""
        found = yield from self._gather("passes", [(model, rates, i) for i in range(self.repeats)])
        errors = pd.concat(found).groupby(["test_rate", "passes"], as_index=False)["error"]
        return errors.agg(error="mean", error_sd="std")


@dataclass(init=False)
class Tuned(_DropoutStudy):
    """Each training rate gets its own search for the learning rate and the decay, on held-out training images."""

    width: int = by_preset(4, 16, 20, 32)
    passes: int = by_preset(4, 20, 64, 128)
    test_images: int = by_preset(100, 10_000)
    few_images: int = by_preset(50, 1000, 5000, 10_000)
    repeats: int = by_preset(2, 10)
    steps: int = by_preset(40, 1875, 18_750, 46_875)
    """Of every network, whatever its share of the data."""
    budgets: tuple[int, ...] = by_preset((5, 15), (60, 180, 540), (500, 1500, 4500), (2000, 6000, 18_000))
    bracket: Bracket = by_preset(  # noqa: RUF009
        Bracket((2,), (1,)), Bracket((6, 3), (3, 1)), Bracket((8, 10), (6, 2)), Bracket((16, 11), (9, 3))
    )
    curve_points: int = by_preset(2, 8, 10)

    def scale(self) -> str:
        return (
            f"A LeNet with {self.width} and {2 * self.width} channels and {8 * self.width} dense units, "
            f"{self.steps:,} steps of {_BATCH} images, up to {self.passes} passes, one seed."
        )

    def pieces(self) -> Iterator[Piece]:
        for rate in _TRAINING_RATES:
            yield Piece(f"search-{rate}", self._sizes().search_steps, self._search(rate))
        for rate in _TRAINING_RATES:
            for divisor in (1, 4, 32) if rate in (0.0, _RATE) else (1,):
                yield Piece(f"train-{rate}-{divisor}", self.steps, self._network(rate, divisor), stage=1)

    def _sizes(self) -> Sizes:
        return Sizes(self.width, 3, self.budgets, (self.bracket,), _BATCH, 8, self.passes)

    def _setup(self, rate: float, rows: Rows) -> Setup:
        return self.setup(Recipe("lenet", fixed=(("rate", rate), ("depth", 3))), rows, self._sizes())

    def _search(self, rate: float) -> Job[Tables]:
        data = TrialData(self._digits.train[: -self.few_images], self._digits.train[-self.few_images :])
        found = yield from self.search(f"search-{rate}", self._setup(rate, data.fit), data, key="search")
        return {"searches": pd.DataFrame([{"rate": rate, **found}])}

    def _network(self, rate: float, divisor: int) -> Job[Tables]:
        winner = self.finished(f"search-{rate}")["searches"].iloc[0][["learning_rate", "weight_decay"]]
        trial = Trial(winner.to_dict(), self.steps, seed=derive_seed(self.seed))
        setup = self._setup(rate, self._digits.train)
        stops = tuple(np.linspace(0, self.steps, self.curve_points + 1)[1:].astype(int).tolist())
        images = setup.problem.rows // divisor
        ((model, curve),) = yield from self._gather("curve", [(setup, trial, images, stops, [0])])
        tables = {"curves": curve.drop(columns="corrupted").assign(rate=rate, training_images=images)}
        if divisor > 1:
            return tables
        tables["training-rates"] = (yield from self._corruption(model, self.few_images)).assign(rate=rate)
        if rate != _RATE:
            return tables
        tables["corruption"] = (yield from self._corruption(model, self.test_images)).assign(rate=rate)
        tables["passes"] = yield from self._passes(model, 0.1, 0.25, _RATE, 0.7)
        (digit,) = yield from self._gather("ambiguous", [(model,)])
        return tables | digit


@dataclass(init=False)
class Poster(_DropoutStudy):
    """The network and the optimiser are the poster's, and nothing is searched. Dropout's position varies."""

    width: int = by_preset(4, 20)
    passes: int = by_preset(4, 20, 50)
    test_images: int = by_preset(50, 500, 1000, 10_000)
    few_images: int = by_preset(25, 250, 500, 10_000)
    repeats: int = by_preset(2, 2, 5, 10)
    stops: tuple[int, ...] = by_preset(
        (20, 80),
        (250, 500, 1000, 2000),
        (250, 500, 1000, 2000, 4000, 8000),
        (1000, 5000, 20_000, 80_000, 240_000, 1_000_000, 5_000_000),
    )
    """The steps after which a network on all the images is scored."""
    scarce_stops: tuple[int, ...] = by_preset(
        (20,), (250, 500, 1000), (750, 1500, 3000), (1000, 5000, 20_000, 80_000)
    )
    """The same for one on a quarter of them, or a thirty-second."""
    seeds: int = by_preset(2, 1, 3)
    """For the networks that the claims are about: the poster's, and the one without dropout."""
    other_seeds: int = by_preset(2, 1, 1, 3)
    curve_passes: int = by_preset(2, 10, 10, 50)

    def scale(self) -> str:
        seeds = counted(self.seeds, "seed")
        if self.other_seeds < self.seeds:
            seeds += f" ({self.other_seeds} for other positions than the poster's)"
        return (
            f"The poster's LeNet with {self.width} channels at first, up to {self.stops[-1]:,} steps of {_BATCH} "
            f"images, {self.passes} passes on {self.test_images:,} test images ({self.curve_passes} on "
            f"{self.few_images:,} for the curves), {seeds}."
        )

    def pieces(self) -> Iterator[Piece]:
        for divisor, stops in ((1, self.stops), (4, self.scarce_stops), (32, self.scarce_stops)):
            for position in POSITIONS if divisor == 1 else (POSITIONS[0], POSITIONS[-1], _NO_DROPOUT):
                for seed in range(self.other_seeds if position in POSITIONS[1:] else self.seeds):
                    key = f"{position.split()[0]}-{divisor}-seed{seed}"
                    yield Piece(key, stops[-1], self._network(position, divisor, stops, seed))

    def _network(self, position: str, divisor: int, stops: tuple[int, ...], seed: int) -> Job[Tables]:
        rate, place = (0.0, POSITIONS[-1]) if position == _NO_DROPOUT else (_RATE, position)
        recipe = Recipe("poster", fixed=(("rate", rate), ("depth", 3), ("position", POSITIONS.index(place))))
        sizes = Sizes(self.width, 3, (), (), _BATCH, self.curve_passes, self.passes)
        setup = self.setup(recipe, self._digits.train, sizes)
        trial = Trial({}, stops[-1], seed=derive_seed(self.seed, seed))
        images, percents = setup.problem.rows // divisor, [0, 20, 40] if divisor == 1 else [0]
        ((model, curve),) = yield from self._gather("curve", [(setup, trial, images, stops, percents)])
        tables = {"curves": curve.assign(training_images=images)}
        if divisor == 1:
            tables["corruption"] = yield from self._corruption(model, self.test_images)
        if divisor == 1 and position == POSITIONS[0]:
            tables["passes"] = yield from self._passes(model, 0.1, _RATE)
        return {name: table.assign(position=position, seed=seed) for name, table in tables.items()}


def finding_errors(doubt: np.ndarray, wrong: np.ndarray) -> float:
    """Give the chance that a misread image gets more doubt than one read rightly, or NaN unless there are both."""
    return float(roc_auc_score(wrong, doubt)) if 0 < wrong.mean() < 1 else np.nan


def _reseeded(model: FinalModel, seed: int) -> FinalModel:
    return replace(model, network=replace(model.network, seed=seed))


def _predict(model: FinalModel, images: np.ndarray, **options: Any) -> CategoricalMixture:
    """A model's own passes give all rows the same masks, whose luck would not average out over the images."""
    group, parts = len(images) if options.get("mean_weights") else _IMAGES_SHARING_MASKS, []
    for start in range(0, len(images), group):
        reseeded = _reseeded(model, derive_seed(model.network.seed, start))
        mixture = reseeded.predict(images[start : start + group], **options)
        if not isinstance(mixture, CategoricalMixture):
            raise MethodError("The network diverged.")
        parts.append(mixture)
    return CategoricalMixture(parts[0].weights, np.concatenate([part.probs for part in parts], axis=1))


def _both_ways(model: FinalModel, images: np.ndarray) -> Iterator[tuple[str, CategoricalMixture]]:
    yield "standard", _predict(model, images, mean_weights=True)
    if dict(model.setup.recipe.fixed)["rate"]:  # without dropout, all passes are that one
        yield "mc", _predict(model, images)


def _scores(mixture: CategoricalMixture, rows: Rows) -> dict[str, float]:
    scores = score(mixture, rows.targets)
    top = {"confidence": float(mixture.mean.max(1).mean()), "accuracy": 1 - scores["error"]}
    return top | {"ll": scores["ll"], "ece": scores["ece"]}
