"""Users' methods of each kind: the examples, the hooks, and what happens when one breaks."""

import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from ConfigSpace import ConfigurationSpace, Float
from safetensors import numpy as safetensors
from torch import nn

import benchmark
from analysis.distributions.predictive import to_predictive
from benchmark.training.compiled import CompiledTrainer
from benchmark.training.learner import Network
from benchmark.training.lookup import resolve_method
from benchmark.training.setup import make_trainer
from tests import support
from tests.support import ROOT, config, easy_rows, setup, shell, without_kernel

EXAMPLES = {
    name: f"{ROOT / 'docs/examples' / file}.py:{name}"
    for file, name in {
        "student_t": "StudentT",
        "swag": "SWAG",
        "sklearn_gp": "SklearnGP",
        "quantile_forest": "QuantileForest",
        "ablation": "SharedNoise",
        "route": "NoisyUnits",
    }.items()
}
SMALL = {"dataset": "diabetes", "preset": "smoke", "splits": 1, "workers": 1, "verbose": False}
FLAGS = ("--dataset", "diabetes", "--preset", "smoke", "--splits", 1, "--workers", 1)
MEAN = """
import os, sys, numpy, torch
from ConfigSpace import ConfigurationSpace
{top}
class Mean:
    @staticmethod
    def search_space(max_depth):
        {space}
        return ConfigurationSpace()
    def __init__(self, problem, config):
        pass
    def fit(self, x, y, effort):
        {fit}
    def predict(self, x, draws):
        return {{"mean": numpy.zeros(len(x)) + {shift}, "std": numpy.ones(len(x))}}
"""


def mean_method(folder, **parts):
    (folder / "mean.py").write_text(
        MEAN.format(**{"top": "", "space": "", "fit": "pass", "shift": 0} | parts)
    )
    return f"{folder / 'mean.py'}:Mean"


class Line(nn.Module):
    samples, supported_tasks = False, ("regression",)
    search_space = staticmethod(lambda max_depth: ConfigurationSpace())

    def __init__(self, problem, config):
        super().__init__()
        self.slope = nn.Parameter(torch.zeros(problem.input_shape[0]))

    def loss(self, x, y):
        return (x @ self.slope - y).square().mean()

    def predict(self, x, draws):
        return torch.distributions.Normal(x @ self.slope, 1)


def trained(cls, steps):
    recipe, rows = resolve_method(cls), easy_rows()
    learner = setup(recipe).learner([Network(config(recipe), 0, rows)])
    learner.advance(steps)
    return learner, rows


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_keeps_the_contract(name):
    assert benchmark.check(EXAMPLES[name])


@pytest.mark.slow
def test_the_examples_survive_a_kill_on_two_workers_and_are_ranked(tmp_path, cli):
    arguments = ("run", "--method", *EXAMPLES.values(), *FLAGS[:-2], "--out")
    assert cli(*arguments, tmp_path / "whole", "--workers", 1).status == 0
    again = (*arguments, tmp_path / "cut", "--workers", 2)
    process = subprocess.Popen(
        support.command_line(*again), env=support.environment(), start_new_session=True
    )
    try:
        support.wait_until(
            lambda: any((tmp_path / "cut").glob("journals/*/SWAG/*")) or process.poll() is not None
        )
    finally:
        support.end_session(process.pid)
    assert process.wait() == -9
    assert shell(*again).returncode == 0
    support.assert_same(tmp_path / "cut", support.outcome(tmp_path / "whole"))
    scores = benchmark.load_run(tmp_path / "cut").scores.set_index("method")
    assert scores["ll"].isna().to_dict() == {name: name == "QuantileForest" for name in EXAMPLES}
    assert (scores["rmse"] < 70).all()  # the targets' spread is 77
    assert set(
        pd.read_csv(tmp_path / "cut/tables/main.csv").query("metric == 'crps' and rank > 0")["method"]
    ) == set(EXAMPLES)
    page = (tmp_path / "cut/report.html").read_text()
    assert all(words in page for words in ("no density", "per_input_noise = 0", "a step after training"))


def test_a_users_route_trains_in_the_kernel_as_it_does_in_pytorch(monkeypatch):
    recipe = resolve_method(EXAMPLES["NoisyUnits"])
    rows, means = easy_rows(), []
    for compiled in (True, False):
        if not compiled:
            without_kernel(monkeypatch)
        trainer = make_trainer(setup(recipe), [Network(config(recipe, spread=0.5, depth=3), 0, rows)])
        assert isinstance(trainer, CompiledTrainer) == compiled
        trainer.advance(60)
        means.append(trainer.predict([rows.inputs], 5)[0]["mean"])
    np.testing.assert_allclose(*means, atol=2e-3)


def test_an_own_optimiser_takes_the_steps_and_the_last_weights_predict():
    class Descent(Line):
        averages_weights = False

        def make_optimizer(self, config):
            return torch.optim.SGD(self.parameters(), 0.1, momentum=0.5)

        def loss(self, x, y):
            return self.slope.sum()

    learner, _ = trained(Descent, 2)
    resumed, _ = trained(Descent, 0)
    resumed.restore(learner.states())
    resumed.advance(3)
    np.testing.assert_allclose(
        resumed.predict([np.eye(3, dtype="f")], 1)[0]["mean"], -0.1 * (1 + 1.5 + 1.75), 1e-6
    )


def test_the_step_after_training_sees_the_rows_and_the_weights_that_predict():
    class Fitted(Line):
        def after_training(self, x, y):
            self.noise = (x @ self.slope - y).square().mean().sqrt()
            self.slope.data *= 2

        def predict(self, x, draws):
            return {"mean": x @ self.slope / 2, "std": self.noise.expand(len(x))}

    (learner, rows), (plain, _) = trained(Fitted, 20), trained(Line, 40)
    given = to_predictive(learner.predict([rows.inputs], 1)[0])
    assert given.std[0] == pytest.approx(np.sqrt(np.mean((given.mean - rows.targets) ** 2)))
    learner.advance(40)
    np.testing.assert_allclose(
        *(each.predict([rows.inputs], 1)[0]["mean"] for each in (learner, plain)), 1e-6
    )


def test_an_idle_hook_and_a_large_space_are_warned_of(capsys):
    class Large(Line):
        search_space = staticmethod(
            lambda depth: ConfigurationSpace({f"s{i}": (0.0, 1.0) for i in range(30)})
        )

        def configure_optimizers(self): ...

    assert benchmark.check(Large)
    out = capsys.readouterr().out
    assert "configure_optimizers, which will never be used" in out
    assert "has 34 settings" in out


def test_a_variant_that_changes_nothing_has_its_parents_scores_and_may_take_its_winners(tmp_path, no_report):
    class Same(benchmark.built_in("dropout")):
        pass

    class Shallow(Same):
        search_ranges = {"depth": 1}  # noqa: RUF012

    parent, same = benchmark.run(["dropout", Same], **SMALL, out=tmp_path / "a").itertuples()
    assert (same.ll, same.config) == (parent.ll, parent.config)
    (shallow,) = benchmark.run(
        Shallow, **SMALL, settings_from=tmp_path / "a", out=tmp_path / "b"
    ).itertuples()
    assert (shallow.depth, shallow.trials) == (1, 1)
    assert json.loads(shallow.config)["rate"] == json.loads(parent.config)["rate"]


def test_a_class_fits_a_frame_with_growing_effort_and_is_saved(tmp_path, no_report):
    class Ridge:
        search_space = staticmethod(lambda depth: ConfigurationSpace({"k": Float("k", (0.01, 9), log=True)}))

        def __init__(self, problem, config):
            (self.penalty,) = config.values()

        def fit(self, x, y, effort):
            self.slope = np.linalg.solve(x.T @ x + self.penalty * np.eye(x.shape[1]), x.T @ y)
            self.depth = effort

        def predict(self, x, draws):
            return {"samples": x @ self.slope + np.linspace(-0.1, 0.1, 9)[:, None]}

    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"]).eval(
        "y = 3 * a - b"
    )
    scores = benchmark.run(Ridge, **SMALL | {"dataset": frame}, target="y", out=tmp_path / "run")
    trials = benchmark.load_run(tmp_path / "run").trials
    assert scores["rmse"].item() < 0.5
    np.testing.assert_allclose(trials["depth"], trials["budget"] / trials["budget"].max())
    model = benchmark.Regressor(Ridge, preset="smoke").fit(frame[["a", "b"]], frame["y"])
    model.save(tmp_path / "model")
    loaded = benchmark.load(tmp_path / "model", method=Ridge)
    np.testing.assert_array_equal(loaded.predict_interval(frame), model.predict_interval(frame))


def test_a_fitted_object_is_kept_for_as_long_as_its_state(tmp_path):
    recipe = resolve_method(mean_method(tmp_path, top="FITS = []", fit="FITS.append(effort)"))
    fits, network = recipe.code.run().FITS, Network({}, 0, easy_rows())
    learner = setup(recipe).learner([network])
    learner.advance(1)
    states = learner.states(final=True)
    counts = []
    sent, saved = pickle.loads(pickle.dumps(states)), [safetensors.load(safetensors.save(*states))]
    for each in (states, sent, saved):
        for _ in range(2):
            setup(recipe).learner([network]).restore(each)
            counts.append(len(fits))
    assert counts == [1, 1, 1, 1, 2, 2]


def test_a_method_with_objects_of_its_own_reaches_a_fresh_process(tmp_path):
    top = "import collections; Span = collections.namedtuple('Span', 'lower upper')"
    method = mean_method(tmp_path, top=top, space="return ConfigurationSpace({'k': (0.0, 9.0)})")
    with (tmp_path / "mean.py").open("a") as file:
        file.write("    search_ranges = {'k': Span(1.0, 2.0)}")
    sent = pickle.dumps(resolve_method(method))
    (tmp_path / "mean.py").unlink()
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).departures)"
    out = subprocess.check_output([sys.executable, "-c", code], input=sent, env=support.environment())
    assert b"k from 1.0 to 2.0" in out


@pytest.mark.slow
def test_a_class_from_a_notebook_runs_on_ray_and_is_known_again_after_a_restart(tmp_path):
    code = MEAN.format(top="import benchmark", space="", fit="pass", shift="SHIFT")
    code += "SHIFT = {}\nbenchmark.run(Mean, dataset='diabetes', preset='smoke', out='run', workers={})"
    outs = [
        subprocess.check_output(
            [sys.executable, "-c", code.replace("= {}", f"= {shift}").replace("={})", f"={workers})")],
            cwd=tmp_path,
            env=support.environment(),
            text=True,
        )
        for shift, workers in ((0, 2), (0, 1), (1, 1))
    ]
    assert [("already in" in out, "has been edited" in out) for out in outs] == [(0, 0), (1, 0), (0, 1)]


@pytest.mark.parametrize(
    "parts",
    [{"top": "sys.exit()"}, {"fit": "sys.exit(0)"}, {"space": "1 / 0"}, {"space": "while True: pass"}],
    ids=str,
)
def test_a_broken_method_fails_alone(cli, tmp_path, no_report, monkeypatch, parts):
    monkeypatch.setattr("benchmark.runs.plan.SPACE_SECONDS", 1)
    result = cli(
        "run", "--method", mean_method(tmp_path, **parts), "plain", *FLAGS, "--out", tmp_path / "run"
    )
    assert result.status == 1
    assert benchmark.load_run(tmp_path / "run").scores["status"].tolist() == ["failed", "ok"]


@pytest.mark.parametrize("parts", [{"top": "sys.exit()"}, {"fit": "sys.exit(0)"}], ids=str)
def test_an_exit_fails_check(cli, tmp_path, parts):
    assert cli("check", mean_method(tmp_path, **parts)).status == 1


def test_a_method_moves_neither_the_folder_nor_the_precision(cli, tmp_path, no_report, monkeypatch):
    monkeypatch.chdir(tmp_path)
    meddling = "os.chdir(os.path.dirname(__file__)); torch.set_default_dtype(torch.float64)"
    (home := tmp_path / "home").mkdir()
    method = mean_method(home, top=meddling, fit=meddling)
    assert cli("run", "--method", method, "bpd", *FLAGS, "--out", "run").status == 0
    assert (os.getcwd(), torch.get_default_dtype()) == (str(tmp_path), torch.float32)  # noqa: PTH109
    assert len(benchmark.load_run("run").scores) == 2


def test_an_edit_to_an_imported_module_makes_the_cells_again(tmp_path, no_report):
    method, errors = mean_method(tmp_path, top="import my_shift", shift="my_shift.SHIFT"), []
    for shift in (0, 5):
        (tmp_path / "my_shift.py").write_text(f"SHIFT = {shift}")
        errors.append(benchmark.run(method, **SMALL, out=tmp_path / "run")["rmse"].item())
    assert errors[1] > 3 * errors[0]
    assert benchmark.load_run(tmp_path / "run/stale/Mean-1").scores["rmse"].item() == errors[0]


def test_a_task_that_is_not_supported_is_left_out(refused, tmp_path, no_report):
    assert "does not support classification" in refused("run", "--method", "gp", "--dataset", "digits")
    scores = benchmark.run(Line, **SMALL | {"dataset": ["diabetes", "digits"]}, out=tmp_path)
    assert scores["dataset"].tolist() == ["diabetes"]
