"""The studies that stand alone, at the `smoke` size."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from analysis.studies.report import FIGURES
from benchmark.cli.main import dispatch
from benchmark.protocol import PROTOCOL
from benchmark.studies.continual import METHODS
from tests import stand_ins
from tests.support import ROOT

pytestmark = pytest.mark.slow

STUDIES = ("synthetic", "depth", "continual", "mc-dropout", "poster")


def command(name, out):
    return ["study", name, "--preset", "smoke", "--workers", "1", "--out", str(out)]


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    root = tmp_path_factory.mktemp("studies")
    with pytest.MonkeyPatch.context() as patch:
        stand_ins.install(tmp_path_factory.mktemp("data"), patch)
        patch.setattr("signal.signal", lambda *arguments: None)
        for name in STUDIES:
            assert dispatch(command(name, root / name)) == 0
        yield root


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr("benchmark.reports.reporting.report_study", lambda *arguments: None)


def test_synthetic(done):
    summary, runs = (pd.read_csv(done / "synthetic" / f"{name}.csv") for name in ("summary", "runs"))
    assert list(summary) == ["points", "depth", "active_units", "rmse", "epistemic", "aleatoric"]
    ours, dropout = (runs[runs["method"] == name] for name in ("bpd", "dropout"))
    np.testing.assert_allclose(summary["rmse"], ours.groupby("points")["rmse"].mean(), rtol=1e-5)
    np.testing.assert_allclose(np.hypot(runs["epistemic"], runs["aleatoric"]), runs["total"], rtol=1e-5)
    assert dropout.groupby("points")["depth"].mean().tolist() == [max(1, round(d)) for d in summary["depth"]]


def test_the_papers_uci_set_up_has_none_of_our_additions(cli, tmp_path):
    assert cli(*command("as-published", tmp_path)).status == 0
    scores, summary = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("scores", "summary"))
    squared = scores["method"] == "bpd-squared"
    assert (scores["status"] == "ok").all()
    assert ((scores["noise_factor"] != 1) == squared).all()
    assert not scores["config"].str.contains("embedding|per_input_noise").any()
    assert sorted(summary["rank_by_rmse"]) == list(range(1, 10))
    assert summary.dropna(subset="dropout_kept")["method"].tolist() == ["bpd", "bpd-squared"]


def test_depth(done):
    networks = pd.read_csv(done / "depth" / "networks.csv")
    assert len(networks) == 2 * (2 + 2 * 3 * 2 * 2)
    penalty = 8 * networks["pi_sum"] * np.log(networks["rows"] / (2 * np.pi)) / 2
    np.testing.assert_allclose(networks["bic"], penalty, rtol=1e-4)
    assert (
        networks.groupby("start")["depth"].mean().diff().iloc[1] > 1
    )  # twenty steps leave it near its start


def test_continual(done):
    summary, accuracies = (
        pd.read_csv(done / "continual" / f"{name}.csv") for name in ("summary", "accuracies")
    )
    assert list(summary)[:4] == ["stream", "method", "accuracy", "forgetting"]
    assert summary[["stream", "method"]].values.tolist() == [
        [s, m] for s in ("permuted", "rotated") for m in METHODS
    ]
    assert summary["accuracy"].max() > 0.3
    assert len(accuracies) == len(summary) * 2 * 15
    searches = pd.read_csv(done / "continual" / "searches.csv").set_index(["method", "stream"])
    assert searches["trials"].nunique() == 1
    assert (accuracies["validation_accuracy"] != accuracies["accuracy"]).any()
    journal = pd.read_json(done / "continual" / "journals" / "rotated-bpd" / "0.jsonl", lines=True)
    assert journal["budget"].max() == 10  # the final runs' steps: 600 images in batches of 64
    pd.testing.assert_frame_equal(searches.loc["bpd-fresh"], searches.loc["bpd"])


def test_mc_dropout(done):
    summary, passes = (pd.read_csv(done / "mc-dropout" / f"{name}.csv") for name in ("summary", "passes"))
    assert summary["corrupted"].tolist() == [0, 20, 40, 60, 80, 100]
    for way in ("standard", "mc"):
        assert summary[f"accuracy_{way}"].iloc[0] > 0.4 > summary[f"accuracy_{way}"].iloc[-1]
    assert passes.query("test_rate == 0")["error_sd"].tolist() == [0]
    assert passes["error_sd"].max() > 0


def test_poster(done):
    summary, curves, scores = (
        pd.read_csv(done / "poster" / f"{name}.csv") for name in ("summary", "curves", "corruption")
    )
    dense = summary.query("position == 'dense layer only'").set_index("corrupted")
    assert dense.at[0, "accuracy_mc"] > 0.4 > dense.at[100, "accuracy_mc"]
    seeds = scores.query("position == 'dense layer only' and corrupted == 20 and prediction == 'mc'")
    assert seeds["confidence"].nunique() == 2
    assert seeds["error_auroc"].between(0, 1).all()
    assert dense.at[20, "confidence_mc"] == pytest.approx(seeds["confidence"].mean(), rel=1e-5)
    assert set(curves.query("position == 'no dropout'")["prediction"]) == {"standard"}
    last = curves.query("position == 'dense layer only' and part == 'test' and step == 80")
    assert last.groupby("corrupted")["ll"].mean().is_monotonic_decreasing
    assert set(last["corrupted"]) == {0, 20, 40}


@pytest.mark.parametrize("name", STUDIES)
def test_the_figures_are_drawn_again_from_the_tables_alone(done, cli, tmp_path, name):
    shutil.copytree(
        done / name, tmp_path / name, ignore=shutil.ignore_patterns("pieces", "journals", "figures")
    )
    assert cli("report", tmp_path / name).status == 0
    assert (tmp_path / name / "report.html").read_text().count("<figure") == len(FIGURES[name][1])
    assert {p.name for p in (tmp_path / name).glob("figures/*")} == {
        p.name for p in (done / name).glob("figures/*")
    }


@pytest.mark.parametrize(
    ("name", "piece"), [("synthetic", "bpd-500"), ("continual", "rotated-ogd"), ("mc-dropout", "search-0.1")]
)
def test_a_study_resumes_from_a_cut_off_piece_and_journal(done, cli, tmp_path, no_report, name, piece):
    folder = shutil.copytree(done / name, tmp_path / name)
    for path in (folder / "pieces" / f"{piece}.json", folder / "journals" / piece / "0.jsonl"):
        path.write_bytes(path.read_bytes()[:-40])
    assert cli("status", folder).out.count("to do") == 1
    result = cli(*command(name, folder))
    assert (result.status, result.out.count(": done")) == (0, 1)
    for path in (done / name).glob("*.csv"):
        assert (folder / path.name).read_text() == path.read_text()


@pytest.mark.parametrize(
    ("name", "pieces", "scores"),
    [("continual", ["rotated-bpd"], "accuracies"), ("mc-dropout", ["search-0.1", "train-0.1-1"], "curves")],
)
def test_test_labels_change_scores_and_no_search(
    done, cli, tmp_path, no_report, monkeypatch, name, pieces, scores
):
    again = shutil.ignore_patterns(*pieces, *(f"{piece}.json" for piece in pieces))
    folder = shutil.copytree(done / name, tmp_path / name, ignore=again)
    stand_ins.install(tmp_path / "data", monkeypatch, test_shift=1)
    assert cli(*command(name, folder)).out.count(": done") == len(pieces)
    for table, same in (("searches.csv", True), (f"{scores}.csv", False)):
        assert ((folder / table).read_text() == (done / name / table).read_text()) == same
    before, after = (pd.read_csv(each / name / f"{scores}.csv") for each in (done, tmp_path))
    assert before.filter(like="validation").equals(after.filter(like="validation"))


def test_other_settings_and_other_folders_are_refused(done, refused, tmp_path):
    before = (done / "synthetic" / "study.json").read_text()
    assert "seed 0, not 1" in refused(*command("synthetic", done / "synthetic"), "--seed", 1)
    assert "study synthetic, not continual" in refused(*command("continual", done / "synthetic"))
    assert "not a study" in refused(*command("synthetic", done))
    assert "not a run" in refused("run", "--method", "bpd", "--suite", "demo", "--out", done / "synthetic")
    assert "report on it alone" in refused("report", done / "synthetic", done / "continual")
    assert "invalid choice" in refused("study", "other")
    assert (done / "synthetic" / "study.json").read_text() == before
    (tmp_path / "study.json").write_text(before)
    assert "repeat the `study` command" in refused("report", tmp_path)
    (tmp_path / "study.json").write_text(json.dumps({"format": 99}))
    assert "upgrade depthbench" in refused("status", tmp_path)


def test_a_dry_run_and_missing_data_write_nothing(cli, refused, tmp_path, monkeypatch):
    assert "12 of 12" in cli(*command("synthetic", tmp_path / "out"), "--dry-run").out
    monkeypatch.setenv("BENCHMARK_DATA", "")
    monkeypatch.setenv("BENCHMARK_CACHE", str(tmp_path / "cache"))
    assert "mnist/train-images-idx3-ubyte.gz" in refused(*command("continual", tmp_path / "out"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["synthetic", "continual", "mc-dropout", "poster"])
def test_a_published_study_has_the_sizes_and_pieces_of_its_preset(done, cli, tmp_path, name):
    stored = json.loads((ROOT / "results" / name / "study.json").read_text())
    if stored["protocol"] != PROTOCOL.number:
        pytest.skip("results of an older protocol may have other sizes")
    (tmp_path / "study.json").write_text(json.dumps(stored))
    result = cli("study", name, "--preset", stored["preset"], "--workers", 1, "--out", tmp_path, "--dry-run")
    assert result.status == 0
    assert f"of {len(stored['pieces'])}, about" in result.out
