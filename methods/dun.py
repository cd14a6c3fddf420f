"""Depth uncertainty networks. Antorán, Allingham and Hernández-Lobato, NeurIPS 2020."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from methods.core.backbones.base import Route, blocks_within
from methods.core.base import Draw, Method
from methods.core.model import Structure
from methods.core.problem import Config, Problem
from methods.core.randomness import Randomness
from search_spaces.networks import dun as space


class DepthUncertainty(Method):
    """A linear stem and L blocks, with one shared head that predicts from every depth 0..L in a single pass.

    The posterior q over depth is categorical with a uniform prior, and the objective is exact:
    `sum_d q_d NLL_d + KL(q || prior) / N`.
    """

    title = "DUN"
    search_space = staticmethod(space)
    infers_depth = True
    samples = False

    beyond: Tensor

    def __init__(self, problem: Problem, configs: Sequence[Config], seeds: Sequence[int]) -> None:
        super().__init__(problem, configs, seeds)
        vars(self)["training_draws"] = 1  # nothing is drawn, so any number of draws would be the same
        self.used = blocks_within(self.depths + 1)  # the stem is linear, so it is not a hidden layer
        self.depth_logits = nn.Parameter(torch.zeros(self.networks, problem.max_depth + 1))
        beyond = torch.arange(len(self.used) + 1) > torch.tensor(self.depths)[:, None]
        self.register_buffer("beyond", beyond, persistent=False)

    def posterior(self) -> tuple[Tensor, Tensor]:
        """q, `(networks, depths)`, which is 0 beyond a network's own L, and its KL from the prior."""
        logits = self.depth_logits[:, : self.beyond.shape[1]]
        log_q = logits.masked_fill(self.beyond, -1e9).log_softmax(1)
        q = log_q.exp()
        return q, (q * log_q).sum(1) + (~self.beyond).sum(1).log()

    def draw(self, draws: int, random: Randomness) -> Draw:
        q, kl = self.posterior()
        return Draw(Route(self.used, linear_stem=True, every_depth=True), kl, weights=q)

    def structures(self) -> list[Structure]:
        """Depth is the posterior mean."""
        q, _ = self.posterior()
        depth = (q * torch.arange(q.shape[1], device=q.device)).sum(1)
        return self.describe(depth, depth * self.problem.width, self.depths + 1, q)
