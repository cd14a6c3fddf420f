"""The built-in predictive forms: weighted mixtures of Gaussians or of categoricals.

Axes are ``(components, rows)`` or ``(components, rows, classes)``, and all arithmetic is in float64.
A component of weight zero has no effect, whatever it holds. NaN elsewhere (a diverged network) gives NaN
results and no exception, so that the caller can fail that one trial.
"""

from __future__ import annotations

import functools
import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr, erf, log_ndtr, ndtr, ndtri

from analysis.distributions.predictive import DENSITY_SHARE, HALF_CELL, OfClasses, OfNumbers, check_level
from analysis.distributions.temperature import PROBABILITY_FLOOR

_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
_CHUNK_ELEMENTS = 1 << 16
_FITTED_ROWS = 500  # are enough to fit one number
_PAIRS_OF_DRAWS = 100
_LEAST_SHARE = 1e-30
_ROUNDED_UP = 1 + 1e-11  # on the first of a CRPS's two terms, so that vast ones cannot cancel to nothing
_WIDE_CELL = 0.25  # of a Gaussian's std. A narrower cell needs no CDF
_FEW_SHARP = 0.01  # the weight of Gaussians with wide cells, under which the density gives the noise factor
_WORST_ROWS, _OTHER_ROWS = 24, 48
_CELL_REACH = math.log(10)  # of the factor that suits the cells, from the one that suits the density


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
        return self._by_rows(_log_density, self._targets(y))

    def log_likelihood(self, y: ArrayLike, resolution: float = 0.0) -> np.ndarray:
        if not resolution:
            return self.log_density(y)
        return self._by_rows(functools.partial(_log_likelihood, resolution=resolution), self._targets(y))

    def cdf(self, y: ArrayLike) -> np.ndarray:
        """Probability of a value at most each row's target, (n,)."""
        return self._by_rows(_cdf, self._targets(y))

    def quantile(self, level: float) -> np.ndarray:
        """The value under which each row has probability ``level``, (n,)."""
        check_level(level)
        guess = self.mean + self.std * ndtri(level)
        return self._by_rows(functools.partial(_quantile, level=level), guess)

    def crps(self, y: ArrayLike) -> np.ndarray:
        """Continuous ranked probability score ``E|X - y| - E|X - X'| / 2``, exact, in y's units, (n,)."""
        weights, means, stds = self._live()
        targets = self._targets(y)
        result = np.empty(len(targets))
        for rows in _chunks(*means.shape):
            centre, spread = means[:, rows], stds[:, rows]
            variance = spread**2
            total = _ROUNDED_UP * weights @ _mean_absolute(targets[rows] - centre, spread)
            total -= weights**2 @ spread / math.sqrt(math.pi)
            for t in range(1, len(weights)):
                pairs = _mean_absolute(centre[:t] - centre[t], np.sqrt(variance[:t] + variance[t]))
                total -= weights[t] * (weights[:t] @ pairs)
            result[rows] = total
        return result

    def scale_noise(self, factor: float) -> GaussianMixture:
        """The same means, with every component's standard deviation multiplied by ``factor``."""
        return GaussianMixture(self.weights, self.means, self.stds * factor)

    def affine(self, scale: float, shift: float) -> GaussianMixture:
        """The distribution of ``scale * y + shift``: from standardised to original units."""
        return GaussianMixture(self.weights, self.means * scale + shift, self.stds * abs(scale))

    def fit_noise_factor(self, y: ArrayLike, limits: tuple[float, float], resolution: float = 0.0) -> float:
        """The factor on ``stds`` that gives the cells of ``y`` the most probability. NaN if anything is not finite."""
        targets, rows = self._targets(y), slice(None, None, self._stride)
        weights, means, stds = self._gaussians(rows)
        with np.errstate(all="ignore"):
            factor = _factor_by_density(weights, targets[rows] - means, stds, limits)
            sharp = weights * (stds < resolution / (_WIDE_CELL * factor))
            if sharp.sum(axis=0).mean() < _FEW_SHARP:
                return factor
            if self._stride > 1:
                weights, means, stds = self._gaussians(slice(None))
            factor = _factor_by_cells(weights, np.abs(targets - means), stds, resolution, factor)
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

    def scale_noise(self, factor: float) -> NestedMixture:
        return self.with_spreads(self.spreads * np.float32(factor))

    def affine(self, scale: float, shift: float) -> NestedMixture:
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
            variances = stds**2
            apart = _mean_absolute(means[one] - means[other], np.sqrt(variances[one] + variances[other]))
            within = (shares**2 * stds).sum(axis=0) / math.sqrt(math.pi)
            off = (shares * _mean_absolute(targets - means, stds)).sum(axis=0)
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

    def with_spreads(self, spreads: np.ndarray) -> NestedMixture:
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


def _quantile(
    weights: np.ndarray, means: np.ndarray, stds: np.ndarray, guess: np.ndarray, level: float
) -> np.ndarray:
    """Newton's steps within the components' own quantiles, bisecting where a gap between modes misleads them."""
    own = means + stds * ndtri(level)
    low, high, tolerance = own.min(axis=0), own.max(axis=0), 1e-6 * stds.min(axis=0)
    result, moved, rows = np.clip(guess, low, high), high - low, np.arange(len(guess))
    for _ in range(200):
        at, z = result[rows], (result[rows] - means[:, rows]) / stds[:, rows]
        excess = (weights[:, rows] * ndtr(z)).sum(axis=0) - level
        density = (weights[:, rows] / stds[:, rows] * np.exp(-0.5 * z * z - _HALF_LOG_TWO_PI)).sum(axis=0)
        low[rows], high[rows] = np.where(excess < 0, at, low[rows]), np.where(excess < 0, high[rows], at)
        proposal = at - excess / density
        newton = (low[rows] <= proposal) & (proposal <= high[rows]) & (2 * abs(proposal - at) <= moved[rows])
        result[rows] = np.where(newton, proposal, 0.5 * (low[rows] + high[rows]))
        moved[rows] = abs(result[rows] - at)
        enough = tolerance[rows] * np.where(newton, 1, 1e-4)  # Newton's error is its step squared
        rows = rows[moved[rows] > enough]
        if not len(rows):
            break
    return result


def _cdf(weights: np.ndarray, means: np.ndarray, stds: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return np.minimum((weights * ndtr((targets - means) / stds)).sum(axis=0), 1.0)


def _log_density(weights: np.ndarray, means: np.ndarray, stds: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return _log_sum_exp(np.log(weights / stds) - 0.5 * ((targets - means) / stds) ** 2) - _HALF_LOG_TWO_PI


def _log_likelihood(
    weights: np.ndarray, means: np.ndarray, stds: np.ndarray, targets: np.ndarray, resolution: float
) -> np.ndarray:
    """The logarithm of each row's mean density over its cell.

    Over a narrow cell a Gaussian's is, to a few millionths, the density of one with the cell's variance added.
    """
    errors, sharp = targets - means, stds < resolution / _WIDE_CELL
    if 2 * np.count_nonzero(sharp) > sharp.size and stds.max() < 1e6 * resolution:
        return _log_mass(weights, errors, stds, resolution) - math.log(resolution)
    blurred = np.sqrt(stds**2 + resolution**2 / 12)
    terms = np.log(weights / blurred) - 0.5 * (errors / blurred) ** 2 - _HALF_LOG_TWO_PI
    if sharp.any():
        masses = _log_mass(weights[None, sharp], errors[None, sharp], stds[None, sharp], resolution)
        terms[sharp] = masses - math.log(resolution)
    return _log_sum_exp(terms)


def _log_mass(weights: np.ndarray, errors: np.ndarray, stds: np.ndarray, resolution: float) -> np.ndarray:
    """The logarithm of each row's cell's probability. Cells are mirrored into the lower tail, which is precise."""
    half, distances = HALF_CELL * resolution, np.abs(errors)
    near, far = (half - distances) / stds, (-half - distances) / stds
    logs = np.log((weights * (ndtr(near) - ndtr(far))).sum(axis=0))
    if (lost := logs < -700).any():
        upto, below = log_ndtr(near[:, lost]), log_ndtr(far[:, lost])
        inside = np.log1p(-np.exp(np.fmin(below - upto, -1e-15)))
        logs[lost] = _log_sum_exp(np.log(weights[:, lost]) + upto + inside)
    return logs


def _factor_by_cells(
    weights: np.ndarray, errors: np.ndarray, stds: np.ndarray, resolution: float, start: float
) -> float:
    """The factor that maximises the mean log-probability of the cells, with a small share of the log-density.

    A few misses may decide it, so it is fitted on the rows that fit worst, and on an even sample of the others.
    """
    order = np.argsort(-(weights * errors / stds).sum(axis=0), kind="stable")
    edges = np.append(np.arange(_WORST_ROWS), np.linspace(_WORST_ROWS, len(order), _OTHER_ROWS + 1))
    edges = np.unique(np.minimum(edges.astype(int), len(order)))
    rows = order[(edges[:-1] + np.diff(edges) / 2).astype(int)]
    shares = np.diff(edges) / len(order)
    weights, errors, stds = weights[:, rows], errors[:, rows], stds[:, rows]
    ends = np.stack([resolution / 2 - errors, -resolution / 2 - errors]) / stds
    squares, heights = (errors / stds) ** 2, np.log(weights / stds)

    def derivatives(log_factor: float) -> tuple[float, float]:
        z = ends * math.exp(-log_factor)
        flows = z * np.exp(-0.5 * z * z - _HALF_LOG_TWO_PI)
        parts = ndtr(z), -flows, flows * (1 - z * z)
        mass, first, second = (np.einsum("tn,tn->n", weights, near - far) for near, far in parts)
        if not mass.all():  # a row is so far out that only wider noise can help
            return 1.0, 0.0
        slope, curvature = _derivatives(heights, squares, log_factor, shares)
        slope = DENSITY_SHARE * slope + shares @ (first / mass)
        return slope, DENSITY_SHARE * curvature + shares @ (second / mass - (first / mass) ** 2)

    middle = math.log(start)
    return math.exp(_climb(derivatives, middle, middle - _CELL_REACH, middle + _CELL_REACH, 0.1))


def _factor_by_density(
    weights: np.ndarray, errors: np.ndarray, stds: np.ndarray, limits: tuple[float, float]
) -> float:
    """The factor that maximises the mean log-density.

    With z the standardised errors, every stationary point has ``factor**2 = mean_rows E[z**2]`` under the
    components' responsibilities, so all lie between the rows' mean smallest and mean largest ``z**2``. There may be
    several: a coarse scan of that bracket on a few rows picks the hill, and Newton's steps in the log of the factor
    climb it.
    """
    squares, heights = (errors / stds) ** 2, np.log(weights / stds)
    ends = np.sqrt([squares.min(axis=0).mean(), squares.max(axis=0).mean()])
    if not (np.isfinite(ends).all() and np.isfinite(heights).all()):
        return math.nan
    smallest, largest = np.clip(ends, *limits)
    if smallest == largest:
        return float(smallest)

    low, high = math.log(smallest), math.log(largest)
    derivatives = functools.partial(_derivatives, heights, squares)
    log_factor = _climb(derivatives, _scan(heights, squares, low, high), low, high, 1e-3)
    return float(np.clip(math.exp(log_factor), smallest, largest))


def _climb(
    derivatives: Callable[[float], tuple[float, float]], at: float, low: float, high: float, last_step: float
) -> float:
    """Newton's steps to a maximum between `low` and `high`, bisecting if one overshoots."""
    for _ in range(60):
        slope, curvature = derivatives(at)
        low, high = (at, high) if slope > 0 else (low, at)
        proposal = at - slope / curvature if curvature < 0 else math.inf
        newton = low <= proposal <= high
        if not newton:
            proposal = 0.5 * (low + high)
        moved, at = abs(proposal - at), proposal
        if moved < (
            last_step if newton else last_step**2
        ):  # the error left by a Newton step is about its square
            break
    return at


def _scan(heights: np.ndarray, squares: np.ndarray, low: float, high: float) -> float:
    """The best log factor on a coarse grid, judged on at most 64 evenly spaced rows."""
    stride = -(-squares.shape[1] // 64)
    grid = np.linspace(low, high, 3 + int(2 * (high - low)))
    terms = heights[:, None, ::stride] - squares[:, None, ::stride] * (0.5 * np.exp(-2 * grid))[:, None]
    return float(grid[np.argmax(_log_sum_exp(terms).mean(axis=1) - grid)])


def _derivatives(
    heights: np.ndarray, squares: np.ndarray, log_factor: float, row_shares: np.ndarray | None = None
) -> tuple[float, float]:
    """First and second derivative of the mean log-density with respect to the log factor."""
    precision = math.exp(-2 * log_factor)
    shares = squares * (-0.5 * precision)
    shares += heights
    shares -= shares.max(axis=0)
    np.exp(shares, out=shares)
    total = shares.sum(axis=0)
    shares *= squares
    first = precision * shares.sum(axis=0) / total
    second = precision**2 * np.einsum("tn,tn->n", shares, squares) / total
    slopes, curvatures = first - 1, second - first**2 - 2 * first
    if row_shares is None:
        return float(slopes.mean()), float(curvatures.mean())
    return row_shares @ slopes, row_shares @ curvatures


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


def _log_sum_exp(terms: np.ndarray) -> np.ndarray:
    """Over the first axis. scipy's version costs several times as much on arrays this small."""
    peak = np.maximum(terms.max(axis=0), np.finfo(np.float64).min)
    return peak + np.log(np.exp(terms - peak).sum(axis=0))


def _mean_absolute(mean: np.ndarray, std: np.ndarray) -> np.ndarray:
    """``E|X|`` for a Gaussian X."""
    z = mean / std
    return std * math.sqrt(2 / math.pi) * np.exp(-0.5 * z * z) + mean * erf(z / math.sqrt(2))


def _dot(shares: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.einsum("tnk,tnk->tn", shares, values)


def _chunks(components: int, rows: int) -> list[slice]:
    size = max(1, _CHUNK_ELEMENTS // components)
    return [slice(start, start + size) for start in range(0, rows, size)]
