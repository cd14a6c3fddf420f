"""How the searches went: their progress, the effects of the settings, the ranges and the winners."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullLocator

from analysis.report.dots import Dot, readable_limits
from analysis.report.figures import GREY, Plot, add_legend, looks, panel_grid
from analysis.report.formatting import GAP, MINUS, number, shortened
from analysis.report.page import PageSection
from analysis.report.tables import ReportTable, Text, method_table
from analysis.results import MANY_DATASETS, Range, Results
from analysis.statistics import searches
from analysis.statistics.failures import shared
from analysis.statistics.searches import EDGE_SHARE, Edge, Effects, best_so_far, settings_of

_MOST_PANELS = 20

Curves = dict[str, tuple[np.ndarray, np.ndarray]]


def section(results: Results, edges: list[Edge]) -> PageSection:
    effects = searches.effects_of_settings(results)
    plots = {"search": search_plot(results), "effects": effect_plot(results, effects)}
    folded = {"edges": edge_table(results, edges), "importance": importance_table(results, effects)}
    folded |= {"rungs": rung_table(results), "ranges": range_table(results), "winners": winner_table(results)}
    return PageSection("Search", plots, folded=folded)


def search_plot(results: Results) -> Plot | None:
    """Draw a curve for each method on each of the first data sets, over the finished searches of the shared splits."""
    trials = results.trials.merge(shared(results.scores, "ll"), on=["dataset", "method", "split"])
    found: dict[str, Curves] = {}
    for info in results.started()[:MANY_DATASETS]:
        for method, own in trials[trials["dataset"] == info.name].groupby("method"):
            if len((curve := best_so_far(own))[0]):
                found.setdefault(info.name, {})[str(method)] = curve
    if not found:
        return None
    style = looks(results, (method for curves in found.values() for method in curves))
    figure, panels, columns = panel_grid(len(found), height=1.75)
    for place, (axes, (dataset, curves)) in enumerate(zip(panels, found.items(), strict=True)):
        low, high = _scale(axes, curves)
        beyond = 0
        for method, (steps, best) in curves.items():
            look = style[method]
            look.plot(axes, steps, best, drawstyle="steps-post", lw=0.9, markevery=[-1])
            if best[-1] < low:
                text = f"{best[-1]:.3g} ▼".replace("-", MINUS)
                height = low + (high - low) * (0.03 + 0.09 * beyond)
                axes.text(axes.get_xlim()[1], height, text, color=look.colour, size=6, ha="right")
                beyond += 1
        axes.set_title(shortened(dataset, 24), y=1)
        axes.set_xlabel("optimiser steps" if place + columns >= len(panels) else "")
        axes.set_ylabel("best validation LL ↑" if place % columns == 0 else "")
    add_legend(figure, style.values())
    caption = (
        "The best validation log-likelihood found so far against the optimiser steps that the search has spent, "
        f"averaged over the shared splits, on up to {MANY_DATASETS} data sets. A curve that still climbs at its end "
        "would gain from a longer search. An arrowhead gives the end of a curve that lies wholly below the axis."
    )
    return Plot(figure, "Progress of the searches", caption)


def _scale(axes: Axes, curves: Curves) -> tuple[float, float]:
    """Frame the later three quarters of the curves, where they differ; returns the vertical limits."""
    climbs = [(best[-1], best[len(best) // 4]) for _, best in curves.values()]
    dots = [Dot(end, start, 2 * end - start) for end, start in climbs]
    low, _ = readable_limits(dots, direction=1)
    top = max(end for end, _ in climbs)
    high = top + 0.08 * (top - low)
    first = max(1.0, min(steps[0] for steps, _ in curves.values()))
    last = max(first, *(steps[-1] for steps, _ in curves.values()))
    axes.set(xscale="log", xlim=(first / 1.2, last * 1.3), ylim=(low, high))
    subs = (1,) if last > 200 * first else (1, 3) if last > 8 * first else (1, 2, 5)
    axes.xaxis.set(major_locator=LogLocator(subs=subs), major_formatter=EngFormatter(sep=""))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.grid()
    return low, high


def effect_plot(results: Results, found: Sequence[Effects]) -> Plot | None:
    """A panel for each setting, the commonest first, with a line for each method that has it."""
    having: dict[tuple[str, bool], list[Effects]] = {}
    for one in found:
        for name, effect in one.marginals.items():
            having.setdefault((name, effect.index.dtype.kind == "f"), []).append(one)
    if not having:
        return None
    style = looks(results, (one.method.name for one in found))
    shown = sorted(having.items(), key=lambda each: -len(each[1]))[:_MOST_PANELS]
    reach = 0.03 + max((effect - 0.5).abs().max() for one in found for effect in one.marginals.values())
    figure, panels, columns = panel_grid(len(shown), height=1.3)
    for place, (axes, ((name, numeric), some)) in enumerate(zip(panels, shown, strict=True)):
        axes.axhline(0.5, color=GREY, linewidth=0.6, linestyle="--")
        for one in some:
            effect = one.marginals[name]
            style[one.method.name].plot(axes, effect.index, effect.to_numpy(), ms=2, lw=0.8 if numeric else 0)
        if numeric and all(name in one.method.ranges and one.method.ranges[name].log for one in some):
            axes.set_xscale("log")
            low, high = axes.get_xlim()
            locator = LogLocator(subs=(1,) if high > 200 * low else (1, 3), numticks=6)
            axes.xaxis.set(major_locator=locator, major_formatter="{x:g}", minor_locator=NullLocator())
        axes.set(xlabel=shortened(name, 24), ylim=(0.5 - reach, 0.5 + reach))
        axes.set_ylabel("standing ↑" if place % columns == 0 else "")
    add_legend(figure, [replace(look, label=shortened(results.families[m], 34)) for m, look in style.items()])
    caption = (
        "Where a trial of the lowest budget with this value is expected to stand in its search, from 0 for the worst "
        "to 1 for the best, on average over the other settings and the data sets. It is the partial dependence of the "
        "forest behind the importances. What is best in a short trial need not be best in a long one."
    )
    return Plot(figure, "Marginal effect of each setting", caption)


def importance_table(results: Results, found: Sequence[Effects]) -> ReportTable:
    rows, data = [], []
    for one in found:
        ordered = sorted(one.importances.items(), key=lambda each: -each[1])
        title = results.families[one.method.name]
        listed = ", ".join(f"{name} {number(value, 2)}" for name, value in ordered)
        rows.append([title, listed, f"{one.trials:,}", number(one.explained, 2)])
        data += [(title, *each, one.trials, one.explained) for each in ordered]
    caption = (
        "A random forest predicts from its settings where a trial stands among its search's trials at the lowest "
        "budget. R² is the share of that variation which it explains on other trials, and a setting's importance is "
        "how far R² falls when that setting is shuffled. With an R² near 0 or below, these are noise."
    )
    frame = pd.DataFrame(data, columns=["method", "setting", "importance", "trials", "explained"])
    header = ["Method", "Importance", "Trials", "R²"]
    return ReportTable("Importance of the settings", caption, header, rows, frame, text_columns=2)


def rung_table(results: Results) -> ReportTable:
    data = searches.rung_agreement(results)
    data["share"] = data["kept"] / data["pairs"]
    columns = {}
    for rung in sorted(set(data["rung"]))[:6]:
        own = data.loc[data["rung"] == rung, ["method", "share", "pairs"]].itertuples(index=False)
        column = {method: Text(f"{share:.0%}", note=f"({pairs:,})") for method, share, pairs in own}
        columns[f"Rung {rung} to {rung + 1}"] = column
    titles = {family: family for family in results.families.values() if family in set(data["method"])}
    caption = (
        "Of the pairs of trials that went on from one budget to the next, counted in brackets, the share that kept "
        "their order; chance gives 50%. Only the best go on, and those are the hardest to order. A trial's score is "
        "its best so far, which favours the old order."
    )
    return method_table("How well a rung foretells the next", caption, titles, columns, data)


def edge_table(results: Results, edges: list[Edge]) -> ReportTable:
    """A row per crowded edge."""
    data = pd.DataFrame(edges).assign(datasets=[", ".join(edge.datasets) for edge in edges])
    rows = []
    for edge in edges:
        bound, winners = f"{edge.side}, {edge.bound:g}", f"{edge.count} of {edge.winners}"
        rows.append([results.titles[edge.method], edge.setting, bound, ", ".join(edge.datasets), winners])
    caption = (
        f"Settings whose winning value lies in the outer {EDGE_SHARE:.0%} of the searched range for a "
        "third of a method's cells, or for most cells (three or more) of one data set. A wider range may "
        "serve that method better."
    )
    header = ["Method", "Setting", "Bound", "Most winners on", "Winners there"]
    return ReportTable("Winners at the edge of a range", caption, header, rows, data, text_columns=4)


def range_table(results: Results) -> ReportTable:
    """A row for each range, with the methods that search it."""
    searched: dict[tuple[str, Range], list[str]] = {}
    methods = {results.families[method.name]: method.ranges for method in results.methods if method.ranges}
    for title, ranges in methods.items():
        for pair in ranges.items():
            searched.setdefault(pair, []).append(title)
    rows, data = [], []
    for (setting, limits), names in sorted(searched.items(), key=lambda each: -len(each[1])):
        others = [title for title in methods if title not in names]
        who = ", ".join(names)
        if len(names) > max(1, len(others)):
            who = f"All but {', '.join(others)}" if others else "All"
        scale = ("whole numbers, " if limits.integer else "") + ("logarithmic" if limits.log else "linear")
        rows.append([setting, who, scale, _shown(limits.lower), _shown(limits.upper)])
        data += [{"method": name, "setting": setting, **vars(limits)} for name in names]
    caption = (
        "The numeric settings that were searched. The embedding is searched only on data that has numbers."
    )
    header = ["Setting", "Methods", "Scale", "From", "To"]
    return ReportTable("Search ranges", caption, header, rows, pd.DataFrame(data), text_columns=3)


def winner_table(results: Results) -> ReportTable:
    """A row for each method and setting, and a column for each group of data sets. The CSV has every cell's winner."""
    keys = ["dataset", "method", "split", "seed"]
    cells = results.ok_cells[[*keys, "config"]].itertuples(index=False)
    records = [(*cell, *setting) for *cell, config in cells for setting in settings_of(config).items()]
    data = pd.DataFrame(records, columns=[*keys, "setting", "value"], dtype=object)
    groups = results.groups()
    group_of = {name: title for title, names in groups.items() for name in names}
    won: dict[str, dict[str, dict[str, list[object]]]] = {}
    for dataset, method, _, _, setting, value in records:
        won.setdefault(method, {}).setdefault(setting, {}).setdefault(group_of[dataset], []).append(value)
    rows = []
    for method, title in results.titles_of(won).items():
        rows.append([title])
        for setting, values in sorted(won[method].items()):
            rows.append([setting, *(_typical(values.get(group, [])) for group in groups)])
    caption = "The middle one of the values that won the searches, or of choices the commonest."
    return ReportTable("Winning settings", caption, ["Setting", *groups], rows, data)


def _typical(values: list[object]) -> str:
    numbers = sorted(each for each in values if isinstance(each, int | float) and not isinstance(each, bool))
    if values and len(numbers) == len(values):
        return _shown(numbers[(len(numbers) - 1) // 2])
    return str(max(values, key=values.count)) if values else GAP


def _shown(value: float) -> str:
    return (f"{value:,.0f}" if abs(value) >= 100 else f"{value:.2g}").replace("-", MINUS, value < 0)
