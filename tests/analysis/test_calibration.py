"""Calibration, against distributions whose truth is known."""

import numpy as np
import pytest
from scipy import integrate, stats

from analysis.distributions.calibration import Calibration, for_classes, for_numbers
from analysis.distributions.mixtures import CategoricalMixture, GaussianMixture

ROWS = 20_000
RANDOM = np.random.default_rng(0)


def gaussian(rows):
    return GaussianMixture(np.ones(1), np.zeros((1, rows)), np.ones((1, rows)))


@pytest.fixture(scope="module")
def skewed():
    """A standard Gaussian that has been calibrated on a Gumbel's draws."""
    return for_numbers(
        gaussian(ROWS).cdf(stats.gumbel_r.rvs(0, 0.5, ROWS, random_state=0))[None], np.ones(ROWS), 1
    )


def test_it_finds_the_true_quantiles(skewed):
    for level in (0.025, 0.1, 0.3, 0.5, 0.85, 0.975):
        assert skewed.of_numbers(gaussian(1)).quantile(level) == pytest.approx(
            stats.gumbel_r.ppf(level, 0, 0.5), abs=0.04
        )


def test_density_cdf_quantiles_and_crps_are_of_one_distribution(skewed):
    grid = np.linspace(-6, 6, 60_001)
    one, along = skewed.of_numbers(gaussian(1)), skewed.of_numbers(gaussian(len(grid)))
    integral = integrate.cumulative_trapezoid(np.exp(along.log_density(grid)), grid, initial=0)
    np.testing.assert_allclose(integral, along.cdf(grid), atol=1e-3)
    assert one.cdf(one.quantile(0.83)) == pytest.approx(0.83)
    assert one.crps(np.array([0.7])) == pytest.approx(
        integrate.trapezoid((along.cdf(grid) - (grid >= 0.7)) ** 2, grid), rel=3e-3
    )


def test_one_network_gets_the_conformal_quantile_and_weights_count_as_rows():
    targets = RANDOM.normal(size=199)
    found = for_numbers(gaussian(199).cdf(targets)[None], np.ones(199), 1).of_numbers(gaussian(1))
    assert found.quantile(0.95) == pytest.approx(np.sort(targets)[189], abs=1e-4)
    wide = np.r_[RANDOM.normal(size=ROWS), RANDOM.normal(0, 3, ROWS)]
    weighted = for_numbers(gaussian(2 * ROWS).cdf(wide)[None], np.repeat([1, 1e-6], ROWS), 1)
    assert weighted.stretch == pytest.approx(1, abs=0.02)


def test_a_pool_of_ten_is_calibrated_from_pairs():
    means, targets = RANDOM.normal(0, 0.5, (10, ROWS)), RANDOM.normal(size=ROWS)
    pool = GaussianMixture(np.full(10, 0.1), means, np.ones_like(means))
    covered = [
        np.mean(
            np.abs(
                for_numbers(stats.norm.cdf(targets - means[:2]), np.ones(ROWS), n)
                .of_numbers(pool)
                .cdf(targets)
                - 0.5
            )
            < 0.4
        )
        for n in (10, 2)
    ]
    assert abs(covered[0] - 0.8) < 0.01 < covered[1] - 0.8


def test_what_lies_beyond_a_bound_lies_on_it():
    bounded = Calibration(bounds=(0.0, None)).of_numbers(gaussian(2))
    assert [bounded.quantile(level)[0] for level in (0.2, 0.975)] == pytest.approx([0, 1.96], abs=1e-3)
    assert bounded.cdf([-0.1, 0]).tolist() == [0, 0.5]
    assert bounded.log_density([-0.1, 1]).tolist() == pytest.approx([-np.inf, stats.norm.logpdf(1)])


def test_overconfident_classes_are_cooled_and_their_sets_hold():
    truth = RANDOM.dirichlet(np.ones(4), ROWS)
    labels = (truth.cumsum(1) < RANDOM.random((ROWS, 1))).sum(1)
    sure = truth**2 / (truth**2).sum(1, keepdims=True)
    found = for_classes(sure[None, :10_000], labels[:10_000], np.ones(10_000), 1)
    cooled = found.of_classes(CategoricalMixture([1], sure[None, 10_000:])).mean
    assert found.temperature == pytest.approx(2, abs=0.1)
    assert found.sets(cooled, 0.9)[np.arange(10_000), labels[10_000:]].mean() == pytest.approx(0.9, abs=0.012)
    assert Calibration().sets(np.array([[0.05, 0.6, 0.35]]), 0.9).tolist() == [[False, True, True]]


@pytest.mark.parametrize("level", [0.8, 0.95])
def test_sets_hold_a_rare_class_at_their_level(level):
    random, half = np.random.default_rng(1), 100_000
    chances = 1 / (1 + np.exp(3.6 - random.normal(size=2 * half)))
    truth, labels = np.c_[1 - chances, chances], (random.random(2 * half) < chances).astype(int)
    found = for_classes(truth[None, :half], labels[:half], np.ones(half), 1)
    sets = found.sets(found.of_classes(CategoricalMixture([1], truth[None, half:])).mean, level)
    assert sets[labels[half:] == 1, 1].mean() == pytest.approx(level, abs=0.02)
    assert sets[labels[half:] == 0, 0].mean() > level
    assert sets[:, 1].mean() < level
