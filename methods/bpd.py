"""Beta-process depth and dropout. K C, Li and Gilany, NeurIPS 2021; equation numbers are that paper's."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from methods.core.base import Draw, Method
from methods.core.distributions import binary_concrete_log_density, log_odds
from methods.core.model import Structure
from methods.core.problem import Config, Problem
from methods.core.randomness import Randomness
from methods.kernel.mlp import Twin
from search_spaces.networks import bpd as space

LOG_BOUNDS = (math.log(1e-3), math.log(1e4))
_LIVE_LOGIT = math.log(0.01 / 0.99)  # a relaxed gate is live above 0.01
_NEGLIGIBLE = 1e-5  # no gates are drawn for layers with a smaller E[pi]


class BetaProcessDropout(Method):
    """nu_k ~ Beta(a_k, b_k), pi_k = nu_1 ... nu_k, z_mk ~ Bernoulli(pi_k) and h_k = F_k(h_k-1) z_k + h_k-1.

    A network is evaluated down to its last layer with a live gate, so cost follows the inferred depth and not the
    truncation level, which becomes its `problem.max_depth`. Weights and structure are updated together, not in turns.
    """

    title = "Beta-process dropout"
    search_space = staticmethod(space)
    twin = Twin("bpd.c", ("alpha", "beta", "temperature"))
    infers_depth = True
    training_draws = 8
    prior_temperature: ClassVar[float | None] = None
    """Set it to add (10)'s KL over gates. None gives the prior the posterior's temperature, where that KL is 0;
    otherwise the term is least at pi = 0.5, and so keeps unneeded layers alive."""

    temperature: Tensor
    prior: Tensor

    def __init__(self, problem: Problem, configs: Sequence[Config], seeds: Sequence[int]) -> None:
        configs = [{**config, "alpha": prior_alpha(config, problem.width)} for config in configs]
        super().__init__(replace(problem, max_depth=problem.truncation or problem.max_depth), configs, seeds)
        self.add_setting("temperature")
        prior = torch.tensor([[[float(c["alpha"])], [float(c["beta"])]] for c in configs])
        self.register_buffer("prior", prior, persistent=False)
        # (networks, 2, layers): log a and log b, which start at the prior.
        self.log_posterior = nn.Parameter(prior.log().repeat(1, 1, self.problem.max_depth))

    @staticmethod
    def cost(config: Config) -> float:
        if "alpha" in config:
            return config["alpha"] / (config["alpha"] + config["beta"])
        return config["prior_depth"]

    def twin_settings(self) -> list[float]:
        return [*super().twin_settings(), self.prior_temperature or 0]

    def posterior(self) -> Tensor:
        return self.log_posterior.clamp(*LOG_BOUNDS).exp()

    def draw_logits(self, posterior: Tensor, draws: int, random: Randomness) -> tuple[Tensor, Tensor]:
        """logit(pi), and that plus noise, `(layers, networks, draws, units)`. A gate is open where this is positive."""
        sticks = posterior.permute(1, 2, 0).unsqueeze(-1).expand(-1, -1, -1, draws)
        log_a, log_b = random.log_gamma(sticks)  # a Beta draw is a ratio of gamma draws
        logit = log_odds(logsigmoid(log_a - log_b).cumsum(0)).unsqueeze(-1)  # (3)
        return logit, logit + random.logistic(len(logit), self.networks, draws, self.problem.width)

    def draw(self, draws: int, random: Randomness) -> Draw:
        posterior = self.posterior()
        possible = self._possible(posterior)
        layers = self.fixed_layers or _deepest(possible)
        logit, noisy = self.draw_logits(posterior[..., :layers], draws, random)

        penalty = None
        if self.training:
            y = noisy / self.temperature
            gates, live = y.sigmoid(), y.detach().amax((2, 3)) > _LIVE_LOGIT  # (8)
            penalty = beta_kl(posterior, self.prior).sum(1) + self._gate_kl(y, logit)  # (10)
        else:
            gates, live = (noisy > 0).to(noisy.dtype), noisy.amax((2, 3)) > 0  # (12)
        needed = (live & possible[:layers]).flip(0).cumsum(0).flip(0)[1:] > 0  # down to the last live layer
        return Draw(self.route_through(needed, np.ones(needed.shape, bool), after=gates), penalty)  # (1)

    def layers_in_reach(self) -> int:
        return _deepest(self._possible(self.posterior()))

    def _possible(self, posterior: Tensor) -> Tensor:
        """The `(layers, networks)` for which gates are drawn."""
        least = _NEGLIGIBLE if self.prior_temperature is None else -1
        return least < expected_pi(posterior.detach()).T

    def _gate_kl(self, y: Tensor, logit: Tensor) -> Tensor | float:
        if self.prior_temperature is None:
            return 0.0
        log_q = binary_concrete_log_density(y, logit, self.temperature)
        temperature = torch.full_like(self.temperature, self.prior_temperature)
        log_p = binary_concrete_log_density(y, logit, temperature)
        return (log_q - log_p).sum((0, 3)).mean(1)

    def structures(self) -> list[Structure]:
        """Depth counts the layers that expect at least one active unit."""
        width, posterior = self.problem.width, self.posterior()
        units = width * expected_pi(posterior)
        prior_units = width * expected_pi(self.prior.expand_as(posterior))
        depth, prior_depths = (units >= 1).sum(1), (prior_units >= 1).sum(1).tolist()
        described = self.describe(depth, units.sum(1), depth.clamp(min=1), units / width)
        structures = []
        for each, prior in zip(described, prior_depths, strict=True):
            capped = each.depth == self.problem.max_depth
            facts = {"prior_depth": prior, "pi_sum": each.active_units / width, "capped": capped}
            structures.append(replace(each, facts=facts))
        return structures


def _deepest(possible: Tensor) -> int:
    return max(1, int(possible.sum(0).max()))


def prior_alpha(config: Config, width: int) -> float:
    """Given `prior_depth`, the alpha at which the prior expects one unit half a layer beyond it."""
    if "alpha" in config:
        return config["alpha"]
    return config["beta"] / (max(width, 2) ** (1 / (config["prior_depth"] + 0.5)) - 1)


def expected_pi(posterior: Tensor) -> Tensor:
    """E[pi_k], `(networks, layers)`.

    The gradient goes through a sum of logarithms, since that of `cumprod` reads a value on the host, which no
    CUDA graph can record.
    """
    means = posterior[:, 0] / posterior.sum(1)
    products = means.detach().cumprod(1)
    if not means.requires_grad:
        return products
    logarithms = means.log().cumsum(1)
    return products * (logarithms - logarithms.detach()).exp()  # the factor's value is 1


def beta_kl(posterior: Tensor, prior: Tensor) -> Tensor:
    """KL(Beta(a, b) || Beta(alpha, beta)), equation (11). Axis 1 holds the two parameters."""
    dtype = posterior.dtype
    posterior, prior = posterior.double(), prior.double()  # the terms cancel badly when a or b is large
    total = posterior.sum(1, keepdim=True)
    terms = prior.lgamma() - posterior.lgamma()
    terms = terms + (posterior - prior) * (posterior.digamma() - total.digamma())
    return (terms.sum(1) + total.lgamma().squeeze(1) - prior.sum(1).lgamma()).to(dtype)
