"""The true distribution wins on every metric, whether targets are continuous, rounded, counts or mostly zero."""

import functools

import numpy as np
import pytest
from scipy import integrate, stats

from analysis.distributions.families import GumbelMixture, LaplaceMixture, StudentMixture
from analysis.distributions.mixtures import GaussianMixture, NestedMixture
from analysis.distributions.points import Quantiles, Samples
from analysis.metrics import METRICS, score
from benchmark.data.resolution import resolution_of

ROWS, SPIKE = 3000, 1e-7
GRID = np.arange(-4.0, 9)


def gaussian(mean, std):
    mean, std = np.broadcast_arrays(mean, std)
    return GaussianMixture([1.0], mean[None], std[None])


def mixture(shares, means, stds):
    """From arrays that broadcast to (rows, components)."""
    shares, means, stds = np.broadcast_arrays(shares / shares.sum(1, keepdims=True), means, stds)
    mean = (shares * means).sum(1, keepdims=True)
    std = np.sqrt((shares * ((means - mean) ** 2 + stds**2)).sum(1, keepdims=True))
    return NestedMixture([1.0], mean.T, std.T, shares[None], ((means - mean) / std)[None], (stds / std)[None])


def rounded(x, shift, width):
    shares = np.diff(stats.norm.cdf(np.append(GRID, 9) - 0.5, x[:, None] + shift, 0.7 * width))
    return mixture(shares, GRID, SPIKE)


def counts(x, shift, width):
    return mixture(stats.poisson.pmf(GRID, x[:, None] / 2 + shift) ** width**-2, GRID, SPIKE)


def zero_inflated(x, shift, width):
    zeros = np.full(ROWS, 0.4 / width)
    return mixture(np.c_[zeros, 1 - zeros], np.c_[0 * x, 3 + x + shift], [SPIKE, width])


LAWS = {
    "continuous": (lambda x, shift, width: gaussian(x + shift, 0.7 * width), lambda r, x: r.normal(x, 0.7)),
    "rounded": (rounded, lambda r, x: r.normal(x, 0.7).round()),
    "counts": (counts, lambda r, x: r.poisson(x / 2).astype(float)),
    "zero-inflated": (zero_inflated, lambda r, x: r.normal(3 + x) * (r.random(ROWS) > 0.4)),
}


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("kind", LAWS)
def test_the_true_law_wins_on_every_metric(kind, seed):
    (law, draw), random = LAWS[kind], np.random.default_rng(seed)
    x = random.uniform(0.2, 4, ROWS)
    scored = functools.partial(score, targets=draw(random, x), resolution=resolution_of(draw(random, x)))
    truth = law(x, 0, 1)
    best = scored(truth)
    assert best["coverage95"] == pytest.approx(0.95, abs=0.012)
    assert best["coverage_error"] < 0.015
    for rival in (law(x, 0.7, 1), law(x, 0, 1.6), law(x, 0, 0.6)):
        for name, value in scored(rival).items():
            lead = METRICS[name].direction * (best[name] - value)
            same_mean = name == "rmse" and np.allclose(rival.mean, truth.mean, atol=0.02)
            assert lead > 0 or same_mean or not METRICS[name].direction, name
    if kind != "continuous":
        smooth = scored(gaussian(truth.mean, truth.std))
        assert best["ll"] > smooth["ll"]
        assert best["crps"] < smooth["crps"]


def test_a_gaussian_and_its_rounding_have_one_likelihood_and_one_calibration():
    random = np.random.default_rng(0)
    x = random.uniform(0, 4, ROWS)
    y = random.normal(x, 0.7).round()
    names = ["ll", "coverage95", "coverage_error", "rce"]
    smooth, spiked = (score(p, y, resolution=1, names=names) for p in (gaussian(x, 0.7), rounded(x, 0, 1)))
    assert smooth == pytest.approx(spiked, abs=1e-5)


def test_samples_of_the_true_poisson_law_are_better_calibrated_than_a_gaussian():
    random = np.random.default_rng(0)
    rates = random.uniform(0.05, 1.5, ROWS)
    y = random.poisson(rates).astype(float)
    truth = score(Samples(random.poisson(rates, (300, ROWS))), y, resolution=1)
    smooth = score(gaussian(rates, np.sqrt(rates)), y, resolution=1)
    assert truth["coverage_error"] < min(0.01, smooth["coverage_error"] / 2)
    assert all(truth[name] < smooth[name] for name in ("crps", "rce", "interval_score"))


@pytest.mark.parametrize("count", [5, 10, 40])
def test_a_few_samples_estimate_the_scores_of_their_law_without_bias(count):
    random = np.random.default_rng(0)
    y, draws = random.normal(0, 3, 20_000), random.normal(0, 3, (count, 20_000))
    found, law = score(Samples(draws), y), score(gaussian(0 * y, 3), y)
    assert found["crps"] == pytest.approx(law["crps"], rel=0.01)
    assert found["coverage95"] == pytest.approx(0.95, abs=0.005)
    assert found["coverage_error"] < 0.006


def test_the_crps_of_drawn_samples_is_the_fair_one():
    random = np.random.default_rng(0)
    y, draws = random.normal(size=300), random.normal(0, 0.7, (10, 300))
    fair = np.abs(draws - y).mean() - np.abs(draws[:, None] - draws).sum((0, 1)).mean() / (2 * 10 * 9)
    assert score(Samples(draws), y)["crps"] == pytest.approx(fair)


def placed(count):
    return stats.norm.ppf((np.arange(count) + 0.5) / count)[:, None] + np.zeros(ROWS)


@pytest.mark.parametrize(
    "samples",
    [
        placed(2),
        placed(10),
        placed(2) * 1e6,
        np.repeat(placed(5), 2, axis=0),
        stats.norm.ppf((np.arange(10)[:, None] + np.random.default_rng(1).random((10, ROWS))) / 10),
        np.r_[placed(2) * 1e3, np.random.default_rng(1).normal(size=(8, ROWS))],
    ],
    ids=["quartiles", "deciles", "two far apart", "each twice", "one in each stratum", "far ends"],
)
def test_samples_placed_by_design_do_not_beat_the_true_law(samples):
    y = stats.norm.ppf((np.arange(ROWS) + 0.5) / ROWS)
    assert score(Samples(samples), y)["crps"] > score(gaussian(0 * y, 1), y)["crps"]


def test_the_form_does_not_decide_a_score_where_errors_are_far_below_the_resolution():
    random, levels = np.random.default_rng(0), np.array([0.05, 0.5, 0.95])
    y = 0.95 + random.integers(50, size=ROWS) / 1000
    own = gaussian(y + random.normal(0, 1e-5, ROWS), 1e-5)
    quantiles = Quantiles(np.stack([own.quantile(level) for level in levels]), levels)
    first, second = (score(each, y, resolution=resolution_of(y)) for each in (own, quantiles))
    names = ["rmse", "crps", "coverage95", "coverage_error", "width95", "interval_score"]
    assert [first[name] for name in names] == pytest.approx([second[name] for name in names], 1e-3, 1e-9)
    assert first["width95"] == pytest.approx(3.92e-5, rel=1e-3)
    assert first["ll"] == pytest.approx(np.log(1000))
    assert first["ll_gaussian"] == pytest.approx(stats.norm.logpdf(y, own.mean, 1e-5).mean())


@pytest.mark.parametrize("resolution", [1e-9, 0.05, 0.3, 4])
def test_the_likelihood_of_each_form_is_its_density_integrated_over_the_cell(resolution):
    loc, scale = np.array([[0.0], [2], [-1]]), np.array([[1.0], [0.1], [3]])
    portions = np.array([[0.5], [0.2], [0.3]])
    forms = [GaussianMixture(portions[:, 0], loc, scale), StudentMixture(portions, loc, scale, 3 * scale)]
    forms += [LaplaceMixture(portions, loc, scale), GumbelMixture(portions, loc, scale)]
    for form in forms:
        for y in (-4.0, 0.3, 2.1, 15):
            grid = y + resolution * np.linspace(-0.5, 0.5, 2001)
            wide = type(form)(*(np.repeat(v, 2001, 1) if v.ndim > 1 else v for v in vars(form).values()))
            mean = integrate.simpson(np.exp(wide.log_density(grid)), dx=1 / 2000)
            assert form.log_likelihood([y], resolution) == pytest.approx(np.log(mean), abs=2e-3)


def test_a_cell_far_in_a_gaussians_tail_has_a_finite_likelihood():
    found = gaussian(np.zeros(2), 0.01).log_likelihood([-3, 3], 1)
    assert found == pytest.approx([stats.norm.logsf(2.5, scale=0.01)] * 2)


@pytest.mark.parametrize("claimed", [0.05, 0.5, 5])
@pytest.mark.parametrize("form", ["gaussian", "laplace"])
def test_the_noise_factor_finds_the_noise_before_the_rounding(form, claimed):
    random = np.random.default_rng(0)
    x = random.uniform(0, 9, ROWS)
    if form == "gaussian":
        given, y = gaussian(x, claimed), random.normal(x, 0.25).round()
    else:
        given = LaplaceMixture(np.ones((1, ROWS)), x[None], np.full((1, ROWS), claimed))
        y = random.laplace(x, 0.25).round()
    assert claimed * given.fit_noise_factor(y, (1e-3, 1e3), 1.0) == pytest.approx(0.25, rel=0.07)


def test_errors_that_no_cell_shows_still_set_the_noise_factor():
    y = np.arange(ROWS) % 50.0
    given = gaussian(y + np.random.default_rng(0).normal(0, 0.02, ROWS), 0.4)
    assert 0.4 * given.fit_noise_factor(y, (1e-3, 1e3), 1.0) == pytest.approx(0.02, rel=0.05)
