"""The C code against the PyTorch code that it stands in for, on the same draws. `make sanitize` runs these too."""

import functools
import platform
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmark.protocol import PROTOCOL
from benchmark.training.compiled import CompiledTrainer
from benchmark.training.learner import Network, Rows
from benchmark.training.optimiser import CohortAdamW
from benchmark.training.setup import make_model, make_trainer
from benchmark.training.trainer import Trainer
from methods.bpd import BetaProcessDropout
from methods.core.backbones.base import Route
from methods.core.base import Method
from methods.kernel.library import compiler, library
from tests.support import NETWORKS, batch, build, config, easy_rows, problem, setup

pytestmark = pytest.mark.skipif(not shutil.which(compiler()[0]), reason="needs a C compiler")

# Classes, features, batch and width: on and off whole vectors, tiles and turns, and with each the widest.
SHAPES = [(0, 3, 100, 6), (0, 13, 128, 50), (0, 300, 7, 1), (2, 1, 64, 32), (19, 8, 48, 9), (0, 2, 130, 83)]


def rows_of(task):
    rows = easy_rows(task)
    return Rows(rows.inputs, (rows.targets + np.arange(task.rows)) % task.classes) if task.classes else rows


def twins(name, task, size=64, jolt=0.1, **settings):
    """The same network twice, away from its start: in PyTorch, and compiled."""
    base = setup(name, task)
    base = replace(base, sizes=replace(base.sizes, batch_size=size))
    networks = [Network(config(name, task, **settings), 2**32 - 5, rows_of(task))]
    rates = [networks[0].config["learning_rate"]], [networks[0].config.get("weight_decay", 0)]
    pair = Trainer(
        make_model(base, networks), CohortAdamW(*rates, base.protocol.optimisation), base, networks
    )
    pair = pair, make_trainer(base, networks)
    assert isinstance(pair[1], CompiledTrainer) and not pair[0].model.compiled
    for trainer in pair if jolt else ():
        trainer.model.backbone.grow(task.max_depth)
        generator = torch.Generator().manual_seed(0)
        for name, parameter in trainer.model.named_parameters():
            scale = 0.1 if name.startswith("backbone") else jolt
            parameter.data += scale * torch.randn(parameter.shape, generator=generator)
    return pair


def assert_near(found, expected, tolerance, what):
    """Relative to the largest value, since small ones are differences of large ones."""
    scale = max(np.abs(expected).max(), 1e-3)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * scale, err_msg=what)


def assert_same_gradients(pair, tolerance=3e-4):
    """After one step, the first moment is a share of the gradient."""
    for trainer in pair:
        trainer.step = 1000
        trainer.advance(1001)
    expected, found = (trainer.states()[0] for trainer in pair)
    assert np.abs(expected["first/backbone.first.weight"]).max() > 0
    for key in found:
        if key.startswith(("first/", "steps/")):
            assert_near(found[key], expected.get(key, 0 * found[key]), tolerance, key)
    assert expected.keys() <= found.keys()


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


@pytest.mark.parametrize("name", NETWORKS)
def test_where_training_stops_changes_nothing(name):
    whole, broken = (twins(name, problem(), jolt=0, depth=3, alpha=3.0)[1] for _ in "ab")
    whole.advance(300)
    broken.advance(131)
    again = twins(name, problem(), jolt=0, depth=3, alpha=3.0)[1]
    again.restore(broken.states())
    again.advance(300)
    np.testing.assert_equal(again.states(), whole.states())


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_that_has_diverged_predicts_nan(name):
    trainer = twins(name, problem(), depth=3)[1]
    trainer.model.backbone.first.weight.data[0, 0] = np.nan
    trainer.advance(5)
    assert np.isnan(trainer.predict([easy_rows().inputs], 3)[0]["mean"]).all()


def test_a_subclass_keeps_the_twin_only_if_it_trains_as_its_base_does():
    class Renamed(BetaProcessDropout):
        """Its own title and settings."""

        title, training_draws = "Mine", 4

    class Changed(BetaProcessDropout):
        def posterior(self):
            return super().posterior() + 1

    class Further(Changed):
        title = "Further"

    class Thirds(BetaProcessDropout):
        training_draws = 3

    class Mixin(Method):
        def loss(self, *arguments):
            return 2 * super().loss(*arguments)

    class Mixed(BetaProcessDropout, Mixin):
        pass

    assert Renamed.valid_twin() == BetaProcessDropout.twin
    assert all(each.valid_twin() is None for each in (Changed, Further, Thirds, Mixed))


@pytest.mark.parametrize("alpha", [0.5, 20.0])
def test_the_kl_over_gates_has_the_same_gradient(alpha, monkeypatch):
    monkeypatch.setattr(BetaProcessDropout, "prior_temperature", 1.0)
    assert_same_gradients(twins("bpd", problem(max_depth=12), alpha=alpha))


def test_shapes_that_would_leave_their_memory_are_refused():
    model = build("ensemble", problem(classes=2))
    model.use_compiled_code()
    x, _ = batch(easy_rows(model.problem))
    with pytest.raises(ValueError, match="do not fit"):
        model.compiled.outputs(x[..., :2], Route(model.used), 1)
    with pytest.raises(TypeError, match="float32"):
        model.compiled.outputs(x.double(), Route(model.used), 1)
    with pytest.raises(ValueError, match="`after` have the wrong shape"):
        model.compiled.outputs(x, Route(model.used, after=torch.ones(2, 1, 1, 6)), 1)
    with pytest.raises(ValueError, match="do not fit"):
        setup("dun").learner([Network(config("dun"), 0, easy_rows(problem(shape=(4,))))]).advance(1)
    with pytest.raises(ValueError, match="depth of 9"):
        setup("dun").learner([Network(config("dun", depth=9), 0, easy_rows())]).advance(1)


def built_with(command, monkeypatch):
    monkeypatch.setenv("CC", command)
    fresh = functools.cache(library.__wrapped__)
    for module in ("methods.core.base", "methods.kernel.mlp"):
        monkeypatch.setattr(f"{module}.library", fresh)


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="narrows the vectors of x86")
@pytest.mark.parametrize("flag", ["-mno-avx512f", "-mno-avx"])
def test_narrower_vectors_give_the_same_gradients(flag, monkeypatch):
    built_with(" ".join([*compiler(), flag]), monkeypatch)
    for name in ("bpd", "concrete"):
        for classes, features, size, width in SHAPES:
            assert_same_gradients(twins(name, problem(classes, (features,), 150, width), size, alpha=9.0))


@pytest.mark.parametrize("command", ["false", "no-such-compiler"])
def test_without_a_compiler_training_gives_nearly_the_same(command, monkeypatch):
    def trained():
        learner = setup("dropout").learner([Network(config("dropout"), 0, easy_rows())])
        learner.advance(20)
        return learner.model.compiled, learner.predict([easy_rows().inputs], 2)[0]

    compiled, expected = trained()
    built_with(command, monkeypatch)
    missing, found = trained()
    assert compiled and not missing
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-4)
