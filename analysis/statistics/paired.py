"""Paired differences between methods, with intervals, tests and a verdict."""

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from analysis.metrics import Metric
from analysis.report.formatting import number
from analysis.results import DatasetInfo
from analysis.statistics.failures import by_split, differences, known, shared

ALPHA = 0.05
FEWEST_DATASETS = 6
"""On n data sets no permutation test gives a p under 2 / 2^n, which on fewer than these is over ``ALPHA``."""
_MOST_FLIPS = 2**14

Verdict = Literal["better", "worse", "cannot tell"]


@dataclass(frozen=True)
class Interval:
    """A mean of ``count`` values with its 95% interval, whose ends are NaN where there is too little data."""

    mean: float
    low: float
    high: float
    count: int
    p_value: float = 1.0
    """Two-sided, for a true mean of zero."""

    def verdict(self, direction: int) -> Verdict:
        """Whether the whole interval lies on the better side of zero, or on the worse."""
        return verdict_of(self.mean * direction, self.p_value)

    def columns(self, name: str) -> dict[str, float]:
        """Give its mean and its ends, as a CSV's columns."""
        return {name: self.mean, f"{name}_low": self.low, f"{name}_high": self.high}

    def ends(self, decimals: int, signed: bool = False) -> str:
        """Write its ends in brackets, or nothing if it has none."""
        if not math.isfinite(self.low):
            return ""
        return f"[{number(self.low, decimals, signed)}, {number(self.high, decimals, signed)}]"


@dataclass(frozen=True)
class Comparison:
    """One method minus another. ``within`` holds the data sets on which the two share a split."""

    method: str
    reference: str
    within: dict[str, Interval]
    across: Interval
    """Over data sets, or over the splits of the only one."""
    p_value: float
    """Adjusted for the number of pairs that were compared together."""
    verdict: Verdict
    contrary: bool = False
    """Whether a few great differences give the mean another sign than the verdict."""


def verdict_of(gain: float, p_value: float) -> Verdict:
    """Put into words the sign of a gain, if its p-value supports it."""
    if p_value >= ALPHA:
        return "cannot tell"
    return "better" if gain > 0 else "worse"


def compare(
    scores: pd.DataFrame, datasets: Sequence[DatasetInfo], pairs: Iterable[tuple[str, str]], metric: Metric
) -> list[Comparison]:
    """Compare each pair of a method and a reference that share a split.

    With enough data sets the test is `max_t`, over data sets. With fewer, it asks for a lead on each one of them.
    Either way, equal methods give any verdict at all with a probability of at most ``ALPHA``.
    """
    values = by_split(_on_its_scale(known(scores, metric.name), metric))
    within: dict[tuple[str, str], dict[str, Interval]] = defaultdict(dict)
    leads_by_pair: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for pair, info in itertools.product(pairs, datasets):
        own = values.get(info.name, {})
        if set(pair) <= own.keys() and len(found := differences(own[pair[0]], own[pair[1]])):
            within[pair][info.name] = corrected_interval(found, info.test_share)
            leads_by_pair[pair][info.name] = lead(found)
    leads = pd.DataFrame(list(leads_by_pair.values())).fillna(0).to_numpy().T
    if len(leads) >= FEWEST_DATASETS:
        p_values = max_t(leads)
    else:
        p_values = holm([_p_on_each(own.values()) for own in within.values()])
    comparisons = []
    for (pair, intervals), total, p_value in zip(within.items(), leads.sum(axis=0), p_values, strict=True):
        first, *others = intervals.values()
        across = t_interval(np.array([one.mean for one in intervals.values()])) if others else first
        verdict = verdict_of(total * metric.direction, p_value)
        contrary = verdict != "cannot tell" and bool(total * across.mean < 0)
        comparisons.append(Comparison(*pair, intervals, across, p_value, verdict, contrary))
    return comparisons


def tied_with_best(
    scores: pd.DataFrame, datasets: Sequence[DatasetInfo], metric: Metric
) -> set[tuple[str, str]]:
    """Give each data set with its best method, and with the next best, up to the first that is shown to be worse.

    So every tie is one by its own interval, and an erratic method cannot tie where a better, steadier one does not.
    Without an interval, only an equal mean is a tie.
    """
    rows = shared(scores, metric.name)
    merits = rows.groupby(["dataset", "method"])["value"].mean() * metric.direction
    values, tied = by_split(_on_its_scale(rows, metric)), set()
    test_shares = {info.name: info.test_share for info in datasets}
    for dataset, means in merits[merits > -math.inf].sort_values(ascending=False).groupby("dataset"):
        own, methods = values[str(dataset)], means.index.get_level_values("method")
        for method in methods:
            gains = metric.direction * (own[method] - own[methods[0]])
            gain = corrected_interval(gains, test_shares[str(dataset)])
            if not (gain.high >= 0 or gain.mean >= -1e-12):
                break
            tied.add((str(dataset), method))
    return tied


def _on_its_scale(rows: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """Take logarithms of a metric whose differences are log ratios."""
    return rows.assign(value=np.log(rows["value"].clip(lower=np.finfo(float).tiny))) if metric.ratio else rows


def lead(differences: np.ndarray) -> float:
    """Say how clearly a method leads on a data set, from -1 to 1: the mean difference over the mean absolute one.

    It has the sign of the mean and no unit, reaches its ends when all splits agree, and never rises as a score falls.
    """
    total, size = differences.sum(), np.abs(differences).sum()
    if size == 0 or math.isinf(size):
        return float(np.sign(total))
    return float(total / size)


def max_t(leads: np.ndarray) -> list[float]:
    """Give each method's p-value by Westfall and Young's (1993) step-down max-T permutation test, two-sided.

    ``leads`` is data sets x methods, and a method's statistic is its sum. A data set's signs are flipped for all
    methods at once, so that alike methods cost no more than one. Past ``_MOST_FLIPS`` patterns, a fixed sample is used.
    """
    datasets = len(leads)
    if 2**datasets <= _MOST_FLIPS:
        flips = np.array(list(itertools.product([1.0, -1.0], repeat=datasets)))
    else:
        flips = np.random.default_rng(0).choice([1.0, -1.0], (_MOST_FLIPS, datasets))
        flips[0] = 1
    observed = np.abs(leads.sum(axis=0))
    weakest_first = np.argsort(observed)
    largest = np.maximum.accumulate(np.abs(flips @ leads[:, weakest_first]), axis=1)
    p_values = (largest >= observed[weakest_first] - 1e-9).mean(axis=0)
    ordered = np.maximum.accumulate(p_values[::-1])[::-1]
    return ordered[np.argsort(weakest_first)].tolist()


def _p_on_each(intervals: Collection[Interval]) -> float:
    """A lead on every one of some data sets is as doubtful as the most doubtful of them (intersection-union)."""
    agree = len({np.sign(one.mean) for one in intervals}) == 1
    return max(one.p_value for one in intervals) if agree else 1.0


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values by Holm's method. statsmodels' version collects garbage in each call, which takes 0.3 s."""
    order = np.argsort(p_values)
    scaled = np.sort(p_values) * np.arange(len(order), 0, -1)
    return np.minimum(np.maximum.accumulate(scaled), 1)[np.argsort(order)].tolist()


def corrected_interval(differences: np.ndarray, test_share: float) -> Interval:
    """Nadeau and Bengio's (2003) t interval for the mean over J splits whose training rows overlap."""
    if not 0 < test_share < 1:
        raise ValueError(f"test_share must lie strictly between 0 and 1; got {test_share}")
    return t_interval(differences, overlap=test_share / (1 - test_share))


def t_interval(values: np.ndarray, overlap: float = 0.0) -> Interval:
    """Give the t interval of a mean of J values, whose variance is ``(1/J + overlap) s**2``.

    Values that are all equal, as error counts on a small test set can be, say nothing of that variance: no interval.
    A failure leaves no doubt about the mean, unless another lies on the other side.
    """
    count = len(values)
    with np.errstate(invalid="ignore"):
        mean = float(np.mean(values))
    if math.isinf(mean):
        return Interval(mean, mean, mean, count, p_value=0.0)
    if math.isnan(mean) or np.ptp(values) <= 1e-12 * abs(mean):
        return Interval(mean, math.nan, math.nan, count)
    error = math.sqrt((1 / count + overlap) * np.var(values, ddof=1))
    half = float(special.stdtrit(count - 1, 1 - ALPHA / 2)) * error
    p_value = 2 * float(special.stdtr(count - 1, -abs(mean) / error))
    return Interval(mean, mean - half, mean + half, count, p_value)
