"""Seeds repeat a split, and are no new evidence about the data. So they are averaged before any test."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

_SPLIT = ["dataset", "split", "method"]


def over_seeds(cells: pd.DataFrame, seeded: Sequence[str]) -> pd.DataFrame:
    """A row for each method and split, which has failed, or lacks a score, if any of its seeds does."""
    cells = cells[~unpaired(cells, seeded)]
    if not cells.duplicated(_SPLIT).any():
        return cells
    numbers = cells.select_dtypes("number").columns.difference(["split", "seed"])
    groups = cells.groupby(_SPLIT)[list(numbers)]
    means = groups.transform("mean").where(groups.transform("count").eq(groups.transform("size"), axis=0))
    failures_first = cells.assign(**means).sort_values("status", key=lambda s: s == "ok", kind="stable")
    return failures_first.drop_duplicates(_SPLIT).sort_index()


def unpaired(cells: pd.DataFrame, seeded: Sequence[str]) -> pd.Series:
    """On the ``seeded`` data sets a seed has test rows of its own, so it counts only if all methods have it."""
    methods = cells.groupby(["dataset", "split"])["method"].transform("nunique")
    having = cells.groupby(["dataset", "split", "seed"])["method"].transform("nunique")
    return cells["dataset"].isin(seeded) & (having < methods)


def spreads(cells: pd.DataFrame, column: str) -> pd.DataFrame:
    """By data set and method: the standard deviation among a split's seeds, pooled over splits, and the seeds."""
    splits = cells[np.isfinite(cells[column])].groupby(_SPLIT)[column].agg(["var", "count"])
    splits = splits[splits["count"] > 1].assign(free=lambda each: each["count"] - 1)
    totals = splits.assign(squares=splits["var"] * splits["free"]).groupby(["dataset", "method"])
    deviation = (totals["squares"].sum() / totals["free"].sum()) ** 0.5
    return pd.DataFrame({"standard_deviation": deviation, "seeds": totals["count"].max()})
