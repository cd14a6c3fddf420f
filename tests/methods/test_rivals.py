"""The rivals against independent calculations."""

import numpy as np
import pytest
import torch
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

import benchmark
from analysis.distributions.predictive import to_predictive
from benchmark.protocol import PROTOCOL
from benchmark.training.recipes import Recipe
from benchmark.training.setup import build_model
from methods.core.problem import Problem
from methods.rivals import catboost, gp, ngboost
from tests.support import FixedRandomness, config, problem

GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal(size=(150, 3))
Y = np.sin(2 * X[:, 0]) + 0.3 * X[:, 1] + GENERATOR.normal(0, 0.1, 150)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["catboost", "ngboost", "gp", "laplace"])
def test_it_keeps_the_contract(name, monkeypatch):
    for module in (catboost, ngboost):
        monkeypatch.setattr(module, "TREES", 60)
    assert benchmark.check(name)


def test_a_missing_package_is_named_in_one_line(refused, monkeypatch):
    monkeypatch.setattr("benchmark.training.lookup.find_spec", lambda name: None)
    assert "pip install ngboost" in refused("run", "--method", "ngboost", "--suite", "demo")


def fitted_gp(smoothness):
    torch.manual_seed(0)
    method = gp.GaussianProcess(problem(), {"smoothness": smoothness, "pooling": 0})
    method.fit(X[:120], Y[:120], 1)
    return method


@pytest.mark.parametrize(("smoothness", "nu"), [(0, 0.5), (1, 1.5), (2, 2.5), (3, np.inf)])
def test_the_gaussian_process_is_scikit_learns_at_a_peak_of_the_likelihood(smoothness, nu):
    method = fitted_gp(smoothness)
    signal, noise, *scales = method.logs.exp().tolist()
    kernel = ConstantKernel(signal) * Matern(scales, nu=nu) + WhiteKernel(noise + 1e-8)
    theirs = GaussianProcessRegressor(kernel, optimizer=None).fit(X[:120], Y[:120])
    ours = method.predict(X[120:], 1)
    np.testing.assert_allclose([ours["mean"], ours["std"]], theirs.predict(X[120:], True), atol=1e-3)
    assert abs(theirs.log_marginal_likelihood(kernel.theta, eval_gradient=True)[1]).max() < 0.5
    assert scales[2] > 3 * scales[0]  # the third column is noise


def test_the_sparse_process_is_fitc(monkeypatch):
    monkeypatch.setattr(gp, "CENTRES", 15)
    method = fitted_gp(2)
    signal, noise, *scales = method.logs.exp().tolist()
    kernel, centres = ConstantKernel(signal) * Matern(scales, nu=2.5), method.centres.numpy()
    low_rank = kernel(X, centres) @ np.linalg.solve(kernel(centres), kernel(centres, X))
    joint = low_rank + np.diag(signal - low_rank.diagonal() + noise)
    gain = np.linalg.solve(joint[:120, :120], joint[:120, 120:]).T
    ours = method.predict(X[120:], 1)
    np.testing.assert_allclose(ours["mean"], gain @ Y[:120], atol=1e-3)
    np.testing.assert_allclose(
        ours["std"] ** 2, (joint[120:, 120:] - gain @ joint[:120, 120:]).diagonal(), atol=1e-3
    )


@torch.no_grad()
def test_laplace_blurs_the_plain_density_by_the_variance_of_a_bayesian_linear_model():
    task = Problem("regression", (3,), 0, 150, 6, 4, PROTOCOL.design)
    settings = config("laplace", task, per_input_noise=1, prior_precision=0.5)
    plain, laplace = (
        build_model(Recipe(name), task, [settings], [0]).eval() for name in ("plain", "laplace")
    )
    x = torch.tensor(X).float()
    laplace.after_training(x[:8], None)
    before, after = (
        to_predictive({k: v[0].numpy() for k, v in each.predict(x[None], 1, FixedRandomness()).items()})
        for each in (plain, laplace)
    )
    features = np.c_[plain.last_layer(x)[0].numpy(), np.ones(150)]
    scaled = features[:8] / before.std[:8, None]
    variance = (features @ np.linalg.inv(scaled.T @ scaled + 0.5 * np.eye(7)) * features).sum(1)
    nodes = np.linspace(-6, 6, 601)
    weights = np.exp(-(nodes**2) / 2)
    blurred = sum(
        w * np.exp(before.log_density(Y - z * variance**0.5)) for z, w in zip(nodes, weights, strict=True)
    )
    np.testing.assert_allclose(after.std**2, before.std**2 + variance, rtol=1e-4)
    np.testing.assert_allclose(np.exp(after.log_density(Y)), blurred / weights.sum(), rtol=1e-2)
