"""The `run`, `status` and `report` commands, in this process."""

import json
import shutil
import warnings

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock

import benchmark
from analysis.distributions.predictive import from_arrays
from analysis.metrics import score
from benchmark.data import catalog
from benchmark.protocol import PROTOCOL
from benchmark.runs import estimate
from benchmark.store.folder import RunFolder
from tests.support import MFVI, ROOT, assert_same, outcome

SMOKE = ("--preset", "smoke", "--workers", 1)
DIABETES = ("--dataset", "diabetes", *SMOKE)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    scores = benchmark.run(["all", MFVI], suite="demo", preset="smoke", workers=1, out=folder, verbose=False)
    return folder, scores


def timeless(folder):
    return RunFolder(folder).scores().drop(columns="seconds")


@pytest.mark.slow
def test_every_method_beats_guessing_on_both_tasks(demo):
    _, scores = demo
    diabetes, digits = (scores[scores["dataset"] == name] for name in ("diabetes", "digits"))
    assert len(diabetes) == len(digits) == 9
    assert (scores["status"] == "ok").all()
    assert (diabetes["rmse"] < catalog.load("diabetes", PROTOCOL).targets.std()).all()
    assert (digits["error"] < 0.25).all()
    passes = diabetes.set_index("method")["passes"]
    assert passes[["bpd", "dun", "sdepth", "ensemble", "MFVI"]].tolist() == [16, 1, 1, 5, 16]


def test_the_files_of_a_run(demo):
    folder, scores = demo
    manifest = json.loads((folder / "run.json").read_text())
    assert (manifest["format"], manifest["settings"]) == (1, {"preset": "smoke", "seed": 0})
    assert len(pd.read_csv(folder / "scores.csv")) == 18
    assert "Mean-field VI" in (folder / "report.html").read_text()
    assert not (folder / "checkpoints").exists()
    for row in scores.itertuples():
        dataset = catalog.load(row.dataset, PROTOCOL)
        with np.load(folder / "predictions" / row.dataset / row.method / "0.npz") as arrays:
            np.testing.assert_array_equal(arrays["index"], dataset.splits[0].test)
            found = score(from_arrays(arrays), dataset.targets[arrays["index"]], resolution=row.resolution)
            assert found["ll"] == pytest.approx(row.ll)


def test_a_cell_does_not_depend_on_what_else_runs_and_new_cells_are_added(demo, cli, tmp_path, no_report):
    assert cli("run", "--method", "dun", *DIABETES, "--out", tmp_path).status == 0
    first = RunFolder(tmp_path).scores()
    added = cli("run", "--method", "dun", "bpd", *DIABETES, "--out", tmp_path)
    assert f"Cells to make in {tmp_path}: 1." in added.out
    pd.testing.assert_frame_equal(RunFolder(tmp_path).scores().tail(1).reset_index(drop=True), first)
    together = (
        timeless(demo[0]).query("dataset == 'diabetes' and method in ('bpd', 'dun')").reset_index(drop=True)
    )
    pd.testing.assert_frame_equal(timeless(tmp_path), together, check_exact=True)
    assert "All cells are already in" in cli("run", "--method", "bpd", *DIABETES, "--out", tmp_path).out


def test_a_pilot_of_one_split_grows_into_the_run_that_was_whole_from_the_start(cli, tmp_path, no_report):
    command = ("run", "--method", "bpd", "ensemble", *DIABETES, "--splits")
    lines = [
        line.split(":")[0]
        for line in cli(*command, 6, "--out", tmp_path / "whole").out.splitlines()
        if line.endswith(" ok")
    ]
    assert lines == [f"diabetes, {s}, {m}" for s in ("splits 0-4", "split 5") for m in ("bpd", "ensemble")]
    cli(*command, 1, "--out", tmp_path / "grown")
    assert "splits 1-4, bpd: 4 of 4 ok" in cli(*command, 6, "--out", tmp_path / "grown").out
    assert_same(tmp_path / "grown", outcome(tmp_path / "whole"))
    assert "All cells are already in" in cli(*command, 3, "--out", tmp_path / "grown").out


def test_a_dry_run_prints_the_plan_and_writes_nothing(cli, tmp_path):
    result = cli(
        "run", "--method", "bpd", "ensemble", "--suite", "demo", "--dry-run", "--out", tmp_path / "run"
    )
    assert result.status == 0
    assert "Cells: 20. Trials: 780. Search steps: 2,268,000." in result.out
    assert "Estimated time" in result.out
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--method bdp --suite demo", "Unknown method 'bdp'; choose from bpd"),
        ("--method bpd --suite ucl", "Unknown suite 'ucl'"),
        ("--method bpd --dataset bostn", "nor a built-in data set. The nearest built-in name is boston"),
        ("--method bpd", "--suite --dataset is required"),
        ("--method bpd --suite demo --preset fast", "Unknown preset 'fast'"),
        ("--method bpd --suite demo --tuner grid", "Unknown tuner 'grid'"),
        ("--method bpd --suite demo --tuner random --settings-from x", "leave out one of the two"),
        ("--method bpd --suite demo --train-images 500", "image sets only"),
        ("--method bpd --suite demo --splits 0", "at least 1, not 0"),
        ("--method bpd --suite demo --splits 21", "only 20"),
        ("--method bpd --suite demo --seed -1", "at least 0"),
        ("--method bpd --suite demo --workers 0", "number of workers"),
        ("--method bpd --suite demo --target y", "your own files only"),
        ("--method nothing.py:A --suite demo", "Cannot read the method file"),
        ("--method bpd --dataset yacht", "data.txt"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(refused, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.setenv("BENCHMARK_DATA", "")
    monkeypatch.setenv("BENCHMARK_CACHE", str(tmp_path / "cache"))
    assert cause in refused("run", *arguments.split(), "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_folder_with_other_settings_or_other_files_is_refused(demo, refused, tmp_path):
    folder, command = demo[0], ("run", "--method", "bpd", "--dataset", "diabetes", "--out")
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    assert "preset smoke, not quick" in refused(*command, folder)
    assert "seed 0, not 3" in refused(*command, folder, *SMOKE, "--seed", 3)
    with FileLock(folder / ".lock"):
        assert "Another run is writing" in refused(*command, folder, *SMOKE)
    assert all(path.read_bytes() == content for path, content in before.items() if path.name != ".lock")
    (tmp_path / "report.html").write_text("mine")
    assert "not a run" in refused(*command, tmp_path)
    assert "not a run" in refused(*command, tmp_path / "report.html")


def test_lost_scores_are_rebuilt_from_the_journals(demo, cli, refused, tmp_path, no_report):
    folder = shutil.copytree(demo[0], tmp_path / "run")
    command = ("run", "--method", "bpd", *DIABETES, "--out", folder)
    journal = (folder / "journals/diabetes/bpd/0.jsonl").read_bytes()
    (folder / "scores.csv").write_text("dataset,split\ndiabetes,zero\n")
    assert "scores.csv is damaged" in refused(*command)
    (folder / "scores.csv").unlink()
    assert "Cells: 0 ok, 0 failed, 18 to do." in cli("status", folder).out
    assert cli(*command).status == 0
    assert (folder / "journals/diabetes/bpd/0.jsonl").read_bytes() == journal
    assert timeless(folder).iloc[0].equals(timeless(demo[0]).query("method == 'bpd'").iloc[0])


def test_a_lost_checkpoint_restarts_its_bundle_with_the_same_scores(demo, cli, tmp_path, no_report):
    folder = shutil.copytree(demo[0], tmp_path / "run")
    (folder / "scores.csv").unlink()
    journal = folder / "journals/diabetes/bpd/0.jsonl"
    journal.write_text("".join(journal.read_text().splitlines(keepends=True)[:7]))
    kept, result = journal.read_text(), cli("run", "--method", "bpd", *DIABETES, "--out", folder)
    assert result.status == 0
    assert "kept as 0.jsonl.aside-1" in result.err
    assert journal.with_name("0.jsonl.aside-1").read_text() == kept
    assert timeless(folder).iloc[0].equals(timeless(demo[0]).query("method == 'bpd'").iloc[0])


@pytest.mark.slow
def test_runs_merge_only_if_their_settings_agree(cli, refused, tmp_path, no_report):
    a, b, out = (tmp_path / name for name in ("a", "b", "out"))
    for folder, method in ((a, "dun"), (b, "sdepth")):
        cli("run", "--method", method, *DIABETES, "--out", folder)
    older = ROOT / "tests" / "fixtures" / "format1" / "finished"
    assert "protocol 4, not 1" in refused("report", a, older, "--out", out)
    assert "has no scores" in refused("report", a, "--reference", "bpd", "--out", out)
    assert "has no run.json" in refused("report", tmp_path)
    assert not out.exists()
    assert cli("report", a, b, a, "--out", out, "--reference", "dun", "--hpbandster").status == 0
    page = (out / "report.html").read_text()
    assert "Stochastic depth" in page and "DUN" in page

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from hpbandster.core.result import logged_results_to_HBS_result
    result = logged_results_to_HBS_result(out / "hpbandster/diabetes/dun/0")
    best = min(run.loss for run in result.get_all_runs())
    assert (len(result.get_all_runs()), -best) == (8, RunFolder(a).scores()["validation_ll"][0])


def test_the_other_tuners_cost_what_they_say_and_do_not_mix(demo, cli, refused, tmp_path, no_report):
    rows = {"bohb": timeless(demo[0]).query("dataset == 'diabetes' and method == 'dropout'").iloc[0]}
    for tuner in ("random", "default"):
        assert (
            cli("run", "--method", "dropout", *DIABETES, "--tuner", tuner, "--out", tmp_path / tuner).status
            == 0
        )
        rows[tuner] = timeless(tmp_path / tuner).iloc[0]
    searched = {
        tuner: (row.trials, row.steps - row.final_steps * (1 + row.restarts)) for tuner, row in rows.items()
    }
    assert searched == {"bohb": (8, 300), "random": (4, 300), "default": (1, 90)}
    defaults = {"depth": 3, "rate": 0.05, "learning_rate": 0.01, "weight_decay": 0.1, "per_input_noise": 1}
    assert json.loads(rows["default"].config) == pytest.approx(defaults)
    assert "tuner random, not bohb" in refused(
        "run", "--method", "dun", *DIABETES, "--out", tmp_path / "random"
    )


def test_the_estimate_knows_that_one_group_of_cells_cannot_use_many_workers(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(estimate, "_step_cost", lambda cell: estimate._StepCost(0.0, 0.01, 100))

    def printed(workers, *methods):
        options = ["--dataset", "diabetes", "--workers", workers, "--dry-run", "--out", tmp_path]
        return cli("run", "--method", *methods, *options).out.partition("Estimated time: ")[2].split(" (")[0]

    assert printed(1, "bpd") == printed(8, "bpd") == printed(2, "bpd", "dun") == "45 min"
    assert printed(1, "bpd", "dun") == "1.5 h"


def test_a_run_from_a_later_format_is_refused(demo, refused, tmp_path):
    manifest = json.loads((demo[0] / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps(manifest | {"format": 99}))
    assert "upgrade depthbench" in refused("status", tmp_path)


def test_list_and_data(cli, refused):
    assert all(word in cli("list").out for word in ("sdepth", "protein", "standard"))
    assert "sklearn" in cli("data", "demo").out
    assert "Unknown data set" in refused("data", "iris")


@pytest.mark.skipif(not all(catalog.locate("yacht")), reason="BENCHMARK_DATA does not hold the UCI files")
@pytest.mark.slow
def test_real_data_gets_published_figures_beside_its_scores(cli, tmp_path):
    assert cli("run", "--method", "dropout", "--dataset", "yacht", *SMOKE, "--out", tmp_path).status == 0
    assert RunFolder(tmp_path).scores()["rmse"][0] < 5  # the target's standard deviation is 15
    assert "Gal" in (tmp_path / "tables" / "published-ll.md").read_text()


class TestUsersMethods:
    SOURCE = (ROOT / "docs" / "examples" / "mfvi.py").read_text()
    LOSS = "        return self.likelihood.nll(self(x), y).mean()"
    PREDICTION = "self.likelihood.predictive(torch.stack([self(x) for _ in range(draws)]))"

    def write(self, folder, old="", new=""):
        assert old in self.SOURCE
        (folder / "mine.py").write_text(self.SOURCE.replace(old, new))
        return f"{folder / 'mine.py'}:MFVI"

    def test_the_example_is_short_and_keeps_the_contract(self, cli):
        assert len(self.SOURCE.splitlines()) < 80
        assert cli("check", MFVI).status == 0

    @pytest.mark.parametrize(
        ("old", "new", "explanation"),
        [
            (
                PREDICTION,
                "self.likelihood.predictive(self(x)[:, None])",
                "must have shape (components, rows)",
            ),
            (PREDICTION, "self(x)", "a dict of mean and std"),
            (PREDICTION, "{k: 2 * v for k, v in " + PREDICTION + ".items()}", "sum to one"),
            ("linear(0, x)", "linear(0, x - x.mean(0))", "changed with the other rows"),
            (".mean() + self.kl()", " + self.kl()", "must return a scalar"),
            (
                "return self.likelihood.nll",
                "return -self.likelihood.nll",
                "150 steps took the score",
            ),
            ('"prior_std", (0.01', '"learning_rate", (0.01', "must leave out learning_rate"),
            (
                "torch.randn_like(self.mean)",
                "torch.tensor(__import__('random').random())",
                "two predictions from one seed differ",
            ),
            ("torch.randn_like(self.mean)", "torch.randn_like(self.mean) * self.training", "all draws"),
            (
                "return space",
                "return ConfigurationSpace({'layer': [nn.ReLU, nn.Tanh]})",
                "a journal cannot hold",
            ),
            ("math.log(self.prior_std)", "math.log(0)", "Traceback"),
        ],
        ids=["shape", "type", "sum", "mates", "loss", "sign", "space", "seed", "equal", "object", "error"],
    )
    def test_check_explains_what_is_wrong(self, cli, tmp_path, old, new, explanation):
        result = cli("check", self.write(tmp_path, old, new))
        assert result.status == 1
        assert explanation in result.out

    def test_a_missing_class_or_part_is_bad_input(self, refused, tmp_path):
        assert "it defines MFVI" in refused("check", self.write(tmp_path) + "2")
        assert "lacks predict" in refused("check", self.write(tmp_path, "def predict", "def guess"))
        assert "Two methods are called" in refused("run", "--method", MFVI, self.write(tmp_path), *DIABETES)

    @pytest.mark.slow
    def test_a_code_error_stops_that_method_with_the_users_traceback(self, cli, tmp_path):
        method = self.write(tmp_path, self.LOSS, "        len(3)\n" + self.LOSS)
        result = cli("run", "--method", method, "dun", "--suite", "demo", *SMOKE, "--out", tmp_path / "run")
        assert result.status == 1
        assert result.err.count("Traceback") == 1
        assert "mine.py" in result.err and "len(3)" in result.err and "trainer.py" not in result.err
        scores = RunFolder(tmp_path / "run").scores()
        assert scores.groupby("method")["status"].agg(set).to_dict() == {"MFVI": {"failed"}, "dun": {"ok"}}
        assert "raised TypeError" in (tmp_path / "run" / "report.html").read_text()

    def test_divergence_in_every_trial_is_a_failed_cell_and_no_code_error(self, cli, tmp_path, no_report):
        diverging = "        torch.distributions.Normal(self(x), 1)\n" + self.LOSS + " * float('nan')"
        result = cli(
            "run",
            "--method",
            self.write(tmp_path, self.LOSS, diverging),
            *DIABETES,
            "--out",
            tmp_path / "run",
        )
        (row,) = RunFolder(tmp_path / "run").scores().itertuples()
        assert (result.status, result.err) == (1, "")
        assert (row.status, row.reason, row.failed_trials) == ("failed", "All 8 trials diverged.", 8)
        assert np.isnan(row.ll)

    def test_an_edit_makes_only_its_own_cells_stale_and_keeps_them_aside(self, cli, tmp_path, no_report):
        folder = RunFolder(tmp_path / "run")
        command = ("run", "--method", self.write(tmp_path), "dun", *DIABETES, "--out", folder.path)
        cli(*command)
        before = folder.scores().set_index("method")
        self.write(tmp_path, "-6.0", "-4.0")
        assert "MFVI has been edited" in cli(*command).out
        after, aside = folder.scores().set_index("method"), RunFolder(folder.path / "stale" / "MFVI-1")
        assert after.loc["dun"].equals(before.loc["dun"])
        assert after.loc["MFVI", "ll"] != before.loc["MFVI", "ll"] == aside.scores()["ll"][0]
        assert aside.prediction("diabetes", "MFVI", 0) is not None

    def test_a_class_may_have_a_newer_built_in_methods_name_and_gains_the_mixture(
        self, cli, tmp_path, no_report
    ):
        (tmp_path / "mine.py").write_text(self.SOURCE.replace("class MFVI", "class Plain"))
        options = ("--tuner", "default", "--out", tmp_path / "run")
        assert cli("run", "--method", f"{tmp_path / 'mine.py'}:Plain", *DIABETES, *options).status == 0
        with np.load(tmp_path / "run/predictions/diabetes/Plain/0.npz") as stored:
            shapes = {key: stored[key].shape for key in ("weights", "mean", "std", "shares")}
        assert shapes == {"weights": (16,), "mean": (16, 44), "std": (16, 44), "shares": (16, 44, 5)}

    def test_the_documented_variant_of_bpd_runs_in_cohorts(self, cli, tmp_path, no_report):
        (tmp_path / "full.py").write_text(
            (ROOT / "docs" / "methods.md").read_text().split("```")[1].removeprefix("python")
        )
        assert (
            cli(
                "run", "--method", f"{tmp_path / 'full.py'}:FullKL", *DIABETES, "--out", tmp_path / "run"
            ).status
            == 0
        )
        (row,) = RunFolder(tmp_path / "run").scores().itertuples()
        assert row.method == "FullKL"
        assert row.depth > row.prior_depth  # that KL brings layers to life
