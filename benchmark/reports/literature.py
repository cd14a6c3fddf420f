"""Figures that others published on the standard UCI splits, for the report to show beside a run's own.

``literature.json`` holds a ``[mean, spread]`` pair per series, metric and data set.

Gal's pairs were computed from the per-split result logs of his repository, because its README rounds naval's
RMSE to zero and gives a standard deviation for energy's RMSE where it says standard error. The DUN paper's
are as its notebook prints them, less naval's RMSE, of which three decimals leave one digit.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

import pandas as pd


@dataclass(frozen=True)
class Origin:
    """Where figures were read, what their spread is, and how their protocol differs from ours."""

    source: str
    spread_kind: str
    protocol: str


@dataclass(frozen=True)
class Series:
    """One published method. ``method`` is ours that corresponds to it."""

    label: str
    method: str
    origin: Origin
    splits: int = 20


GAL = Origin(
    "Gal and Ghahramani (2016), as rerun with a grid search: computed from the result logs in "
    "github.com/yaringal/DropoutUncertaintyExps, commit 6eb4497",
    "std_error",
    "The same splits and the same mixture log-likelihood, from 10,000 draws. One hidden layer of 50 units "
    "(100 on protein), trained for 4,000 epochs (2,000 on protein). The dropout rate and the noise "
    "precision come from a small grid, validated on 20% of each split's training rows. That grid caps the "
    "log-likelihood at -1.06 on energy and yacht and at 4.49 on naval, so a fitted noise scale alone can "
    "beat it there.",
)
DUN = Origin(
    "Antorán, Allingham and Hernández-Lobato (2020): the table saved in experiments/"
    "regression_and_image_PLOTS.ipynb of github.com/cambridge-mlg/DUN, commit 4fc8518",
    "std",
    "The same splits. Width 100, and a BOHB search per split that covers depths 1 to 40, with budgets in "
    "epochs. The noise scale is learnt on training rows, with no factor fitted afterwards. The "
    "log-likelihood is that of one moment-matched Gaussian, from 10 draws for dropout. Naval's RMSE is "
    "left out: the source rounds it to one digit.",
)
SERIES = {
    "gal-first-five": Series("MC dropout, Gal, first 5 splits", "dropout", GAL, splits=5),
    "gal": Series("MC dropout, Gal, all splits", "dropout", GAL),
    "dun-dropout": Series("MC dropout, DUN paper", "dropout", DUN),
    "dun": Series("DUN, DUN paper", "dun", DUN),
    "dun-ensemble": Series("Ensemble of 5, DUN paper", "ensemble", DUN),
}
_PROTEIN_SPLITS = 5
_DIVERGED = "The published spread of the RMSE exceeds its mean, which suggests that some runs diverged."


def published_figures() -> pd.DataFrame:
    """A row per series, data set and metric.

    Columns: ``dataset``, ``label``, ``metric`` (a column of ``scores.csv``), ``mean``, ``spread``,
    ``spread_kind`` (``std`` or ``std_error``), ``splits``, ``method``, ``source``, ``protocol``, and
    ``caution`` ("" unless this one figure is doubtful).
    """
    figures = json.loads(Path(__file__).with_suffix(".json").read_text(encoding="utf-8"))
    rows = []
    for key, series in SERIES.items():
        diverged = {dataset for dataset, (mean, spread) in figures[key]["rmse"].items() if spread > mean}
        rows += [
            {
                "dataset": dataset,
                "label": series.label,
                "metric": metric,
                "mean": mean,
                "spread": spread,
                "spread_kind": series.origin.spread_kind,
                "splits": _PROTEIN_SPLITS if dataset == "protein" else series.splits,
                "method": series.method,
                "source": series.origin.source,
                "protocol": series.origin.protocol,
                "caution": _DIVERGED if dataset in diverged else "",
            }
            for metric, pairs in figures[key].items()
            for dataset, (mean, spread) in pairs.items()
        ]
    return pd.DataFrame(rows)
