"""The sentence, the picture and the table that a run's page opens on."""

import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from analysis.report import answer
from analysis.report.figures import styled
from analysis.report.formatting import ordinal
from analysis.report.run import write_report
from analysis.report.sections.comparisons import pair_table
from analysis.results import Results
from analysis.statistics.standings import standings_of, winners_and_pools
from tests.analysis.synthetic import cells, dataset, made_up_results, method
from tests.support import ROOT

pytestmark = pytest.mark.filterwarnings("error")


def results_of(scores, own=()):
    methods = tuple(replace(method(name), own=name in own) for name in scores["method"].unique())
    return Results(scores, pd.DataFrame(), methods, tuple(map(dataset, scores["dataset"].unique())), {})


def ordered(datasets, methods):
    """Every data set ranks the methods in their order."""
    return cells({(f"d{i}", f"m{m}"): [-m * (1.0 + i)] for i in range(datasets) for m in range(methods)})


def task_of(results, reference=None):
    winners = standings_of(results, "regression", reference)
    return winners, winners.by(results.pools)


def sentence(results, reference=None):
    return answer.sentence(results, *task_of(results, reference))


def test_the_sentence_is_about_the_users_method_and_reports_a_loss_as_found():
    results = results_of(ordered(6, 5), own=["m1"])
    assert sentence(results) == (
        "By LL on 6 regression data sets, m1 ranks 2nd of 5 (m0 leads); "
        "the tests find it worse than m0 and better than m2, m3 and m4."
    )
    assert "m4 ranks 5th of 5" in sentence(results, "m4")
    assert sentence(results_of(ordered(5, 3))).endswith(
        "1st of 3; the tests cannot tell it from any other method."
    )


def test_ties_and_one_data_set_are_put_into_words():
    scores = cells({("x", "a"): [1, 2, 3], ("x", "b"): [2, 3.1, 4], ("x", "c"): [2, 1, 3]})
    assert sentence(results_of(scores)) == (
        "By LL on x, a ranks joint 2nd of 3 (b leads); the tests find it worse than b, and cannot tell it from 1 other."
    )
    two_lead = cells({("x", "a"): [1, 2], ("x", "b"): [2, 4], ("x", "c"): [4, 2]})
    assert "3rd of 3 (b and c lead)" in sentence(results_of(two_lead))
    assert [ordinal(n)[-2:] for n in (1, 11, 12, 13, 21, 22, 23)] == "st th th th st nd rd".split()  # noqa: SIM905


@pytest.mark.parametrize(("own", "opening"), [("m0", "By LL"), ("m2", "By CRPS")])
def test_only_a_users_method_without_a_density_moves_the_verdict_to_the_crps(own, opening):
    scores = ordered(2, 3).assign(crps=1.0)
    scores.loc[scores["method"] == "m2", "ll"] = np.nan
    assert sentence(results_of(scores, own=[own])).startswith(opening)


def test_a_rival_that_lacks_data_sets_leaves_the_mean_rank_but_a_users_method_does_not():
    scores = ordered(6, 4).query("method != 'm3' or dataset < 'd2'")
    assert "on 6 regression data sets, m0 ranks 1st of 3" in sentence(results_of(scores))
    assert sentence(results_of(scores)).endswith("leaves out m3, for lack of data sets or splits.")
    assert "on 2 of 6 regression data sets, m3 ranks 4th of 4" in sentence(results_of(scores, own=["m3"]))


def test_a_rival_that_lacks_splits_takes_none_from_the_others_rank_or_table():
    values = {(f"d{i}", f"m{m}"): [m - 3.0, -5 * m, -5 * m] for i in range(2) for m in range(3)}
    values |= {("d0", "rival"): [9], ("d1", "rival"): [9, 9, 9]}
    values |= {("d2", name): values["d0", name] for name in ("m0", "m1", "m2")}
    results = results_of(cells(values))
    assert "on 3 regression data sets, m0 ranks 1st of 3" in sentence(results)
    table = answer.main_table(results, task_of(results)[:1], "Scores")
    assert set(table.data["splits"]) == {3}
    assert table.data.query("method == 'rival'")["dataset"].tolist() == ["d1"]


def test_a_method_without_a_density_is_judged_by_crps_and_takes_no_data_set_from_the_rank_by_ll():
    scores = ordered(9, 5).query("method < 'm2' or dataset < 'd4'").assign(crps=lambda rows: 1 - rows["ll"])
    scores.loc[scores["method"] == "m4", "ll"] = np.nan
    assert "on 9 regression data sets, m0 ranks 1st of 2" in sentence(results_of(scores))
    scores = ordered(6, 3).assign(crps=lambda rows: 1 - rows["ll"])
    scores["ll"] = scores["method"].map({"m0": 0.0, "m1": 0.0})
    assert sentence(results_of(scores)).endswith(
        "cannot tell it from m1. There is no LL of m2; by CRPS, the tests find m0 better than m2."
    )


def test_a_method_that_lacks_a_task_is_named_and_has_no_column_on_that_tasks_page():
    datasets = [dataset(f"d{i}", splits=2) for i in range(33)] + [dataset("z", "classification")]
    results = made_up_results([method(f"m{m}") for m in range(12)], datasets)
    results = replace(results, scores=results.scores.query("method != 'm11' or dataset != 'z'"))
    tasks = [standings_of(results, task, "m11") for task in ("regression", "classification")]
    assert answer.sentence(results, tasks[1], tasks[1]).endswith("no classification scores of m11.")
    floats = answer.main_table(results, tasks, "Scores").tex("main").split("% Needs")[1:]
    assert all("angle=90" in each for each in floats)
    assert ["m11" in each for each in floats] == [True, True, False]


def test_a_method_that_fits_itself_has_no_share_of_the_steps():
    results = made_up_results(
        [method("a"), replace(method("b"), departures=("fits itself",))], [dataset("x")]
    )
    shares = winners_and_pools(results, task_of(results)[0]).query("not pooled").set_index("method")["share"]
    assert shares["a"].mean == 1
    assert np.isnan(shares["b"].mean)


def test_the_picture_marks_the_users_method_among_winners_and_among_pools():
    scores = ordered(3, 3).iloc[::-1]
    results = results_of(scores.assign(pooled_ll=-scores["ll"]), own=["m1"])
    with styled():
        winners, pools = answer.picture(results, [task_of(results)]).figure.axes
    labels = [(text.get_text(), text.get_weight()) for text in winners.texts]
    assert labels == [("m0", "normal"), ("m1", "bold"), ("m2", "normal")]
    assert [[line.get_xydata()[0, 0] for line in axes.lines] for axes in (winners, pools)] == [
        [1, 2, 3],
        [3, 2, 1],
    ]


def test_bold_runs_from_the_best_up_to_the_first_method_that_its_corrected_interval_shows_to_be_worse():
    random = np.random.default_rng(0)
    values = {(f"d{i}", f"m{m}"): random.normal(-m, 1, 5) for i in range(6) for m in range(4)}
    values["d0", "m1"] = values["d0", "m0"] - random.uniform(0.01, 0.02, 5)  # close, but always behind
    results = results_of(cells(values))
    table = answer.main_table(results, task_of(results)[:1], "Scores")
    wanted = []
    for i in range(6):
        own = np.array([values[f"d{i}", f"m{m}"] for m in range(4)])
        gaps = own[own.mean(axis=1).argmax()] - own
        halves = stats.t.ppf(0.975, 4) * gaps.std(axis=1, ddof=1) * (1 / 5 + 1 / 9) ** 0.5
        means = gaps.mean(axis=1)
        limit = means[means > halves].min(initial=np.inf)
        wanted.append(["" if gap >= limit else "best" if gap else "first" for gap in means])
    assert wanted[0] == ["first", "", "", ""]
    assert [[entry.mark for entry in row[1:]] for row in table.entries[1:-1]] == wanted
    assert {mark for row in wanted for mark in row} == {"first", "best", ""}
    ranks = table.data.groupby("method")["rank"].mean()
    assert [entry.text for entry in table.entries[-1]] == [
        "Mean rank (6)",
        *(f"{rank:.1f}" for rank in ranks),
    ]


def test_the_table_has_a_block_for_each_tasks_two_metrics_and_a_unit_for_tiny_scores():
    datasets = [dataset("x"), dataset("tiny"), dataset("z", "classification")]
    results = made_up_results([method("a"), method("b")], datasets, {"tiny": 3e-4})
    tasks = [standings_of(results, task, None) for task in ("regression", "classification")]
    rows = {}
    for name, *entries in answer.main_table(results, tasks, "Scores").entries:
        rows[name.text] = [entry.text for entry in entries]
    assert [name for name in rows if not rows[name]] == [
        "LL ↑, regression", "RMSE ↓, regression", "LL ↑, classification", "Error ↓, classification"
    ]  # fmt: skip
    rmse = results.scores.query("dataset == 'tiny' and method == 'a'")["rmse"].mean()
    assert float(rows["tiny (\N{MULTIPLICATION SIGN}0.0001)"][0].split()[0]) == pytest.approx(
        rmse * 1e4, abs=0.01
    )


def test_every_pair_has_an_interval_and_a_verdict():
    results = results_of(ordered(8, 3).iloc[::-1])
    data = pair_table(results, task_of(results)[0]).data.set_index(["method", "reference"])
    assert data["verdict"].to_dict() == dict.fromkeys([("m0", "m1"), ("m0", "m2"), ("m1", "m2")], "better")
    wanted = stats.ttest_1samp(2 * np.arange(1, 9), 0).confidence_interval()
    assert data.loc[("m0", "m2"), ["low", "high"]].tolist() == pytest.approx(wanted)


def test_a_verdict_that_one_great_loss_would_belie_is_spelt_out():
    scores = ordered(20, 3)
    scores.loc[(scores["dataset"] == "d0") & (scores["method"] == "m0"), "ll"] = -1000
    results = results_of(scores)
    first, second = pair_table(results, task_of(results)[0]).entries
    assert re.fullmatch(r"\N{MINUS SIGN}[\d.]+, yet better", first[1].text)
    assert re.fullmatch(r"\+[\d.]+", second[2].text)


@pytest.mark.slow
def test_with_many_data_sets_only_the_answer_is_open_and_no_figure_or_table_grows_wide(tmp_path):
    datasets = [dataset(f"d{i}", splits=2) for i in range(14)]
    page = write_report(made_up_results([method("a", 0), method("b", 1)], datasets), tmp_path).read_text()
    assert re.findall(r'id="([\w-]+)" open>', page) == ["for-a-paper"]
    assert max(head.count("<th ") for head in re.findall("<thead>.*", page)) < len(datasets)
    assert (tmp_path / "figures" / "reliability.png").exists()


@pytest.mark.slow
def test_a_report_imports_no_library_that_it_can_do_without(tmp_path):
    code = (
        "import sys, benchmark; benchmark.report('tests/fixtures/protocol3/finished', out=sys.argv[1]); "
        "print({'torch', 'seaborn', 'sklearn', 'scipy.stats'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path], cwd=ROOT, text=True) == "set()\n"
