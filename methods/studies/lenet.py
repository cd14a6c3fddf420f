"""The LeNets of the study of MC dropout, which have no skips and no batch norm."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from methods.core.backbones.base import HEAD, BaseBackbone, initial_weights
from methods.core.backbones.mlp import Dense
from methods.core.base import Pass
from methods.core.problem import Config, Problem
from methods.core.randomness import Randomness
from methods.dropout import MCDropout

_KERNEL = 5
POSITIONS = ("before pooling", "after pooling", "dense layer only")
"""Where the convolutions' units are dropped. The first is the poster's. The dense layer's always are."""
_BIAS = 0.1
_TWO_SD = math.erf(2 / math.sqrt(2))  # inverting erf is several times as quick as rejecting draws
_WARM_UP_STEPS = 100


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


class LeNet(BaseBackbone):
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

    def _spread(self, gate: Tensor, h: Tensor) -> Tensor:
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


class DropoutLeNet(MCDropout):
    """As in Gal and Ghahramani's Bayesian CNN (2015), dropout follows every trainable layer but the last."""

    title = "LeNet with dropout"
    training_draws = None
    image_backbone = LeNet

    def forward(self, x: Tensor, draws: int, random: Randomness) -> Pass:
        h = self._drop(self.backbone.stem(x), draws, random)
        for layer in range(1, LeNet.BLOCKS + 1):
            h = self._drop(self.backbone.block(layer, h), draws, random)
        return Pass(self.backbone.head(h))

    def _drop(self, h: Tensor, draws: int, random: Randomness) -> Tensor:
        return self.backbone.gate(h, self.masks().values(random.uniform(1, 1, draws, h.shape[-1]))[0])


class PosterLeNet(DropoutLeNet):
    """It has ReLUs, and normal weights with an sd of 0.1, cut at two sd. Its `position` indexes `POSITIONS`.

    The poster's biases start at 1, its last layer starts as the others do, and its rate has no warm-up. With any one
    of these, the first steps can kill nearly every ReLU of a layer.
    """

    title = "The poster's LeNet"
    image_backbone = PaddedLeNet
    averages_weights = False
    backbone: PaddedLeNet

    def __init__(self, problem: Problem, configs: Sequence[Config], seeds: Sequence[int]) -> None:
        super().__init__(problem, configs, seeds)
        self._position = POSITIONS[configs[0].get("position", 0)]
        generator = torch.Generator().manual_seed(seeds[0])
        for name, parameter in self.backbone.named_parameters():
            values = parameter.data.uniform_(-_TWO_SD, _TWO_SD, generator=generator)
            values.erfinv_().mul_(0.1 * math.sqrt(2))
            if name.endswith("bias"):
                values.fill_(_BIAS)
            elif values.ndim == 3:  # a dense layer, whose last row is its bias
                values[:, -1] = _BIAS
        for parameter in self.backbone.last.parameters():
            parameter.data.zero_()

    def make_optimizer(self, config: Config) -> torch.optim.Optimizer:
        return _SlowingSGD(self.parameters())

    def forward(self, x: Tensor, draws: int, random: Randomness) -> Pass:
        net = self.backbone

        def drop(h: Tensor, position: str = self._position) -> Tensor:
            return self._drop(h, draws, random) if position == self._position else h

        h = net.stem(x)
        for layer in range(1, net.BLOCKS + 1):
            pooled = net.pooled(layer, drop(h, POSITIONS[0])).relu()  # as a ReLU before it would give
            h = net.after_pooling(layer, drop(pooled, POSITIONS[1]))
        return Pass(net.head(drop(h.relu())))


class _SlowingSGD(torch.optim.SGD):
    """Nesterov momentum of 0.9, an L2 term of 0.0005, and at step t a rate of 0.01 (1 + 0.0001 t)^-0.75."""

    def __init__(self, parameters: Iterable[nn.Parameter]) -> None:
        group = {"params": list(parameters), "steps": 0}  # a count in the group is saved with the state
        super().__init__([group], lr=0.01, momentum=0.9, weight_decay=0.0005, nesterov=True, fused=True)

    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        warmth = min(1, (group["steps"] + 1) / _WARM_UP_STEPS)
        group["lr"] = warmth * self.defaults["lr"] * (1 + 0.0001 * group["steps"]) ** -0.75
        group["steps"] += 1
        return super().step(closure)
