"""MC dropout with the network and the optimiser of the poster of Burt, Ísaksson, Shah and Sun, for `study poster`."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from methods.core.base import Pass
from methods.core.problem import Config, Problem
from methods.core.randomness import Randomness
from methods.dropout import MCDropout
from methods.studies.lenet_backbones import PaddedLeNet

POSITIONS = ("before pooling", "after pooling", "dense layer only")
"""Where the convolutions' units are dropped. The first is the poster's. The dense layer's always are."""
_BIAS = 0.1
_TWO_SD = math.erf(2 / math.sqrt(2))  # inverting erf is several times as quick as rejecting draws
_WARM_UP_STEPS = 100


class PosterLeNet(MCDropout):
    """ReLUs, and normal weights with an sd of 0.1, cut at two sd. The setting `position` indexes `POSITIONS`.

    The poster's biases start at 1, its last layer starts as the others do, and its rate has no warm-up. With any one
    of these, the first steps can kill nearly every ReLU of a layer.
    """

    title = "The poster's LeNet"
    training_draws = None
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
            if position != self._position:
                return h
            return net.gate(h, self.masks(1, draws, h.shape[-1], random)[0])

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
