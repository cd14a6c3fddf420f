"""Densities and divergences of the relaxed variables that several methods use (Maddison et al., 2017)."""

import math

import torch
from torch import Tensor
from torch.nn.functional import softplus


def log_odds(log_probability: Tensor) -> Tensor:
    """logit(p) from log(p), finite where p rounds to 1."""
    log_probability = log_probability.clamp(max=-1e-7)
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


def concrete_log_density(y: Tensor, logits: Tensor, temperature: Tensor) -> Tensor:
    """The density of y = log_softmax((logits + Gumbel noise) / temperature), over the last axis."""
    classes = y.shape[-1]
    scores = (logits - temperature * y).log_softmax(-1).sum(-1)
    return math.lgamma(classes) + (classes - 1) * temperature.log().squeeze(-1) + scores
