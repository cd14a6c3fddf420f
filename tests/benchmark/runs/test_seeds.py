"""Several seeds in one run, and runs that differ only in their seed."""

import numpy as np
import pandas as pd
import pytest

import benchmark
from analysis.report.cautions import gaps
from analysis.results import Results
from analysis.statistics.seeds import spreads
from benchmark.errors import InputError
from benchmark.reports.merging import read_results
from benchmark.reports.view import View
from benchmark.store.folder import RunFolder
from tests.analysis.synthetic import dataset, method

SMOKE = {"preset": "smoke", "workers": 1, "verbose": False, "splits": 2}
pytestmark = pytest.mark.usefixtures("no_report")


def own():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=["a", "b", "y"])
    return {"dataset": ["diabetes", frame], "target": "y"}


def merged(*paths):
    return read_results([RunFolder(path) for path in paths], View())


def test_a_run_of_three_seeds_equals_three_runs_of_one(tmp_path):
    together = benchmark.run("dun", seed=[0, 1, 2], out=tmp_path / "all", **own(), **SMOKE)
    apart = [benchmark.run("dun", seed=s, out=tmp_path / str(s), **own(), **SMOKE) for s in range(3)]
    expected = pd.concat(apart, ignore_index=True).drop(columns="seconds")
    pd.testing.assert_frame_equal(together.drop(columns="seconds"), expected, check_exact=True)
    assert together["ll"].nunique() == 12
    pd.testing.assert_frame_equal(
        benchmark.load_run(tmp_path / "all").predictions("data", "dun", 1, seed=2),
        benchmark.load_run(tmp_path / "2").predictions("data", "dun", 1),
    )
    for results in (merged(tmp_path / "all"), merged(*(tmp_path / str(s) for s in range(3)))):
        means = together.groupby(["dataset", "split"])["ll"].mean()
        assert results.scores["ll"].tolist() == pytest.approx(means.tolist())
        assert len(results.predictions("diabetes", "dun", 0)) == 3
        assert results.settings["seed"] == "0, 1, 2"


def test_a_seed_is_added_by_naming_it_beside_the_runs_own(tmp_path):
    first = benchmark.run("dun", dataset="diabetes", seed=4, out=tmp_path, **SMOKE)
    first.drop(columns=["seed", "tuner"]).to_csv(tmp_path / "scores.csv", index=False)  # as format 1 had it
    with pytest.raises(InputError, match="seed 4, not 1"):
        benchmark.run("dun", dataset="diabetes", seed=1, out=tmp_path, **SMOKE)
    both = benchmark.run("dun", dataset="diabetes", seed=[1, 4], out=tmp_path, **SMOKE)
    assert both["seed"].tolist() == [1, 1, 4, 4]
    assert both["seconds"].tolist()[2:] == first["seconds"].tolist()


def test_winners_do_not_cross_to_a_seed_that_draws_other_splits(tmp_path):
    searched = benchmark.run("dun", seed=[0, 1], out=tmp_path / "a", **own(), **SMOKE)
    again = benchmark.run(
        "dun", seed=[0, 1], settings_from=tmp_path / "a", out=tmp_path / "b", **own(), **SMOKE
    )
    assert again["config"].tolist() == searched["config"].tolist()
    with pytest.raises(InputError, match="other data, target or splitting for data"):
        benchmark.run("dun", seed=2, settings_from=tmp_path / "a", out=tmp_path / "c", **own(), **SMOKE)


def test_only_paired_seeds_are_shown_and_the_winners_of_two_seeds_are_one_tuner(tmp_path):
    for name, seed in (("dun", 0), ("dun", 1), ("plain", 0)):
        benchmark.run(name, seed=seed, out=tmp_path / f"{name}{seed}", **own(), **SMOKE)
    results = merged(*tmp_path.iterdir())
    assert [len(results.predictions(name, "dun", 0)) for name in ("data", "diabetes")] == [1, 2]
    assert "fewer than 2 seeds" in " ".join(gaps(results))
    with pytest.raises(InputError, match="no seed in common"):
        read_results([RunFolder(tmp_path / name) for name in ("dun1", "plain0")], View(datasets=("data",)))
    for seed in (0, 1):
        benchmark.run(
            "dun",
            dataset="diabetes",
            seed=seed,
            settings_from=tmp_path / f"dun{seed}",
            out=tmp_path / f"w{seed}",
            **SMOKE,
        )
    results = merged(tmp_path / "w0", tmp_path / "w1")
    assert (list(results.titles), len(results.cells), len(results.scores)) == (["dun"], 4, 2)


def results_of(rows, seeded):
    scores = pd.DataFrame(rows, columns=["method", "split", "seed", "status", "ll"]).assign(dataset="x")
    info = dataset("x")
    return Results(
        scores,
        pd.DataFrame(),
        (method("a"), method("b")),
        (type(info)(**vars(info) | {"seeded": seeded}),),
        {},
    )


@pytest.mark.parametrize(("seeded", "mean"), [(False, 2.0), (True, 1.0)])
def test_a_seed_with_its_own_test_rows_counts_only_where_all_methods_have_it(seeded, mean):
    results = results_of([("a", 0, 0, "ok", 1.0), ("a", 0, 1, "ok", 3.0), ("b", 0, 0, "ok", 5.0)], seeded)
    assert results.scores["ll"].tolist() == [mean, 5.0]


def test_a_split_fails_with_any_of_its_seeds_and_the_spread_is_pooled():
    rows = [
        ("a", 0, 0, "ok", 1.0),
        ("a", 0, 1, "ok", 3.0),
        ("b", 0, 0, "ok", 5.0),
        ("b", 0, 1, "failed", None),
    ]
    results = results_of(rows + [("a", 1, seed, "ok", 10.0 * seed) for seed in range(3)], seeded=False)
    assert results.ok["method"].tolist() == ["a", "a"]
    assert spreads(results.ok_cells, "ll").loc["x", "a"].tolist() == pytest.approx(
        [((2 + 200) / 3) ** 0.5, 3]
    )
