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
    if not isinstance(members[0], GaussianMixture):
        return pooled(members)
    arrays = [Predictive.arrays(member) for member in members]
    weights = np.concatenate([each.pop("weights") for each in arrays]) / len(members)
    draws = [(each, draw) for each in arrays for draw in range(len(each["mean"]))]
    if len(draws) > most_draws:
        picks = np.searchsorted(weights.cumsum(), _midpoints(most_draws) - 1e-6)  # rounding decides no tie
        weights, draws = np.full(most_draws, 1 / most_draws), [draws[pick] for pick in picks]
    means, stds = (np.stack([each[key][draw] for each, draw in draws]) for key in ("mean", "std"))
    components = max(each["shares"].shape[-1] if "shares" in each else 0 for each in arrays)
    if not components:
        return GaussianMixture(weights, means, stds)
    # A draw with fewer components is filled up with standard ones that have no share.
    shape = (*means.shape, components)
    shares, offsets, spreads = (np.full(shape, value, np.float32) for value in (0, 0, 1))
    shares[..., 0] = 1
    for place, (each, draw) in enumerate(draws):
        for key, values in (("shares", shares), ("offsets", offsets), ("spreads", spreads)):
            if key in each:
                values[place, :, : each[key].shape[-1]] = each[key][draw]
    return NestedMixture(weights, means, stds, shares, offsets, spreads)


def _midpoints(count: int) -> np.ndarray:
    return (np.arange(count) + 0.5) / count
