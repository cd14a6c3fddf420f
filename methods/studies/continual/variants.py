"""Two changes to `bpd` on a sequence of tasks. Neither is the paper's."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from methods.core.randomness import Randomness
from methods.studies.continual.bpd import ContinualBPD
from methods.studies.continual.ewc import Consolidating
from search_spaces import continual

_REOPENED = math.log(2.0)  # of a and of b


class FreshPrior(ContinualBPD):
    """Without equation (14): every task has the first task's prior."""

    title = "Without equation 14"

    @torch.no_grad()
    def end_task(self, x: Tensor, y: Tensor, random: Randomness) -> None:
        super().end_task(x, y, random)
        for network, level in enumerate(self.levels):
            self.prior[network, :, :level] = self._first_prior[network]


class Growing(Consolidating, ContinualBPD):
    """Each task reopens the first shut layer at Beta(2, 2), and earlier weights are protected as in EWC.

    Under equation (14) alone a shut layer gets no gradient and is the next task's prior, so it never opens.
    """

    title = "Reopening a layer, with EWC"
    search_space = staticmethod(continual.growing)

    def begin_task(self, rates: Sequence[float]) -> None:
        super().begin_task(rates)
        if not self._importance:  # the first task
            return
        for network, structure in enumerate(self.structures()):
            layer = min(int(structure.depth), self.levels[network] - 1)
            self.log_posterior.data[network, :, layer] = _REOPENED
        self.prior = self.posterior().detach()
