"""A pool's predictions in the kernel, against those of its networks in PyTorch and of the ordinary forms."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import norm

from analysis.distributions.predictive import pooled
from analysis.distributions.widening import with_errors
from benchmark import Classifier, Regressor, load
from benchmark.models.serving import KeptNetworks, KernelMixture
from benchmark.store.older import floored
from benchmark.training.setup import Setup
from methods.kernel.vectors import LANES

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(150, 3))
Y = 100 + 5 * X[:, 0] + RANDOM.gumbel(size=150)
TINY = "smoke with budgets 40, trials 1"


@pytest.fixture(scope="module")
def model():
    return Regressor(preset=TINY).fit(X, Y)


@pytest.mark.parametrize("method", ["bpd", "dun", "ensemble", "concrete"])
def test_the_kernel_gives_the_pool_of_the_networks_own_predictions(method):
    model = Regressor(method, preset=TINY).fit(X, Y)._model
    members, encoder = (model.final, *model.others), replace(model.encoder, noise_floor=2.0)
    x, scale, shift = encoder.inputs(X), encoder.target_scale, encoder.target_mean
    found = KeptNetworks(members, encoder, True).predict([x] * len(members))
    own = [each.predict(x).affine(scale, shift).scale_noise(each.noise_factor) for each in members]
    expected = floored(pooled(own), 2.0)
    assert isinstance(found, KernelMixture)
    for name in ("mean", "aleatoric", "epistemic"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-4)
    for level in (1e-40, 1e-12, 0.025, 0.5, 0.9, 1 - 1e-9):
        np.testing.assert_allclose(found.quantile(level), expected.quantile(level), rtol=1e-5, atol=1e-3)
    np.testing.assert_allclose(found.log_density(Y), expected.log_density(Y), atol=1e-4)


def test_the_same_holds_for_classes():
    model = Classifier("dun", preset=TINY).fit(X, np.digitize(Y, [98, 103]))._model
    members, x = (model.final, *model.others), model.encoder.inputs(X)
    expected = np.mean([each.predict(x).mean for each in members], axis=0)
    np.testing.assert_allclose(model.networks.predict([x] * len(members)).mean, expected, atol=1e-5)


@pytest.mark.parametrize("added", [0, 0.3])
def test_quantiles_are_found_among_sharp_and_distant_modes(added):
    random, shape = np.random.default_rng(1), (4, 2, LANES)
    means = random.normal(0, 3, shape).astype(np.float32)
    stds = (10 ** random.uniform(-3, 0.5, shape)).astype(np.float32)
    shares = random.dirichlet([0.3, 0.3], (4, LANES)).swapaxes(1, 2).astype(np.float32)
    weights, centres = random.dirichlet(np.ones(4)), (shares * means).sum(1, dtype=np.float64)
    variances = (shares * ((means - centres[:, None]) ** 2 + stds**2)).sum(1)
    parts = np.concatenate([means, stds, shares], axis=1)[None]
    mixture = KernelMixture(weights, centres, variances, parts, 2.0, 7.0)
    mixture = with_errors(mixture, np.full((10, LANES), 2 * added**0.5))

    def excess(y, row, level):
        own = norm.cdf((y - 7) / 2, means[..., row], np.sqrt(stds[..., row] ** 2 + added))
        return weights @ (shares[..., row] * own).sum(1) - level

    for level in (1e-9, 0.01, 0.3, 0.5, 0.8, 0.99):
        expected = [brentq(excess, -99, 99, (row, level)) for row in range(LANES)]
        np.testing.assert_allclose(mixture.quantile(level), expected, atol=1e-4)


def test_a_model_builds_its_networks_once(model, monkeypatch):
    first = model.predict(X)
    monkeypatch.delattr(Setup, "learner")
    np.testing.assert_array_equal(model.predict(X), first)


def test_neither_other_rows_nor_other_threads_change_a_prediction(model):
    together = model.predict_interval(np.tile(X, (50, 1)))[-len(X) :]
    with ThreadPoolExecutor(4) as threads:
        alone = list(threads.map(model.predict_interval, X[:, None]))
    np.testing.assert_allclose(np.concatenate(alone), together, rtol=1e-12)


def test_a_level_next_to_one_has_an_interval(model):
    usual, widest = (model.predict_interval(X, level) for level in (0.999, 0.9999999999999999))
    assert np.isfinite(widest).all()
    assert (np.ptp(widest, axis=1) > np.ptp(usual, axis=1)).all()


def test_a_warning_names_the_callers_line(model):
    with pytest.warns(UserWarning, match="outside the training range") as caught:
        model.predict_interval(100 * X)
    assert {each.filename for each in caught} == {__file__}


def test_saving_a_model_over_itself_keeps_its_page(model, tmp_path):
    model.save(tmp_path)
    (tmp_path / "report.html").write_text("its page")
    load(tmp_path).save(tmp_path)
    assert (tmp_path / "report.html").read_text() == "its page"
