"""A trained network with all that it needs to predict from raw rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from analysis.mixtures import GaussianMixture, Mixture
from benchmark.data.encoding import Encoder
from benchmark.data.schema import Schema
from benchmark.errors import InputError
from benchmark.tuning.final import FinalModel

Label = str | int | float | bool

_MIXTURE_VALUES = 1 << 21


@dataclass(frozen=True, eq=False)
class FittedModel:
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

    def mixtures(self, chunks: Iterable[np.ndarray]) -> Iterator[Mixture]:
        """Predictions in original units for raw rows, a bounded number at a time. All meet the same draws."""
        setup = self.final.setup
        step = max(1, _MIXTURE_VALUES // (setup.sizes.draws * setup.problem.outputs))
        for chunk in chunks:
            for start in range(0, len(chunk), step):
                mixture = self.final.predict(self.encoder.inputs(chunk[start : start + step]))
                if mixture is None:
                    raise InputError(
                        "Some predictions are not finite; look for inputs far beyond the training range."
                    )
                if isinstance(mixture, GaussianMixture):
                    mixture = mixture.affine(self.encoder.target_scale, self.encoder.target_mean)
                    mixture = mixture.scale_noise(self.final.noise_factor)
                yield mixture


def interval(mixture: GaussianMixture, level: float) -> tuple[np.ndarray, np.ndarray]:
    """The central interval that holds this share of each row's mixture."""
    if not 0 < level < 1:
        raise InputError(f"The level must lie between 0 and 1, such as 0.95, not {level}.")
    return mixture.quantile((1 - level) / 2), mixture.quantile((1 + level) / 2)
