"""Finds the factor on a mixture's stds that suits some targets best. Its arrays are ``(Gaussians, rows)``."""

import functools
import math
from collections.abc import Callable

import numpy as np
from scipy.special import ndtr

from analysis.distributions.gaussians import HALF_LOG_TWO_PI, log_sum_exp
from analysis.distributions.predictive import DENSITY_SHARE

_WORST_ROWS, _OTHER_ROWS = 24, 48
_CELL_REACH = math.log(10)  # of the factor that suits the cells, from the one that suits the density


def factor_by_density(
    weights: np.ndarray, errors: np.ndarray, stds: np.ndarray, limits: tuple[float, float]
) -> float:
    """The factor that maximises the mean log-density.

    With z the standardised errors, every stationary point has ``factor**2 = mean_rows E[z**2]`` under the
    components' responsibilities, so all lie between the rows' mean smallest and mean largest ``z**2``. There may be
    several: a coarse scan of that bracket on a few rows picks the hill, and Newton's steps in the log of the factor
    climb it.
    """
    squares, heights = (errors / stds) ** 2, np.log(weights / stds)
    ends = np.sqrt([squares.min(axis=0).mean(), squares.max(axis=0).mean()])
    if not (np.isfinite(ends).all() and np.isfinite(heights).all()):
        return math.nan
    smallest, largest = np.clip(ends, *limits)
    if smallest == largest:
        return float(smallest)

    low, high = math.log(smallest), math.log(largest)
    derivatives = functools.partial(_derivatives, heights, squares)
    log_factor = _climb(derivatives, _scan(heights, squares, low, high), low, high, 1e-3)
    return float(np.clip(math.exp(log_factor), smallest, largest))


def factor_by_cells(
    weights: np.ndarray, errors: np.ndarray, stds: np.ndarray, resolution: float, start: float
) -> float:
    """The factor that maximises the mean log-probability of the cells, with a small share of the log-density.

    A few misses may decide it, so it is fitted on the rows that fit worst, and on an even sample of the others.
    """
    order = np.argsort(-(weights * errors / stds).sum(axis=0), kind="stable")
    edges = np.append(np.arange(_WORST_ROWS), np.linspace(_WORST_ROWS, len(order), _OTHER_ROWS + 1))
    edges = np.unique(np.minimum(edges.astype(int), len(order)))
    rows = order[(edges[:-1] + np.diff(edges) / 2).astype(int)]
    shares = np.diff(edges) / len(order)
    weights, errors, stds = weights[:, rows], errors[:, rows], stds[:, rows]
    ends = np.stack([resolution / 2 - errors, -resolution / 2 - errors]) / stds
    squares, heights = (errors / stds) ** 2, np.log(weights / stds)

    def derivatives(log_factor: float) -> tuple[float, float]:
        z = ends * math.exp(-log_factor)
        flows = z * np.exp(-0.5 * z * z - HALF_LOG_TWO_PI)
        parts = ndtr(z), -flows, flows * (1 - z * z)
        mass, first, second = (np.einsum("tn,tn->n", weights, near - far) for near, far in parts)
        if not mass.all():  # a row is so far out that only wider noise can help
            return 1.0, 0.0
        slope, curvature = _derivatives(heights, squares, log_factor, shares)
        slope = DENSITY_SHARE * slope + shares @ (first / mass)
        return slope, DENSITY_SHARE * curvature + shares @ (second / mass - (first / mass) ** 2)

    middle = math.log(start)
    return math.exp(_climb(derivatives, middle, middle - _CELL_REACH, middle + _CELL_REACH, 0.1))


def _climb(
    derivatives: Callable[[float], tuple[float, float]], at: float, low: float, high: float, last_step: float
) -> float:
    """Newton's steps to a maximum between `low` and `high`, bisecting if one overshoots."""
    for _ in range(60):
        slope, curvature = derivatives(at)
        low, high = (at, high) if slope > 0 else (low, at)
        proposal = at - slope / curvature if curvature < 0 else math.inf
        newton = low <= proposal <= high
        if not newton:
            proposal = 0.5 * (low + high)
        moved, at = abs(proposal - at), proposal
        if moved < (last_step if newton else last_step**2):  # Newton's error is its step squared
            break
    return at


def _scan(heights: np.ndarray, squares: np.ndarray, low: float, high: float) -> float:
    """The best log factor on a coarse grid, judged on at most 64 evenly spaced rows."""
    stride = -(-squares.shape[1] // 64)
    grid = np.linspace(low, high, 3 + int(2 * (high - low)))
    terms = heights[:, None, ::stride] - squares[:, None, ::stride] * (0.5 * np.exp(-2 * grid))[:, None]
    return float(grid[np.argmax(log_sum_exp(terms).mean(axis=1) - grid)])


def _derivatives(
    heights: np.ndarray, squares: np.ndarray, log_factor: float, row_shares: np.ndarray | None = None
) -> tuple[float, float]:
    """First and second derivative of the mean log-density with respect to the log factor."""
    precision = math.exp(-2 * log_factor)
    shares = squares * (-0.5 * precision)
    shares += heights
    shares -= shares.max(axis=0)
    np.exp(shares, out=shares)
    total = shares.sum(axis=0)
    shares *= squares
    first = precision * shares.sum(axis=0) / total
    second = precision**2 * np.einsum("tn,tn->n", shares, squares) / total
    slopes, curvatures = first - 1, second - first**2 - 2 * first
    if row_shares is None:
        return float(slopes.mean()), float(curvatures.mean())
    return row_shares @ slopes, row_shares @ curvatures
