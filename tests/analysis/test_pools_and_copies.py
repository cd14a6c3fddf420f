"""The report's two other sets of scores: those of pools, and those on the test rows that copy no training row."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from analysis.report.figures import styled
from analysis.report.run import write_report
from analysis.report.sections.pools import compute_plot, compute_table
from analysis.results import Results
from analysis.statistics.standings import standings_of, winners_and_pools
from tests.analysis.synthetic import cells, dataset, method

pytestmark = pytest.mark.filterwarnings("error")


def results_of(scores):
    return Results(scores, pd.DataFrame(), tuple(map(method, "abc")), (dataset("x"), dataset("y")), {})


def means_of(results):
    return winners_and_pools(results, standings_of(results, "regression", None))


def with_pools():
    """The pool of `a` overtakes both of `b`'s scores. `c` came from a file, and has neither a pool nor a cost."""
    scores = cells({(name, m): [ll] * 3 for name in "xy" for m, ll in zip("abc", (1, 2, 0), strict=True)})
    known = {"pooled_ll": (4, 3), "steps": (1000, 5000), "pooled_steps": (2000, 6000), "seconds": (7, 8)}
    return scores.assign(**{name: scores["method"].map({"a": a, "b": b}) for name, (a, b) in known.items()})


def test_compute_weighs_data_sets_alike_and_uses_shared_splits():
    scores = cells({("x", "a"): [1, 3, 50], ("x", "b"): [2, 6], ("y", "a"): [4], ("y", "b"): [8]})
    means = means_of(results_of(scores.assign(steps=[10, 30, 999, 100, 100, 40, 200])))
    assert means[["method", "steps", "ll", "mean_rank"]].to_numpy().tolist() == [
        ["b", 150, 6, 1],
        ["a", 30, 3, 2],
    ]
    assert means["share"].iloc[0].mean == (100 / 20 + 200 / 40) / 2


def test_each_pool_meets_the_references_single_winner_with_an_interval_and_its_share_of_the_steps():
    scores = with_pools()
    scores.loc[scores["dataset"] == "y", "pooled_ll"] += 1
    results = results_of(scores)
    standings = standings_of(results, "regression", "b")
    entrants = winners_and_pools(results, standings)
    data = compute_table(results, standings, entrants).data
    assert data[["method", "pooled"]].to_numpy().tolist() == [
        ["a", True], ["b", True], ["b", False], ["a", False], ["c", False]
    ]  # fmt: skip
    wanted = stats.ttest_1samp([4 - 2, 5 - 2], 0).confidence_interval()
    assert data.loc[
        0, ["difference", "difference_low", "difference_high", "step_share"]
    ].tolist() == pytest.approx([2.5, *wanted, 0.4])
    with styled():
        _, steps, _ = compute_plot(results, standings, entrants).figure.axes
    assert [line.get_xydata()[0, 0] for line in steps.lines if line.get_marker() != "None"] == [2, 6, 5, 1]


@pytest.mark.parametrize(("column", "value"), [("status", "failed"), ("pooled_ll", np.nan)])
def test_a_pool_that_fails_ranks_last(column, value):
    scores = with_pools()
    scores.loc[0, column] = value
    results = results_of(scores)
    ranks = standings_of(results, "regression", None).by(results.pools).ranking("ll").ranks
    assert ranks.to_dict("index") == {"x": {"a": 2, "b": 1}, "y": {"a": 1, "b": 2}}


@pytest.mark.slow
def test_the_page_ranks_the_pools_and_has_no_word_of_them_where_there_are_none(tmp_path):
    page = write_report(results_of(with_pools()), tmp_path).read_text()
    assert "a ranks 2nd of 3 (b leads) and its pool 1st of 2;" in page
    assert pd.read_csv(tmp_path / "tables" / "pools.csv")["mean"].tolist() == [4, 3, 4, 3]

    write_report(results_of(with_pools().drop(columns="pooled_ll")), tmp_path)
    assert "and its pool 1st" not in (tmp_path / "report.html").read_text()
    assert not list(tmp_path.glob("*/pools*"))
    assert (tmp_path / "tables" / "compute-regression.csv").exists()


@pytest.mark.slow
def test_a_data_set_with_many_copies_also_gets_its_scores_on_new_rows(tmp_path):
    scores = cells({(name, m): [ll] * 3 for name in "xy" for m, ll in (("a", 1), ("b", 2))})
    scores = scores.assign(copied_share=np.where(scores["dataset"] == "x", 0.27, 0.04), new_ll=-scores["ll"])
    page = write_report(results_of(scores), tmp_path).read_text()
    found = pd.read_csv(tmp_path / "tables" / "new-rows.csv")
    assert found[["dataset", "method", "mean"]].to_numpy().tolist() == [["x", "a", -1], ["x", "b", -2]]
    assert "copy a training row on x (27%; without them the best LL is by a, not b)." in page
