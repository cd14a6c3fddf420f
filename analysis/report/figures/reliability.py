"""Reliability diagrams, from the stored test predictions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from analysis.distributions.predictive import OfClasses, OfNumbers, Predictive
from analysis.formulas import confidence_bins, errors_after_rejecting, interval_levels, top_label
from analysis.metrics import by_split
from analysis.report.figures.style import GREY, Plot, add_legend, looks, panel_grid, shortened, stamp
from analysis.report.formatting import counted
from analysis.results import Results

LEVELS = np.linspace(0, 1, 21)
FEWEST_ROWS = 5
"""A confidence bin with fewer rows than this is not drawn."""

Curve = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Reliability:
    """One data set's curves (claimed, observed) by method, pooled over the ``splits`` that they share.

    ``missing`` names the methods that have scores but no curve.
    """

    curves: dict[str, Curve]
    splits: int
    missing: list[str]
    errors: dict[str, np.ndarray]
    """For classes, at each of the ``REJECTED`` shares."""


def reliability_of(results: Results, dataset: str) -> Reliability:
    """Reads each prediction once, and keeps only a number or two per row."""
    cells = by_split(results.scores.assign(scored=1.0), dataset, "scored").dropna(axis="index")
    scored = [method for method in results.titles if method in cells]
    stored: dict[str, dict[int, np.ndarray]] = {}
    for method in scored:
        for split in cells.index:
            if rows := [_per_row(*each) for each in results.predictions(dataset, method, int(split))]:
                stored.setdefault(method, {})[split] = np.hstack(rows)
    shared = [split for split in cells.index if all(split in found for found in stored.values())]
    pooled = {method: np.hstack([found[s] for s in shared]) for method, found in stored.items() if shared}
    return Reliability(
        {method: _curve(rows) for method, rows in pooled.items()},
        len(shared),
        [method for method in scored if method not in pooled],
        {
            method: errors_after_rejecting(rows[2], rows[1])
            for method, rows in pooled.items()
            if len(rows) > 1
        },
    )


def _per_row(predictive: Predictive, targets: np.ndarray) -> np.ndarray:
    if predictive.task == "regression":
        return interval_levels(cast(OfNumbers, predictive), targets)[None]
    return np.stack([*top_label(predictive, targets), cast(OfClasses, predictive).entropy])


def reliability_plot(results: Results, found: dict[str, Reliability]) -> Plot | None:
    """A panel per data set that has any curve."""
    datasets = [info for info in results.started() if found[info.name].curves]
    if not datasets:
        return None
    style = looks(results)
    figure, panels, _ = panel_grid(len(datasets), height=2.0)
    for axes, info in zip(panels, datasets, strict=True):
        regression = info.task == "regression"
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.6, linestyle="--")
        for place, (method, curve) in enumerate(found[info.name].curves.items()):
            look = style[method]
            every = (1 + place % 5, 5) if regression else None  # staggered, or marks would hide each other
            axes.plot(*curve, color=look.colour, marker=look.marker, ms=2.8, lw=0.8, markevery=every)
        axes.set_title(f"{shortened(info.name, 24)} ({counted(found[info.name].splits, 'split')})", y=1)
        axes.set_xlabel("level of the central interval" if regression else "confidence in the top class")
        axes.set_ylabel("share of targets inside" if regression else "accuracy")
        axes.set(xlim=(0, 1.02), ylim=(0, 1.02), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
        axes.grid()
    drawn = {method for one in found.values() for method in one.curves}
    add_legend(figure, [look for method, look in style.items() if method in drawn])
    stamp(figure, results, "Below the diagonal: overconfident.")
    return Plot(figure, "Reliability", _caption([info.task for info in datasets]))


def _curve(rows: np.ndarray) -> Curve:
    """From interval levels (1, n), or from confidences, correctness and entropies (3, n)."""
    if len(rows) == 1:
        return LEVELS, (rows[0] <= LEVELS[:, None]).mean(axis=1)
    counts, confidence, accuracy = confidence_bins(*rows[:2])
    return confidence[counts >= FEWEST_ROWS], accuracy[counts >= FEWEST_ROWS]


def _caption(tasks: Sequence[str]) -> str:
    caption = "Test rows of the shared splits, pooled. A calibrated method follows the diagonal."
    if "regression" in tasks:
        caption += " Regression: how often the mixture's central interval of each level holds the target."
    if "classification" in tasks:
        caption += (
            f" Classification: accuracy in each tenth of confidence that has {FEWEST_ROWS} rows or more."
        )
    return caption
