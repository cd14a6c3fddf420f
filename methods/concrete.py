"""Concrete dropout. Gal, Hron and Kendall, NeurIPS 2017."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from methods.core.backbones.base import Route
from methods.core.base import Draw, Method
from methods.core.gates import Bernoulli
from methods.core.problem import Config, Problem
from methods.core.randomness import Randomness
from search_spaces.networks import concrete as space


class ConcreteDropout(Method):
    """Every weight layer, the first and last included, learns the drop probability p of its inputs.

    With K inputs and weights W, a layer's penalty is `l^2 |W|^2 / (2 (1 - p)) - K H(p)`, which replaces weight
    decay. Prediction keeps the relaxed masks, as the authors' code does.
    """

    title = "Concrete dropout"
    search_space = staticmethod(space)
    uses_weight_decay = False
    training_draws = 16

    layers: Tensor
    input_counts: Tensor
    half_precisions: Tensor

    def __init__(self, problem: Problem, configs: Sequence[Config], seeds: Sequence[int]) -> None:
        super().__init__(problem, configs, seeds)
        self.temperature = 0.1 if len(problem.input_shape) == 1 else 2 / 3  # dense layers, convolutions
        # (networks, layers): the stem, the blocks and last the head, all starting at p = 0.1.
        self.drop_logit = nn.Parameter(torch.full((self.networks, problem.max_depth + 1), -math.log(9)))
        # The layers that some network has, and their K and l^2 / 2, which are 0 for a network without them.
        layers = torch.tensor([*range(len(self.used) + 1), problem.max_depth])
        present = (layers < torch.tensor(self.depths)[:, None]) | (layers == problem.max_depth)
        counts = torch.where(layers == 0, float(problem.input_shape[0]), float(problem.width))
        scales = torch.tensor([[float(config["length_scale"])] for config in configs])
        self.register_buffer("layers", layers, persistent=False)
        self.register_buffer("input_counts", counts * present, persistent=False)
        self.register_buffer("half_precisions", scales**2 / 2 * present, persistent=False)

    def draw(self, draws: int, random: Randomness) -> Draw:
        """A mask is (1 - d) / (1 - p), for the relaxed drop d = sigmoid((logit + logistic noise) / t)."""
        logit = self.drop_logit.index_select(1, self.layers)
        scale = 1 + logit.exp()
        logits, scales = (each.T[..., None, None].split([1, len(self.used) + 1]) for each in (-logit, scale))
        inputs, before = (Bernoulli(logits[i], self.temperature, scales[i]) for i in range(2))
        route = Route(self.used, inputs=inputs, before=before)
        if not self.training:
            return Draw(route)
        entropy = softplus(logit) - logit.sigmoid() * logit
        return Draw(route, -(self.input_counts * entropy).sum(1), self.half_precisions * scale)
