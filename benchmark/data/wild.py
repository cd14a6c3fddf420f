"""Values that lie so far beyond the others of their column that they are taken for mistakes."""

import math

import numpy as np

from benchmark.protocol import Encoding

TameRange = tuple[float, float, float, float]
"""The first stands for a value under the third, and the second for one over the fourth."""

MOST_CODED_TARGETS = 0.02
"""A far value that more than this share of the targets have is learnt as it is."""
_FEWEST = 20  # with fewer values, nothing says which are wild


def is_wild(values: np.ndarray, encoding: Encoding, most: float = 0.2) -> np.ndarray:
    """The few outermost values if they are far from the rest, and codes that are at `most` that share of all."""
    known = values[~np.isnan(values)]
    outermost = (tamed(values, _range(known, encoding.wild_spans)) != values) & ~np.isnan(values)
    return outermost | _is_code(values, encoding.wild_spans, most)


def tame_range(targets: np.ndarray, encoding: Encoding) -> TameRange | None:
    spans = encoding.wild_spans
    return _range(targets[~_is_code(targets, spans, MOST_CODED_TARGETS)], spans)


def tamed(targets: np.ndarray, tame: TameRange | None) -> np.ndarray:
    return np.select([targets < tame[2], targets > tame[3]], tame[:2], targets) if tame else targets


def _range(values: np.ndarray, spans: float) -> TameRange | None:
    """Only the two outermost values on each side, and one more in a thousand, can be wild. More are a pattern."""
    ordered, ends = np.sort(values), 2 + len(values) // 1000
    if len(values) < _FEWEST or not (span := float(ordered[-1 - ends]) - float(ordered[ends])):
        return None
    lowest, highest = float(ordered[ends]) - spans * span, float(ordered[-1 - ends]) + spans * span
    tame = ordered[(lowest <= ordered) & (ordered <= highest)]
    return (float(tame[0]), float(tame[-1]), lowest, highest) if math.isfinite(highest - lowest) else None


def _is_code(values: np.ndarray, spans: float, most: float) -> np.ndarray:
    """One or two repeated values past a wide gap, such as 9999 for a missing value."""
    known, codes = np.sort(values[~np.isnan(values)]), np.zeros(len(values), dtype=bool)
    if len(known) < _FEWEST:
        return codes
    ends = math.ceil(most * len(known))
    with np.errstate(over="ignore", invalid="ignore"):
        for sign, ordered in ((1, known), (-1, -known[::-1])):
            widths = ordered[-1 - ends : -1] - ordered[ends]
            if (far := (widths > 0) & (np.diff(ordered[-1 - ends :]) > 2 * spans * widths)).any():
                beyond = sign * values > ordered[-1 - ends + far.argmax()]
                codes |= beyond & (len(np.unique(values[beyond])) <= 2)
    return codes
