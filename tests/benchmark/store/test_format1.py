"""Files of format 1, written by depthbench 0.1.0, which every later version must open. Never make them again."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import benchmark
from analysis.metrics import score
from benchmark.store.folder import RunFolder
from benchmark.store.journal import read_journal
from tests.support import ROOT, environment

FIXTURES = ROOT / "tests" / "fixtures" / "format1"
RUN = ("run", "--method=dun", "--dataset=diabetes", "--preset=smoke", "--workers=1")
STUDY = ("study", "synthetic", "--preset=smoke", "--workers=1")


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_a_finished_run_opens_whole(cli, tmp_path):
    folder = RunFolder(FIXTURES / "finished")
    assert "Cells: 2 ok, 0 failed, 0 to do." in cli("status", folder.path).out
    for row in folder.scores().itertuples():
        assert score(*folder.prediction(row.dataset, row.method, row.split))["ll"] == pytest.approx(row.ll)
    assert cli("report", folder.path, "--out", tmp_path).status == 0
    assert (tmp_path / "figures" / "search.png").exists()


@pytest.mark.parametrize(
    ("name", "method", "protocol"), [("half-finished", "bpd", 1), ("half-finished-protocol2", "dropout", 2)]
)
def test_a_half_finished_run_opens_whole(name, method, protocol, cli):
    status = cli("status", FIXTURES / name).out
    assert f"protocol {protocol}" in status
    assert "Cells: 0 ok, 0 failed, 1 to do." in status
    journal = FIXTURES / name / "journals" / "diabetes" / method / "0.jsonl"
    assert len(read_journal(journal)) == len(journal.read_text().splitlines()) > 0


@pytest.mark.parametrize(
    ("name", "protocol", "command"),
    [
        ("half-finished", 1, RUN),
        ("half-finished-protocol2", 2, (*RUN, "--dry-run")),
        ("finished", 1, ("score", "predictions.csv", "--name=Mine")),
        ("study", 2, STUDY),
    ],
)
def test_adding_to_an_older_folder_is_refused(name, protocol, command, refused, tmp_path):
    folder = shutil.copytree(FIXTURES / name, tmp_path / name)
    line = refused(*command, "--out", folder)
    assert f"has protocol {protocol}, and this depthbench runs only protocol 4; give another --out" in line
    assert contents(folder) == contents(FIXTURES / name)


def test_a_run_without_out_goes_beside_an_older_one(cli, refused, tmp_path, monkeypatch, no_report):
    monkeypatch.chdir(tmp_path)
    older = shutil.copytree(FIXTURES / "finished", tmp_path / "results/runs/diabetes-smoke")
    beside = older.with_name("diabetes-smoke-protocol4")
    assert cli(*RUN).status == 0
    assert RunFolder(beside).manifest().protocol == 4
    assert "All cells are already in" in cli(*RUN).out
    assert contents(older) == contents(FIXTURES / "finished")
    assert "protocol 1, not 4" in refused("report", older, beside)


def test_a_study_without_out_goes_beside_an_older_one(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "in results/runs/synthetic-smoke:" in cli(*STUDY, "--dry-run").out
    shutil.copytree(FIXTURES / "study", tmp_path / "results/runs/synthetic-smoke")
    assert "in results/runs/synthetic-smoke-protocol4:" in cli(*STUDY, "--dry-run").out


@pytest.mark.usefixtures("stored_diabetes")
def test_an_older_run_lends_its_winners(tmp_path, no_report):
    older = RunFolder(FIXTURES / "finished")
    options = {"dataset": "diabetes", "preset": "smoke", "workers": 1, "verbose": False}
    scores = benchmark.run(["bpd", "dun"], **options, settings_from=older.path, out=tmp_path)
    assert scores["status"].tolist() == ["ok", "ok"]
    assert list(map(json.loads, scores["config"])) == list(map(json.loads, older.scores()["config"]))


def test_fit_replaces_an_older_model_with_one_of_todays_protocol(cli, tmp_path):
    model = shutil.copytree(FIXTURES / "model", tmp_path / "model")
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["x", "y"])
    table.to_csv(tmp_path / "table.csv", index=False)
    assert cli("fit", tmp_path / "table.csv", "--target=y", "--preset=smoke", "--out", model).status == 0
    assert json.loads((model / "model.json").read_text())["protocol"] == 4


def test_a_saved_model_predicts_as_it_did():
    table = pd.read_csv(FIXTURES / "model-predictions.csv")
    prediction = benchmark.load(FIXTURES / "model").predict(table[["size", "kind"]], return_std=True)
    np.testing.assert_allclose(prediction, table[["mean", "std"]].T, atol=1e-5)


@pytest.mark.parametrize("name", ["bpd", "dropout", "concrete", "ibp", "bal", "sdepth", "dun", "ensemble"])
def test_every_methods_weights_predict_as_they_did(name):
    model = benchmark.load(FIXTURES / "methods" / name)
    prediction = np.concatenate(model.predict(np.linspace(-1, 1, 8).reshape(4, 2), return_std=True))
    np.testing.assert_allclose(
        prediction, pd.read_csv(FIXTURES / "methods" / "predictions.csv")[name], atol=1e-5
    )


def test_a_variant_whose_ranges_are_not_of_todays_space_predicts_as_it_did(tmp_path):
    class Narrow(benchmark.BetaProcessDropout):
        search_ranges = {"alpha": (1.0, 20.0)}  # noqa: RUF012

        def draw(self, draws, random):
            return super().draw(draws, random)

    index = shutil.copytree(FIXTURES / "methods" / "bpd", tmp_path / "model") / "model.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | {"method": "Narrow"}))
    with pytest.warns(UserWarning, match="has been edited"):
        model = benchmark.load(index.parent, method=Narrow)
    prediction = np.concatenate(model.predict(np.linspace(-1, 1, 8).reshape(4, 2), return_std=True))
    expected = pd.read_csv(FIXTURES / "methods" / "predictions.csv")["bpd"]
    np.testing.assert_allclose(prediction, expected, atol=1e-5)


def test_a_cnn_predicts_as_it_did():
    images = np.arange(256, dtype=np.uint8).reshape(4, 1, 8, 8)
    prediction = benchmark.load(FIXTURES / "methods" / "images").predict_proba(images).ravel()
    np.testing.assert_allclose(
        prediction, pd.read_csv(FIXTURES / "methods" / "predictions.csv")["images"], atol=1e-5
    )


@pytest.mark.slow
def test_pickled_estimators_predict_as_they_did():
    """In a new process, which has imported nothing of ours."""
    script = f"""
import pickle, numpy as np, pandas as pd
regressor = pickle.load(open("{FIXTURES}/pickles/regressor.pickle", "rb"))
classifier = pickle.load(open("{FIXTURES}/pickles/classifier.pickle", "rb"))
table = pd.read_csv("{FIXTURES}/model-predictions.csv")
for model in (regressor, pickle.loads(pickle.dumps(regressor))):
    np.testing.assert_allclose(model.predict(table[["size", "kind"]], True), table[["mean", "std"]].T, atol=1e-5)
found = classifier.predict_proba(np.arange(256, dtype=np.uint8).reshape(4, 1, 8, 8)).ravel()
np.testing.assert_allclose(found, pd.read_csv("{FIXTURES}/methods/predictions.csv")["images"], atol=1e-5)
assert regressor.get_params()["bounds"] is None
"""
    subprocess.run([sys.executable, "-c", script], env=environment(), check=True)


def test_a_study_opens_whole(cli, tmp_path):
    assert cli("status", FIXTURES / "study").out.count("done") == 2
    assert cli("report", FIXTURES / "study", "--out", tmp_path).status == 0
    pd.testing.assert_frame_equal(
        *(pd.read_csv(f / "summary.csv") for f in (FIXTURES / "study", tmp_path / "tables"))
    )
    assert (tmp_path / "figures" / "width.png").exists()
