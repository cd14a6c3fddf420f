"""The `paper` command, and the drawings that it shares with the studies."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import pandas as pd
import pytest
from matplotlib.figure import Figure

import benchmark.reports.paper  # noqa: F401  (it must see the whole list of results)
from analysis.claims import CLAIMS, RESULTS
from analysis.report.figures import PALETTE, Look
from analysis.results import StudyResults
from analysis.studies import as_published, continual, depth, mc_dropout, shift
from analysis.studies.panels import draw_lines
from benchmark.cli.main import make_parser
from tests import stand_ins
from tests.support import ROOT

COLOURS = {"bpd": 0, "dropout": 1}


def study_of(**tables):
    tables["methods"] = pd.DataFrame({"method": ["bpd"], "title": "BPD", "colour": 0})
    return StudyResults("made up", tables.get, "", {}, COLOURS)


@pytest.mark.slow
def test_the_shipped_results_give_every_figure_and_claim_without_torch(tmp_path):
    program = "from sys import *; from benchmark.cli.main import dispatch as d; exit(d(argv[1:]) or 'torch' in modules)"
    subprocess.run([sys.executable, "-c", program, "paper", "--out", tmp_path], cwd=ROOT, check=True)
    for number in range(2, 8):
        assert (tmp_path / f"figures/figure-{number}.pdf").read_bytes().startswith(b"%PDF")
        assert (tmp_path / f"figures/figure-{number}.png").read_bytes().startswith(b"\x89PNG")
    claims = pd.concat(map(pd.read_csv, tmp_path.glob("tables/claims-*.csv")))
    assert sorted(claims["claim"]) == list(CLAIMS)
    page = (tmp_path / "report.html").read_text()
    assert "(91.12)" in page and "`" not in page


@pytest.mark.slow
def test_training_prints_the_cost_first_and_resumes(cli, tmp_path, monkeypatch):
    stand_ins.install(tmp_path / "data", monkeypatch)
    monkeypatch.setattr("benchmark.api.build_report", lambda *arguments: None)
    monkeypatch.setattr("benchmark.reports.reporting.report_study", lambda *arguments: None)
    commands = {
        "images-quick": "run --method dun --dataset mnist",
        "shift": "study shift --run results/images-quick",
    }
    few = {name: replace(RESULTS[name], command=command) for name, command in commands.items()}
    monkeypatch.setattr("analysis.claims.RESULTS", few)
    out = tmp_path / "a b"
    command = ("paper", "--train", "--preset", "smoke", "--workers", 1, "--out", out)
    assert "Estimated time" in cli(*command, "--dry-run").out
    assert not out.exists()

    first = cli(*command)
    assert first.status == 0
    assert first.out.index("cost of the whole") < first.out.index("1 of 1 ok")
    assert json.loads((out / "results/shift/study.json").read_text())["preset"] == "smoke"
    assert [path.name for path in out.glob("figures/*.pdf")] == ["figure-5.pdf"]
    assert "The results lack width" in (out / "report.html").read_text()
    again = cli(*command).out
    assert "All cells are already" in again
    assert "0 of 1" in again


def test_every_result_has_a_command_and_follows_those_that_it_reads():
    for place, result in enumerate(RESULTS.values()):
        make_parser().parse_args(words := result.command.split())
        read = {word.removeprefix("results/") for word in words if word.startswith("results/")}
        assert read <= set(list(RESULTS)[:place])


def test_bad_requests_are_refused_and_write_nothing(refused, tmp_path):
    run = shutil.copytree(ROOT / "tests/fixtures/protocol3/study", tmp_path / "study")
    out = ("--out", tmp_path / "out")
    assert "not an empty folder" in refused("paper", "--out", run)
    assert "go with --train" in refused("paper", "--preset", "quick", *out)
    assert "none of the paper's results" in refused("paper", "--results", run, *out)
    assert "Unknown preset" in refused("paper", "--train", "--preset", "huge", *out)
    assert list(tmp_path.iterdir()) == [run]


def test_a_line_goes_through_the_means_with_bars_over_the_seeds():
    axes = Figure().subplots()
    rows = pd.DataFrame({"method": "a", "depth": [50, 5, 5, 50], "error": [8, 1, 3, 4]})
    draw_lines(axes, rows, "depth", "error", {"a": Look("a", "red", "o")})
    assert axes.lines[0].get_xydata().tolist() == [[0, 2], [1, 6]]
    assert [bar[:, 1].tolist() for bar in axes.collections[0].get_segments()] == [[1, 3], [4, 8]]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["5", "50"]


def test_figure_4_has_a_gap_where_one_seed_diverged():
    place = {"dataset": "mnist", "method": "bpd", "width": 8, "active_share": 1}
    points = pd.DataFrame({**place, "max_depth": [5, 5, 10, 10], "error": [0.25, 0.75, 0.25, None]})
    (line,) = depth.truncation(study_of(points=points)).figure.axes[0].lines
    assert line.get_ydata() == pytest.approx([50, float("nan")], nan_ok=True)


def test_figure_5_takes_the_range_over_seeds_and_not_over_corruptions():
    place = {"dataset": "cifar10", "shift": "generated corruption", "level": 1, "method": "bpd", "ece": 0}
    scores = pd.DataFrame(
        {**place, "change": ["fog", "frost"] * 2, "seed": [0, 0, 1, 1], "ll": [0, -2, -1, -5]}
    )
    axes = shift.calibration(study_of(scores=scores)).figure.axes[0]
    assert axes.collections[0].get_segments()[0][:, 1].tolist() == [-3, -1]


def test_figure_7_counts_a_layer_that_a_seed_lacks_as_shut():
    place = {"stream": "rotated", "method": "bpd", "after": 1}
    accuracies = pd.DataFrame(
        {**place, "seed": [0, 1], "task": 1, "accuracy": 0.5, "validation_accuracy": 0.75}
    )
    layers = pd.DataFrame({**place, "seed": [0, 0, 1], "layer": [1, 2, 1], "pi": [1, 0.5, 1]})
    above, below = continual.tasks(study_of(accuracies=accuracies, layers=layers)).figure.axes
    assert [(bar.get_y(), bar.get_height()) for bar in below.patches] == [(0, 1), (1, 0.25)]
    assert (above.get_ylabel(), above.lines[0].get_ydata().tolist()) == ("validation accuracy, %", [75, 75])


def test_the_papers_set_up_is_drawn_by_its_gaussian_ll_in_the_methods_colours():
    place = {"dataset": "yacht", "split": [0, 0, 1, 1], "status": "ok", "ll": 0, "rmse": 1}
    scores = pd.DataFrame({**place, "method": ["bpd", "dropout"] * 2, "ll_gaussian": [-1, -2] * 2})
    axes = as_published.scores(study_of(scores=scores)).figure.axes[0]
    assert {(line.get_color(), line.get_xdata()[0]) for line in axes.lines} == {
        (PALETTE[0], -1),
        (PALETTE[1], -2),
    }


def test_the_posters_figures_stand_in_brackets():
    columns = ["confidence_standard", "confidence_mc", "accuracy_standard", "accuracy_mc"]
    summary = pd.DataFrame([[0.1, 0.2, 0.3, 0.4]], columns=columns).assign(corrupted=20)
    (row,) = mc_dropout.beside_the_poster(summary).values.tolist()
    assert row[1:] == ["20", "10.0 (91.12)", "20.0 (88.80)", "30.0 (93.21)", "40.0 (94.07)"]
