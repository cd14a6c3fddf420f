"""A pool's mixtures of Gaussians, from its networks' outputs, and their quantiles.

`parts` is `(vectors of rows, draws, 3 * components, LANES)`: a draw's means, then its stds, then its shares.
"""

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from methods.kernel.compiling import entry, inlined, inner
from methods.kernel.likelihoods import Noise, softmax, squashed
from methods.kernel.maths import at_least, at_most, exp, log
from methods.kernel.vectors import Vector, floats, total, vectors, where

LEAST_TAIL = 1e-30
"""Single precision cannot find a quantile that is further out."""
_PEAK = (2 * np.pi) ** -0.5
# With t = 4 / (4 + z), a Gaussian's tail beyond z is t exp(-z^2 / 2) times this polynomial in t, to seven digits.
_TAIL = Chebyshev.interpolate(lambda t: erfcx((4 / t - 4) / 2**0.5) / (2 * t), 8, (0.24, 1))
_POWERS = tuple(_TAIL.convert(kind=Polynomial).coef[::-1].astype(np.float32))


@entry
def mix(
    noise: Noise,
    log_noise: float,
    factor: float,
    least: float,
    out: np.ndarray,
    first: int,
    parts: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Do what `Likelihood.predictive` does with one network's outputs, whose draws start at `first` in the pool.

    Each std is multiplied by `factor`, and is at least `least`. `moments`, `(2, draws, rows)`, gets each draw's
    mean and variance.
    """
    n = len(out) // 3
    for draw in range(out.shape[1]):
        for v in range(len(parts)):
            given, own = vectors(out)[:, draw * len(parts) + v], vectors(parts[v])[first + draw]
            means, stds, shares = own[:n], own[n : 2 * n], own[2 * n :]
            for k in range(n):
                log_scale = at_least(log_noise + noise.reach * squashed(noise, given[n + k]), noise.log_floor)
                means[k], shares[k] = given[k], given[2 * n + k]
                stds[k] = at_least(factor * exp(log_scale), least)
            softmax(shares)
            mean, variance = floats(0), floats(0)
            for k in range(n):
                mean += shares[k] * means[k]
            for k in range(n):
                variance += shares[k] * ((means[k] - mean) * (means[k] - mean) + stds[k] * stds[k])
            vectors(moments[0])[first + draw, v], vectors(moments[1])[first + draw, v] = mean, variance


@inlined
def _size(x: Vector) -> Vector:
    return at_least(x, 0 - x)


@inner
def _tail(
    parts: np.ndarray, weights: np.ndarray, centre: Vector, side: float, at: Vector
) -> tuple[Vector, Vector]:
    """Give the probability that `side * (y - centre)` is under `at`, and its density there."""
    n, mass, density = parts.shape[1] // 3, floats(0), floats(0)
    for draw in range(len(parts)):
        for k in range(n):
            sharpness, share = 1 / parts[draw, n + k], weights[draw] * parts[draw, 2 * n + k]
            z = (at - side * (parts[draw, k] - centre)) * sharpness
            height, t, series = exp(-0.5 * z * z), 4 / (4 + _size(z)), floats(0)
            for power in _POWERS:
                series = series * t + power
            beyond = t * height * series
            mass += share * where(z < 0, beyond, 1 - beyond)
            density += share * sharpness * height
    return mass, _PEAK * density


@entry
def quantiles(
    parts: np.ndarray, weights: np.ndarray, side: float, tail: float, z: float, rows: np.ndarray
) -> None:
    """Find the value with the probability `tail` below it, or above it if `side` is -1. `z` is a standard Gaussian's.

    `rows`, `(2, rows)`, holds a centre and a std for each row, and the second becomes the distance from that centre.
    Newton's steps on the logarithm of the tail give way to bisection where a gap between modes misleads them.
    A row stays where it has settled, whatever the other rows of its vector still do.
    """
    n = parts.shape[2] // 3
    for v in range(len(parts)):
        own, centre = vectors(parts[v]), vectors(rows)[0, v]
        low, high, narrowest = floats(np.inf), floats(-np.inf), floats(np.inf)
        for draw in range(len(own)):
            for k in range(n):
                quantile = side * (own[draw, k] - centre) + z * own[draw, n + k]
                low, high = at_most(low, quantile), at_least(high, quantile)
                narrowest = at_most(narrowest, own[draw, n + k])
        at, moved, going = at_most(at_least(z * vectors(rows)[1, v], low), high), high - low, floats(1)
        for _ in range(100):
            mass, density = _tail(own, weights, centre, side, at)
            excess = log(mass / tail)
            low, high = where(excess < 0, at, low), where(excess < 0, high, at)
            step = excess * mass / density
            room = at_most(at_most(at - step - low, high - at + step), moved - 2 * _size(step))
            newton = where(room > -1e-6 * narrowest, 1, 0)
            going = where(_size(excess) < 1e-6, 0, going)
            further = where(newton > 0, at - step, 0.5 * (low + high))
            moved, at = _size(further - at), where(going > 0, further, at)
            enough = narrowest * where(newton > 0, 1e-3, 1e-6)  # Newton's error is its step squared
            going = where(moved > enough, going, 0)
            if not total(going):
                break
        vectors(rows)[1, v] = side * at
