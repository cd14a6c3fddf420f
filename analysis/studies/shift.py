"""The paper's figure 5 with reliability diagrams and tables, and how well doubt picks out another data set's images."""

import math
from collections.abc import Sequence

import numpy as np

from analysis.formulas import BINS, FEWEST_ROWS
from analysis.metrics import METRICS
from analysis.report.dots import Dot, Panel, dot_figure
from analysis.report.figures import GREY, Plot, add_legend, blank_figure
from analysis.report.tables import ReportTable, Text
from analysis.results import StudyResults
from analysis.studies.panels import RANGE, letter, line_grid, method_looks, titled

_DOUBTS = {"auroc_entropy": "entropy", "auroc_mutual_information": "mutual information"}
_SHOWN = tuple(METRICS[name] for name in ("ll", "ece", "error", "brier"))
_KEYS = ("dataset", "title", "shift", "level", "method", "seed")  # older studies have no seed
_ANGLES, _SEVERITIES = (0, 45, 90, 180), (0, 1, 3, 5)


def calibration(study: StudyResults, metrics: Sequence[str] = ("ll", "ece")) -> Plot:
    scores = titled(study.read("scores")).drop(columns="change")
    scores = scores.groupby([key for key in _KEYS if key in scores], sort=False, as_index=False).mean()
    measures = {name: METRICS[name].label for name in metrics}
    figure, grid = line_grid(scores, "level", "", measures, method_looks(study))
    shifts = scores.drop_duplicates("title")["shift"]
    for column, shift, part in zip(grid.T, shifts, "abcd", strict=False):
        letter(column[0], part)
        for axes in column:
            axes.set_xlabel("rotation, in degrees" if shift == "rotation" else f"severity of {shift}")
    caption = f"All methods see the same images. A severity's score is the mean over the corruptions. {RANGE}"
    return Plot(figure, " and ".join(METRICS[name].short for name in metrics) + " under shift", caption)


def error(study: StudyResults) -> Plot:
    return calibration(study, ("error", "brier"))


def reliability(study: StudyResults) -> Plot:
    bins, looks = titled(study.read("reliability")), method_looks(study)
    sums = bins.assign(**{name: bins[name] * bins["images"] for name in ("confidence", "accuracy")})
    sums["tenth"] = np.minimum(bins["confidence"] * BINS // 1, BINS - 1)
    keys = ["title", "shift", "level", "method", "tenth"]
    sums = sums.groupby(keys, sort=False, as_index=False)[["images", "confidence", "accuracy"]].sum()
    pooled = sums.assign(**{name: sums[name] / sums["images"] for name in ("confidence", "accuracy")})
    datasets = pooled.groupby(["title", "shift"], sort=False)
    figure = blank_figure(0.4 + 1.8 * len(datasets))
    grid = figure.subplots(len(datasets), 4, sharex=True, sharey=True, squeeze=False)
    for row, ((dataset, shift), rows) in zip(grid, datasets, strict=True):
        for axes, level in zip(row, _ANGLES if shift == "rotation" else _SEVERITIES, strict=True):
            axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.6, linestyle="--")
            shown = rows[(rows["level"] == level) & (rows["images"] >= FEWEST_ROWS)]
            for method, line in shown.sort_values("confidence").groupby("method"):
                looks[str(method)].plot(axes, line["confidence"], line["accuracy"], ms=2.6, lw=0.8)
            axes.set_title(f"{dataset}, {level}°" if shift == "rotation" else f"{dataset}, severity {level}")
            axes.set(xlabel="confidence in the top class", ylabel="accuracy", xticks=[0, 0.5, 1])
            axes.label_outer()
    add_legend(figure, looks.values())
    caption = (
        f"Accuracy in each tenth of confidence that has {FEWEST_ROWS} images or more, with the corruptions pooled. "
        "Below the diagonal, a method is overconfident."
    )
    return Plot(figure, "Reliability under shift", caption)


def tables(study: StudyResults) -> dict[str, ReportTable]:
    scores, looks = study.read("scores"), method_looks(study)
    corrupted = scores[(scores["shift"] != "rotation") & (scores["level"] > 0)]
    found = {}
    for (dataset, shift), rows in corrupted.groupby(["dataset", "shift"], sort=False):
        for metric in _SHOWN:
            means = rows.pivot_table(metric.name, "change", "method", sort=False)
            body: list[list[str | Text]] = []
            for change, row in means.iterrows():
                best = (metric.direction * row).max()
                entries = [Text(f"{v:.3f}", "best" if metric.direction * v == best else "") for v in row]
                body.append([str(change).replace("_", " "), *entries])
            title = f"{metric.short} on {dataset}, by {shift}"
            caption = f"{metric.description}, as a mean over the five severities. The best is in bold."
            header = ["Corruption", *(looks[method].label for method in means.columns)]
            table = ReportTable(title, caption, header, body, means.reset_index())
            found[f"corruption-{dataset}-{metric.name}"] = table
    return found


def detection(study: StudyResults) -> Plot:
    pairs = study.read("detection").set_index("method").groupby(["dataset", "against"], sort=False)
    blocks: list[list[Panel]] = [[] for _ in _DOUBTS]
    for (dataset, against), rows in pairs:
        for block, (column, name) in zip(blocks, _DOUBTS.items(), strict=True):
            means = rows[column].dropna().groupby("method").mean()  # over any seeds
            dots = {str(method): Dot(value, math.nan, math.nan) for method, value in means.items()}
            gaps = dict.fromkeys(rows.index, "no spread")
            title = f"{dataset}\nagainst {against}"
            block.append(Panel(title, f"AUROC ↑\n{name}", dots, direction=1, gaps=gaps))
    caption = (
        "The AUROC is the chance that an image of the other data set gets more doubt than one of the model's own: "
        "0.5 is guessing, and 1 is perfect. Entropy is all of a prediction's doubt, and mutual information is the "
        "part that comes from its draws' disagreeing."
    )
    return Plot(dot_figure(blocks, method_looks(study)), "Detection", caption)
