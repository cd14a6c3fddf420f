"""Widens a prediction by a *spread* for each row, which says how far off the model may be there.

A number gets a further error with that scale. How large it really is is itself in doubt, so the draws take turns at
several multiples of it. That gives long tails, and adds no Gaussian. Classes fall back towards their shares.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from analysis.distributions.mixtures import CategoricalMixture, GaussianMixture, NestedMixture
from analysis.distributions.predictive import OfNumbers, pooled

MULTIPLES = np.array([1.0, 0.1, 2.0, 0.5, 15.0, 0.0, 1.4, 0.3, 4.0, 0.7])
_MOST_SURPRISE, _MOST_MULTIPLE = 1.0, 1.5


def further_errors(spreads: np.ndarray) -> np.ndarray:
    """Give the standard deviations that the draws add in turn, (multiples, rows). All is in the target's own.

    A model may be many times worse than expected, but hardly worse than one that knows nothing.
    """
    return np.minimum(MULTIPLES[:, None] * spreads, _MOST_SURPRISE + _MOST_MULTIPLE * spreads)


def widened(predictive: Any, spreads: np.ndarray, shares: np.ndarray, scale: float = 1.0) -> Any:
    """Widen a number of this scale, or mix in the classes' shares with a weight that rises from 0 towards 1."""
    if isinstance(predictive, OfNumbers):
        return with_errors(predictive, scale * further_errors(spreads))
    kept = np.exp(-spreads)[:, None]
    return CategoricalMixture(predictive.weights, kept * predictive.probs + (1 - kept) * shares)


@functools.singledispatch
def with_errors(predictive: OfNumbers, errors: np.ndarray) -> Any:
    """Give the distribution with the same mean and the further errors. Any form can be stretched about its mean."""
    stretches = np.hypot(1, errors / predictive.std)
    return pooled([predictive.affine(each, (1 - each) * predictive.mean) for each in stretches])


def in_turn(weights: np.ndarray, errors: np.ndarray) -> tuple[int, np.ndarray]:
    """Say how many copies of these draws it takes to give each multiple an equal weight, and give each its errors."""
    if np.ptp(weights) > 1e-6 * weights.max():
        return len(errors), np.repeat(errors, len(weights), axis=0)
    count = math.lcm(len(weights), len(errors))
    return count // len(weights), np.tile(errors, (count // len(errors), 1))


@with_errors.register
def _of_gaussians(predictive: GaussianMixture, errors: np.ndarray) -> GaussianMixture:
    copies, extra = in_turn(predictive.weights, errors)
    mixture: Any = pooled([predictive] * copies) if copies > 1 else predictive
    if isinstance(mixture, NestedMixture):
        return mixture.with_spreads(np.hypot(mixture.spreads, (extra / mixture.stds)[..., None]))
    return replace(mixture, stds=np.hypot(mixture.stds, extra))


def grown(sets: np.ndarray, spreads: np.ndarray, shares: np.ndarray, level: float) -> np.ndarray:
    """Add common classes to each row's set, until those left out get at most 1 - `level` from the falling back."""
    order = np.argsort(shares, kind="stable")
    left_out = -np.expm1(-spreads)[:, None] * (~sets * shares)[:, order].cumsum(axis=1)
    return sets | (left_out > 1 - level)[:, np.argsort(order)]


@dataclass(frozen=True, eq=False)
class Widened(OfNumbers):
    """A distribution that is widened only when more than its mean is asked for."""

    base: OfNumbers
    errors: Callable[[], np.ndarray]

    @property
    def mean(self) -> np.ndarray:
        return self.base.mean

    @property
    def aleatoric(self) -> np.ndarray:
        return self.base.aleatoric

    @property
    def epistemic(self) -> np.ndarray:
        return np.hypot(self.base.epistemic, np.sqrt(np.mean(self._errors**2, axis=0)))

    def log_density(self, targets: ArrayLike) -> np.ndarray:
        return self._whole.log_density(targets)

    def cdf(self, targets: ArrayLike) -> np.ndarray:
        return self._whole.cdf(targets)

    def quantile(self, level: float) -> np.ndarray:
        return self._whole.quantile(level)

    def crps(self, targets: ArrayLike) -> np.ndarray:
        return self._whole.crps(targets)

    def affine(self, scale: float, shift: float) -> Self:
        return replace(self, base=self.base.affine(scale, shift), errors=lambda: abs(scale) * self._errors)

    @functools.cached_property
    def _errors(self) -> np.ndarray:
        return self.errors()

    @functools.cached_property
    def _whole(self) -> OfNumbers:
        return with_errors(self.base, self._errors) if self._errors.any() else self.base
