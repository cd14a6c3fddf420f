"""The figures of MC dropout against standard dropout, and the poster's table."""

from dataclasses import replace

import numpy as np
import pandas as pd

from analysis.report.figures import GREY, Look, Plot, blank_figure, where
from analysis.report.tables import ReportTable
from analysis.results import StudyResults
from analysis.studies.panels import RANGE, draw_lines, line_grid, named_looks

# Burt, Ísaksson, Shah and Sun, "Dropout as a Variational Approximation to Bayesian Neural Networks".
# Percentages, with 0, 20, ..., 100% of the pixels corrupted.
_POSTER = {
    "Confidence, standard": (96.58, 91.12, 77.86, 67.43, 68.33, 63.44),
    "Confidence, MC": (95.91, 88.80, 72.99, 59.12, 56.80, 55.20),
    "Accuracy, standard": (96.29, 93.21, 77.72, 40.95, 17.32, 9.55),
    "Accuracy, MC": (97.62, 94.07, 77.55, 43.95, 18.53, 9.68),
}
_OTHER_POSITIONS = ("after pooling", "dense layer only")
_CORRUPTED = "corrupted pixels, %"
_MEASURES = {"error": "error, %", "nll": "negative LL"}
_GAPS = {name: f"{name}: MC minus\none pass, in points" for name in ("confidence", "accuracy")}
_SHARE = "{}% of pixels corrupted"


def _ways(study: StudyResults) -> dict[str, Look]:
    """Give the looks of the ways to predict: MC dropout, one standard pass, and a network without dropout."""
    looks = named_looks(study, ["dropout", "standard", "plain"]).values()
    labels = {"mc": "MC dropout", "standard": "standard dropout", "none": "no dropout"}
    return {way: replace(look, label=labels[way]) for way, look in zip(labels, looks, strict=True)}


def _scores(study: StudyResults, table: str) -> pd.DataFrame:
    """Read a table of either set-up, with dropout where the poster has it or nowhere."""
    rows = study.read(table)
    if "position" in rows:
        rows = rows[~rows["position"].isin(_OTHER_POSITIONS)]
        rows = rows.assign(rate=rows["position"] != "no dropout")
    way = rows["prediction"].where(rows["rate"] > 0, "none")
    return rows.assign(way=way, error=100 * (1 - rows["accuracy"]), nll=-rows["ll"])


def corruption(study: StudyResults) -> Plot:
    rows = _scores(study, "corruption").assign(title="")
    measures = {"accuracy": "accuracy", "confidence": "mean confidence", "ece": "ECE"}
    looks = {way: look for way, look in _ways(study).items() if way != "none"}
    figure, _ = line_grid(rows, "corrupted", _CORRUPTED, measures, looks, "way")
    return Plot(figure, "Corrupted pixels", f"Each network predicts in both ways. {RANGE}")


def curves(study: StudyResults) -> Plot:
    rows, looks = _scores(study, "curves").sort_values("training_images", ascending=False), _ways(study)
    rows = rows.groupby("rate").filter(lambda own: own["training_images"].nunique() > 1)
    rows = where(rows, corrupted=0) if "corrupted" in rows else rows
    rows = rows.assign(title=rows["training_images"].map("{:,} training images".format))
    figure, grid = line_grid(where(rows, part="test"), "step", "steps", _MEASURES, looks, "way")
    for column, title in zip(grid.T, rows["title"].unique(), strict=True):
        seen = where(rows, part="training", title=title)
        for axes, measure in zip(column, _MEASURES, strict=True):
            draw_lines(axes, seen, "step", measure, looks, "way", linestyle=":", lw=0.8, ms=0)
    return Plot(figure, "Learning curves", f"Solid: on test images. Dotted: on training images. {RANGE}")


def passes(study: StudyResults) -> Plot:
    rows = study.read("passes")
    rows = rows.assign(error=100 * rows["error"], sd=100 * rows["error_sd"], title="")
    rows = rows.assign(line=rows["test_rate"].map("test-time rate {:g}".format))
    sampled = rows[(rows["test_rate"] > 0) & (np.log2(rows["passes"]) % 1 == 0)]
    looks = named_looks(study, sampled["line"])
    measures = {"error": "mean error, %", "sd": "sd of the error, %"}
    figure, ((mean,), _) = line_grid(sampled, "passes", "forward passes", measures, looks, "line")
    mean.axhline(where(rows, test_rate=0)["error"].mean(), color=GREY, linewidth=0.8, linestyle="--")
    caption = "Over repeated predictions, each with other masks. The dashed line is standard dropout."
    return Plot(figure, "Bias and variance", f"{caption} {RANGE}")


def digits(study: StudyResults) -> Plot:
    images, samples, looks = study.read("images"), study.read("samples"), _ways(study)
    figure = blank_figure(2.9, width=5.6)
    above, below = figure.subfigures(2, squeeze=False, height_ratios=(1, 2)).flat
    picture, axes = below.subplots(1, 2, width_ratios=(1, 3.5))
    for place, image in zip([picture, *above.subplots(1, len(images) - 1)], images.itertuples(), strict=True):
        pixels = np.array(str(image.pixels).split(), dtype=float)
        place.imshow(pixels.reshape(int(len(pixels) ** 0.5), -1), cmap="gray_r", vmin=0, vmax=255)
        place.set_title(f"labelled {image.label}" if place is picture else f"{image.image}%")
        place.set_axis_off()
    draws, standard = where(samples, prediction="mc"), where(samples, prediction="standard")
    jittered = draws["digit"] + 0.5 * (draws["pass"] / max(1, draws["pass"].max()) - 0.5)
    axes.scatter(jittered, draws["probability"], 7, looks["mc"].colour, alpha=0.45, lw=0, label="one pass")
    means = draws.groupby("digit")["probability"].mean()
    axes.hlines(means, means.index - 0.35, means.index + 0.35, looks["mc"].colour, label="their mean")
    looks["standard"].plot(axes, standard["digit"], standard["probability"], lw=0, label="standard dropout")
    axes.set(xticks=means.index, xlabel="digit", ylabel="probability", ylim=(-0.03, 1.03))
    below.legend(loc="outside upper center", ncols=3)
    caption = "Above: one image under each corruption. Below: the test image whose second likeliest class is likeliest."
    return Plot(figure, "Corrupted digits, and an ambiguous one", caption)


def training_rate(study: StudyResults) -> Plot:
    rows = _scores(study, "training-rates").query("corrupted in (0, 40)")
    rows = rows.assign(title=rows["corrupted"].map(_SHARE.format))
    measures = {**_MEASURES, "ece": "ECE"}
    figure, _ = line_grid(rows, "rate", "dropout rate in training", measures, _ways(study), "way", height=1.4)
    return Plot(figure, "The training rate", "A network for each rate, with its own learning rate and decay.")


def _gaps(study: StudyResults, rows: pd.DataFrame, x: str, label: str) -> Plot:
    """Draw MC dropout minus one pass against `x`, with a line for each of dropout's positions."""
    values = rows.set_index(["prediction", "position", "seed", "title", x])[list(_GAPS)]
    gaps = (100 * (values.loc["mc"] - values.loc["standard"])).reset_index()
    figure, _ = line_grid(gaps, x, label, _GAPS, named_looks(study, rows["position"]), "position")
    caption = f"{RANGE} The poster has MC dropout's confidence below 0, and its accuracy mostly above."
    return Plot(figure, "The gap for each position of dropout", caption)


def gap_by_step(study: StudyResults) -> Plot:
    rows = study.read("curves").query("part == 'test' and training_images == training_images.max()")
    return _gaps(study, rows.assign(title=rows["corrupted"].map(_SHARE.format)), "step", "steps")


def gap_by_corruption(study: StudyResults) -> Plot:
    return _gaps(study, study.read("corruption").assign(title=""), "corrupted", _CORRUPTED)


def beside_the_poster(summary: pd.DataFrame) -> pd.DataFrame:
    """Write a summary's confidences and accuracies as percentages, with the poster's in brackets."""
    position = summary.get("position", "before pooling")
    shown = pd.DataFrame({"Dropout": position, "Corrupted pixels": summary["corrupted"].astype(str)})
    for heading, posters in _POSTER.items():
        pairs = zip(summary[heading.lower().replace(", ", "_")], summary["corrupted"], strict=True)
        shown[heading] = [f"{100 * ours:.1f} ({posters[percent // 20]:.2f})" for ours, percent in pairs]
    return shown


def tables(study: StudyResults) -> dict[str, ReportTable]:
    summary = study.read("summary")
    shown = beside_the_poster(summary)
    caption = "Percentages, as means over seeds. In brackets: the poster's, with dropout before pooling."
    return {"poster": ReportTable("The poster's table", caption, list(shown), shown.values.tolist(), summary)}
