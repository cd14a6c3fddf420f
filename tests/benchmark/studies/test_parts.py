import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from benchmark.data import catalog
from benchmark.protocol import PROTOCOL
from benchmark.studies import synthetic
from benchmark.studies.continual import METHODS, TASKS, ContinualLearning, Stream, StreamSetup, task_rate
from benchmark.studies.depth import with_target
from benchmark.studies.mc_dropout import finding_errors
from benchmark.training.batches import Feed
from benchmark.training.learner import Conditions, Network, Rows
from benchmark.training.recipes import Recipe
from tests.support import SMOKE, config, easy_rows, problem, setup


def test_finding_errors_is_the_area_under_the_roc_curve():
    random = np.random.default_rng(0)
    wrong = random.random(200) < 0.3
    doubt = random.integers(5, size=200) + wrong
    assert finding_errors(doubt, wrong) == pytest.approx(roc_auc_score(wrong, doubt))
    wins = [(a > b) + (a == b) / 2 for a in doubt[wrong] for b in doubt[~wrong]]
    assert finding_errors(doubt, wrong) == pytest.approx(np.mean(wins))
    assert math.isnan(finding_errors(doubt, np.zeros(200, bool)))


def test_equation_13():
    expected = -math.sin(9) + 0.9 + 0.3375 + 1.5 * math.cos(9 * math.exp(-0.75))
    np.testing.assert_allclose(synthetic.function(np.array([0.0, -1.5])), [0, expected])


def test_larger_sizes_add_points_and_keep_the_test_points():
    small, large = (synthetic.make_dataset(points, seeds=2, seed=0) for points in (20, 2000))
    assert [len(part) for part in vars(small.splits[1]).values()] == [16, 4, 700]
    np.testing.assert_array_equal(
        small.inputs[small.splits[1].train], large.inputs[large.splits[1].train[:20]]
    )
    np.testing.assert_array_equal(small.targets[small.splits[1].test], large.targets[large.splits[1].test])
    rows = np.concatenate([part for split in large.splits for part in vars(split).values()])
    assert len(set(rows)) == len(rows)
    assert np.std(large.targets - synthetic.function(large.inputs[:, 0])) == pytest.approx(0.1, rel=0.05)


def test_accuracy_and_forgetting_by_hand():
    """Task 1 peaks at 0.95 after task 2 and ends at 0.5. Tasks 2 to 4 fall from 0.9 to 0.8, and task 5 ends at 0.9."""
    first = {1: 0.9, 2: 0.95, 3: 0.7, 4: 0.6, 5: 0.5}
    rows = [
        ("rotated", "sgd", 0, after, task, first[after] if task == 1 else 0.9 if task == after else 0.8)
        for after in range(1, 6)
        for task in range(1, after + 1)
    ]
    accuracies = pd.DataFrame(rows, columns=["stream", "method", "seed", "after", "task", "accuracy"])
    accuracies["validation_accuracy"] = accuracies["accuracy"] / 2
    summary = ContinualLearning.summarise(None, {"accuracies": accuracies})
    assert summary.loc[0, ["accuracy", "forgetting"]].tolist() == pytest.approx([3.8 / 5, 0.75 / 4])
    assert summary.loc[0, "validation_accuracy"] == pytest.approx(1.9 / 5)
    lost = ContinualLearning.summarise(
        None, {"accuracies": pd.concat([accuracies, accuracies.assign(seed=1, accuracy=0.0)])}
    )
    assert (summary.loc[0, "diverged"], lost.loc[0, "diverged"]) == (0, 1)


def test_the_rate_falls_by_one_factor_a_task_and_never_rises():
    stable = {"learning_rate": 0.04, "last_travel": 1.024}
    assert [task_rate(stable, t, 1000) for t in range(5)] == pytest.approx(
        [0.04, 0.016, 0.0064, 0.00256, 0.001024]
    )
    assert task_rate(stable, 4, 10) == 0.04


@pytest.mark.parametrize("method", METHODS.values())
def test_while_a_task_is_learnt_only_its_own_images_are_read(method, monkeypatch):
    generator, task = np.random.default_rng(0), problem(classes=3, shape=(16,), rows=30)
    digits = Rows(generator.integers(256, size=(30, 4, 4), dtype=np.uint8), generator.integers(3, size=30))
    recipe, stream = Recipe(method, fixed=(("depth", 2), ("stored_gradients", 5))), Stream("permuted", 0)
    learner = StreamSetup(recipe, task, SMOKE, Conditions(PROTOCOL), stream=stream).learner(
        [Network(config(recipe, task), 0, digits)]
    )
    seen, gather = set(), Feed.gather_on_host

    def recording(self, picks):
        inputs, targets = gather(self, picks)
        seen.update(map(bytes, inputs.flatten(0, 2).numpy()))
        return inputs, targets

    monkeypatch.setattr(Feed, "gather_on_host", recording)
    tasks = [set(map(bytes, stream.task(number, digits).inputs)) for number in range(TASKS)]
    assert len(set.union(*tasks)) == 30 * TASKS
    for images in tasks:
        seen.clear()
        learner.learn_next_task(2)
        assert seen == images


def test_a_short_trial_gets_the_structure_rate_that_moves_it_as_far():
    generator, task = np.random.default_rng(0), problem(classes=3, shape=(16,), rows=30)
    digits = Rows(generator.integers(256, size=(30, 4, 4), dtype=np.uint8), generator.integers(3, size=30))
    recipe = Recipe("continual-bpd")
    networks = [Network(config(recipe, task, structure_rate=rate), 0, digits) for rate in (0.01, 0.03)]
    learner = StreamSetup(recipe, task, replace(SMOKE, budgets=(4,)), Conditions(PROTOCOL)).learner(networks)
    start = learner.model.log_posterior.detach().clone()
    learner.learn_next_task(1)
    moved = (learner.model.log_posterior[..., 0] - start[..., 0]).abs().amax(1)
    first_steps = np.array([0.01, 0.03]) / PROTOCOL.optimisation.warm_up  # Adam's first step is its rate
    assert moved.tolist() == pytest.approx(2 * first_steps, rel=0.01)


def test_the_made_up_targets_are_noise_and_a_line():
    real = catalog.load("diabetes", PROTOCOL)
    design, explained = np.c_[real.inputs, np.ones(len(real.inputs))], []
    for target in ("noise", "linear"):
        y = with_target(real, target, seed=0).targets
        explained.append(1 - np.linalg.lstsq(design, y)[1].item() / len(y) / y.var())
    assert explained == pytest.approx([0, 1 / 1.09], abs=0.04)


def test_alternating_updates_move_the_weights_and_then_the_structure():
    trainer = setup("bpd-alternating").learner([Network(config("bpd"), 0, easy_rows())])
    moved = []
    for step in (1, 2):
        watched = (trainer.model.backbone.last.weight, trainer.model.log_posterior)
        before = [each.clone() for each in watched]
        trainer.advance(step)
        moved.append([not old.equal(new) for old, new in zip(before, watched, strict=True)])
    assert moved == [[True, False], [False, True]]
