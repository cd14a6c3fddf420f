"""Mixtures of Student-t, Laplace or Gumbel distributions, whose weights may vary by row.

Every array is (components, rows). The noise that is scaled is each component's own scale.
"""

from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logsumexp

from analysis.distributions.predictive import OfNumbers, check_level

# CRPS is integrated between each component's quantiles at these levels, with Gauss and Legendre's rule.
_LEVELS = expit(np.sinh(np.linspace(-3.4, 3.4, 17)))
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(5)
_KEPT_LEVELS = expit(np.sinh(np.linspace(-3.4, 3.4, 68)))
_NARROW_CELL = 0.02  # of the least scale: across it a density is as good as straight


@dataclass(frozen=True, eq=False)
class FamilyMixture(OfNumbers):
    portions: np.ndarray
    loc: np.ndarray
    scale: np.ndarray

    family_name: ClassVar[str]
    """In `scipy.stats`, which is too slow to import for a prediction of another form."""

    def __init_subclass__(cls) -> None:
        cls.given = cls.keys[1:]
        cls.positive = cls.keys[2:]

    def __post_init__(self) -> None:
        for name, values in list(vars(self).items()):
            object.__setattr__(self, name, np.asarray(values, np.float64))
        object.__setattr__(self, "portions", self.portions / self.portions.sum(axis=0))

    @property
    def family(self) -> Any:
        return resolve_name(f"scipy.stats:{self.family_name}")

    @property
    def mean(self) -> np.ndarray:
        return self._mixed(self._means)

    @property
    def aleatoric(self) -> np.ndarray:
        """Infinite where a component's tails are too heavy for a variance."""
        variances = self.family.var(*self.shapes, scale=self.scale)
        return np.sqrt(self._mixed(np.where(np.isnan(variances), np.inf, variances)))

    @property
    def epistemic(self) -> np.ndarray:
        return np.sqrt(self._mixed((self._means - self.mean) ** 2))

    @property
    def typical_noise(self) -> float:
        return float(np.exp(self._mixed(np.log(self.scale)).mean()))

    def log_density(self, y: ArrayLike) -> np.ndarray:
        logs = self.family.logpdf(self._targets(y), *self.shapes, self.loc, self.scale)
        return logsumexp(logs, axis=0, b=self.portions)

    def cdf(self, y: ArrayLike) -> np.ndarray:
        return self._cdf(self._targets(y))

    def quantile(self, level: float) -> np.ndarray:
        check_level(level)
        own = self.family.ppf(level, *self.shapes, self.loc, self.scale)
        if len(own) == 1:
            return own[0]
        margin, rows = self.scale.min(axis=0), np.arange(own.shape[1])
        bracket = (own.min(axis=0) - margin, own.max(axis=0) + margin)
        find_root = resolve_name("scipy.optimize.elementwise:find_root")  # as slow to import
        return find_root(lambda y, rows: self._cdf(y, rows.astype(int)) - level, bracket, args=(rows,)).x

    def crps(self, y: ArrayLike) -> np.ndarray:
        """The integral of ``(F(x) - [x >= y])^2``, piece by piece."""
        targets = self._targets(y)
        knots, total = np.sort(np.vstack([self._knots(), targets]), axis=0), np.zeros(len(targets))
        for middle, half in zip((knots[1:] + knots[:-1]) / 2, np.diff(knots, axis=0) / 2, strict=True):
            for node, weight in zip(_NODES, _NODE_WEIGHTS, strict=True):
                total += weight * half * (self._cdf(middle + node * half) - (middle > targets)) ** 2
        return total

    def _knots(self) -> np.ndarray:
        """The components' quantiles, (knots, rows). Of too many, those are kept that part the probability evenly."""
        own = self.family.ppf(_LEVELS[:, None, None], *self.shapes, self.loc, self.scale)
        knots = own.reshape(-1, own.shape[-1])
        if len(knots) <= len(_KEPT_LEVELS):
            return knots
        order = knots.argsort(axis=0)
        masses = (np.gradient(_LEVELS)[:, None, None] * self.portions).reshape(knots.shape)
        below = np.take_along_axis(masses, order, axis=0).cumsum(axis=0)
        kept = np.array([(below < level * below[-1]).sum(axis=0) for level in _KEPT_LEVELS])
        return np.take_along_axis(knots, np.take_along_axis(order, kept, axis=0), axis=0)

    def fit_noise_factor(self, y: ArrayLike, limits: tuple[float, float], resolution: float = 0.0) -> float:
        factor = self._best_factor(y, limits)
        if resolution <= _NARROW_CELL * factor * self.scale.min():
            return factor
        return self._best_factor(y, limits, resolution)

    def scale_noise(self, factor: float) -> Self:
        return replace(self, scale=self.scale * factor)

    def affine(self, scale: float, shift: float) -> Self:
        return replace(self, loc=self.loc * scale + shift, scale=self.scale * scale)

    @property
    def shapes(self) -> list[np.ndarray]:
        """The family's parameters beyond its centre and its scale."""
        return list(vars(self).values())[3:]

    @property
    def _means(self) -> np.ndarray:
        """A component that has no mean counts with its centre."""
        means = self.family.mean(*self.shapes, self.loc, self.scale)
        return np.where(np.isfinite(means), means, self.loc)

    def _mixed(self, values: np.ndarray) -> np.ndarray:
        return (self.portions * np.where(self.portions > 0, values, 0)).sum(axis=0)

    def _cdf(self, y: np.ndarray, rows: Any = slice(None)) -> np.ndarray:
        own = self.family.cdf(y, *(each[:, rows] for each in (*self.shapes, self.loc, self.scale)))
        return np.minimum((self.portions[:, rows] * own).sum(axis=0), 1.0)


@dataclass(frozen=True, eq=False)
class StudentMixture(FamilyMixture):
    df: np.ndarray

    family_name = "t"
    keys = ("portions", "loc", "scale", "df")


class LaplaceMixture(FamilyMixture):
    family_name = "laplace"
    keys = ("portions", "loc", "laplace_scale")


class GumbelMixture(FamilyMixture):
    family_name = "gumbel_r"
    keys = ("portions", "loc", "gumbel_scale")
