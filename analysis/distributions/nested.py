"""A mixture over draws, in which each draw gives each row a small mixture of Gaussians of its own."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from analysis.distributions.mixtures import GaussianMixture, chunks, mean_absolute

_FITTED_ROWS = 500  # are enough to fit one number
_PAIRS_OF_DRAWS = 100
_LEAST_SHARE = 1e-30


@dataclass(frozen=True, eq=False)
class NestedMixture(GaussianMixture):
    """``means`` and ``stds`` are each draw's moments, and three arrays of (T, n, components) give its shape.

    Component k has the share ``shares[k]``, the mean ``mean + std offsets[k]`` and the std ``std spreads[k]``.
    The noise that is scaled or floored is the components' own, so modes stay where they are.
    """

    shares: np.ndarray
    offsets: np.ndarray
    spreads: np.ndarray

    keys = (*GaussianMixture.keys, "shares", "offsets", "spreads")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.keys[3:]:
            object.__setattr__(self, name, values := np.asarray(getattr(self, name), np.float32))
            if values.shape != (*self.means.shape, np.shape(self.shares)[-1]):
                raise ValueError(
                    f"{name} must have the means' shape and an axis of components; got {values.shape}"
                )

    @property
    def typical_noise(self) -> float:
        """Within a draw too, the components' stds enter by their geometric mean."""
        live = self.weights != 0
        within = np.exp(_dot(self.shares[live], np.log(self.spreads[live]))) * self.stds[live]
        return float(np.exp(0.5 * np.log(self.weights[live] @ within**2).mean()))

    def scale_noise(self, factor: float) -> NestedMixture:
        return self._with_spreads(self.spreads * np.float32(factor))

    def floor_noise(self, least: float) -> NestedMixture:
        floors = (least / self.stds[..., None]).astype(np.float32)
        return self._with_spreads(np.maximum(self.spreads, floors)) if (self.spreads < floors).any() else self

    def affine(self, scale: float, shift: float) -> NestedMixture:
        offsets = self.offsets if scale > 0 else -self.offsets
        return replace(self, means=self.means * scale + shift, stds=self.stds * abs(scale), offsets=offsets)

    def crps(self, y: ArrayLike) -> np.ndarray:
        """``E|X - y| - E|X - X'| / 2``, (n,).

        The second term needs every pair of components of every pair of draws. With many draws of equal weight, each
        is paired with itself and with only a few others, which usually changes a mean over rows by a few thousandths.
        """
        weights, count = self.weights[self.weights != 0], int(np.count_nonzero(self.weights))
        if count * (count - 1) / 2 <= _PAIRS_OF_DRAWS or np.ptp(weights) > 0:
            first, second = np.triu_indices(count, 1)
            stands_for = np.ones(len(first))
        else:
            order, lags = np.random.default_rng(0).permutation(count), max(1, _PAIRS_OF_DRAWS // count)
            first, second = (
                np.tile(order, lags),
                np.concatenate([np.roll(order, lag + 1) for lag in range(lags)]),
            )
            stands_for = np.full(len(first), (count - 1) / 2 / lags)
        own = np.arange(count)
        first, second = np.concatenate([own, first]), np.concatenate([own, second])
        stands_for = np.concatenate([np.full(count, 0.5), stands_for])

        targets, result = self._targets(y), np.empty(self.means.shape[1])
        for rows in chunks(len(first) * self.shares.shape[-1] ** 2, len(result)):
            shares, means, stds = (
                each[:, rows].reshape(count, self.shares.shape[-1], -1) for each in self._gaussians
            )
            result[rows] = (shares * mean_absolute(targets[rows] - means, stds)).sum(axis=(0, 1))
            spread = np.sqrt(stds[first, :, None] ** 2 + stds[second, None] ** 2)
            apart = mean_absolute(means[first, :, None] - means[second, None], spread)
            result[rows] -= stands_for @ (shares[first, :, None] * shares[second, None] * apart).sum(
                axis=(1, 2)
            )
        return result

    def _with_spreads(self, spreads: np.ndarray) -> NestedMixture:
        growth = np.sqrt(_dot(self.shares, self.offsets**2 + spreads**2))
        return replace(
            self,
            stds=self.stds * growth,
            offsets=self.offsets / growth[..., None],
            spreads=spreads / growth[..., None],
        )

    @property
    def _stride(self) -> int:
        return math.ceil(self.means.shape[1] / _FITTED_ROWS)

    @functools.cached_property
    def _gaussians(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        (weights, means, stds), live = self._live(), self.weights != 0
        shares, offsets, spreads = (
            each[live].swapaxes(1, 2).astype(np.float64, "C")
            for each in (self.shares, self.offsets, self.spreads)
        )
        shares = np.maximum(shares, _LEAST_SHARE, out=shares)
        shares *= weights[:, None, None] / shares.sum(axis=1, keepdims=True)
        shape = (len(weights) * self.shares.shape[-1], means.shape[1])
        return (
            shares.reshape(shape),
            (means[:, None] + stds[:, None] * offsets).reshape(shape),
            (stds[:, None] * spreads).reshape(shape),
        )


def _dot(shares: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.einsum("tnk,tnk->tn", shares, values)
