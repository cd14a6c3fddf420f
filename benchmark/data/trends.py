"""Carries the target's trend on beyond a column's range, where a network's own response would flatten."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from benchmark.data.encoder import CLIP, Encoder
from benchmark.data.wild import is_wild
from benchmark.protocol import Encoding

_MOST_ROWS, _FEWEST_ROWS = 3000, 20
_INNER, _SLAB = 0.3, 0.8  # the quantiles from which rows make a trial line, and its slab
_RIDGE = 1e-3
_ALIKE = 0.9  # the correlation from which columns tell of one trend
_SURE = 4  # standard errors, by which a slope must differ from none

End = tuple[int, int]
"""A column, and one of its sides."""


@dataclass(frozen=True)
class Trend:
    """Beyond its edge, a column's value is moved back to the edge, and the target moves by the slope instead."""

    column: int
    side: int
    """1 if it lies above the training values, and -1 if below."""
    edge: float
    slope: float
    """In the target's units, for each unit that the value lies beyond."""
    cycles: tuple[float, ...] = ()
    """A date moves back by whole cycles, so that it keeps its season, its day of the week and its hour."""

    @property
    def end(self) -> End:
        return self.column, self.side

    def moves(self, values: np.ndarray) -> np.ndarray:
        """Give how far each value is moved back, which is 0 within the range."""
        beyond = np.fmax(self.side * (values - self.edge), 0)
        if not self.cycles:
            return beyond
        *shorter, longest = self.cycles
        moves = np.ceil(beyond / longest) * longest
        return np.ceil(moves / shorter[-1] - 0.5) * shorter[-1] if shorter else moves


@np.errstate(over="ignore")
def carried(trends: Sequence[Trend], raw: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """Give the rows that the networks are to see, and what to add to their predictions of a target of this scale."""
    inside, shifts = raw.copy() if trends else raw, np.zeros(len(raw))
    for trend in trends:
        moves = trend.moves(raw[:, trend.column])
        values = inside[:, trend.column]
        values[moves > 0] = (values - trend.side * moves)[moves > 0] if trend.cycles else trend.edge
        shifts += np.clip(trend.slope * moves, -CLIP * scale, CLIP * scale)
    return inside, shifts


def find_trends(
    raw: np.ndarray,
    targets: np.ndarray,
    encoder: Encoder,
    encoding: Encoding,
    ends: Collection[End] | None = None,
) -> tuple[Trend, ...]:
    """Fit a trend at each of these ends, or by default at each where it holds in a slab of these rows.

    Its slope is that of the outer half of the rows. A ridge regression allows for the other columns, and
    columns that go together share what that leaves over, so that their trends add up to one.
    """
    if encoder.task != "regression" or not (ends or ends is None) or len(raw) < _FEWEST_ROWS:
        return ()
    some = slice(None, None, math.ceil(len(raw) / _MOST_ROWS))
    features, y = encoder.inputs(raw[some]).astype(np.float64), encoder.targets(targets[some])
    features -= features.mean(axis=0)
    starts = np.cumsum([0, *(column.width for column in encoder.columns)])
    cycles = [
        _gone_round(column.cycles, values) for column, values in zip(encoder.columns, raw.T, strict=True)
    ]
    for column, start, own_cycles in zip(encoder.columns, starts, cycles, strict=False):
        features[:, start + 1 + 2 * len(own_cycles) : start + 1 + 2 * len(column.cycles)] = 0
    numbers = features[:, encoder.numbers]
    numbers /= np.linalg.norm(numbers, axis=0) + 1e-30
    slopes = _ridge(features, y)
    errors, trends = y - features @ slopes, []
    for position, (column, start, values) in enumerate(zip(encoder.columns, starts, raw.T, strict=False)):
        if start not in encoder.numbers or (ends and position not in dict(ends)):
            continue
        tame = ~(np.isnan(values) | is_wild(values, encoding))
        x = column.standardise(values[some][tame[some]])
        if len(np.unique(x)) < 3:
            continue
        alike = np.count_nonzero(np.abs(numbers[:, encoder.numbers.index(start)] @ numbers) > _ALIKE)
        own = (errors / max(alike, 1) + features[:, start] * slopes[start])[tame[some]]
        for side in (-1, 1):
            if not (_holds(side * x, own) if ends is None else (position, side) in ends):
                continue
            outer = side * x >= min(np.median(side * x), np.unique(side * x)[-2])
            slope = _line(side * x[outer], own[outer])[0] * encoder.target_scale / column.scale
            if math.isfinite(slope):
                edge = side * float((side * values[tame]).max())
                trends.append(Trend(position, side, edge, slope, cycles[position]))
    return tuple(trends)


def _gone_round(cycles: tuple[float, ...], dates: np.ndarray) -> tuple[float, ...]:
    """A fold's rows may be too few for a season, which would pass for a trend and move dates back beyond them all."""
    return tuple(each for each in cycles if np.fmax.reduce(dates) - np.fmin.reduce(dates) >= each)


def _ridge(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """It solves the smaller of the two systems that give these slopes."""
    penalty = _RIDGE * len(targets) * np.eye(min(features.shape))
    if len(features) < features.shape[1]:
        return features.T @ np.linalg.solve(features @ features.T + penalty, targets)
    return np.linalg.solve(features.T @ features + penalty, features.T @ targets)


def _holds(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether a line through the rows below the top slab predicts that slab better than the line's end does."""
    distinct = np.unique(x)
    inner, slab = np.quantile(x, (_INNER, _SLAB), method="lower")
    slab = np.clip(slab, distinct[1], distinct[-2])
    below = (x >= min(inner, distinct[distinct < slab][-1])) & (x <= slab)
    slope, level, error = _line(x[below] - slab, y[below])
    flat, beyond = y[x > slab] - level, x[x > slab] - slab
    return abs(slope) > _SURE * error and ((flat - slope * beyond) ** 2).sum() < (flat**2).sum()


def _line(x: np.ndarray, y: np.ndarray) -> tuple[float, float, float]:
    """Give the least-squares slope, the level at 0, and the slope's standard error."""
    offsets = x - x.mean()
    slope = offsets @ y / (offsets @ offsets)
    variance = ((y - y.mean() - slope * offsets) ** 2).sum() / max(len(x) - 2, 1)
    return float(slope), float(y.mean() - slope * x.mean()), math.sqrt(variance / (offsets @ offsets))
