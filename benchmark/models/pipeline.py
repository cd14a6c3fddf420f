"""A trained network with all that it needs to predict from raw rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from analysis.predictive import OfNumbers, Predictive
from benchmark.cells.final import FinalModel
from benchmark.datasets.schema import Schema
from benchmark.errors import InputError
from benchmark.features.encoder import Encoder
from benchmark.learners.recipes import Recipe

Label = str | int | float | bool

_MIXTURE_VALUES = 1 << 21


@dataclass(frozen=True, eq=False)
class Pipeline:
    final: FinalModel
    schema: Schema
    encoder: Encoder
    labels: tuple[Label, ...]
    """The classes, in the order of the probabilities; none for regression."""
    preset: str
    seed: int
    depth: float | None
    scores: dict[str, float]
    """On held-out rows, if there were any."""
    files: tuple[str, bytes] | None = None
    """Those that it was loaded from. They are saved again as they are, with any keys that this version lacks."""

    def predict(
        self, chunks: Iterable[np.ndarray], *, mean_weights: bool = False, dropout_rate: float | None = None
    ) -> Iterator[Predictive]:
        """Predictions in original units for raw rows, a bounded number at a time. All meet the same draws."""
        setup = self.final.setup
        options = _prediction_options(setup.recipe, mean_weights, dropout_rate)
        step = max(1, _MIXTURE_VALUES // (setup.sizes.draws * setup.problem.outputs))
        for chunk in chunks:
            for start in range(0, len(chunk), step):
                predictive = self.final.predict(self.encoder.inputs(chunk[start : start + step]), **options)
                if predictive is None:
                    raise InputError(
                        "Some predictions are not finite; look for inputs far beyond the training range."
                    )
                learnt = predictive.affine(self.encoder.target_scale, self.encoder.target_mean)
                yield learnt.scale_noise(self.final.noise_factor).floor_noise(self.encoder.noise_floor)


def _prediction_options(recipe: Recipe, mean_weights: bool, dropout_rate: float | None) -> dict[str, Any]:
    options: dict[str, Any] = {"mean_weights": True} if mean_weights else {}
    if dropout_rate is not None:
        if mean_weights:
            raise InputError("The pass with mean weights drops nothing; leave out the dropout rate.")
        if not 0 <= dropout_rate < 1:
            raise InputError(f"The dropout rate must be at least 0 and under 1, not {dropout_rate}.")
        options["dropout_rate"] = dropout_rate
    for name in options.keys() - recipe.kind.prediction_options:
        raise InputError(f"A {recipe.name} model has no option of {name.replace('_', ' ')}; leave it out.")
    return options


def interval(predictive: OfNumbers, level: float) -> tuple[np.ndarray, np.ndarray]:
    """The central interval that holds this share of each row's distribution."""
    if not 0 < level < 1:
        raise InputError(f"The level must lie between 0 and 1, such as 0.95, not {level}.")
    return predictive.quantile((1 - level) / 2), predictive.quantile((1 + level) / 2)
