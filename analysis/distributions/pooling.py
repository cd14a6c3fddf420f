"""Mixes the predictions of models whose settings differ, so that their arrays may not have the same shapes."""

from collections.abc import Hashable, Sequence

import numpy as np

from analysis.distributions.mixtures import GaussianMixture, NestedMixture
from analysis.distributions.points import Samples
from analysis.distributions.predictive import Predictive, pooled


def kind_of(predictive: Predictive) -> Hashable:
    """Give something that is equal for the distributions that can be mixed."""
    if isinstance(predictive, GaussianMixture):
        return GaussianMixture
    return type(predictive), tuple(getattr(predictive, "levels", ()))


def mixed(members: Sequence[Predictive], most_draws: int) -> Predictive:
    """Give the equal mixture of distributions of one kind. Quantiles are averaged, as an ensemble's are.

    The cost of scoring grows with the draws, so Gaussians are thinned to `most_draws` of equal weight. Samples are
    thinned to as many as the largest member has.
    """
    samples = [member.values for member in members if isinstance(member, Samples)]
    if samples:
        values = np.concatenate(samples)
        weights = np.concatenate([np.full(len(each), 1 / len(each)) for each in samples])
        levels = _midpoints(max(most_draws, *map(len, samples)))
        return Samples(np.quantile(values, levels, axis=0, weights=weights, method="inverted_cdf"))
    components = max(each.shares.shape[-1] if isinstance(each, NestedMixture) else 0 for each in members)
    whole = pooled([_nested(member, components) for member in members] if components else members)
    if not isinstance(whole, GaussianMixture) or len(whole.weights) <= most_draws:
        return whole
    picks = np.searchsorted(whole.weights.cumsum(), _midpoints(most_draws) - 1e-6)  # rounding decides no tie
    _, *by_draw = Predictive.arrays(whole).values()
    return type(whole)(np.full(most_draws, 1 / most_draws), *(each[picks] for each in by_draw))


def _nested(mixture: Predictive, components: int) -> NestedMixture:
    """Give the same Gaussians with so many components to a draw. Those that are added have no share."""
    arrays = Predictive.arrays(mixture)
    one = np.ones((*arrays["mean"].shape, 1), np.float32)
    arrays = {"shares": one, "offsets": 0 * one, "spreads": one} | arrays
    added = ((0, 0), (0, 0), (0, components - arrays["shares"].shape[-1]))
    shares = np.pad(arrays["shares"], added)
    offsets, spreads = (np.pad(arrays[key], added, mode="edge") for key in ("offsets", "spreads"))
    return NestedMixture(arrays["weights"], arrays["mean"], arrays["std"], shares, offsets, spreads)


def _midpoints(count: int) -> np.ndarray:
    return (np.arange(count) + 0.5) / count
