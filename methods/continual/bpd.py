"""`bpd` on a sequence of tasks: equation (14) of K C, Li and Gilany, NeurIPS 2021."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from methods.bpd import BetaProcessDropout
from methods.continual.base import Continual
from methods.continual.ewc import Consolidating
from methods.noise import Noise
from methods.problem import Config, Problem
from search_spaces import continual


class ContinualBPD(Continual, BetaProcessDropout):
    """Each task's prior over the stick weights is the last task's posterior. Nothing protects the weights.

    The KL over gates in (14) is 0, since given the stick weights both tasks' gates have one distribution. After a
    task, the truncation level rises to leave a spare layer beyond the inferred depth, which starts at the first prior.
    """

    title = "Beta-process dropout"
    search_space = staticmethod(continual.beta_process)

    def __init__(self, problem: Problem, configs: Sequence[Config], seeds: Sequence[int]) -> None:
        super().__init__(problem, configs, seeds)
        self._first_prior = self.prior.clone()

    @torch.no_grad()
    def end_task(self, x: Tensor, y: Tensor, noise: Noise) -> None:
        deepest = int(max(structure.depth for structure in self.structures()))
        level = max(self.problem.max_depth, deepest + 1)
        spare = self._first_prior.to(self.prior).log().repeat(1, 1, level - self.problem.max_depth)
        self.log_posterior = nn.Parameter(torch.cat([self.log_posterior, spare], 2))
        self.prior, self.problem = self.posterior(), replace(self.problem, max_depth=level)


class ConsolidatedBPD(Consolidating, ContinualBPD):
    """Not in the paper: equation (14) for the structure, and EWC's penalty for the weights."""

    title = "Beta-process dropout + EWC"
    search_space = staticmethod(continual.consolidated_beta_process)
