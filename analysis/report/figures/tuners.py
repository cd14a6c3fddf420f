"""Tuners side by side."""

from __future__ import annotations

import math
from dataclasses import astuple

import numpy as np
from matplotlib.ticker import PercentFormatter

from analysis.report.figures.dots import Dot, Panel, dot_figure
from analysis.report.figures.style import Look, Plot, add_legend, looks_of, panel_grid, stamp
from analysis.report.formatting import counted
from analysis.results import Results
from analysis.statistics.tuners import SHARES, Race

WINNERS = {"validation_ll": "validation LL", "ll": "test LL"}


def progress_plot(results: Results, race: Race) -> Plot | None:
    if not len(race.progress):
        return None
    figure, panels, _ = panel_grid(2, height=2.5)
    figure.set_figwidth(7.2)
    curves = {"regret, in nats ↓": race.regret, "mean rank ↓": race.ranks}
    for axes, (label, values) in zip(panels, curves.items(), strict=True):
        ends = []
        for place, (tuner, look) in enumerate(_looks(race).items()):
            mean, low, high, _ = np.array(list(map(astuple, race.curve(values, tuner)))).T
            axes.plot(SHARES, mean, color=look.colour, marker=look.marker, ms=3, markevery=(place % 7, 7))
            axes.fill_between(SHARES, low, high, color=look.colour, alpha=0.1, linewidth=0)
            ends.append(mean[len(mean) // 2])
        axes.set(xlabel="share of the search's steps", ylabel=label, xlim=(0, 1))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.grid()
        if values is curves["mean rank ↓"]:
            axes.set_ylim(1, len(race.tuners))
        elif (top := 2 * max((each for each in ends if math.isfinite(each)), default=0)) > 0:
            axes.set_ylim(0, top)
    add_legend(figure, list(_looks(race).values()))
    stamp(figure, results, f"{counted(len(race.progress), 'cell')} each; 95% intervals.")
    caption = (
        "Regret is how far a tuner's best validation LL so far lies below the best that any tuner found in the same "
        "search. Its curve starts once all searches have a score. The rank is by the same scores, and a tuner without "
        "one is last. Bands are 95% intervals over data sets, or over splits if there is one data set."
    )
    return Plot(figure, "Regret and rank against steps", caption)


def winner_plot(results: Results, race: Race) -> Plot:
    reference, *others = race.tuners
    panels = [
        Panel(
            f"{title} of the winners",
            f"minus {reference}'s ↑",
            {
                tuner: Dot(one.mean, one.low, one.high, filled=one.verdict(1) != "cannot tell")
                for tuner in others
                for one in [race.difference(column, tuner)]
            },
            direction=1,
            zero=True,
        )
        for column, title in WINNERS.items()
    ]
    figure = dot_figure([panels], {tuner: _looks(race)[tuner] for tuner in others})
    low, high = min(a.get_xlim()[0] for a in figure.axes), max(a.get_xlim()[1] for a in figure.axes)
    for axes in figure.axes:
        axes.set_xlim(low, high)
    stamp(figure, results, "95% intervals; hollow: cannot tell.")
    caption = (
        "Paired by search, and averaged over methods. A tuner that gains more on the validation rows than on the test "
        "rows has fitted their noise."
    )
    return Plot(figure, f"The winners, against {reference}'s", caption)


def _looks(race: Race) -> dict[str, Look]:
    return looks_of(
        [
            (name, name, (0, 1, 3, 4, 5, 6, 2)[place] if place < 7 else place)
            for place, name in enumerate(race.tuners)
        ]
    )
