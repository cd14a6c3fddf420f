"""Suites of a user's own, and names that could mean two things."""

import numpy as np
import pandas as pd
import pytest

import benchmark
from benchmark.errors import InputError
from benchmark.options import RunOptions
from benchmark.runs.datasets import default_name, plan_data

ROWS = np.arange(84)
FRAME = pd.DataFrame(
    {"size": ROWS * 37 % 101 / 8, "zip": 10 + ROWS % 4, "price": ROWS * 1.5 + 0.25, "fold": ROWS % 7}
).assign(kind=np.where(ROWS % 3, "flat", "house"))
SUITE = """
[price]
dataset = "data/homes.csv"
target = "price"
types = { zip = "category", kind = "ignore" }
folds = "fold"

["Kind of home"]
dataset = "data/homes.csv"
target = "kind"
test = "data/later.csv"

[diabetes]
"""


@pytest.fixture
def suite(tmp_path, monkeypatch):
    """The file's path, from a working directory that is not its own."""
    (tmp_path / "study/data").mkdir(parents=True)
    FRAME.to_csv(tmp_path / "study/data/homes.csv", index=False)
    FRAME[:9].assign(size=ROWS[:9] + 0.01).to_csv(tmp_path / "study/data/later.csv", index=False)
    (tmp_path / "study/homes.toml").write_text(SUITE)
    monkeypatch.chdir(tmp_path)
    return tmp_path.joinpath("study/homes.toml").relative_to(tmp_path)


def planned(**options):
    plan = plan_data(RunOptions((), **options), 0)
    return {data.name: (data.checksum, plan.split_count(data)) for data in plan.datasets}


def test_each_entry_is_the_data_set_that_its_flags_would_give(suite):
    reading = benchmark.ReadOptions(types={"zip": "category", "kind": "ignore"})
    homes = "study/data/homes.csv"
    assert planned(suite=suite) == {
        "price": planned(dataset=homes, target="price", folds="fold", read_options=reading)["homes"],
        "Kind of home": planned(dataset=homes, target="kind", test="study/data/later.csv")["homes"],
        "diabetes": planned(dataset="diabetes")["diabetes"],
    }
    assert [count for _, count in planned(suite=suite).values()] == [7, 1, 5]
    assert [count for _, count in planned(suite=suite, splits=2).values()] == [2, 1, 2]
    assert default_name(RunOptions((), suite=suite)) == "homes-quick"


def test_from_python_a_suite_may_be_a_dict_with_frames():
    suite = {"a": {"dataset": FRAME, "target": "price"}, "b": {"dataset": FRAME, "target": "kind"}}
    alone = {name: planned(dataset=FRAME, target=entry["target"])["data"] for name, entry in suite.items()}
    assert planned(suite=suite) == alone and alone["a"] != alone["b"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_is_the_same_suite(suite, encoding):
    clean = planned(suite=suite)
    suite.write_text(SUITE, encoding, newline="\r\n")
    assert planned(suite=suite) == clean


def test_it_runs_from_the_command_line(suite, cli, no_report):
    smoke = ("--preset", "smoke", "--splits", 1, "--workers", 1)
    assert cli("run", "--method", "plain", "--suite", suite, *smoke).status == 0
    scores = pd.read_csv("results/runs/homes-smoke/scores.csv").set_index("dataset")
    assert scores["error"].notna().to_dict() == {"price": False, "Kind of home": True, "diabetes": False}


def test_predictions_from_elsewhere_are_scored_on_an_entry(suite, cli, no_report):
    test = FRAME[FRAME["fold"] == 0]
    lines = pd.DataFrame(
        {"dataset": "price", "split": 0, "index": test.index, "mean": test["price"] + 2, "std": 1}
    )
    lines.to_csv("lines.csv", index=False)
    assert cli("score", "lines.csv", "--name", "mine", "--suite", suite, "--out", "scored").status == 0
    assert pd.read_csv("scored/scores.csv")["rmse"].tolist() == [2]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is no suite: it is empty"),
        ("[a]\ndataset = data/homes.csv", "is no suite: .*line 2.*straight quotes"),
        ('[homes.csv]\ntarget = "price"', "a name with a space or a dot"),
        ("[cpu_act]", "The nearest built-in name is cpu-act"),
        ('[a]\ndataset = "Yatch"', "The nearest built-in name is yacht"),
        ('[a]\ndataset = "data/homes.csv"\ntask = "Regression"', 'Give "regression" or'),
        ('target = "price"\n[diabetes]', "'target' is no entry"),
        ('[[a]]\ndataset = "data/homes.csv"', "'a' is no entry"),
        ('[a]\nfile = "data/homes.csv"', "entry 'a': .*unknown field `file`. The keys are dataset, target"),
        ('[a]\ndataset = ["x.csv", "y.csv"]', "must name one file"),
        ('[a]\ndataset = ""', "must name one file"),
        ('[houses]\ntarget = "price"', "entry 'houses': It needs dataset"),
        ('[a]\ndataset = "homes.csv"', "'study/homes.csv' is neither a file"),
        ('[a]\ndataset = "data/homes.csv"', "entry 'a': .*--target.*a flag is a key"),
        ('[a]\ndataset = "data/homes.csv"\ntarget = "cost"', "entry 'a': .*'cost'"),
        ('[a]\ndataset = "data/homes.csv"\ntarget = "price"\ntest = "no.csv"', "Cannot open 'study/no.csv'"),
        ('[a]\ndataset = "data/homes.csv"\ndate-order = "ymd"', "choose dmy or mdy"),
        ('[boston]\ndataset = "diabetes"', r"call the entry \[diabetes\]"),
        ('[diabetes]\n[Diabetes]\ndataset = "data/homes.csv"\ntarget = "price"', "Two data sets are called"),
    ],
)
def test_a_mistake_is_named(suite, text, words):
    suite.write_text(text)
    with pytest.raises(InputError, match=words):
        planned(suite=suite)


def test_flags_for_a_file_do_not_go_beside_a_suite(suite):
    with pytest.raises(InputError, match="go into the suite"):
        planned(suite=suite, target="price")


def test_a_folder_of_images_is_never_taken_for_the_built_in_table_of_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "digits/one").mkdir(parents=True)
    (tmp_path / "digits/one/a.png").touch()
    with pytest.raises(InputError, match=r"give \./digits or demo:digits"):
        planned(dataset="digits")
    built_in = planned(dataset="demo:digits")
    assert built_in.items() < planned(suite="demo").items()
    (tmp_path / "digits/run.json").touch()  # as after `--out digits`
    assert planned(dataset="digits") == built_in
