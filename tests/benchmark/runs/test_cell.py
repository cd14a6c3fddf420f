import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from ConfigSpace import ConfigurationSpace
from scipy import optimize, stats
from torch import nn

from benchmark.data import catalog
from benchmark.execution.driver import run_here, together
from benchmark.protocol import PROTOCOL
from benchmark.runs.cell import Cell, Trials, final_model
from benchmark.runs.estimate import _held_bytes
from benchmark.store.journal import Entry, SearchMemory, best_entry
from benchmark.store.scores import to_frame
from benchmark.training.learner import Conditions, Rows
from benchmark.training.lookup import resolve_method
from benchmark.training.recipes import Recipe
from benchmark.training.train import Train, Trained, Trial, TrialData, validate
from benchmark.training.trainer import Trainer
from tests.support import MFVI, SMOKE, config, easy_rows, result_of

DIABETES = catalog.load("diabetes", PROTOCOL)


def cell_of(name="bpd", dataset=DIABETES, split=0):
    return Cell(dataset, split, Recipe(name, fixed=(("per_input_noise", 1),)), SMOKE, Conditions(PROTOCOL))


def timeless(journal):
    return [replace(entry, seconds=0) for entry in journal]


@pytest.fixture(scope="module")
def clean():
    return result_of(cell_of())


def test_changing_the_test_targets_changes_nothing_but_the_scores(clean):
    targets = DIABETES.targets.copy()
    targets[DIABETES.splits[0].test] += 1000
    changed = result_of(cell_of(dataset=replace(DIABETES, targets=targets)))
    assert timeless(changed.journal) == timeless(clean.journal)
    np.testing.assert_equal(clean.predictive.arrays(), changed.predictive.arrays())
    before, after = to_frame([clean.score, changed.score]).astype(str).to_dict("records")
    moved = {name for name, value in before.items() if str(value) != str(after[name])}
    scores = {"rmse", "ll", "ll_gaussian", "ll_uncalibrated", "crps", "coverage95", "coverage_error", "rce"}
    scores.add("interval_score")
    assert moved == {
        *scores,
        *(f"pooled_{name}" for name in scores),
        "new_ll",
        "new_rmse",
        "new_crps",
        "seconds",
    }


def test_the_estimate_of_memory_counts_the_pools_trials_which_predict_as_much_as_the_final_model(clean):
    final = sum(each.nbytes for each in clean.predictive.arrays().values())
    assert _held_bytes(cell_of()) - DIABETES.inputs.nbytes == pytest.approx(2 * final, rel=0.05)


def test_changing_the_test_inputs_changes_no_weight(clean):
    inputs = DIABETES.inputs.copy()
    inputs[DIABETES.splits[0].test] *= 7
    model = result_of(cell_of(dataset=replace(DIABETES, inputs=inputs))).final.model
    np.testing.assert_equal(model.state, clean.final.model.state)
    assert model.noise_factor == clean.final.model.noise_factor


def test_the_final_model_trains_for_the_validated_epochs_and_has_the_validated_noise(clean):
    split, model, winner = DIABETES.splits[0], clean.final.model, best_entry(clean.journal)
    assert (
        clean.score.validation_ll
        == winner.validation_ll
        == max(entry.validation_ll for entry in clean.journal)
    )
    assert model.state["step"] == round(winner.best_step * len(split.train) / len(split.fit))
    mixture = model.predict(cell_of().encoder.inputs(DIABETES.inputs[split.validation]))
    stds = stats.gmean(mixture.stds[..., None] * mixture.spreads, axis=2, weights=mixture.shares)
    noise = stds * model.noise_factor * DIABETES.targets[split.train].std()
    assert stats.gmean(np.sqrt(np.mean(noise**2, axis=0))) == pytest.approx(
        winner.typical_noise * (1 + 0.75 / math.sqrt(len(split.validation))), rel=1e-6
    )


def test_the_final_model_of_a_method_that_fits_itself_keeps_its_trials_noise_factor():
    result = result_of(Cell(DIABETES, 0, Recipe("gp"), SMOKE, Conditions(PROTOCOL)))
    margin = 1 + 0.75 / math.sqrt(len(DIABETES.splits[0].validation))
    assert result.final.model.noise_factor == pytest.approx(best_entry(result.journal).noise_factor * margin)


def test_promoted_trials_continue_where_they_stopped(monkeypatch):
    steps, advance = [], Trainer.advance

    def counting(self, budget):
        steps.append((budget - self.step) * len(self))
        advance(self, budget)

    monkeypatch.setattr(Trainer, "advance", counting)
    score = result_of(cell_of("ensemble")).score
    assert SMOKE.search_steps == 6 * 30 + 2 * 60
    assert sum(steps) == 5 * (SMOKE.search_steps + score.final_steps) == score.steps


def test_validation_scores_in_original_units_after_fitting_the_noise():
    y, mean = np.array([0.3, -1.0, 2.0, 0.1]), np.array([[0.0, -0.5, 1.0, 0.0]])
    split = TrialData(easy_rows(), Rows(np.zeros((4, 3)), y), target_scale=10.0)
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
    assert validate(
        {"weights": np.ones(1), "mean": mean * math.nan, "std": mean}, split, 7, PROTOCOL.noise
    ).failed


def test_nan_never_wins_across_trials_or_within_one(monkeypatch):
    entries = [
        Entry(i, (0, 0, i), 1, {}, False, ll, 1, None, None, 1, 0.0)
        for i, ll in enumerate((None, -1.0, -0.5))
    ]
    assert best_entry(entries) is entries[2]
    assert best_entry(entries[:1]) is None
    stops = [Trained(1, -1.0), Trained(2, -0.5), Trained(3)]
    monkeypatch.setattr(Train, "__call__", lambda self, data: [stops])
    trials = Trials(*cell_of().for_search(), SearchMemory())
    assert run_here(together([trials.evaluate([Trial(config("bpd", prior_depth=2), 3)])])) == [[-0.5]]
    assert trials.journal[0].best_step == 2


def winning(validated, depth=2):
    """A journal whose one trial claims this score."""
    return [
        Entry(0, (0, 0, 0), 20, config("dropout", depth=depth), False, validated, 20, 50.0, None, 20, 0.0)
    ]


@pytest.mark.parametrize(("validated", "restarts"), [(-50.0, 0), (5.0, 2)])
def test_a_final_model_far_below_the_validated_score_starts_again(validated, restarts):
    (attempts,) = run_here(together([final_model(cell_of("dropout"), winning(validated))]))
    assert len({attempt.model.network.seed for attempt in attempts}) == len(attempts) == 1 + restarts
    assert attempts[-1].test.mean.shape == DIABETES.splits[0].test.shape


def test_final_models_start_again_among_their_own_cohort(in_pytorch, monkeypatch):
    cohorts, train = [], Train.__call__

    def noting(self, data):
        cohorts.append([trial.split for trial in self.trials])
        return train(self, data)

    monkeypatch.setattr(Train, "__call__", noting)
    monkeypatch.setattr("benchmark.training.setup.Setup.cohort_trials", 2)
    journals = [winning(5.0, depth=1), winning(-50.0, depth=2), winning(5.0, depth=3)]
    run_here(together([final_model(cell_of("dropout", split=k), each) for k, each in enumerate(journals)]))
    assert cohorts == [[2, 1], [0], [2], [0], [2], [0]]


def test_a_noise_that_overflows_in_one_row_fails_the_trial():
    rows, std = Rows(np.zeros((4, 1)), np.linspace(-1, 1, 4)), np.array([[1e160, 1, 1, 1]])
    prediction = {"weights": np.ones(1), "mean": np.zeros((1, 4)), "std": std}
    assert validate(prediction, TrialData(rows, rows), 7, PROTOCOL.noise).failed


def test_a_users_module_is_told_its_top_budget_which_in_the_final_model_has_as_many_epochs(monkeypatch):
    recipe, told = resolve_method(MFVI), []
    build = recipe.cls.__init__

    def noting(module, problem, config):
        told.append((problem.rows, problem.budget))
        build(module, problem, config)

    monkeypatch.setattr(recipe.cls, "__init__", noting)
    result_of(Cell(DIABETES, 0, recipe, replace(SMOKE, budgets=(2, 20)), Conditions(PROTOCOL)))
    fit, train = len(DIABETES.splits[0].fit), len(DIABETES.splits[0].train)
    assert set(told) == {(fit, 20), (train, round(20 * train / fit))}


class WorseOnAllRows:
    """It misses by 2 when it is trained on all rows, and its noise says so."""

    search_space = staticmethod(lambda depth: ConfigurationSpace())

    def __init__(self, problem, config):
        self.miss = 2.0 * (problem.rows == len(DIABETES.splits[0].train))

    def fit(self, x, y, effort):
        pass

    def predict(self, x, draws):
        return {"mean": np.full(len(x), self.miss), "std": np.full(len(x), math.hypot(1, self.miss))}


class WorseNetwork(nn.Module):
    samples, search_space = False, WorseOnAllRows.search_space

    def __init__(self, problem, config):
        super().__init__()
        self.unused, self.model = nn.Parameter(torch.zeros(1)), WorseOnAllRows(problem, config)

    def loss(self, x, y):
        return self.unused.square()

    def predict(self, x, draws):
        return self.model.predict(x, draws)


class WorseAndUnaware(WorseOnAllRows):
    def predict(self, x, draws):
        return super().predict(x, draws) | {"std": np.ones(len(x))}


@pytest.mark.parametrize("cls", [WorseNetwork, WorseOnAllRows, WorseAndUnaware])
def test_a_final_model_that_fits_worse_than_its_trial_gets_the_error_bars_that_it_needs(cls):
    result = result_of(Cell(DIABETES, 0, resolve_method(cls), SMOKE, Conditions(PROTOCOL)))
    errors = result.predictive.mean - DIABETES.targets[DIABETES.splits[0].test]
    assert result.predictive.std == pytest.approx(np.sqrt(np.mean(errors**2)), rel=0.2)
    assert result.score.metrics["coverage95"] > 0.9
    assert result.score.restarts == 2


@pytest.mark.parametrize("spread", [0.0, 1e-9])
def test_a_final_model_that_is_sure_of_the_rows_it_has_seen_keeps_its_trials_factor(spread):
    class Recalling(WorseOnAllRows):
        def fit(self, x, y, effort):
            self.known = dict(zip(map(bytes, x), y, strict=True))

        def predict(self, x, draws):
            centres = np.array([self.known.get(row, 0) + 1e-7 for row in map(bytes, x)])
            spreads = np.array([spread if row in self.known else 3 for row in map(bytes, x)])
            return {"samples": centres + np.outer([-1, 0, 1], spreads)}

    result = result_of(Cell(DIABETES, 0, resolve_method(Recalling), SMOKE, Conditions(PROTOCOL)))
    margin = 1 + 0.75 / math.sqrt(len(DIABETES.splits[0].validation))
    assert result.final.model.noise_factor == pytest.approx(best_entry(result.journal).noise_factor * margin)
