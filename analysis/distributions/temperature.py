"""Temperature scaling (Guo et al., 2017): one number divides the logarithms of a classifier's probabilities."""

import functools
import math

import numpy as np
import scipy
from scipy.special import log_softmax

PROBABILITY_FLOOR = 1e-40
"""Floor under a class probability before its logarithm is taken, as in the DUN paper."""
_LIMITS = (math.log(0.2), math.log(10))


def tempered(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    """The probabilities, (..., classes), at this temperature."""
    return np.exp(log_softmax(np.log(np.maximum(probabilities, PROBABILITY_FLOOR)) / temperature, axis=-1))


def best_temperature(probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    """The temperature T that maximises the weighted sum of the rows' log-likelihoods, less (log T)^2.

    That prior keeps rows without an error from certainty. `probabilities` is (rows, classes).
    """
    logs = np.log(np.maximum(probabilities.T, PROBABILITY_FLOOR), order="C")
    logs -= logs.max(axis=0)
    given = weights @ logs[labels, np.arange(len(labels))]

    @functools.cache
    def slope(log_temperature: float) -> float:
        sharpness = math.exp(-log_temperature)
        odds = np.exp(sharpness * logs)
        expected = weights @ ((odds * logs).sum(axis=0) / odds.sum(axis=0))
        return 2 * log_temperature + sharpness * (given - expected)

    end = _LIMITS[bool(slope(0.0) < 0)]
    return math.exp(
        scipy.optimize.brentq(slope, 0.0, end, xtol=1e-3) if slope(0.0) * slope(end) <= 0 else end
    )
