"""`CohortAdamW`'s step for one parameter, which the kernel keeps as `(PARTS, ...)` in whole vectors."""

import math
from typing import NamedTuple

import numpy as np

from methods.kernel.compiling import entry, inner
from methods.kernel.maths import inverse_root
from methods.kernel.vectors import floats, vectors

PARTS = 4
VALUE, FIRST, SECOND, AVERAGE = range(PARTS)


class AdamW(NamedTuple):
    beta1: float
    beta2: float
    epsilon: float
    warm_up: float
    averaging: float
    rate: float
    decay: float
    steady_steps: float


@inner
def update(adamw: AdamW, parameter: np.ndarray, gradients: np.ndarray, steps: np.ndarray) -> None:
    """`gradients` is its gradient as a line of vectors, and `steps` holds the count of its updates."""
    steps[0] += 1
    t = steps[0]
    rate = adamw.rate * min(t / adamw.warm_up, 1.0) * math.sqrt(min(adamw.steady_steps / t, 1.0))
    root = math.sqrt(1 - adamw.beta2**t)
    size, shrink = floats(rate * root / (1 - adamw.beta1**t)), floats(1 - rate * adamw.decay)
    epsilon, share = floats(adamw.epsilon * root), floats(adamw.averaging / (t + adamw.averaging - 1))
    parts = vectors(parameter)
    for i in range(parts.shape[1]):
        gradient, first, second, average = gradients[i], parts[FIRST, i], parts[SECOND, i], parts[AVERAGE, i]
        first += (1 - adamw.beta1) * (gradient - first)
        second += (1 - adamw.beta2) * (gradient * gradient - second)
        value = parts[VALUE, i] * shrink - size * first / (second * inverse_root(second) + epsilon)
        parts[VALUE, i], parts[FIRST, i], parts[SECOND, i] = value, first, second
        parts[AVERAGE, i] = average + share * (value - average)


@entry
def replay(adamw: AdamW, parameter: np.ndarray, steps: np.ndarray, gradients: np.ndarray) -> None:
    """Take an ordinary step for each of the gradients, `(steps, size)`."""
    for step in range(len(gradients)):
        update(adamw, parameter, vectors(gradients)[step], steps)
