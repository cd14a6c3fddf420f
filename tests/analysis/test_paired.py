import itertools

import numpy as np
import pytest
from statsmodels.stats.multitest import multipletests

from analysis.metrics import METRICS
from analysis.statistics.paired import (
    bootstrap_interval,
    compare,
    corrected_interval,
    holm,
    least_p_holm,
    wilcoxon,
)
from tests.analysis.synthetic import cells, dataset


def compared(values, column="ll"):
    datasets = [dataset(name) for name in dict.fromkeys(name for name, _ in values)]
    methods = list(dict.fromkeys(method for _, method in values))
    found = compare(cells(values, column), datasets, methods, "ref", METRICS[column])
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


def test_holm_by_hand():
    # Losing on all of n data sets gives p = 2 / 2^n. The last method ties on all of them.
    losses = {"a": 7, "b": 9, "c": 7, "d": 2, "e": 0}
    values = {(f"d{i}", "ref"): [0.0] for i in range(9)}
    values |= {(f"d{i}", m): [-1.0 - i if i < n else 0.0] for i in range(9) for m, n in losses.items()}
    found = compared(values).values()
    assert [one.p_value for one in found] == pytest.approx([1 / 64, 1 / 256, 1 / 64, 1 / 2, 1])
    assert [one.p_holm for one in found] == pytest.approx([4 / 64, 5 / 256, 4 / 64, 1, 1])
    assert compared({("x", "ref"): [1.0]}) == {}


def test_wilcoxon_by_hand():
    assert wilcoxon(np.arange(1.0, 10)) == pytest.approx(2 / 512)
    # The negative ranks sum to 2; of 32 sign patterns, {}, {1} and {2} sum to no more.
    assert wilcoxon(np.array([1.0, -2, 3, 4, 5, 0])) == pytest.approx(2 * 3 / 32)
    assert wilcoxon(np.zeros(9)) == 1


def test_bootstrap_matches_the_enumeration_of_all_resamples():
    differences = np.array([0.1, 0.7, -0.4, 1.9, 0.3])
    means = np.mean(list(itertools.product(differences, repeat=5)), axis=1)
    interval = bootstrap_interval(differences)
    for end, level in ((interval.low, 0.025), (interval.high, 0.975)):
        # 0.005 is three standard errors of a share of 10,000 resamples.
        assert np.mean(means < end - 1e-9) - 0.005 < level < np.mean(means < end + 1e-9) + 0.005
    assert interval == bootstrap_interval(differences)
    assert np.isnan(bootstrap_interval(differences[:4]).low)


def sweep(datasets):
    """Seven methods that each lose to the reference on every data set."""
    values = {(f"d{i}", "ref"): [0.0] for i in range(datasets)}
    return values | {(f"d{i}", f"m{m}"): [-1.0 - i] for i in range(datasets) for m in range(7)}


def test_one_method_against_seven_on_nine_data_sets_can_reject():
    found = compared(sweep(9))
    assert [one.p_holm for one in found.values()] == pytest.approx([7 * 2 / 512] * 7)
    assert {one.verdict for one in found.values()} == {"worse"}


@pytest.mark.parametrize("datasets", [2, 8, 9])
def test_the_least_adjusted_p_is_what_a_sweep_attains(datasets):
    assert least_p_holm(datasets, 7) == pytest.approx(compared(sweep(datasets))["m0"].p_holm)


def test_on_eight_data_sets_the_same_sweep_cannot_tell():
    one = compared(sweep(8))["m0"]
    assert one.across.high < 0
    assert one.p_value < 0.05 < one.p_holm
    assert one.verdict == "cannot tell"


def test_rmse_is_a_log_ratio_on_the_splits_that_each_pair_shares():
    values = {
        ("x", "ref"): [2, 4, 8],
        ("x", "a"): [1, 2.01, None],
        ("x", "b"): [2, 4, 64],
        ("x", "c"): [None],
    }
    found = compared(values, "rmse")
    a, b = found["a"].within["x"], found["b"].within["x"]
    assert (a.count, a.mean, a.verdict(-1)) == (2, pytest.approx(np.log(0.5), abs=0.01), "better")
    assert (b.count, b.mean) == (3, pytest.approx(np.log(2)))
    assert "c" not in found
    assert found["a"].verdict == "cannot tell"


@pytest.mark.parametrize("p_values", [[0.04], [0.03, 0.01, 0.9, 0.011, 0.03], [0.6, 1.0, 0.5]])
def test_holms_adjustment_is_that_of_statsmodels(p_values):
    assert holm(p_values) == multipletests(p_values, method="holm")[1].tolist()
