import json

import numpy as np
import pandas as pd
import pytest

from analysis.results import Range, Results
from analysis.statistics.searches import Edge, best_so_far, crowded_edges, edge_of
from tests.analysis.synthetic import dataset, method


@pytest.mark.parametrize(
    ("value", "limits", "side"),
    [
        (1.2e-4, Range(1e-4, 1, log=True), "lower"),
        (1e-3, Range(1e-4, 1, log=True), None),
        (1e-3, Range(1e-4, 1), "lower"),
        (0.7, Range(1e-4, 1, log=True), "upper"),
        (1, Range(1, 8, log=True, integer=True), None),
        (8, Range(1, 8, log=True, integer=True), "upper"),
        (16, Range(16, 128, integer=True), "lower"),
        (3, Range(3, 3), None),
    ],
)
def test_edges_are_judged_on_the_scale_of_the_range(value, limits, side):
    assert edge_of(value, limits) == side


def edges_of(rates):
    scores = pd.DataFrame(
        {"dataset": name, "split": split, "method": "a", "status": "ok", "config": json.dumps({"rate": rate})}
        for name, row in rates.items()
        for split, rate in enumerate(row)
    )
    return crowded_edges(Results(scores, pd.DataFrame(), (method("a"),), tuple(map(dataset, rates)), {}))


def test_only_a_crowded_edge_is_reported():
    middle = [0.003] * 5
    assert edges_of({"x": [0.1, *middle]}) == []
    assert edges_of({"x": [0.1, 0.003, 0.003]}) == [Edge("a", "rate", "upper", 0.1, 1, 3, ())]
    assert edges_of({"x": [1e-4] * 3, "y": middle * 2}) == [Edge("a", "rate", "lower", 1e-4, 3, 13, ("x",))]


def test_best_so_far_by_hand():
    trials = pd.DataFrame(
        [(0, 2, 10, -3.0), (0, 0, 10, np.nan), (0, 1, 10, -2.0), (1, 0, 15, -4.0), (1, 1, 25, -1.0)],
        columns=["split", "order", "steps", "validation_ll"],
    )
    best, steps = best_so_far(trials.assign(method="a"), ["split"])
    assert steps.tolist() == [30, 40]
    assert best.iloc[:, [15, 24, 34, 49]].to_numpy().tolist() == [
        [-np.inf, -np.inf, -2, -2],
        [-np.inf, -4, -4, -1],
    ]
