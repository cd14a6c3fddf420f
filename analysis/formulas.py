"""The formulas of the built-in metrics, and the reliability curves behind those of calibration."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from analysis.distributions.predictive import OfClasses, OfNumbers, Predictive

BINS = 10
FEWEST_ROWS = 5
"""A confidence bin with fewer rows than this is not drawn."""
REJECTED = np.arange(0, 100, 5) / 100
_CLAIMED = (np.arange(10_000) + 0.5) / 10_000
_LEAST_WIDTH = 1e-6


@dataclass(frozen=True, eq=False)
class Judged:
    """A predicted number as formulas see it: at its targets' resolution, and with what they share worked out once.

    All else is the predictive's own.
    """

    predictive: OfNumbers
    targets: np.ndarray
    resolution: float

    def __getattr__(self, name: str) -> Any:
        return getattr(self.predictive, name)

    def log_density(self, targets: np.ndarray) -> np.ndarray:
        return self.predictive.log_likelihood(targets, self.resolution)

    @functools.cached_property
    def levels(self) -> np.ndarray:
        return np.stack(self.predictive.cell_levels(self.targets, self.resolution))

    @functools.cached_property
    def interval95(self) -> tuple[np.ndarray, np.ndarray]:
        return self.predictive.interval(0.95)


def ll(predictive: Predictive, targets: np.ndarray) -> float:
    """The mean log-density of the whole distribution, which is Gal's convention."""
    return predictive.log_density(targets).mean()


def rmse(predictive: OfNumbers, targets: np.ndarray) -> float:
    return np.sqrt(np.mean((targets - predictive.mean) ** 2))


def ll_gaussian(predictive: OfNumbers, targets: np.ndarray) -> float:
    """Of the single Gaussian with the same mean and variance, as a plain density: the DUN paper's convention."""
    z = (targets - predictive.mean) / predictive.std
    return np.mean(-0.5 * z**2 - np.log(predictive.std)) - 0.5 * math.log(2 * math.pi)


def crps(predictive: OfNumbers, targets: np.ndarray) -> float:
    return predictive.crps(targets).mean()


def coverage95(predictive: Judged, targets: np.ndarray) -> float:
    return float(coverage(predictive.levels, 0.95))


def coverage_error(predictive: Judged, targets: np.ndarray) -> float:
    """``integral |share of targets in the central interval of level p - p| dp``, from 0 to 1/2."""
    return np.abs(coverage(predictive.levels, _CLAIMED) - _CLAIMED).mean()


def width95(predictive: Judged, targets: np.ndarray) -> float:
    lower, upper = predictive.interval95
    return np.mean(upper - lower)


def interval_score(predictive: Judged, targets: np.ndarray) -> float:
    """The 95% interval's width, plus 2 / 0.05 times the distance to a target outside it: Winkler's score."""
    lower, upper = predictive.interval95
    outside = np.maximum(lower - targets, 0) + np.maximum(targets - upper, 0)
    return np.mean(upper - lower + 40 * outside)


def rce(predictive: Judged, targets: np.ndarray) -> float:
    """The DUN paper's ``sum_b s_b |s_b - 1/10|``, where a central interval's b-th tenth holds ``s_b`` of the rows."""
    shares = np.diff(coverage(predictive.levels, np.linspace(0, 1, BINS + 1)))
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


def auroc(predictive: OfClasses, labels: np.ndarray) -> float:
    """The mean, over the classes that occur, of the area under the ROC curve of one against the rest."""
    present, counts = np.unique(labels.astype(np.intp), return_counts=True)
    if len(present) < 2:
        return math.nan
    ranks = pd.DataFrame(predictive.mean[:, present]).rank().to_numpy()
    wins = (ranks * (labels[:, None] == present)).sum(axis=0) - counts * (counts + 1) / 2
    return np.mean(wins / (counts * (len(labels) - counts)))


def coverage(levels: np.ndarray, claimed: ArrayLike) -> np.ndarray:
    """The share of the targets in the central intervals of the claimed levels.

    `levels` is the CDF at each cell's two edges, (2, rows). A target counts by the share of its cell's probability
    that the interval holds, which is the non-randomised PIT of Czado, Gneiting and Held (2009).
    """
    widths = np.maximum(levels[1] - levels[0], _LEAST_WIDTH)
    starts = np.minimum(levels[0], 1 - widths)
    knots = np.concatenate([starts, starts + widths])
    order = np.argsort(knots, kind="stable")
    slopes = np.concatenate([1 / widths, -1 / widths])[order].cumsum()
    below = np.append(0, (slopes[:-1] * np.diff(knots[order])).cumsum()) / len(widths)
    lower, upper = (np.interp(0.5 + side * np.asarray(claimed), knots[order], below) for side in (-0.5, 0.5))
    return np.clip(upper - lower, 0, 1).round(8)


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
