"""`bpd` on a sequence of tasks: equation (14) of K C, Li and Gilany, NeurIPS 2021."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from methods.bpd import LOG_BOUNDS, BetaProcessDropout
from methods.core.problem import Config, Problem
from methods.core.randomness import Randomness
from methods.studies.continual.base import Continual
from search_spaces import continual


class ContinualBPD(Continual, BetaProcessDropout):
    """Each task's prior over the stick weights is the last task's posterior. Nothing protects the weights.

    The KL over gates in (14) is 0, since given the stick weights both tasks' gates have one distribution. If a task
    ends with a network's last layer in use, that network gets another, which starts at the first prior.
    """

    title = "Beta-process dropout"
    search_space = staticmethod(continual.beta_process)

    def __init__(self, problem: Problem, configs: Sequence[Config], seeds: Sequence[int]) -> None:
        super().__init__(problem, configs, seeds)
        self._first_prior = self.prior.clone()
        self.levels = [problem.max_depth] * self.networks
        """Each network's own truncation level. Its layers beyond that, which cohort mates have, are kept shut."""

    @torch.no_grad()
    def end_task(self, x: Tensor, y: Tensor, random: Randomness) -> None:
        growing = [i for i, structure in enumerate(self.structures()) if structure.depth >= self.levels[i]]
        log_posterior: Tensor = self.log_posterior
        if any(self.levels[i] == self.problem.max_depth for i in growing):
            shut = log_posterior.new_tensor(LOG_BOUNDS).view(1, 2, 1).expand(self.networks, -1, -1)
            log_posterior = torch.cat([log_posterior, shut], 2)
        for i in growing:
            log_posterior[i, :, self.levels[i]] = self._first_prior[i, :, 0].log()
            self.levels[i] += 1
        self.log_posterior = nn.Parameter(log_posterior.detach())
        self.prior, self.problem = self.posterior(), replace(self.problem, max_depth=max(self.levels))
