"""The formulas of a mixture of Gaussians. Its weights, means and stds are each ``(Gaussians, rows)``."""

import math

import numpy as np
from scipy.special import erf, log_ndtr, ndtr, ndtri

from analysis.distributions.predictive import HALF_CELL

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
WIDE_CELL = 0.25
"""Of a Gaussian's std. A narrower cell needs no CDF."""


def quantile(
    weights: np.ndarray, means: np.ndarray, stds: np.ndarray, guess: np.ndarray, level: float
) -> np.ndarray:
    """Newton's steps within the components' own quantiles, bisecting where a gap between modes misleads them."""
    own = means + stds * ndtri(level)
    low, high, tolerance = own.min(axis=0), own.max(axis=0), 1e-6 * stds.min(axis=0)
    result, moved, rows = np.clip(guess, low, high), high - low, np.arange(len(guess))
    for _ in range(200):
        at, z = result[rows], (result[rows] - means[:, rows]) / stds[:, rows]
        excess = (weights[:, rows] * ndtr(z)).sum(axis=0) - level
        density = (weights[:, rows] / stds[:, rows] * np.exp(-0.5 * z * z - HALF_LOG_TWO_PI)).sum(axis=0)
        low[rows], high[rows] = np.where(excess < 0, at, low[rows]), np.where(excess < 0, high[rows], at)
        proposal = at - excess / density
        newton = (low[rows] <= proposal) & (proposal <= high[rows]) & (2 * abs(proposal - at) <= moved[rows])
        result[rows] = np.where(newton, proposal, 0.5 * (low[rows] + high[rows]))
        moved[rows] = abs(result[rows] - at)
        enough = tolerance[rows] * np.where(newton, 1, 1e-4)  # Newton's error is its step squared
        rows = rows[moved[rows] > enough]
        if not len(rows):
            break
    return result


def cdf(weights: np.ndarray, means: np.ndarray, stds: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return np.minimum((weights * ndtr((targets - means) / stds)).sum(axis=0), 1.0)


def log_density(weights: np.ndarray, means: np.ndarray, stds: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return log_sum_exp(np.log(weights / stds) - 0.5 * ((targets - means) / stds) ** 2) - HALF_LOG_TWO_PI


def log_likelihood(
    weights: np.ndarray, means: np.ndarray, stds: np.ndarray, targets: np.ndarray, resolution: float
) -> np.ndarray:
    """The logarithm of each row's mean density over its cell.

    Over a narrow cell a Gaussian's is, to a few millionths, the density of one with the cell's variance added.
    """
    errors, sharp = targets - means, stds < resolution / WIDE_CELL
    if 2 * np.count_nonzero(sharp) > sharp.size and stds.max() < 1e6 * resolution:
        return _log_mass(weights, errors, stds, resolution) - math.log(resolution)
    blurred = np.sqrt(stds**2 + resolution**2 / 12)
    terms = np.log(weights / blurred) - 0.5 * (errors / blurred) ** 2 - HALF_LOG_TWO_PI
    if sharp.any():
        masses = _log_mass(weights[None, sharp], errors[None, sharp], stds[None, sharp], resolution)
        terms[sharp] = masses - math.log(resolution)
    return log_sum_exp(terms)


def _log_mass(weights: np.ndarray, errors: np.ndarray, stds: np.ndarray, resolution: float) -> np.ndarray:
    """The logarithm of each row's cell's probability. Cells are mirrored into the lower tail, which is precise."""
    half, distances = HALF_CELL * resolution, np.abs(errors)
    near, far = (half - distances) / stds, (-half - distances) / stds
    logs = np.log((weights * (ndtr(near) - ndtr(far))).sum(axis=0))
    if (lost := logs < -700).any():
        upto, below = log_ndtr(near[:, lost]), log_ndtr(far[:, lost])
        inside = np.log1p(-np.exp(np.fmin(below - upto, -1e-15)))
        logs[lost] = log_sum_exp(np.log(weights[:, lost]) + upto + inside)
    return logs


def log_sum_exp(terms: np.ndarray) -> np.ndarray:
    """Over the first axis. scipy's version costs several times as much on arrays this small."""
    peak = np.maximum(terms.max(axis=0), np.finfo(np.float64).min)
    return peak + np.log(np.exp(terms - peak).sum(axis=0))


def mean_absolute(mean: np.ndarray, std: np.ndarray) -> np.ndarray:
    """``E|X|`` for a Gaussian X."""
    z = mean / std
    return std * math.sqrt(2 / math.pi) * np.exp(-0.5 * z * z) + mean * erf(z / math.sqrt(2))
