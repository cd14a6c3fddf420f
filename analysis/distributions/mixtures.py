"""The built-in predictive forms: weighted mixtures of Gaussians or of categoricals.

Axes are ``(components, rows)`` or ``(components, rows, classes)``, and all arithmetic is in float64.
A component of weight zero has no effect, whatever it holds. NaN elsewhere (a diverged network) gives NaN
results and no exception, so that the caller can fail that one trial.
"""

import functools
import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr, ndtri

from analysis.distributions import gaussians
from analysis.distributions.noise_factor import factor_by_cells, factor_by_density
from analysis.distributions.predictive import OfClasses, OfNumbers, check_level
from analysis.distributions.temperature import PROBABILITY_FLOOR

_CHUNK_ELEMENTS = 1 << 16
_FITTED_ROWS = 500  # are enough to fit one number
_PAIRS_OF_DRAWS = 100
_LEAST_SHARE = 1e-30
_ROUNDED_UP = 1 + 1e-11  # on the first of a CRPS's two terms, so that vast ones cannot cancel to nothing
_FEW_SHARP = 0.01  # the weight of Gaussians with wide cells, under which the density gives the noise factor


@dataclass(frozen=True, eq=False)
class GaussianMixture(OfNumbers):
    """One mixture per row: ``weights`` (T,) are shared by the rows, ``means`` and ``stds`` are (T, n)."""

    weights: np.ndarray
    means: np.ndarray
    stds: np.ndarray

    keys: ClassVar[tuple[str, ...]] = ("weights", "mean", "std")
    given = ("mean", "std")
    positive = ("std",)

    def __post_init__(self) -> None:
        weights = _checked_weights(self.weights)
        means, stds = np.asarray(self.means, np.float64), np.asarray(self.stds, np.float64)
        if means.ndim != 2 or means.shape != stds.shape or len(means) != len(weights):
            raise ValueError(
                f"means and stds must both have shape ({len(weights)}, rows), a line per weight; "
                f"got {means.shape} and {stds.shape}"
            )
        object.__setattr__(self, "weights", weights)
        object.__setattr__(self, "means", means)
        object.__setattr__(self, "stds", stds)

    @property
    def mean(self) -> np.ndarray:
        """The predictive mean, (n,)."""
        weights, means, _ = self._live()
        return weights @ means

    @property
    def aleatoric(self) -> np.ndarray:
        """Standard deviation due to noise: the root of the components' mean variance, (n,)."""
        weights, _, stds = self._live()
        return np.sqrt(weights @ stds**2)

    @property
    def epistemic(self) -> np.ndarray:
        """Standard deviation of the components' means, (n,)."""
        weights, means, _ = self._live()
        return np.sqrt(weights @ (means - weights @ means) ** 2)

    @property
    def typical_noise(self) -> float:
        """The geometric mean of the rows' noise. A root mean square would follow the few noisiest rows."""
        return float(np.exp(np.log(self.aleatoric).mean()))

    def log_density(self, y: ArrayLike) -> np.ndarray:
        """Log of the mixture's density at each row's target, (n,)."""
        return self._by_rows(gaussians.log_density, self._targets(y))

    def log_likelihood(self, y: ArrayLike, resolution: float = 0.0) -> np.ndarray:
        if not resolution:
            return self.log_density(y)
        formula = functools.partial(gaussians.log_likelihood, resolution=resolution)
        return self._by_rows(formula, self._targets(y))

    def cdf(self, y: ArrayLike) -> np.ndarray:
        """Probability of a value at most each row's target, (n,)."""
        return self._by_rows(gaussians.cdf, self._targets(y))

    def quantile(self, level: float) -> np.ndarray:
        """The value under which each row has probability ``level``, (n,)."""
        check_level(level)
        guess = self.mean + self.std * ndtri(level)
        return self._by_rows(functools.partial(gaussians.quantile, level=level), guess)

    def crps(self, y: ArrayLike) -> np.ndarray:
        """Continuous ranked probability score ``E|X - y| - E|X - X'| / 2``, exact, in y's units, (n,)."""
        weights, means, stds = self._live()
        targets = self._targets(y)
        result = np.empty(len(targets))
        for rows in _chunks(*means.shape):
            centre, spread = means[:, rows], stds[:, rows]
            variance = spread**2
            total = _ROUNDED_UP * weights @ gaussians.mean_absolute(targets[rows] - centre, spread)
            total -= weights**2 @ spread / math.sqrt(math.pi)
            for t in range(1, len(weights)):
                pairs = gaussians.mean_absolute(centre[:t] - centre[t], np.sqrt(variance[:t] + variance[t]))
                total -= weights[t] * (weights[:t] @ pairs)
            result[rows] = total
        return result

    def scale_noise(self, factor: float) -> Self:
        """The same means, with every component's standard deviation multiplied by ``factor``."""
        return replace(self, stds=self.stds * factor)

    def affine(self, scale: float, shift: float) -> Self:
        """The distribution of ``scale * y + shift``: from standardised to original units."""
        return replace(self, means=self.means * scale + shift, stds=self.stds * abs(scale))

    def fit_noise_factor(self, y: ArrayLike, limits: tuple[float, float], resolution: float = 0.0) -> float:
        """The factor on ``stds`` that gives the cells of ``y`` the most probability. NaN if anything is not finite."""
        targets, rows = self._targets(y), slice(None, None, self._stride)
        weights, means, stds = self._gaussians(rows)
        with np.errstate(all="ignore"):
            factor = factor_by_density(weights, targets[rows] - means, stds, limits)
            sharp = weights * (stds < resolution / (gaussians.WIDE_CELL * factor))
            if sharp.sum(axis=0).mean() < _FEW_SHARP:
                return factor
            if self._stride > 1:
                weights, means, stds = self._gaussians(slice(None))
            factor = factor_by_cells(weights, np.abs(targets - means), stds, resolution, factor)
        return float(np.clip(factor, *limits))

    @property
    def _stride(self) -> int:
        """The noise factor is fitted on one row in so many."""
        return 1

    @property
    def _count(self) -> int:
        """How many Gaussians a row has."""
        return int(np.count_nonzero(self.weights))

    def _gaussians(self, rows: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The weights, means and stds of all these rows' Gaussians, each (Gaussians, rows)."""
        weights, means, stds = self._live(rows)
        return np.broadcast_to(weights[:, None], means.shape), means, stds

    @np.errstate(all="ignore")
    def _by_rows(self, formula: Callable[..., np.ndarray], values: np.ndarray, size: int = 0) -> np.ndarray:
        """Apply ``formula(weights, means, stds, values)`` to a few rows at a time, which keeps its arrays small.

        `size` is how many numbers it works on for each row, if that is more than one for each Gaussian.
        """
        result = np.empty(len(values))
        for rows in _chunks(max(size, self._count), len(values)):
            result[rows] = formula(*self._gaussians(rows), values[rows])
        return result

    def _live(self, rows: slice = slice(None)) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        live = slice(None) if self.weights.all() else self.weights != 0
        return self.weights[live], self.means[live, rows], self.stds[live, rows]


@dataclass(frozen=True, eq=False)
class NestedMixture(GaussianMixture):
    """A mixture over draws, in which each draw gives each row a small mixture of Gaussians of its own.

    ``means`` and ``stds`` are each draw's moments, and three arrays of (T, n, components) give its shape.

    Component k has the share ``shares[k]``, the mean ``mean + std offsets[k]`` and the std ``std spreads[k]``.
    The noise that is scaled is the components' own, so modes stay where they are.
    """

    shares: np.ndarray
    offsets: np.ndarray
    spreads: np.ndarray

    keys = (*GaussianMixture.keys, "shares", "offsets", "spreads")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.keys[3:]:
            values = np.asarray(getattr(self, name), np.float32)
            object.__setattr__(self, name, values)
            if values.shape != (*self.means.shape, np.shape(self.shares)[-1]):
                wanted = "the means' shape and an axis of components"
                raise ValueError(f"{name} must have {wanted}; got {values.shape}")

    @property
    def typical_noise(self) -> float:
        """Within a draw too, the components' stds enter by their geometric mean."""
        live = self.weights != 0
        within = np.exp(_dot(self.shares[live], np.log(self.spreads[live]))) * self.stds[live]
        return float(np.exp(0.5 * np.log(self.weights[live] @ within**2).mean()))

    def scale_noise(self, factor: float) -> Self:
        return self.with_spreads(self.spreads * np.float32(factor))

    def affine(self, scale: float, shift: float) -> Self:
        offsets = self.offsets if scale > 0 else -self.offsets
        return replace(self, means=self.means * scale + shift, stds=self.stds * abs(scale), offsets=offsets)

    def crps(self, y: ArrayLike) -> np.ndarray:
        """``E|X - y| - E|X - X'| / 2``, (n,).

        The second term needs every pair of components of every pair of draws. With many draws of equal weight, each
        is paired with itself and with only a few others, which usually changes a mean over rows by a few thousandths.
        The targets decide which, so that a method cannot lay out its draws to suit the pairs.
        """
        targets = self._targets(y)
        one, other, times = self._pairs(np.random.default_rng(zlib.crc32(targets.tobytes())))

        def crps(shares: np.ndarray, means: np.ndarray, stds: np.ndarray, targets: np.ndarray) -> np.ndarray:
            squares = stds**2
            apart = gaussians.mean_absolute(means[one] - means[other], np.sqrt(squares[one] + squares[other]))
            within = (shares**2 * stds).sum(axis=0) / math.sqrt(math.pi)
            off = (shares * gaussians.mean_absolute(targets - means, stds)).sum(axis=0)
            return _ROUNDED_UP * off - within - times @ (shares[one] * shares[other] * apart)

        return self._by_rows(crps, targets, len(times))

    def _pairs(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Pairs of different Gaussians, by their places in `_gaussians`, and how many pairs each stands for."""
        live = np.flatnonzero(self.weights)
        count = len(live)
        if count * (count - 1) / 2 <= _PAIRS_OF_DRAWS or np.ptp(self.weights[live]) > 0:
            first, second = live[np.array(np.triu_indices(count, 1))]
            stands_for = 1.0
        else:
            order, lags = live[random.permutation(count)], max(1, _PAIRS_OF_DRAWS // count)
            first = np.tile(order, lags)
            second = np.concatenate([np.roll(order, lag + 1) for lag in range(lags)])
            stands_for = (count - 1) / 2 / lags
        first, second = np.append(live, first), np.append(live, second)
        places = self._used.cumsum().reshape(self._used.shape) - 1
        pair, k, j = np.nonzero(self._used[first, :, None] & self._used[second, None])
        one, other, apart = places[first[pair], k], places[second[pair], j], pair >= count
        kept = apart | (one < other)
        return one[kept], other[kept], np.where(apart[kept], stands_for, 1.0)

    def with_spreads(self, spreads: np.ndarray) -> Self:
        """The same means, with these spreads in units of the present ``stds``."""
        growth = np.sqrt(_dot(self.shares, self.offsets**2 + spreads**2))
        offsets, spreads = self.offsets / growth[..., None], spreads / growth[..., None]
        return replace(self, stds=self.stds * growth, offsets=offsets, spreads=spreads)

    @property
    def _stride(self) -> int:
        return math.ceil(self.means.shape[1] / _FITTED_ROWS)

    @functools.cached_property
    def _used(self) -> np.ndarray:
        """Which components have a share in any row, (T, components). In a pool, some only fill the arrays."""
        return (np.einsum("tnk->tk", self.shares) != 0) & (self.weights != 0)[:, None]

    @property
    def _count(self) -> int:
        return max(1, int(self._used.sum()))

    def _gaussians(self, rows: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        draws, components = np.nonzero(self._used)
        parts = (self.shares, self.offsets, self.spreads)
        shares, offsets, spreads = (each[draws, rows, components].astype(np.float64) for each in parts)
        shares = np.maximum(shares, _LEAST_SHARE, out=shares)
        _, starts, place = np.unique(draws, return_index=True, return_inverse=True)
        shares *= self.weights[draws, None] / np.add.reduceat(shares, starts)[place]
        stds = self.stds[draws, rows]
        return shares, self.means[draws, rows] + stds * offsets, stds * spreads


@dataclass(frozen=True, eq=False)
class CategoricalMixture(OfClasses):
    """One mixture per row: ``weights`` (T,) are shared by the rows, ``probs`` is (T, n, classes)."""

    weights: np.ndarray
    probs: np.ndarray

    keys = ("weights", "probs")
    given = ("probs",)

    def __post_init__(self) -> None:
        weights, probs = _checked_weights(self.weights), np.asarray(self.probs, np.float64)
        if probs.ndim != 3 or len(probs) != len(weights):
            raise ValueError(f"probs must have shape ({len(weights)}, rows, classes); got {probs.shape}")
        object.__setattr__(self, "weights", weights)
        object.__setattr__(self, "probs", probs)

    @property
    def mean(self) -> np.ndarray:
        """The predictive class probabilities, (n, classes)."""
        live = self.weights != 0
        return np.tensordot(self.weights[live], self.probs if live.all() else self.probs[live], axes=1)

    @property
    def mutual_information(self) -> np.ndarray:
        """The part of the entropy that comes from the draws' disagreeing, in nats, (n,)."""
        live = self.weights != 0
        return np.maximum(self.entropy - self.weights[live] @ entr(self.probs[live]).sum(axis=2), 0)

    def log_density(self, labels: ArrayLike) -> np.ndarray:
        """Log-probability of each row's class, floored at ``PROBABILITY_FLOOR``, (n,)."""
        _, rows, classes = self.probs.shape
        given = np.asarray(labels)
        if given.shape != (rows,):
            raise ValueError(f"expected a label per row, shape ({rows},); got {given.shape}")
        unknown = given[~np.isin(given, np.arange(classes))]
        if len(unknown):
            raise ValueError(f"labels must be whole numbers from 0 to {classes - 1}; got {unknown[0]}")
        return np.log(np.maximum(self.mean[np.arange(rows), given.astype(np.intp)], PROBABILITY_FLOOR))


def _checked_weights(given: ArrayLike) -> np.ndarray:
    """Weights in float64, with the rounding error of float32 normalised away."""
    weights = np.asarray(given, np.float64)
    if weights.ndim != 1 or not len(weights):
        raise ValueError(f"weights must have shape (components,); got {weights.shape}")
    total = weights.sum()
    if (weights < 0).any() or abs(total - 1) > 1e-3:
        found = f"the least is {weights.min():g}, the sum {total:g}"
        raise ValueError(f"weights must be non-negative and sum to 1; {found}")
    return weights if abs(total - 1) < 1e-12 else weights / total


def _dot(shares: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.einsum("tnk,tnk->tn", shares, values)


def _chunks(components: int, rows: int) -> list[slice]:
    size = max(1, _CHUNK_ELEMENTS // components)
    return [slice(start, start + size) for start in range(0, rows, size)]
