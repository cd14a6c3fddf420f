"""Panels with a line per method, each a dot with a bar. An outlier is pinned to the edge with its value."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

from analysis.report.figures import GREY, PAGE_WIDTH, Look, balanced_columns
from analysis.report.formatting import MINUS
from analysis.statistics.paired import Interval, Verdict

BEYOND = "An arrowhead with a number is a mean beyond the axis, and a bar that meets the edge goes on."
_ABOVE, _BELOW = 0.22, 0.38  # inches, for a panel's title and for its axis
_LINE = 0.12  # inches, for each further line of a title or an axis label


@dataclass(frozen=True)
class Dot:
    """``low`` and ``high`` are NaN where there is no bar."""

    value: float
    low: float = math.nan
    high: float = math.nan
    filled: bool = True

    @classmethod
    def of(cls, interval: Interval, verdict: Verdict | None = None) -> Self:
        """Show an interval, with a hollow dot if the data cannot tell."""
        return cls(interval.mean, interval.low, interval.high, filled=verdict != "cannot tell")


@dataclass(frozen=True)
class Panel:
    """``dots`` and ``gaps`` (a word in place of a dot) are by method. ``direction`` is 1 if right is better.

    ``overall`` shades a panel that sums up the others, and ``zero`` draws a line at 0 and keeps it in view.
    ``places``, if given, makes the axis one of ranks from 1 to that number. ``target`` is a percentage to mark.
    """

    title: str
    label: str
    dots: Mapping[str, Dot]
    direction: int
    gaps: Mapping[str, str] = field(default_factory=dict)
    overall: bool = False
    zero: bool = False
    places: int = 0
    target: float | None = None


def dot_figure(
    blocks: Sequence[Sequence[Panel]], lines: Mapping[str, Look], marked: Collection[str] = ()
) -> Figure:
    """Each block of panels starts a new row, unless all of them fit in one. The ``marked`` lines stand out.

    The margins are set here, in inches, since a layout engine would take longer than the drawing.
    """
    if sum(map(len, blocks)) <= 4:
        blocks = [[panel for block in blocks for panel in block]]
    columns = balanced_columns(max(map(len, blocks)), 5)
    rows = [block[start : start + columns] for block in blocks for start in range(0, len(block), columns)]
    labels, font = [look.label for look in lines.values()], FontProperties(size=7, weight="bold")
    left = 0.1 + max(text_to_path.get_text_width_height_descent(each, font, False)[0] for each in labels) / 76
    wide, tall = min(1.9, (PAGE_WIDTH - left) / columns), 0.12 * max(len(lines), 2)
    above = _ABOVE + _LINE * max(panel.title.count("\n") for panels in rows for panel in panels)
    below = _BELOW + _LINE * max(panel.label.count("\n") for panels in rows for panel in panels)
    figure = Figure(figsize=(left + columns * wide, len(rows) * (above + tall + below)))
    width, height = figure.get_size_inches()
    for row, panels in enumerate(rows):
        bottom = (len(rows) - 1 - row) * (above + tall + below) + below
        for column, panel in enumerate(panels):
            box = ((left + column * wide) / width, bottom / height, (wide - 0.16) / width, tall / height)
            axes = figure.add_axes(box)
            axes.yaxis.set_visible(False)
            axes.xaxis.set_label_coords(0.5, -0.21 / tall)
            _draw(axes, panel, lines)
            for line, (method, look) in enumerate(lines.items()):
                if method in marked:
                    axes.axhspan(line - 0.5, line + 0.5, color="#fff1b8", linewidth=0, zorder=-1)
                if column == 0:
                    text = axes.text(-0.03, line, look.label, size=6.5, ha="right", va="center")
                    text.set_transform(axes.get_yaxis_transform())
                    text.set_fontweight("bold" if method in marked else "normal")
    return figure


def readable_limits(dots: Sequence[Dot], direction: int, zero: bool = False) -> tuple[float, float]:
    """Axis limits that hold the bulk of the dots and their bars.

    A dot is left outside only if it lies far on the worse side: the best method is always in view.
    """
    values = np.array([dot.value for dot in dots])
    halves = np.nan_to_num([(dot.high - dot.low) / 2 for dot in dots])
    centre = float(np.median(values))
    typical = max(np.median(np.abs(values - centre)), np.median(halves), abs(centre) / 2 if zero else 0)
    kept = (centre - values) * direction <= 7 * typical if typical > 0 else np.full(len(values), True)
    reach = np.minimum(halves[kept], 3 * max(np.median(halves), np.ptp(values[kept]) / 3))
    ends = [*(values[kept] - reach), *(values[kept] + reach), *([0.0] if zero else [])]
    margin = 0.1 * np.ptp(ends) or 0.05 * abs(centre) or 0.05
    return float(min(ends) - margin), float(max(ends) + margin)


def _ticks(low: float, high: float) -> MaxNLocator:
    """Give fewer ticks where their labels are long, or they would run into each other."""
    many, few = (MaxNLocator(bins, steps=[1, 2, 4, 5, 10]) for bins in (4, 3))
    longest = max(len(f"{tick:g}".replace(".", "")) for tick in many.tick_values(low, high))
    return few if longest > 3 else many


def _draw(axes: Axes, panel: Panel, lines: Mapping[str, Look]) -> None:
    axes.set_title(panel.title, y=1, fontweight="bold" if panel.overall else "normal")
    axes.set_xlabel(panel.label)
    axes.set_ylim(len(lines) - 0.4, -0.6)
    axes.spines["left"].set_visible(False)
    axes.set_facecolor("#f4f4f0" if panel.overall else "white")
    axes.hlines(range(len(lines)), 0, 1, "#e4e4e4", lw=0.5, transform=axes.get_yaxis_transform(), zorder=0)
    low, high = 0.0, 1.0
    finite = [dot for dot in panel.dots.values() if math.isfinite(dot.value)]
    if finite:
        low, high = readable_limits(finite, panel.direction, panel.zero)
        if panel.places:
            low, high = 0.5, panel.places + 0.5
        if panel.target:
            low = min(panel.target, *(dot.low for dot in panel.dots.values()))
            low, high = low - 0.08 * (100 - low), 100 + 0.05 * (100 - low)
            axes.axvline(panel.target, color=GREY, linewidth=0.6, zorder=1)
        axes.xaxis.set_major_locator(_ticks(low, high))
        if panel.places:
            axes.set_xticks(range(1, panel.places + 1, math.ceil(panel.places / 5)))
        if panel.zero:
            axes.axvline(0, color=GREY, linewidth=0.6, zorder=1)
    else:
        axes.set_xticks([])
    axes.set_xlim(low, high)

    bars = []
    for line, (method, look) in enumerate(lines.items()):
        dot = panel.dots.get(method)
        if dot is None:
            _remark(axes, panel.gaps.get(method, "no score"), 0.5, line, GREY, "center")
        elif math.isnan(dot.value):
            _remark(axes, "both failed", 0.5, line, GREY, "center")
        elif low <= dot.value <= high:
            bars.append((line, dot.low, dot.high, look.colour))
            face = look.colour if dot.filled else "white"
            look.plot(axes, dot.value, line, mfc=face, mew=0.7)
        else:
            failed = dot.value * panel.direction == -math.inf
            value = "failed" if failed else f"{dot.value:.3g}".replace("-", MINUS)
            if dot.value < low:
                _remark(axes, f"◀ {value}", 0, line, look.colour, "left")
            else:
                _remark(axes, f"{value} ▶", 1, line, look.colour, "right")
    if bars:
        axes.hlines(*zip(*bars, strict=True), capstyle="round", zorder=1.5)


def _remark(axes: Axes, text: str, x: float, line: int, colour: str, align: str) -> None:
    backdrop = {"facecolor": axes.get_facecolor(), "edgecolor": "none", "pad": 0.5}
    place = axes.get_yaxis_transform()
    axes.text(x, line, text, transform=place, color=colour, size=6, ha=align, va="center", bbox=backdrop)
