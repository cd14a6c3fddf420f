"""The forms without a density: samples, and quantiles. Their noise is their whole spread about the median."""

import functools
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import make_interp_spline
from scipy.special import ndtri

from analysis.distributions.predictive import OfNumbers, check_level

_EVEN_LEVELS = (np.arange(1000) + 0.5) / 1000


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
        """``E|X - y| - E|X - X'| / 2``. In sorted points the second term is a weighted sum."""
        count = len(self._points)
        ranks = (2 * np.arange(count) + 1 - count) / count**2
        return np.abs(self._points - self._targets(y)).mean(axis=0) - ranks @ self._points

    def fit_noise_factor(self, y: ArrayLike, limits: tuple[float, float]) -> float:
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


@dataclass(frozen=True, eq=False)
class Quantiles(_Points):
    """Between and beyond the given levels they run straight on a Gaussian's scale, so a Gaussian's stay exact."""

    levels: np.ndarray

    keys = given = ("quantiles", "levels")

    def __post_init__(self) -> None:
        levels = np.unique(np.asarray(self.levels, np.float64))
        members = np.reshape(self.values, (-1, len(levels), np.shape(self.values)[1]))  # of an ensemble
        object.__setattr__(self, "values", members.mean(axis=0, dtype=np.float64))
        object.__setattr__(self, "levels", levels)
        super().__post_init__()

    @functools.cached_property
    def _points(self) -> np.ndarray:
        return self._at(_EVEN_LEVELS)

    def quantile(self, level: float) -> np.ndarray:
        check_level(level)
        return self._at(level)

    def _at(self, levels: ArrayLike) -> np.ndarray:
        return make_interp_spline(ndtri(self.levels), self.values, k=1, check_finite=False)(ndtri(levels))
