"""A wild value lies so far beyond the others of its column that it is taken for a mistake."""

import math

import numpy as np
from scipy.special import bdtrc

from benchmark.data.dataset import Dataset
from benchmark.protocol import Encoding

TameRange = tuple[float, float, float, float]
"""The first stands for a value under the third, and the second for one over the fourth."""

_MOST_TARGETS = 0.02  # with more far targets than this share, they are learnt as they are
_MOST_CODES = 0.2  # of a column
_FEWEST_TO_JUDGE = 20  # with fewer values, nothing says which are wild
_BY_CHANCE = 1e-3  # so often, mistakes in random rows look as if an input explained them


def is_wild(values: np.ndarray, encoding: Encoding) -> np.ndarray:
    """Mark the few outermost values of a column if they are far from the rest, and any codes."""
    spans, known = encoding.wild_spans, ~np.isnan(values)
    ordered = np.sort(values[known])
    if len(ordered) >= _FEWEST_TO_JUDGE:  # most columns are too narrow to hold a wild value
        ends = math.ceil(_MOST_CODES * len(ordered))
        lowest, low, high, highest = ordered[[0, ends, -1 - ends, -1]].tolist()
        if highest - lowest < spans * (high - low) < math.inf:
            return np.zeros(len(values), bool)
    outermost = tamed(values, _ordinary_range(values[known], spans)) != values
    return (outermost & known) | _is_code(values, spans, _MOST_CODES)


def wild_rows(dataset: Dataset, rows: np.ndarray, encoding: Encoding) -> np.ndarray:
    """Mark those of these rows that have a wild input, if they are few."""
    marks = np.zeros(len(rows), bool)
    for position, kind in enumerate(dataset.schema.kinds):
        if kind != "category":
            wild = is_wild(dataset.inputs[rows, position], encoding)
            marks |= wild & (wild.sum() <= _ends(rows))
    return marks


def tame_range(dataset: Dataset, rows: np.ndarray, encoding: Encoding) -> TameRange | None:
    """Judge the targets of these rows. Several far ones are mistakes too, unless the inputs say where they occur."""
    spans, targets = encoding.wild_spans, dataset.targets[rows]
    plain = ~_is_code(targets, spans, _MOST_TARGETS)
    rows, targets = rows[plain], targets[plain]
    body = _body(targets, encoding.tail_spans)
    if body and (tamed(targets, _within(targets, *body, spans)) != targets).any():
        for reach in (encoding.tail_spans, spans):  # where there is one mistake, lesser ones are likely too
            tame = _within(targets, *body, reach)
            if not _explained(dataset, rows, tamed(targets, tame) != targets):
                return tame
    return _ordinary_range(targets, spans)


def tamed(targets: np.ndarray, tame: TameRange | None) -> np.ndarray:
    return np.select([targets < tame[2], targets > tame[3]], tame[:2], targets) if tame else targets


def _ends(values: np.ndarray) -> int:
    """A span leaves out so many values on each side, so that mistakes cannot reach for each other."""
    return 2 + len(values) // 1000


def _ordinary_range(values: np.ndarray, spans: float) -> TameRange | None:
    if len(values) < _FEWEST_TO_JUDGE:
        return None
    ordered, ends = np.sort(values), _ends(values)
    return _within(values, float(ordered[ends]), float(ordered[-1 - ends]), spans)


def _within(values: np.ndarray, low: float, high: float, spans: float) -> TameRange | None:
    lowest, highest = low - spans * (high - low), high + spans * (high - low)
    if low == high or not math.isfinite(highest - lowest):
        return None
    tame = values[(lowest <= values) & (values <= highest)]
    return float(tame.min()), float(tame.max()), lowest, highest


def _body(targets: np.ndarray, spans: float) -> tuple[float, float] | None:
    """Grow a span from the middle, for as long as further values lie that near. It takes in a long tail by steps."""
    if len(targets) < _FEWEST_TO_JUDGE:
        return None
    ordered, ends = np.sort(targets), _ends(targets)
    varying = int(np.count_nonzero(ordered != ordered[len(ordered) // 2]))  # most targets may be zero
    first = min(math.ceil(_MOST_TARGETS * len(targets)), varying // 5)
    stop = len(targets) - first
    while True:
        low, high = float(ordered[first + ends]), float(ordered[stop - 1 - ends])
        below = int(ordered.searchsorted(low - spans * (high - low)))
        above = int(ordered.searchsorted(high + spans * (high - low), side="right"))
        if below >= first and above <= stop:
            return low, high
        first, stop = min(first, below), max(stop, above)


def _explained(dataset: Dataset, rows: np.ndarray, far: np.ndarray) -> bool:
    """Whether half or more of the far rows lie closer together in some column than rows picked at random do."""
    chosen = rows[far]
    if dataset.copies:
        chosen = chosen[np.unique(dataset.copies.equal[chosen], return_index=True)[1]]
    count = len(chosen)
    if count < 2 or dataset.schema.image_shape:
        return count >= 2  # no one pixel would say so, and a real cluster must not be lost
    sizes = {max(2, math.ceil(share * count)) for share in (0.5, 0.75, 1)}
    for column in dataset.inputs.T:
        every, own = np.sort(column[rows]), np.sort(column[chosen])
        starts, stops = every.searchsorted(own), every.searchsorted(own, side="right")
        for size in sizes:
            share = (stops[size - 1 :] - starts[: count - size + 1]).min() / len(rows)
            chance = count * bdtrc(size - 2, count - 1, share)  # that a window from any of them holds so many
            if chance * dataset.inputs.shape[1] < _BY_CHANCE:
                return True
    return False


def _is_code(values: np.ndarray, spans: float, most: float) -> np.ndarray:
    """One or two repeated values past a wide gap, such as 9999 for a missing value."""
    known, codes = np.sort(values[~np.isnan(values)]), np.zeros(len(values), dtype=bool)
    if len(known) < _FEWEST_TO_JUDGE:
        return codes
    ends = math.ceil(most * len(known))
    with np.errstate(over="ignore", invalid="ignore"):
        for sign, ordered in ((1, known), (-1, -known[::-1])):
            widths = ordered[-1 - ends : -1] - ordered[ends]
            if (far := (widths > 0) & (np.diff(ordered[-1 - ends :]) > 2 * spans * widths)).any():
                beyond = sign * values > ordered[-1 - ends + far.argmax()]
                codes |= beyond & (len(np.unique(values[beyond])) <= 2)
    return codes
