"""Beta-process depth and dropout. K C, Li and Gilany, NeurIPS 2021; equation numbers are that paper's."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from methods.core.backbones.base import Route
from methods.core.base import Draw, Method, noise_free
from methods.core.distributions import binary_concrete_log_density, bounded, log_odds
from methods.core.gates import Bernoulli
from methods.core.model import Structure
from methods.core.problem import Config, Problem
from methods.core.randomness import Randomness
from search_spaces.networks import bpd as space

LOG_BOUNDS = (math.log(1e-3), math.log(1e4))
_LIVE = 0.01  # a layer is live if some gate is above this
_NEGLIGIBLE = 1e-5  # no gates are drawn for layers with a smaller E[pi]


class BetaProcessDropout(Method):
    """nu_k ~ Beta(a_k, b_k), pi_k = nu_1 ... nu_k, z_mk ~ Bernoulli(pi_k) and h_k = F_k(h_k-1) z_k + h_k-1.

    A network is evaluated down to its last layer with a live gate, so cost follows the inferred depth and not the
    truncation level, which becomes its `problem.max_depth`. Weights and structure are updated together, not in turns.
    """

    title = "Beta-process dropout"
    search_space = staticmethod(space)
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

    def posterior(self) -> Tensor:
        return posterior_of(self.log_posterior)

    def draw(self, draws: int, random: Randomness) -> Draw:
        posterior = self.posterior()
        possible = self._possible(posterior)
        layers = self.fixed_layers or _deepest(possible)
        logit = draw_logits(posterior[..., :layers], draws, random)
        in_reach = possible[:layers].view(layers, -1, 1, 1)
        used = np.ones((layers - 1, self.networks), bool)
        if not self.training:
            noise = random.logistic(layers, self.networks, draws, self.problem.width)
            return Draw(Route(used, after=(logit + noise).gt_(0) * in_reach, shut_below=_LIVE))  # (1), (12)
        gates = Bernoulli(logit, self.temperature, in_reach)  # (8)
        penalty = self.exact_penalty()  # (10)
        if self.prior_temperature is not None:
            penalty = penalty + self._gate_kl(logit, random, self.prior_temperature)
        return Draw(Route(used, after=gates, shut_below=_LIVE), penalty)  # (1)

    @noise_free
    def exact_penalty(self) -> Tensor:
        return beta_kl(self.posterior(), self.prior).sum(1)

    def layers_in_reach(self) -> int:
        return _deepest(self._possible(self.posterior()))

    def _possible(self, posterior: Tensor) -> Tensor:
        """The `(layers, networks)` for which gates are drawn."""
        least = _NEGLIGIBLE if self.prior_temperature is None else -1
        return least < expected_pi(posterior.detach()).T

    def _gate_kl(self, logit: Tensor, random: Randomness, prior_temperature: float) -> Tensor:
        y = (logit + random.logistic(*logit.shape[:3], self.problem.width)) / self.temperature
        log_q = binary_concrete_log_density(y, logit, self.temperature)
        temperature = torch.full_like(self.temperature, prior_temperature)
        log_p = binary_concrete_log_density(y, logit, temperature)
        return (log_q - log_p).sum((0, 3)).mean(1)

    def structures(self) -> list[Structure]:
        width, posterior = self.problem.width, self.posterior()
        units = width * expected_pi(posterior)
        prior_units = width * expected_pi(self.prior.expand_as(posterior))
        depth, prior_depths = depth_of(units), depth_of(prior_units).tolist()
        described = self.describe(depth, units.sum(1), depth.clamp(min=1), units / width)
        structures = []
        for each, prior in zip(described, prior_depths, strict=True):
            capped = each.depth == self.problem.max_depth
            facts = {"prior_depth": prior, "pi_sum": each.active_units / width, "capped": capped}
            structures.append(replace(each, facts=facts))
        return structures


def posterior_of(log_posterior: Tensor) -> Tensor:
    return bounded(log_posterior, *LOG_BOUNDS).exp()


def depth_of(units: Tensor) -> Tensor:
    """Count the layers, along the last axis, that expect at least one active unit."""
    return (units >= 1).sum(-1)


def draw_logits(posterior: Tensor, draws: int, random: Randomness) -> Tensor:
    """Draw logit(pi), `(layers, networks, draws, 1)`, from the a and b of the sticks, `(networks, 2, layers)`."""
    log_a, log_b = random.log_gamma(posterior.permute(1, 2, 0).unsqueeze(-1), draws)
    log_sticks = logsigmoid(log_a - log_b)  # a Beta draw is a ratio of gamma draws
    return log_odds(log_sticks.cumsum(0)).unsqueeze(-1)  # (3)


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
    q, p = (torch.cat([each, each.sum(1, keepdim=True)], 1) for each in (posterior.double(), prior.double()))
    terms = (q - p) * q.digamma() - q.lgamma() + p.lgamma()  # which cancel badly in single precision
    a, b, total = terms.unbind(1)
    return (a + b - total).to(posterior.dtype)
