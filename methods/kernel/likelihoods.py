"""`Likelihood.nll` on 16 rows. Each function gives their NLL, and turns their outputs into its weighted gradient."""

import math
from typing import NamedTuple

import numpy as np

from methods.kernel.compiling import inlined, inner
from methods.kernel.maths import at_least, exp, log, sigmoid
from methods.kernel.vectors import Vector, floats, total, where

_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


class Noise(NamedTuple):
    """The constants of a regression's `Likelihood`."""

    per_input: float
    reach: float
    log_floor: float
    mean_share: float


@inlined
def _scaled(noise: Noise, unfloored: Vector, residual: Vector) -> tuple[Vector, Vector, Vector]:
    """Give a Gaussian's NLL without its constant, and its slopes in the residual and in the logarithm of the scale."""
    log_scale = at_least(unfloored, noise.log_floor)
    pull = residual * exp(-2 * log_scale)
    return log_scale + 0.5 * residual * pull, pull, where(unfloored < noise.log_floor, 0, 1 - residual * pull)


@inlined
def squashed(noise: Noise, raw: Vector) -> Vector:
    """Give tanh(raw / reach)."""
    return 2 * sigmoid(raw * (2 / noise.reach)) - 1


@inner
def softmax(terms: np.ndarray) -> Vector:
    """Turn terms into shares, and give the logarithm of the sum of their exponentials."""
    peak, whole = terms[0], floats(0)
    for k in range(1, len(terms)):
        peak = at_least(peak, terms[k])
    for k in range(len(terms)):
        terms[k] = exp(terms[k] - peak)
        whole += terms[k]
    inverse = 1 / whole
    for k in range(len(terms)):
        terms[k] *= inverse
    return peak + log(whole)


@inner
def gaussian(
    noise: Noise, log_noise: np.ndarray, of_noise: np.ndarray, out: np.ndarray, y: Vector, weights: Vector
) -> Vector:
    shift = squashed(noise, out[1])
    nll, pull, of_scale = _scaled(noise, log_noise[0] + noise.per_input * noise.reach * shift, y - out[0])
    of_noise[0] += total(weights * of_scale)
    out[0] = 0 - weights * pull
    out[1] = weights * of_scale * noise.per_input * (1 - shift * shift)
    return nll + _HALF_LOG_TWO_PI


@inner
def mixture(
    noise: Noise,
    log_noise: np.ndarray,
    of_noise: np.ndarray,
    out: np.ndarray,
    y: Vector,
    weights: Vector,
    spare: np.ndarray,
) -> Vector:
    n, mixed = len(out) // 3, noise.per_input * (1 - noise.mean_share)
    means, raw, shares = out[:n], out[n : 2 * n], out[2 * n :]
    blames, pulls, of_scales = spare[:n], spare[n : 2 * n], spare[2 * n : 3 * n]
    for k in range(n):
        shift = squashed(noise, raw[k])
        nll, pulls[k], of_scales[k] = _scaled(noise, log_noise[1] + noise.reach * shift, y - means[k])
        blames[k] = shares[k] - nll
        raw[k] = 1 - shift * shift
    mixed_nll = softmax(shares) - softmax(blames)

    mean = floats(0)
    for k in range(n):
        mean += shares[k] * means[k]
    single_nll, pull, of_scale = _scaled(noise, floats(log_noise[0]), y - mean)
    of_mean, of_shared = (1 - mixed) * weights * pull, floats(0)
    for k in range(n):
        share, blame = shares[k], mixed * weights * blames[k]
        shares[k] = share * (mixed * weights - of_mean * (means[k] - mean)) - blame
        means[k] = 0 - blame * pulls[k] - of_mean * share
        raw[k] *= blame * of_scales[k]
        of_shared += blame * of_scales[k]
    of_noise[0] += total((1 - mixed) * weights * of_scale)
    of_noise[1] += total(of_shared)
    return (1 - mixed) * single_nll + mixed * mixed_nll + _HALF_LOG_TWO_PI


@inner
def categorical(out: np.ndarray, labels: Vector, weights: Vector) -> Vector:
    nll = floats(0)
    for k in range(len(out)):
        nll -= where(labels == k, out[k], 0)
    nll += softmax(out)
    for k in range(len(out)):
        out[k] = weights * (out[k] - where(labels == k, 1, 0))
    return nll
