"""The resolution of a numeric target. It follows from training targets, and from nothing that a method sends."""

import numpy as np

_ROUNDING = 1e-6  # of the targets' spread: a smaller gap is the rounding of whatever computed them
_COMMON_SHARE = 0.95
_FEWEST_VALUES, _FEWEST_TIES = 3, 5
_HIGHEST_LEVEL = 0.25


def resolution_of(targets: np.ndarray) -> float:
    """The width of the cell that each target stands for, in its own units; 0 if all are equal.

    Where a few much repeated values hold nearly all rows, it is their smallest gap, whatever strays lie between them.
    Otherwise it is a low quantile of all gaps, at the level of the commonest value's share. So untied targets get their
    smallest gap, and the more rows share one value, as zeros may, the less a spike on it has to be narrow.
    """
    values, counts = _distinct(targets)
    if len(values) < 2:
        return 0.0
    falling = np.sort(counts)[::-1]
    fewest = falling[np.searchsorted(falling.cumsum(), _COMMON_SHARE * len(targets))]
    common = values[counts >= fewest]
    if fewest >= _FEWEST_TIES and len(common) >= _FEWEST_VALUES:
        return 2 * float(np.diff(common).min())
    level = min(_HIGHEST_LEVEL, falling[0] / len(targets))
    return 2 * float(np.quantile(np.diff(values), level, method="lower"))


def _distinct(targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Half of each distinct value, so that no gap overflows, and its count. 0.3 - 0.1 and 0.2 are not distinct."""
    halves = np.sort(np.asarray(targets, np.float64)) / 2
    middle = halves[len(halves) // 2]
    distances = np.abs(halves - middle)
    distances = distances[distances > 4 * np.spacing(np.abs(middle))]
    spread = np.quantile(distances, 0.75, method="lower") if len(distances) else np.inf
    firsts = np.flatnonzero(np.append(True, np.diff(halves) > _ROUNDING * spread))
    return halves[firsts], np.diff(firsts, append=len(halves))
