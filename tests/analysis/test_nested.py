"""Mixtures within each draw, against numerical integration and against their components listed one by one."""

import numpy as np
import pytest
from scipy import integrate, optimize, stats

from analysis.distributions.mixtures import NestedMixture
from analysis.distributions.predictive import from_arrays
from benchmark.store.older import floored


def nested(draws=3, rows=4, equal=False, seed=0):
    """The mixture, and its Gaussians' weights, means and stds as (draws, rows, components)."""
    generator = np.random.default_rng(seed)
    weights = np.full(draws, 1 / draws) if equal else generator.dirichlet(np.ones(draws))
    shares = generator.dirichlet(np.ones(3), (draws, rows))
    means = generator.normal(0, 2, (1, rows, 3)) + generator.normal(0, 0.5, (draws, rows, 1))
    stds = np.exp(generator.uniform(-3, 0.5, (1, rows, 3)) + generator.normal(0, 0.2, (draws, rows, 3)))
    mean = (shares * means).sum(-1, keepdims=True)
    std = np.sqrt((shares * ((means - mean) ** 2 + stds**2)).sum(-1, keepdims=True))
    mixture = NestedMixture(weights, mean[..., 0], std[..., 0], shares, (means - mean) / std, stds / std)
    return mixture, (weights[:, None, None] * shares, means, stds)


def cdf(parts, row, y):
    weights, means, stds = (each[:, row].ravel() for each in parts)
    return stats.norm.cdf(np.asarray(y)[..., None], means, stds) @ weights


def log_density(parts, y):
    return np.log((parts[0] * stats.norm.pdf(y[:, None], *parts[1:])).sum((0, 2)))


def test_densities_integrate_to_one_and_give_the_moments_and_the_cdf():
    mixture, parts = nested()
    grid = np.linspace(-15, 15, 6001)
    density = np.exp([mixture.log_density(y) for y in grid]).T
    np.testing.assert_allclose(integrate.simpson(density, x=grid), 1, atol=1e-6)
    np.testing.assert_allclose(integrate.simpson(density * grid, x=grid), mixture.mean, atol=1e-5)
    variance = integrate.simpson(density * (grid - mixture.mean[:, None]) ** 2, x=grid)
    np.testing.assert_allclose(variance, mixture.std**2, rtol=1e-5)
    np.testing.assert_allclose(mixture.cdf(0.3), [cdf(parts, row, 0.3) for row in range(4)], atol=1e-6)


@pytest.mark.parametrize("level", [1e-4, 0.025, 0.5, 0.9])
def test_quantiles_are_the_roots_of_the_cdf(level):
    mixture, parts = nested(rows=40)
    roots = [
        optimize.brentq(lambda y, row=row: cdf(parts, row, y) - level, -30, 30, xtol=1e-10)
        for row in range(40)
    ]
    np.testing.assert_allclose(mixture.quantile(level), roots, atol=1e-4)


@pytest.mark.parametrize(
    ("draws", "equal", "each", "mean"),
    [(3, False, 1e-4, 1e-4), (20, False, 1e-4, 1e-4), (50, True, 0.1, 5e-3)],
)
def test_crps_is_the_integral_that_defines_it(draws, equal, each, mean):
    mixture, parts = nested(draws, 30, equal)
    targets, expected = np.linspace(-3, 3, 30), []
    for row, y in enumerate(targets):
        below, above = np.linspace(-15, y, 1501), np.linspace(y, 15, 1501)
        squares = cdf(parts, row, below) ** 2, (1 - cdf(parts, row, above)) ** 2
        expected.append(integrate.simpson(squares[0], x=below) + integrate.simpson(squares[1], x=above))
    np.testing.assert_allclose(mixture.crps(targets), expected, rtol=each)
    assert mixture.crps(targets).mean() == pytest.approx(np.mean(expected), rel=mean)


def test_noise_is_scaled_and_floored_in_each_component_and_modes_stay():
    mixture, (weights, means, stds) = nested()
    y, changed = np.linspace(-9, 9, 4), floored(mixture.affine(-3, 1).scale_noise(1.7), 0.9)
    parts = weights, 1 - 3 * means, np.maximum(3 * 1.7 * stds, 0.9)
    np.testing.assert_allclose(changed.log_density(y), log_density(parts, y), rtol=1e-4)
    second_moment = (weights * (parts[1] ** 2 + parts[2] ** 2)).sum((0, 2))
    np.testing.assert_allclose(changed.std**2 + changed.mean**2, second_moment, rtol=1e-5)
    assert mixture.scale_noise(1.7).typical_noise == pytest.approx(1.7 * mixture.typical_noise, rel=1e-5)


def test_the_noise_factor_maximises_the_density():
    mixture, (weights, means, stds) = nested(rows=200)
    y = means[0, :, 0] + 2.5 * stds[0, :, 0] * np.random.default_rng(1).normal(size=200)
    best = optimize.minimize_scalar(
        lambda f: -log_density((weights, means, f * stds), y).mean(), bounds=(0.5, 9)
    )
    assert mixture.fit_noise_factor(y, (1e-3, 1e3)) == pytest.approx(best.x, rel=1e-3)


def test_stored_arrays_keep_each_draws_moments_and_give_the_mixture_back():
    mixture, _ = nested()
    density, arrays = mixture.log_density(0.0), mixture.arrays()
    assert {key: value.shape for key, value in arrays.items() if value.ndim < 3} == {
        "weights": (3,),
        "mean": (3, 4),
        "std": (3, 4),
    }
    np.testing.assert_array_equal(from_arrays(arrays).log_density(0.0), density)
    with pytest.raises(ValueError, match="offsets must have"):
        from_arrays(arrays | {"offsets": arrays["offsets"][:1]})
