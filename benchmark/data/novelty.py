"""A row's novelty: how far it lies from the training rows, judged by a small summary that holds none of them."""

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from benchmark.data.dataset import UNSEEN, ColumnKind
from benchmark.data.wild import is_wild
from benchmark.protocol import Encoding

NEW = 0.25
"""From this novelty on, a row is called new."""
FARTHEST = 1000.0
"""Novelty stops here."""

_HOLES, _NARROWEST = 16, 0.05  # of a column, in its standard deviations
_NEW_CATEGORY = 0.5
_USUAL_NEW = 0.05  # where this share of the rows has a category of its own, a new one is no novelty
_FEATURES, _CLUSTERS, _CLUSTER_ROWS, _MOST_ROWS = 48, 24, 20, 3000
_RIDGE = 0.01  # on the variance within clusters
_USUAL = 0.98  # of the training rows lie within the radius
_APART = 4 * FARTHEST
_CALLED_NEW = 0.05  # of ordinary rows at most, however many columns they have
_TAILS, _LONELIEST, _MOST_SLACK = (0.1, 0.9), 5, 15


@dataclass(frozen=True, eq=False)
class Extent:
    """Where the training rows lie: the values that each column takes, and the clusters that they form together."""

    means: np.ndarray
    scales: np.ndarray
    """These standardise each column, (columns,). A category keeps its code."""
    ranges: np.ndarray
    """The least and the greatest standardised value of each column, (2, columns)."""
    knots: np.ndarray
    heights: np.ndarray
    """The corners of the line that gives a standardised value's novelty. The columns lie on it one after another."""
    sources: np.ndarray
    codes: np.ndarray
    """Of each feature of the clusters: its column, and the category that it marks, or NaN for a number."""
    whitening: np.ndarray
    centres: np.ndarray
    """Features times the whitening lie within 1 of a centre, for nearly all training rows."""

    @classmethod
    def of(cls, raw: np.ndarray, kinds: tuple[ColumnKind, ...], encoding: Encoding) -> Self:
        """Summarise these raw rows."""
        numbers = [position for position, kind in enumerate(kinds) if kind != "category"]
        spacings = {position: _Spacing.of(raw[:, position], encoding) for position in numbers}
        slack = _slack([each for each in spacings.values() if each], len(raw))
        lines: list[_Line] = []
        features: list[tuple[float, int, float]] = []  # the variance, the column and the code
        for position, column in enumerate(raw.T):
            if position not in spacings:
                counts = np.bincount(column[~np.isnan(column)].astype(np.int64))
                lines.append(_category_line(counts))
                shares = counts / len(raw)
                usual = np.flatnonzero((shares > 1 - _USUAL) & (shares < 1)).tolist()
                features += [(shares[code] * (1 - shares[code]), position, code) for code in usual]
            else:
                spacing = spacings[position]
                lines.append(_number_line(spacing, slack))
                features += [(1.0, position, np.nan)] if spacing and spacing.varies else []
        means, scales, knots, heights = zip(*lines, strict=True)
        ranges = np.array([(each[1], each[-2]) for each in knots]).T
        joined = np.concatenate([each + _APART * position for position, each in enumerate(knots)])
        by_column = np.array(means), np.array(scales), ranges, joined, np.concatenate(heights)
        _, sources, codes = np.reshape(sorted(features, key=lambda each: -each[0])[:_FEATURES], (-1, 3)).T
        unclustered = cls(*by_column, sources.astype(np.int64), codes, np.empty(0), np.empty(0))
        some = unclustered._standardised(raw[:: 1 + len(raw) // _MOST_ROWS])
        whitening, centres = _clusters(unclustered._features(some))
        return replace(unclustered, whitening=whitening, centres=centres)

    def distances(self, raw: np.ndarray) -> np.ndarray:
        """Give each row's novelty in each column and, last, that of their combination, (rows, columns + 1).

        A number's is its distance from the training values, in their standard deviations. A combination's is its
        distance from the nearest cluster beyond the usual radius, in such radii. An empty cell has none.
        """
        values = self._standardised(raw)
        found = np.empty((len(raw), raw.shape[1] + 1))
        found[:, :-1] = np.interp(values + self._places, self.knots, self.heights)
        squares, _ = _nearest(self._features(values) @ self.whitening, self.centres)
        if (far := squares > 1).any():
            squares[far] = (self._offsets(values[far]) ** 2).sum(axis=1)
        found[:, -1] = np.sqrt(np.maximum(squares, 1)) - 1
        return np.fmax(found, 0, out=found)

    def beyond(self, raw: np.ndarray) -> np.ndarray:
        """Say of each value whether it lies beyond its column's range, (rows, columns)."""
        values = self._standardised(raw)
        return (values < self.ranges[0]) | (values > self.ranges[1])

    def novelty(self, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give each row's greatest distance, and the column that most causes it, which is -1 where that is 0."""
        distances = self.distances(raw)
        novelty, columns = distances.max(axis=1), distances.argmax(axis=1)
        if (jointly := columns == raw.shape[1]).any():
            offsets = self._offsets(self._standardised(raw[jointly]))
            columns[jointly] = self.sources[np.abs(offsets).argmax(axis=1)]
        return novelty, np.where(novelty > 0, columns, -1)

    @functools.cached_property
    def _places(self) -> np.ndarray:
        return _APART * np.arange(len(self.means))

    def _standardised(self, raw: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.clip(raw / self.scales - self.means / self.scales, -FARTHEST, FARTHEST)

    def _features(self, standardised: np.ndarray) -> np.ndarray:
        """Numbers stop at their range, beyond which their own column speaks for them."""
        values = standardised[:, self.sources]
        numbers = np.clip(np.where(np.isnan(values), 0, values), *self.ranges[:, self.sources])
        return np.where(np.isnan(self.codes), numbers, values == self.codes)

    def _offsets(self, standardised: np.ndarray) -> np.ndarray:
        """Give each row's offset from the nearest cluster. An empty cell or a rare category is whatever suits best."""
        points, values = self._features(standardised) @ self.whitening, standardised[:, self.sources]
        is_usual = (values == self.codes) @ (self.sources[:, None] == self.sources)
        free = np.where(np.isnan(self.codes), np.isnan(values), ~is_usual & (values != UNSEEN))
        patterns = free @ (1 << np.arange(free.shape[1]))
        for rows in (np.flatnonzero(patterns == each) for each in np.unique(patterns)):
            directions, _ = np.linalg.qr(self.whitening[free[rows[0]]].T)
            own, centres = (each - each @ directions @ directions.T for each in (points[rows], self.centres))
            points[rows] = own - centres[_nearest(own, centres)[1]]
        return points


def distances_from(training: np.ndarray, values: np.ndarray, encoding: Encoding) -> np.ndarray:
    """Give the novelty of these values in a column of numbers that held those."""
    mean, scale, knots, heights = _number_line(_Spacing.of(training, encoding))
    return np.interp(values / scale - mean / scale, knots, heights)


class _Line(NamedTuple):
    """One column's part of an `Extent`. Its second knot and its last but one bound its range."""

    mean: float
    scale: float
    knots: np.ndarray
    heights: np.ndarray


class _Spacing(NamedTuple):
    """How the values of a column of numbers lie, once they are standardised."""

    mean: float
    scale: float
    distinct: np.ndarray
    zones: np.ndarray
    """Of each distinct value: 0 in the lower tail, 1 in the middle and 2 in the upper tail."""
    gaps: np.ndarray
    """For each zone, how far its loneliest rows lie from any other."""
    lonely: np.ndarray
    lone_gaps: np.ndarray
    """The rows that would be new if they were left out, and by how many of their zone's gaps."""
    varies: bool
    """Whether enough rows differ from the commonest value for the clusters to allow for them."""

    @classmethod
    def of(cls, column: np.ndarray, encoding: Encoding) -> Self | None:
        """A constant tells nothing."""
        rows = np.flatnonzero(~(np.isnan(column) | is_wild(column, encoding)))
        values = column[rows]
        size = np.abs(values).max(initial=0) or 1.0  # so that squares stay in range
        if not len(values) or (spread := (values / size).std()) < 1e-14:
            return None
        mean, scale = (values / size).mean() * size, spread * size
        distinct, firsts, counts = np.unique(values, return_index=True, return_counts=True)
        distinct = np.clip(distinct / scale - mean / scale, 1 - FARTHEST, FARTHEST - 1)
        widths = np.r_[np.inf, np.diff(distinct), np.inf]
        alone = np.where(counts == 1, np.minimum(widths[:-1], widths[1:]), 0)
        zones = np.searchsorted(_TAILS, (counts.cumsum() - counts / 2) / len(values))
        widest = [np.sort(alone[zones == zone])[::-1][: _LONELIEST + 1] for zone in range(3)]
        gaps, new = np.array([each[:_LONELIEST].sum() / _LONELIEST for each in widest]), alone > NEW
        others = (np.array([each.sum() for each in widest])[zones[new]] - alone[new]) / _LONELIEST
        lonely = rows[firsts[new]], (alone[new] - NEW) / np.maximum(others, alone[new] / _MOST_SLACK)
        return cls(mean, scale, distinct, zones, gaps, *lonely, counts.max() < _USUAL * len(values))


def _slack(spacings: list[_Spacing], rows: int) -> float:
    """Say how many gaps from the training values are no novelty. Among many columns, every row is extreme in some."""
    farthest = np.zeros(rows)
    for each in spacings:
        np.maximum.at(farthest, each.lonely, each.lone_gaps)
    return float(np.quantile(farthest, 1 - _CALLED_NEW))


def _number_line(spacing: _Spacing | None, slack: float = 0.0) -> _Line:
    """The line rises beyond the range, and towards the middle of the widest holes."""
    if spacing is None:
        return _Line(0.0, 1.0, np.array([-FARTHEST, FARTHEST]), np.zeros(2))
    reach = slack * spacing.gaps[spacing.zones]
    lows, highs = (np.clip(spacing.distinct + each, 1 - FARTHEST, FARTHEST - 1) for each in (-reach, reach))
    lows, highs = np.minimum.accumulate(lows[::-1])[::-1], np.maximum.accumulate(highs)
    widths = lows[1:] - highs[:-1]
    holes = np.argsort(-widths, kind="stable")[: min(_HOLES, np.count_nonzero(widths > _NARROWEST))]
    edges = np.r_[lows[0], highs[holes], lows[holes + 1], highs[-1]]
    knots = np.unique(np.r_[-FARTHEST, edges, highs[holes] + widths[holes] / 2, FARTHEST])
    return _Line(spacing.mean, spacing.scale, knots, np.abs(knots[:, None] - edges).min(axis=1))


def _category_line(counts: np.ndarray) -> _Line:
    """The line is at 0 for each code that training had, and for all those that are too high to have a knot."""
    usual = np.count_nonzero(counts == 1) / counts.sum() / _USUAL_NEW if counts.any() else 1
    codes = np.arange(-1, min(len(counts), FARTHEST - 1) + 1)
    seen = np.isin(codes, np.flatnonzero(counts)) | (codes == FARTHEST - 1)
    heights = np.pad(~seen, 1, mode="edge") * _NEW_CATEGORY * max(0, 1 - usual)
    return _Line(0.0, 1.0, np.r_[-FARTHEST, codes, FARTHEST], heights)


def _clusters(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit Gaussians that share one covariance, by k-means. Give its whitening, and the whitened centres.

    A centre is the mean of several rows. The radius is measured on all rows, of which a third were not clustered.
    """
    fitted = features[np.arange(len(features)) % 3 < 2]
    count = min(_CLUSTERS, len(fitted) // _CLUSTER_ROWS)
    labels = np.zeros(len(fitted), np.int64)
    whitening = np.eye(features.shape[1])
    if count > 1:
        labels = _nearest(fitted, np.random.default_rng(0).permutation(fitted)[:count])[1]
    for _ in range(8):
        members = np.eye(max(count, 1))[labels].T
        members = members[members.sum(axis=1) >= min(_CLUSTER_ROWS // 4, len(fitted))]
        centres = members @ fitted / members.sum(axis=1, keepdims=True)
        labels = _nearest(fitted @ whitening, centres @ whitening)[1]
    offsets = fitted - centres[labels]
    variances, axes = np.linalg.eigh(offsets.T @ offsets / len(offsets))
    whitening = axes / np.sqrt(variances + _RIDGE) @ axes.T
    squares, _ = _nearest(features @ whitening, centres @ whitening)
    whitening /= np.sqrt(max(np.quantile(squares, _USUAL), 1))
    return whitening, centres @ whitening


def _nearest(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each point's squared distance to the nearest centre, and that centre."""
    partial = points @ (-2 * centres.T)
    partial += (centres**2).sum(axis=1)
    nearest = partial.argmin(axis=1)
    return partial[np.arange(len(points)), nearest] + np.einsum("ij,ij->i", points, points), nearest
