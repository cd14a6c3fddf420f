"""The page of one fitted model: how it does on held-out rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis.metrics import METRICS
from analysis.report.figures import GREY, PALETTE, Plot, blank_figure, styled
from analysis.report.formatting import GAP, counted, shortened
from analysis.report.page import LEAD, Page, PageSection, single_page
from analysis.report.tables import ReportTable, Text

COVERED = (0.5, 0.8, 0.9, 0.95)
_FEWEST_IN_A_GROUP, _MOST_GROUPS, _MOST_COLUMNS, _MOST_CLASSES, _MOST_POINTS = 10, 12, 20, 20, 600


@dataclass(frozen=True, eq=False)
class Appraisal:
    classes: Sequence[str]
    scores: pd.DataFrame
    """By metric, for the model, boosted trees and a constant, in that order."""
    rows: pd.DataFrame
    """``actual`` and ``predicted``, and for a number the widest interval's ``lower`` and ``upper``."""
    covered: np.ndarray
    """``COVERED`` x rows."""
    sizes: np.ndarray
    """The mean width of the intervals, or size of the sets, at those levels."""
    groups: Mapping[str, np.ndarray]
    importances: pd.Series

    @property
    def main(self) -> pd.Series:
        """The score by which the three are compared. Lower is better."""
        return self.scores["brier" if self.classes else "crps"]

    def verdict(self) -> str:
        (ours, trees, constant), name = self.main, METRICS[str(self.main.name)].short
        return (
            f"On {counted(len(self.rows), 'held-out row')}, the model's {name} is {ours:.4g}, against {trees:.4g} for "
            f"boosted trees and {constant:.4g} for a constant. Lower is better."
        )

    def cautions(self) -> list[str]:
        ours, trees, constant = self.main
        if ours > 0.98 * constant:
            return ["The model does no better than a constant. The columns may say little about the target."]
        return ["The model does clearly worse than boosted trees."] if ours - trees > 0.1 * constant else []


def model_page(
    appraisal: Appraisal,
    title: str,
    remarks: Sequence[str],
    cautions: Sequence[str],
    settings: Mapping[str, str],
) -> str:
    with styled():
        picture = _confusion(appraisal) if appraisal.classes else _against_actual(appraisal)
        sections = [
            PageSection(LEAD, plots={"predictions": picture}),
            PageSection("Scores", tables={"scores": _scores(appraisal)}),
            PageSection("Coverage", tables={"coverage": _coverage(appraisal)}),
            PageSection("Columns", plots={"columns": _columns(appraisal)}),
            PageSection("The data", remarks=tuple(remarks)),
        ]
        verdicts = [appraisal.verdict()]
        return single_page(Page(title, ["a depthbench model"], sections, settings, (), cautions, verdicts))


def _scores(appraisal: Appraisal) -> ReportTable:
    scores = appraisal.scores.dropna(axis=1, how="all")
    rows = [[name, *(GAP if np.isnan(v) else f"{v:.4g}" for v in row)] for name, *row in scores.itertuples()]
    caption = "The trees are scikit-learn's, untuned. The constant gives every row the training targets' distribution."
    if not appraisal.classes:
        caption += " The trees' distribution is their prediction plus their errors on validation rows."
    header = ["", *(METRICS[name].label for name in scores)]
    return ReportTable("Held-out scores", caption, header, rows, scores)


def _coverage(appraisal: Appraisal) -> ReportTable:
    def row(by: str, label: str, own: np.ndarray) -> list[str | Text]:
        shares, levels = appraisal.covered[:, own].mean(axis=1), np.array(COVERED)
        short = shares < levels - 3 * np.sqrt(levels * (1 - levels) / own.sum())
        entries = [Text(f"{share:.0%}", "worse" if short[i] else "") for i, share in enumerate(shares)]
        return [by, label, f"{own.sum():,}", *entries]

    size = "Mean size" if appraisal.classes else "Mean width"
    rows = [row("All rows", "", np.ones(len(appraisal.rows), bool))]
    rows.append([size, "", "", *(f"{each:.3g}" for each in appraisal.sizes)])
    for by, labels in appraisal.groups.items():
        counts = pd.Series(labels).value_counts()[:_MOST_GROUPS]
        large = sorted(counts.index[counts >= _FEWEST_IN_A_GROUP])
        rows += [row(by, str(label), labels == label) for label in large]
    caption = (
        f"The share of held-out targets inside the {'set' if appraisal.classes else 'central interval'} of each level. "
        f"Coverage is promised over all rows, and not within a group. Groups of {_FEWEST_IN_A_GROUP} rows or more are "
        "shown, and bold is more than three standard errors short."
    )
    header = ["By", "Group", "Rows", *(f"{level:.0%}" for level in COVERED)]
    return ReportTable("Coverage at each level", caption, header, rows, pd.DataFrame(), text_columns=2)


def _against_actual(appraisal: Appraisal) -> Plot:
    rows = appraisal.rows[:: math.ceil(len(appraisal.rows) / _MOST_POINTS)]
    figure = blank_figure(3.2, width=3.8)
    axes = figure.add_subplot(xlabel="predicted", ylabel="actual")
    axes.vlines(rows["predicted"], rows["lower"], rows["upper"], color=PALETTE[2], lw=0.6, alpha=0.4)
    axes.plot(rows["predicted"], rows["actual"], ".", color="black", ms=2)
    middle = rows["predicted"].median()
    axes.axline((middle, middle), slope=1, color=GREY, lw=0.6, ls="--")
    caption = "Dots are held-out rows, and bars their 95% intervals."
    return Plot(figure, "Predictions against actual values", caption)


def _confusion(appraisal: Appraisal) -> Plot:
    shown = sorted(appraisal.rows["actual"].value_counts().index[:_MOST_CLASSES])
    counts = pd.crosstab(appraisal.rows["actual"], appraisal.rows["predicted"])
    counts = counts.reindex(shown, columns=shown, fill_value=0)
    figure = blank_figure(3.4, width=3.8)
    axes = figure.add_subplot(xlabel="predicted", ylabel="actual")
    names = [shortened(appraisal.classes[c], 14) for c in shown]
    axes.imshow(counts, cmap="Blues", vmin=0, vmax=1.8 * counts.to_numpy().max() + 1)
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
    axes.set_yticks(range(len(names)), names)
    for (actual, predicted), count in np.ndenumerate(counts.to_numpy()):
        axes.text(predicted, actual, str(count or ""), ha="center", va="center", size=6)
    caption = "Counts of held-out rows, for the commonest classes."
    return Plot(figure, "Predicted against actual classes", caption)


def _columns(appraisal: Appraisal) -> Plot:
    shown = appraisal.importances.nlargest(_MOST_COLUMNS)[::-1]
    figure = blank_figure(0.6 + 0.15 * len(shown), width=4.4)
    score = "root of the Brier score" if appraisal.classes else "RMSE"
    axes = figure.add_subplot(xlabel=f"rise in the {score}")
    axes.barh(range(len(shown)), shown, color=PALETTE[1])
    axes.set_yticks(range(len(shown)), [shortened(str(name), 28) for name in shown.index])
    caption = (
        "How much worse the held-out predictions get when one column's values are shuffled. Columns that say the same "
        "thing share their credit, and none of this shows a cause."
    )
    return Plot(figure, "Which columns matter", caption)
