"""The forms that are not Gaussian, and the table of lines that holds any form."""

import numpy as np
import pytest
from scipy import integrate, stats

from analysis.distributions import tidy
from analysis.distributions.families import GumbelMixture, LaplaceMixture, StudentMixture
from analysis.distributions.mixtures import CategoricalMixture, GaussianMixture, NestedMixture
from analysis.distributions.points import Quantiles, Samples
from analysis.distributions.predictive import DIVERGED, from_arrays, pool, to_predictive
from analysis.metrics import score

GENERATOR = np.random.default_rng(0)
PORTIONS, LOC = GENERATOR.dirichlet([1, 1, 1], 4).T, GENERATOR.normal(0, 2, (3, 4))
SCALE, DF, Y = GENERATOR.uniform(0.3, 2, (3, 4)), GENERATOR.uniform(2.5, 9, (3, 4)), np.array([-3, 0.1, 1, 8])
FAMILIES = {
    "t": (
        StudentMixture(PORTIONS, LOC, SCALE, DF),
        lambda row: stats.t(DF[:, row], LOC[:, row], SCALE[:, row]),
    ),
    "laplace": (LaplaceMixture(PORTIONS, LOC, SCALE), lambda row: stats.laplace(LOC[:, row], SCALE[:, row])),
    "gumbel": (GumbelMixture(PORTIONS, LOC, SCALE), lambda row: stats.gumbel_r(LOC[:, row], SCALE[:, row])),
}
GAUSSIAN, LEVELS = GaussianMixture(np.ones(1), LOC[:1], SCALE[:1]), np.array([0.1, 0.5, 0.8])
HALVES = np.full((3, 4, 2), 0.5)
FORMS = {name: form for name, (form, _) in FAMILIES.items()} | {
    "gaussians": GaussianMixture(PORTIONS[:, 0], LOC, SCALE),
    "nested": NestedMixture(PORTIONS[:, 0], LOC, SCALE, HALVES, HALVES * [1.2, -1.2], HALVES * 1.6),
    "samples": Samples(LOC),
    "quantiles": Quantiles(LOC, LEVELS),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_agrees_with_integration(name):
    form, parts = FAMILIES[name]
    for row, y in enumerate(Y):
        cdf = lambda x, row=row, own=parts(row): PORTIONS[:, row] @ own.cdf(x)  # noqa: E731, B008
        below = integrate.quad(lambda x, cdf=cdf: cdf(x) ** 2, -300, y, points=[y - 9], limit=200)[0]
        above = integrate.quad(lambda x, cdf=cdf: (1 - cdf(x)) ** 2, y, 300, points=[y + 9], limit=200)[0]
        assert form.crps(Y)[row] == pytest.approx(below + above, rel=1e-4)
        assert np.exp(form.log_density(Y)[row]) == pytest.approx(
            (cdf(y + 1e-4) - cdf(y - 1e-4)) / 2e-4, rel=1e-4
        )
        assert cdf(form.quantile(0.9)[row]) == pytest.approx(0.9)


def test_the_crps_of_samples_is_its_definition():
    expected = abs(LOC - Y).mean(0) - abs(LOC[:, None] - LOC).mean((0, 1)) / 2
    np.testing.assert_allclose(Samples(LOC).crps(Y), expected)
    assert np.isnan(score(Samples(LOC), Y)["ll"])


def test_a_gaussians_quantiles_stand_for_that_gaussian():
    form = Quantiles(np.stack([GAUSSIAN.quantile(level) for level in LEVELS]), LEVELS)
    np.testing.assert_allclose(form.quantile(0.975), GAUSSIAN.quantile(0.975))
    np.testing.assert_allclose(form.crps(Y), GAUSSIAN.crps(Y), rtol=1e-3)


@pytest.mark.parametrize("name", FORMS)
def test_a_form_keeps_its_scores_as_arrays_and_as_shuffled_lines(name):
    form, index = FORMS[name], np.array([7, 2, 9, 4])
    lines = tidy.to_lines(form, index, ()).sample(frac=1, random_state=0)
    for again in (from_arrays(form.arrays()), tidy.from_lines(lines, index, ())):
        assert score(again, Y) == pytest.approx(score(form, Y), rel=1e-5, nan_ok=True)


def test_classes_keep_their_probabilities_as_lines():
    form, index = CategoricalMixture(np.ones(1), PORTIONS.T[None]), np.array([7, 2, 9, 4])
    np.testing.assert_allclose(
        tidy.from_lines(tidy.to_lines(form, index, "abc")[::-1], index, "abc").mean, PORTIONS.T
    )


def test_weights_may_vary_by_row_within_draws():
    index = np.arange(4)
    lines = tidy.to_lines(FORMS["gaussians"], index, ()).assign(weight=PORTIONS.T.ravel())
    expected = np.log((PORTIONS * stats.norm.pdf(Y, LOC, SCALE)).sum(0))
    np.testing.assert_allclose(tidy.from_lines(lines, index, ()).log_density(Y), expected, rtol=1e-5)


@pytest.mark.parametrize("form", [GaussianMixture, StudentMixture, LaplaceMixture, GumbelMixture])
def test_a_scale_of_zero_or_a_nan_marks_divergence(form):
    sound = {key: np.ones(1 if key == "weights" else (1, 2)) for key in form.keys}
    assert type(to_predictive(sound | {form.given[0]: -np.ones((1, 2))})) is form
    assert to_predictive(sound | {form.given[0]: np.full((1, 2), np.nan)}) is None
    assert all(to_predictive(sound | {key: np.zeros((1, 2))}) is None for key in form.keys[2:])


def test_a_pool_is_the_equal_mixture_unless_a_member_has_diverged():
    members = [GaussianMixture([1.0], [[mean]], [[1.0]]).arrays() for mean in (1.0, 3.0)]
    assert to_predictive(pool(members)).mean.tolist() == [2.0]
    assert to_predictive(pool([*members, DIVERGED])) is None


@pytest.mark.parametrize("apart", [0.1, 3, 100])
def test_the_crps_of_many_components_of_a_family_is_that_of_the_gaussians_that_they_near(apart):
    random = np.random.default_rng(0)
    weights, y = random.dirichlet(np.full(50, 0.3)), random.normal(0, 1 + apart, 40)
    loc, scale = random.normal(0, apart, (50, 40)), random.lognormal(0, 1, (50, 40))
    family = StudentMixture(np.tile(weights[:, None], 40), loc, scale, np.full((50, 40), 1e7))
    assert family.crps(y).mean() == pytest.approx(
        GaussianMixture(weights, loc, scale).crps(y).mean(), rel=1e-3
    )
