"""Predictions widen with a row's novelty, and trends carry on."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from analysis.distributions.families import LaplaceMixture
from analysis.distributions.mixtures import GaussianMixture, NestedMixture
from analysis.distributions.widening import MULTIPLES, grown, widened
from benchmark import Classifier, Regressor, load
from benchmark.data.dataset import UNSEEN
from benchmark.data.encoder import Encoder
from benchmark.data.novelty import NEW, Extent
from benchmark.data.trends import Trend, carried, find_trends
from benchmark.execution.driver import run_here
from benchmark.protocol import PROTOCOL
from benchmark.reading.user import from_memory
from benchmark.runs.cell import Cell, run_cells
from benchmark.store.journal import SearchMemory
from benchmark.training.learner import Conditions
from benchmark.training.recipes import Recipe

pytestmark = pytest.mark.filterwarnings("ignore:In [0-9,]+ rows?, first in")


def width(model, x):
    return np.ptp(model.predict_interval(x), axis=1)


@pytest.mark.parametrize("nested", [False, True])
def test_the_further_errors_are_a_convolution_with_a_mixture_of_gaussians(nested):
    spreads, y = np.array([0.0, 0.5]), np.array([0.3, 4.0])
    mixture = GaussianMixture(np.ones(1), np.ones((1, 2)), np.full((1, 2), 2.0))
    parts = [(1.0, 1.0, 2.0)]
    if nested:
        shape = (np.tile(each, (1, 2, 1)) for each in ((0.5, 0.5), (-0.6, 0.6), (0.8, 0.8)))
        mixture = NestedMixture(mixture.weights, mixture.means, mixture.stds, *shape)
        parts = [(0.5, -0.2, 1.6), (0.5, 2.2, 1.6)]
    expected = sum(
        share * norm.pdf(y, mean, np.hypot(std, 3 * np.minimum(multiple * spreads, 1.75))) / len(MULTIPLES)
        for share, mean, std in parts
        for multiple in MULTIPLES
    )
    np.testing.assert_allclose(np.exp(widened(mixture, spreads, (), 3).log_density(y)), expected, rtol=1e-5)


def test_any_other_form_keeps_its_mean_and_gains_the_same_variance():
    mixture, spreads = (
        LaplaceMixture(np.ones((1, 2)), np.ones((1, 2)), np.ones((1, 2))),
        np.array([0.0, 0.05]),
    )
    wide = widened(mixture, spreads, ())
    np.testing.assert_allclose(wide.mean, 1)
    np.testing.assert_allclose(wide.std**2, 2 + np.mean(MULTIPLES**2) * spreads**2)


def test_a_set_grows_by_the_commonest_classes():
    sets, shares = np.tile([False, False, True, False], (3, 1)), np.array([0.1, 0.6, 0.28, 0.02])
    found = grown(sets, np.array([0, 0.2, 50]), shares, 0.95)
    assert found.astype(int).tolist() == [[0, 0, 1, 0], [0, 1, 1, 0], [1, 1, 1, 0]]


@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
def test_novelty_is_found_in_every_direction_and_its_column_is_named(unit):
    random = np.random.default_rng(0)
    a, holed = random.normal(size=900), random.uniform(1, 2, 900) * random.choice([-1, 1], 900)
    raw = np.column_stack([holed, a, a + 0.1 * random.normal(size=900), np.arange(900) % 3, np.full(900, 7)])
    units = np.array([unit, unit, 1, 1, 1])
    extent = Extent.of(raw[:600] * units, ("number",) * 3 + ("category", "number"), PROTOCOL.encoding)
    assert np.mean(extent.novelty(raw[600:] * units)[0] > NEW) < 0.02
    rows = [
        [1.5, 0, 0, 1, 8],
        [5, 0, 0, 1, 7],
        [0, 0, 0, 1, 7],
        [1.5, 0, 0, UNSEEN, 7],
        [1.5, 1.5, -1.5, 1, 7],
    ]
    novelty, columns = extent.novelty(np.array(rows) * units)
    assert columns[:4].tolist() == [-1, 0, 0, 3]
    assert columns[4] in (1, 2)
    distances = np.abs(holed[:600, None] - [5, 0]).min(axis=0) / holed[:600].std()
    np.testing.assert_allclose(novelty[:3], [0, *distances], atol=1e-9)
    assert (novelty[3:] > NEW).all()


def test_a_date_moves_back_by_whole_years_to_its_day_of_the_week():
    days = np.array([[990.0], [1001], [1365], [1500], [9000], [np.nan]])
    inside, shifts = carried([Trend(0, 1, 1000, 2.0, (7.0, 365.2425))], days, 1)
    moves = (days - inside)[:-1, 0]
    assert moves.tolist() == [0, 364, 364, 728, 8036]
    assert shifts.tolist() == [*(2 * moves), 0]


@pytest.fixture(scope="module")
def line():
    random = np.random.default_rng(0)
    x = pd.DataFrame({"x": random.uniform(0, 10, 400), "kind": random.choice(["a", "b"], 400)})
    return Regressor(preset="smoke").fit(x, 2 * x["x"] + 0.5 * random.normal(size=400))


def test_a_line_is_held_beyond_the_data_and_after_saving(line, tmp_path):
    x = pd.DataFrame({"x": [5, -2.5, 11, 12.4, 20], "kind": "a"})
    lower, upper = line.predict_interval(x).T
    assert ((lower < 2 * x["x"]) & (2 * x["x"] < upper)).all()
    assert np.diff(line.predict(x)[2:]) == pytest.approx([2.8, 15.2], rel=0.05)
    assert (np.diff((upper - lower)[2:]) > 0).all()
    line.save(tmp_path)
    np.testing.assert_array_equal(load(tmp_path).predict_interval(x).T, (lower, upper))
    assert line.predict_novelty(x)[1].tolist() == ["", "x", "x", "x", "x"]


def test_a_widened_prediction_is_one_distribution(line):
    x = pd.DataFrame({"x": [14.0] * 2001, "kind": "a"})
    grid = np.linspace(*line.predict_interval(x[:1], 0.9)[0], len(x))
    assert np.trapezoid(np.exp(line.log_density(x, grid)), grid) == pytest.approx(0.9, abs=2e-3)


@pytest.mark.filterwarnings("ignore:.*new category|.*categor")
def test_a_new_category_widens_even_where_the_column_did_not_matter(line):
    usual, new = width(line, pd.DataFrame({"x": 5, "kind": ["a", "z"]}))
    assert new > 1.5 * usual


def test_a_new_combination_of_usual_values_widens():
    random = np.random.default_rng(0)
    x = random.uniform(-2, 2, (400, 1)) + 0.1 * random.normal(size=(400, 2))
    model = Regressor(preset="smoke").fit(x, x.sum(axis=1) + 0.1 * random.normal(size=400))
    usual, new = width(model, [[1.5, 1.5], [1.5, -1.5]])
    assert new > 1.5 * usual


@pytest.mark.parametrize("by_time", [False, True])
def test_a_dated_trend_and_its_season_carry_on(by_time):
    days = np.arange(0, 3000, 4)
    x = pd.DataFrame({"date": pd.Timestamp("2015-01-01") + pd.to_timedelta(days, "D")})
    y = 0.01 * days + 3 * np.sin(days / 58.13) + 0.5 * np.random.default_rng(0).normal(size=750)
    model = Regressor(preset="smoke").fit(x[:600], y[:600], **({"time": days[:600]} if by_time else {}))
    lower, upper = model.predict_interval(x[600:]).T
    assert np.mean((lower < y[600:]) & (y[600:] < upper)) > 0.8
    assert np.abs(model.predict(x[600:]) - y[600:]).mean() < 1.5  # a flat trend would miss by 3


def test_classes_fall_back_to_their_shares_and_their_sets_grow():
    x = np.random.default_rng(0).uniform(0, 4, (400, 1))
    model = Classifier(preset="smoke").fit(x, x[:, 0] > 3)
    np.testing.assert_allclose(model.predict_proba([[1e4]])[0, 1], np.mean(x > 3), atol=0.01)
    assert model.predict_set([[0.5], [-50]]).sum(axis=1).tolist() == [1, 2]


def test_a_method_that_widens_holds_a_gap_and_sees_no_test_target():
    random = np.random.default_rng(0)
    x = np.sort(random.uniform(-3, 3, (450, 1)), axis=0)
    y = 3 * np.sin(1.5 * x[:, 0] + 1.57) + 0.1 * random.normal(size=450)
    dataset, rest = from_memory(x, y, PROTOCOL), random.permutation(np.r_[:150, 300:450])
    split = replace(dataset.splits[0], fit=rest[50:], validation=rest[:50], test=np.arange(150, 300))

    def result(method, targets):
        own = replace(dataset, splits=(split,), targets=targets)
        cell = Cell(own, 0, Recipe(method), PROTOCOL.preset("smoke").small, Conditions(PROTOCOL, 0))
        return run_here(run_cells([cell], [SearchMemory()]))[0]

    plain, aware = result("bpd", y), result("bpd-aware", y)
    for metric in ("ll", "pooled_ll"):
        assert aware.score.metrics[metric] > plain.score.metrics[metric] + 1
    assert aware.score.steps > sum(entry.steps for entry in aware.journal) + aware.final.step
    blind = result("bpd-aware", np.where(np.isin(np.arange(450), split.test), 99, y))
    np.testing.assert_array_equal(blind.predictive.stds, aware.predictive.stds)


@pytest.mark.parametrize("heaviest", [0, 5])
def test_draws_of_unequal_weight_each_get_all_the_multiples(heaviest):
    weights, spreads = 0.01 + 0.9 * np.eye(10)[heaviest], np.array([0.05])
    wide = widened(GaussianMixture(weights, np.zeros((10, 1)), np.ones((10, 1))), spreads, ())
    assert wide.std**2 == pytest.approx(1 + np.mean(MULTIPLES**2) * spreads**2)


def test_bounds_narrow_the_std_as_they_do_the_quantiles(line):
    x, free = np.array([[5, 0], [10, 0], [10.5, 0], [40, 0.0]]), line._model
    bounded = replace(free, calibration=replace(free.calibration, bounds=(None, 20.0)))
    predictives = [each.predictive(x) for each in (bounded, free)]
    spreads = [
        np.std([each.quantile(level) for level in np.arange(0.5, 400) / 400], 0) for each in predictives
    ]
    np.testing.assert_allclose(predictives[0].std / predictives[1].std, np.divide(*spreads), atol=0.05)
    assert predictives[0].std[-1] == pytest.approx(0, abs=1e-6)


def novelty(training, new, kinds=None):
    return Extent.of(training, kinds or ("number",) * new.shape[1], PROTOCOL.encoding).novelty(new)[0]


@pytest.mark.parametrize("shape", [np.asarray, np.exp])
def test_ordinary_rows_of_a_wide_table_are_not_new_but_a_later_date_is(shape):
    random = np.random.default_rng(0)
    raw = np.column_stack([random.uniform(0, 1, 1200), shape(random.normal(size=(1200, 100)))])
    assert np.mean(novelty(raw[:200], raw[200:]) > NEW) < 0.12
    raw[200:, 0] = 1.25
    assert (novelty(raw[:200], raw[200:]) > NEW).all()


@pytest.mark.parametrize(("column", "value"), [(0, np.nan), (3, np.nan), (3, 2), (4, 1)])
def test_an_empty_cell_or_a_rare_value_is_no_new_combination_and_hides_none(column, value):
    random, kinds = np.random.default_rng(0), ("number",) * 3 + ("category", "number")
    alike = random.normal(size=(2000, 1)) + 0.1 * random.normal(size=(2000, 3))
    raw = np.column_stack([alike, random.choice(3, 2000, p=[0.6, 0.39, 0.01]), random.random(2000) < 0.01])
    new = raw[1500:].copy()
    new[:, column] = value
    assert np.mean(novelty(raw[:1500], new, kinds) > NEW) < 0.03
    new[:, 1:3] = 1, -1
    assert (novelty(raw[:1500], new, kinds) > NEW).all()


def test_a_new_identifier_is_no_novelty():
    random = np.random.default_rng(0)
    x = pd.DataFrame({"order_id": np.arange(200), "x": random.normal(size=200)})
    model = Regressor(preset="smoke with budgets 40, trials 1").fit(x, x["x"] + random.normal(size=200))
    assert model.predict_novelty(pd.DataFrame({"order_id": 90_000, "x": [0, 9]}))[1].tolist() == ["", "x"]


def rise(days, targets, later, rows=slice(None)):
    """How far the trends of some of these rows carry the target on, at a later day in every column."""
    dates = pd.DataFrame(days).add_prefix("date").apply(pd.to_datetime, unit="D")
    dataset = from_memory(dates, targets, PROTOCOL, test_share=0)
    encoder = Encoder.fit(dataset, np.arange(len(days)), PROTOCOL.encoding)
    trends = find_trends(dataset.inputs[rows], targets[rows], encoder, PROTOCOL.encoding)
    inside, shifts = carried(trends, np.full((1, days.shape[1]), later), encoder.target_scale)
    return inside[0, 0], shifts[0]


def test_dates_that_go_together_carry_one_trend():
    days = np.arange(300.0)[:, None] + np.random.default_rng(0).integers(0, 3, (300, 3))
    targets = (np.arange(300) / 30) ** 2
    assert rise(days, targets, 400.0)[1] == pytest.approx(rise(days[:, :1], targets, 400.0)[1], rel=0.1)


def test_a_fold_shorter_than_a_year_moves_no_date_back_by_one():
    days = np.arange(600.0)[:, None]
    inside, shift = rise(days, 0.01 * days[:, 0], 310.0, slice(300))
    assert (inside, shift) == pytest.approx((296, 0.14), rel=0.02)
