"""A failure is the worst score that there can be, so that no method gains by failing.

It enters the scores once, as an infinity on a metric's worse side. Means, ranks and tests then need no rule for it.
"""

import math

import numpy as np
import pandas as pd

from analysis.metrics import METRICS

POOLED, NEW_ROWS = "pooled_", "new_"
"""Before a metric's name, these give the columns of its score for the pool, and on the test rows that are no copies."""
SCORED = [name for name, metric in METRICS.items() if metric.formula]
_DIRECTIONS = {prefix + name: METRICS[name].direction for prefix in ("", POOLED, NEW_ROWS) for name in SCORED}
WORST = pd.Series({name: -direction * math.inf for name, direction in _DIRECTIONS.items() if direction})
"""By column, for the scores that have a better side."""


def with_failures(scores: pd.DataFrame) -> pd.DataFrame:
    """Give the worst score wherever a cell failed, has an infinite value, or lacks a value that it owes.

    A method owes a metric if it has it in any cell of that task, or has no score at all. So one without a density owes
    no LL. Nor does a sound cell owe a metric that no method has on its split, such as the AUROC of a single class.
    """
    values = scores.reindex(columns=WORST.index).where(scores["status"] == "ok", axis=0)
    given = values.notna()
    sound = pd.DataFrame(dict.fromkeys(given, given.any(axis=1)))  # in each column: has the cell any score?
    dataset, split, method = scores["dataset"], scores["split"], scores["method"]
    has_classes = given["error"].groupby(dataset).transform("any")

    def in_any(flags: pd.DataFrame, *among: pd.Series) -> pd.DataFrame:
        return flags.groupby(list(among)).transform("any")

    offered = in_any(given, method, has_classes) | ~in_any(sound, method, has_classes)
    possible = in_any(given, dataset, split) | (in_any(given, dataset) & ~sound)
    failed = values.abs().eq(math.inf) | (offered & possible & ~given)
    return scores.assign(**{name: values[name].mask(failed[name], worst) for name, worst in WORST.items()})


def by_split(scores: pd.DataFrame, dataset: str, column: str) -> pd.DataFrame:
    """Give one data set's values as splits x methods, from scores that have been through `with_failures`.

    A cell that is missing is NaN, and a method with no value has no column. So ``.dropna()`` leaves the splits that the
    methods share.
    """
    counted = (scores["status"] == "ok") | (column in WORST)
    keep = (scores["dataset"] == dataset) & counted & scores[column].notna()
    return scores.loc[keep, ["split", "method", column]].pivot(index="split", columns="method", values=column)


def summarised(values: pd.DataFrame) -> pd.DataFrame:
    """Give a row for each column: its mean, its spreads, which a failure leaves unknown, and its counts."""
    failed = values.abs().eq(math.inf).sum()
    finite = values.loc[:, failed == 0]
    spreads = {"standard_deviation": finite.std(), "standard_error": finite.sem()}
    columns = {"mean": values.mean(), **spreads, "splits": values.count(), "failed": failed}
    return pd.DataFrame(columns, index=values.columns)


def differences(values: pd.Series, reference: pd.Series) -> np.ndarray:
    """Subtract the reference on the splits that both have. If both have failed, anywhere, they tie on all of them."""
    shared = values.notna() & reference.notna()
    own, other = values[shared].to_numpy(), reference[shared].to_numpy()
    if np.isinf(own).any() and np.isinf(other).any():
        return np.zeros(len(own))
    return own - other
