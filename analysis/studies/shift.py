"""The paper's figure 5 with reliability diagrams and tables, and how well doubt picks out another data set's images."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from analysis.formulas import BINS, FEWEST_ROWS
from analysis.metrics import METRICS
from analysis.report.dots import Dot, Panel, dot_figure
from analysis.report.figures import GREY, Look, Plot, add_legend, where
from analysis.report.tables import ReportTable, Text
from analysis.results import ReadTable
from analysis.studies.panels import draw_lines, method_looks, panels

_DOUBTS = {"auroc_entropy": "entropy", "auroc_mutual_information": "mutual information"}
_SHOWN = tuple(METRICS[name] for name in ("ll", "ece", "error", "brier"))
_ANGLES, _SEVERITIES = (0, 45, 90, 180), (0, 1, 3, 5)


def plots(read: ReadTable) -> dict[str, Plot]:
    scores, looks = read("scores"), method_looks(read("methods"))
    turned = scores["shift"] == "rotation"
    drawn = {"rotation": _rotation(scores[turned], looks)} if turned.any() else {}
    for dataset, rows in scores[~turned].groupby("dataset", sort=False):
        drawn[f"corruption-{dataset}"] = _corruption(rows, looks)
    return drawn | {"reliability": _reliability(read("reliability"), looks)}


def _rotation(scores: pd.DataFrame, looks: Mapping[str, Look]) -> Plot:
    datasets = scores.groupby("dataset", sort=False)
    figure, grid = panels(0.4 + 1.9 * len(datasets), len(datasets), 4)
    for row, (dataset, rows) in zip(grid, datasets, strict=True):
        for axes, metric in zip(row, _SHOWN, strict=True):
            draw_lines(axes, rows, "level", metric.name, looks)
            axes.set(title=dataset, xlabel="degrees", ylabel=metric.label, xticks=range(0, 181, 45))
    add_legend(figure, looks.values())
    return Plot(figure, "Rotation", "All methods see the same test images, turned counter-clockwise.")


def _corruption(scores: pd.DataFrame, looks: Mapping[str, Look]) -> Plot:
    figure, grid = panels(4.8, 2, 2)
    dataset, shift = scores.iloc[0][["dataset", "shift"]]
    offsets = 0.7 * (np.arange(len(looks)) - (len(looks) - 1) / 2) / len(looks)
    for axes, metric in zip(grid.flat, _SHOWN, strict=True):
        for (method, look), offset in zip(looks.items(), offsets, strict=True):
            values = where(scores, method=method).groupby("level")[metric.name]
            x = values.median().index + offset
            axes.vlines(x, values.min(), values.max(), color=look.colour, linewidth=0.4)
            axes.vlines(x, values.quantile(0.25), values.quantile(0.75), color=look.colour, linewidth=1.6)
            look.plot(axes, x, values.median(), ms=3.4, lw=0, mec="white", mew=0.3)
        axes.set(title=f"{dataset}, {shift}", xlabel="severity", ylabel=metric.label)
        axes.grid(axis="y")
    add_legend(figure, looks.values())
    count = scores.loc[scores["level"] > 0, "change"].nunique()
    caption = f"Median, quartiles and range over {count} corruptions. Severity 0 is clean."
    return Plot(figure, "Corruption", caption)


def _reliability(bins: pd.DataFrame, looks: Mapping[str, Look]) -> Plot:
    sums = bins.assign(**{name: bins[name] * bins["images"] for name in ("confidence", "accuracy")})
    sums["tenth"] = np.minimum(bins["confidence"] * BINS // 1, BINS - 1)
    keys = ["dataset", "shift", "level", "method", "tenth"]
    sums = sums.groupby(keys, sort=False, as_index=False)[["images", "confidence", "accuracy"]].sum()
    pooled = sums.assign(**{name: sums[name] / sums["images"] for name in ("confidence", "accuracy")})
    datasets = pooled.groupby(["dataset", "shift"], sort=False)
    figure, grid = panels(0.4 + 1.8 * len(datasets), len(datasets), 4, sharex=True, sharey=True)
    for row, ((dataset, shift), rows) in zip(grid, datasets, strict=True):
        for axes, level in zip(row, _ANGLES if shift == "rotation" else _SEVERITIES, strict=True):
            axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.6, linestyle="--")
            shown = rows[(rows["level"] == level) & (rows["images"] >= FEWEST_ROWS)]
            draw_lines(axes, shown, "confidence", "accuracy", looks)
            axes.set_title(f"{dataset}, {level}°" if shift == "rotation" else f"{dataset}, severity {level}")
        row[0].set_ylabel("accuracy")
    for axes in grid[-1]:
        axes.set(xlabel="confidence in the top class", xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    add_legend(figure, looks.values())
    caption = (
        f"Accuracy in each tenth of confidence that has {FEWEST_ROWS} images or more, with the corruptions pooled. "
        "Below the diagonal, a method is overconfident."
    )
    return Plot(figure, "Reliability under shift", caption)


def tables(read: ReadTable) -> dict[str, ReportTable]:
    scores, looks = read("scores"), method_looks(read("methods"))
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


def detection_plots(read: ReadTable) -> dict[str, Plot]:
    pairs = read("detection").set_index("method").groupby(["dataset", "against"], sort=False)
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
    return {"detection": Plot(dot_figure(blocks, method_looks(read("methods"))), "Detection", caption)}
