"""What holds for every built-in network."""

import numpy as np
import pytest
import torch

from analysis.distributions.predictive import to_predictive
from benchmark.checks.contracts import check_method
from benchmark.protocol import PROTOCOL
from benchmark.training.cohorts import corners
from benchmark.training.learner import Network
from benchmark.training.recipes import Recipe
from benchmark.training.setup import _mixing, build_model
from methods.core.randomness import Streams
from search_spaces.common import MAX_DIMENSIONS
from tests.support import CPU, NETWORKS, FixedRandomness, batch, build, config, easy_rows, problem, setup

pytestmark = pytest.mark.parametrize("name", NETWORKS)


def test_it_keeps_the_contract(name):
    findings = list(check_method(Recipe(name)))
    assert [finding.breach or finding.unsure for finding in findings] == [None] * 18


def test_its_networks_stay_apart_in_a_cohort(name):
    assert _mixing(setup(name)) == ""


def test_every_corner_is_finite_at_the_greatest_depth(name):
    task = problem(max_depth=40, rows=16)
    space = Recipe(name).space(task.task, task.max_depth, PROTOCOL)
    configs = corners(space, 2**MAX_DIMENSIONS)
    model = build_model(Recipe(name), task, configs, range(len(configs)))
    x, y = (part.expand(len(configs), *part.shape[1:]) for part in batch(easy_rows(task)))
    loss = model.loss(x, y, FixedRandomness())
    loss.sum().backward()
    assert len(configs) == 2 ** len(space)
    assert loss.isfinite().all()
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.grad is not None)


@pytest.mark.parametrize("size", [10, 64, 100])
def test_batch_losses_average_to_the_full_objective(name, size):
    model = build(name)
    for slot in model.slots():
        if slot.structural:  # away from the prior, so that a wrongly scaled KL shows
            slot.parameter.data += torch.linspace(0.2, 0.9, slot.parameter.numel()).view_as(slot.parameter)
    x, y = batch(easy_rows())
    parts = zip(x.split(size, 1), y.split(size, 1), strict=True)
    total = sum(xs.shape[1] * model.loss(xs, ys, FixedRandomness()).item() for xs, ys in parts)
    assert total / 100 == pytest.approx(model.loss(x, y, FixedRandomness()).item(), rel=1e-5)


def test_a_network_has_the_same_loss_and_gradients_in_a_cohort_as_alone(name):
    task = problem()
    configs = [
        config(name, depth=depth, alpha=3.0**depth, per_input_noise=depth % 2) for depth in (2, 4, 1, 3, 1)
    ]
    cohort = build_model(Recipe(name), task, configs, range(5))
    x, y = batch(easy_rows())
    losses = cohort.loss(x.expand(5, -1, -1), y.expand(5, -1), Streams(range(5), CPU, step=3))
    losses.sum().backward()
    for i, each in enumerate(configs):
        alone = build_model(Recipe(name), task, [each], [i])
        loss = alone.loss(x, y, Streams([i], CPU, step=3))
        loss.backward()
        assert losses[i].item() == pytest.approx(loss.item(), rel=1e-5)
        for key, parameter in alone.named_parameters():
            if parameter.grad is not None:
                np.testing.assert_allclose(cohort.get_parameter(key).grad[i], parameter.grad[0], atol=2e-5)


def test_a_tiny_cnn_learns_through_the_same_trainer(name):
    task = problem(classes=2, shape=(2, 6, 5), rows=64, width=8, max_depth=2)
    rows = easy_rows(task)
    learner = setup(name, task).learner([Network(config(name, task), 0, rows)])
    learner.advance(60)
    mixture = to_predictive(learner.predict([rows.inputs], 10)[0])
    assert (mixture.mean.argmax(1) == rows.targets).mean() > 0.85


@pytest.mark.parametrize("channels", [1, 3])
def test_every_convolution_works_with_channels_last(name, channels):
    task, last = problem(classes=2, shape=(channels, 6, 6), rows=16), []
    model = build(name, task, depth=3)
    model.backbone.grow(3)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.register_forward_pre_hook(lambda _, inputs: last.append(inputs[0].stride(1) == 1))
    model.loss(*batch(easy_rows(task)), FixedRandomness())
    assert set(last) == {True}
