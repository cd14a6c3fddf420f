"""One look for all figures: sizes for a paper's text width, and a fixed colour and marker per method."""

import io
import itertools
import math
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest import mock

import matplotlib as mpl
import numpy as np
import pandas as pd
from fontTools import subset
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.path import Path
from numpy.typing import ArrayLike

from analysis.report.formatting import shortened
from analysis.results import Results

PALETTE = (
    *("#D55E00", "#0072B2", "#56B4E9", "#009E73", "#E69F00", "#CC79A7", "#332288", "#999933"),
    *("#785EF0", "#225522", "#663333", "#222255", "#EE8866", "#648FFF", "#DC267F"),
)
"""Built-in methods' colours, from the sets that Okabe and Ito, Paul Tol and IBM made for colour-blind readers."""
Marker = str | Path
Curve = tuple[np.ndarray, np.ndarray]
_HOURGLASS = Path([(-1, -1), (1, -1), (-1, 1), (1, 1), (-1, -1)], closed=True)
_BOW_TIE = Path([(-1, -1), (-1, 1), (1, -1), (1, 1), (-1, -1)], closed=True)
_STARS = tuple(Path.unit_regular_star(points, 0.3) for points in (3, 4, 6))
_DOME = Path([(-1, -0.7), (-0.5, 0.7), (0.5, 0.7), (1, -0.7), (-1, -0.7)], closed=True)
_CUP = Path([(-1, 0.7), (-0.5, -0.7), (0.5, -0.7), (1, 0.7), (-1, 0.7)], closed=True)
MARKERS: tuple[Marker, ...] = (*"osD^vPXp", _HOURGLASS, _BOW_TIE, *_STARS, _DOME, _CUP)
"""None points sideways, because such an arrowhead stands for a value beyond the axis."""
GREY = "#666666"
PAGE_WIDTH = 7.2
DPI = 200

_USERS_PALETTE = ("#000000", "#882255", "#888888", "#44AA99", "#8C510A", "#AA4499")
_USERS_MARKERS = ("*", "h", "d", "H", "8")
_SETTINGS: dict[Any, Any] = {
    "font.family": "DejaVu Sans",
    "font.size": 7,
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), ".15"),
    "axes.axisbelow": True,
    "lines.solid_capstyle": "round",
    "patch.edgecolor": "white",
    "patch.force_edgecolor": True,
    "axes.titlesize": 7.5,
    "axes.titlepad": 4,
    "axes.labelpad": 2,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 5),
    "xtick.labelsize": 6.5,
    "ytick.labelsize": 6.5,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "grid.color": "#e8e8e8",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,  # a dollar sign in a user's name is a dollar sign
}

_load_font = subset.load_font


@dataclass(frozen=True)
class Look:
    """How one method is drawn."""

    label: str
    colour: str
    marker: Marker

    def plot(self, axes: Axes, x: ArrayLike, y: ArrayLike, **style: Any) -> None:
        """Draw a line or a point in this colour and marker."""
        axes.plot(x, y, color=self.colour, marker=self.marker, **style)


@dataclass(frozen=True, eq=False)
class Plot:
    """A figure with the words that go under it. No note is drawn into the picture."""

    figure: Figure
    title: str
    caption: str


@contextmanager
def styled() -> Iterator[None]:
    """Build and render figures inside this. The user's own matplotlib settings neither apply nor change."""
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(_SETTINGS)
        warnings.filterwarnings("ignore", message="Glyph .* missing from")
        yield


def where(rows: pd.DataFrame, **values: object) -> pd.DataFrame:
    """Select the rows that have these values in these columns."""
    for column, value in values.items():
        rows = rows[rows[column] == value]
    return rows


def mean_and_range(rows: pd.DataFrame, by: str, column: str) -> pd.DataFrame:
    return rows.groupby(by)[column].agg(["mean", "min", "max"])


def looks(results: Results, among: Iterable[str]) -> dict[str, Look]:
    """Give the looks of these methods, in display order."""
    every = looks_of([(m.name, results.titles[m.name], m.colour) for m in results.methods])
    return {name: every[name] for name in results.titles_of(among)}


def looks_of(methods: Sequence[tuple[str, str, int | None]]) -> dict[str, Look]:
    """From names, titles and palette indices. A built-in method's look follows from its index alone.

    Users' methods have no index. They take, in their order, colours and markers that no built-in method has.
    """
    users = itertools.count()
    return {
        name: _look(title, next(users), _USERS_PALETTE, _USERS_MARKERS, lightness=0.45)
        if index is None
        else _look(title, index, PALETTE, MARKERS, lightness=0.65)
        for name, title, index in methods
    }


def _look(
    title: str, place: int, palette: Sequence[str], markers: Sequence[Marker], lightness: float
) -> Look:
    """Beyond the palette, the hue turns by the golden angle, which keeps any number of hues apart."""
    if place < len(palette):
        colour = palette[place]
    else:
        import seaborn  # which is slow to import

        colour = seaborn.husl_palette(1, h=0.382 * place, l=lightness).as_hex()[0]
    return Look(shortened(title, 34), colour, markers[place % len(markers)])


def balanced_columns(panels: int, most: int) -> int:
    """The fewest columns that need no more rows than ``most`` columns would."""
    return math.ceil(panels / math.ceil(panels / most))


def blank_figure(height: float, width: float = PAGE_WIDTH) -> Figure:
    """Start a figure of this size in inches, but no wider than the page."""
    return Figure(figsize=(min(PAGE_WIDTH, width), height), layout="constrained")


def panel_grid(count: int, height: float) -> tuple[Figure, list[Axes]]:
    """Start a figure of so many panels, each of this height and with a grid."""
    columns = balanced_columns(count, 3 if count <= 9 else 4)
    rows = math.ceil(count / columns)
    figure = blank_figure(rows * height + 0.4, width=1.2 + 2.3 * columns)
    panels = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
    for axes in panels:
        axes.grid()
    return figure, panels


def curve_figure(panels: Mapping[str, Mapping[str, Curve]], style: Mapping[str, Look]) -> Figure:
    """Draw a panel for each title, with a curve for each method. Marks are staggered, or they would hide each other."""
    figure, grid = panel_grid(len(panels), height=2.0 if len(panels) > 2 else 2.6)
    for axes, (title, curves) in zip(grid, panels.items(), strict=True):
        axes.set_title(shortened(title, 36), y=1)
        for place, (method, (x, y)) in enumerate(curves.items()):
            every = 1 + len(x) // 5 if len(x) > 10 else 1
            style[method].plot(axes, x, y, ms=2.8, lw=0.8, markevery=(place % every, every))
    drawn = {method for curves in panels.values() for method in curves}
    add_legend(figure, [look for method, look in style.items() if method in drawn])
    return figure


def add_legend(figure: Figure, shown: Collection[Look]) -> None:
    """A legend above the panels, in as many columns as fit. The figure grows to make room for it."""
    handles = [Line2D([], [], color=look.colour, marker=look.marker) for look in shown]
    entry_width = 0.5 + 0.058 * max(len(look.label) for look in shown)
    width = min(PAGE_WIDTH, max(figure.get_figwidth(), math.ceil(len(shown) / 3) * entry_width + 0.1))
    columns = balanced_columns(len(shown), int(width / entry_width))
    figure.set_size_inches(width, figure.get_figheight() + 0.15 * math.ceil(len(shown) / columns))
    legend = figure.legend(handles, ["name"] * len(shown), loc="outside upper center", ncols=columns)
    for text, look in zip(legend.get_texts(), shown, strict=True):
        text.set_text(look.label)  # set afterwards: a legend may skip a label that starts with "_"


def render(figure: Figure) -> dict[str, bytes]:
    """The figure as PNG and as PDF, by suffix. Neither holds a date, so equal results give equal files."""
    if (engine := figure.get_layout_engine()) is not None:
        engine.execute(figure)
        figure.set_layout_engine(None)  # laying out is the slow part: do it once, and not per format
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=DPI)
    with mock.patch.object(subset, "load_font", _font_without_layout):
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return {"png": png.getvalue(), "pdf": pdf.getvalue()}


def _font_without_layout(*arguments: Any) -> Any:
    """A PDF places each glyph itself, and never reads a font's tables of kerning and ligatures.

    Cutting those down to the glyphs in use takes longer than drawing the figure, and no setting drops them.
    """
    font = _load_font(*arguments)
    for table in {"GPOS", "GSUB", "GDEF", "MATH"} & set(font.keys()):
        del font[table]
    return font
