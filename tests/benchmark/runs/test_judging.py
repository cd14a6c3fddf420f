"""The rule of cells, the temperature and the order of quantiles, through `run`, `fit` and `check`."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special

import benchmark
from benchmark.data import catalog
from benchmark.errors import MethodError
from benchmark.protocol import PROTOCOL
from benchmark.runs.cell import Cell
from benchmark.store.journal import best_entry
from benchmark.training.learner import Conditions
from benchmark.training.lookup import resolve_method
from benchmark.training.recipes import Recipe
from tests.reading import from_memory
from tests.support import SMOKE, result_of

METHODS = """
import numpy as np
from ConfigSpace import ConfigurationSpace, Float
from sklearn.neighbors import KNeighborsClassifier


class Line:
    samples, supported_tasks = False, ("regression",)

    @staticmethod
    def search_space(max_depth):
        return ConfigurationSpace({"std": Float("std", (0.1, 1))})

    def __init__(self, problem, config):
        self.std = config["std"]

    def fit(self, x, y, effort):
        self.slopes = np.linalg.lstsq(np.c_[x, np.ones(len(x))], y)[0]
        self.values, self.counts = np.unique(y, return_counts=True)

    def mean(self, x):
        return np.c_[x, np.ones(len(x))] @ self.slopes

    def predict(self, x, draws):
        return {"mean": self.mean(x), "std": np.full(len(x), self.std)}


class Spikes(Line):
    def predict(self, x, draws):
        means = np.tile(self.values[:, None], len(x))
        return {"weights": self.counts / self.counts.sum(), "mean": means, "std": np.full(means.shape, 1e-4)}


class Crossing(Line):
    offsets = (-1, 0.01, 0, 1)

    def predict(self, x, draws):
        quantiles = self.mean(x) + self.std * np.array(self.offsets)[:, None]
        return {"quantiles": quantiles, "levels": [0.1, 0.45, 0.55, 0.9]}


class Falling(Crossing):
    offsets = (1, 0.1, -0.1, -1)


class Memory(Line):
    supported_tasks = ("classification",)

    def fit(self, x, y, effort):
        self.nearest = KNeighborsClassifier(1).fit(x, y)

    def predict(self, x, draws):
        return {"probs": 0.01 + 0.98 * self.nearest.predict_proba(x)}
"""
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(600, 2))
GRADES = RANDOM.normal(X[:, 0] / 2, 0.5).round()


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    path = tmp_path_factory.mktemp("own") / "judged.py"
    path.write_text(METHODS)
    return f"{path}:{{}}".format


def result(method, dataset):
    return result_of(Cell(dataset, 0, resolve_method(method), SMOKE, Conditions(PROTOCOL)))


def test_a_run_scores_spikes_by_their_probability_in_validation_and_on_test_rows(own):
    dataset = from_memory(X, GRADES, task="regression")
    row, split = result(own("Spikes"), dataset).score, dataset.splits[0]

    def expected(fitted, scored):
        return np.log((GRADES[fitted, None] == GRADES[scored]).mean(0)).mean()

    assert row.validation_ll == pytest.approx(expected(split.fit, split.validation), abs=1e-3)
    assert row.metrics["ll"] == pytest.approx(expected(split.train, split.test), abs=1e-3)


def test_error_bars_far_below_the_resolution_are_the_methods_own(own):
    steps = np.arange(600) % 2.0
    x = np.c_[steps + 0.01 * X[:, 0], X[:, 1]]
    found = result(own("Line"), from_memory(x, steps, task="regression")).score.metrics
    assert found["width95"] == pytest.approx(3.92 * 0.01, rel=0.4)
    assert found["ll"] == pytest.approx(0, abs=1e-6)


def test_fit_appraises_by_cells_and_its_intervals_are_its_own(cli, own, tmp_path):
    steps = np.arange(600) % 2
    frame = pd.DataFrame({"a": steps + 0.01 * X[:, 0], "b": X[:, 1], "y": steps})
    frame.to_csv(tmp_path / "t.csv", index=False)
    options = ("--target", "y", "--task", "regression", "--preset", "smoke", "--workers", "1")
    assert (
        cli("fit", tmp_path / "t.csv", "--method", own("Line"), "--out", tmp_path / "m", *options).status == 0
    )
    ll = json.loads((tmp_path / "m/model.json").read_text())["scores"]["ll"]
    assert -1e-3 < ll <= 0  # a row beyond the training rows' range is widened
    lower, upper = benchmark.load(tmp_path / "m", method=own("Line")).predict_interval(frame, 0.95).T
    assert np.mean(upper - lower) == pytest.approx(3.92 * 0.01, rel=0.3)


def test_a_methods_crossings_are_counted_and_its_falling_quantiles_refused(own, capsys):
    dataset = from_memory(X, X[:, 0] + X[::-1, 1])
    assert result(own("Crossing"), dataset).score.metrics["crossed"] == 1
    with pytest.raises(MethodError, match="100% of the rows fall"):
        result(own("Falling"), dataset)
    with pytest.raises(MethodError, match="100% of the rows fall"):
        benchmark.Regressor(own("Falling"), preset="smoke").fit(X, dataset.targets)
    assert not benchmark.check(own("Falling"))
    assert "100% of the rows fall" in " ".join(capsys.readouterr().out.split())


def test_the_temperature_comes_from_rows_that_the_model_had_not_learnt(own):
    """The final model recalls every validation row, so a temperature fitted to it there would sharpen it."""
    labels = (RANDOM.random(600) < special.expit(2 * X[:, 0])).astype(int)
    found = result(own("Memory"), from_memory(X, labels, task="classification")).score.metrics
    assert found["temperature"] > 2
    assert found["ll_tempered"] > found["ll"] + 0.3
    assert found["ece_tempered"] < found["ece"]


def test_the_temperature_is_the_winning_trials_whatever_the_test_labels():
    digits = catalog.load("digits", PROTOCOL)
    labels = digits.targets.copy()
    labels[digits.splits[0].test] = 0
    for dataset in (digits, replace(digits, targets=labels)):
        found = result_of(Cell(dataset, 0, Recipe("plain"), SMOKE, Conditions(PROTOCOL)))
        assert found.score.metrics["temperature"] == best_entry(found.journal).temperature != 1
