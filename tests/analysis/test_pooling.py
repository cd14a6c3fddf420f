"""Mixing the predictions of unlike models, against the plain average of their densities."""

import tracemalloc

import numpy as np
import pytest
from scipy import stats

from analysis.distributions.families import LaplaceMixture, StudentMixture
from analysis.distributions.mixtures import CategoricalMixture, GaussianMixture, NestedMixture
from analysis.distributions.points import Quantiles, Samples
from analysis.distributions.pooling import kind_of, mixed
from analysis.metrics import score

GENERATOR = np.random.default_rng(0)
ROWS = 6
Y = GENERATOR.normal(size=ROWS)


def positive(*shape):
    return GENERATOR.uniform(0.5, 2, shape)


def gaussians(draws):
    return GaussianMixture(GENERATOR.dirichlet(np.ones(draws)), positive(draws, ROWS), positive(draws, ROWS))


def nested(draws, components):
    shares = GENERATOR.dirichlet(np.ones(components), (draws, ROWS))
    shape = (draws, ROWS, components)
    return NestedMixture(*gaussians(draws).arrays().values(), shares, positive(*shape) - 1, positive(*shape))


def students(components):
    return StudentMixture(*(positive(components, ROWS) for _ in range(4)))


def classes(draws):
    return CategoricalMixture(np.full(draws, 1 / draws), GENERATOR.dirichlet(np.ones(3), (draws, ROWS)))


@pytest.mark.parametrize(
    ("members", "targets"),
    [
        ([gaussians(1), gaussians(3)], Y),
        ([gaussians(2), nested(3, 5), nested(1, 2)], Y),
        ([students(1), students(3)], Y),
        ([classes(40), classes(2)], np.arange(ROWS) % 3),
    ],
)
def test_a_mixtures_density_is_the_mean_of_its_members(members, targets):
    assert len(set(map(kind_of, members))) == 1
    expected = np.mean([np.exp(each.log_density(targets)) for each in members], axis=0)
    np.testing.assert_allclose(np.exp(mixed(members, 35).log_density(targets)), expected, rtol=1e-5)


def test_components_that_only_fill_the_arrays_change_no_score():
    plain, other = gaussians(2), nested(1, 5)
    centres, spreads = other.means[..., None] + other.stds[..., None] * other.offsets, other.spreads[0].T
    both = mixed([plain, other], 35)
    for row in range(ROWS):
        weights = np.r_[plain.weights, other.shares[0, row]] / 2
        means = np.r_[plain.means[:, row], centres[0, row]]
        stds = np.r_[plain.stds[:, row], other.stds[0, row] * spreads[:, row]]
        flat = GaussianMixture(weights, means[:, None], stds[:, None])
        assert both.crps(Y)[row] == pytest.approx(flat.crps(Y[row])[0])
        assert both.quantile(0.9)[row] == pytest.approx(flat.quantile(0.9)[0])


def test_mixing_and_scoring_many_rows_take_little_more_memory_than_the_mixture():
    arrays = nested(50, 5).arrays().values()
    final = NestedMixture(*(each.repeat(1000, axis=1) if each.ndim > 1 else each for each in arrays))
    tracemalloc.start()
    pool = mixed([final] * 3, 35)
    score(pool, Y.repeat(1000), resolution=0.01, names=["ll", "coverage95"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.6 * sum(each.nbytes for each in pool.arrays().values())


def test_thinning_keeps_each_members_share_however_many_draws_it_has():
    def at(place, draws):
        return GaussianMixture(np.full(draws, 1 / draws), np.full((draws, 1), place), np.ones((draws, 1)))

    thinned = mixed([at(0, 50), at(0, 50), at(1, 10), at(2, 1)], 20)
    assert np.bincount(thinned.means[:, 0].astype(int), thinned.weights) == pytest.approx([0.5, 0.25, 0.25])
    assert len(thinned.weights) == 20


def test_samples_count_by_their_member_and_not_by_their_number():
    many, few = Samples(GENERATOR.normal(0, 1, (1000, ROWS))), Samples(GENERATOR.normal(3, 1, (10, ROWS)))
    both = mixed([many, few], 35)
    assert both.values.shape == (1000, ROWS)
    np.testing.assert_allclose(both.cdf(1.5), (many.cdf(1.5) + few.cdf(1.5)) / 2, atol=1e-3)


def test_quantiles_are_averaged():
    levels = np.array([0.1, 0.5, 0.9])
    members = [Quantiles(stats.norm.ppf(levels, *each)[:, None], levels) for each in ((0, 1), (4, 3))]
    assert mixed(members, 35).quantile(0.975) == pytest.approx(stats.norm.ppf(0.975, 2, 2))


def test_other_families_and_other_levels_are_of_another_kind():
    values = np.sort(positive(2, ROWS), axis=0)
    unlike = [gaussians(2), students(2), LaplaceMixture(values, values, values), Samples(values)]
    unlike += [Quantiles(values, np.array(levels)) for levels in ([0.1, 0.9], [0.2, 0.8])]
    assert len(set(map(kind_of, unlike))) == len(unlike)
