"""Wild cells, tied targets and few validation rows, through whole cells."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from benchmark.protocol import PROTOCOL
from benchmark.runs.cell import Cell
from benchmark.training.learner import Conditions, Rows
from benchmark.training.recipes import Recipe
from benchmark.training.train import TrialData, validate
from tests.reading import from_memory
from tests.support import SMOKE, easy_rows, result_of

GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal(size=(400, 2))
Y = 3 * X[:, 0] + X[:, 1] + GENERATOR.normal(0, 0.5, 400)


def metrics(dataset):
    sizes = replace(SMOKE, budgets=(200, 600))
    return result_of(Cell(dataset, 0, Recipe("plain"), sizes, Conditions(PROTOCOL))).score.metrics


@pytest.mark.parametrize("rows", ["fit", "validation"])
@pytest.mark.parametrize("role", ["inputs", "targets"])
def test_one_wild_cell_does_not_ruin_a_fit(role, rows):
    clean = from_memory(X, Y)
    values = getattr(clean, role).copy()
    values.reshape(400, -1)[getattr(clean.splits[0], rows)[0], 0] = 999_999
    expected, found = metrics(clean), metrics(replace(clean, **{role: values}))
    assert found["rmse"] < 1.5 * expected["rmse"] < Y.std() / 4
    assert found["ll"] > expected["ll"] - 0.6


@pytest.mark.parametrize(("fitted", "validating"), [(2, 1), (4, 0), (0, 4)])
def test_a_code_in_a_few_targets_does_not_ruin_a_fit(fitted, validating):
    clean = from_memory(X, Y)
    targets, split = clean.targets.copy(), clean.splits[0]
    targets[np.r_[split.fit[:fitted], split.validation[:validating]]] = 999_999
    found = metrics(replace(clean, targets=targets))
    assert found["rmse"] < Y.std() / 4
    assert found["ll"] > stats.norm.logpdf(Y, Y.mean(), Y.std()).mean() + 0.5


def test_a_search_validates_on_the_targets_that_its_final_model_learns():
    clean = from_memory(X, Y)
    targets, split = clean.targets.copy(), clean.splits[0]
    targets[split.validation] += 10_000
    cell = Cell(replace(clean, targets=targets), 0, Recipe("plain"), SMOKE, Conditions(PROTOCOL))
    seen = cell.for_search()[1].validation.targets
    fitted = targets[split.fit]
    np.testing.assert_allclose(seen, (targets[split.validation] - fitted.mean()) / fitted.std(), rtol=1e-5)


def test_whole_number_targets_cannot_score_above_zero():
    found = metrics(from_memory(X.round(), X[:, 0].round(), task="regression"))
    assert found["rmse"] < 0.1
    assert -0.2 < found["ll"] <= 1e-6
    assert found["ll_uncalibrated"] <= 1e-6


@pytest.mark.parametrize("rows", [4, 400])
def test_the_noise_factor_is_trusted_by_the_number_of_validation_rows(rows):
    y = np.resize([0.05, -0.05], rows)
    split = TrialData(easy_rows(), Rows(np.zeros((rows, 3)), y), target_scale=1.0)
    unit = {"weights": np.ones(1), "mean": np.zeros((1, rows)), "std": np.ones((1, rows))}
    check, factor = validate(unit, split, 7, PROTOCOL.noise), math.pow(0.05, rows / (rows + 5))
    assert check.typical_noise == pytest.approx(factor, rel=1e-4)
    assert check.merit == pytest.approx(stats.norm.logpdf(0.05, scale=factor), rel=1e-4)
