"""`report --published`, and the scores that it ships."""

import shutil
import tomllib
from dataclasses import replace

import pandas as pd
import pytest
import setuptools

from analysis import claims
from benchmark.data import catalog
from benchmark.protocol import PROTOCOL
from benchmark.reports.merging import read_results
from benchmark.reports.shipped import RESULTS, SHIPPED
from benchmark.reports.view import View
from benchmark.store.folder import RunFolder
from benchmark.store.manifest import write_document
from benchmark.store.scores import write_scores
from tests.support import ROOT

PUBLISHED_RUN = RunFolder(RESULTS / "uci-quick")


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


@pytest.mark.parametrize("name", [name for name in SHIPPED if (RESULTS / name).exists()])
def test_the_shipped_scores_fit_their_suite_and_preset_and_have_no_gap(name):
    manifest, scores = RunFolder(RESULTS / name).manifest(), RunFolder(RESULTS / name).scores()
    suite, preset = ("uci-gap", "quick") if name == "uci-gap" else name.split("-")
    assert (manifest.settings["preset"], manifest.settings["seed"]) == (preset, 0)
    assert manifest.datasets.keys() == set(map(catalog.plain_name, catalog.SUITES[suite].datasets))
    counts = scores.query("tuner == 'bohb'").groupby(["dataset", "method"]).size()
    assert counts.tolist() == [manifest.datasets[dataset].splits for dataset, _ in counts.index]
    if manifest.protocol == PROTOCOL.number and suite != "tables":
        for record in manifest.datasets.values():
            assert record.sizes == PROTOCOL.preset(preset).sizes((record.rows, 1), 0)


def test_the_package_installs_the_results_that_are_looked_for():
    found = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]["find"]
    packages = set(setuptools.find_namespace_packages(ROOT, **found))
    needed = [name for name in (*SHIPPED, *claims.RESULTS) if (ROOT / "results" / name).is_dir()]
    assert {f"results.{name}" for name in needed} <= packages
    assert not {"results.scripts", "results.shift.figures"} & packages


@pytest.mark.slow
def test_a_run_is_ranked_on_its_own_data_sets_and_splits(cli, tmp_path):
    assert cli("report", own_run(tmp_path), "--published").status == 0
    means = pd.read_csv(tmp_path / "tables" / "scores-ll.csv").set_index("method")
    assert set(means.index) == {"Mine", *PUBLISHED_RUN.scores().dropna(subset="ll")["method"]}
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
    last = scores.query("status == 'ok'").sort_values("ll").drop_duplicates(["dataset", "split"])
    write_scores(tmp_path / "scores.csv", last.assign(method="Last", ll=last["ll"] - 0.1))
    record = replace(manifest.methods["dun"], title="Last", fingerprint="0")
    cells = {name: ["Last"] for name in manifest.cells}
    write_document(tmp_path / "run.json", replace(manifest, methods={"Last": record}, cells=cells))
    assert cli("report", tmp_path, "--published").status == 0
    found = pd.read_csv(tmp_path / "tables" / "differences-regression.csv").query("metric == 'll'")
    assert found["verdict"].tolist() == ["better"] * scores.dropna(subset="ll")["method"].nunique()
    assert f"the tests find it worse than {len(found)} methods." in (tmp_path / "report.html").read_text()


def test_a_run_that_cannot_be_compared_is_told_what_to_do(refused, tmp_path):
    own_data = {"yacht": replace(PUBLISHED_RUN.manifest().datasets["yacht"], built_in=False)}
    for changes, words in (
        ({"settings": {"preset": "smoke", "seed": 0}}, "run again with --preset quick"),
        ({"settings": {"preset": "quick", "seed": 1}}, "seed 1, not 0"),
        ({"protocol": 2}, "report with the release that made the run, or run your method again"),
        ({"datasets": own_data}, "none of this run's data sets; leave out --published"),
    ):
        assert words in refused("report", own_run(tmp_path, **changes), "--published")
        shutil.rmtree(tmp_path)


def test_each_data_set_finds_its_own_shipped_run_with_whatever_methods_that_has(tmp_path, monkeypatch):
    manifest, scores = PUBLISHED_RUN.manifest(), PUBLISHED_RUN.scores()
    yacht, wine = manifest.datasets["yacht"], manifest.datasets["wine"]
    gap = replace(wine, splitting="gap", checksum="other")
    shipped = {
        "uci-quick": (manifest, "method == 'plain'"),
        "uci-gap": (
            replace(manifest, datasets={"yacht": replace(yacht, splitting="gap"), "wine": gap}),
            "method == 'bpd'",
        ),
        "uci-standard": (replace(manifest, protocol=3), "method == 'ibp'"),
    }
    for name, (plan, part) in shipped.items():
        write_scores(tmp_path / name / "scores.csv", scores.query(part))
        write_document(tmp_path / name / "run.json", plan)
    monkeypatch.setattr("benchmark.reports.shipped.RESULTS", tmp_path)
    datasets = {"yacht": replace(yacht, splits=2), "wine": gap}
    run = own_run(tmp_path / "run", datasets=datasets, cells={"yacht": ["Mine"], "wine": []})
    results = read_results([RunFolder(run)], View(published=True))
    counts = results.scores.groupby(["dataset", "method"]).size().to_dict()
    assert counts == {("yacht", "Mine"): 2, ("yacht", "plain"): 2, ("wine", "bpd"): 5}
    assert [info.methods for info in results.datasets] == [("Mine", "plain"), ("bpd",)]


def test_a_report_does_not_go_among_a_users_own_figures(refused, tmp_path):
    (tmp_path / "figures").mkdir()
    assert "is not a report and is not an empty folder" in refused(
        "report", PUBLISHED_RUN.path, "--out", tmp_path
    )
