"""The C code against the PyTorch code that it stands in for."""

import shutil

import numpy as np
import pytest
import torch

from benchmark.learners.learner import Network
from benchmark.learners.networks import build_model
from benchmark.learners.optimiser import CohortAdamW
from benchmark.learners.recipes import Recipe
from benchmark.protocols import NEWEST
from methods.backbones.base import Route
from methods.compiled.library import library
from methods.model import Slot
from methods.randomness import Randomness
from methods.registry import BUILT_IN
from tests.support import CPU, batch, build, config, easy_rows, problem, setup

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

# Classes, features, rows and width: on and off the multiples to which the C code pads, and with each the widest.
SHAPES = [(0, 3, 100, 6), (0, 13, 128, 50), (0, 40, 7, 1), (2, 1, 64, 32), (19, 8, 48, 9)]


def twins(name, task):
    """The same cohort twice, of mixed depths and away from its start; the second is compiled."""
    configs = [config(name, task, depth=d, alpha=3.0**d, per_input_noise=d % 2) for d in (2, 4, 1, 3, 1)]
    models = [build_model(Recipe(name), task, configs, range(5)) for _ in "ab"]
    for model in models:
        model.backbone.grow(4)
        generator = torch.Generator().manual_seed(0)
        for parameter in model.parameters():
            parameter.data += 0.1 * torch.randn(parameter.shape, generator=generator)
    assert models[1].use_compiled_code()
    return models


def cohort_batch(task):
    x, y = map(torch.cat, zip(*(batch(easy_rows(task, seed)) for seed in range(5)), strict=True))
    return x, (y + torch.arange(task.rows)) % task.classes if task.classes else y


@pytest.mark.parametrize(("classes", "features", "rows", "width"), SHAPES)
@pytest.mark.parametrize("name", BUILT_IN)
def test_losses_gradients_and_predictions_match(name, classes, features, rows, width):
    task = problem(classes, (features,), rows, width)
    x, y = cohort_batch(task)
    results = []
    for model in twins(name, task):
        loss = model.loss(x, y, Randomness(0, CPU))
        loss.sum().backward()
        gradients = {
            k: torch.zeros_like(p) if p.grad is None else p.grad for k, p in model.named_parameters()
        }
        with torch.no_grad():
            predictions = model.eval().predict(x, 7, Randomness(1, CPU))
        live = predictions.pop("weights") > 0
        results.append((loss, gradients, live, {key: value[live] for key, value in predictions.items()}))
    torch.testing.assert_close(*results, rtol=2e-4, atol=2e-5)


@pytest.mark.parametrize("log_noise", [-9.0, -12.0])
def test_the_noise_floor_stops_the_same_gradients(log_noise):
    gradients = []
    for model in twins("ensemble", problem()):
        model.likelihood.log_noise.data[:] = log_noise
        model.loss(*cohort_batch(problem()), Randomness(0, CPU)).sum().backward()
        gradients.append((model.likelihood.log_noise.grad, model.backbone.last.weight.grad))
    torch.testing.assert_close(*gradients, rtol=2e-3, atol=100)  # of about 1e8


def test_the_optimiser_takes_the_same_steps():
    ends = []
    for compiled in (False, True):
        optimiser = CohortAdamW([0.1, 0.01, 0.03], [0.0, 0.5, 2.0], NEWEST.optimisation, compiled)
        generator = torch.Generator().manual_seed(0)
        parameters = [torch.nn.Parameter(torch.ones(shape)) for shape in ((3,), (3, 5, 7))]
        for step in range(30):
            for parameter in parameters:
                parameter.grad = torch.randn(parameter.shape, generator=generator)
            used = np.array([True, step % 3 == 0, step > 20])
            optimiser.step([Slot("a", parameters[0], True), Slot("b", parameters[1], False, used)])
        ends.append((parameters, {name: vars(moments) for name, moments in optimiser.moments.items()}))
    torch.testing.assert_close(*ends)


def test_shapes_that_would_leave_their_memory_are_refused():
    model = build("ensemble", problem(classes=2))
    model.use_compiled_code()
    x, y = batch(easy_rows(model.problem))
    with pytest.raises(ValueError, match="label"):
        model.loss(x, y + 1, Randomness(0, CPU))
    with pytest.raises(ValueError, match="do not fit"):
        model.loss(x[..., :2], y, Randomness(0, CPU))
    with pytest.raises(TypeError, match="float32"):
        model.loss(x.double(), y, Randomness(0, CPU))
    with pytest.raises(ValueError, match="`after` have the wrong shape"):
        model._compiled.outputs(x, Route(model.used, after=torch.ones(2, 1, 1, 6)), 1)


@pytest.mark.parametrize("compiler", ["false", "no-such-compiler"])
def test_without_a_compiler_training_gives_nearly_the_same(compiler, monkeypatch):
    def trained():
        learner = setup("dun").learner([Network(config("dun"), 0, easy_rows())])
        learner.advance(20)
        return learner.model._compiled, learner.predict([easy_rows().inputs], 1)[0]

    compiled, expected = trained()
    monkeypatch.setenv("CC", compiler)
    monkeypatch.setattr("methods.base.library", library.__wrapped__)
    missing, found = trained()
    assert compiled and not missing
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-4)
