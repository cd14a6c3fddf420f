"""A new kind behind each seam needs its class and its line in a registry, and nothing else."""

import json
import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from ConfigSpace import ConfigurationSpace, Float
from scipy import stats
from sklearn.datasets import load_diabetes

import benchmark
from analysis.distributions import predictive
from analysis.distributions.predictive import OfNumbers
from benchmark.data import catalog
from benchmark.data.splittings import Splitting, validating_on_last
from benchmark.errors import InputError
from benchmark.protocol import PROTOCOL
from benchmark.store.folder import RunFolder
from benchmark.store.journal import read_journal
from benchmark.training.learner import Learner
from benchmark.tuners import TUNERS
from benchmark.tuners.search import BuiltIn
from methods.core.model import Structure
from methods.core.registry import BUILT_IN
from tests.support import ROOT

SMOKE = {"preset": "smoke", "workers": 1, "verbose": False}


class SecondThoughts(BuiltIn):
    """Mixes budgets in a wave, and goes back to a trial that it had passed over."""

    def start(self):
        (low, top), (a, b, c) = self.budgets, map(dict, self.space.sample_configuration(3))
        self.waves = [[(a, low), (b, low), (c, top)], [(a, top)], [(b, top)], []]

    def ask(self):
        return self.waves.pop(0)


def test_a_tuner_may_continue_any_trial(tmp_path, monkeypatch, no_report):
    monkeypatch.setitem(TUNERS, "mine", f"{__name__}:SecondThoughts")
    scores = benchmark.run("dun", dataset="diabetes", tuner="mine", out=tmp_path, **SMOKE)
    journal = read_journal(RunFolder(tmp_path).search_files("diabetes", "dun", 0).journal)
    assert [entry.steps for entry in journal] == [30, 30, 90, 60, 60]
    assert scores["validation_ll"][0] == max(entry.validation_ll for entry in journal)


def example(heading):
    page = (ROOT / "CONTRIBUTING.md").read_text().partition(f"## {heading}")[2]
    return page.partition("```python")[2].partition("```")[0]


FITTING_ITSELF = """
class Five(Ridge):
    members = 5


class Line:
    search_space, supported_tasks = Ridge.search_space, "regression"

    def __init__(self, problem, config):
        pass

    def fit(self, x, y, effort):
        self.slopes = np.linalg.lstsq(x, y)[0]

    def predict(self, x, draws):
        return {"centre": x @ self.slopes, "spread": np.full(len(x), 0.5)}
"""


@pytest.mark.parametrize("name", ["Ridge", "Five", "Line"])
def test_the_documented_learner_and_form_serve_check_run_and_fit(tmp_path, monkeypatch, no_report, name):
    gaussian = '{"weights": np.ones(1), "mean": mean[None], "std": std[None]}'
    learner = example("A learner").replace(gaussian, '{"centre": mean[None], "spread": std[None] / 2**0.5}')
    (tmp_path / "ridge.py").write_text(learner + FITTING_ITSELF)
    (tmp_path / "documented_form.py").write_text(example("A predictive"))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(predictive, "FORMS", ("documented_form:Laplace", *predictive.FORMS))
    method = f"{tmp_path / 'ridge.py'}:{name}"
    assert benchmark.check(method)
    assert benchmark.run(method, dataset="diabetes", out=tmp_path / "run", **SMOKE)["rmse"][0] < 65
    x, y = load_diabetes(return_X_y=True)
    low, high = benchmark.Regressor(method, preset="smoke").fit(x, y).predict_interval(x, 0.9).T
    assert 0.85 < np.mean((low < y) & (y < high)) < 0.96


def test_the_documented_tuner_only_picks(tmp_path, monkeypatch, no_report):
    (tmp_path / "documented.py").write_text(example("A tuner"))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(TUNERS, "halving", "documented:RandomHalving")
    benchmark.run("dun", dataset="diabetes", tuner="halving", out=tmp_path / "run", **SMOKE)
    journal = read_journal(RunFolder(tmp_path / "run").search_files("diabetes", "dun", 0).journal)
    assert [entry.budget for entry in journal] == [30] * 6 + [90] * 2
    best = sorted(journal[:6], key=lambda entry: -entry.validation_ll)[:2]
    assert [entry.id for entry in journal[6:]] == [entry.id for entry in best]


class LastRows(Splitting):
    identity = "last rows"

    def splits(self, inputs, classes, percent):
        yield validating_on_last(
            np.arange(len(inputs) - 40), np.arange(len(inputs) - 40, len(inputs)), percent
        )


def test_a_splitting_is_stored_and_never_mixed_with_another(tmp_path, monkeypatch, no_report):
    monkeypatch.setitem(catalog.SUITES, "last", catalog.Suite(("diabetes",), f"{__name__}:LastRows"))
    benchmark.run("dun", suite="last", out=tmp_path / "a", **SMOKE)
    assert RunFolder(tmp_path / "a").manifest().datasets["diabetes"].splitting == "last rows"
    with np.load(tmp_path / "a/predictions/diabetes/dun/0.npz") as stored:
        assert stored["index"].tolist() == list(range(402, 442))
    for arguments in ({"out": tmp_path / "a"}, {"out": tmp_path / "b", "settings_from": tmp_path / "a"}):
        with pytest.raises(InputError, match="other data, target or splitting"):
            benchmark.run("dun", dataset="diabetes", **arguments, **SMOKE)
    assert not (tmp_path / "b").exists()


@dataclass(frozen=True, eq=False)
class Laplace(OfNumbers):
    centres: np.ndarray
    spreads: np.ndarray

    keys = ("centre", "spread")
    centre = property(lambda self: self.centres.mean(0))
    spread = property(lambda self: self.spreads.mean(0))
    mean = property(lambda self: self.centre)
    aleatoric = property(lambda self: math.sqrt(2) * self.spread)
    epistemic = property(lambda self: 0 * self.spread)

    def log_density(self, targets):
        return stats.laplace.logpdf(targets, self.centre, self.spread)

    def cdf(self, targets):
        return stats.laplace.cdf(targets, self.centre, self.spread)

    def quantile(self, level):
        return stats.laplace.ppf(level, self.centre, self.spread)

    def crps(self, targets):
        z = abs(targets - self.centre) / self.spread
        return self.spread * (z + np.exp(-z) - 0.75)

    def affine(self, scale, shift):
        return Laplace(scale * self.centres + shift, scale * self.spreads)


class Constant(Learner):
    """A method without torch."""

    samples = False

    @staticmethod
    def search_space(max_depth):
        return ConfigurationSpace({"spread": Float("spread", (0.5, 2.0))})

    def __init__(self, setup, networks):
        self.spreads = [network.config["spread"] for network in networks]

    def __len__(self):
        return len(self.spreads)

    def advance(self, budget):
        pass

    def predict(self, inputs, draws):
        pairs = zip(inputs, self.spreads, strict=True)
        return [{"centre": np.zeros((1, len(x))), "spread": np.full((1, len(x)), each)} for x, each in pairs]

    def structures(self):
        return [Structure(math.nan, math.nan, 1)] * len(self)

    def states(self, *, final=False):
        return [{"nothing": np.zeros(1)}] * len(self)

    def restore(self, states):
        pass


def test_a_ninth_method_of_a_new_kind_and_form_reaches_the_report(tmp_path, monkeypatch, cli):
    monkeypatch.setattr(predictive, "FORMS", (*predictive.FORMS, f"{__name__}:Laplace"))
    monkeypatch.setitem(BUILT_IN, "constant", f"{__name__}:Constant")
    monkeypatch.setattr("analysis.report.sections.calibration.TOO_FEW_ROWS", 0)
    (row,) = benchmark.run("constant", dataset="diabetes", out=tmp_path, **SMOKE).itertuples()

    diabetes = catalog.load("diabetes", PROTOCOL)
    train, test = (diabetes.targets[rows] for rows in (diabetes.splits[0].train, diabetes.splits[0].test))
    (spread,) = json.loads(row.config).values()
    law = stats.laplace(train.mean(), spread * train.std())
    assert row.ll == pytest.approx(np.log(law.cdf(test + 0.5) - law.cdf(test - 0.5)).mean())
    assert math.isnan(row.noise_factor)
    assert pd.read_csv(tmp_path / "tables" / "scores-ll.csv")["mean"][0] == pytest.approx(row.ll)
    assert (tmp_path / "figures" / "reliability.png").exists()
    assert "constant" in cli("list").out

    (row,) = benchmark.run("constant", dataset="digits", out=tmp_path / "digits", **SMOKE).itertuples()
    assert row.status == "failed"
    assert row.reason == "constant: predict() gave centre, spread, which is no prediction for classification."
