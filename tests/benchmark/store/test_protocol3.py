"""Files that commit 8de2429 wrote under protocol 3, which every later version must open. Never make them again.

The runs, the study and the image model have format 1, and the cross-fitted models have format 2. Only commands and the
public API are used here, so that these tests need no change when the code behind them moves.
"""

import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

import benchmark
from tests.support import ROOT, environment

FIXTURES = ROOT / "tests" / "fixtures" / "protocol3"
TOLERANCE = {"rtol": 1e-4, "atol": 1e-5}  # for another processor's rounding
RUN = ("run", "--dataset=table.csv", "--target=price", "--preset=sizes.toml", "--workers=1", "--device=cpu")
METHODS = ("--method", "dun", "bpd", "own.py:Own")
MODELS = {
    "bounded": ("new.csv", "--quantiles", 0.01, 0.9),
    "classes": ("new.csv", "--level", 0.8),
    "own-method": ("new.csv", "--method", "own.py:Own"),
    "images": ("images.npz",),
}
"""What `predict` was given for each model."""

pytestmark = pytest.mark.filterwarnings("ignore:In 1 row")  # new.csv has a gap and a value out of range


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    """Each test works in a copy of the files."""
    folder = shutil.copytree(FIXTURES, tmp_path / "stored")
    monkeypatch.chdir(folder)
    return folder


def expected(name):
    return pd.read_csv(FIXTURES / "expected" / f"{name}.csv")


def contents(folder, pattern):
    found = {path.relative_to(folder): path.read_bytes() for path in folder.glob(pattern)}
    assert found
    return found


def test_a_finished_run_opens_whole(cli):
    assert "Cells: 3 ok, 0 failed, 0 to do." in cli("status", "finished").out
    run, written = benchmark.load_run("finished"), pd.read_csv("finished/scores.csv")
    filled = written.dropna(axis="columns")
    pd.testing.assert_frame_equal(run.scores[filled.columns], filled, check_dtype=False)
    assert run.trials.groupby("method").size().to_dict() == {"dun": 8, "bpd": 8, "Own": 8}
    for cell in written.itertuples():
        rows = run.predictions("table", cell.method, 0)
        assert np.sqrt(np.mean((rows["mean"] - rows["target"]) ** 2)) == pytest.approx(cell.rmse, rel=1e-5)


@pytest.mark.slow
def test_a_finished_run_and_a_study_are_reported(cli, tmp_path):
    assert cli("report", "finished", "study", "--out", tmp_path / "report").status == 0
    reported = pd.read_csv(tmp_path / "report" / "tables" / "scores-ll.csv", index_col="method")["mean"]
    written = pd.read_csv("finished/scores.csv", index_col="method")["ll"]
    assert reported.to_dict() == pytest.approx(written.to_dict())
    assert (tmp_path / "report" / "figures" / "search.png").exists()


def test_a_half_finished_run_opens_whole(cli):
    assert "Cells: 1 ok, 0 failed, 2 to do." in cli("status", "half-finished").out
    assert benchmark.load_run("half-finished").scores["method"].tolist() == ["dun"]


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("finished", (*RUN, *METHODS)),
        ("half-finished", (*RUN, *METHODS)),
        ("study", ("study", "depth", "--preset=smoke", "--workers=1")),
    ],
)
def test_adding_to_a_folder_is_refused(name, command, refused, stored):
    assert "has protocol 3, and this depthbench runs only protocol" in refused(*command, "--out", name)
    assert contents(stored / name, "**/*.*") == contents(FIXTURES / name, "**/*.*")


@pytest.mark.slow
def test_a_study_opens_whole(cli, stored):
    assert cli("status", "study").out.count("done") == 26
    assert cli("report", "study").status == 0
    assert (stored / "study" / "report.html").exists()


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_predicts_as_it_did(cli, name):
    result = cli("predict", name, *MODELS[name], "--out", "found.csv")
    assert result.status == 0, result.err
    pd.testing.assert_frame_equal(pd.read_csv("found.csv"), expected(name), **TOLERANCE)


@pytest.mark.parametrize(("name", "number"), [("bounded", 2), ("classes", 2), ("images", 1)])
def test_a_model_that_is_loaded_and_saved_again_loses_nothing(cli, stored, name, number):
    benchmark.load(name).save("again")
    old, new = (json.loads((stored / each / "model.json").read_text()) for each in (name, "again"))
    assert (old["format"], old["protocol"]) == (number, 3)
    kept = old.keys() - {"versions"}
    assert {key: new[key] for key in kept} == {key: old[key] for key in kept}
    assert cli("predict", "again", *MODELS[name], "--out", "found.csv").status == 0
    pd.testing.assert_frame_equal(pd.read_csv("found.csv"), expected(name), **TOLERANCE)


def test_a_pickled_estimator_predicts_as_it_did(stored):
    regressor = pickle.loads((stored / "regressor.pickle").read_bytes())
    rows = pd.read_csv("new.csv")[["size", "site"]]
    for model in (regressor, pickle.loads(pickle.dumps(regressor))):
        found = np.column_stack([*model.predict(rows, return_std=True), model.predict_interval(rows)])
        np.testing.assert_allclose(found, expected("regressor"), **TOLERANCE)
        given = {"method": "dun", "bounds": (0, 30), "random_state": 3}
        assert given.items() <= model.get_params().items()


def test_a_pickled_bpd_module_draws_as_it_did(stored):
    network = pickle.loads((stored / "bpd.pickle").read_bytes())
    assert isinstance(network, benchmark.BPD)
    x = torch.linspace(-1, 1, 16).reshape(8, 2)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(1)
        draws = network(x, draws=6)
        assert network.train().loss(x, x.prod(1)).isfinite()
    for name, values in expected("bpd").items():
        np.testing.assert_allclose(draws[name].detach().ravel(), values, **TOLERANCE)


@pytest.mark.slow
def test_the_pickles_open_in_a_process_that_has_imported_nothing_of_ours():
    script = "import pickle, sys; print(*(type(pickle.load(open(f, 'rb'))).__name__ for f in sys.argv[1:]))"
    command = [sys.executable, "-c", script, "bpd.pickle", "regressor.pickle"]
    assert subprocess.check_output(command, env=environment(), text=True).split() == ["BPD", "Regressor"]
