"""A classifier's error when it may decline the rows that it is least sure of."""

from __future__ import annotations

from collections.abc import Mapping

import pandas as pd
from matplotlib.ticker import PercentFormatter

from analysis.formulas import REJECTED
from analysis.report.figures.reliability import Reliability
from analysis.report.figures.style import Plot, add_legend, looks, panel_grid, shortened, stamp
from analysis.report.tables.table import Entry, Table
from analysis.results import Results

_TITLE = "Error against the share of rows rejected"
_CAPTION = (
    "The error on the test rows that are left after rejecting those whose predictions have the highest entropy. "
    "The shared splits are pooled. Rejecting at random would leave the error as it is."
)
_SHOWN = [0, 2, 5, 10]


def rejection_plot(results: Results, found: Mapping[str, Reliability]) -> Plot | None:
    if not (errors := {dataset: one.errors for dataset, one in found.items() if one.errors}):
        return None
    style = looks(results)
    figure, panels, _ = panel_grid(len(errors), height=2.0)
    for axes, (dataset, curves) in zip(panels, errors.items(), strict=True):
        for place, (method, curve) in enumerate(curves.items()):
            look = style[method]
            axes.plot(
                REJECTED,
                curve,
                color=look.colour,
                marker=look.marker,
                ms=2.8,
                lw=0.8,
                markevery=(place % 5, 5),
            )
        axes.set(title=shortened(dataset, 24), xlabel="rows rejected", ylabel="error on the rest ↓", ylim=0)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
        axes.grid()
    add_legend(figure, [look for method, look in style.items() if any(method in e for e in errors.values())])
    stamp(figure, results, "By predictive entropy.")
    return Plot(figure, _TITLE, _CAPTION)


def rejection_table(results: Results, found: Mapping[str, Reliability]) -> Table | None:
    curves = [(dataset, *each) for dataset, one in found.items() for each in one.errors.items()]
    if not curves:
        return None
    rows = [
        list(map(Entry, (dataset, results.titles[method], *(f"{error:.2%}" for error in curve[_SHOWN]))))
        for dataset, method, curve in curves
    ]
    data = pd.DataFrame(
        [
            (dataset, method, *pair)
            for dataset, method, curve in curves
            for pair in zip(REJECTED, curve, strict=True)
        ],
        columns=["dataset", "method", "rejected", "error"],
    )
    header = ["Data set", "Method", *(f"{share:.0%} rejected" for share in REJECTED[_SHOWN])]
    return Table(_TITLE, _CAPTION, header, rows, data, text_columns=2)
