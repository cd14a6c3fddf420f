import dataclasses
import re

import numpy as np
import pandas as pd
import pytest

from analysis.report.findings import cautions, findings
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


def test_the_verdicts_are_put_into_words():
    assert found(ordered(6, 3))[0].endswith("m0 is better than each of the 2 methods that it meets.")
    assert found(ordered(6, 2))[0].endswith("Worse than m0: m1.")
    assert "cannot tell any method from m0. On only 5 data sets" in found(ordered(5, 3))[0]
    level = results_of({(f"d{i}", f"m{m}"): [float(m == 5)] for i in range(6) for m in range(6)})
    assert found(level)[0].endswith("Better than m0: m5. Cannot tell: the other 4.")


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
