"""The formulas of the built-in metrics, and the reliability curves behind those of calibration."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import erf

from analysis.distributions.predictive import OfClasses, OfNumbers, Predictive

BINS = 10
FEWEST_ROWS = 5
"""A confidence bin with fewer rows than this is not drawn."""
REJECTED = np.arange(0, 100, 5) / 100


def ll(predictive: Predictive, targets: np.ndarray) -> float:
    """The mean log-density of the whole distribution, which is Gal's convention."""
    return predictive.log_density(targets).mean()


def rmse(predictive: OfNumbers, targets: np.ndarray) -> float:
    return np.sqrt(np.mean((targets - predictive.mean) ** 2))


def ll_gaussian(predictive: OfNumbers, targets: np.ndarray) -> float:
    """Of the single Gaussian with the same mean and variance, which is the DUN paper's convention."""
    if not predictive.has_density:
        return math.nan
    z = (targets - predictive.mean) / predictive.std
    return np.mean(-0.5 * z**2 - np.log(predictive.std)) - 0.5 * math.log(2 * math.pi)


def crps(predictive: OfNumbers, targets: np.ndarray) -> float:
    return predictive.crps(targets).mean()


def coverage95(predictive: OfNumbers, targets: np.ndarray) -> float:
    levels = interval_levels(predictive, targets)
    return math.nan if np.isnan(levels).any() else float(np.mean(levels <= 0.95))


def coverage_error(predictive: OfNumbers, targets: np.ndarray) -> float:
    """``integral |share of targets in the central interval of level p - p| dp``, from 0 to 1/2, exactly.

    It is the area between the reliability curve and the diagonal, summed here in a horizontal strip per row.
    """
    levels = np.sort(interval_levels(predictive, targets))
    shares = np.linspace(0, 1, len(levels) + 1)
    bottom, top = shares[:-1] - levels, shares[1:] - levels
    return float(np.sum(top * np.abs(top) - bottom * np.abs(bottom)) / 2)


def width95(predictive: OfNumbers, targets: np.ndarray) -> float:
    return np.mean(predictive.quantile(0.975) - predictive.quantile(0.025))


def rce(predictive: OfNumbers, targets: np.ndarray) -> float:
    """The DUN paper's ``sum_b s_b |s_b - 1/10|``.

    ``s_b`` is the share of rows whose ``2 Phi(|z|) - 1`` lies in the b-th tenth of [0, 1], for standardised
    residuals z.
    """
    with np.errstate(all="ignore"):  # samples may all be equal
        z = (targets - predictive.mean) / predictive.std
    if np.isnan(z).any():
        return math.nan
    shares = np.bincount(_bin_of(erf(np.abs(z) / math.sqrt(2))), minlength=BINS) / len(z)
    return float(shares @ np.abs(shares - 1 / BINS))


def error(predictive: OfClasses, labels: np.ndarray) -> float:
    return float(np.mean(~top_label(predictive, labels)[1]))


def brier(predictive: OfClasses, labels: np.ndarray) -> float:
    """Summed over the classes, so from 0 to 2."""
    probs = predictive.mean
    return np.mean(np.sum(probs**2, axis=1) - 2 * probs[np.arange(len(probs)), labels.astype(np.intp)] + 1)


def ece(predictive: OfClasses, labels: np.ndarray) -> float:
    counts, confidence, accuracy = confidence_bins(*top_label(predictive, labels))
    return counts @ np.abs(accuracy - confidence) / counts.sum()


def interval_levels(predictive: OfNumbers, y: ArrayLike) -> np.ndarray:
    """Probability of the narrowest central interval that holds each target, (n,). Uniform if calibrated."""
    return np.abs(2 * predictive.cdf(y) - 1)


def top_label(predictive: Predictive, labels: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Each row's largest class probability, and whether that class is the right one."""
    probs = predictive.mean
    return probs.max(axis=1), probs.argmax(axis=1) == np.asarray(labels)


def confidence_bins(confidence: np.ndarray, correct: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Count, mean confidence and accuracy of each of the ten equal bins that holds any row."""
    bins = _bin_of(confidence)
    counts = np.bincount(bins)
    used = counts > 0
    counts = counts[used]
    return counts, np.bincount(bins, confidence)[used] / counts, np.bincount(bins, correct)[used] / counts


def _bin_of(probability: np.ndarray) -> np.ndarray:
    """Bins are closed on the left, and 1 belongs to the last."""
    return np.minimum((probability * BINS).astype(np.intp), BINS - 1)


def errors_after_rejecting(doubt: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """The error among the rows that are left when each ``REJECTED`` share, of those most in doubt, is taken away.

    Rows of equal doubt go in no particular order, so each counts with their mean error.
    """
    _, tied, counts = np.unique(doubt, return_inverse=True, return_counts=True)
    errors = np.repeat(np.bincount(tied, 1.0 - correct) / counts, counts).cumsum()
    kept = len(doubt) - np.floor(REJECTED * len(doubt) + 1e-9).astype(int)
    return errors[kept - 1] / kept
