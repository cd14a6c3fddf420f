"""Small CNNs in the manner of LeNet, for the studies of MC dropout. They have no skips and no batch norm."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from methods.core.backbones.base import HEAD, Backbone, initial_weights
from methods.core.backbones.mlp import Dense
from methods.core.problem import Problem

_KERNEL = 5


class _Convolution(nn.Module):
    """A convolution and a leaky ReLU."""

    def __init__(self, seed: int, layer: int, inputs: int, outputs: int, padding: int) -> None:
        super().__init__()
        self._padding = padding
        shape = (outputs, inputs, _KERNEL, _KERNEL)
        self.weight = nn.Parameter(initial_weights(seed, layer, shape, inputs * _KERNEL**2))
        self.bias = nn.Parameter(self.weight.new_zeros(outputs))

    def forward(self, images: Tensor) -> Tensor:
        weight = self.weight.to(memory_format=torch.channels_last)  # the format of the flat activations
        return functional.leaky_relu_(functional.conv2d(images, weight, self.bias, padding=self._padding))


class LeNet(Backbone):
    """Convolutions of M and 2M channels, each followed by 2x2 max pooling, then a dense layer of 8M units.

    Activations are flat, so every position of every channel is a unit. Pooling begins the next block, which puts
    a gate between a convolution and its pooling. Blocks change the number of units, so no `Route` applies.
    """

    BLOCKS = 2
    _padding = 0
    _growth = (2.0, 8.0)
    """The second convolution's channels and the dense layer's units, as multiples of M."""

    def __init__(self, problem: Problem, seeds: Sequence[int]) -> None:
        super().__init__(problem, seeds)
        (seed,), width, lost = seeds, problem.width, _KERNEL - 1 - 2 * self._padding
        self._units = [width, *(round(width * factor) for factor in self._growth)]
        channels, *sides = problem.input_shape
        first = [side - lost for side in sides]
        second = [side // 2 - lost for side in first]
        self._shapes = ((*sides, channels), (*first, width), (*second, self._units[1]))
        self.first = _Convolution(seed, 0, channels, width, self._padding)
        self.last = Dense(seeds, HEAD, self._units[-1], problem.outputs)
        self.grow(self.BLOCKS)

    def arrange(self, x: Tensor) -> Tensor:
        return x.movedim(3, -1).flatten(3)

    def stem(self, x: Tensor, activate: bool = True) -> Tensor:
        return _flat(self.first(self._images(0, x)), x)

    def block(self, layer: int, h: Tensor) -> Tensor:
        return self.after_pooling(layer, self.pooled(layer, h))

    def pooled(self, layer: int, h: Tensor) -> Tensor:
        return _flat(functional.max_pool2d(self._images(layer, h), 2), h)

    def after_pooling(self, layer: int, h: Tensor) -> Tensor:
        return _flat(self.blocks[0](self._images(1, h, shrunk=2)), h) if layer == 1 else self.blocks[1](h)

    def head(self, h: Tensor) -> Tensor:
        return self.last(h, activate=False)

    def count_parameters(self, depth: int) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    def _new_block(self, layer: int) -> nn.Module:
        *sides, channels = self._shapes[layer]
        if layer == 1:
            return _Convolution(self.seeds[0], layer, channels, self._units[1], self._padding)
        return Dense(self.seeds, layer, math.prod(side // 2 for side in sides) * channels, self._units[2])

    def _spread(self, gate: Tensor) -> Tensor:
        return gate.unsqueeze(1)

    def _images(self, layer: int, h: Tensor, shrunk: int = 1) -> Tensor:
        height, width, channels = self._shapes[layer]
        return h.reshape(-1, height // shrunk, width // shrunk, channels).permute(0, 3, 1, 2)


class PaddedLeNet(LeNet):
    """Its convolutions keep an image's size. With M = 20 it has the poster's 20 and 50 channels and 500 units."""

    _padding = _KERNEL // 2
    _growth = (2.5, 25.0)


def _flat(images: Tensor, like: Tensor) -> Tensor:
    return images.permute(0, 2, 3, 1).reshape(*like.shape[:3], -1)
