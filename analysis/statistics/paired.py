"""Paired differences of each method from a reference, with intervals, tests and a verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy import stats

from analysis.metrics import Metric, by_split
from analysis.report.formatting import number
from analysis.results import DatasetInfo

ALPHA = 0.05
FEWEST_DATASETS = 5
"""With fewer data sets than this, a percentile bootstrap is too narrow to be worth showing."""

Verdict = Literal["better", "worse", "cannot tell"]


@dataclass(frozen=True)
class Interval:
    """A mean of ``count`` values with its 95% interval, whose ends are NaN where there is too little data."""

    mean: float
    low: float
    high: float
    count: int

    def verdict(self, direction: int) -> Verdict:
        """Whether the whole interval lies on the better side of zero, or on the worse."""
        if not (self.low > 0 or self.high < 0):
            return "cannot tell"
        return "better" if self.mean * direction > 0 else "worse"

    def ends(self, decimals: int, signed: bool = False) -> str:
        """Write its ends in brackets, or nothing if it has none."""
        if math.isnan(self.low):
            return ""
        return f"[{number(self.low, decimals, signed)}, {number(self.high, decimals, signed)}]"


@dataclass(frozen=True)
class Comparison:
    """One method minus the reference. ``within`` holds the data sets on which the two share a split."""

    method: str
    within: dict[str, Interval]
    across: Interval
    p_value: float
    p_holm: float
    verdict: Verdict


def compare(
    scores: pd.DataFrame, datasets: Sequence[DatasetInfo], methods: list[str], reference: str, metric: Metric
) -> list[Comparison]:
    """Compare with the reference each of the other ``methods`` that shares a split with it.

    Across data sets, a verdict needs both Holm's adjusted Wilcoxon p-value under ``ALPHA`` and a bootstrap
    interval that excludes zero.
    """
    within: dict[str, dict[str, Interval]] = {method: {} for method in methods if method != reference}
    for dataset in datasets:
        values = by_split(scores, dataset.name, metric.name)
        if reference not in values:
            continue
        if metric.ratio:
            values = values.where(values > 0).apply(np.log)
        for method in within.keys() & set(values.columns):
            differences = (values[method] - values[reference]).dropna().to_numpy()
            if len(differences):
                within[method][dataset.name] = corrected_interval(differences, dataset.test_share)

    means = {name: np.array([one.mean for one in found.values()]) for name, found in within.items() if found}
    p_values = [wilcoxon(differences) for differences in means.values()]
    adjusted = holm(p_values)
    comparisons = []
    for method, p_value, p_holm in zip(means, p_values, adjusted, strict=True):
        across = bootstrap_interval(means[method])
        verdict = across.verdict(metric.direction) if p_holm < ALPHA else "cannot tell"
        comparisons.append(Comparison(method, within[method], across, p_value, p_holm, verdict))
    return comparisons


def corrected_interval(differences: np.ndarray, test_share: float) -> Interval:
    """Nadeau and Bengio's (2003) t interval for the mean over J splits whose training rows overlap.

    The variance of the mean is ``(1/J + n_test/n_train) s**2``, on J - 1 degrees of freedom. Differences that
    are all equal, as error counts on a small test set can be, say nothing of that variance: no interval.
    """
    if not 0 < test_share < 1:
        raise ValueError(f"test_share must lie strictly between 0 and 1; got {test_share}")
    count, mean = len(differences), float(np.mean(differences))
    if np.ptp(differences) <= 1e-12 * abs(mean):
        return Interval(mean, math.nan, math.nan, count)
    variance = (1 / count + test_share / (1 - test_share)) * np.var(differences, ddof=1)
    half = float(stats.t.ppf(1 - ALPHA / 2, count - 1) * math.sqrt(variance))
    return Interval(mean, mean - half, mean + half, count)


def bootstrap_interval(differences: np.ndarray) -> Interval:
    """Percentile interval of the mean, resampling data sets. The seed is fixed, so that reports repeat."""
    count, mean = len(differences), float(np.mean(differences))
    if count < FEWEST_DATASETS:
        return Interval(mean, math.nan, math.nan, count)
    settings = {"n_resamples": 10_000, "confidence_level": 1 - ALPHA, "method": "percentile", "rng": 0}
    low, high = stats.bootstrap((differences,), np.mean, **settings).confidence_interval
    return Interval(mean, float(low), float(high), count)


def wilcoxon(differences: np.ndarray) -> float:
    """Two-sided p-value of the signed-rank test. Zero differences are dropped."""
    nonzero = differences[differences != 0]
    return float(stats.wilcoxon(nonzero).pvalue) if len(nonzero) > 1 else 1.0


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values by Holm's method. statsmodels' version collects garbage in each call, which takes 0.3 s."""
    order = np.argsort(p_values)
    scaled = np.sort(p_values) * np.arange(len(order), 0, -1)
    return np.minimum(np.maximum.accumulate(scaled), 1)[np.argsort(order)].tolist()


def least_p_holm(datasets: int, comparisons: int) -> float:
    """The adjusted p-value of a method that is ahead on every data set, if no other does as well."""
    return min(1.0, comparisons * 2 * 0.5**datasets)
