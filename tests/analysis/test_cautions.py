import dataclasses
import re

import numpy as np
import pandas as pd
import pytest

from analysis.report.cautions import cautions
from analysis.results import Results
from tests.analysis.synthetic import cells, dataset, method


def results_of(values):
    methods = tuple(map(method, dict.fromkeys(name for _, name in values)))
    datasets = tuple(dataset(name, splits=1) for name in dict.fromkeys(name for name, _ in values))
    return Results(cells(values), pd.DataFrame(), methods, datasets, {})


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
