"""`report --published`, and the scores that it ships."""

import shutil
from dataclasses import replace

import pandas as pd
import pytest

from benchmark.data import catalog
from benchmark.protocol import PROTOCOL
from benchmark.reports.reporting import PUBLISHED, published_protocols
from benchmark.store.folder import RunFolder
from benchmark.store.manifest import write_document
from benchmark.store.scores import write_scores
from tests.support import ROOT

NEWEST = published_protocols()[-1]
PUBLISHED_RUN = RunFolder(PUBLISHED / str(NEWEST) / "quick")


def own_run(path, **changes):
    """Two splits of yacht, by a method that is one nat better than dun."""
    manifest, scores = PUBLISHED_RUN.manifest(), PUBLISHED_RUN.scores()
    own = replace(
        manifest,
        datasets={"yacht": replace(manifest.datasets["yacht"], splits=2)},
        methods={"Mine": replace(manifest.methods["dun"], title="Mine", fingerprint="0")},
        cells={"yacht": ["Mine"]},
    )
    rows = scores.query("dataset == 'yacht' and method == 'dun' and split < 2")
    write_scores(path / "scores.csv", rows.assign(method="Mine", ll=rows["ll"] + 1))
    write_document(path / "run.json", replace(own, **changes))
    return path


@pytest.mark.parametrize(
    "path", sorted(PUBLISHED.glob("*/*")), ids=lambda path: f"{path.parent.name}-{path.name}"
)
def test_the_installed_scores_are_whole_and_fit_their_protocol_and_preset(path):
    manifest, scores = RunFolder(path).manifest(), RunFolder(path).scores()
    name, _, gap = path.name.partition("-")
    assert (manifest.protocol, manifest.settings) == (int(path.parent.name), {"preset": name, "seed": 0})
    assert manifest.datasets.keys() == set(catalog.SUITES["uci"].datasets)
    assert (
        scores["status"].tolist()
        == ["ok"] * len(manifest.methods) * {"quick": 45, "standard": 165, "quick-gap": 44}[path.name]
    )
    if manifest.protocol == PROTOCOL.number:
        for record in manifest.datasets.values():
            assert record.sizes == PROTOCOL.preset(name).sizes((record.rows, 1), 0)
    described = RunFolder(ROOT / "results" / f"uci-{gap or name}")
    if manifest.protocol == described.manifest().protocol:
        for file in ("run.json", "scores.csv"):
            assert (path / file).read_bytes() == (described.path / file).read_bytes()


@pytest.mark.slow
def test_a_run_is_ranked_on_its_own_data_sets_and_splits(cli, tmp_path):
    assert cli("report", own_run(tmp_path), "--published").status == 0
    means = pd.read_csv(tmp_path / "tables" / "scores-ll.csv").set_index("method")
    assert set(means.index) == {"Mine", *PUBLISHED_RUN.manifest().methods}
    assert set(means["dataset"]) == {"yacht"}
    assert means.loc["Mine", "mean"] == pytest.approx(means.loc["dun", "mean"] + 1)
    assert "planned cell" not in (tmp_path / "report.html").read_text()
    assert not (tmp_path / "figures" / "reliability.png").exists()
    assert len(RunFolder(tmp_path).scores()) == 2
    labels = set(pd.read_csv(tmp_path / "tables" / "published-ll.csv")["label"])
    assert {label for label in labels if "this run" in label} == {"Mine, this run"}
    assert "MC dropout, shipped" in labels
    assert "shipped with depthbench, but for Mine" in (tmp_path / "tables" / "scores-ll.tex").read_text()


@pytest.mark.slow
def test_a_method_that_is_last_on_every_table_is_worse_than_each_shipped_one(cli, tmp_path):
    manifest, scores = PUBLISHED_RUN.manifest(), PUBLISHED_RUN.scores()
    last = scores.sort_values("ll").drop_duplicates(["dataset", "split"])
    write_scores(tmp_path / "scores.csv", last.assign(method="Last", ll=last["ll"] - 0.1))
    record = replace(manifest.methods["dun"], title="Last", fingerprint="0")
    cells = {name: ["Last"] for name in manifest.cells}
    write_document(tmp_path / "run.json", replace(manifest, methods={"Last": record}, cells=cells))
    assert cli("report", tmp_path, "--published").status == 0
    found = pd.read_csv(tmp_path / "tables" / "differences-regression.csv").query("metric == 'll'")
    assert found["verdict"].tolist() == ["better"] * len(manifest.methods)
    assert "Last is worse than each of the" in (tmp_path / "report.html").read_text()


def test_a_run_that_cannot_be_compared_is_refused(refused, tmp_path):
    for settings, words in (
        ({"preset": "smoke", "seed": 0}, "preset smoke, and scores are published only for quick"),
        ({"preset": "quick", "seed": 1}, "seed 1, not 0"),
    ):
        assert words in refused("report", own_run(tmp_path, settings=settings), "--published")


def test_a_gap_run_is_told_which_presets_have_gap_scores(refused, tmp_path):
    gaps = {"yacht": RunFolder(PUBLISHED / "3" / "quick-gap").manifest().datasets["yacht"]}
    run = own_run(tmp_path, datasets=gaps, protocol=3, settings={"preset": "standard", "seed": 0})
    words = "gap splits and preset standard, and scores are published only for quick."
    assert words in refused("report", run, "--published")
    run = own_run(tmp_path, datasets=gaps, protocol=2)
    assert "preset quick, and its protocol has no such scores" in refused("report", run, "--published")


@pytest.mark.slow
def test_a_run_meets_only_the_scores_of_its_own_protocol(cli, refused, tmp_path, monkeypatch):
    shipped = tmp_path / "published"
    shutil.copytree(PUBLISHED / "2", shipped / "2")
    monkeypatch.setattr("benchmark.reports.reporting.PUBLISHED", shipped)
    run = own_run(tmp_path / "run", protocol=PROTOCOL.number)
    words = f"protocol {PROTOCOL.number}, for which no scores are shipped, and protocols are never mixed"
    assert words in refused("report", run, "--published")

    today = shutil.copytree(PUBLISHED_RUN.path, shipped / str(PROTOCOL.number) / "quick")
    write_document(today / "run.json", replace(PUBLISHED_RUN.manifest(), protocol=PROTOCOL.number))
    assert cli("report", run, "--published").status == 0
    methods = set(pd.read_csv(run / "tables" / "scores-ll.csv")["method"])
    assert methods == {"Mine", *PUBLISHED_RUN.manifest().methods}


def test_a_report_does_not_go_among_a_users_own_figures(refused, tmp_path):
    (tmp_path / "figures").mkdir()
    assert "is not a report and is not an empty folder" in refused(
        "report", PUBLISHED_RUN.path, "--out", tmp_path
    )
