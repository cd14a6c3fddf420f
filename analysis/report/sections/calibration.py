"""Coverage, reliability diagrams, and a classifier's error when it may decline the rows that it is least sure of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from analysis import formulas
from analysis.distributions.predictive import OfClasses, OfNumbers, Predictive
from analysis.formulas import FEWEST_ROWS, REJECTED
from analysis.report.dots import dot_figure
from analysis.report.figures import GREY, Plot, add_legend, looks, panel_grid
from analysis.report.formatting import counted, shortened
from analysis.report.page import PageSection
from analysis.report.sections.scores import RANGES, range_panels
from analysis.report.tables import ReportTable
from analysis.results import Results
from analysis.statistics.failures import shared

ENOUGH_ROWS = 500
"""For a panel's curve, whose standard error is then at most 0.022. No further split is read."""
LEVELS = np.linspace(0, 1, 21)
_REJECTION = "Error against the share of rows rejected"
_REJECTION_CAPTION = (
    "The error on the test rows that are left after rejecting those whose predictions have the highest entropy. "
    "The rows are those of the reliability diagram. Rejecting at random would leave the error as it is."
)
_TABULATED = [0, 2, 5, 10]

Curve = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Reliability:
    """One panel's curves (claimed, observed) by method, pooled over the first ``splits`` that they share."""

    curves: dict[str, Curve]
    splits: int
    errors: dict[str, np.ndarray]
    """For classes, at each of the ``REJECTED`` shares."""


def section(results: Results) -> PageSection:
    found = {title: reliability_of(results, names) for title, names in results.groups().items()}
    found = {title: one for title, one in found.items() if one.curves}
    drawn = {method for one in found.values() for method in one.curves}
    missing = ", ".join(results.titles_of(set(results.scored_methods) - drawn).values())
    remark = f"No reliability diagram for {missing}, where no predictions are stored for a shared split."
    plots = {
        "coverage": coverage_plot(results),
        "reliability": reliability_plot(results, found) if found else None,
        "rejection": rejection_plot(results, found),
    }
    tables = {"rejection": rejection_table(results, found)}
    return PageSection("Calibration", plots, folded=tables, remarks=(remark,) if missing else ())


def coverage_plot(results: Results) -> Plot | None:
    """Show how often the 95% intervals hold."""
    cells = results.scores.assign(percent=100 * results.scores["coverage95"])
    panels = [
        replace(one, target=95) for one in range_panels(cells, "percent", "% covered", results.groups())
    ]
    if not panels:
        return None
    figure = dot_figure([panels], looks(results, (method for panel in panels for method in panel.dots)))
    caption = "The share of test targets inside the central 95% interval. Left of the line, a method is overconfident."
    return Plot(figure, "Coverage", f"{caption} {RANGES}")


def reliability_of(results: Results, datasets: Sequence[str]) -> Reliability:
    """Pool the data sets' test rows, with a like number from each. Only a number or two is kept of each row."""
    cells = results.scores[results.scores["dataset"].isin(datasets)].assign(scored=1.0)
    pooled: dict[str, list[np.ndarray]] = {}
    rows, splits = dict.fromkeys(datasets, 0), 0
    for (dataset, split), own in cells.loc[shared(cells, "scored").index].groupby(["dataset", "split"]):
        if rows[dataset] * len(datasets) >= ENOUGH_ROWS:
            continue
        resolution = own["resolution"].fillna(0).max()  # older runs have none
        stored = {method: results.predictions(dataset, method, split) for method in own["method"]}
        for method, seeds in stored.items():
            pooled.setdefault(method, []).extend(_per_row(*each, resolution) for each in seeds)
        rows[dataset] += max((len(seeds[0][1]) for seeds in stored.values() if seeds), default=0)
        splits += 1
    joined = {method: np.hstack(pooled[method]) for method in results.titles if pooled.get(method)}
    of_classes = {method: own for method, own in joined.items() if len(own) > 2}
    errors = {method: formulas.errors_after_rejecting(own[2], own[1]) for method, own in of_classes.items()}
    return Reliability({method: _curve(own) for method, own in joined.items()}, splits, errors)


def _per_row(predictive: Predictive, targets: np.ndarray, resolution: float) -> np.ndarray:
    if predictive.task == "regression":
        return np.stack(cast(OfNumbers, predictive).cell_levels(targets, resolution))
    return np.stack([*formulas.top_label(predictive, targets), cast(OfClasses, predictive).entropy])


def reliability_plot(results: Results, found: Mapping[str, Reliability]) -> Plot:
    style = looks(results, (method for one in found.values() for method in one.curves))
    figure, panels, _ = panel_grid(len(found), height=2.0)
    for axes, (title, one) in zip(panels, found.items(), strict=True):
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.6, linestyle="--")
        for place, (method, curve) in enumerate(one.curves.items()):
            every = None if one.errors else (1 + place % 5, 5)  # staggered, or marks would hide each other
            style[method].plot(axes, *curve, ms=2.8, lw=0.8, markevery=every)
        axes.set_title(f"{shortened(title, 24)}, {counted(one.splits, 'split')}", y=1)
        axes.set_xlabel("confidence in the top class" if one.errors else "level of the central interval")
        axes.set_ylabel("accuracy" if one.errors else "share of targets inside")
        axes.set(xlim=(0, 1.02), ylim=(0, 1.02), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
        axes.grid()
    add_legend(figure, style.values())
    caption = (
        f"The test rows of the first shared splits, until there are {ENOUGH_ROWS:,}. A calibrated method follows the "
        f"diagonal, and an overconfident one lies below it. A bin of confidence needs {FEWEST_ROWS} rows."
    )
    return Plot(figure, "Reliability", caption)


def _curve(rows: np.ndarray) -> Curve:
    """From the cells' levels (2, n), or from confidences, correctness and entropies (3, n)."""
    if len(rows) == 2:
        return LEVELS, formulas.coverage(rows, LEVELS)
    counts, confidence, accuracy = formulas.confidence_bins(*rows[:2])
    return confidence[counts >= FEWEST_ROWS], accuracy[counts >= FEWEST_ROWS]


def rejection_plot(results: Results, found: Mapping[str, Reliability]) -> Plot | None:
    if not (errors := {dataset: one.errors for dataset, one in found.items() if one.errors}):
        return None
    style = looks(results, (method for curves in errors.values() for method in curves))
    figure, panels, _ = panel_grid(len(errors), height=2.0)
    for axes, (dataset, curves) in zip(panels, errors.items(), strict=True):
        for place, (method, curve) in enumerate(curves.items()):
            style[method].plot(axes, REJECTED, curve, ms=2.8, lw=0.8, markevery=(place % 5, 5))
        axes.set(title=shortened(dataset, 30), xlabel="rows rejected", ylabel="error on the rest ↓", ylim=0)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
        axes.grid()
    add_legend(figure, style.values())
    return Plot(figure, _REJECTION, _REJECTION_CAPTION)


def rejection_table(results: Results, found: Mapping[str, Reliability]) -> ReportTable:
    rows, records = [], []
    for dataset, one in found.items():
        for method, curve in one.errors.items():
            rows.append([dataset, results.titles[method], *(f"{error:.2%}" for error in curve[_TABULATED])])
            records += [(dataset, method, *pair) for pair in zip(REJECTED, curve, strict=True)]
    data = pd.DataFrame(records, columns=["dataset", "method", "rejected", "error"])
    header = ["Data set", "Method", *(f"{share:.0%} rejected" for share in REJECTED[_TABULATED])]
    return ReportTable(_REJECTION, _REJECTION_CAPTION, header, rows, data, text_columns=2)
