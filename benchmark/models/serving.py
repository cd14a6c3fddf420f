"""A fitted model's networks, built once and kept, and their pooled prediction."""

import functools
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, softmax

from analysis.distributions.calibration import with_density
from analysis.distributions.mixtures import CategoricalMixture, NestedMixture
from analysis.distributions.predictive import OfNumbers, Predictive, check_level, pooled, to_predictive
from analysis.distributions.widening import MULTIPLES, in_turn, with_errors
from benchmark.data.encoder import Encoder
from benchmark.errors import InputError, blaming_method
from benchmark.store.older import floored
from benchmark.training.learner import FrozenNetwork
from benchmark.training.runtime import one_thread
from benchmark.training.train import FinalModel
from methods.kernel import mixtures
from methods.kernel.layers import ROWS
from methods.kernel.vectors import LANES

_NOT_FINITE = "Some predictions are not finite; look for inputs far beyond the training range."
_MOST_VARIANCE = 1e36  # which single precision holds
_ONE_AT_A_TIME = threading.RLock()
"""Kept networks have working memory, and torch's generator and its number of threads are the process's."""


class KeptNetworks:
    """The members of a pool. Where they are all usual routes, the kernel predicts with no return to PyTorch."""

    def __init__(self, members: Sequence[FinalModel], encoder: Encoder, needs_density: bool) -> None:
        self._members, self._encoder, self._needs_density = members, encoder, needs_density
        self._name = members[0].setup.recipe.name
        with _ONE_AT_A_TIME, one_thread(), blaming_method(self._name):
            self._learners = [member.learner() for member in members]
            pairs = zip(self._learners, members, strict=True)
            self._frozen = [learner.frozen(member.setup.sizes.draws) for learner, member in pairs]
        weights = [each.weights for frozen in self._frozen for each in frozen]
        self.widened_draws = sum(len(each) * (len(MULTIPLES) if np.ptp(each) else 1) for each in weights)
        """The most draws that a prediction in the kernel has, once it is widened."""

    def predict(self, inputs: Sequence[np.ndarray], **options: Any) -> Predictive:
        """Give the equal mixture of a prediction for each of `inputs`, in original units. The members take turns."""
        turns = [(place % len(self._members), x) for place, x in enumerate(inputs)]
        with _ONE_AT_A_TIME, one_thread():
            if options or not all(self._frozen):
                parts = [self._by_learner(member, x, options) for member, x in turns]
                return floored(pooled(parts), self._encoder.noise_floor)
            networks = [
                (each, x, self._members[k].noise_factor) for k, x in turns for each in self._frozen[k]
            ]
            return self._numbers(networks) if self._encoder.task == "regression" else _classes(networks)

    def _by_learner(self, place: int, x: np.ndarray, options: dict[str, Any]) -> Predictive:
        member, encoder = self._members[place], self._encoder
        draws = 1 if options.get("mean_weights") else member.setup.sizes.draws
        with blaming_method(self._name):
            found = to_predictive(self._learners[place].predict([x], draws, **options)[0])
        if found is None:
            raise InputError(_NOT_FINITE)
        found = found.affine(encoder.target_scale, encoder.target_mean).scale_noise(member.noise_factor)
        return with_density(found) if self._needs_density else found

    def _numbers(self, networks: list[tuple[FrozenNetwork, np.ndarray, float]]) -> "KernelMixture":
        encoder, rows = self._encoder, len(networks[0][1])
        weights = np.concatenate([each.weights for each, _, _ in networks], dtype=np.float64)
        room, outputs = -(-rows // ROWS) * ROWS, networks[0][0].network.weights.outputs
        parts = np.empty((room // LANES, len(weights), outputs, LANES), np.float32)
        moments = np.empty((2, len(weights), room), np.float32)
        least, first = encoder.noise_floor / encoder.target_scale, 0
        for (network, _, noise), x, factor in networks:
            log_noise = float(network.weights.noise[0, 0, 1])
            mixtures.mix(noise, log_noise, float(factor), least, network.outputs(x), first, parts, moments)
            first += network.components
        if not np.isfinite(moments).all():
            raise InputError(_NOT_FINITE)
        means, variances = moments[..., :rows].astype(np.float64)
        weights /= weights.sum()
        return KernelMixture(weights, means, variances, parts, encoder.target_scale, encoder.target_mean)


def _classes(networks: list[tuple[FrozenNetwork, np.ndarray, float]]) -> CategoricalMixture:
    """The draws are kept only as their mean."""
    total: Any = 0
    for (network, weights, _), x, _ in networks:
        with np.errstate(invalid="ignore"):
            total += np.einsum("t,ctr->rc", weights, softmax(network.outputs(x), axis=0), dtype=np.float64)
    if not np.isfinite(total).all():
        raise InputError(_NOT_FINITE)
    return CategoricalMixture(np.ones(1), total[None, : len(x)] / len(networks))


@dataclass(frozen=True, eq=False)
class KernelMixture(OfNumbers):
    """A `NestedMixture` as the kernel lays it out, for `(y - shift) / scale`. Its quantiles are found there too."""

    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    """These two are each draw's, (draws, rows)."""
    parts: np.ndarray
    scale: Any
    shift: Any
    """Each is one number, or one for each row. The scale is positive."""

    @property
    def mean(self) -> np.ndarray:
        return self.scale * (self.weights @ self.means) + self.shift

    @functools.cached_property
    def aleatoric(self) -> np.ndarray:
        return self.scale * np.sqrt(self.weights @ self.variances)

    @functools.cached_property
    def epistemic(self) -> np.ndarray:
        return self.scale * np.sqrt(self.weights @ (self.means - self.weights @ self.means) ** 2)

    def quantile(self, level: float) -> np.ndarray:
        check_level(level)
        side, tail = (1.0, float(level)) if level < 0.5 else (-1.0, 1.0 - level)
        if tail < mixtures.LEAST_TAIL:
            return self.nested.quantile(level)
        rows, count = np.zeros((2, LANES * len(self.parts)), np.float32), self.means.shape[1]
        rows[:, :count] = self.weights @ self.means, self.std / self.scale
        parts = self.parts[: -(-count // LANES)]
        with _ONE_AT_A_TIME, one_thread():
            mixtures.quantiles(parts, self.weights, side, tail, float(ndtri(tail)), rows)
        return self.scale * rows[:, :count].sum(axis=0, dtype=np.float64) + self.shift

    def log_density(self, targets: ArrayLike) -> np.ndarray:
        return self.nested.log_density(targets)

    def cdf(self, targets: ArrayLike) -> np.ndarray:
        return self.nested.cdf(targets)

    def crps(self, targets: ArrayLike) -> np.ndarray:
        return self.nested.crps(targets)

    def affine(self, scale: Any, shift: Any) -> Self:
        return replace(self, scale=scale * self.scale, shift=scale * self.shift + shift)

    @functools.cached_property
    def nested(self) -> NestedMixture:
        """The same distribution in the ordinary form, whose every use is slower."""
        draws, rows = self.means.shape
        by_row = self.parts.transpose(1, 0, 3, 2).reshape(draws, -1, self.parts.shape[2])[:, :rows]
        centres, scales, shares = np.split(by_row, 3, axis=2)
        stds = np.sqrt(self.variances)
        offsets, spreads = (centres - self.means[..., None]) / stds[..., None], scales / stds[..., None]
        means = self.scale * self.means + self.shift
        return NestedMixture(self.weights, means, self.scale * stds, shares, offsets, spreads)


@with_errors.register
def _in_kernel(mixture: KernelMixture, errors: np.ndarray) -> KernelMixture:
    copies, extra = in_turn(mixture.weights, errors)
    parts, rows = np.tile(mixture.parts, (1, copies, 1, 1)), extra.shape[1]
    added = np.zeros((len(extra), LANES * len(parts)), np.float32)
    added[:, :rows] = np.minimum((extra / mixture.scale) ** 2, _MOST_VARIANCE)
    stds = np.split(parts, 3, axis=2)[1]
    np.sqrt(stds**2 + added.reshape(len(extra), -1, 1, LANES).swapaxes(0, 1), out=stds)
    weights, means = np.tile(mixture.weights / copies, copies), np.tile(mixture.means, (copies, 1))
    variances = np.tile(mixture.variances, (copies, 1)) + added[:, :rows]
    return replace(mixture, weights=weights, means=means, variances=variances, parts=parts)
