"""Bayesian architecture learning, with learnt layer sizes and learnt skips. Dikov and Bayer, AISTATS 2019."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, softplus

from methods.core.backbones.base import Route
from methods.core.base import Draw, Method, noise_free
from methods.core.distributions import binary_concrete_kl, bounded, concrete_kl
from methods.core.model import Structure
from methods.core.problem import Config, Problem
from methods.core.randomness import Randomness
from search_spaces.networks import bal as space

_PRIOR_SPREAD = 0.25  # of a layer's size, as a share of the width
_LOG_FLOOR = -18.42  # log(1e-8), the least probability of any size


class ArchitectureLearning(Method):
    """h <- h + (1 - gamma) m F(h), for a relaxed skip gamma and a mask m that keeps a layer's first units.

    Its authors keep only gamma h, as `Design.skips_blend` does. In a deep network little of the input then arrives.

    A layer's size is concrete, with logits from a normal density over 1..M. The stem has a size and no skip.
    Prediction averages the same relaxed draws. Sizes are learnt as shares of M, so that they can cross the range
    within a short budget. The priors have the posteriors' temperature, so the skips' KL has a closed form. Weights
    are point estimates.
    """

    title = "Architecture learning"
    search_space = staticmethod(space)
    infers_depth = True
    training_draws = 8

    prior_size: Tensor
    prior_logits: Tensor
    prior_skip: Tensor
    temperature: Tensor
    has_layer: Tensor

    def __init__(self, problem: Problem, configs: Sequence[Config], seeds: Sequence[int]) -> None:
        super().__init__(problem, configs, seeds)
        self.add_setting("temperature")
        self.add_layer_mask()
        size, skip = self.add_setting("prior_size"), self.add_setting("prior_skip")
        # (networks, 3, layers): the size's location and raw spread, and the skip's logit, all at the prior.
        start = torch.cat([size, torch.full_like(size, _PRIOR_SPREAD).expm1().log(), skip.logit()], dim=1)
        self.posterior = nn.Parameter(start.repeat(1, 1, problem.max_depth))
        self.register_buffer("prior_logits", self.size_logits(size, _PRIOR_SPREAD), persistent=False)

    def size_logits(self, location: Tensor, spread: Tensor | float) -> Tensor:
        """Log-probabilities of the sizes 1..M, on a last axis that the arguments hold at size 1."""
        width = self.problem.width
        sizes = torch.arange(1, width + 1, device=location.device) / width
        distances = sizes - bounded(location, 0, 1 + 1 / width)
        return bounded((distances * distances * (-0.5 / spread**2)).log_softmax(-1), low=_LOG_FLOOR)

    def _logits(self) -> tuple[Tensor, Tensor]:
        """Of the sizes, `(layers, networks, 1, units)`, and of the skips, `(layers, networks, 1, 1)`."""
        location, raw, skip = self.posterior[..., : len(self.used) + 1].permute(1, 2, 0)[..., None, None]
        return self.size_logits(location, bounded(softplus(raw), low=1e-3 / self.problem.width)), skip

    def draw(self, draws: int, random: Randomness) -> Draw:
        t = self.temperature
        size_logits, skip_logits = self._logits()
        shape = (len(skip_logits), self.networks, draws)
        gumbel = random.gumbel(*shape, self.problem.width)
        sizes = torch.addcdiv(size_logits / t, gumbel, t).softmax(-1)
        kept = ((skip_logits + random.logistic(*shape, 1)) / -t).sigmoid()
        kept = pad(kept[1:], (0, 0, 0, 0, 0, 0, 1, 0), value=1.0)  # the stem has no skip
        carry = 1 - kept if self.problem.design.skips_blend else None
        route = Route(self.used, after=kept * size_mask(sizes), carry=carry)
        if not self.training:
            return Draw(route)
        size_kl = concrete_kl(size_logits, self.prior_logits, gumbel)
        return Draw(route, (size_kl * self.has_layer.T[: len(size_kl)]).sum(0) + self.exact_penalty())

    @noise_free
    def exact_penalty(self) -> Tensor:
        skip_kl = binary_concrete_kl(self.posterior[:, 2, 1:], self.prior_skip[..., 0].logit())
        return (skip_kl * self.has_layer[:, 1:]).sum(1)

    def structures(self) -> list[Structure]:
        """Depth is the expected number of layers that are not skipped."""
        size_logits, skip_logits = self._logits()
        kept = (-skip_logits[..., 0, 0]).sigmoid() * self.has_layer.T[: len(skip_logits)]
        kept[0] = 1
        sizes = size_mask(size_logits.softmax(-1)).sum((2, 3))
        return self.describe(kept.sum(0), (kept * sizes).sum(0), self.depths, kept.T)


def size_mask(size: Tensor) -> Tensor:
    """m_j = the sum over i >= j of s_i: a one-hot size k keeps the first k units."""
    return size @ size.new_ones(size.shape[-1], size.shape[-1]).tril_()
