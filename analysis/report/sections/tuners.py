"""Tuners side by side: their progress, and their winners as a figure, a table and a sentence."""

import itertools
import math
from dataclasses import astuple

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from analysis.report.dots import Dot, Panel, dot_figure
from analysis.report.figures import Look, Plot, add_legend, looks_of, panel_grid
from analysis.report.formatting import amount, counted, number
from analysis.report.page import PageSection
from analysis.report.sections.comparisons import judged
from analysis.report.tables import ReportTable, Text
from analysis.statistics.paired import Interval
from analysis.statistics.searches import SHARES, Race

WINNERS = {"validation_ll": "validation LL", "ll": "test LL"}


def section(race: Race | None) -> PageSection:
    if race is None:
        return PageSection("Tuners")
    return PageSection("Tuners", {"tuners": progress_plot(race)}, {"tuners": tuner_table(race)})


def progress_plot(race: Race) -> Plot | None:
    if not len(race.progress):
        return None
    figure, panels = panel_grid(2, height=2.5)
    figure.set_figwidth(7.2)
    curves = {"regret, in nats ↓": race.regret, "mean rank ↓": race.ranks}
    for axes, (label, values) in zip(panels, curves.items(), strict=True):
        ends = []
        for place, (tuner, look) in enumerate(_looks(race).items()):
            mean, low, high, *_ = np.array(list(map(astuple, race.curve(values, tuner)))).T
            look.plot(axes, SHARES, mean, ms=3, markevery=(place % 7, 7))
            axes.fill_between(SHARES, low, high, color=look.colour, alpha=0.1, linewidth=0)
            ends.append(mean[len(mean) // 2])
        axes.set(xlabel="share of the search's steps", ylabel=label, xlim=(0, 1))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        if values is curves["mean rank ↓"]:
            axes.set_ylim(1, len(race.tuners))
        elif (top := 2 * max((each for each in ends if math.isfinite(each)), default=0)) > 0:
            axes.set_ylim(0, top)
    add_legend(figure, _looks(race).values())
    caption = (
        "Regret is how far a tuner's best validation LL so far lies below the best that any tuner found in the same "
        "search. Its curve starts once all searches have a score. The rank is by the same scores, and a tuner without "
        "one is last. Bands are 95% intervals over data sets, or over splits if there is one data set."
    )
    return Plot(figure, f"Regret and rank against steps, in {counted(len(race.progress), 'cell')}", caption)


def winner_plot(race: Race) -> Plot:
    reference, *others = race.tuners
    panels = []
    for column, title in WINNERS.items():
        verdicts = race.verdicts(column)
        dots = {tuner: Dot.of(race.difference(column, tuner), verdicts[tuner]) for tuner in others}
        label = f"minus {reference}'s ↑"
        panels.append(Panel(f"{title} of the winners", label, dots, direction=1, zero=True))
    figure = dot_figure([panels], {tuner: _looks(race)[tuner] for tuner in others})
    low, high = min(a.get_xlim()[0] for a in figure.axes), max(a.get_xlim()[1] for a in figure.axes)
    for axes in figure.axes:
        axes.set_xlim(low, high)
    caption = (
        "Paired by search and averaged over methods, with 95% intervals; hollow means that the test cannot tell. "
        "A tuner that gains more on the validation rows than on the test rows has fitted their noise."
    )
    return Plot(figure, f"The winners, against {reference}'s", caption)


def _looks(race: Race) -> dict[str, Look]:
    colours = itertools.chain((0, 1, 3, 4, 5, 6, 2), itertools.count(7))  # the two blues are kept apart
    return looks_of([(name, name, colour) for name, colour in zip(race.tuners, colours, strict=False)])


def tuner_table(race: Race) -> ReportTable:
    families: list[str | None] = list(race.final["ll"].index.unique("family"))
    rows, data = [], []
    for family in [None] * (len(families) > 1) + families:
        own = {name: f if family is None else f.loc[[family]] for name, f in race.final.items()}
        means = {name: frame.groupby("dataset").mean().mean() for name, frame in own.items()}
        for tuner in race.tuners:
            steps = means["steps"][tuner] if "steps" in means else math.nan
            row: list[str | Text] = [family or "All", tuner, amount(steps)]
            record = {"method": family or "All", "tuner": tuner, "steps": steps}
            for column in WINNERS:
                mean, one = means[column][tuner], race.difference(column, tuner, family)
                row += [number(mean, 3), "" if tuner == race.tuners[0] else _entry(one)]
                record |= {column: mean, f"{column}_difference": one.mean}
                record |= {f"{column}_low": one.low, f"{column}_high": one.high}
            rows.append(row)
            data.append(record)
    caption = (
        f"Means over the searches that all tuners have made, and paired differences from {race.tuners[0]} with 95% "
        "intervals over data sets, or over splits if there is one. They are not adjusted for their number, and bold "
        "excludes zero. The test LL is that of the winner retrained on all training rows."
    )
    header = ["Method", "Tuner", "Search steps", "Validation LL", "Difference", "Test LL", "Difference "]
    return ReportTable("Tuners", caption, header, rows, pd.DataFrame(data), text_columns=2)


def tuner_verdict(race: Race) -> str:
    parts = []
    for tuner, verdict in race.verdicts("ll").items():
        entry = _entry(race.difference("ll", tuner))
        parts.append(f"{tuner} {' '.join(filter(None, (entry.text, entry.note)))}, {verdict}")
    sentence = f"Tuners, by their winners' test LL minus {race.tuners[0]}'s: {'; '.join(parts)}."
    if failed := [tuner for tuner, ll in race.final["ll"].items() if ll.min() == -math.inf]:
        sentence += f" A failed search has the worst score, as for {', '.join(map(str, failed))}."
    if race.left_out:
        count = len(race.final["ll"]) + race.left_out
        sentence += f" It omits {race.left_out} of {count} searches, which some tuner lacks or all failed."
    return sentence


def _entry(one: Interval) -> Text:
    return judged(number(one.mean, 3, signed=True), one.verdict(1), one.ends(3, signed=True))
