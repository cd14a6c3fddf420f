"""The page of one fitted model: how it does on held-out rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from analysis.metrics import METRICS
from analysis.report.figures.style import GREY, PALETTE, Plot, shortened, styled
from analysis.report.formatting import GAP, counted
from analysis.report.page import LEAD, Page, Section, single_page
from analysis.report.tables.table import Entry, Table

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
        return ["The model does clearly worse than boosted trees."] * bool(ours - trees > 0.1 * constant)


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
            Section(LEAD, plots={"predictions": picture}),
            Section("Scores", tables={"scores": _scores(appraisal)}),
            Section("Coverage", tables={"coverage": _coverage(appraisal)}),
            Section("Columns", plots={"columns": _columns(appraisal)}),
            Section("The data", remarks=tuple(remarks)),
        ]
        return single_page(
            Page(title, ["a depthbench model"], sections, settings, (), cautions, [appraisal.verdict()])
        )


def _scores(appraisal: Appraisal) -> Table:
    scores = appraisal.scores.dropna(axis=1, how="all")
    rows = [
        [Entry(str(name)), *(Entry(GAP if np.isnan(v) else f"{v:.4g}") for v in row)]
        for name, row in scores.iterrows()
    ]
    caption = "The trees are scikit-learn's, untuned. The constant gives every row the training targets' distribution."
    if not appraisal.classes:
        caption += " The trees' distribution is their prediction plus their errors on validation rows."
    return Table("Held-out scores", caption, ["", *(METRICS[name].label for name in scores)], rows, scores)


def _coverage(appraisal: Appraisal) -> Table:
    def row(by: str, label: str, own: np.ndarray) -> list[Entry]:
        shares, levels = appraisal.covered[:, own].mean(axis=1), np.array(COVERED)
        short = shares < levels - 3 * np.sqrt(levels * (1 - levels) / own.sum())
        entries = (
            Entry(f"{share:.0%}", "worse" if low else "") for share, low in zip(shares, short, strict=True)
        )
        return [Entry(by), Entry(label), Entry(f"{own.sum():,}"), *entries]

    size = "Mean size" if appraisal.classes else "Mean width"
    rows = [row("All rows", "", np.ones(len(appraisal.rows), bool))]
    rows.append(list(map(Entry, (size, "", "", *(f"{each:.3g}" for each in appraisal.sizes)))))
    for by, labels in appraisal.groups.items():
        counts = pd.Series(labels).value_counts()[:_MOST_GROUPS]
        rows += [
            row(by, str(label), labels == label)
            for label in sorted(counts.index[counts >= _FEWEST_IN_A_GROUP])
        ]
    caption = (
        f"The share of held-out targets inside the {'set' if appraisal.classes else 'central interval'} of each level. "
        f"Coverage is promised over all rows, and not within a group. Groups of {_FEWEST_IN_A_GROUP} rows or more are "
        "shown, and bold is more than three standard errors short."
    )
    header = ["By", "Group", "Rows", *(f"{level:.0%}" for level in COVERED)]
    return Table("Coverage at each level", caption, header, rows, pd.DataFrame(), text_columns=2)


def _against_actual(appraisal: Appraisal) -> Plot:
    rows = appraisal.rows[:: -(-len(appraisal.rows) // _MOST_POINTS)]
    figure = Figure(figsize=(3.8, 3.2), layout="constrained")
    axes = figure.add_subplot(xlabel="predicted", ylabel="actual")
    axes.vlines(rows["predicted"], rows["lower"], rows["upper"], color=PALETTE[2], lw=0.6, alpha=0.4)
    axes.plot(rows["predicted"], rows["actual"], ".", color="black", ms=2)
    axes.axline((middle := rows["predicted"].median(), middle), slope=1, color=GREY, lw=0.6, ls="--")
    return Plot(
        figure, "Predictions against actual values", "Dots are held-out rows, and bars their 95% intervals."
    )


def _confusion(appraisal: Appraisal) -> Plot:
    shown = sorted(appraisal.rows["actual"].value_counts().index[:_MOST_CLASSES])
    counts = pd.crosstab(appraisal.rows["actual"], appraisal.rows["predicted"]).reindex(
        shown, columns=shown, fill_value=0
    )
    figure = Figure(figsize=(3.8, 3.4), layout="constrained")
    axes, names = (
        figure.add_subplot(xlabel="predicted", ylabel="actual"),
        [shortened(appraisal.classes[c], 14) for c in shown],
    )
    axes.imshow(counts, cmap="Blues", vmin=0, vmax=1.8 * counts.to_numpy().max() + 1)
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
    axes.set_yticks(range(len(names)), names)
    for (actual, predicted), count in np.ndenumerate(counts.to_numpy()):
        axes.text(predicted, actual, str(count or ""), ha="center", va="center", size=6)
    return Plot(
        figure, "Predicted against actual classes", "Counts of held-out rows, for the commonest classes."
    )


def _columns(appraisal: Appraisal) -> Plot:
    shown = appraisal.importances.nlargest(_MOST_COLUMNS)[::-1]
    figure = Figure(figsize=(4.4, 0.6 + 0.15 * len(shown)), layout="constrained")
    axes = figure.add_subplot(
        xlabel=f"rise in the {'root of the Brier score' if appraisal.classes else 'RMSE'}"
    )
    axes.barh(range(len(shown)), shown, color=PALETTE[1])
    axes.set_yticks(range(len(shown)), [shortened(str(name), 28) for name in shown.index])
    caption = (
        "How much worse the held-out predictions get when one column's values are shuffled. Columns that say the same "
        "thing share their credit, and none of this shows a cause."
    )
    return Plot(figure, "Which columns matter", caption)
