"""The backbone for images, against a plain network of torch's own layers."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional

from benchmark import BPD, Backbone
from methods.core.backbones.base import Route
from methods.core.backbones.cnn import CNN
from tests.support import problem


def images(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def plain_outputs(cnn, x, used, stride=2, padding=1, pool_after=3):
    """At every depth, in training mode."""

    def layer(own, h, stride=1, padding=1, pool=1):
        h = functional.leaky_relu(functional.conv2d(h, own.weight, own.bias, stride, padding))
        return functional.batch_norm(functional.avg_pool2d(h, pool), None, None, training=True)

    def halved(h):
        return functional.avg_pool2d(h, 2, ceil_mode=True)

    h = layer(cnn.first, x, stride, padding, pool=2)
    means = [(halved(h) if pool_after else h).mean((2, 3))]
    for number, (block, is_used) in enumerate(zip(cnn.blocks, used, strict=True), start=1):
        h = h + layer(block, h) if is_used else h
        h = halved(h) if number == pool_after else h
        means.append((halved(h) if number < pool_after else h).mean((2, 3)))
    return torch.stack(means, 1) @ cnn.last.weight[0, :-1] + cnn.last.weight[0, -1]


@pytest.mark.parametrize("used", ["", "11", "11111", "11001", "00010", "10100"])
def test_the_inner_pool_is_applied_once_whatever_blocks_a_route_uses(used):
    cnn, x = CNN(problem(3, (2, 28, 28)), [0]), images(5, 2, 28, 28)
    mask = np.array([each == "1" for each in used], bool)
    found = cnn(cnn.arrange(x[None, :, None]), Route(mask[:, None]))
    torch.testing.assert_close(found[0, :, 0], plain_outputs(cnn, x, mask)[:, -1])


def test_the_head_reads_every_depth_and_gates_may_come_before_a_block():
    cnn, x = CNN(problem(3, (2, 28, 28)), [0]), images(5, 2, 28, 28)
    route = Route(np.ones((5, 1), bool), before=torch.ones(6, 1, 1, 6), linear_stem=True, every_depth=True)
    found = cnn(cnn.arrange(x[None, :, None]), route)
    torch.testing.assert_close(found[0], plain_outputs(cnn, x, [True] * 5))


@pytest.mark.parametrize(
    "sides", [(1, 1), (2, 9), (8, 8), (17, 16), (33, 47), (64, 64), (3, 127), (250, 100)]
)
def test_the_stem_brings_any_image_to_a_low_resolution_and_sees_every_pixel(sides):
    cnn, x = CNN(problem(2, (1, *sides)), [0]).eval(), images(1, 2, 1, 1, *sides).requires_grad_()
    h = cnn.stem(cnn.arrange(x))
    assert h.shape[3:5] == cnn.sides
    assert all(min(side, 5) <= reduced <= 8 for side, reduced in zip(sides, cnn.sides, strict=True))
    h.sum().backward()
    assert x.grad.all()


def test_the_public_modules_take_any_size():
    x = images(8, 3, 40, 70)
    assert Backbone(problem(4, (3, 40, 70)), depth=6)(x).shape == (8, 4)
    assert BPD((3, 40, 70), rows=8, classes=4, width=6).eval()(x, draws=2)["probs"].shape == (2, 8, 4)


def test_an_older_design_state_dict_or_pickle_gives_the_older_network():
    task, x = problem(3, (2, 28, 28)), images(5, 2, 28, 28)
    older = Backbone(replace(task, design=replace(task.design, reduces_images=False)), depth=6)
    expected = plain_outputs(older.layers, x, [True] * 5, stride=1, padding=2, pool_after=0)[:, -1]
    loaded, pickled = Backbone(task, depth=6), pickle.loads(pickle.dumps(older))
    loaded.load_state_dict(older.state_dict())
    pickled.layers.problem = task  # an older pickle's design lacks the field, and so reads as today's
    for module in (older, loaded, pickled):
        torch.testing.assert_close(module(x), expected)
