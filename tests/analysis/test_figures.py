import dataclasses

import numpy as np
import pandas as pd
import pytest

from analysis.figures.comparison import score_panel
from analysis.figures.dots import Dot, readable_limits
from analysis.figures.reliability import LEVELS, reliability_of
from analysis.figures.style import PALETTE, looks
from analysis.metrics import METRICS
from analysis.mixtures import CategoricalMixture, GaussianMixture
from analysis.results import Results
from tests.analysis.synthetic import cells, dataset, method


def results_of(values):
    return Results(cells(values), pd.DataFrame(), tuple(map(method, "abc")), (dataset("x"),), {})


def dots(*values):
    return [Dot(value, value - 0.1, value + 0.1) for value in values]


def test_an_outlier_does_not_stretch_the_axis_unless_it_is_the_best():
    low, high = readable_limits(dots(-2.4, -2.5, -2.6, -40), direction=1)
    assert -3 < low < -2.7
    assert -2.3 < high < -2
    assert readable_limits(dots(2.4, 2.5, 2.6, 40), direction=1)[1] > 40


def test_one_huge_bar_does_not_stretch_the_axis():
    low, high = readable_limits([*dots(1.0, 1.1, 1.2), Dot(1.3, -99, 101)], direction=-1)
    assert high - low < 1


def test_a_panel_holds_standard_deviations_over_the_shared_splits():
    results = results_of({("x", "a"): [1, 3, 50], ("x", "b"): [2, 2, None], ("x", "c"): [None]})
    panel = score_panel(results, "x", METRICS["ll"])
    assert dataclasses.astuple(panel.dots["a"])[:3] == pytest.approx((2, 2 - 2**0.5, 2 + 2**0.5))
    assert (panel.title, "c" in panel.dots, panel.gaps["c"]) == ("x (2)", False, "failed")


def test_a_method_keeps_its_colour_and_users_methods_get_their_own():
    methods = (*(method(f"user{i}") for i in range(9)), method("built-in", colour=3))
    style = looks(Results(pd.DataFrame(), pd.DataFrame(), methods, (), {}))
    assert style.pop("built-in").colour == PALETTE[3]
    assert len({look.colour for look in style.values()} - set(PALETTE)) == 9


def test_regression_reliability_by_hand():
    # The targets sit at the ends of the central intervals of 8%, 68%, 95.4% and 99.7%.
    stored = (GaussianMixture([1.0], np.zeros((1, 4)), np.ones((1, 4))), np.array([0.1, -1, 2, -3]))
    results = results_of({("x", "a"): [1], ("x", "b"): [1]})
    results = dataclasses.replace(results, predictions=lambda _, name, __: stored if name == "a" else None)
    found = reliability_of(results, "x")
    assert np.interp([0.05, 0.5, 0.7, 0.95, 1], LEVELS, found.curves["a"][1]) == pytest.approx(
        [0, 0.25, 0.5, 0.5, 1]
    )
    assert found.missing == ["b"]


def test_classification_reliability_pools_splits_and_drops_thin_bins():
    stored = (CategoricalMixture([1.0], [[[0.85, 0.15]] * 4 + [[0.55, 0.45]]]), np.array([0, 0, 0, 1, 0]))
    results = dataclasses.replace(results_of({("x", "a"): [1, 1]}), predictions=lambda *_: stored)
    confidence, accuracy = reliability_of(results, "x").curves["a"]
    assert (confidence, accuracy) == (pytest.approx([0.85]), pytest.approx([0.75]))
