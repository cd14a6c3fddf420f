"""What trains nothing imports no library that is slow to import, unless it needs it."""

import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest

import benchmark
from benchmark.options import RunOptions
from benchmark.runs.finished import finished_scores
from benchmark.store.folder import RunFolder
from tests.support import environment

HEAVY = ("torch", "numba", "ray", "ConfigSpace", "sklearn", "scipy.stats", "matplotlib")
RUN = {"dataset": "table.csv", "target": "y", "preset": "smoke", "workers": 1, "out": "run"}
FLAGS = [word for name, value in RUN.items() for word in (f"--{name}", str(value))]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("light"))
        pd.DataFrame(
            {"x": [i * 7 % 13 + i / 2 for i in range(60)], "y": [i * i % 17 + i for i in range(60)]}
        ).to_csv("table.csv", index=False)
        benchmark.run(["dun", "plain"], seed=[0, 1], verbose=False, **RUN)
        (rows,) = benchmark.splits("table.csv", target="y", preset="smoke")
        lines = {"dataset": "table", "split": 0, "index": rows.test, "mean": 30, "std": 20}
        pd.DataFrame(lines).to_csv("predictions.csv", index=False)
    return folder


def heavy_imports(folder, *steps):
    """Run commands and Python in turn in one new process, and give what has been imported after each."""
    code = f"""
import contextlib, json, sys, benchmark
from benchmark.cli.main import dispatch
for step in {steps!r}:
    with contextlib.suppress(SystemExit):
        assert not (exec(step) if isinstance(step, str) else dispatch(step))
    print(json.dumps([name for name in {HEAVY} if name in sys.modules]), file=sys.stderr)
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, env=environment(), capture_output=True)
    assert done.returncode == 0, done.stderr
    return list(map(json.loads, done.stderr.splitlines()))


def test_what_only_looks_imports_none_of_them(folder):
    steps = (
        ["--help"],
        ["list"],
        ["data"],
        ["status", "run"],
        "benchmark.load_run('run').scores",
        "benchmark.splits('table.csv', target='y')",
        ["run", "--method", "dun", "plain", "--seed", "0", "1", *FLAGS],
    )
    assert heavy_imports(folder, *steps) == [[]] * len(steps)


@pytest.mark.slow
def test_a_report_and_scores_made_elsewhere_need_no_torch(folder):
    score = ["score", "predictions.csv", "--name", "mine", *FLAGS[:6], "--out", "scored"]
    assert not set(HEAVY[:5]) & set(heavy_imports(folder, ["report", "run", "--out", "page"], score)[-1])


@pytest.mark.parametrize(
    "change",
    [
        {"method": ["dun", "ibp"]},
        {"method": "all"},
        {"method": type("plain", (benchmark.built_in("plain"),), {})},
        {"seed": [0, 2]},
        {"tuner": ["bohb", "random"]},
        {"splits": 2},
        {"splits": [(range(50), range(50, 60))]},
        {"preset": "smoke with width 8"},
        {"target": "x"},
        {"time": "x"},
        {"read_options": benchmark.ReadOptions(types={"x": "category"})},
        {"settings_from": "run"},
        {"bf16": True},
        {"dry_run": True},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_run_with_any_other_option_is_not_taken_for_finished(change, folder, monkeypatch):
    monkeypatch.chdir(folder)
    asked, run = {"method": ["dun", "plain"], "seed": [0, 1], **RUN}, RunFolder(folder / "run")
    assert len(finished_scores(RunOptions(**asked), run)) == 4
    assert finished_scores(RunOptions(**asked | change), run) is None


def test_a_row_that_comes_twice_does_not_stand_in_for_a_missing_one(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(copy := shutil.copytree(folder, tmp_path / "copy"))
    pd.read_csv("run/scores.csv").iloc[[0, 1, 2, 2]].to_csv("run/scores.csv", index=False)
    assert finished_scores(RunOptions(["dun", "plain"], seed=[0, 1], **RUN), RunFolder(copy / "run")) is None


def test_a_finished_run_answers_as_its_plan_would(folder, tmp_path, monkeypatch, no_report):
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "copy"))
    quick = benchmark.run(["plain", "dun"], seed=[1, 0], **RUN)
    with monkeypatch.context() as patch:
        patch.setattr("benchmark.api.finished_scores", lambda *_: None)
        pd.testing.assert_frame_equal(quick, benchmark.run(["plain", "dun"], seed=[1, 0], **RUN))
    assert benchmark.run("dun", splits=2, **RUN)["split"].tolist() == [0, 1]
    with pytest.raises(ValueError, match="preset smoke, not quick"):
        benchmark.run("dun", **RUN | {"preset": "quick", "splits": 1})
    pd.read_csv("table.csv").iloc[1:].to_csv("table.csv", index=False)
    with pytest.raises(ValueError, match="other data"):
        benchmark.run("dun", **RUN)
