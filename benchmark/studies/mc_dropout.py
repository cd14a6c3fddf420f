"""MC dropout against standard dropout on MNIST, after the poster of Burt, Ísaksson, Shah and Sun."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmark.execution.driver import gather
from benchmark.execution.scheduler import Job
from benchmark.presets import Bracket, Sizes
from benchmark.seeds import derive_seed
from benchmark.studies.dropout_trials import (
    BATCH,
    CORRUPTED_PERCENT,
    DIGITS,
    RATE,
    Ambiguous,
    TrainWithCurve,
    corruption_table,
    passes_table,
)
from benchmark.studies.study import Piece, PieceContext, Study, Tables, mnist, search_record
from benchmark.training.learner import Rows
from benchmark.training.recipes import Recipe
from benchmark.training.setup import Setup
from benchmark.training.train import TrialData

TRAINING_RATES = (0.0, 0.1, 0.25, RATE, 0.75)
TEST_RATES = (0.1, 0.25, RATE, 0.7)
DATA_DIVISORS = (1, 4, 32)


@dataclass(frozen=True)
class DropoutScale:
    width: int
    steps: int
    """Of every network, whatever its share of the data."""
    budgets: tuple[int, ...]
    bracket: Bracket
    passes: int
    test_images: int
    few_images: int
    """For learning curves, validation, repeats, and the other training rates under corruption."""
    repeats: int = 10
    curve_points: int = 10
    images: int = 60_000


_SCALES = {
    "smoke": DropoutScale(
        4, 40, (5, 15), Bracket((2,), (1,)), 4, 100, 50, repeats=2, curve_points=2, images=1280
    ),
    "quick": DropoutScale(
        16, 1875, (60, 180, 540), Bracket((6, 3), (3, 1)), 20, 10_000, 1000, curve_points=8
    ),
    "standard": DropoutScale(20, 18_750, (500, 1500, 4500), Bracket((8, 10), (6, 2)), 64, 10_000, 5000),
    "paper": DropoutScale(32, 46_875, (2000, 6000, 18_000), Bracket((16, 11), (9, 3)), 128, 10_000, 10_000),
}


class MCDropoutStudy(Study):
    """Each training rate gets its own search for the learning rate and the decay, on held-out training images."""

    sizes: DropoutScale

    def __init__(self, preset: str) -> None:
        self.sizes = sizes = _SCALES[preset]
        train, test = mnist()
        train = train[: sizes.images]
        self._train, self._test = train, test[: sizes.test_images]
        self._search_data = TrialData(train[: -sizes.few_images], train[-sizes.few_images :])
        self._training = Sizes(sizes.width, 3, sizes.budgets, (sizes.bracket,), BATCH, 8, sizes.passes)

    @property
    def scale(self) -> str:
        sizes = self.sizes
        return (
            f"A LeNet with {sizes.width} and {2 * sizes.width} channels and {8 * sizes.width} dense units, "
            f"{sizes.steps:,} steps of {BATCH} images, up to {sizes.passes} passes, one seed."
        )

    def pieces(self) -> list[Piece]:
        rates = sorted(TRAINING_RATES, key=lambda rate: rate != RATE)  # the longest first
        searches = [
            Piece(f"search-{r}", self._training.search_steps, functools.partial(self._search, r))
            for r in rates
        ]
        return searches + [
            Piece(
                f"train-{rate}-{divisor}",
                self.sizes.steps,
                functools.partial(self._train_one, rate, divisor),
                1,
            )
            for rate in rates
            for divisor in (DATA_DIVISORS if rate in (0.0, RATE) else (1,))
        ]

    def summarise(self, tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
        rows = tables["corruption"][tables["corruption"]["rate"] == RATE].set_index(
            ["corrupted", "prediction"]
        )
        wide = {
            f"{measure}_{way}": rows[measure].xs(way, level="prediction")
            for measure in ("confidence", "accuracy")
            for way in ("standard", "mc")
        }
        return pd.DataFrame(wide).reset_index()

    def _setup(self, rate: float, rows: Rows, context: PieceContext) -> Setup:
        recipe = Recipe("lenet", fixed=(("rate", rate), ("depth", self._training.max_depth)))
        return context.setup(recipe, rows, self._training)

    def _search(self, rate: float, context: PieceContext) -> Job[Tables]:
        setup = self._setup(rate, self._search_data.fit, context)
        found = yield from context.search(setup, self._search_data, key="search")
        return {"searches": pd.DataFrame([{"rate": rate, **search_record(*found)}])}

    def _train_one(self, rate: float, divisor: int, context: PieceContext) -> Job[Tables]:
        sizes, few = self.sizes, self.sizes.few_images
        config = (
            context.finished(f"search-{rate}")["searches"]
            .iloc[0][["learning_rate", "weight_decay"]]
            .to_dict()
        )
        setup, shared = self._setup(rate, self._train, context), (self._train, self._test)
        stops = tuple(np.linspace(0, sizes.steps, sizes.curve_points + 1)[1:].astype(int).tolist())
        images = len(self._train.targets) // divisor
        work = TrainWithCurve(setup, config, derive_seed(context.seed), images, stops, few)
        ((model, curve),) = yield from gather([work], shared, DIGITS)
        tables = {"curves": curve.drop(columns="corrupted").assign(rate=rate, training_images=images)}
        if divisor > 1:
            return tables

        # The poster's own rate gets all test images for its table; the rates are compared on the first few.
        counts = (few, sizes.test_images) if rate == RATE else (few,)
        scores = (yield from corruption_table(model, counts, context, shared)).assign(rate=rate)
        tables["training-rates"] = scores[scores["images"] == few].drop_duplicates()
        if rate != RATE:
            return tables
        tables["corruption"] = scores[scores["images"] == sizes.test_images].drop_duplicates()
        tables["passes"] = yield from passes_table(model, TEST_RATES, few, sizes.repeats, context, shared)
        (digit,) = yield from gather([Ambiguous(model, few, CORRUPTED_PERCENT, context.seed)], shared, DIGITS)
        return tables | digit
