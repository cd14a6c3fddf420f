"""The rows that a model is cross-fitted on, with their weights and their folds."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmark.data.dataset import Dataset
from benchmark.data.splittings import Fold, Splitting

_FEWEST_DISTINCT, _MOST_OF_ONE = 8, 20
_MOST_COPIES = 4  # of a row on average: to be merged, or in a sample that follows the weights


@dataclass(frozen=True, eq=False)
class Sample:
    dataset: Dataset
    rows: np.ndarray
    weights: np.ndarray
    rule: Splitting

    @classmethod
    def of(cls, dataset: Dataset, weights: np.ndarray | None = None) -> "Sample":
        """Of the first split's training rows. Without groups or times, their order makes no difference."""
        rows = np.sort(dataset.splits[0].train)
        weights = np.ones(len(rows)) if weights is None else weights[rows]
        if not dataset.rule.keys:
            rows, weights = _without_copies(dataset, rows, weights)
        return cls(dataset, rows, weights / weights.mean(), dataset.rule.among(rows))

    def folds(self, count: int, seed: list[int]) -> list[Fold]:
        """As positions in `rows`."""
        classes = self.dataset.targets[self.rows] if self.dataset.classes else None
        return self.rule.folds(len(self.rows), classes, count, seed)

    def drawn(self, positions: np.ndarray, seed: int, most: float = math.inf) -> np.ndarray:
        """These rows of the data set, each as often as its weight says. Chance only rounds that number."""
        weights = self.weights[positions]
        if np.ptp(weights) == 0 and len(positions) <= most:
            return self.rows[positions]
        count = int(min(most, len(positions) * min(_MOST_COPIES, weights.mean() / weights.min())))
        marks = (np.arange(count) + np.random.default_rng(seed).random()) / count * weights.sum()
        return self.rows[positions[np.searchsorted(weights.cumsum()[:-1], marks)]]


def _without_copies(dataset: Dataset, rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In an order that follows from their values. A copy in another fold would make a row look easy to predict.

    So equal rows become one, with their total weight. But where equal inputs often have different targets, or rows
    come many times each, they are equal by chance, as new ones will be, and they stay apart.
    """
    inputs = pd.util.hash_pandas_object(pd.DataFrame(dataset.inputs[rows]), index=False).to_numpy()
    table = pd.DataFrame({"inputs": inputs, "target": dataset.targets[rows], "weight": weights, "row": rows})
    table = table.sort_values(["inputs", "target", "weight"])
    distinct = table.groupby(["inputs", "target"], as_index=False).agg({"weight": "sum", "row": "first"})
    repeated = table.loc[table["inputs"].duplicated(), "inputs"].nunique()
    few = len(table) <= _MOST_COPIES * len(distinct) and table["inputs"].value_counts().max() <= _MOST_OF_ONE
    if few and len(distinct) >= _FEWEST_DISTINCT and distinct["inputs"].duplicated().sum() <= 0.05 * repeated:
        table = distinct
    return table["row"].to_numpy(), table["weight"].to_numpy()
