import numpy as np
import pytest

from benchmark.data.resolution import resolution_of

RANDOM = np.random.default_rng(0)
GRADES = RANDOM.normal(5.6, 0.8, 1500).round()
SMOOTH = RANDOM.normal(size=1000)


@pytest.mark.parametrize(
    ("targets", "expected"),
    [
        (GRADES, 1),
        (GRADES[:20], 1),
        (np.r_[GRADES, [5.636] * 30, 5.001, 999_999], 1),
        (1e9 + 0.37 * GRADES, 0.37),
        (np.float32(0.1) * GRADES.astype(np.float32), 0.1),
        (RANDOM.poisson(0.02, 1000), 1),
        (RANDOM.normal(30, 15, 900).round(2), 0.01),
        (np.repeat([0, 0.1, 1, 2, 3, 4, 5], 50), 0.1),
        (np.r_[np.zeros(900), RANDOM.poisson(9, 100)], 1),
        (np.full(9, 3.0), 0),
        (np.array([-8e307, 0, 8e307]), 8e307),
    ],
)
def test_the_resolution_is_the_step_of_the_targets(targets, expected):
    assert resolution_of(targets) == pytest.approx(expected, rel=1e-5)


def test_untied_targets_have_cells_too_narrow_to_hide_an_error():
    assert 0 < resolution_of(SMOOTH) < 2e-5


def test_a_value_that_many_rows_share_has_a_cell_of_the_other_values_usual_gap():
    assert 2e-4 < resolution_of(np.r_[np.zeros(700), SMOOTH]) < 2e-3
