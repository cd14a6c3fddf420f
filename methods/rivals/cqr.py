"""Conformalised quantile regression (Romano, Patterson and Candès, 2019) on scikit-learn's boosted trees."""

import copy
import math
from typing import Any, Self

import numpy as np
from sklearn._loss import PinballLoss
from sklearn.ensemble import HistGradientBoostingRegressor

from methods.core.problem import Config, Problem
from methods.rivals.base import Rival
from search_spaces.rivals import boosting, cqr

TREES = 200
"""For each quantile."""
COVERED = (50, 80, 95)
"""The central intervals that it predicts beside the median, in percent."""
_LEVELS = 0.5 + np.array([*(-each for each in reversed(COVERED)), 0, *COVERED]) / 200
_MEDIAN = len(COVERED)
_JITTER = 0.01
"""In standard deviations. At a value that many targets share, the pinball loss gives those the gradient of all targets
above them, and no tree finds a split. Noise breaks the ties (Machado and Santos Silva, 2005). With much less of it,
a quantile takes many trees to pass each tied value."""


class _Pinball(PinballLoss):
    """scikit-learn's own calls `np.percentile` for each leaf, whose checks take much of a fit's time."""

    def fit_intercept_only(self, y_true: np.ndarray, sample_weight: np.ndarray | None = None) -> float:
        if sample_weight is not None:
            return super().fit_intercept_only(y_true, sample_weight)
        ordered, place = np.sort(y_true), self.closs.quantile * (len(y_true) - 1)
        below, above = ordered[math.floor(place)], ordered[math.ceil(place)]
        return below + place % 1 * (above - below)


class ConformalQuantiles(Rival):
    title = "CQR"
    supported_tasks = ("regression",)
    search_space = staticmethod(cqr)

    def __init__(self, problem: Problem, config: Config) -> None:
        super().__init__(problem, config)
        self.margins = np.zeros((len(COVERED), 1))

    def _fit(self, x: np.ndarray, y: np.ndarray, effort: float, weights: np.ndarray | None) -> None:
        trees, rate = boosting(TREES, self.config["shrinkage"], effort)
        settings = {
            "max_iter": trees,
            "learning_rate": rate,
            "max_leaf_nodes": self.config["leaves"],
            "min_samples_leaf": self.config["leaf_rows"],
            "max_features": self.config["column_share"],
            "early_stopping": False,
        }
        self.models = [
            HistGradientBoostingRegressor(_Pinball(weights, level), **settings) for level in _LEVELS
        ]
        untied = y + _JITTER * y.std() * np.random.default_rng(0).uniform(-1, 1, len(y))
        for model in self.models:
            model.fit(x, untied, weights)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Copies are made to be calibrated, which leaves the trees as they are, so they share those."""
        return copy.copy(self)

    def calibrate(self, x: np.ndarray, y: np.ndarray) -> None:
        """Find the margin with which each interval holds (n + 1) times its share of these n rows, or else all."""
        if self.failed:
            return
        lower, _, upper = self._intervals(x.reshape(len(x), -1))
        misses = np.sort(np.maximum(lower - y, y - upper), axis=1)
        ranks = [min(len(y), math.ceil((len(y) + 1) * percent / 100)) for percent in COVERED]
        self.margins = np.array([[each[rank - 1]] for each, rank in zip(misses, ranks, strict=True)])

    def _predict(self, x: np.ndarray) -> dict[str, np.ndarray]:
        """An interval is widened to hold the median and the narrower intervals, which can only raise its coverage."""
        lower, median, upper = self._intervals(x)
        below = np.minimum.accumulate(np.vstack([median, lower - self.margins]))
        above = np.maximum.accumulate(np.vstack([median, upper + self.margins]))
        return {"quantiles": np.vstack([below[::-1], above[1:]]), "levels": _LEVELS}

    def _intervals(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give the trees' lower ends, (intervals, rows), their medians, and their upper ends. None cross."""
        quantiles = np.sort([model.predict(x) for model in self.models], axis=0)
        return quantiles[:_MEDIAN][::-1], quantiles[_MEDIAN], quantiles[_MEDIAN + 1 :]
