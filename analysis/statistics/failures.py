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
_KNOWN = pd.Index(["dataset", "split", "method", "value"])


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


def known(scores: pd.DataFrame, column: str) -> pd.DataFrame:
    """Give the `dataset`, `split`, `method` and `value` of the cells that have one, from scores `with_failures`."""
    rows = scores[["dataset", "split", "method", column]].set_axis(_KNOWN, axis=1)
    counted = rows["value"].notna() if column in WORST else rows["value"].notna() & (scores["status"] == "ok")
    return rows if counted.all() else rows[counted]


def shared(scores: pd.DataFrame, column: str) -> pd.DataFrame:
    """Give the `known` values on the splits where all of a data set's methods that have any value have one."""
    rows = known(scores, column)
    methods = rows.groupby("dataset")["method"].transform("nunique")
    return rows[rows.groupby(["dataset", "split"])["method"].transform("size") == methods]


def summarised(rows: pd.DataFrame) -> pd.DataFrame:
    """By data set and method, give the mean of `known` values, its spreads and its counts. A failure has no spread."""
    groups = rows.assign(failed=np.isinf(rows["value"])).groupby(["dataset", "method"])
    values, failed = groups["value"], groups["failed"].sum()
    deviation, splits = values.std().where(failed == 0), values.size()
    spreads = {"standard_deviation": deviation, "standard_error": deviation / np.sqrt(splits)}
    return pd.DataFrame({"mean": values.mean(), **spreads, "splits": splits, "failed": failed})


def by_split(rows: pd.DataFrame) -> dict[str, dict[str, np.ndarray]]:
    """Give `known` values by data set and method, as an array over that data set's splits with NaN for a gap."""
    wide = rows.pivot(index=["dataset", "split"], columns="method", values="value")
    methods = list(map(str, wide))
    groups = wide.groupby("dataset")
    return {str(name): dict(zip(methods, own.to_numpy().T, strict=True)) for name, own in groups}


def differences(values: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Subtract the reference on the splits that both have. If both have failed, anywhere, they tie on all of them."""
    both = ~(np.isnan(values) | np.isnan(reference))
    own, other = values[both], reference[both]
    if np.isinf(own).any() and np.isinf(other).any():
        return np.zeros(len(own))
    return own - other
