"""Figures that others published on the UCI tables, for the report to show beside a run's own.

``literature.json`` lists origins and series. An origin says where figures were read, what their spread is, and how
their protocol differs from ours. A series is one published method, with a ``[mean, spread]`` pair per metric and data
set. Its ``method`` is ours that corresponds to it, if any, and its ``splits`` are null if the source does not say.

Gal's pairs were computed from the per-split result logs of his repository, because its README rounds naval's
RMSE to zero and gives a standard deviation for energy's RMSE where it says standard error. The DUN paper's
are as its notebook prints them, less naval's RMSE, of which three decimals leave one digit.
"""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from analysis.results import FIGURE_COLUMNS
from benchmark.data import predefined

_PROTEIN_SPLITS = 5
_SPIKES = "Wine's targets are whole numbers, so a flexible density can reach any log-likelihood with spikes on them."
_DIVERGED = "The published spread of the RMSE exceeds its mean, which suggests that some runs diverged."


def published_figures(splitting: str = "standard") -> pd.DataFrame:
    """A row per series, data set and metric.

    Columns: ``dataset``, ``label``, ``metric`` (a column of ``scores.csv``), ``mean``, ``spread``,
    ``spread_kind`` (``std``, ``std_error`` or ``unclear``), ``splits``, ``method``, ``source``, ``protocol``, and
    ``caution`` ("" unless this one figure is doubtful).
    """
    literature = json.loads(Path(__file__).with_suffix(".json").read_text(encoding="utf-8"))
    rows = []
    for series in literature["series"]:
        if series["splitting"] != splitting:
            continue
        origin = literature["origins"][series["origin"]]
        for metric, pairs in series["figures"].items():
            for dataset, (mean, spread) in pairs.items():
                figure = {"dataset": dataset, "metric": metric, "mean": mean, "spread": spread}
                notes = {"splits": _splits(series, dataset), "caution": _caution(series, metric, dataset)}
                rows.append(series | origin | figure | notes)
    return pd.DataFrame(rows, columns=FIGURE_COLUMNS)


def _splits(series: dict[str, Any], dataset: str) -> int | None:
    if series["splitting"] == "gap":
        return len(predefined.GAP_FILES[dataset])
    return series["splits"] and (_PROTEIN_SPLITS if dataset == "protein" else series["splits"])


def _caution(series: dict[str, Any], metric: str, dataset: str) -> str:
    mean, spread = series["figures"]["rmse"].get(dataset, (0, 0))
    if spread and spread > mean:
        return _DIVERGED
    return _SPIKES if series.get("flexible") and (metric, dataset) == ("ll", "wine") else ""
