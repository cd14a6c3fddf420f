"""Coverage, reliability diagrams, and a classifier's error when it may decline the rows that it is least sure of."""

from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np
from matplotlib.ticker import PercentFormatter

from analysis import formulas
from analysis.distributions.predictive import OfClasses, OfNumbers, Predictive, from_arrays
from analysis.formulas import FEWEST_ROWS, REJECTED
from analysis.report.dots import Dot, Panel, dot_figure
from analysis.report.figures import GREY, Curve, Look, Plot, curve_figure, looks
from analysis.report.formatting import shortened
from analysis.report.page import PageSection
from analysis.results import FEW_DATASETS, Results
from analysis.statistics.failures import known, shared

ENOUGH_ROWS = {"regression": 500, "classification": 10_000}
"""For a panel. A share of 500 rows has a standard error of at most 0.022, but a classifier's errors are rare."""
TOO_FEW_ROWS = 100  # under which a curve is mostly chance, and is not drawn
LEVELS = np.linspace(0, 1, 21)

Rows = dict[str, np.ndarray]
"""By method: the levels at both edges of each target's cell, (2, n), or confidence, correctness and entropy, (3, n)."""


def section(results: Results) -> PageSection:
    groups = results.groups(FEW_DATASETS).items()
    found = {title: rows for title, names in groups if (rows := rows_of(results, names))}
    style = looks(results, (method for rows in found.values() for method in rows))
    missing = ", ".join(results.titles_of(set(results.scored_methods) - set(style)).values())
    remark = f"No reliability diagram for {missing}, where no predictions are stored for a shared split."
    found = {title: rows for title, rows in found.items() if _count(rows) >= TOO_FEW_ROWS}
    plots = {
        "coverage": coverage_plot(results),
        "reliability": reliability_plot(found, style) if found else None,
        "rejection": rejection_plot(found, style),
    }
    return PageSection("Calibration", plots, remarks=(remark,) if missing else ())


def coverage_plot(results: Results) -> Plot | None:
    """Show how often the 95% intervals hold, unless each method has one value."""
    rows, panels = known(results.scores, "coverage95"), []
    if not rows.duplicated("method").any():
        return None
    for title, names in results.groups().items():
        unit = "split" if len(names) == 1 else "dataset"
        values = 100 * rows[rows["dataset"].isin(names)].groupby(["method", unit])["value"].mean()
        ranges = values.groupby("method").agg(["mean", "min", "max"])
        if dots := {method: Dot(*numbers) for method, *numbers in ranges.itertuples()}:
            panels.append(Panel(shortened(title, 19), "% covered", dots, 0, target=95))
    caption = (
        "The share of test targets inside the central 95% interval. Left of the line, a method is overconfident. "
        "The mean and range over splits, or in a panel of several data sets, over their means."
    )
    return Plot(dot_figure([panels], looks(results, rows["method"])), "Coverage", caption)


def rows_of(results: Results, datasets: Sequence[str]) -> Rows:
    """Pool test rows of the first shared splits. Each data set may give a like number, so that no large one rules."""
    cells = results.scores[results.scores["dataset"].isin(datasets)].assign(scored=1.0)
    tasks = {info.name: info.task for info in results.datasets}
    wanted = {name: ENOUGH_ROWS[tasks[name]] // len(datasets) for name in datasets}
    pooled: dict[str, list[np.ndarray]] = {method: [] for method in results.titles}
    for (dataset, split), own in cells.loc[shared(cells, "scored").index].groupby(["dataset", "split"]):
        if (most := wanted[dataset]) > 0:
            resolution = own["resolution"].fillna(0).max()  # older runs have none
            stored = [(m, seed) for m in own["method"] for seed in results.predictions(dataset, m, split)]
            for method, (predictive, targets) in stored:
                pooled[method].append(_per_row(predictive, targets, resolution, most))
            wanted[dataset] -= max((len(targets) for _, (_, targets) in stored), default=0)
    return {method: np.hstack(parts) for method, parts in pooled.items() if parts}


def _per_row(predictive: Predictive, targets: np.ndarray, resolution: float, most: int) -> np.ndarray:
    """Take at most so many rows, evenly spaced, since they may be in some order."""
    rows = np.linspace(0, len(targets) - 1, min(most, len(targets))).round().astype(int)
    arrays = Predictive.arrays(predictive)
    some = from_arrays({key: each[:, rows] if each.ndim > 1 else each for key, each in arrays.items()})
    if some.task == "regression":
        return np.stack(cast(OfNumbers, some).cell_levels(targets[rows], resolution))
    return np.stack([*formulas.top_label(some, targets[rows]), cast(OfClasses, some).entropy])


def reliability_curve(rows: np.ndarray) -> Curve:
    """Give the claimed and the observed probabilities of one method's `Rows`."""
    if len(rows) == 2:
        return LEVELS, formulas.coverage(rows, LEVELS)
    counts, confidence, accuracy = formulas.confidence_bins(*rows[:2])
    return confidence[counts >= FEWEST_ROWS], accuracy[counts >= FEWEST_ROWS]


def reliability_plot(found: Mapping[str, Rows], style: Mapping[str, Look]) -> Plot:
    curves = {title: {m: reliability_curve(own) for m, own in rows.items()} for title, rows in found.items()}
    figure = curve_figure(curves, style)
    for axes, rows in zip(figure.axes, found.values(), strict=True):
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.6, linestyle="--", zorder=1)
        axes.set_xlabel(
            "confidence in the top class" if _of_classes(rows) else "level of the central interval"
        )
        axes.set_ylabel("accuracy" if _of_classes(rows) else "share of targets inside")
        axes.set(xlim=(0, 1.02), ylim=(0, 1.02), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1], box_aspect=1)
    caption = (
        f"On up to {ENOUGH_ROWS['regression']} test rows, or {ENOUGH_ROWS['classification']:,} for classes, of the "
        "first shared splits. A calibrated method follows the diagonal, and an overconfident one lies below it. "
        f"A bin of confidence needs {FEWEST_ROWS} rows."
    )
    return Plot(figure, "Reliability", caption)


def _count(rows: Rows) -> int:
    return max(own.shape[1] for own in rows.values())


def _of_classes(rows: Rows) -> bool:
    return any(len(own) > 2 for own in rows.values())


def rejection_plot(found: Mapping[str, Rows], style: Mapping[str, Look]) -> Plot | None:
    def curves(rows: Rows) -> dict[str, Curve]:
        return {m: (REJECTED, formulas.errors_after_rejecting(own[2], own[1])) for m, own in rows.items()}

    if not (panels := {title: curves(rows) for title, rows in found.items() if _of_classes(rows)}):
        return None
    figure = curve_figure(panels, style)
    for axes in figure.axes:
        axes.set(xlabel="rows rejected", ylabel="error on the rest ↓", ylim=0)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
    caption = (
        "The error on the test rows that are left after rejecting those whose predictions have the highest entropy. "
        "The rows are those of the reliability diagram. Rejecting at random would leave the error as it is."
    )
    return Plot(figure, "Error against the share of rows rejected", caption)
