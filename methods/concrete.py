"""Concrete dropout. Gal, Hron and Kendall, NeurIPS 2017."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from methods.backbones.base import HEAD
from methods.base import Method, Pass
from methods.devices import send
from methods.noise import Noise
from methods.problem import Config, Problem
from search_spaces.concrete import space


class ConcreteDropout(Method):
    """Every weight layer, the first and last included, learns the drop probability p of its inputs.

    With K inputs and weights W, a layer's penalty is `l^2 |W|^2 / (2 (1 - p)) - K H(p)`, which replaces weight
    decay. Prediction keeps the relaxed masks, as the authors' code does.
    """

    title = "Concrete dropout"
    search_space = staticmethod(space)
    uses_weight_decay = False
    training_draws = None

    length_scale: Tensor
    has_layer: Tensor

    def __init__(self, problem: Problem, configs: Sequence[Config], seeds: Sequence[int]) -> None:
        super().__init__(problem, configs, seeds)
        self.add_setting("length_scale")
        self.add_layer_mask()
        self.temperature = 0.1 if len(problem.input_shape) == 1 else 2 / 3  # dense layers, convolutions
        # (networks, layers): the stem, the blocks and last the head, all starting at p = 0.1.
        self.drop_logit = nn.Parameter(torch.full((self.networks, problem.max_depth + 1), -math.log(9)))

    def mask(self, logit: Tensor, draws: int, units: int, noise: Noise) -> Tensor:
        """(1 - d) / (1 - p) for the relaxed drop d = sigmoid((logit + logistic noise) / t)."""
        logit = logit.view(-1, 1, 1)
        noisy = noise.logistic(len(logit), draws, units)
        kept = torch.add(logit / -self.temperature, noisy, alpha=-1 / self.temperature).sigmoid_()
        return kept * (1 + logit.exp())

    def forward(self, x: Tensor, draws: int, noise: Noise) -> Pass:
        net, logits = self.backbone, self.drop_logit.unbind(1)

        def drop(layer: int, h: Tensor) -> Tensor:
            units = self.problem.width if layer else self.problem.input_shape[0]
            return net.gate(h, self.mask(logits[layer][: len(h)], draws, units, noise))

        def rule(layer: int, h: Tensor) -> tuple[Tensor, None]:
            return net.block(layer, drop(layer, h)), None

        h = net.descend(net.stem(drop(0, x)), self.used, rule)
        return Pass(net.head(drop(HEAD, h)), self.penalty() if self.training else None)

    def penalty(self) -> Tensor:
        depth = len(self.used) + 1
        layers = [*range(depth), HEAD]
        logit = self.drop_logit[:, layers]
        norms = torch.stack([self.backbone.squared_norm(layer) for layer in layers], dim=1)
        inputs = send(
            np.array([self.problem.input_shape[0]] + [self.problem.width] * depth), logit.device, logit.dtype
        )
        entropy = softplus(logit) - logit.sigmoid() * logit
        terms = self.length_scale.view(-1, 1) ** 2 * norms * (1 + logit.exp()) / 2 - inputs * entropy
        return (terms[:, :-1] * self.has_layer[:, :depth]).sum(1) + terms[:, -1]
