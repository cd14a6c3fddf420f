from dataclasses import replace

import numpy as np
import pytest
import torch

from analysis.distributions.predictive import to_predictive
from benchmark.training import trainer
from benchmark.training.batches import RowOrder
from benchmark.training.learner import Network, Rows
from benchmark.training.lookup import resolve_method
from benchmark.training.runtime import one_thread
from tests.support import MFVI, NETWORKS, config, easy_rows, problem, setup

ROWS = easy_rows()


def rmse(prediction, rows=ROWS):
    return np.sqrt(np.mean((to_predictive(prediction).mean - rows.targets) ** 2))


@pytest.mark.parametrize("name", ["bpd", "dun", MFVI])
def test_cohort_methods_and_a_plain_module_learn_through_one_trainer(name):
    recipe = resolve_method(name)
    learner = setup(recipe).learner([Network(config(recipe), seed, ROWS) for seed in range(2)])
    learner.advance(300)
    assert all(rmse(prediction) < 0.45 for prediction in learner.predict([ROWS.inputs] * 2, 20))


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_that_diverges_fails_alone(name):
    poisoned = Rows(ROWS.inputs, np.full_like(ROWS.targets, np.nan))
    learner = setup(name).learner(
        [Network(config(name), i, rows) for i, rows in enumerate((ROWS, poisoned, ROWS))]
    )
    learner.advance(10)
    diverged = [to_predictive(prediction) is None for prediction in learner.predict([ROWS.inputs] * 3, 4)]
    assert diverged == [False, True, False]


@pytest.mark.parametrize("name", NETWORKS)
def test_a_trial_continues_in_another_cohort(name, in_pytorch):
    deep, shallow = (
        Network(config(name, depth=depth, alpha=depth, learning_rate=0.002), depth, ROWS) for depth in (4, 1)
    )
    states, unbroken = [], []
    for network in (deep, shallow):
        alone = setup(name).learner([network])
        alone.advance(6)
        states += alone.states()
        alone.advance(12)
        unbroken += alone.predict([ROWS.inputs], 1)
    together = setup(name).learner([deep, shallow])
    together.restore(states)
    together.advance(12)
    for joined, expected in zip(together.predict([ROWS.inputs] * 2, 1), unbroken, strict=True):
        np.testing.assert_allclose(to_predictive(joined).mean, to_predictive(expected).mean, atol=2e-3)


def test_predicting_does_not_disturb_training():
    task = problem(classes=2, shape=(1, 4, 4))
    rows = easy_rows(task)
    watched, left_alone = (
        setup("dropout", task).learner([Network(config("dropout", task), 0, rows)]) for _ in "ab"
    )
    for learner in (watched, left_alone):
        learner.advance(5)
    watched.predict([rows.inputs], 3)
    for learner in (watched, left_alone):
        learner.advance(10)
    np.testing.assert_equal(watched.states(), left_alone.states())


def test_prediction_with_batch_norm_before_and_after_saving():
    task = problem(classes=2, shape=(1, 6, 6))
    rows, network = easy_rows(task), Network(config("dropout", task, rate=0.3), 0)
    learner = setup("dropout", task).learner([replace(network, rows=rows)])
    learner.advance(20)
    (validated,) = learner.predict([rows.inputs[:9]], 1, mean_weights=True)
    saved = learner.states(final=True)
    loaded = setup("dropout", task).learner([network])
    loaded.restore(saved)
    (before,) = loaded.predict([rows.inputs[:9]], 4)

    assert len(np.unique(before["probs"][:, 0, 0])) == 4
    np.testing.assert_equal(loaded.predict([rows.inputs[:9]], 1, mean_weights=True)[0], validated)
    np.testing.assert_allclose(
        loaded.predict([rows.inputs[3:4]], 4)[0]["probs"], before["probs"][:, 3:4], atol=1e-6
    )
    np.testing.assert_equal(loaded.states(final=True)[0] | {"step": 0}, saved[0] | {"step": 0})


@pytest.mark.parametrize("count", [5, 65])
def test_few_rows_or_one_left_over_still_train_and_all_are_predicted(count):
    rows = Rows(ROWS.inputs[:count], ROWS.targets[:count])
    learner = setup("sdepth", problem(rows=count)).learner([Network(config("sdepth"), 0, rows)])
    learner.advance(200)
    assert rmse(learner.predict([rows.inputs], 1)[0], rows) < 0.4
    assert learner.predict([rows.inputs[:1]], 1)[0]["mean"].shape == (1, 1)


def test_chunks_and_unequal_lengths_change_no_row(monkeypatch, in_pytorch):
    learner = setup("bpd").learner([Network(config("bpd"), seed, ROWS) for seed in range(2)])
    whole = learner.predict([ROWS.inputs] * 2, 5)
    monkeypatch.setattr(trainer, "_PREDICTION_VALUES", {"cpu": 2 * 5 * 6 * 7})
    short, long = learner.predict([ROWS.inputs[:10], ROWS.inputs], 5)
    np.testing.assert_allclose(short["mean"], whole[0]["mean"][:, :10], atol=1e-6)
    np.testing.assert_allclose(long["mean"], whole[1]["mean"], atol=1e-6)


def test_each_epoch_holds_every_row_once():
    whole, order = RowOrder(7, 0).batches(range(7000), 3), RowOrder(7, 0)
    assert (np.sort(whole.reshape(-1, 7)) == np.arange(7)).all()
    assert len(np.unique(whole.reshape(-1, 7), axis=0)) > 2000
    for start, stop in ((2700, 6000), (0, 1), (2732, 2733)):
        np.testing.assert_array_equal(order.batches(range(start, stop), 3), whole[start:stop])


def test_torch_is_left_as_it_was_found():
    state, threads, recipe = torch.get_rng_state(), torch.get_num_threads(), resolve_method(MFVI)
    with one_thread():
        setup(recipe).learner([Network(config(recipe), 0, ROWS)]).advance(2)
    assert torch.equal(state, torch.get_rng_state())
    assert torch.get_num_threads() == threads
    assert torch.tensor(1e-30) * 1e-10 > 0


def test_a_huge_mixture_of_categoricals_is_kept_as_its_mean(monkeypatch):
    task = problem(classes=2)
    learner = setup("dun", task).learner([Network(config("dun", task), 0, easy_rows(task))])
    learner.advance(30)
    whole = to_predictive(learner.predict([ROWS.inputs], 5)[0])
    monkeypatch.setattr(trainer, "MAX_PROBABILITIES", 10)
    collapsed = to_predictive(learner.predict([ROWS.inputs], 5)[0])
    assert (len(whole.weights), len(collapsed.weights)) == (4, 1)
    np.testing.assert_allclose(collapsed.mean, whole.mean, atol=1e-6)
