"""Machines, files and habits unlike the usual ones."""

import platform
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import benchmark
from benchmark.models.saving import load_model, save_model
from tests.support import ROOT, shell

PLAIN = ("--method", "plain", "--preset", "smoke", "--workers", 1)
STORED = ROOT / "tests" / "fixtures" / "format1" / "methods"


@pytest.fixture
def table():
    x = np.random.default_rng(0).normal(size=(60, 2)).round(3)
    return pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": x.sum(axis=1)})


@pytest.mark.slow
def test_a_run_needs_no_compiler(tmp_path):
    result = shell("run", *PLAIN, "--dataset", "diabetes", "--out", tmp_path, PATH="", CC="false")
    assert result.returncode == 0, result.stderr
    assert "PyTorch" not in result.stdout and (tmp_path / "scores.csv").exists()


def test_windows_is_told_at_once_to_use_wsl(refused, monkeypatch, tmp_path):
    monkeypatch.setattr(platform, "system", lambda: "Windows")
    assert "WSL" in refused("run", *PLAIN, "--workers", 2, "--dataset", "diabetes", "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.usefixtures("no_report")
def test_a_file_may_have_a_long_name_with_spaces(cli, table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table.to_csv(name := "a b " * 40 + "c.csv", index=False)
    result = cli("run", *PLAIN, "--dataset", name, "--target", "y")
    assert result.status == 0, result.err
    assert len(list(tmp_path.glob("results/runs/*/predictions/*/plain/0.npz"))) == 1


def test_a_sheet_needs_a_workbook_among_the_files(cli, refused, table, tmp_path):
    table.to_csv(text := tmp_path / "text.csv", index=False)
    table.to_excel(book := tmp_path / "book.xlsx", sheet_name="S", index=False)
    run = (
        "run",
        *PLAIN,
        "--target",
        "y",
        "--sheet",
        "S",
        "--dry-run",
        "--out",
        tmp_path / "run",
        "--dataset",
        text,
    )
    assert "--sheet" in refused(*run)
    assert "--sheet" in refused(
        "predict", STORED / "bal", text, "--sheet", "S", "--out", tmp_path / "out.csv"
    )
    assert cli(*run, book).status == 0


def test_a_repeated_run_keeps_a_report_until_it_has_new_scores(tmp_path):
    def report_after(*methods):
        benchmark.run(methods, dataset="diabetes", preset="smoke", workers=1, out=tmp_path, verbose=False)
        return (tmp_path / "report.html").read_text()

    report_after("plain")
    (tmp_path / "report.html").write_text("merged with others")
    assert report_after("plain") == "merged with others"
    assert "depthbench report" in report_after("plain", "sdepth")


def test_saves_to_one_folder_at_once_leave_one_whole_model(tmp_path):
    models = [load_model(STORED / name) for name in ("bal", "bpd")]
    for attempt in range(15):
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(save_model, models, [tmp_path / str(attempt)] * 2))
        assert load_model(tmp_path / str(attempt)).files in [model.files for model in models]


def test_a_study_without_its_pieces_is_done(cli):
    out = cli("status", ROOT / "results" / "synthetic").out
    assert "done" in out
    assert "to do" not in out


@pytest.mark.parametrize(
    ("lacking", "remedy"), [("PYTHON=false", "PYTHON="), ("CC=no-such-cc", "build-essential")]
)
def test_make_names_what_is_missing_before_it_installs(tmp_path, lacking, remedy):
    for name in ("pyproject.toml", "constraints.txt"):
        (tmp_path / name).touch()
    command = ["make", "--file", ROOT / "Makefile", f"PYTHON={sys.executable}", lacking, "setup"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert remedy in result.stderr
    assert not (tmp_path / ".venv").exists()


DEVICE_METHOD = """
import torch
from ConfigSpace import ConfigurationSpace
from benchmark import Likelihood

class Noisy(torch.nn.Module):
    supported_tasks = ("regression",)
    search_space = staticmethod(lambda max_depth: ConfigurationSpace())

    def __init__(self, problem, config):
        super().__init__()
        self.layer = torch.nn.Linear(problem.input_shape[0], problem.outputs)
        self.likelihood, self.ones = Likelihood(problem, config), torch.ones(problem.input_shape[0])

    def loss(self, x, y):
        return self.likelihood.nll(self.layer(x + 0.01 * {training}), y).mean()

    def predict(self, x, draws):
        return self.likelihood.predictive(torch.stack([self.layer(x + 0.01 * {predicting}) for _ in range(draws)]))
"""
RIGHT, BARE = "torch.randn(x.shape[1], device=x.device)", "torch.randn(x.shape[1])"


@pytest.mark.parametrize(
    ("training", "predicting", "line"),
    [
        (RIGHT, f"{BARE}.type_as(x)", None),
        (BARE, RIGHT, "in loss"),
        (RIGHT, BARE, "self.likelihood.predictive"),
        ("self.ones", RIGHT, "in loss"),
        ("x.numpy().std()", RIGHT, "NumPy"),
    ],
)
def test_check_finds_a_tensor_on_the_wrong_device_without_a_gpu(cli, tmp_path, training, predicting, line):
    (tmp_path / "noisy.py").write_text(DEVICE_METHOD.format(training=training, predicting=predicting))
    result = cli("check", f"{tmp_path / 'noisy.py'}:Noisy")
    assert result.status == bool(line), result.out
    assert f"{'FAILED' if line else 'ok':8}regression: on a GPU" in result.out
    assert (line or "keeps the contract") in result.out


def test_the_estimate_of_the_disk_is_near_what_a_run_writes(cli, tmp_path, no_report):
    run = (
        "run",
        "--method",
        "dropout",
        "--dataset",
        "digits",
        "--preset",
        "smoke",
        "--splits",
        10,
        "--workers",
        1,
    )
    (megabytes,) = re.findall(r"Estimated disk: (\d+) MB", cli(*run, "--out", tmp_path).out)
    written = sum(path.stat().st_size for path in tmp_path.rglob("*.*"))
    assert int(megabytes) == pytest.approx(written / 1e6, abs=0.6)


@pytest.mark.parametrize(
    ("name", "little", "said"),
    [
        ("benchmark.runs.estimate.total_memory", 10**8, "of memory, and there is 100 MB"),
        ("shutil.disk_usage", SimpleNamespace(free=100), "of free disk at"),
    ],
)
def test_a_run_that_cannot_fit_is_refused_before_it_writes(
    refused, monkeypatch, tmp_path, name, little, said
):
    monkeypatch.setattr(name, lambda *_: little)
    assert said in refused("run", *PLAIN, "--dataset", "diabetes", "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_full_temporary_disk_is_named(refused, monkeypatch, tmp_path):
    real = shutil.disk_usage
    monkeypatch.setattr(
        "shutil.disk_usage", lambda p: SimpleNamespace(free=0) if "ray-" in str(p) else real(p)
    )
    assert "TMPDIR" in refused("run", *PLAIN, "--workers", 2, "--dataset", "diabetes", "--out", tmp_path)


def test_results_are_not_put_where_a_ray_job_would_lose_them(refused, tmp_path):
    out = tmp_path / "runtime_resources" / "working_dir_files" / "_ray_pkg_0" / "run"
    assert "Ray deletes" in refused("run", *PLAIN, "--dataset", "diabetes", "--out", out)
    with pytest.raises(ValueError, match="Ray deletes"):
        save_model(load_model(STORED / "bal"), out)


@pytest.mark.parametrize("end", ["", "\n", "\n\n \n"])
@pytest.mark.parametrize(("limit", "status"), [(59, 2), (60, 0)])
def test_one_row_too_many_is_refused_before_any_is_parsed(
    cli, table, tmp_path, monkeypatch, end, limit, status
):
    (tmp_path / "rows.csv").write_text(table.to_csv(index=False).rstrip() + end)
    monkeypatch.setattr("benchmark.reading.limits.MAX_ROWS", limit)
    if status:
        monkeypatch.setattr("benchmark.reading.delimited._Reader.chunks", None)
    options = ("--dataset", tmp_path / "rows.csv", "--target", "y", "--out", tmp_path / "run", "--dry-run")
    assert cli("run", *PLAIN, *options).status == status


@pytest.mark.parametrize(
    ("noise", "word"),
    [
        ("torch.zeros(1).index_put((torch.tensor([0]),), x[0, :1].cpu()).item()", "ok"),
        ("torch.as_tensor(x, device='cpu').numpy().std()", "ok"),
        ("(torch.zeros(2, x.shape[1]).__setitem__(0, x[0]) or 1)", "ok"),
        ("torch.ones(3)[x[0, :3].argmax()]", "ok"),
        (f"{BARE}.to('cuda' if torch.cuda.is_available() else 'cpu')", "unsure"),
        ("torch.jit.CompilationUnit('def f(x): return x.tanh()\\n').f(x)", "unsure"),
    ],
)
def test_check_does_not_blame_what_a_gpu_would_allow(cli, tmp_path, noise, word):
    (tmp_path / "noisy.py").write_text(DEVICE_METHOD.format(training=noise, predicting=RIGHT))
    result = cli("check", f"{tmp_path / 'noisy.py'}:Noisy")
    assert result.status == 0, result.out
    assert f"{word:8}regression: on a GPU" in result.out
