"""Scores on the test rows that copy no training row, which show what a method has learnt and not what it recalls."""

from collections.abc import Callable

import numpy as np

from analysis.distributions.predictive import Predictive, from_arrays
from benchmark.store.scores import COPIED, ON_NEW_ROWS


def with_new_rows(
    scorer: Callable[..., dict[str, float]], predictive: Predictive, copied: np.ndarray, targets: np.ndarray
) -> dict[str, float]:
    """Give the scores of all test rows, the share that is `copied`, and the main scores of the others.

    `scorer` is `score`, with its options set.
    """
    scores = scorer(predictive, targets)
    if copied.all():
        new = {}
    elif copied.any():
        arrays = Predictive.arrays(predictive).items()
        others = from_arrays({key: each[:, ~copied] if each.ndim > 1 else each for key, each in arrays})
        new = scorer(others, targets[~copied], names=ON_NEW_ROWS)
    else:
        new = scores
    own = {column: new[name] for name, column in ON_NEW_ROWS.items() if name in new}
    return scores | own | {COPIED: float(copied.mean())}
