import dataclasses
import io
import re
import zlib

import numpy as np
import pandas as pd
import pytest
from fontTools.ttLib import TTFont
from matplotlib.colors import to_hex

from analysis.distributions.mixtures import CategoricalMixture, GaussianMixture
from analysis.metrics import METRICS
from analysis.report.dots import Dot, readable_limits
from analysis.report.figures import blank_figure, looks, looks_of, render, styled
from analysis.report.sections.calibration import LEVELS, reliability_curve, rows_of
from analysis.report.sections.depth import prior_plot
from analysis.report.sections.scores import score_panels, score_plot
from analysis.results import Results
from analysis.statistics.standings import standings_of
from methods.core import registry
from tests.analysis.synthetic import cells, dataset, made_up_results, method


def results_of(values):
    return Results(cells(values), pd.DataFrame(), tuple(map(method, "abc")), (dataset("x"), dataset("y")), {})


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
    results = results_of({("x", "a"): [1, 3, 50], ("x", "b"): [2, 2, np.nan], ("x", "c"): [None] * 3})
    panel = score_panels(standings_of(results, "regression", None), METRICS["ll"])["x"]
    assert dataclasses.astuple(panel.dots["a"])[:3] == pytest.approx((2, 2 - 2**0.5, 2 + 2**0.5))
    assert (panel.title, panel.dots["c"].value) == ("x (2)", -np.inf)


def looks_among(*methods):
    found = looks(Results(pd.DataFrame(), pd.DataFrame(), methods, (), {}), [one.name for one in methods])
    return {name: (look.colour.upper(), look.marker) for name, look in found.items()}


def built_in(count):
    return [method(f"built-in {index}", colour=index) for index in range(count)]


def users(count):
    return [method(f"user {index}") for index in range(count)]


def test_the_released_looks_stay():
    colours, markers = zip(*looks_among(*built_in(8), *users(2)).values(), strict=True)
    assert (
        " ".join(colours) == "#D55E00 #0072B2 #56B4E9 #009E73 #E69F00 #CC79A7 #332288 #999933 #000000 #882255"
    )
    assert "".join(markers) == "osD^vPXp*h"


def test_a_built_in_method_keeps_its_look_whatever_else_is_in_the_run():
    together = looks_among(*users(9), *reversed(built_in(40)))
    assert all(looks_among(one) == {one.name: together[one.name]} for one in built_in(40))


def test_no_built_in_title_is_cut_short_in_a_figure():
    titles = {name: registry.built_in(name).title for name in registry.BUILT_IN}
    shown = looks_of([(name, title, None) for name, title in titles.items()])
    assert {name: look.label for name, look in shown.items()} == titles


def test_no_two_methods_share_a_colour_and_users_have_their_own_markers():
    colours, markers = zip(*looks_among(*built_in(40), *users(40)).values(), strict=True)
    assert len(set(colours)) == 80
    assert len(set(markers[:10])) == 10
    assert not set(markers[:40]) & set(markers[40:])


def test_a_figure_of_fourteen_methods_draws_each_in_its_look():
    methods = [*built_in(12), *users(2)]
    results = made_up_results(methods, [dataset("x", splits=2)])
    with styled():
        figure = score_plot(results, standings_of(results, "regression", None)).figure
        assert render(figure)["png"].startswith(b"\x89PNG")
    marked = [line for line in figure.axes[0].lines if line.get_marker() != "None"]
    drawn = [(to_hex(line.get_color()).upper(), line.get_marker()) for line in marked]
    assert drawn == list(looks_among(*methods).values())


def test_regression_reliability_by_hand():
    # The targets sit at the ends of the central intervals of 8%, 68%, 95.4% and 99.7%.
    stored = (GaussianMixture([1.0], np.zeros((1, 4)), np.ones((1, 4))), np.array([0.1, -1, 2, -3]))
    results = results_of({("x", "a"): [1], ("x", "b"): [1]})
    results = dataclasses.replace(results, predictions=lambda _, name, __: [stored] * (name == "a"))
    found = rows_of(results, ["x"])
    observed = np.interp([0.05, 0.5, 0.7, 0.95, 1], LEVELS, reliability_curve(found["a"])[1])
    assert observed == pytest.approx([0, 0.25, 0.5, 0.5, 1])
    assert list(found) == ["a"]


def test_a_large_data_set_does_not_rule_a_pooled_reliability_diagram():
    """No interval holds on the large one, and all do on the small one."""

    def stored(name, method, split):
        targets = np.full(5000, 99.0) if name == "x" else np.zeros(250)
        return [(GaussianMixture([1.0], np.zeros((1, len(targets))), np.ones((1, len(targets)))), targets)]

    results = dataclasses.replace(results_of({("x", "a"): [1], ("y", "a"): [1]}), predictions=stored)
    assert reliability_curve(rows_of(results, ["x", "y"])["a"])[1][10] == pytest.approx(0.5)


def test_classification_reliability_pools_splits_and_drops_thin_bins():
    stored = (CategoricalMixture([1.0], [[[0.85, 0.15]] * 4 + [[0.55, 0.45]]]), np.array([0, 0, 0, 1, 0]))
    results = dataclasses.replace(results_of({("x", "a"): [1, 1]}), predictions=lambda *_: [stored])
    confidence, accuracy = reliability_curve(rows_of(results, ["x"])["a"])
    assert (confidence, accuracy) == (pytest.approx([0.85]), pytest.approx([0.75]))


def test_prior_against_posterior_counts_cells_and_hollows_the_capped():
    results = results_of({("x", "a"): [1, 1, 1, 1, None], ("x", "b"): [1]})
    assert prior_plot(results) is None
    scores = results.scores.assign(
        prior_depth=[2, 2, 3, 4, 9, np.nan], depth=[2, 2, 8, 1, 9, 5], capped=[0, 0, 1, 0, 1, np.nan]
    )
    with styled():
        (axes,) = prior_plot(dataclasses.replace(results, scores=scores)).figure.axes
    (marks,) = axes.collections
    assert axes.get_title() == "a\n4 cells: 2 at the prior's depth, 1 capped"
    assert marks.get_offsets().tolist() == [[2, 2], [3, 8], [4, 1]]
    assert (marks.get_sizes() / marks.get_sizes().min()).tolist() == [2, 1, 1]
    assert marks.get_facecolors()[:, 3].tolist() == [1, 0, 1]


def test_a_pdf_embeds_its_glyphs_without_the_fonts_slow_tables_of_layout():
    with styled():
        figure = blank_figure(1)
        figure.add_subplot(title="AV")
        pdf = render(figure)["pdf"]
    streams = [zlib.decompress(each) for each in re.findall(rb"stream\n(.*?)\nendstream", pdf, re.DOTALL)]
    (font,) = (TTFont(io.BytesIO(each)) for each in streams if each.startswith(b"\0\1\0\0"))
    assert {"A", "V"} <= set(font.getGlyphOrder())
    assert not {"GPOS", "GSUB"} & set(font.keys())
