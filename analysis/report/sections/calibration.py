"""Coverage, reliability diagrams, and a classifier's error when it may decline the rows that it is least sure of."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from analysis import formulas
from analysis.distributions.predictive import OfClasses, OfNumbers, Predictive
from analysis.formulas import FEWEST_ROWS, REJECTED
from analysis.report.dots import Dot, Panel, dot_figure
from analysis.report.figures import GREY, Plot, add_legend, looks, panel_grid
from analysis.report.formatting import counted, shortened
from analysis.report.page import PageSection
from analysis.report.tables import ReportTable
from analysis.results import Results
from analysis.statistics.failures import by_split
from analysis.statistics.standings import Standings

LEVELS = np.linspace(0, 1, 21)
_REJECTION = "Error against the share of rows rejected"
_REJECTION_CAPTION = (
    "The error on the test rows that are left after rejecting those whose predictions have the highest entropy. "
    "The shared splits are pooled. Rejecting at random would leave the error as it is."
)
_RELIABILITY_CAPTIONS = {
    "regression": "Regression: how often the mixture's central interval of each level holds the target.",
    "classification": f"Classification: accuracy in each tenth of confidence that has {FEWEST_ROWS} rows or more.",
}
_TABULATED = [0, 2, 5, 10]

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


def section(results: Results, regression: Standings) -> PageSection:
    found = {info.name: reliability_of(results, info.name) for info in results.started()}
    lacking = results.titles_of(method for one in found.values() if one.curves for method in one.missing)
    missing = [*(name for name, one in found.items() if one.missing and not one.curves), *lacking.values()]
    remark = f"No reliability diagram for {', '.join(missing)}, where no predictions are stored for a shared split."
    plots = {
        "coverage": coverage_plot(results, regression),
        "reliability": reliability_plot(results, found),
        "rejection": rejection_plot(results, found),
    }
    tables = {"rejection": rejection_table(results, found)}
    return PageSection("Calibration", plots, tables, remarks=(remark,) if missing else ())


def coverage_plot(results: Results, standings: Standings) -> Plot | None:
    """How often the 95% intervals hold, with the range over splits."""
    panels = []
    for info in standings.datasets:
        values = 100 * results.by_split(info.name, "coverage95")
        dots = {str(method): Dot(own.mean(), own.min(), own.max()) for method, own in values.items()}
        if dots:
            panels.append(Panel(shortened(info.name), "% covered", dots, 0, target=95))
    if not panels:
        return None
    figure = dot_figure([panels], looks(results, standings.methods))
    caption = "The share of test targets inside the central 95% interval. Left of the line, a method is overconfident."
    return Plot(figure, "Coverage", caption, "Mean and range over splits.")


def reliability_of(results: Results, dataset: str) -> Reliability:
    """Reads each prediction once, and keeps only a number or two per row."""
    cells = by_split(results.scores.assign(scored=1.0), dataset, "scored").dropna(axis="index")
    scored = [method for method in results.titles if method in cells]
    stored: dict[str, dict[int, np.ndarray]] = {}
    own = results.scores[results.scores["dataset"] == dataset]
    resolutions = own.groupby("split")["resolution"].max().fillna(0)  # older runs have none
    for method in scored:
        for split in cells.index:
            predictions = results.predictions(dataset, method, int(split))
            if rows := [_per_row(*each, resolutions[split]) for each in predictions]:
                stored.setdefault(method, {})[split] = np.hstack(rows)
    shared = [split for split in cells.index if all(split in found for found in stored.values())]
    pooled = {method: np.hstack([found[s] for s in shared]) for method, found in stored.items() if shared}
    curves = {method: _curve(rows) for method, rows in pooled.items()}
    of_classes = {method: rows for method, rows in pooled.items() if len(rows) > 2}
    errors = {m: formulas.errors_after_rejecting(rows[2], rows[1]) for m, rows in of_classes.items()}
    return Reliability(curves, len(shared), [method for method in scored if method not in pooled], errors)


def _per_row(predictive: Predictive, targets: np.ndarray, resolution: float) -> np.ndarray:
    if predictive.task == "regression":
        return np.stack(cast(OfNumbers, predictive).cell_levels(targets, resolution))
    return np.stack([*formulas.top_label(predictive, targets), cast(OfClasses, predictive).entropy])


def reliability_plot(results: Results, found: dict[str, Reliability]) -> Plot | None:
    """A panel per data set that has any curve."""
    datasets = [info for info in results.started() if found[info.name].curves]
    if not datasets:
        return None
    style = looks(results, (method for one in found.values() for method in one.curves))
    figure, panels, _ = panel_grid(len(datasets), height=2.0)
    for axes, info in zip(panels, datasets, strict=True):
        regression = info.task == "regression"
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.6, linestyle="--")
        for place, (method, curve) in enumerate(found[info.name].curves.items()):
            every = (1 + place % 5, 5) if regression else None  # staggered, or marks would hide each other
            style[method].plot(axes, *curve, ms=2.8, lw=0.8, markevery=every)
        axes.set_title(f"{shortened(info.name, 24)} ({counted(found[info.name].splits, 'split')})", y=1)
        axes.set_xlabel("level of the central interval" if regression else "confidence in the top class")
        axes.set_ylabel("share of targets inside" if regression else "accuracy")
        axes.set(xlim=(0, 1.02), ylim=(0, 1.02), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
        axes.grid()
    add_legend(figure, style.values())
    tasks = {info.task for info in datasets}
    caption = "Test rows of the shared splits, pooled. A calibrated method follows the diagonal."
    caption += "".join(f" {text}" for task, text in _RELIABILITY_CAPTIONS.items() if task in tasks)
    return Plot(figure, "Reliability", caption, "Below the diagonal: overconfident.")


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
        axes.set(title=shortened(dataset, 24), xlabel="rows rejected", ylabel="error on the rest ↓", ylim=0)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
        axes.grid()
    add_legend(figure, style.values())
    return Plot(figure, _REJECTION, _REJECTION_CAPTION, "By predictive entropy.")


def rejection_table(results: Results, found: Mapping[str, Reliability]) -> ReportTable:
    rows, records = [], []
    for dataset, one in found.items():
        for method, curve in one.errors.items():
            rows.append([dataset, results.titles[method], *(f"{error:.2%}" for error in curve[_TABULATED])])
            records += [(dataset, method, *pair) for pair in zip(REJECTED, curve, strict=True)]
    data = pd.DataFrame(records, columns=["dataset", "method", "rejected", "error"])
    header = ["Data set", "Method", *(f"{share:.0%} rejected" for share in REJECTED[_TABULATED])]
    return ReportTable(_REJECTION, _REJECTION_CAPTION, header, rows, data, text_columns=2)
