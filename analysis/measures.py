"""The columns of the scores that are shown: their names for readers, and which way is better."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis.results import Task


@dataclass(frozen=True)
class Measure:
    """``direction`` is 1 if higher is better, -1 if lower is, and 0 if neither.

    ``ratio`` marks a positive score in the target's units, whose paired differences are log ratios.
    """

    name: str
    short: str
    description: str
    direction: int
    ratio: bool = False

    @property
    def label(self) -> str:
        """The short name, with an arrow that points to the better side."""
        return self.short + {1: " ↑", -1: " ↓", 0: ""}[self.direction]


MEASURES = {
    measure.name: measure
    for measure in (
        Measure("ll", "LL", "Test log-likelihood per row, in nats", 1),
        Measure("rmse", "RMSE", "Test root mean squared error, in the target's units", -1, ratio=True),
        Measure("error", "Error", "Share of test rows whose top class is wrong", -1),
        Measure("ece", "ECE", "Expected calibration error of the top label, in 10 equal bins", -1),
        Measure("brier", "Brier", "Brier score, summed over the classes", -1),
        Measure("ll_gaussian", "Gaussian LL", "Test log-likelihood of the moment-matched Gaussian", 1),
        Measure("ll_uncalibrated", "Uncalibrated LL", "Test log-likelihood without the noise factor", 1),
        Measure("crps", "CRPS", "Continuous ranked probability score, in the target's units", -1, ratio=True),
        Measure("rce", "RCE", "Regression calibration error, as in the DUN paper", -1),
        Measure("coverage95", "95% coverage", "Share of test targets in the central 95% interval", 0),
        Measure("noise_factor", "Noise factor", "Factor on the noise scale, fitted on validation rows", 0),
        Measure("depth", "Depth", "Depth of the final model, inferred or chosen by the search", 0),
    )
}

MAIN: dict[Task, tuple[str, ...]] = {"regression": ("ll", "rmse"), "classification": ("ll", "error", "ece")}
"""What gets figures and paired comparisons."""

RANKED: dict[Task, tuple[str, ...]] = {
    "regression": ("ll", "rmse", "ll_uncalibrated", "ll_gaussian", "crps"),
    "classification": ("ll", "error", "ece", "brier"),
}


def by_split(scores: pd.DataFrame, dataset: str, column: str) -> pd.DataFrame:
    """One data set's values as splits x methods.

    A cell that failed, is missing or is not finite is NaN, and a method with no value has no column. So
    ``.dropna()`` leaves the splits that the methods share.
    """
    keep = (scores["dataset"] == dataset) & (scores["status"] == "ok") & np.isfinite(scores[column])
    return scores.loc[keep, ["split", "method", column]].pivot(index="split", columns="method", values=column)
