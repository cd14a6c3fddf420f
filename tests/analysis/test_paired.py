import itertools

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from analysis.metrics import METRICS
from analysis.statistics.failures import with_failures
from analysis.statistics.paired import compare, corrected_interval, holm, lead, max_t, t_interval
from tests.analysis.synthetic import cells, dataset


def compared(values, column="ll"):
    datasets = [dataset(name) for name in dict.fromkeys(name for name, _ in values)]
    methods = list(dict.fromkeys(method for _, method in values))
    found = compare(
        with_failures(cells(values, column)),
        datasets,
        [(m, "ref") for m in methods if m != "ref"],
        METRICS[column],
    )
    return {one.method: one for one in found}


def test_nadeau_bengio_by_hand():
    # s^2 = 2.5, variance = (1/5 + 1/9) 2.5 = 7/9, and the t quantile on 4 degrees of freedom is 2.7764.
    interval = corrected_interval(np.array([1.0, 2, 3, 4, 5]), test_share=0.1)
    assert (interval.low, interval.mean, interval.high) == pytest.approx((0.5514, 3, 5.4486), abs=1e-4)
    assert (interval.verdict(1), interval.verdict(-1)) == ("better", "worse")


def test_the_correction_withholds_a_verdict_that_the_plain_t_interval_would_give():
    # The plain interval is 2.2 +- 1.96.
    assert corrected_interval(np.array([1.0, 2, 3, 4, 5]) - 0.8, 0.1).verdict(1) == "cannot tell"


@pytest.mark.parametrize("differences", [[2.0], [0.3 - 0.2, 0.2 - 0.1], [0.0, 0.0]])
def test_no_spread_gives_no_interval(differences):
    interval = corrected_interval(np.array(differences), 0.1)
    assert np.isnan(interval.low)
    assert interval.verdict(1) == "cannot tell"


def test_the_t_interval_and_its_p_value_are_scipys():
    values = np.array([0.1, 0.7, -0.4, 1.9, 0.3])
    found, wanted = t_interval(values), stats.ttest_1samp(values, 0)
    assert (found.low, found.high, found.p_value) == pytest.approx(
        (*wanted.confidence_interval(), wanted.pvalue)
    )


@pytest.mark.parametrize(
    ("differences", "wanted"), [([3, -1], 0.5), ([-1e-9, -5], -1), ([0, 0], 0), ([9, 9, -np.inf], -1)]
)
def test_the_lead_by_hand(differences, wanted):
    assert lead(np.array(differences, float)) == wanted


def test_max_t_is_the_closed_test_of_every_subset_of_the_methods():
    leads = np.clip(np.random.default_rng(0).normal([0, 0.9, -0.5, 0.3], 0.6, (8, 4)), -1, 1)

    def p_of(subset):
        flipped = [np.array(signs) @ leads[:, subset] for signs in itertools.product([1, -1], repeat=8)]
        return np.mean(np.abs(flipped).max(axis=1) >= np.abs(flipped[0]).max())

    subsets = [list(each) for size in range(1, 5) for each in itertools.combinations(range(4), size)]
    wanted = [max(p_of(each) for each in subsets if method in each) for method in range(4)]
    assert max_t(leads) == pytest.approx(wanted)
    assert min(wanted) < 0.05 < max(wanted)


def test_on_many_data_sets_a_sample_of_flips_gives_the_sign_tests_p_value():
    (found,) = max_t(np.array([[1.0]] * 25 + [[-1.0]] * 11))
    assert found == pytest.approx(stats.binomtest(25, 36).pvalue, abs=0.004)


def simulated(seed, datasets, gain=0.0, noise="normal"):
    """Data sets x 5 splits x 15 methods. The first is the reference, and the second leads the rest by `gain`."""
    random = np.random.default_rng(seed)
    draw = getattr(random, noise)
    values = -draw(size=(datasets, 1, 15)) - draw(size=(datasets, 5, 15))
    values[..., 1] += gain
    return values * random.lognormal(size=(datasets, 1, 1))


def p_values(values):
    differences = values[..., 1:] - values[..., :1]
    return np.array(max_t(differences.sum(axis=1) / np.abs(differences).sum(axis=1)))


@pytest.mark.parametrize("noise", ["normal", "lognormal"])
def test_of_a_thousand_tables_of_equal_methods_one_in_twenty_gives_any_verdict(noise):
    false = [p_values(simulated(seed, 9, noise=noise)).min() < 0.05 for seed in range(1000)]
    assert np.mean(false) == pytest.approx(0.05, abs=0.02)


@pytest.mark.parametrize("noise", ["normal", "lognormal"])
def test_the_level_holds_over_all_pairs_too(noise):
    first, second = np.triu_indices(15, 1)
    tables = (simulated(seed, 9, noise=noise) for seed in range(400))
    found = (values[..., first] - values[..., second] for values in tables)
    false = [min(max_t(each.sum(axis=1) / np.abs(each).sum(axis=1))) < 0.05 for each in found]
    assert 0.01 < np.mean(false) < 0.07


def test_one_better_method_among_fourteen_is_found_and_brings_no_false_verdicts():
    found = np.array([p_values(simulated(seed, 9, gain=3.0)) < 0.05 for seed in range(500)])
    assert found[:, 0].mean() > 0.85
    assert found[:, 1:].any(axis=1).mean() < 0.07


def as_cells(values):
    names = ["ref", *(f"m{m}" for m in range(1, values.shape[2]))]
    return {(f"d{i}", name): rows[:, m] for i, rows in enumerate(values) for m, name in enumerate(names)}


def test_a_comparison_of_many_data_sets_has_those_p_values():
    values = simulated(0, 9, gain=3.0)
    found = compared(as_cells(values))
    assert [one.p_value for one in found.values()] == pytest.approx(p_values(values))
    assert {name: one.verdict for name, one in found.items() if one.verdict != "cannot tell"} == {
        "m1": "better"
    }


@pytest.mark.parametrize("datasets", [1, 3, 5, 6, 9, 20])
def test_a_reference_that_is_far_behind_is_worse_than_all_fourteen_on_any_number_of_data_sets(datasets):
    values = simulated(0, datasets)
    values[..., 0] -= 20 * values.std(axis=(1, 2))[:, None]
    assert [one.verdict for one in compared(as_cells(values)).values()] == ["better"] * 14


def test_on_few_data_sets_a_verdict_needs_each_of_them_and_allows_for_the_number_of_methods():
    clear, narrow = np.array([9.0, 10, 11, 10, 10]), np.array([1.0, 2, 3, 4, 5])
    leads = {"clear": clear, "narrow": narrow, "split": -clear, "level": narrow - 3}
    values = {(name, "ref"): np.zeros(5) for name in "xy"}
    values |= {("x", name): clear for name in leads} | {("y", name): own for name, own in leads.items()}
    found = compared(values)
    assert [one.verdict for one in found.values()] == ["better", *["cannot tell"] * 3]
    alone = 2 * stats.t.sf(3 / (7 / 9) ** 0.5, 4)  # as in the test of Nadeau and Bengio's interval
    assert alone < 0.05 < found["narrow"].p_value == pytest.approx(3 * alone)
    assert compared({("x", "ref"): [1.0]}) == {}


def test_rmse_is_a_log_ratio_on_the_splits_that_each_pair_shares():
    values = {
        ("x", "ref"): [2, 4, 8],
        ("x", "a"): [1, 2.01, np.nan],
        ("x", "b"): [2, 4, 64],
        ("x", "c"): [np.nan],
    }
    found = compared(values, "rmse")
    a, b = found["a"].within["x"], found["b"].within["x"]
    assert (a.count, a.mean, a.verdict(-1)) == (2, pytest.approx(np.log(0.5), abs=0.01), "better")
    assert (b.count, b.mean) == (3, pytest.approx(np.log(2)))
    assert "c" not in found


@pytest.mark.parametrize("p_values", [[0.04], [0.03, 0.01, 0.9, 0.011, 0.03], [0.6, 1.0, 0.5]])
def test_holms_adjustment_is_that_of_statsmodels(p_values):
    assert holm(p_values) == multipletests(p_values, method="holm")[1].tolist()
