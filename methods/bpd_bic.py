"""`bpd` with the penalty that its Theorem 1 promises. This method is ours, and not the paper's."""

import math
from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor

from methods.bpd import BetaProcessDropout, expected_pi
from methods.core.base import noise_free
from methods.core.problem import Config, Problem
from search_spaces.networks import bpd_bic as space


class PenalisedBetaProcess(BetaProcessDropout):
    """Adds penalty (1/2) log(N / 2 pi) for each unit that is expected to be on, as BIC does.

    The theorem has the KL tend to that, but the KL grows with the layers and not with their units, and stays several
    times smaller. A layer that is shut gets no gradient to open it, so as many layers as a baseline may have
    start partly open, each less so than the last. The prior expects one layer, so only the data can keep more.
    """

    title = "Beta-process dropout with BIC"
    search_space = staticmethod(space)
    start: ClassVar[tuple[float, float]] = (4.0, 1.0)
    """The a and b of the layers that start open."""
    settling_steps = 500
    """Gates take this long to shut, so a network that stopped earlier would have the start's depth."""

    penalty: Tensor

    def __init__(self, problem: Problem, configs: Sequence[Config], seeds: Sequence[int]) -> None:
        super().__init__(problem, [{"alpha": 0.1, "beta": 1.0, **config} for config in configs], seeds)
        self.log_posterior.data[..., : problem.max_depth] = torch.tensor(self.start).log().unsqueeze(1)
        self.add_setting("penalty")
        self.layer_cost = problem.width * max(math.log(problem.rows / (2 * math.pi)), 0) / 2

    @staticmethod
    def cost(config: Config) -> float:
        return -config["penalty"]

    @noise_free
    def exact_penalty(self) -> Tensor:
        layers = expected_pi(self.posterior()).sum(1)
        return super().exact_penalty() + self.penalty.flatten() * self.layer_cost * layers
