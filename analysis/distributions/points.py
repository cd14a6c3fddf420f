"""The forms without a density: samples, and quantiles. Their noise is their whole spread about the median."""

import functools
from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import scipy
from numpy.typing import ArrayLike
from scipy.special import ndtri

from analysis.distributions.predictive import HALF_CELL, OfNumbers, check_level

_EVEN_LEVELS = (np.arange(1000) + 0.5) / 1000
_FEWEST_TO_JUDGE = 5  # samples of a row, for their gaps to show whether they were drawn
_RANDOM_GAPS = 0.24  # independent draws give 0.29, a draw from each of equal strata 0.21, and one pattern 0
_MOST_DISORDER = 0.75  # falling quantiles give 2, and shuffled ones about 1.3


@dataclass(frozen=True, eq=False)
class _Points(OfNumbers):
    values: np.ndarray
    """(points, rows). They are sorted, which also uncrosses quantiles."""

    has_density = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", np.sort(np.asarray(self.values, np.float64), axis=0))

    @property
    @abstractmethod
    def _points(self) -> np.ndarray:
        """Sorted, and equally likely."""

    @property
    def mean(self) -> np.ndarray:
        return self._points.mean(axis=0)

    @property
    def aleatoric(self) -> np.ndarray:
        return self._points.std(axis=0)

    @property
    def epistemic(self) -> np.ndarray:
        return np.zeros(self.values.shape[1])

    @property
    def typical_noise(self) -> float:
        return float(self.aleatoric.mean())

    def log_density(self, y: ArrayLike) -> np.ndarray:
        return self._targets(y) * np.nan

    def cdf(self, y: ArrayLike) -> np.ndarray:
        """A point that equals the target counts half."""
        return (np.sign(self._targets(y) - self._points).mean(axis=0) + 1) / 2

    def crps(self, y: ArrayLike) -> np.ndarray:
        """``E|X - y| - E|X - X'| / 2``."""
        return np.abs(self._points - self._targets(y)).mean(axis=0) - self._half_spread

    @functools.cached_property
    def _half_spread(self) -> np.ndarray:
        """``E|X - X'| / 2``. Each gap between sorted points counts for the pairs that it parts."""
        below = np.arange(1, len(self._points)) / len(self._points)
        return (below * (1 - below)) @ np.diff(self._points, axis=0)

    def fit_noise_factor(self, y: ArrayLike, limits: tuple[float, float], resolution: float = 0.0) -> float:
        return self._best_factor(y, limits) if self.typical_noise else 1.0

    def scale_noise(self, factor: float) -> Self:
        return self if factor == 1 else self.affine(factor, (1 - factor) * self.quantile(0.5))

    def affine(self, scale: float, shift: float | np.ndarray) -> Self:
        return replace(self, values=self.values * scale + shift)


class Samples(_Points):
    keys = given = ("samples",)

    @property
    def _points(self) -> np.ndarray:
        return self.values

    def quantile(self, level: float) -> np.ndarray:
        check_level(level)
        return np.quantile(self.values, level, axis=0, method="hazen")

    def interval(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        """A new draw falls under the k-th of m samples with probability k / (m + 1)."""
        count = len(self.values)
        return Quantiles(self.values, np.arange(1, count + 1) / (count + 1)).interval(level)

    def cell_levels(self, y: ArrayLike, resolution: float) -> tuple[np.ndarray, np.ndarray]:
        """The target counts as one more sample, so that its rank is uniform however few they are."""
        offsets, half, ranks = self.values - self._targets(y), HALF_CELL * resolution, len(self.values) + 1
        return (offsets < -half).sum(axis=0) / ranks, ((offsets <= half).sum(axis=0) + 1) / ranks

    def crps(self, y: ArrayLike) -> np.ndarray:
        """Of the distribution that they were drawn from, by the fair estimate of Ferro (2014).

        That takes off what chance adds to the CRPS of m draws. Samples placed by design would gain by it, so they get
        nothing off, and none get more off their mean than the 1 / (m + 1) that draws from the true distribution do.
        """
        own = super().crps(y)
        if not (self._look_drawn() and own.any()):
            return own
        count = len(self.values)
        chance = self._half_spread.mean() / (count - 1)
        return own * (1 - min(chance / own.mean(), 1 / (count + 1)))

    def _look_drawn(self) -> bool:
        """Whether a sample's place between its two neighbours varies over the rows as that of a random draw does."""
        some = self.values[:, : max(20, 5000 // len(self.values))]
        if len(some) < _FEWEST_TO_JUDGE or some.shape[1] < 2:
            return False
        spans = some[2:] - some[:-2]
        apart = spans > 0
        places = (some[1:-1] - some[:-2]) / np.where(apart, spans, 1)
        counts = apart.sum(axis=1, keepdims=True)
        squares = apart * (places - places.sum(axis=1, keepdims=True) / np.maximum(counts, 1)) ** 2
        return bool(squares.sum() > _RANDOM_GAPS**2 * np.maximum(counts - 1, 0).sum())


@dataclass(frozen=True, eq=False)
class Quantiles(_Points):
    """Between and beyond the given levels they run straight on a Gaussian's scale, so a Gaussian's stay exact."""

    levels: np.ndarray

    keys = given = ("quantiles", "levels")
    _moved: np.ndarray = field(init=False, repr=False)
    """How far sorting has moved each row's quantiles, in all."""

    def __post_init__(self) -> None:
        levels = np.unique(np.asarray(self.levels, np.float64))
        members = np.reshape(self.values, (-1, len(levels), np.shape(self.values)[1]))  # of an ensemble
        given = members.mean(axis=0, dtype=np.float64)
        object.__setattr__(self, "values", given)
        object.__setattr__(self, "levels", levels)
        super().__post_init__()
        object.__setattr__(self, "_moved", np.abs(given - self.values).sum(axis=0))

    @property
    def crossed(self) -> float:
        return float(np.mean(self._moved > 0))

    @np.errstate(all="ignore")
    def check_order(self) -> None:
        spreads = np.abs(self.values - np.median(self.values, axis=0)).sum(axis=0)
        if np.mean(self._moved / np.where(spreads > 0, spreads, 1)) > _MOST_DISORDER:
            rows = f"{self.crossed:.0%} of the rows"
            raise ValueError(
                f"the quantiles of {rows} fall where their levels rise; check the order of the levels"
            )

    @functools.cached_property
    def _points(self) -> np.ndarray:
        return self._at(_EVEN_LEVELS)

    def quantile(self, level: float) -> np.ndarray:
        check_level(level)
        return self._at(level)

    def _at(self, levels: ArrayLike) -> np.ndarray:
        line = scipy.interpolate.make_interp_spline(ndtri(self.levels), self.values, k=1, check_finite=False)
        return line(ndtri(levels))
