"""The `Metric` seam: one table, from which the columns of scores.csv, the ranks, tables and figures follow."""

import math
import pkgutil
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from analysis.distributions.mixtures import CategoricalMixture
from analysis.distributions.predictive import OfNumbers, Predictive, TaskType
from analysis.distributions.temperature import tempered
from analysis.formulas import Judged


@dataclass(frozen=True)
class Metric:
    name: str
    short: str
    description: str
    direction: int
    """1 if higher is better, -1 if lower is, and 0 if neither."""
    tasks: tuple[TaskType, ...]
    formula: str | None
    """``module:function`` of a predictive and the targets. None for a fact about the model, which a run fills in."""
    role: Literal["main", "tested", "ranked", "listed"] = "ranked"
    """Each gets more than the next: figures by data set; paired tests and a finding; ranks; a table of scores."""
    ratio: bool = False
    """Whether it is positive and in the target's units, so that paired differences are log ratios."""
    stage: Literal["final", "as trained", "tempered"] = "final"
    """Which prediction it scores: the final one, that before the noise factor, or that after the temperature."""
    needs_density: bool = False

    @property
    def label(self) -> str:
        """The short name, with an arrow that points to the better side."""
        return self.short + {1: " ↑", -1: " ↓", 0: ""}[self.direction]


NUMBERS: tuple[TaskType, ...] = ("regression",)
CLASSES: tuple[TaskType, ...] = ("classification",)
BOTH = NUMBERS + CLASSES
_OURS = "analysis.formulas:"

# fmt: off
METRICS = {metric.name: metric for metric in (
    Metric("ll", "LL", "Test log-likelihood per row, in nats",
           1, BOTH, _OURS + "ll", "main", needs_density=True),
    Metric("rmse", "RMSE", "Test root mean squared error, in the target's units",
           -1, NUMBERS, _OURS + "rmse", "main", ratio=True),
    Metric("error", "Error", "Share of test rows whose top class is wrong",
           -1, CLASSES, _OURS + "error", "main"),
    Metric("ece", "ECE", "Expected calibration error of the top label, in 10 equal bins",
           -1, CLASSES, _OURS + "ece", "main"),
    Metric("crps", "CRPS", "Continuous ranked probability score, in the target's units",
           -1, NUMBERS, _OURS + "crps", "tested", ratio=True),
    Metric("coverage_error", "Coverage error", "Mean gap between a central interval's claimed and observed coverage",
           -1, NUMBERS, _OURS + "coverage_error", "tested"),
    Metric("brier", "Brier", "Brier score, summed over the classes",
           -1, CLASSES, _OURS + "brier"),
    Metric("ll_uncalibrated", "Uncalibrated LL", "Test log-likelihood without the noise factor",
           1, NUMBERS, _OURS + "ll", stage="as trained", needs_density=True),
    Metric("ll_gaussian", "Gaussian LL", "Test log-likelihood of the moment-matched Gaussian",
           1, NUMBERS, _OURS + "ll_gaussian", needs_density=True),
    Metric("rce", "RCE", "Regression calibration error, as in the DUN paper",
           -1, NUMBERS, _OURS + "rce", "listed"),
    Metric("coverage95", "95% coverage", "Share of test targets in the central 95% interval",
           0, NUMBERS, _OURS + "coverage95", "listed"),
    Metric("width95", "95% width", "Mean width of the central 95% interval, in the target's units",
           0, NUMBERS, _OURS + "width95", "listed"),
    Metric("noise_factor", "Noise factor", "Factor on the noise scale, fitted on validation rows",
           0, NUMBERS, None, "listed"),
    Metric("depth", "Depth", "Depth of the final model, inferred or chosen by the search",
           0, BOTH, None, "listed"),
    Metric("prior_depth", "Prior depth", "Depth of the winning prior, before training",
           0, BOTH, None, "listed"),
    Metric("pi_sum", "Full layers", "Expected units that are on, in whole layers: the sum of the layers' probabilities",
           0, BOTH, None, "listed"),
    Metric("capped", "Capped", "Share of final models whose depth is the truncation level",
           0, BOTH, None, "listed"),
    Metric("interval_score", "Interval score", "Interval score of the central 95% interval, in the target's units",
           -1, NUMBERS, _OURS + "interval_score", ratio=True),
    Metric("auroc", "AUROC", "Area under the ROC curve, as a mean over the classes of one against the rest",
           1, CLASSES, _OURS + "auroc"),
    Metric("ll_tempered", "Tempered LL", "Test log-likelihood after a temperature fitted on validation rows",
           1, CLASSES, _OURS + "ll", stage="tempered"),
    Metric("ece_tempered", "Tempered ECE", "Expected calibration error after a temperature fitted on validation rows",
           -1, CLASSES, _OURS + "ece", stage="tempered"),
    Metric("temperature", "Temperature", "Divisor of the log-probabilities, fitted on validation rows",
           0, CLASSES, None, "listed"),
    Metric("crossed", "Crossed", "Share of test rows whose quantiles crossed, and were sorted",
           0, NUMBERS, None, "listed"),
)}
# fmt: on


def _in_role(*roles: str) -> dict[TaskType, tuple[str, ...]]:
    chosen = [metric for metric in METRICS.values() if metric.role in roles]
    return {task: tuple(metric.name for metric in chosen if task in metric.tasks) for task in BOTH}


MAIN = _in_role("main")
TESTED = _in_role("main", "tested")
RANKED = _in_role("main", "tested", "ranked")


def score(
    predictive: Predictive,
    targets: ArrayLike,
    noise_factor: float = 1.0,
    resolution: float = 0.0,
    temperature: float | None = None,
    names: Collection[str] = METRICS,
) -> dict[str, float]:
    """Those of the named metrics that its task has, and that have a formula. Tempered ones need a temperature.

    NaN means that a metric does not apply, or that the network has diverged. A score that overflows is the worst.
    """
    y = np.asarray(targets)
    chosen = [METRICS[name] for name in names]
    metrics = [metric for metric in chosen if metric.formula and predictive.task in metric.tasks]
    with np.errstate(all="ignore"):
        if y.shape != predictive.mean.shape:  # as for all classes, whose labels need checking too
            predictive.log_density(y)  # it refuses targets that do not fit
        if any(np.isnan(each).any() for each in vars(predictive).values() if isinstance(each, np.ndarray)):
            return {metric.name: math.nan for metric in metrics}
        stages: dict[str, Any] = {"final": predictive}
        if isinstance(predictive, OfNumbers):
            scaled = predictive if noise_factor == 1 else predictive.scale_noise(noise_factor)
            stages["final"] = Judged(scaled, y, resolution)
            stages["as trained"] = Judged(predictive, y, resolution)
        elif temperature:
            stages["tempered"] = CategoricalMixture(np.ones(1), tempered(predictive.mean, temperature)[None])
        return {each.name: _value(each, stages[each.stage], y) for each in metrics if each.stage in stages}


def _value(metric: Metric, predictive: Predictive, targets: np.ndarray) -> float:
    if metric.needs_density and not predictive.has_density:
        return math.nan
    value = float(pkgutil.resolve_name(str(metric.formula))(predictive, targets))
    overflowed = math.isnan(value) and predictive.task == "regression"
    return -metric.direction * math.inf if overflowed else value
