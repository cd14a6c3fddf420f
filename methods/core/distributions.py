"""Densities and divergences of the relaxed variables that several methods use (Maddison et al., 2017)."""

import math

import torch
from torch import Tensor
from torch.nn.functional import hardtanh, softplus


def bounded(x: Tensor, low: float = -math.inf, high: float = math.inf) -> Tensor:
    """Clamp. The gradient is one operation, where that of `clamp` is five, and a draw's cost is their number."""
    return hardtanh(x, low, high)


def log_odds(log_probability: Tensor) -> Tensor:
    """logit(p) from log(p), finite where p rounds to 1."""
    log_probability = bounded(log_probability, high=-1e-7)
    return log_probability - (-log_probability.expm1()).log()


def binary_concrete_log_density(y: Tensor, logit: Tensor, temperature: Tensor) -> Tensor:
    """The density of y = (logit + logistic noise) / temperature. The gate is sigmoid(y), with the same KL."""
    shifted = logit - temperature * y
    return temperature.log() + shifted - 2 * softplus(shifted)


def binary_concrete_kl(logit: Tensor, prior_logit: Tensor) -> Tensor:
    """KL between binary concretes of one temperature: d / tanh(d / 2) - 2, for a difference d of logits."""
    d = logit - prior_logit
    near_zero = d.abs() < 0.1
    safe = torch.where(near_zero, 1.0, d)
    return torch.where(near_zero, d**2 / 6 - d**4 / 360, safe / (safe / 2).tanh() - 2)


def concrete_kl(logits: Tensor, prior_logits: Tensor, gumbel: Tensor) -> Tensor:
    """Estimate the KL between concretes of one temperature, from the Gumbel noise `(..., draws, classes)` of draws.

    The logits are `(..., 1, classes)`. With w = exp(-noise), log q - log p of a draw is
    sum(logits - prior) + classes log(sum(w exp(prior - logits)) / sum(w)), whatever the temperature.
    """
    ratios = prior_logits - logits
    means = ((-gumbel).softmax(-1) * ratios.exp()).sum(-1)
    return gumbel.shape[-1] * means.log().mean(-1) - ratios.sum((-2, -1))
