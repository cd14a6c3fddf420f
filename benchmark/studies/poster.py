"""The poster on MC dropout with its own network and optimiser, over dropout's position and the steps of training."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from benchmark.execution.driver import gather
from benchmark.execution.scheduler import Job
from benchmark.presets import Sizes
from benchmark.seeds import derive_seed
from benchmark.studies.dropout_trials import (
    BATCH,
    DIGITS,
    RATE,
    TrainWithCurve,
    corruption_table,
    passes_table,
)
from benchmark.studies.study import Piece, PieceContext, Study, Tables, mnist
from benchmark.training.recipes import Recipe
from methods.studies.poster import POSITIONS

_NO_DROPOUT = "no dropout"
_CURVE_PERCENTS = (0, 20, 40)


@dataclass(frozen=True)
class PosterScale:
    stops: tuple[int, ...]
    """The steps after which a network on all the images is scored."""
    scarce_stops: tuple[int, ...]
    """The same for one on a quarter of them, or a thirty-second."""
    seeds: int
    """For the networks that the claims are about: the poster's, and the one without dropout."""
    test_images: int
    few_images: int
    """For the curves and the repeats."""
    other_seeds: int = 1
    """For dropout in the other positions."""
    width: int = 20
    passes: int = 50
    curve_passes: int = 10
    repeats: int = 5
    images: int = 60_000


_SCALES = {
    "smoke": PosterScale(
        (20, 80), (20,), 2, 50, 25, 2, width=4, passes=4, curve_passes=2, repeats=2, images=1280
    ),
    "quick": PosterScale((250, 500, 1000, 2000), (250, 500, 1000), 1, 500, 250, passes=20, repeats=2),
    "standard": PosterScale((250, 500, 1000, 2000, 4000, 8000), (750, 1500, 3000), 3, 1000, 500),
    "paper": PosterScale(
        (1000, 5000, 20_000, 80_000, 240_000, 1_000_000, 5_000_000),
        (1000, 5000, 20_000, 80_000),
        3,
        10_000,
        10_000,
        other_seeds=3,
        curve_passes=50,
        repeats=10,
    ),
}


class Poster(Study):
    """Nothing is searched: the settings are the poster's."""

    sizes: PosterScale

    def __init__(self, preset: str) -> None:
        self.sizes = sizes = _SCALES[preset]
        train, test = mnist()
        self._train, self._test = train[: sizes.images], test[: sizes.test_images]

    @property
    def scale(self) -> str:
        sizes = self.sizes
        others = f" ({sizes.other_seeds} for other positions than the poster's)" * (
            sizes.other_seeds < sizes.seeds
        )
        return (
            f"The poster's LeNet with {sizes.width} channels at first, up to {sizes.stops[-1]:,} steps of {BATCH} "
            f"images, {sizes.passes} passes on {sizes.test_images:,} test images ({sizes.curve_passes} on "
            f"{sizes.few_images:,} for the curves), {sizes.seeds} seed{'s' * (sizes.seeds > 1)}{others}."
        )

    def pieces(self) -> list[Piece]:
        scarce = (POSITIONS[0], POSITIONS[-1], _NO_DROPOUT)
        grid = [(each, 1) for each in POSITIONS] + [(each, divisor) for divisor in (4, 32) for each in scarce]
        return [
            Piece(
                f"{position.split()[0]}-{divisor}-seed{seed}",
                self._stops(divisor)[-1],
                functools.partial(self._make, position, divisor, seed),
            )
            for position, divisor in grid
            for seed in range(self.sizes.other_seeds if position in POSITIONS[1:] else self.sizes.seeds)
        ]

    def summarise(self, tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
        rows = tables["corruption"].pivot_table(
            ["confidence", "accuracy"], ["position", "corrupted"], "prediction", sort=False
        )
        return rows.set_axis(["_".join(names) for names in rows], axis=1).reset_index()

    def _stops(self, divisor: int) -> tuple[int, ...]:
        return self.sizes.stops if divisor == 1 else self.sizes.scarce_stops

    def _make(self, position: str, divisor: int, seed: int, context: PieceContext) -> Job[Tables]:
        sizes, images = self.sizes, len(self._train.targets) // divisor
        rate, place = (0.0, POSITIONS[-1]) if position == _NO_DROPOUT else (RATE, position)
        recipe = Recipe("poster", fixed=(("rate", rate), ("depth", 3), ("position", POSITIONS.index(place))))
        setup = context.setup(
            recipe, self._train, Sizes(sizes.width, 3, (), (), BATCH, sizes.curve_passes, sizes.passes)
        )
        shared, stops = (self._train, self._test), self._stops(divisor)
        percents = _CURVE_PERCENTS if divisor == 1 else (0,)
        work = TrainWithCurve(
            setup,
            {},
            derive_seed(context.seed, seed),
            images,
            stops,
            sizes.few_images,
            percents,
            context.seed,
        )
        ((model, curve),) = yield from gather([work], shared, DIGITS)
        tables = {"curves": curve.assign(training_images=images)}
        if divisor == 1:
            tables["corruption"] = yield from corruption_table(model, (sizes.test_images,), context, shared)
        if divisor == 1 and position == POSITIONS[0]:
            tables["passes"] = yield from passes_table(
                model, (0.1, RATE), sizes.few_images, sizes.repeats, context, shared
            )
        return {name: table.assign(position=position, seed=seed) for name, table in tables.items()}
