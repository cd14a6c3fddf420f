"""Files of format 1, written by depthbench 0.1.0, which every later version must open. Never make them again."""

import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import benchmark
from analysis.metrics import score
from benchmark.store.folder import RunFolder
from tests.support import ROOT, environment

FIXTURES = ROOT / "tests" / "fixtures" / "format1"


@pytest.mark.slow
def test_a_finished_run_opens_whole(cli, tmp_path):
    folder = RunFolder(FIXTURES / "finished")
    assert "Cells: 2 ok, 0 failed, 0 to do." in cli("status", folder.path).out
    for row in folder.scores().itertuples():
        assert score(*folder.prediction(row.dataset, row.method, row.split))["ll"] == pytest.approx(row.ll)
    assert cli("report", folder.path, "--out", tmp_path).status == 0
    assert (tmp_path / "figures" / "search.png").exists()


@pytest.mark.usefixtures("stored_diabetes")
def test_a_half_finished_run_resumes_under_its_own_protocol_and_no_other(cli, refused, tmp_path, no_report):
    folder = shutil.copytree(FIXTURES / "half-finished", tmp_path / "run")
    journal = folder / "journals" / "diabetes" / "bpd" / "0.jsonl"
    kept = journal.read_text()
    assert "Cells: 0 ok, 0 failed, 1 to do." in cli("status", folder).out
    command = [
        "run",
        "--method",
        "bpd",
        "dun",
        "--dataset=diabetes",
        "--preset=smoke",
        "--workers=1",
        "--out",
        folder,
    ]
    assert "protocol 1, not 2" in refused(*command, "--protocol=2")
    assert journal.read_text() == kept

    assert "Protocol 1." in cli(*command).out
    assert journal.read_text().startswith(kept)
    assert RunFolder(folder).manifest().protocol == 1
    found, expected = (RunFolder(path).scores() for path in (folder, FIXTURES / "finished"))
    same = ["dataset", "split", "method", "status", "trials", "passes"]
    pd.testing.assert_frame_equal(found[same], expected[same])
    np.testing.assert_allclose(
        found["ll"], expected["ll"], atol=0.06
    )  # its other draws are as another seed's


@pytest.mark.usefixtures("stored_diabetes")
def test_a_half_finished_run_of_protocol_2_goes_on_from_its_checkpoints(tmp_path, no_report):
    folder = shutil.copytree(FIXTURES / "half-finished-protocol2", tmp_path / "run")
    journal = folder / "journals" / "diabetes" / "dropout" / "0.jsonl"
    kept = journal.read_text()
    scores = benchmark.run(
        "dropout", dataset="diabetes", preset="smoke", workers=1, out=folder, verbose=False
    )
    assert journal.read_text().startswith(kept)
    assert not list(folder.rglob("*.aside-*"))  # which a checkpoint that could not be read would leave
    assert scores["ll"][0] == pytest.approx(-5.426803, abs=0.03)  # that version's, as another seed's would be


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
assert regressor.get_params()["protocol"] is None
"""
    subprocess.run([sys.executable, "-c", script], env=environment(), check=True)


def test_a_study_opens_whole(cli, tmp_path):
    assert cli("status", FIXTURES / "study").out.count("done") == 2
    assert cli("report", FIXTURES / "study", "--out", tmp_path).status == 0
    pd.testing.assert_frame_equal(
        *(pd.read_csv(f / "summary.csv") for f in (FIXTURES / "study", tmp_path / "tables"))
    )
    assert (tmp_path / "figures" / "width.png").exists()
