"""Stochastic depth. Huang et al., ECCV 2016."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from methods.core.backbones.base import Route
from methods.core.base import Draw, Method
from methods.core.problem import Config, Problem
from methods.core.randomness import Randomness
from search_spaces.networks import sdepth as space


class StochasticDepth(Method):
    """Block l of L survives a training batch with probability p_l = 1 - (l / L)(1 - survival), without rescaling.

    Prediction is one pass through the whole network with block l scaled by p_l, so it has no model uncertainty.
    The stem is never dropped. Unlike the original, no ReLU follows the sum: the backbone is everyone's.
    """

    title = "Stochastic depth"
    search_space = staticmethod(space)
    samples = False

    survives: Tensor

    def __init__(self, problem: Problem, configs: Sequence[Config], seeds: Sequence[int]) -> None:
        super().__init__(problem, configs, seeds)
        last = np.array([config["survival"] for config in configs])
        position = np.arange(1, len(self.used) + 1)[:, None] / np.maximum(self.depths - 1, 1)
        survives = torch.tensor((1 - position * (1 - last)) * self.used, dtype=torch.float32)
        self.register_buffer("survives", survives, persistent=False)  # (blocks, networks)

    def draw(self, draws: int, random: Randomness) -> Draw:
        if self.training:
            coins = random.uniform(*self.survives.shape, 1, 1)[..., 0, 0]
            return Draw(self.route_through(coins < self.survives, self.used))
        scales = pad(self.survives, (0, 0, 1, 0), value=1.0)  # 1 for the stem
        return Draw(Route(self.used, after=scales[..., None, None]))
