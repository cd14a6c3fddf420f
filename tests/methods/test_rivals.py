"""The rivals against independent calculations."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.tree import DecisionTreeRegressor

import benchmark
from analysis.distributions.predictive import to_predictive
from benchmark.data.dataset import Split
from benchmark.protocol import PROTOCOL
from benchmark.reading.user import from_memory
from benchmark.runs.cell import Cell
from benchmark.training.learner import Conditions
from benchmark.training.recipes import Recipe
from benchmark.training.setup import build_model
from methods.core.problem import Problem
from methods.rivals import catboost, cqr, gp, ngboost
from tests.support import SMOKE, FixedRandomness, config, problem, result_of

GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal(size=(150, 3))
Y = np.sin(2 * X[:, 0]) + 0.3 * X[:, 1] + GENERATOR.normal(0, 0.1, 150)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["catboost", "ngboost", "gp", "laplace", "cqr"])
def test_it_keeps_the_contract(name, monkeypatch):
    for module in (catboost, ngboost, cqr):
        monkeypatch.setattr(module, "TREES", 60)
    assert benchmark.check(name)


def test_a_missing_package_is_named_in_one_line(refused, monkeypatch):
    monkeypatch.setattr("benchmark.training.lookup.find_spec", lambda name: None)
    assert "pip install ngboost" in refused("run", "--method", "ngboost", "--suite", "demo")


@pytest.mark.filterwarnings("ignore:Mean of empty slice")
@pytest.mark.parametrize(
    ("cls", "x", "y", "cause"),
    [
        (catboost.CatBoost, 0 * X, Y, "All features are either constant"),
        (catboost.CatBoost, X, 0 * Y, ""),
        (ngboost.NGBoost, X[:3], Y[:3], "too few"),
        (ngboost.NGBoost, X, np.zeros(150, int), "only one class"),
    ],
)
def test_rows_that_a_library_refuses_fail_the_trial(cls, x, y, cause):
    task = problem() if y.dtype.kind == "f" else problem(classes=3)
    method = cls(task, dict(cls.search_space(3).get_default_configuration()) | {"row_share": 0.3})
    with pytest.warns(UserWarning, match=f"cannot fit these rows: .*{cause}"):
        method.fit(x, y, 0.01)
    assert all(np.isnan(each).all() for each in method.predict(X, 1).values())


def test_a_refused_table_fails_its_cell_and_the_method_goes_on(tmp_path, monkeypatch, no_report):
    monkeypatch.setattr(catboost, "TREES", 10)
    flat = np.where(np.arange(150)[:, None] < 100, 0, X)  # in the rows that train
    frames = [pd.DataFrame(x, columns=list("abc")).assign(y=Y) for x in (flat, X)]
    for frame, name in zip(frames, ("flat", "good"), strict=True):
        frame.attrs["name"] = name
    given = {"target": "y", "task": "regression", "splits": [(range(100), range(140, 150))], "workers": 1}
    with pytest.warns(UserWarning, match="cannot fit these rows"):
        scores = benchmark.run(
            "catboost", dataset=frames, preset="smoke", out=tmp_path, verbose=False, **given
        )
    assert scores.set_index("dataset")["status"].to_dict() == {"flat": "failed", "good": "ok"}
    cause = "All 8 trials failed. CatBoost cannot fit these rows: All features are either constant"
    assert scores["reason"][0].startswith(cause)
    resumed = benchmark.run("catboost", dataset=frames, preset="smoke", out=tmp_path, verbose=False, **given)
    assert resumed["reason"][0] == scores["reason"][0]


@pytest.mark.parametrize("classes", [0, 3])
def test_our_lean_parts_give_ngboosts_own_numbers(classes, monkeypatch):
    from ngboost.distns import Normal

    def predicted():
        np.random.seed(0)  # noqa: NPY002
        settings = {"shrinkage": 0.002, "tree_depth": 4, "leaf_rows": 2, "row_share": 0.7}
        method = ngboost.NGBoost(problem(classes), settings)
        method.fit(X, np.digitize(Y, (-0.4, 0.4)) if classes else Y, 0.02, 1 + np.arange(150) % 2)
        return method.predict(X + 0.1, 1)

    ours = predicted()
    monkeypatch.setattr("methods.rivals.ngboost_parts.Normal", Normal)
    monkeypatch.setattr("methods.rivals.ngboost_parts.Tree", DecisionTreeRegressor)
    np.testing.assert_equal(ours, predicted())
    assert all(np.ptp(each) > 0.01 for each in ours.values())


def test_the_planned_steps_allow_for_promoted_trials_that_start_again():
    cell = Cell(from_memory(X, Y, PROTOCOL), 0, Recipe("gp"), SMOKE, Conditions(PROTOCOL))
    spent = result_of(cell).score.steps
    assert cell.steps - SMOKE.budgets[-1] < spent <= cell.steps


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


def skewed(generator, rows):
    """The noise is skewed, and grows with the first column."""
    x = generator.uniform(size=(rows, 2))
    return x, np.sin(4 * x[:, 1]) + (0.1 + x[:, 0]) * generator.exponential(size=rows)


def covered(given, y):
    """By the central intervals of 95%, 80% and 50%."""
    return ((given["quantiles"][:3] <= y) & (y <= given["quantiles"][:3:-1])).mean(axis=1)


def test_cqr_covers_as_conformal_prediction_promises_though_its_trees_overfit(monkeypatch):
    """With n rows the mean coverage is ceil((n + 1) p) / (n + 1), which here lies 0.01 above p."""
    monkeypatch.setattr(cqr, "TREES", 20)
    generator = np.random.default_rng(0)
    settings = {"shrinkage": 0.3, "leaves": 64, "leaf_rows": 3, "column_share": 1.0}
    method = cqr.ConformalQuantiles(problem(), settings)
    method.fit(*skewed(generator, 300), 1)
    x, y = skewed(generator, 500)
    assert (covered(method.predict(x, 1), y) < [0.92, 0.72, 0.42]).all()
    shares = []
    for _ in range(300):
        method.calibrate(*skewed(generator, 26))
        x, y = skewed(generator, 50)
        shares.append(covered(method.predict(x, 1), y))
    np.testing.assert_allclose(np.mean(shares, axis=0), np.array([26, 22, 14]) / 27, atol=0.015)
    np.testing.assert_allclose(method.predict(x, 1)["levels"], [0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975])


@pytest.mark.parametrize("tie", [lambda y: np.maximum(y, 0.6), lambda y: np.floor(3 * y**3)])
def test_cqr_learns_targets_of_which_many_are_tied(monkeypatch, tie):
    monkeypatch.setattr(cqr, "TREES", 30)
    x, _ = skewed(np.random.default_rng(0), 1000)
    y = tie(x[:, 0])
    settings = {"shrinkage": 0.3, "leaves": 15, "leaf_rows": 5, "column_share": 1.0}
    method = cqr.ConformalQuantiles(problem(), settings)
    method.fit(x[:600], y[:600], 1)
    errors = method.predict(x[600:], 1)["quantiles"][3] - y[600:]
    assert np.abs(errors).mean() < 0.05 * y.std()


@pytest.mark.parametrize("weights", [None, 1.0 + np.arange(150) % 3])
@pytest.mark.parametrize("level", [0.025, 0.5, 0.9])
def test_our_pinball_loss_gives_scikit_learns_own_trees(level, weights):
    ours = HistGradientBoostingRegressor(cqr._Pinball(weights, level), max_iter=5, min_samples_leaf=1)
    theirs = HistGradientBoostingRegressor("quantile", quantile=level, max_iter=5, min_samples_leaf=1)
    np.testing.assert_allclose(ours.fit(X, Y, weights).predict(X), theirs.fit(X, Y, weights).predict(X))


def test_cqr_covers_in_a_cell_with_intervals_that_follow_the_noise(monkeypatch):
    monkeypatch.setattr(cqr, "TREES", 30)
    x, y = skewed(np.random.default_rng(1), 8000)
    rows = Split(*np.split(np.arange(8000), [1500, 3000]))
    dataset = replace(from_memory(x, y, PROTOCOL), splits=(rows,))
    result = result_of(Cell(dataset, 0, Recipe("cqr"), SMOKE, Conditions(PROTOCOL)))
    for name in ("coverage95", "pooled_coverage95"):
        assert result.score.metrics[name] == pytest.approx(0.95, abs=0.02)
    widths = result.predictive.quantile(0.975) - result.predictive.quantile(0.025)
    assert np.corrcoef(widths, x[rows.test, 0])[0, 1] > 0.5
