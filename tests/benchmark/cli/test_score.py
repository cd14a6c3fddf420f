"""`score`, `splits` and `load_run`."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import benchmark
from tests.support import ROOT

SMOKE = ("--preset", "smoke")
pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture(scope="module")
def rows():
    return benchmark.splits("diabetes", preset="smoke", splits=1)[0]


@pytest.fixture
def lines(rows):
    mean = 150 + np.arange(len(rows.test)) / 4
    return pd.DataFrame({"dataset": "diabetes", "split": 0, "index": rows.test, "mean": mean, "std": 70.5})


@pytest.fixture
def command(tmp_path):
    def make(lines, name="Mine", **saving):
        lines.to_csv(tmp_path / "p.csv", **{"index": False} | saving)
        return "score", tmp_path / "p.csv", "--name", name, "--out", tmp_path / "run", *SMOKE

    return make


@pytest.mark.parametrize(
    "saving",
    [{}, {"index": True}, {"sep": ";", "decimal": ","}, {"encoding": "utf-16", "sep": "\t"}],
    ids=str,
)
def test_the_score_is_that_of_the_rows_in_any_order(cli, command, lines, rows, tmp_path, saving):
    assert cli(*command(lines[::-1].rename(columns=str.title), **saving)).status == 0
    expected = stats.norm.logpdf(rows.y[rows.test], lines["mean"], 70.5).mean()
    assert benchmark.load_run(tmp_path / "run").scores["ll"].item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda f: f[1:], "row {first} is missing"),
        (lambda f: pd.concat([f, f[:1]]), "row {first} is repeated"),
        (lambda f: f.replace({"index": {f["index"][0]: 9999}}), "row 9999 is not a test row"),
        (lambda f: f.assign(split=1), "is not a test row"),
        (lambda f: f.assign(split=5000), "its splits are 0 to"),
        (lambda f: f.assign(split=0.5), "line 2, column 'split': it needs a whole number"),
        (lambda f: f.assign(std=f["std"].mask(f.index == 3)), "line 5, column 'std': it needs a number"),
        (
            lambda f: f.assign(std=f["std"].mask(f.index == 0, -1)),
            "row {first} has a std that is not positive",
        ),
        (lambda f: f.rename(columns={"std": "variance"}), "exactly one form"),
        (lambda f: f.assign(sample=1), "exactly one form"),
        (lambda f: f.assign(dataset="diabetis"), "'diabetis', which is not built in"),
        (lambda f: f.assign(component=0, weight=0.5), "do not sum to 1"),
        (lambda f: f.assign(component=0), "no column 'weight'"),
        (lambda f: f.drop(columns=["mean", "std"]).assign(p_a=1.0), "needs a form for numbers"),
    ],
)
def test_a_fault_is_named_and_nothing_is_written(refused, command, lines, tmp_path, change, words):
    assert words.format(first=lines["index"][0]) in refused(*command(change(lines)))
    assert not (tmp_path / "run").exists()


def test_other_predictions_set_the_earlier_ones_aside(cli, command, lines, tmp_path):
    for each in (lines, lines):
        cli(*command(each))
    assert not (tmp_path / "run/stale").exists()
    assert "had other predictions" in cli(*command(lines.assign(std=9))).out
    old, new = (benchmark.load_run(tmp_path / path) for path in ("run/stale/Mine-1", "run"))
    assert [set(run.predictions("diabetes", "Mine", 0)["std"]) for run in (old, new)] == [{70.5}, {9}]


def test_a_corrected_cell_alone_is_replaced(cli, command, lines, tmp_path):
    (_, second) = benchmark.splits("diabetes", splits=2)
    other = lines.assign(split=1, index=second.test)
    cli(*command(pd.concat([lines, other])))
    before = benchmark.load_run(tmp_path / "run").scores
    assert "other predictions in 1 cell," in cli(*command(other.assign(std=9))).out
    old, new = (benchmark.load_run(tmp_path / path) for path in ("run/stale/Mine-1", "run"))
    assert old.scores["ll"].tolist() == [before["ll"][1]]
    assert (new.scores["ll"] == before["ll"]).tolist() == [True, False]
    assert [set(new.predictions("diabetes", "Mine", split)["std"]) for split in (0, 1)] == [{70.5}, {9}]


def test_a_built_in_name_is_refused(refused, command, lines):
    assert "built-in method" in refused(*command(lines, "BPD"))


@pytest.mark.parametrize(
    ("dataset", "method"), [("diabetes", "bpd"), ("diabetes", "dun"), ("digits", "dropout")]
)
def test_stored_predictions_give_their_scores_again(cli, tmp_path, dataset, method):
    benchmark.run(method, dataset=dataset, preset="smoke", workers=1, out=tmp_path, verbose=False)
    run = benchmark.load_run(tmp_path)
    assert len(run.trials) == run.scores["trials"].sum()
    run.predictions(dataset, method, 0, whole=True).to_parquet(tmp_path / "p.parquet")
    assert cli("score", tmp_path / "p.parquet", "--name", "Again", "--out", tmp_path, *SMOKE).status == 0
    scores = benchmark.load_run(tmp_path).scores.query("split == 0").set_index("method")
    metrics = ["ll", "rmse", "crps", "ll_gaussian", "coverage95", "width95", "error", "brier", "ece"]
    np.testing.assert_allclose(scores.loc[["Again"], metrics], scores.loc[[method], metrics], rtol=1e-5)


def test_a_users_own_classes_are_scored_by_their_labels(cli, command, tmp_path):
    table = pd.DataFrame({"x": np.arange(60) % 7 * 1.5, "y": ["no", "Yes", "Yes"] * 20})
    table.to_csv(own := tmp_path / "own.csv", index=False)
    rows = benchmark.splits(own, target="y", preset="smoke")[0]
    lines = pd.DataFrame({"dataset": "own", "split": 0, "index": rows.test, "p_yes": 0.75, "p_no": 0.25})
    assert cli(*command(lines), "--dataset", own, "--target", "y").status == 0
    expected = np.log(np.where(table["y"][rows.test] == "Yes", 0.75, 0.25)).mean()
    assert benchmark.load_run(tmp_path / "run").scores["ll"].item() == pytest.approx(expected)


@pytest.mark.slow
def test_the_documented_example_is_marked_in_a_report(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _, section = (ROOT / "docs/adding-a-method.md").read_text().split("## Predictions made elsewhere")
    _, code, _, line, *_ = section.split("```")
    exec(code.removeprefix("python"), {})
    assert cli(*line.split()[4:]).status == 0
    benchmark.run("plain", dataset="diabetes", tuner="bohb", splits=1, workers=1, out="plain", verbose=False)
    assert "Ridge (not tuned here)" in benchmark.report(["ridge", "plain"], out="both").read_text()
