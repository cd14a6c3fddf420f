"""No method gains by failing, in any mean, rank, test, table or figure."""

import numpy as np
import pandas as pd
import pytest

from analysis.report.figures import styled
from analysis.report.run import write_report
from analysis.report.sections.scores import score_plot
from analysis.report.tables import summary
from analysis.results import Results
from analysis.statistics.standings import standings_of
from tests.analysis.synthetic import cells, dataset, method

pytestmark = pytest.mark.filterwarnings("error")

FAILURES = {
    "minus infinity": {"ll": -np.inf},
    "infinity": {"ll": np.inf},
    "NaN": {"ll": np.nan},
    "diverged": {"ll": np.nan, "rmse": np.nan},
    "failed cell": {"status": "failed"},
}
each_failure = pytest.mark.parametrize("failure", FAILURES.values(), ids=FAILURES)


def results_of(scores):
    methods, datasets = scores["method"].unique(), scores["dataset"].unique()
    infos = tuple(dataset(name, splits=5) for name in datasets)
    return Results(scores, pd.DataFrame(), tuple(map(method, methods)), infos, {})


def failing(scores, where, failure):
    return scores.assign(
        **{name: scores[name].mask(scores.eval(where), value) for name, value in failure.items()}
    )


def leader_fails(failure):
    """`c` would be far ahead, but it fails on two splits of five."""
    values = {
        ("x", name): base + np.arange(5) * step
        for name, base, step in (("a", 1, 1), ("b", 0, 1.1), ("c", 9, 2))
    }
    return failing(cells(values).assign(rmse=1.0), "method == 'c' and split < 2", failure)


@each_failure
def test_a_failure_on_two_splits_of_five_is_last_in_the_ranks_the_test_and_the_summary(failure):
    scores = leader_fails(failure)
    standings = standings_of(results_of(scores), "regression", None)
    assert standings.ranking("ll").mean.to_dict() == {"a": 1, "b": 2, "c": 3}
    assert standings.comparisons["ll"][1].verdict == "worse"
    assert summary(scores)["ll"].tolist() == ["3.00 ± 0.71", "2.20 ± 0.78", "2 of 5 failed"]


@pytest.mark.slow
def test_an_ll_of_minus_infinity_is_last_in_every_table_and_figure(tmp_path):
    results = results_of(leader_fails(FAILURES["minus infinity"]))
    page = write_report(results, tmp_path).read_text()
    for name, column in (("scores-ll", "mean"), ("medians-ll", "worst"), ("compute-regression", "ll")):
        assert pd.read_csv(tmp_path / "tables" / f"{name}.csv", index_col="method")[column]["c"] == -np.inf
    assert "2 cells failed" in page and "no finite value of ll" in page
    with styled():
        panel = score_plot(results, standings_of(results, "regression", None)).figure.axes[0]
    assert [(text.get_text(), text.get_position()) for text in panel.texts[:1]] == [("◀ failed", (0, 2))]


@each_failure
def test_a_failure_of_one_seed_is_a_failure_of_its_split(failure):
    scores = pd.concat([leader_fails({}).assign(seed=seed) for seed in (0, 1, 2)], ignore_index=True)
    results = results_of(failing(scores, "method == 'c' and split == 0 and seed == 1", failure))
    assert standings_of(results, "regression", None).ranking("ll").mean["c"] == 3


@pytest.mark.parametrize("seed", range(15))
def test_a_further_failure_never_improves_a_methods_rank_or_verdict(seed):
    random = np.random.default_rng(seed)
    count, gains = random.choice([1, 3, 7]), dict(zip("abc", random.choice([-9, 0, 9], 3), strict=True))
    values = {
        (f"d{i}", name): gain + random.normal(size=5) for i in range(count) for name, gain in gains.items()
    }
    scores = cells(values).assign(rmse=1.0)
    scores.loc[random.choice(len(scores), seed % 3), "status"] = "failed"
    where = f"method == 'b' and dataset == 'd0' and split <= {random.integers(5)}"
    further = failing(scores, where, list(FAILURES.values())[seed % 5])
    before, after = (standings_of(results_of(each), "regression", "a") for each in (scores, further))
    assert after.ranking("ll").ranks.loc["d0", "b"] == 3
    assert after.ranking("ll").mean["b"] >= before.ranking("ll").mean["b"]
    order = ["worse", "cannot tell", "better"].index
    assert order(after.comparisons["ll"][0].verdict) <= order(before.comparisons["ll"][0].verdict)


def test_a_method_that_diverges_everywhere_is_last():
    results = results_of(failing(leader_fails({}), "method == 'c'", FAILURES["diverged"]))
    assert standings_of(results, "regression", None).ranking("ll").mean["c"] == 3


def test_a_metric_that_does_not_apply_is_no_failure():
    """`b` has a density for classes alone, and no method has an ECE on one of the splits."""
    numbers = cells({("x", name): [1, 2] for name in "ab"}, "rmse").assign(ll=[1, 2, np.nan, np.nan])
    classes = cells({("y", name): [1, 2] for name in "ab"}).assign(error=0.1, ece=[0.1, np.nan] * 2)
    assert results_of(pd.concat([numbers, classes])).failures.empty


def test_a_perfect_rmse_is_no_failure():
    results = results_of(cells({("x", "a"): [1, 2, 1], ("x", "b"): [0, 0, 0]}, "rmse"))
    (found,) = standings_of(results, "regression", None).comparisons["rmse"]
    assert (found.verdict, found.within["x"].count) == ("better", 3)
