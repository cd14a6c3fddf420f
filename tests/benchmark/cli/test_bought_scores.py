"""Files for `score` that try to win without knowing anything. Their target is a grade, as wine's is."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import benchmark

GRADES = np.arange(3.0, 9)
pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    random, path = np.random.default_rng(0), tmp_path_factory.mktemp("grades") / "grades.csv"
    x = random.normal(5.6, 0.5, 1000)
    pd.DataFrame({"x": x, "y": random.normal(x, 0.6).round().clip(3, 8)}).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def rows(table):
    return benchmark.splits(table, target="y", task="regression", preset="smoke")[0]


@pytest.fixture
def command(table, rows, tmp_path):
    def make(**parts):
        """Every row gets the same parts."""
        lines = pd.DataFrame({"dataset": "grades", "split": 0, "index": rows.test})
        lines.merge(pd.DataFrame(parts), how="cross").to_csv(tmp_path / "p.csv", index=False)
        own = ("--dataset", table, "--target", "y", "--task", "regression", "--preset", "smoke")
        return "score", tmp_path / "p.csv", "--name", "Mine", "--out", tmp_path / "run", *own

    return make


@pytest.fixture
def scored(cli, command, tmp_path):
    def run(**parts):
        assert cli(*command(**parts)).status == 0
        return benchmark.load_run(tmp_path / "run").scores.iloc[0]

    return run


def least_crps(y):
    """That of the test targets' own distribution, which nothing that ignores the inputs can beat."""
    return np.abs(y[:, None] - y).mean() / 2


@pytest.mark.parametrize("width", [1e-6, 1e-30])
@pytest.mark.parametrize(
    ("centre", "scale", "more"),
    [
        ("mean", "std", {}),
        ("loc", "scale", {"df": 3}),
        ("loc", "laplace_scale", {}),
        ("loc", "gumbel_scale", {}),
    ],
)
def test_a_spike_on_each_grade_scores_the_probability_of_the_grade(scored, rows, centre, scale, more, width):
    shares = stats.norm.pdf(GRADES, 5.6, 0.8) / stats.norm.pdf(GRADES, 5.6, 0.8).sum()
    found = scored(component=range(6), weight=shares, **{centre: GRADES, scale: width}, **more)
    assert found["ll"] == pytest.approx(np.log(shares[rows.y[rows.test].astype(int) - 3]).mean(), abs=1e-5)
    assert found["resolution"] == 1


def test_a_spike_between_two_grades_does_not_count_for_both(scored, rows):
    found = scored(draw=range(4), mean=[2.5, 4.5, 6.5, 8.5], std=1e-300)
    assert found["ll"] <= np.log(1 / 8)


HOSTILE = {
    "a vast part of no weight": {"draw": [0, 1], "weight": [1, 1e-20], "mean": 5.6, "std": [0.8, 1e40]},
    "a vast component": {"component": [0, 1], "weight": [1, 1e-20], "mean": 5.6, "std": [0.8, 1e40]},
    "far parts of no weight": {
        "component": range(301),
        "weight": np.eye(301)[150],
        "loc": 5.6 + 1e4 * np.arange(-150, 151),
        "laplace_scale": 0.6,
    },
    "draws that alternate in the order of a fixed sample of pairs": {
        "draw": np.repeat(np.random.default_rng(0).permutation(100), 2),
        "component": [0, 1] * 100,
        "weight": 1 / 200,
        "mean": [3, 3, 8, 8] * 50,
        "std": 0.01,
    },
    "no tails to speak of": {"loc": [5.6], "scale": 1e-3, "df": 1e-3},
    "two samples far apart": {"sample": [-1e9, 1e9]},
    "evenly placed samples": {"sample": [4, 5, 5, 5, 5, 6, 6, 6, 6, 7]},
    "vast samples": {"sample": [-1e308, 1e308] * 4},
    "quantiles at the very ends": {"level": [1e-300, 0.5, 1 - 1e-16], "quantile": [-25, 5.6, 12]},
    "vast quantiles": {"level": [0.49, 0.51], "quantile": [-1e308, 1e308]},
    "a vast Gaussian": {"mean": [1e308], "std": 1e308},
}


@pytest.mark.parametrize("name", HOSTILE)
def test_no_arithmetic_buys_a_crps_or_leaves_a_score_out(scored, rows, name):
    found, y = scored(**HOSTILE[name]), rows.y[rows.test]
    assert found["crps"] >= least_crps(y)
    assert found["rmse"] >= y.std()
    assert found[["interval_score", "coverage_error"]].notna().all()
    assert np.isnan(found["ll"]) == bool({"sample", "quantile"} & set(HOSTILE[name]))


@pytest.mark.parametrize(
    "parts", [{"mean": [5], "std": 1e-200}, {"loc": [1e4], "gumbel_scale": 1}], ids=["Gaussian", "Gumbel"]
)
def test_an_impossible_target_is_stored_as_the_worst_score(scored, parts):
    found = scored(**parts)
    assert (found["status"], found["ll"]) == ("ok", -np.inf)


@pytest.mark.parametrize("quantiles", [[7, 6, 5.6, 5, 4], [4, 7, 5, 6, 5.6]])
def test_quantiles_that_do_not_rise_are_refused(refused, command, tmp_path, quantiles):
    said = refused(*command(level=[0.05, 0.25, 0.5, 0.75, 0.95], quantile=quantiles))
    assert "the quantiles of 100% of the rows fall where their levels rise" in said
    assert not (tmp_path / "run").exists()


def test_small_crossings_are_sorted_and_counted(cli, command, scored, rows):
    levels, crossing = [0.95, 0.55, 0.45, 0.05], [7, 5.5, 5.6, 4]
    assert (
        f"{len(rows.test)} rows crossed, and were sorted"
        in cli(*command(level=levels, quantile=crossing)).out
    )
    crossed, clean = (scored(level=levels, quantile=each) for each in (crossing, sorted(crossing)[::-1]))
    assert (crossed["crossed"], clean["crossed"]) == (1, 0)
    assert crossed["crps"] == clean["crps"]
