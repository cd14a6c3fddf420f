"""Files of format 1, written by depthbench 0.1.0, which every later version must open. Never make them again."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import benchmark
from analysis.metrics import score
from benchmark.store.folder import RunFolder
from benchmark.store.manifest import PROTOCOL
from methods.base import Method
from tests.support import ROOT

FIXTURES = ROOT / "tests" / "fixtures" / "format1"


def test_a_finished_run_opens_whole(cli, tmp_path):
    folder = RunFolder(FIXTURES / "finished")
    assert "Cells: 2 ok, 0 failed, 0 to do." in cli("status", folder.path).out
    for row in folder.scores().itertuples():
        assert score(*folder.prediction(row.dataset, row.method, row.split))["ll"] == pytest.approx(row.ll)
    assert cli("report", folder.path, "--out", tmp_path).status == 0
    assert (tmp_path / "figures" / "search.png").exists()


def test_a_half_finished_run_opens_and_resumes_only_under_its_own_protocol(cli, tmp_path, monkeypatch):
    folder = shutil.copytree(FIXTURES / "half-finished", tmp_path / "run")
    journal = folder / "journals" / "diabetes" / "bpd" / "0.jsonl"
    kept = journal.read_text()
    assert "Cells: 0 ok, 0 failed, 1 to do." in cli("status", folder).out
    command = ["run", "--method=bpd", "--dataset=diabetes", "--preset=smoke", "--workers=1", "--out", folder]
    refused = cli(*command)
    assert refused.status == 2
    assert f"protocol 1, not {PROTOCOL}" in refused.err
    assert journal.read_text() == kept

    # Its journal and checkpoints are still readable: given protocol 1's range of rates, it goes on.
    monkeypatch.setattr(Method, "learning_rates", (1e-3, 0.1))
    manifest = replace(RunFolder(folder).manifest(), protocol=PROTOCOL)
    (folder / "run.json").write_text(manifest.to_json())
    assert cli(*command).status == 0
    assert journal.read_text().startswith(kept)
    expected = RunFolder(FIXTURES / "finished").scores()["ll"][0]
    assert RunFolder(folder).scores()["ll"][0] == pytest.approx(expected, abs=0.1)


def test_a_half_finished_run_of_protocol_2_goes_on_from_its_checkpoints(tmp_path):
    folder = shutil.copytree(FIXTURES / "half-finished-protocol2", tmp_path / "run")
    journal = folder / "journals" / "diabetes" / "dropout" / "0.jsonl"
    kept = journal.read_text()
    scores = benchmark.run(
        "dropout", dataset="diabetes", preset="smoke", workers=1, out=folder, verbose=False
    )
    assert journal.read_text().startswith(kept)
    assert scores["ll"][0] == pytest.approx(-5.4268, abs=0.01)  # an unbroken run's, within rounding


def test_a_saved_model_predicts_as_it_did():
    table = pd.read_csv(FIXTURES / "model-predictions.csv")
    prediction = benchmark.load(FIXTURES / "model").predict(table[["size", "kind"]], return_std=True)
    np.testing.assert_allclose(prediction, table[["mean", "std"]].T, atol=1e-3)


@pytest.mark.parametrize("name", ["bpd", "dropout", "concrete", "ibp", "bal", "sdepth", "dun", "ensemble"])
def test_every_methods_weights_predict_as_they_did(name):
    model = benchmark.load(FIXTURES / "methods" / name)
    prediction = np.concatenate(model.predict(np.linspace(-1, 1, 8).reshape(4, 2), return_std=True))
    np.testing.assert_allclose(
        prediction, pd.read_csv(FIXTURES / "methods" / "predictions.csv")[name], atol=1e-3
    )


def test_a_cnn_predicts_as_it_did():
    images = np.arange(256, dtype=np.uint8).reshape(4, 1, 8, 8)
    prediction = benchmark.load(FIXTURES / "methods" / "images").predict_proba(images).ravel()
    np.testing.assert_allclose(
        prediction, pd.read_csv(FIXTURES / "methods" / "predictions.csv")["images"], atol=1e-3
    )


def test_a_study_opens_whole(cli, tmp_path):
    assert cli("status", FIXTURES / "study").out.count("done") == 2
    assert cli("report", FIXTURES / "study", "--out", tmp_path).status == 0
    pd.testing.assert_frame_equal(
        *(pd.read_csv(f / "summary.csv") for f in (FIXTURES / "study", tmp_path / "tables"))
    )
    assert (tmp_path / "figures" / "width.png").exists()
