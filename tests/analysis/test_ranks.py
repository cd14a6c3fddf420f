import numpy as np
import pytest

from analysis.metrics import METRICS
from analysis.statistics.failures import with_failures
from analysis.statistics.standings import rank_methods
from tests.analysis.synthetic import cells


def ranked(values, column="ll"):
    datasets = list(dict.fromkeys(name for name, _ in values))
    return rank_methods(with_failures(cells(values, column)), datasets, METRICS[column])


def test_mean_rank_and_its_standard_deviation_by_hand():
    means = {"x": (-1, -2, -3), "y": (-2, -1, -3), "z": (-1, -3, -2)}
    ranking = ranked(
        {(name, m): [v - 1, v + 1] for name in means for m, v in zip("abc", means[name], strict=True)}
    )
    assert ranking.ranks.to_numpy().tolist() == [[1, 2, 3], [2, 1, 3], [1, 3, 2]]
    assert ranking.mean.to_dict() == pytest.approx({"a": 4 / 3, "b": 2, "c": 8 / 3})
    assert ranking.complete.std().to_dict() == pytest.approx({"a": 3**-0.5, "b": 1, "c": 3**-0.5})


def test_lower_error_is_better_and_ties_share_a_rank_in_any_order_of_summation():
    ranking = ranked(
        {("x", "a"): [0.1, 0.2, 0.3], ("x", "b"): [0.3, 0.2, 0.1], ("x", "c"): [0.5] * 3}, "error"
    )
    assert ranking.mean.to_dict() == {"a": 1, "b": 1, "c": 3}
    assert ranking.complete.std().isna().all()


def test_a_missing_cell_drops_its_split_for_every_method():
    # On its own splits b would win, having missed the hard one.
    ranking = ranked({("x", "a"): [-1, -9], ("x", "b"): [-2, np.nan]})
    assert ranking.mean.to_dict() == {"a": 1, "b": 2}


def test_a_data_set_with_a_gap_is_ranked_but_left_out_of_the_mean():
    ranking = ranked(
        {
            ("x", "a"): [3],
            ("x", "b"): [2],
            ("x", "c"): [1],
            ("y", "a"): [np.nan],
            ("y", "b"): [1],
            ("y", "c"): [2],
        }
    )
    assert ranking.ranks.loc["y"].dropna().to_dict() == {"b": 2, "c": 1}
    assert ranking.left_out == ["y"]
    assert ranking.mean.to_dict() == {"a": 1, "b": 2, "c": 3}


def test_methods_that_fail_share_the_last_rank():
    ranking = ranked({("x", "a"): [1, 1], ("x", "b"): [2, None], ("x", "c"): [None, None]})
    assert ranking.mean.to_dict() == {"a": 1, "b": 3, "c": 3}


@pytest.mark.parametrize(
    "values",
    [
        {("x", "a"): [1, np.nan], ("x", "b"): [np.nan, 2]},
        {("x", "a"): [1], ("y", "b"): [2]},
        {("x", "a"): [1]},
        {("x", "a"): [None]},
    ],
)
def test_too_little_data_gives_no_rank(values):
    ranking = ranked(values)
    assert ranking.complete.empty
    assert "x" in ranking.left_out


def with_ranks(*rows):
    return ranked({(f"d{i}", "abcd"[m]): [-rank] for i, row in enumerate(rows) for m, rank in enumerate(row)})


def test_intervals_by_hand():
    intervals = with_ranks(*[(1, 2, 3, 4), (1, 3, 2, 4)] * 2, (1, 2, 4, 3)).intervals
    # b has the ranks 2, 3, 2, 3, 2: a variance of 0.3. The t quantile on 4 degrees of freedom is 2.7764.
    half = 2.7764 * (0.3 / 5) ** 0.5
    b = intervals["b"]
    assert (b.low, b.mean, b.high, b.count) == pytest.approx((2.4 - half, 2.4, 2.4 + half, 5), abs=1e-4)
    assert intervals["d"].high == 4
    assert np.isnan([intervals["a"].low, intervals["a"].high]).all()
    assert with_ranks((1, 2), (2, 1)).intervals["a"].low == 1


def test_friedman_by_hand():
    # The statistic is 12 / (n k (k + 1)) times the squared deviations of the rank sums, here 5, 8 and 11.
    # On two degrees of freedom its p-value is exp(-statistic / 2).
    rows = (1, 2, 3), (1, 2, 3), (2, 1, 3), (1, 3, 2)
    assert with_ranks(*rows).friedman == pytest.approx(np.exp(-18 / 4 / 2))
    assert with_ranks(*rows, (2, 1)).friedman == with_ranks(*rows).friedman


def test_friedman_gives_ties_their_middle_rank():
    # Rank sums of 4.5, 4.5 and 9 give 13.5 / 3, which the correction for ties divides by 3/4.
    assert with_ranks(*[(1, 1, 3)] * 3).friedman == pytest.approx(np.exp(-6 / 2))
    assert with_ranks(*[(1, 1, 1)] * 3).friedman == 1


@pytest.mark.parametrize("rows", [[(1, 2)] * 9, [(1, 2, 3)] * 2])
def test_friedman_needs_three_methods_and_three_data_sets(rows):
    assert np.isnan(with_ranks(*rows).friedman)
