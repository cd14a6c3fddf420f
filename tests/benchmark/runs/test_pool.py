"""A cell's pool: what is in it, what it scores, and that nothing but the cell's settings decides either."""

import inspect
import math
import pickle
import shutil
import threading
from dataclasses import replace

import numpy as np
import pytest
from ConfigSpace import ConfigurationSpace
from scipy import optimize, stats

import benchmark
from analysis.metrics import METRICS
from benchmark.data import catalog
from benchmark.execution.driver import MethodTask, run_here, together
from benchmark.protocol import PROTOCOL
from benchmark.runs.cell import Cell, Trials, run_cells, search
from benchmark.store.folder import RunFolder
from benchmark.store.journal import SearchMemory, best_entries
from benchmark.training.learner import Conditions
from benchmark.training.lookup import resolve_method
from benchmark.training.train import Train, validate_parts
from tests.support import ROOT, SMOKE, assert_same, outcome, result_of

DIABETES = catalog.load("diabetes", PROTOCOL)
EXAMPLES = ROOT / "docs" / "examples"


class Ridge:
    """Its settings shift its predictions, so that trials differ, and some are useless."""

    supported_tasks = ("regression",)
    search_space = staticmethod(lambda depth: ConfigurationSpace({"shift": (0.0, 1.0)}))

    def __init__(self, problem, config):
        self.shift = math.sin(1000 * config["shift"]) / 2 if config["shift"] < 0.75 else 50.0

    def fit(self, x, y, effort):
        self.slope = np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T @ y)

    def predict(self, x, draws):
        return {"mean": x @ self.slope + self.shift, "std": np.ones(len(x))}


class Locked(Ridge):
    def fit(self, x, y, effort):
        super().fit(x, y, effort)
        self.lock = threading.Lock()


class Sampling(Ridge):
    def predict(self, x, draws):
        return {"samples": x @ self.slope + self.shift + np.random.normal(size=(draws, len(x)))}  # noqa: NPY002


class OfTwoForms(Ridge):
    def predict(self, x, draws):
        mean, one = x @ self.slope + self.shift, np.ones(len(x))
        return {"mean": mean, "std": one} if self.shift < 0 else {"loc": mean, "laplace_scale": one}


def cell_of(method, dataset=DIABETES):
    return Cell(dataset, 0, resolve_method(method), SMOKE, Conditions(PROTOCOL))


@pytest.mark.parametrize(
    ("method", "dataset"),
    [
        *((name, "diabetes") for name in ("bpd", "dun", "ensemble", "laplace", Ridge, Sampling, OfTwoForms)),
        (f"{EXAMPLES}/student_t.py:StudentT", "diabetes"),
        (f"{EXAMPLES}/route.py:NoisyUnits", "diabetes"),
        (f"{EXAMPLES}/quantile_forest.py:QuantileForest", "diabetes"),
        ("dropout", "digits"),
    ],
)
def test_every_kind_of_method_has_a_pool_with_every_metric_of_its_winner(method, dataset):
    row = result_of(cell_of(method, catalog.load(dataset, PROTOCOL))).score
    scored = {name for name, value in row.metrics.items() if math.isfinite(value)}
    formulas = {name for name in scored & METRICS.keys() if METRICS[name].formula}
    assert {name for name in scored if name.startswith("pooled_")} == {f"pooled_{name}" for name in formulas}
    assert 2 <= row.pooled_members <= 6
    assert row.pooled_steps == row.steps
    main = "crps" if dataset == "diabetes" else "brier"
    assert row.metrics[main] != row.metrics[f"pooled_{main}"] < 1.25 * row.metrics[main]


def test_the_pools_scores_are_those_of_the_documented_mixture():
    targets = DIABETES.targets + np.random.default_rng(0).uniform(-0.5, 0.5, len(DIABETES.targets))  # no ties
    cell = cell_of(Ridge, replace(DIABETES, targets=targets))
    result, rows, encoder = result_of(cell), cell.rows, cell.search_encoder
    fit, count = cell.encode(encoder, rows.fit), len(rows.validation)

    def gaussian(entry, some):
        model = Ridge(None, entry.config)
        model.fit(fit.inputs.astype(float), fit.targets.astype(float), 1)
        mean = model.predict(encoder.inputs(DIABETES.inputs[some]), 1)["mean"]
        return mean * encoder.target_scale + encoder.target_mean, entry.noise_factor * encoder.target_scale

    def ll(gaussians, some, factor):
        return np.log(np.mean([stats.norm.pdf(targets[some], m, factor * s) for m, s in gaussians], 0)).mean()

    def calibrated(entries):
        validated = [gaussian(entry, rows.validation) for entry in (entries[0], entries[0], *entries)]
        best = optimize.minimize_scalar(lambda f: -ll(validated, rows.validation, f), bounds=(0.5, 2)).x
        factor = best ** (count / (count + 5))
        return ll(validated, rows.validation, factor), factor

    first, *others = best_entries(result.journal, 5)
    chosen = [first]
    for entry in others:
        if calibrated([*chosen, entry])[0] > calibrated([first])[0]:
            chosen.append(entry)
    assert 1 < len(chosen) == result.score.pooled_members - 1 < 5
    margin, final = 1 + 0.75 / math.sqrt(count), (result.predictive.mean, result.predictive.std)
    trials = [gaussian(entry, rows.test) for entry in chosen]
    members = [final, final, *((mean, margin * std) for mean, std in trials)]
    errors = np.mean([mean for mean, _ in members], axis=0) - targets[rows.test]
    as_trained = [(final[0], cell.encoder.target_scale)] * 2 + [(m, encoder.target_scale) for m, _ in trials]
    found = [result.score.metrics[f"pooled_{name}"] for name in ("ll", "ll_uncalibrated", "rmse")]
    expected = ll(members, rows.test, calibrated(chosen)[1]), ll(as_trained, rows.test, 1)
    assert found == pytest.approx([*expected, np.sqrt(np.mean(errors**2))], rel=1e-5)


def test_the_best_trials_are_kept_as_they_were_at_their_best_validations():
    cell = replace(cell_of("plain"), sizes=PROTOCOL.preset("quick").small)
    (setup, data), store = cell.for_search(), SearchMemory()
    trials = Trials(setup, data, store, pools=True)
    (journal,) = run_here(together([search(trials, cell.tuner)]))
    scores = {entry.id: entry.score for entry in journal}
    models = run_here(trials.best_models())
    found = [validate_parts(each.held_out(data, 1), data, 0, setup).merit for each in models]
    assert found == pytest.approx(sorted(scores.values(), reverse=True)[:5], rel=1e-6)
    assert any(entry.best_step < entry.budget for entry in best_entries(journal, 5))
    assert len(store.best.states) == 5


def on_other_workers(job):
    """Send each task and its result through a pickle, and give the job's result and the kinds of its tasks."""
    kinds = set()
    while True:
        try:
            tasks = next(job)
        except StopIteration as end:
            return end.value, kinds
        for task in tasks:
            work, data = pickle.loads(pickle.dumps((task.work, task.data)))
            task.done(pickle.loads(pickle.dumps(work(data))))
            kinds.add(type(task))


@pytest.mark.parametrize(("method", "again"), [("Ridge", 0), ("Locked", 5)])
def test_another_worker_makes_the_same_pool_and_fits_again_only_what_cannot_be_sent(method, again, tmp_path):
    log = tmp_path / "fits"
    classes = inspect.getsource(Ridge) + inspect.getsource(Locked)
    imports = "import math, threading\nimport numpy as np\nfrom ConfigSpace import ConfigurationSpace\n"
    noting = f"with open({str(log)!r}, 'a') as log: log.write('.')\n        self.slope = "
    (tmp_path / "own.py").write_text(imports + classes.replace("self.slope = ", noting))
    cell = cell_of(f"{tmp_path}/own.py:{method}")
    here = result_of(cell).score
    assert len(log.read_text()) == here.trials + 1
    (there,), kinds = on_other_workers(run_cells([cell], [SearchMemory()]))
    assert len(log.read_text()) == 2 * (here.trials + 1) + again
    assert MethodTask in kinds
    np.testing.assert_equal(dict(there.score.metrics), dict(here.metrics))


@pytest.mark.parametrize(
    ("method", "kept", "lost", "again"),
    [("dropout", 5, False, 0), ("dropout", 5, True, 8), (Ridge, 0, False, 5)],
)
def test_a_run_that_was_killed_after_its_search_makes_the_same_pool(
    method, kept, lost, again, tmp_path, monkeypatch, no_report
):
    """A compiled cell goes to its worker whole, and any other a trial at a time."""
    options = {"dataset": "diabetes", "preset": "smoke", "workers": 1, "verbose": False}
    benchmark.run(method, **options, out=tmp_path / "whole")

    def killed(self, scores):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RunFolder, "add_scores", killed)
        benchmark.run(method, **options, out=tmp_path / "cut")
    assert len(list(tmp_path.glob("cut/pools/*/*/*/*"))) == kept
    if lost:
        shutil.rmtree(tmp_path / "cut/pools")
    searched, train = [], Train.__call__
    monkeypatch.setattr(
        Train, "__call__", lambda self, data: searched.append(self.validation_draws) or train(self, data)
    )
    benchmark.run(method, **options, out=tmp_path / "cut")
    estimating = method is Ridge  # the estimate of time tries a user's method once
    assert np.count_nonzero(searched) == again + estimating
    assert_same(tmp_path / "cut", outcome(tmp_path / "whole"))


@pytest.mark.parametrize(("tuner", "least", "most"), [("default", 2, 2), ("random", 2, 5)])
def test_any_tuner_leaves_a_pool(tuner, least, most, tmp_path, no_report):
    options = {"dataset": "diabetes", "preset": "smoke", "workers": 1, "verbose": False}
    (row,) = benchmark.run("plain", **options, tuner=tuner, out=tmp_path).itertuples()
    assert least <= row.pooled_members <= most
    assert row.pooled_ll == pytest.approx(row.ll, abs=0.2)
