"""The page of one fitted model: how it does on held-out rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import binom
from sklearn.metrics import roc_auc_score

from analysis.formulas import FEWEST_ROWS
from analysis.metrics import METRICS
from analysis.report.figures import GREY, PALETTE, Plot, blank_figure, styled
from analysis.report.formatting import GAP, counted, shortened
from analysis.report.page import LEAD, Page, PageSection, single_page
from analysis.report.tables import NO_VALUE, ReportTable, Text

COVERED = (0.5, 0.8, 0.9, 0.95)
_FEWEST_IN_A_GROUP, _MOST_GROUPS, _MOST_COLUMNS, _MOST_CLASSES, _MOST_POINTS = 10, 12, 20, 20, 600
_CHANCE = 0.001  # under which a shortfall in coverage is marked


@dataclass(frozen=True, eq=False, kw_only=True)
class Appraisal:
    classes: Sequence[str]
    scores: pd.DataFrame
    """By metric, for the model, a rival and a constant, in that order."""
    rival_rows: int
    """How many rows the rival learnt from."""
    rows: pd.DataFrame
    """``actual`` and ``predicted``, and for a number the widest interval's ``lower`` and ``upper``."""
    means: np.ndarray
    """For classes these are the probabilities."""
    covered: np.ndarray
    sizes: np.ndarray
    """These two are ``COVERED`` x rows. A size is an interval's width, or the number of classes in a set."""
    drifts: Mapping[str, pd.Categorical]
    """Divisions of the rows that have an order, such as by time."""
    groups: Mapping[str, np.ndarray]
    importances: pd.Series

    @property
    def error_name(self) -> str:
        return "Error" if self.classes else "RMSE"

    def error(self, own: np.ndarray) -> float:
        """Give the share of wrong classes among these rows, or their RMSE."""
        misses = (self.rows["actual"] - self.rows["predicted"]).to_numpy()[own]
        return float(np.mean(misses != 0) if self.classes else np.sqrt(np.mean(misses**2)))

    @property
    def main(self) -> pd.Series:
        """The score by which the three are compared. Lower is better."""
        return self.scores["brier" if self.classes else "crps"]

    def verdict(self) -> str:
        (ours, rival, constant), name = self.main, METRICS[str(self.main.name)].short
        return (
            f"On {counted(len(self.rows), 'held-out row')}, the model's {name} is {ours:.4g}, against {rival:.4g} for "
            f"{self.scores.index[1].lower()} and {constant:.4g} for a constant. Lower is better."
        )

    def cautions(self) -> list[str]:
        ours, rival, constant = self.main
        if ours > 0.98 * constant:
            return ["The model does no better than a constant. The columns may say little about the target."]
        worse = f"The model does clearly worse than {self.scores.index[1].lower()}."
        return [worse] if ours - rival > 0.1 * constant else []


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
            PageSection(
                "Coverage", plots={"drifts": _drifts(appraisal)}, tables={"coverage": _coverage(appraisal)}
            ),
            PageSection("Classes", tables={"classes": _classes(appraisal)}),
            PageSection("Columns", plots={"columns": _columns(appraisal)}),
            PageSection("The data", remarks=tuple(remarks)),
        ]
        verdicts = [appraisal.verdict()]
        return single_page(Page(title, ["a depthbench model"], sections, settings, (), cautions, verdicts))


def _scores(appraisal: Appraisal) -> ReportTable:
    scores = appraisal.scores.dropna(axis=1, how="all")
    rows = [[name, *(GAP if np.isnan(v) else f"{v:.4g}" for v in row)] for name, *row in scores.itertuples()]
    caption = (
        f"The second line is scikit-learn's, untuned, and learnt from {counted(appraisal.rival_rows, 'row')}. "
        + (
            ""
            if appraisal.classes
            else "Its distribution is its prediction plus its errors on validation rows. "
        )
        + "The constant gives every row the training targets' distribution."
    )
    header = ["", *(METRICS[name].label for name in scores)]
    return ReportTable("Held-out scores", caption, header, rows, scores)


def _header(appraisal: Appraisal) -> list[str]:
    size = "95% size" if appraisal.classes else "95% width"
    return ["Rows", appraisal.error_name, *(f"{level:.0%}" for level in COVERED), size]


def _entries(appraisal: Appraisal, own: np.ndarray) -> list[str | Text]:
    """Give what stands under `_header` for these rows."""
    if not own.any():
        return ["0", *[NO_VALUE] * (len(COVERED) + 2)]
    shares, levels = appraisal.covered[:, own].mean(axis=1), np.array(COVERED)
    short = binom.cdf(appraisal.covered[:, own].sum(axis=1), own.sum(), levels) < _CHANCE
    entries = [Text(f"{share:.0%}", "worse" if short[i] else "") for i, share in enumerate(shares)]
    return [
        f"{own.sum():,}",
        f"{appraisal.error(own):.3g}",
        *entries,
        f"{appraisal.sizes[-1, own].mean():.3g}",
    ]


def _coverage(appraisal: Appraisal) -> ReportTable:
    parts = [("All rows", "", np.ones(len(appraisal.rows), bool))]
    for by, steps in appraisal.drifts.items():
        parts += [(by, label, steps == label) for label in steps.categories]
    for by, labels in appraisal.groups.items():
        counts = pd.Series(labels).value_counts()[:_MOST_GROUPS]
        parts += [
            (by, str(label), labels == label) for label in sorted(counts.index[counts >= _FEWEST_IN_A_GROUP])
        ]
    rows = [[by, label, *_entries(appraisal, own)] for by, label, own in parts]
    caption = (
        f"The share of held-out targets inside the {'set' if appraisal.classes else 'central interval'} of each level. "
        f"Bold falls further short than chance explains. A category is shown if it has {_FEWEST_IN_A_GROUP} rows."
    )
    header = ["By", "Group", *_header(appraisal)]
    return ReportTable("Coverage at each level", caption, header, rows, pd.DataFrame(), text_columns=2)


def _classes(appraisal: Appraisal) -> ReportTable:
    rows = []
    for code, label in enumerate(appraisal.classes):
        own = appraisal.rows["actual"].to_numpy() == code
        auroc = f"{roc_auc_score(own, appraisal.means[:, code]):.3f}" if np.ptp(own.astype(int)) else NO_VALUE
        rows.append([label, *_entries(appraisal, own), auroc])
    caption = (
        "Of each class's held-out rows, the share that is given another label, and the share whose set holds "
        "the class. AUROC is for that class against the rest."
    )
    return ReportTable("Every class", caption, ["Class", *_header(appraisal), "AUROC"], rows, pd.DataFrame())


def _drifts(appraisal: Appraisal) -> Plot:
    figure = blank_figure(3.0, width=0.8 + 3 * len(appraisal.drifts))
    grid = figure.subplots(2, len(appraisal.drifts), sharex="col", sharey="row", squeeze=False)
    for (by, steps), (upper, lower) in zip(appraisal.drifts.items(), grid.T, strict=True):
        sizes = steps.value_counts()
        parts = {label: steps == label for label in sizes.index[sizes >= min(FEWEST_ROWS, sizes.max())]}
        places, counts = range(len(parts)), np.array([own.sum() for own in parts.values()])
        upper.plot(places, list(map(appraisal.error, parts.values())), "o-", color=PALETTE[1], clip_on=False)
        low, high = binom.interval(0.95, counts, COVERED[-1]) / counts
        lower.vlines(places, low, high, color=GREY, lw=6, alpha=0.25)
        lower.plot(
            places, [appraisal.covered[-1, own].mean() for own in parts.values()], "o-", color=PALETTE[1]
        )
        lower.axhline(COVERED[-1], color=GREY, lw=0.6, ls="--")
        names = [
            f"{label.replace('from ', '').replace('T', chr(10))}\n({own.sum():,})"
            for label, own in parts.items()
        ]
        lower.set_xticks(places, names, size=5.5)
        lower.set(xlabel=f"{by.lower()} (rows)", xlim=(-0.5, len(parts) - 0.5))
    grid[0, 0].set(ylabel=appraisal.error_name, ylim=(0, 1.1 * grid[0, 0].get_ylim()[1]))
    grid[1, 0].set_ylabel("95% coverage")
    grid[1, 0].locator_params(axis="y", steps=[1, 2, 5, 10])
    grid[1, 0].yaxis.set_major_formatter("{x:.0%}")
    caption = (
        "Novelty is a row's distance from the training rows. The grey bars show how far chance alone moves the "
        "coverage of so many rows."
    )
    return Plot(figure, f"Errors and coverage against {' and '.join(appraisal.drifts).lower()}", caption)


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
    count = len(appraisal.classes)
    counts = np.zeros((count, count), int)
    np.add.at(counts, (appraisal.rows["actual"], appraisal.rows["predicted"]), 1)
    figure = blank_figure(3.4, width=3.8)
    axes = figure.add_subplot(xlabel="predicted", ylabel="actual")
    is_labelled = count <= _MOST_CLASSES
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1.8 if is_labelled else 1)
    ticks = range(0, count, math.ceil(count / _MOST_CLASSES))
    names = [shortened(appraisal.classes[code], 14) for code in ticks]
    axes.set_xticks(ticks, names, rotation=45, ha="right")
    axes.set_yticks(ticks, names)
    for actual, predicted in np.argwhere(counts) if is_labelled else ():
        axes.text(predicted, actual, str(counts[actual, predicted]), ha="center", va="center", size=6)
    caption = "Held-out rows. The shade is their share of the actual class."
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
