"""Scores of a predictive mixture on held-out rows, and the reliability curves behind the calibration ones."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import erf

from analysis.mixtures import CategoricalMixture, GaussianMixture, Mixture

BINS = 10


def score(mixture: Mixture, targets: ArrayLike) -> dict[str, float]:
    """The regression or the classification metrics, according to the kind of mixture."""
    if isinstance(mixture, GaussianMixture):
        return regression_metrics(mixture, targets)
    return classification_metrics(mixture, targets)


def regression_metrics(mixture: GaussianMixture, y: ArrayLike) -> dict[str, float]:
    """``rmse``, ``ll``, ``ll_gaussian``, ``crps``, ``coverage95`` and ``rce``, in the units of ``y``.

    ``ll`` is the mixture's mean log-density (Gal's convention). ``ll_gaussian`` and ``rce`` are of the single
    Gaussian with the mixture's mean and variance (the DUN paper's convention).
    """
    ll = mixture.log_density(y)
    residual, std = np.asarray(y, np.float64) - mixture.mean, mixture.std
    z = residual / std
    levels = interval_levels(mixture, y)
    return {
        "rmse": float(np.sqrt(np.mean(residual**2))),
        "ll": float(ll.mean()),
        "ll_gaussian": float(np.mean(-0.5 * z**2 - np.log(std)) - 0.5 * math.log(2 * math.pi)),
        "crps": float(mixture.crps(y).mean()),
        "coverage95": math.nan if np.isnan(levels).any() else float(np.mean(levels <= 0.95)),
        "rce": regression_calibration_error(z),
    }


def classification_metrics(mixture: CategoricalMixture, labels: ArrayLike) -> dict[str, float]:
    """``error``, ``ll``, ``brier`` (summed over classes, so from 0 to 2) and ``ece`` (top label, 10 bins)."""
    ll = mixture.log_density(labels)
    probs, classes = mixture.mean, np.asarray(labels).astype(np.intp)
    if not np.isfinite(probs).all():
        return dict.fromkeys(("error", "ll", "brier", "ece"), math.nan)
    confidence, correct = top_label(mixture, labels)
    counts, mean_confidence, accuracy = confidence_bins(confidence, correct)
    return {
        "error": float(np.mean(~correct)),
        "ll": float(ll.mean()),
        "brier": float(np.mean(np.sum(probs**2, axis=1) - 2 * probs[np.arange(len(probs)), classes] + 1)),
        "ece": float(counts @ np.abs(accuracy - mean_confidence) / counts.sum()),
    }


def regression_calibration_error(z: np.ndarray) -> float:
    """The DUN paper's RCE of standardised residuals: ``sum_b s_b |s_b - 1/10|``.

    ``s_b`` is the share of rows whose ``2 Phi(|z|) - 1`` lies in the b-th tenth of [0, 1].
    """
    if np.isnan(z).any():
        return math.nan
    shares = np.bincount(_bin_of(erf(np.abs(z) / math.sqrt(2))), minlength=BINS) / len(z)
    return float(shares @ np.abs(shares - 1 / BINS))


def interval_levels(mixture: GaussianMixture, y: ArrayLike) -> np.ndarray:
    """Probability of the narrowest central interval that holds each target, (n,). Uniform if calibrated."""
    return np.abs(2 * mixture.cdf(y) - 1)


def top_label(mixture: CategoricalMixture, labels: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Each row's largest class probability, and whether that class is the right one."""
    probs = mixture.mean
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
