"""Beta-Bernoulli (Indian buffet) dropout, the input-independent kind. Lee et al., 2018."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from methods.core.backbones.base import Route
from methods.core.base import Draw, Method, noise_free
from methods.core.distributions import bounded, log_odds
from methods.core.gates import Bernoulli
from methods.core.model import Structure
from methods.core.problem import Config, Problem
from methods.core.randomness import Randomness
from search_spaces.networks import ibp as space

_TEMPERATURE = 0.1


class IndianBuffetDropout(Method):
    """Each hidden unit has a keep probability pi ~ Kumaraswamy(a, b), with the prior Beta(concentration, 1).

    Gates are not rescaled. Training draws pi once per batch and relaxed gates per draw. Two departures from the
    authors' code: there is no pretraining, so units start with E[pi] = 0.8; and prediction samples pi and hard
    gates, where theirs uses E[pi] and so has no model uncertainty.
    """

    title = "IBP dropout"
    search_space = staticmethod(space)
    training_draws = 16

    concentration: Tensor
    has_layer: Tensor

    def __init__(self, problem: Problem, configs: Sequence[Config], seeds: Sequence[int]) -> None:
        super().__init__(problem, configs, seeds)
        self.add_setting("concentration")
        self.add_layer_mask()
        # (networks, 2, layers, units): a = 4 and b = 1, before the softplus.
        start = torch.tensor([4.0, 1.0]).expm1().log().view(1, 2, 1, 1)
        self.raw_posterior = nn.Parameter(start.repeat(self.networks, 1, problem.max_depth, problem.width))

    def posterior(self) -> tuple[Tensor, Tensor]:
        """a and b, `(layers, networks, 1, units)`, for the layers that some network has."""
        raw = self.raw_posterior[:, :, : len(self.used) + 1, None].permute(1, 2, 0, 3, 4)
        a, b = softplus(bounded(raw, low=-10))
        return a, bounded(b, high=50)

    def draw(self, draws: int, random: Randomness) -> Draw:
        a, b = self.posterior()
        shape = (len(a), self.networks, 1 if self.training else draws, self.problem.width)
        logit = log_odds((-(random.uniform(*shape).log() / b).expm1()).log() / a)
        if self.training:
            return Draw(Route(self.used, after=Bernoulli(logit, _TEMPERATURE)), self.exact_penalty())
        return Draw(Route(self.used, after=(logit + random.logistic(*shape)).gt_(0)))

    @noise_free
    def exact_penalty(self) -> Tensor:
        return self._total(kumaraswamy_kl(*self.posterior(), self.concentration))

    def _total(self, per_unit: Tensor) -> Tensor:
        return (per_unit.sum((2, 3)) * self.has_layer.T[: len(per_unit)]).sum(0)

    def structures(self) -> list[Structure]:
        return self.describe(self.depths, self._total(kumaraswamy_mean(*self.posterior())), self.depths)


def kumaraswamy_mean(a: Tensor, b: Tensor) -> Tensor:
    return b * ((1 + 1 / a).lgamma() + b.lgamma() - (1 + 1 / a + b).lgamma()).exp()


def kumaraswamy_kl(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """KL(Kumaraswamy(a, b) || Beta(c, 1)), which is exact because the prior's second parameter is 1."""
    return (c / a - 1) * (np.euler_gamma + b.digamma() + 1 / b) + (a * b / c).log() - (b - 1) / b
