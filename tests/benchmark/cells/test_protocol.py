import functools
import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, stats

from benchmark.cells.bundle import Bundle
from benchmark.cells.final import FinalData, TrainWinners, Winner
from benchmark.cells.scoring import score_cell
from benchmark.cells.searches import best_entry
from benchmark.cells.trials import Check, SearchData, better, validate
from benchmark.data import catalog
from benchmark.protocol import PROTOCOL
from benchmark.store.journal import Entry
from benchmark.store.scores import to_frame
from benchmark.training.learner import Rows
from benchmark.training.recipes import Recipe
from benchmark.training.setup import Conditions
from benchmark.training.trainer import Trainer
from tests import support
from tests.support import SMOKE, config, easy_rows, setup

DIABETES = catalog.load("diabetes", PROTOCOL)


def tuned(folder, dataset=DIABETES, name="bpd"):
    bundle = Bundle(dataset, (0,), Recipe(name, fixed=(("per_input_noise", 1),)), SMOKE, Conditions(PROTOCOL))
    return bundle, support.tuned(bundle, folder)


def timeless(journal):
    return [replace(entry, seconds=0) for entry in journal]


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return tuned(tmp_path_factory.mktemp("clean"))


def test_changing_the_test_targets_changes_nothing_but_the_scores(clean, tmp_path):
    targets = DIABETES.targets.copy()
    targets[DIABETES.splits[0].test] += 1000
    changed = tuned(tmp_path, replace(DIABETES, targets=targets))
    (before, first), (after, second) = score_cell(*clean), score_cell(*changed)
    assert timeless(changed[1].journal) == timeless(clean[1].journal)
    np.testing.assert_equal(first.arrays(), second.arrays())
    before, after = to_frame([before, after]).astype(str).to_dict("records")
    moved = {name for name, value in before.items() if str(value) != str(after[name])}
    scores = {"rmse", "ll", "ll_gaussian", "ll_uncalibrated", "crps", "coverage95", "coverage_error", "rce"}
    assert moved == {*scores, "seconds"}


def test_changing_the_test_inputs_changes_no_weight(clean, tmp_path):
    inputs = DIABETES.inputs.copy()
    inputs[DIABETES.splits[0].test] *= 7
    model = tuned(tmp_path, replace(DIABETES, inputs=inputs))[1].retrained.model
    np.testing.assert_equal(model.state, clean[1].retrained.model.state)
    assert model.noise_factor == clean[1].retrained.model.noise_factor


def test_the_final_model_trains_for_the_validated_epochs_and_has_the_validated_noise(clean):
    (_, cell), split = clean, DIABETES.splits[0]
    model = cell.retrained.model
    assert cell.winner.validation_ll == max(entry.validation_ll for entry in cell.journal)
    assert model.state["step"] == round(cell.winner.best_step * len(split.train) / len(split.fit))
    mixture = model.predict(cell.encoder.inputs(DIABETES.inputs[split.validation]))
    stds = stats.gmean(mixture.stds[..., None] * mixture.spreads, axis=2, weights=mixture.shares)
    noise = stds * model.noise_factor * DIABETES.targets[split.train].std()
    assert stats.gmean(np.sqrt(np.mean(noise**2, axis=0))) == pytest.approx(
        cell.winner.typical_noise * (1 + 0.75 / math.sqrt(len(split.validation))), rel=1e-6
    )


def test_the_final_model_of_a_method_that_fits_itself_keeps_its_trials_noise_factor(tmp_path):
    cell = support.tuned(Bundle(DIABETES, (0,), Recipe("gp"), SMOKE, Conditions(PROTOCOL)), tmp_path)
    margin = 1 + 0.75 / math.sqrt(len(DIABETES.splits[0].validation))
    assert cell.retrained.model.noise_factor == pytest.approx(cell.winner.noise_factor * margin)


def test_promoted_trials_continue_where_they_stopped(tmp_path, monkeypatch):
    steps, advance = [], Trainer.advance

    def counting(self, budget):
        steps.append((budget - self.step) * len(self))
        advance(self, budget)

    monkeypatch.setattr(Trainer, "advance", counting)
    bundle, cell = tuned(tmp_path, name="ensemble")
    assert bundle.search_steps == 5 * (6 * 30 + 2 * 60)
    assert sum(steps) == bundle.search_steps + 5 * cell.final_steps == score_cell(bundle, cell)[0].steps


def test_validation_scores_in_original_units_after_fitting_the_noise():
    y, mean = np.array([0.3, -1.0, 2.0, 0.1]), np.array([[0.0, -0.5, 1.0, 0.0]])
    split = SearchData(easy_rows(), Rows(np.zeros((4, 3)), y), target_scale=10.0)
    check = validate(
        {"weights": np.ones(1), "mean": mean, "std": np.full((1, 4), 0.01)},
        split,
        7,
        replace(PROTOCOL.noise, doubt=0),
    )
    best = optimize.minimize_scalar(
        lambda std: -stats.norm.logpdf(10 * y, 10 * mean[0], std).mean(), bounds=(0.1, 100), method="bounded"
    )
    assert (check.merit, check.typical_noise) == pytest.approx((-best.fun, best.x), rel=1e-6)
    assert (
        validate({"weights": np.ones(1), "mean": mean * math.nan, "std": mean}, split, 7, PROTOCOL.noise)
        is None
    )


def test_nan_never_wins_across_trials_or_within_one():
    entries = [
        Entry(i, (0, 0, i), 1, {}, False, ll, 1, None, None, 1, 0.0)
        for i, ll in enumerate((None, -1.0, -0.5))
    ]
    assert best_entry(entries) is entries[2]
    assert best_entry(entries[:1]) is None
    assert functools.reduce(better, [Check(1, -1.0), Check(2, -0.5), None]) == Check(2, -0.5)


@pytest.mark.parametrize(("validated", "restarts"), [(-5.0, 0), (5.0, 2)])
def test_a_final_model_far_below_the_validated_score_starts_again(validated, restarts):
    rows = easy_rows()
    data = {0: FinalData(rows, rows, 1.0, rows.inputs[:3])}
    (result,) = TrainWinners(setup("dun"), (Winner(0, config("dun"), 0, 20, validated, 0.5),))(data)
    assert result.restarts == restarts
    assert result.test.mean.shape == (3,)


def test_a_noise_that_overflows_in_one_row_fails_the_trial():
    rows, std = Rows(np.zeros((4, 1)), np.linspace(-1, 1, 4)), np.array([[1e160, 1, 1, 1]])
    prediction = {"weights": np.ones(1), "mean": np.zeros((1, 4)), "std": std}
    assert validate(prediction, SearchData(rows, rows), 7, PROTOCOL.noise) is None
