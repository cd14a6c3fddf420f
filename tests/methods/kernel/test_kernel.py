"""The kernel against PyTorch, on the same draws. With a lag of one step the two are the same calculation."""

import platform
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from benchmark.data.encoder import SparseRows
from benchmark.protocol import PROTOCOL
from benchmark.training.learner import Network, Rows
from benchmark.training.setup import make_trainer
from methods.bpd import BetaProcessDropout
from methods.core.backbones.base import Route
from methods.kernel.network import outputs
from tests.methods.kernel.support import assert_near, assert_same_gradients, rows_of, twins
from tests.support import NETWORKS, ROOT, batch, build, config, easy_rows, environment, problem, setup

# Classes, features, batch and width: on and off whole vectors, tiles and turns, and with each the widest.
SHAPES = [(0, 3, 100, 6), (0, 13, 128, 50), (0, 300, 7, 1), (2, 1, 64, 32), (19, 8, 48, 9), (0, 2, 130, 83)]


@pytest.mark.parametrize(("classes", "features", "size", "width"), SHAPES)
@pytest.mark.parametrize("name", NETWORKS)
def test_gradients_and_predictions_match(name, classes, features, size, width):
    task = problem(classes, (features,), 150, width, components=1)  # the mixture has a test of its own
    for depth in (1, 3, 4):
        pair = twins(name, task, size, depth=depth, alpha=3.0**depth, per_input_noise=depth % 2)
        expected, found = (trainer.predict([rows_of(task).inputs], 7)[0] for trainer in pair)
        for key in expected:
            assert_near(found[key], expected[key], 1e-4, key)
        assert_same_gradients(pair)


@pytest.mark.parametrize("name", ["bpd", "concrete", "ibp", "bal", "dun"])
@pytest.mark.parametrize("jolt", [1.0, 6.0])
def test_gradients_match_where_the_structure_meets_its_bounds(name, jolt):
    task = problem(width=20, max_depth=6)
    assert_same_gradients(twins(name, task, jolt=jolt, depth=6, alpha=20.0), tolerance=5e-3)


@pytest.mark.parametrize("per_input_noise", [0, 1])
@pytest.mark.parametrize("floor", [1e-4, 0.9, 1.5])
@pytest.mark.parametrize("name", NETWORKS)
def test_the_mixture_and_the_embedding_match(name, floor, per_input_noise):
    task = replace(
        problem(shape=(4,)), design=replace(PROTOCOL.design, noise_floor=floor), numbers=(0, 3), truncation=7
    )
    pair = twins(name, task, 70, per_input_noise=per_input_noise, embedding_frequency=3.0, prior_depth=4)
    expected, found = (trainer.predict([rows_of(task).inputs], 7)[0] for trainer in pair)
    assert ("shares" in found) == per_input_noise
    for key in expected:
        assert_near(found[key], expected[key], 1e-4, key)
    assert_same_gradients(pair)


def test_the_blended_skips_of_an_older_bal_model_match():
    task = problem(skips_blend=True)
    pair = twins("bal", task, depth=4)
    expected, found = (trainer.predict([rows_of(task).inputs], 7)[0] for trainer in pair)
    assert_near(found["mean"], expected["mean"], 1e-4, "mean")
    assert_same_gradients(pair)


@pytest.mark.parametrize("log_noise", [-9.0, -12.0])
def test_the_noise_floor_stops_the_same_gradients(log_noise):
    pair = twins("ensemble", problem(components=1), per_input_noise=1)
    for trainer in pair:
        trainer.model.likelihood.log_noise.data[:] = log_noise
    assert_same_gradients(pair)


@pytest.mark.parametrize("name", NETWORKS)
def test_many_steps_end_at_the_same_weights_moments_and_averages(name):
    """From the start, so that blocks are made as they are reached, and over the end of the warm-up."""
    pair = twins(name, problem(width=18), 80, jolt=0, depth=4, alpha=3.0, survival=0.5, learning_rate=0.003)
    for trainer in pair:
        trainer.advance(7)
        trainer.advance(30)
    expected, found = (trainer.states()[0] for trainer in pair)
    assert expected["steps/backbone.blocks.0.weight"] > 5
    for key in expected:
        if (
            "posterior" not in key or name != "bpd"
        ):  # Adam blows up the rounding of a KL that starts at its minimum
            assert_near(found[key], expected[key], 5e-3, key)


def test_the_structures_rate_falls_as_in_pytorch():
    pair = twins("dun", problem(), depth=3)
    for trainer in pair:
        trainer.advance(1)
        trainer.optimiser.moments["depth_logits"].steps[:] = 16 * PROTOCOL.optimisation.steady_steps - 1
        before = trainer.model.depth_logits.detach().clone()
        trainer.advance(2)
        moments = trainer.optimiser.moments["depth_logits"]
        step = 0.02 / 4 * moments.first / (moments.second.sqrt() + 1e-8)
        torch.testing.assert_close(before - trainer.model.depth_logits.detach(), step, rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize("name", NETWORKS)
def test_where_training_stops_changes_nothing(name):
    network, task = Network(config(name, depth=3, alpha=3.0), 0, easy_rows()), replace(problem(), budget=9000)
    whole, broken, again = (make_trainer(setup(name, task), [network]) for _ in "abc")
    whole.advance(2400)
    for stop in (7, 64, 500, 530, 531):
        broken.advance(stop)
    again.restore(broken.states())
    again.advance(2400)
    np.testing.assert_equal(again.states(), whole.states())


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_that_has_diverged_predicts_nan(name):
    trainer = twins(name, problem(), depth=3)[1]
    trainer.model.backbone.first.weight.data[0, 0] = np.nan
    trainer.advance(5)
    assert np.isnan(trainer.predict([easy_rows().inputs], 3)[0]["mean"]).all()


@pytest.mark.parametrize("alpha", [0.5, 20.0])
def test_the_kl_over_gates_has_the_same_gradient(alpha, monkeypatch):
    monkeypatch.setattr(BetaProcessDropout, "prior_temperature", 1.0)
    assert_same_gradients(twins("bpd", problem(max_depth=12), alpha=alpha))


@pytest.mark.parametrize("name", ["bpd", "concrete", "ibp", "bal", "dun"])
def test_each_step_of_a_draw_gives_the_structure_its_own_gradient(name):
    """With no rate for the structure nothing lags, so its moments must be those of single steps."""
    pair = twins(name, problem(width=18), lag=64, structure_rate=0.0, depth=3, alpha=3.0, learning_rate=0.001)
    for trainer in pair:
        trainer.advance(7)
        trainer.advance(70)
    expected, found = (trainer.states()[0] for trainer in pair)
    (own,) = pair[0].model.structure_parameters()
    assert found[f"steps/{own}"] == 70
    for part in ("first", "second"):
        assert_near(found[f"{part}/{own}"], expected[f"{part}/{own}"], 5e-3, part)


def test_sparse_rows_train_and_predict_as_their_array_does():
    rows, results = easy_rows(), []
    for inputs in (rows.inputs, SparseRows([rows.inputs])):
        learner = setup("bpd").learner([Network(config("bpd"), 0, Rows(inputs, rows.targets))])
        learner.advance(100)
        results.append((learner.states(), learner.predict([inputs], 3)))
    np.testing.assert_equal(*results)


def test_shapes_that_would_leave_their_memory_are_refused():
    model = build("ensemble", problem(classes=2))
    x, _ = batch(easy_rows(model.problem))
    with pytest.raises(ValueError, match="do not fit"):
        outputs(model, x[..., :2], Route(model.used))
    with pytest.raises(ValueError, match=r"`after` have the shape \(2, 1, 1, 5\)"):
        outputs(model, x, Route(model.used, after=torch.ones(2, 1, 1, 5)))
    with pytest.raises(ValueError, match="do not fit"):
        setup("dun").learner([Network(config("dun"), 0, easy_rows(problem(shape=(4,))))]).advance(1)
    with pytest.raises(ValueError, match="broadcast"):
        outputs(model, x, Route(np.ones((1, 3), bool)))


@pytest.mark.slow
def test_all_this_holds_with_bounds_checks_and_narrower_vectors(tmp_path):
    narrower = (
        {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": "+sse2"} if platform.machine() == "x86_64" else {}
    )
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-m",
        "not slow",
        "-p",
        "no:cacheprovider",
        Path(__file__).parent,
    ]
    checked = environment(NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=str(tmp_path), PYTEST_ADDOPTS="", **narrower)
    result = subprocess.run(command, cwd=ROOT, env=checked, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
