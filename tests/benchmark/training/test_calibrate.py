"""A method's own `calibrate`: it replaces the noise factor, and gains nothing by remembering its rows."""

import inspect
import threading

import numpy as np
import pandas as pd
import pytest
import torch
from ConfigSpace import ConfigurationSpace
from torch import nn

import benchmark
from benchmark.protocol import PROTOCOL
from benchmark.reading.user import from_memory
from benchmark.runs.cell import Cell
from benchmark.training.learner import Conditions
from benchmark.training.lookup import resolve_method
from tests.support import SMOKE, result_of

GENERATOR = np.random.default_rng(0)
X = pd.DataFrame(GENERATOR.normal(size=(1500, 2)), columns=["a", "b"])
Y = (X["a"] + GENERATOR.normal(0, 0.3, 1500)).rename("y")
DATASET = from_memory(X, Y, PROTOCOL)


class Line:
    """Until it is calibrated, its noise is far too wide."""

    supported_tasks = ("regression",)
    search_space = staticmethod(lambda depth: ConfigurationSpace({"unused": (0.0, 1.0)}))
    noise = 10.0

    def __init__(self, problem, config):
        pass

    def fit(self, x, y, effort):
        self.learnt, self.slope = x, np.linalg.lstsq(np.c_[x, np.ones(len(x))], y)[0]

    def calibrate(self, x, y):
        assert not (x[:, None] == self.learnt).all(2).any()
        self.noise = np.sqrt(np.mean((self.predict(x, 1)["mean"] - y) ** 2))

    def predict(self, x, draws):
        return {"mean": np.c_[x, np.ones(len(x))] @ self.slope, "std": np.full(len(x), self.noise)}


class Remembering(Line):
    def __init__(self, problem, config):
        self.known = {}

    def calibrate(self, x, y):
        super().calibrate(x, y)
        self.known.update(zip(map(bytes, x), y, strict=True))

    def predict(self, x, draws):
        given = super().predict(x, draws)
        for i, row in enumerate(map(bytes, x)):
            if row in self.known:
                given["mean"][i], given["std"][i] = self.known[row], 1e-3
        return given


class Network(nn.Module):
    samples, supported_tasks, noise = False, ("regression",), 10.0
    search_space = staticmethod(lambda depth: ConfigurationSpace())

    def __init__(self, problem, config):
        super().__init__()
        self.line = nn.Linear(problem.input_shape[0], 1)

    def loss(self, x, y):
        return (self.line(x)[:, 0] - y).square().mean()

    def calibrate(self, x, y):
        self.noise = self.loss(x, y).sqrt()

    def predict(self, x, draws):
        return {"mean": self.line(x)[:, 0], "std": self.noise * torch.ones_like(x[:, 0])}


class RememberingNetwork(Network):
    inputs = targets = None

    def calibrate(self, x, y):
        super().calibrate(x, y)
        self.inputs = x if self.inputs is None else torch.cat([self.inputs, x])
        self.targets = y if self.targets is None else torch.cat([self.targets, y])

    def predict(self, x, draws):
        given = super().predict(x, draws)
        if self.inputs is not None:
            rows, known = ((x[:, None] - self.inputs).abs().amax(2) < 1e-5).nonzero().T
            given["mean"][rows], given["std"][rows] = self.targets[known], 1e-3
        return given


class Networks(Network):
    members = 2


def cell_of(cls):
    """Variants of one name have the same seeds."""
    return Cell(DATASET, 0, resolve_method(type("Own", (cls,), {})), SMOKE, Conditions(PROTOCOL))


@pytest.mark.parametrize("cls", [Line, Network, Networks])
def test_it_replaces_the_noise_factor(cls):
    cell = cell_of(cls)
    result, rows = result_of(cell), cell.rows
    assert result.score.metrics["noise_factor"] == 1
    assert {entry.noise_factor for entry in result.journal} == {1}
    validated = result.final.model.predict(cell.encoder.inputs(DATASET.inputs[rows.validation]))
    errors = validated.means - cell.encoder.targets(DATASET.targets[rows.validation])
    noise = np.sqrt(np.mean(errors**2, axis=1)) * cell.encoder.target_scale
    np.testing.assert_allclose(result.predictive.stds[:, 0], noise, rtol=1e-5)
    assert result.score.validation_ll == pytest.approx(result.score.metrics["ll"], abs=0.2)
    assert result.score.metrics["pooled_ll"] == pytest.approx(result.score.metrics["ll"], abs=0.2)
    assert "calibrates itself" in cell.recipe.departures


@pytest.mark.parametrize(("honest", "remembering"), [(Line, Remembering), (Network, RememberingNetwork)])
def test_remembering_its_rows_moves_no_score(honest, remembering):
    cell = cell_of(remembering)
    expected, found = result_of(cell_of(honest)), result_of(cell)
    assert [entry.validation_ll for entry in found.journal] == [e.validation_ll for e in expected.journal]
    np.testing.assert_equal(dict(found.score.metrics), dict(expected.score.metrics))
    seen = found.final.model.predict(cell.encoder.inputs(DATASET.inputs[cell.rows.validation]))
    np.testing.assert_allclose(seen.std, 1e-3, rtol=1e-5)  # it does remember them


@pytest.mark.parametrize("cls", [Remembering, RememberingNetwork, Networks])
def test_a_fitted_model_is_calibrated_by_its_method_and_is_saved_so(cls, tmp_path):
    model = benchmark.Regressor(method=cls, preset="smoke").fit(X[:1000], Y[:1000])
    lower, upper = model.predict_interval(X[1000:], 0.9).T
    assert np.mean((lower <= Y[1000:]) & (Y[1000:] <= upper)) == pytest.approx(0.9, abs=0.05)
    model.save(tmp_path)
    loaded = benchmark.load(tmp_path, method=cls)
    np.testing.assert_array_equal(loaded.predict_interval(X[1000:], 0.9).T, [lower, upper])


def test_in_time_it_is_calibrated_on_the_latest_rows(cli, tmp_path):
    """The noise is 0.3 at first, and 3 for the last third."""
    late = np.random.default_rng(1).normal(0, 3, 1500) * (np.arange(1500) >= 1000)
    X.assign(y=Y + late, day=np.arange(1500)).to_csv(tmp_path / "table.csv", index=False)
    (tmp_path / "own.py").write_text(
        f"import numpy as np\nfrom ConfigSpace import *\n{inspect.getsource(Line)}"
    )
    method, flags = f"{tmp_path}/own.py:Line", ("--target", "y", "--time", "day", "--preset", "smoke")
    assert cli("fit", tmp_path / "table.csv", *flags, "--method", method, "--out", tmp_path / "m").status == 0
    model = benchmark.load(tmp_path / "m", method=method)
    _, stds = model.predict(X[:5].assign(day=1500), return_std=True)
    np.testing.assert_allclose(stds, 3, rtol=0.2)


def test_a_route_calibrates_its_classes_in_a_run(tmp_path, no_report):
    class Blunted(benchmark.built_in("dropout")):
        supported_tasks, shares = ("classification",), None

        def calibrate(self, x, y):
            self.shares = torch.bincount(y, minlength=self.problem.classes) / len(y)

        def predict(self, x, draws, random, **options):
            given = super().predict(x, draws, random, **options)
            return given if self.shares is None else given | {"probs": (given["probs"] + self.shares) / 2}

    assert benchmark.check(Blunted)
    options = {"dataset": "digits", "preset": "smoke", "workers": 1, "verbose": False}
    blunted, plain = benchmark.run([Blunted, "dropout"], **options, out=tmp_path).itertuples()
    for prefix in ("", "pooled_"):
        assert getattr(blunted, f"{prefix}ll") < np.log(0.6) < getattr(plain, f"{prefix}ll")
        assert getattr(blunted, f"{prefix}error") < 0.2


class InItsClass(Line):
    def calibrate(self, x, y):
        type(self).noise = type(self).noise / 2


class Idle(Line):
    def calibrate(self, x, y):
        return 0.5


class Unseeded(Line):
    def calibrate(self, x, y):
        self.noise = np.random.default_rng().uniform(1, 2)


class Locked(Line):
    def __init__(self, problem, config):
        self.lock = threading.Lock()


class KeepsAList(Network):
    def calibrate(self, x, y):
        self.errors = y.tolist()


@pytest.mark.parametrize("cls", [Line, Remembering, Network, Networks])
def test_check_passes_a_sound_calibration(cls, capsys):
    assert benchmark.check(cls)
    assert "calibrate()" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("cls", "breach"),
    [
        (InItsClass, "changed another copy"),
        (Idle, "changed no prediction"),
        (Unseeded, "predicted differently after calibrate()"),
        (Locked, "copy.deepcopy cannot make"),
        (KeepsAList, "calibrate() set errors to a list"),
    ],
)
def test_check_explains_an_unsound_one(cls, breach, capsys):
    assert not benchmark.check(cls)
    assert breach in " ".join(capsys.readouterr().out.split())
