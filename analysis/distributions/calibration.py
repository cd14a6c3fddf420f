"""Calibration from out-of-fold predictions, in the manner of a conformal predictive distribution.

A target's *place* is where it falls in its row's distribution, on a standard Gaussian's scale. If the predictions
were right, places would be standard Gaussian. Their actual quantiles say how to read new predictions.

A row is held out by at most two networks, and new rows meet the pool of all, which errs less. What changes from one
network to two is taken to go on changing in proportion to one over their number.
"""

import functools
import math
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp, ndtr, ndtri

from analysis.distributions.mixtures import CategoricalMixture, GaussianMixture
from analysis.distributions.predictive import OfNumbers, Predictive, check_level
from analysis.distributions.temperature import best_temperature, tempered

_TAILS = (0.001, 0.005, 0.025, 0.05, 0.1, 0.25)
LEVELS = np.array([*_TAILS, 0.5, *(1 - each for each in reversed(_TAILS))])
_FEWEST_BEYOND = 5  # rows outside a level, for it to be calibrated
_FEWEST_OF_A_CLASS = 10  # rows, for it to have thresholds of its own
_FARTHEST = 7.0
_WORST_NATS = 10
_POINTS = 40
_SET_LEVELS = np.arange(1, 1000) / 1000
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(32)
_FEWER_NODES, _FEWER_WEIGHTS = np.polynomial.legendre.leggauss(12)

Bounds = tuple[float | None, float | None]


@dataclass(frozen=True)
class Calibration:
    """The default changes nothing."""

    places: tuple[float, ...] = (0.0,)
    claimed: tuple[float, ...] = (0.0,)
    """Where the targets' quantiles fell, and where they should have. In between, a straight line joins them."""
    stretch: float = 1.0
    """The targets' typical place over a Gaussian's. It is also the slope beyond the outermost."""
    bounds: Bounds = (None, None)
    temperature: float = 1.0
    """For classes: it divides the logarithms of the probabilities."""
    thresholds: tuple[float, ...] = ()
    """The quantiles of the true class's probability, from a thousandth upwards."""
    class_thresholds: tuple[tuple[float, ...], ...] = ()
    """The same among each class's own rows, at as many even levels as it had rows. A very rare class has none."""

    def __post_init__(self) -> None:
        rising = all((np.diff(z) > 0).all() and np.isfinite(z).all() for z in (self.places, self.claimed))
        paired = 0 < len(self.places) == len(self.claimed)
        if not (rising and paired and min(self.stretch, self.temperature) > 0):
            raise ValueError("its calibration does not rise")

    def of_numbers(self, predictive: OfNumbers, narrows: bool = False) -> OfNumbers:
        if self == Calibration():
            return predictive
        return Calibrated(cast(OfNumbers, with_density(predictive)), self, narrows)

    def of_classes(self, predictive: CategoricalMixture) -> CategoricalMixture:
        if self.temperature == 1:
            return predictive
        return CategoricalMixture(np.ones(1), tempered(predictive.mean, self.temperature)[None])

    def sets(self, probabilities: np.ndarray, level: float) -> np.ndarray:
        """Whether each class is in each row's set. Without thresholds, the fewest that have that probability.

        A class enters at the lower of two thresholds, so that the level holds over all rows, and over its own.
        """
        check_level(level)

        def rank(thresholds: tuple[float, ...]) -> int:
            return min(len(thresholds), math.floor((1 - level) * (len(thresholds) + 1) + 1e-9))

        if self.thresholds:
            own = [each[max(rank(each) - 1, 0)] if each else 1 for each in self.class_thresholds]
            least = np.minimum((0.0, *self.thresholds)[rank(self.thresholds)], own or 1)
            return probabilities >= np.minimum(least, probabilities.max(axis=1, keepdims=True))
        ordered = -np.sort(-probabilities, axis=1)
        last = (ordered.cumsum(axis=1)[:, :-1] < level).sum(axis=1, keepdims=True)
        return probabilities >= np.take_along_axis(ordered, last, axis=1)


def for_numbers(cdfs: np.ndarray, weights: np.ndarray, networks: int) -> Calibration:
    """From each held-out target's CDF, (one or two networks, rows), for a pool of so many networks."""
    singles, pairs = _places(cdfs), _places(cdfs.mean(axis=0))
    one, two = (np.average(np.minimum(np.abs(each), 3), -1, weights).mean() for each in (singles, pairs))
    rows = weights.sum() ** 2 / (weights**2).sum()
    levels = LEVELS[np.minimum(LEVELS, 1 - LEVELS) * (rows + 1) >= _FEWEST_BEYOND]
    if not (len(levels) and one and two):
        return Calibration()
    shrink = _onwards(one, two, networks) / two
    places = shrink * _quantiles(pairs, weights, levels) + 1e-6 * ndtri(levels)  # ties are pulled apart
    stretch = float(shrink * two / math.sqrt(2 / math.pi))
    return Calibration(tuple(places.tolist()), tuple(ndtri(levels).tolist()), stretch)


def for_classes(
    probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray, networks: int
) -> Calibration:
    """From the held-out rows' probabilities, (one or two networks, rows, classes)."""
    rows, pairs = np.arange(len(labels)), probabilities.mean(axis=0)

    def best(some: np.ndarray) -> float:
        shares = np.tile(weights / weights.mean() / len(some), len(some))
        return best_temperature(np.concatenate(some), np.tile(labels, len(some)), shares)

    one, two = best(probabilities), best(pairs[None])
    given = tempered(pairs, two)[rows, labels]
    thresholds = np.where(_SET_LEVELS * (len(rows) + 1) < 1, 0, _quantiles(given, weights, _SET_LEVELS))
    by_class = tuple(_own_thresholds(given[labels == k], weights[labels == k]) for k in range(pairs.shape[1]))
    temperature = _onwards(one, two, networks)
    return Calibration(
        temperature=temperature, thresholds=tuple(thresholds.tolist()), class_thresholds=by_class
    )


def _own_thresholds(given: np.ndarray, weights: np.ndarray) -> tuple[float, ...]:
    count = min(len(given), len(_SET_LEVELS))
    if count < _FEWEST_OF_A_CLASS:
        return ()
    return tuple(_quantiles(given, weights, np.arange(1, count + 1) / (count + 1)).tolist())


def pooled_ll(logs: np.ndarray, weights: np.ndarray, networks: int) -> float:
    """From each held-out target's log-density, (one or two networks, rows). No one wild target can rule it."""
    logs = np.maximum(logs, np.median(logs) - _WORST_NATS)
    one, two = (np.average(each, -1, weights).mean() for each in (logs, logsumexp(logs, 0, 1 / len(logs))))
    return float(two + (two - one) * (1 - 2 / networks))


def _onwards(one: float, two: float, networks: int) -> float:
    return two * (two / one) ** (1 - 2 / networks)


def _quantiles(values: np.ndarray, weights: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """With equal weights, the k-th of n values is the quantile k / (n + 1), as in conformal prediction."""
    order = np.argsort(values, kind="stable")
    ranks = weights[order].cumsum() + (weights.mean() - weights[order]) / 2
    return np.interp(levels, ranks / (weights.sum() + weights.mean()), values[order])


def _places(cdfs: np.ndarray) -> np.ndarray:
    return np.clip(ndtri(cdfs), -_FARTHEST, _FARTHEST)


@dataclass(frozen=True, eq=False)
class Calibrated(OfNumbers):
    """Any probability beyond a bound lies on that bound. The mean is the base's, and its spread is stretched."""

    base: OfNumbers
    calibration: Calibration
    narrows: bool = False
    """Whether the bounds narrow its standard deviation. In older models they do not."""

    @property
    def mean(self) -> np.ndarray:
        return np.clip(self.base.mean, *self._bounds)

    @property
    def aleatoric(self) -> np.ndarray:
        return self._stretch * self.base.aleatoric

    @property
    def epistemic(self) -> np.ndarray:
        return self._stretch * self.base.epistemic

    def cdf(self, targets: ArrayLike) -> np.ndarray:
        (low, high), y = self._bounds, np.asarray(targets)
        inside = ndtr(np.interp(_places(self.base.cdf(y)), *self._line))
        return np.select([y < low, y >= high], [0.0, 1.0], inside)

    def log_density(self, targets: ArrayLike) -> np.ndarray:
        """Of the part between the bounds."""
        (places, claimed), at = self._line, _places(self.base.cdf(targets))
        slopes = (np.diff(claimed) / np.diff(places))[np.searchsorted(places, at) - 1]
        change = (at**2 - np.interp(at, places, claimed) ** 2) / 2
        density = self.base.log_density(targets) + np.log(slopes) + change
        return np.where(np.clip(targets, *self._bounds) == targets, density, -np.inf)

    def quantile(self, level: float) -> np.ndarray:
        check_level(level)
        return np.clip(self._unbounded(level), *self._bounds)

    def crps(self, targets: ArrayLike) -> np.ndarray:
        """Twice the quantile loss, integrated over the levels."""
        levels = (_NODES + 1) / 2
        misses = np.array([targets - self.quantile(level) for level in levels])
        return _NODE_WEIGHTS @ (misses * (levels[:, None] - (misses < 0)))

    def affine(self, scale: float, shift: float) -> Self:
        low, high = (None if each is None else scale * each + shift for each in self.calibration.bounds)
        calibration = replace(self.calibration, bounds=(low, high))
        return replace(self, base=self.base.affine(scale, shift), calibration=calibration)

    def _unbounded(self, level: float) -> np.ndarray:
        place = np.clip(np.interp(ndtri(level), *self._line[::-1]), -_FARTHEST, _FARTHEST)
        return self.base.quantile(float(ndtr(place)))

    @functools.cached_property
    def _stretch(self) -> float | np.ndarray:
        """Bounds narrow a row's standard deviation by as much as they narrow that of its quantiles."""
        if not self.narrows or self.calibration.bounds == (None, None):
            return self.calibration.stretch
        free = np.array([self._unbounded(level) for level in (_FEWER_NODES + 1) / 2])
        both = np.stack([np.clip(free, *self._bounds), free])
        bounded, whole = _FEWER_WEIGHTS @ (both - (_FEWER_WEIGHTS / 2 @ both)[:, None]) ** 2
        return self.calibration.stretch * np.sqrt(bounded / np.where(whole > 0, whole, 1))

    @property
    def _bounds(self) -> tuple[float, float]:
        low, high = self.calibration.bounds
        return -math.inf if low is None else low, math.inf if high is None else high

    @functools.cached_property
    def _line(self) -> tuple[np.ndarray, np.ndarray]:
        """With a further point far out on each side."""
        own, far = self.calibration, 100.0
        places = [own.places[0] - far * own.stretch, *own.places, own.places[-1] + far * own.stretch]
        return np.array(places), np.array([own.claimed[0] - far, *own.claimed, own.claimed[-1] + far])


def with_density(predictive: Predictive) -> Predictive:
    """Samples and quantiles become a Gaussian at each of many quantiles, which can be pooled and has tails."""
    if predictive.has_density or not isinstance(predictive, OfNumbers):
        return predictive
    points = np.array([predictive.quantile(level) for level in (np.arange(_POINTS) + 0.5) / _POINTS])
    least = 1e-3 * np.ptp(points, axis=0) + 1e-9 * np.abs(points[0]) + 1e-30
    stds = np.maximum(np.gradient(points, axis=0), least)
    return GaussianMixture(np.full(_POINTS, 1 / _POINTS), points, stds)
