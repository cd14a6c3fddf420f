"""Figures that others published on the UCI tables, for the report to show beside a run's own.

``literature.json`` holds a ``[mean, spread]`` pair per series, metric and data set.

Gal's pairs were computed from the per-split result logs of his repository, because its README rounds naval's
RMSE to zero and gives a standard deviation for energy's RMSE where it says standard error. The DUN paper's
are as its notebook prints them, less naval's RMSE, of which three decimals leave one digit.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from analysis.results import FIGURE_COLUMNS
from benchmark.data import gaps


@dataclass(frozen=True)
class Origin:
    """Where figures were read, what their spread is, and how their protocol differs from ours."""

    source: str
    spread_kind: str
    protocol: str


@dataclass(frozen=True)
class Series:
    """One published method. ``method`` is ours that corresponds to it, if any."""

    label: str
    method: str
    origin: Origin
    splits: int | None = 20
    """None if the source does not say."""
    splitting: str = "standard"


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
DUN_GAP = replace(DUN, protocol=DUN.protocol.replace("The same splits.", "All the gap splits."))
_RECIPE = "Twenty splits of 90% and 10%, made as ours were, but not checked to be the same rows."
TREEFLOW = Origin(
    "Wielopolski and Zięba (2023), TreeFlow, tables 3 and 4",
    "unclear",
    f"{_RECIPE} They quote CatBoost, NGBoost and RoNGBa from those methods' papers, and ran PGBM again.",
)
WGBOOST = Origin("Matsubara (2024), arXiv 2405.09536, table 1", "std", _RECIPE)
CARD = Origin(
    "Han et al. (2022), an early version of arXiv 2206.07275, tables 2 and 3",
    "std",
    "The same splits, by its authors' account. Later versions of the paper may differ.",
)
_THESIS = "github.com/ayhamo/Probabilistic_Point_Estimations, commit 91d24b7"
TABRESFLOW = Origin(f"Madhusudhanan et al. (2025), as quoted in {_THESIS}", "unclear", _RECIPE)
TABPFN = Origin(
    f"The runs of a thesis, in {_THESIS}",
    "std",
    "The same splits. Not peer reviewed. It trains on at most 10,000 rows, and leaves out splits whose "
    "log-likelihood is infinite.",
)
SALIMBENI = Origin(
    "github.com/hughsalimbeni/bayesian_benchmarks, commit a8fac6f",
    "std",
    "Other splits: about ten of its own, of 90% and 10%.",
)
SERIES = {
    "gal-first-five": Series("MC dropout, Gal, first 5 splits", "dropout", GAL, splits=5),
    "gal": Series("MC dropout, Gal, all splits", "dropout", GAL),
    "dun-dropout": Series("MC dropout, DUN paper", "dropout", DUN),
    "dun": Series("DUN, DUN paper", "dun", DUN),
    "dun-ensemble": Series("Ensemble of 5, DUN paper", "ensemble", DUN),
    "catboost": Series("CatBoost, its paper", "catboost", TREEFLOW),
    "ngboost": Series("NGBoost, its paper", "ngboost", TREEFLOW),
    "svgp": Series("Sparse variational GP, Salimbeni", "gp", SALIMBENI, splits=None),
    "rongba": Series("RoNGBa", "", TREEFLOW),
    "pgbm": Series("PGBM", "", TREEFLOW),
    "treeflow": Series("TreeFlow", "", TREEFLOW),
    "wgboost": Series("WGBoost", "", WGBOOST),
    "card": Series("CARD", "", CARD),
    "tabresflow": Series("TabResFlow", "", TABRESFLOW),
    "tabpfn": Series("TabPFN, unreviewed", "", TABPFN),
    "gap-dropout": Series("MC dropout, DUN paper", "dropout", DUN_GAP, splitting="gap"),
    "gap-dun": Series("DUN, DUN paper", "dun", DUN_GAP, splitting="gap"),
    "gap-ensemble": Series("Ensemble of 5, DUN paper", "ensemble", DUN_GAP, splitting="gap"),
    "gap-plain": Series("Plain SGD, DUN paper", "plain", DUN_GAP, splitting="gap"),
    "gap-mfvi": Series("Mean-field VI, DUN paper", "", DUN_GAP, splitting="gap"),
}
_PROTEIN_SPLITS = 5
_SPIKES = "Wine's targets are whole numbers, so a flexible density can reach any log-likelihood with spikes on them."
_FLEXIBLE = ("treeflow", "tabresflow", "tabpfn")
_DIVERGED = "The published spread of the RMSE exceeds its mean, which suggests that some runs diverged."


def published_figures(splitting: str = "standard") -> pd.DataFrame:
    """A row per series, data set and metric.

    Columns: ``dataset``, ``label``, ``metric`` (a column of ``scores.csv``), ``mean``, ``spread``,
    ``spread_kind`` (``std``, ``std_error`` or ``unclear``), ``splits``, ``method``, ``source``, ``protocol``, and
    ``caution`` ("" unless this one figure is doubtful).
    """
    figures = json.loads(Path(__file__).with_suffix(".json").read_text(encoding="utf-8"))
    rows = []
    for key, series in SERIES.items():
        if series.splitting != splitting:
            continue
        diverged = {name for name, (mean, spread) in figures[key]["rmse"].items() if (spread or 0) > mean}
        spiked = ("ll", "wine") if key in _FLEXIBLE else None
        rows += [
            {
                "dataset": dataset,
                "label": series.label,
                "metric": metric,
                "mean": mean,
                "spread": spread,
                "spread_kind": series.origin.spread_kind,
                "splits": _splits(series, dataset),
                "method": series.method,
                "source": series.origin.source,
                "protocol": series.origin.protocol,
                "caution": _DIVERGED if dataset in diverged else _SPIKES * ((metric, dataset) == spiked),
            }
            for metric, pairs in figures[key].items()
            for dataset, (mean, spread) in pairs.items()
        ]
    return pd.DataFrame(rows, columns=FIGURE_COLUMNS)


def _splits(series: Series, dataset: str) -> int | None:
    if series.splitting == "gap":
        return len(gaps.FILES[dataset])
    return series.splits and (_PROTEIN_SPLITS if dataset == "protein" else series.splits)
