"""The figures of the poster on MC dropout, and one for its open question about the training rate."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullLocator, PercentFormatter

from analysis.report.figures import GREY, PAGE_WIDTH, PALETTE, Look, Plot, add_legend

_WAYS = {"standard": Look("standard dropout", PALETTE[4], "^"), "mc": Look("MC dropout", PALETTE[1], "s")}
_NONE = Look("no dropout", "#000000", "o")


def plots(read: Callable[[str], pd.DataFrame]) -> dict[str, Plot]:
    images, corruption = read("images").set_index("image"), read("corruption")
    return {
        "learning-curves": _curves(read("curves"), corruption["rate"].iloc[0]),
        "corruption": _corruption(corruption, images),
        "ambiguous-digit": _ambiguous(read("samples"), images.loc["ambiguous"]),
        "passes": _passes(read("passes")),
        "training-rate": _training_rate(read("training-rates")),
    }


def _line(axes: Axes, x: pd.Series, y: pd.Series, look: Look, style: str = "-") -> None:
    axes.plot(x, y, style, color=look.colour, marker=look.marker if style == "-" else "", markersize=3)


def _show(axes: Axes, image: pd.Series) -> None:
    pixels = np.array(image["pixels"].split(), dtype=float)
    axes.imshow(pixels.reshape(int(len(pixels) ** 0.5), -1), cmap="gray_r", vmin=0, vmax=255)
    axes.set_axis_off()


def _curves(curves: pd.DataFrame, rate: float) -> Plot:
    sizes = sorted(set(curves["training_images"]), reverse=True)
    lines = [(0.0, "standard", _NONE), *((rate, way, look) for way, look in _WAYS.items())]
    figure = Figure(figsize=(PAGE_WIDTH, 4.0), layout="constrained")
    for (error, ll), size in zip(figure.subplots(2, len(sizes), sharex=True).T, sizes, strict=True):
        for drop, way, look in lines:
            rows = curves[
                (curves["training_images"] == size) & (curves["rate"] == drop) & (curves["prediction"] == way)
            ]
            for part, style in (("test", "-"), ("training", ":")):
                each = rows[rows["part"] == part]
                _line(error, each["step"], 1 - each["accuracy"], look, style)
                _line(ll, each["step"], -each["ll"], look, style)
        error.set(title=f"{size:,} training images", ylabel="error", ylim=(0, None))
        error.yaxis.set_major_formatter(PercentFormatter(1))
        ll.set(xlabel="steps", ylabel="negative log-likelihood", ylim=(0, None), xlim=(0, None))
    handles = [Line2D([], [], color=look.colour, marker=look.marker, label=look.label) for *_, look in lines]
    handles.append(Line2D([], [], color=GREY, linestyle=":", label="on training images"))
    figure.legend(handles=handles, loc="outside upper center", ncols=len(handles))
    return Plot(figure, "Learning curves", f"Solid lines are on test images. The dropout rate is {rate:g}.")


def _corruption(corruption: pd.DataFrame, images: pd.DataFrame) -> Plot:
    percents = sorted(set(corruption["corrupted"]))
    figure = Figure(figsize=(PAGE_WIDTH, 3.3), layout="constrained")
    grid = figure.add_gridspec(2, 1, height_ratios=(1, 3.2))
    for axes, percent in zip(
        grid[0].subgridspec(1, len(percents)).subplots(squeeze=False)[0], percents, strict=True
    ):
        _show(axes, images.loc[f"corrupted {percent}"])
        axes.set_title(f"{percent}%")
    measures = {"accuracy": "accuracy", "confidence": "mean confidence", "ece": "ECE"}
    for axes, (measure, label) in zip(
        grid[1].subgridspec(1, 3).subplots(squeeze=False)[0], measures.items(), strict=True
    ):
        for way, look in _WAYS.items():
            rows = corruption[corruption["prediction"] == way]
            _line(axes, rows["corrupted"], rows[measure], look)
        axes.set(xlabel="corrupted pixels (%)", ylabel=label, ylim=(0, 1.02), xticks=percents)
        axes.grid(axis="y")
    add_legend(figure, list(_WAYS.values()))
    return Plot(figure, "Corrupted pixels", "One network, predicting in two ways from the same images.")


def _ambiguous(samples: pd.DataFrame, image: pd.Series) -> Plot:
    figure = Figure(figsize=(5.6, 2.5), layout="constrained")
    picture, axes = figure.subplots(1, 2, width_ratios=(1, 3.5))
    _show(picture, image)
    picture.set_title(f"labelled {image['label']}")
    passes, standard = (samples[samples["prediction"] == way] for way in ("mc", "standard"))
    jitter = 0.5 * (passes["pass"] / max(1, passes["pass"].max()) - 0.5)
    colour, means = _WAYS["mc"].colour, passes.groupby("digit")["probability"].mean()
    axes.scatter(
        passes["digit"] + jitter, passes["probability"], 7, colour, alpha=0.45, linewidths=0, label="one pass"
    )
    axes.hlines(means, means.index - 0.35, means.index + 0.35, colour, label="their mean")
    look = _WAYS["standard"]
    axes.scatter(
        standard["digit"], standard["probability"], 18, look.colour, marker=look.marker, label=look.label
    )
    axes.set(xticks=means.index, xlabel="digit", ylabel="probability", ylim=(-0.03, 1.03))
    figure.legend(loc="outside upper center", ncols=3)
    return Plot(figure, "An ambiguous digit", "The test image whose second likeliest class is likeliest.")


def _passes(passes: pd.DataFrame) -> Plot:
    figure = Figure(figsize=(PAGE_WIDTH, 2.6), layout="constrained")
    mean, spread = figure.subplots(1, 2)
    sampled = passes[passes["test_rate"] > 0]
    colours = (PALETTE[3], PALETTE[2], PALETTE[1], PALETTE[5])
    for (rate, rows), colour in zip(sampled.groupby("test_rate"), colours, strict=True):
        mean.plot(rows["passes"], rows["error"], color=colour, label=f"test-time rate {rate:g}")
        spread.plot(rows["passes"], rows["error_sd"], color=colour)
    look = _WAYS["standard"]
    mean.axhline(
        passes.loc[passes["test_rate"] == 0, "error"].item(),
        color=look.colour,
        linestyle="--",
        label=look.label,
    )
    for axes, label in ((mean, "mean error (%)"), (spread, "standard deviation of the error (%)")):
        axes.set_xscale("log", base=2)
        axes.set(yscale="log", xlabel="forward passes", ylabel=label)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_locator=NullLocator())
        axes.yaxis.set_major_formatter(lambda value, _: f"{100 * value:.3g}")
        axes.grid(axis="y")
    figure.legend(loc="outside upper center", ncols=5)
    return Plot(
        figure, "Bias and variance", "Over repeated predictions of one network, each with other masks."
    )


def _training_rate(scores: pd.DataFrame) -> Plot:
    figure = Figure(figsize=(PAGE_WIDTH, 3.9), layout="constrained")
    scores = scores.assign(error=1 - scores["accuracy"], nll=-scores["ll"]).sort_values("rate")
    measures = {"error": "error", "nll": "negative log-likelihood", "ece": "ECE"}
    for row, percent in zip(figure.subplots(2, 3, sharex=True), (0, 40), strict=True):
        rows = scores[scores["corrupted"] == percent]
        for axes, (measure, label) in zip(row, measures.items(), strict=True):
            for way, look in _WAYS.items():
                each = rows[(rows["prediction"] == way) | (rows["rate"] == 0)]
                _line(axes, each["rate"], each[measure], look)
            axes.set(
                title=f"{percent}% of pixels corrupted",
                xlabel="dropout rate in training",
                ylabel=label,
                ylim=(0, None),
            )
            axes.set_xticks(sorted(set(rows["rate"])), [f"{rate:g}" for rate in sorted(set(rows["rate"]))])
            axes.tick_params(labelbottom=True)
    add_legend(figure, list(_WAYS.values()))
    return Plot(figure, "The training rate", "A network for each rate, with its own learning rate and decay.")
