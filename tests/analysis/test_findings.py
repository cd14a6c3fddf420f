import dataclasses
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from analysis.report.findings import cautions, findings, limits
from analysis.results import Results
from analysis.statistics.standings import standings_of
from tests.analysis.synthetic import cells, dataset, method


def results_of(values):
    methods = tuple(map(method, dict.fromkeys(name for _, name in values)))
    datasets = tuple(dataset(name, splits=1) for name in dict.fromkeys(name for name, _ in values))
    return Results(cells(values), pd.DataFrame(), methods, datasets, {})


def ordered(datasets, methods):
    """Every data set ranks the methods in their order."""
    return results_of({(f"d{i}", f"m{m}"): [-m * (1.0 + i)] for i in range(datasets) for m in range(methods)})


def found(results):
    return findings(results, standings_of(results, "regression", None))


def limits_of(datasets, methods):
    return " ".join(limits(standings_of(ordered(datasets, methods), "regression", None)))


@pytest.mark.parametrize(
    ("datasets", "methods", "expected"),
    [
        (
            9,
            10,
            "adjusted p is 0.035, so there is no verdict unless some method wins, or loses, on every one.",
        ),
        (8, 10, "adjusted p is 0.070, so no verdict across data sets is possible: that takes 9 of them."),
        (9, 2, "With 1 comparison on 9 data sets, the least possible adjusted p is 0.004. Among"),
        (2, 2, "must be 1.39 apart for Nemenyi's test to separate them, which is more than they can be."),
    ],
)
def test_the_limits_follow_from_the_counts(datasets, methods, expected):
    assert expected in limits_of(datasets, methods)


def test_one_data_set_or_one_method_has_no_limits_across_data_sets():
    assert limits_of(1, 3) == limits_of(3, 1) == ""


def test_the_docs_state_the_limits_that_a_report_would():
    page = (Path(__file__).parents[2] / "docs" / "report.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (\d+) \| (\d+) \| ([\d.]+) \| ([\d.]+) \|$", page, re.MULTILINE)
    assert rows
    for datasets, methods, least, gap in rows:
        text = limits_of(int(datasets), int(methods))
        assert f"adjusted p is {least}" in text
        assert f"must be {gap} apart" in text


def test_friedmans_test_is_put_into_words():
    assert "Friedman's test finds that the methods differ (p = 0.018)." in found(ordered(4, 3))[0]
    assert "Friedman" not in found(ordered(4, 2))[0]
    even = results_of({(f"d{i}", f"m{m}"): [(i + m) % 3] for i in range(3) for m in range(3)})
    assert "Friedman's test cannot tell the methods apart (p = 1.000)." in found(even)[0]


def test_a_metric_that_only_some_methods_have_says_so():
    results = ordered(1, 3)
    results = dataclasses.replace(results, scores=results.scores.assign(coverage_error=[np.nan, 0.2, 0.1]))
    assert found(results)[1] == (
        "Regression, Coverage error: the best mean rank is 1.00 over 1 data set, by m2, among the 2 methods "
        "that have this score. m0 lacks this score, so there are no paired tests."
    )


@pytest.mark.parametrize(
    ("on_x", "on_y", "expected"),
    [
        ([0, 0], [1] + [0] * 18, []),
        ([0, 0], [1] + [0] * 17, ["a in 1 of 20 cells"]),
        ([1, 1], [0] * 58, ["a in 2 of 60 cells (most of those of x)"]),
        ([np.nan], [np.nan], []),
    ],
)
def test_a_method_that_is_often_capped_gets_a_caution_even_without_a_search(on_x, on_y, expected):
    results = results_of({("x", "a"): [1] * len(on_x), ("y", "a"): [1] * len(on_y)})
    results = dataclasses.replace(results, scores=results.scores.assign(capped=on_x + on_y, trials=1))
    assert re.findall(r"truncation level for (.*?)\. ", " ".join(cautions(results, []))) == expected
