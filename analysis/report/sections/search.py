"""How the searches went: their progress, the effects of the settings, the ranges and the winners."""

import numpy as np
import pandas as pd
from matplotlib.ticker import EngFormatter, FixedLocator, LogLocator

from analysis.report.figures import Curve, Plot, curve_figure, looks, where
from analysis.report.formatting import GAP, MINUS, number
from analysis.report.page import PageSection
from analysis.report.tables import ReportTable, Text, method_table
from analysis.results import FEW_DATASETS, Range, Results
from analysis.statistics import searches
from analysis.statistics.failures import shared
from analysis.statistics.searches import EDGE_SHARE, Edge, settings_of

_NATS = (0, 0.05, 0.1, 0.3, 1, 3, 10, 100)


def section(results: Results, edges: list[Edge]) -> PageSection:
    folded = {"edges": edge_table(results, edges), "importance": importance_table(results)}
    folded |= {"rungs": rung_table(results), "ranges": range_table(results), "winners": winner_table(results)}
    return PageSection("Search", {"search": search_plot(results)}, folded=folded)


def search_plot(results: Results) -> Plot | None:
    """Draw a curve for each method and group of data sets, over the searches of the shared splits."""
    trials = results.trials.merge(shared(results.scores, "ll"), on=["dataset", "method", "split"])
    best, steps = searches.best_so_far(trials, ["dataset", "split", "seed", "method"])
    behind = best.rsub(best.max(axis=1).groupby(["dataset", "split", "seed"]).transform("max"), axis=0)
    found: dict[str, dict[str, Curve]] = {}
    for title, names in results.groups(FEW_DATASETS).items():
        for method, own in behind[behind.index.isin(names, "dataset")].groupby("method"):
            if np.isfinite(medians := own.median().to_numpy()).any():
                found.setdefault(title, {})[str(method)] = steps[own.index].mean() * searches.SHARES, medians
    if not found:
        return None
    figure = curve_figure(found, looks(results, results.titles))
    for axes in figure.axes:
        axes.set_yscale("symlog", linthresh=0.1)
        axes.set(xlabel="optimiser steps", ylabel="validation LL behind the best ↓", ylim=-0.005)
        axes.set_xscale("log", subs=())
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 3)), major_formatter=EngFormatter(sep=""))
        axes.yaxis.set(major_locator=FixedLocator(_NATS), major_formatter="{x:g}")
    caption = (
        "How far a search's best validation log-likelihood so far lies below the best that any method found on that "
        "split, against the steps spent: the median over the shared splits. The scale is logarithmic above 0.1. "
        "A curve that still falls at its end would gain from a longer search."
    )
    return Plot(figure, "Progress of the searches", caption)


def importance_table(results: Results) -> ReportTable:
    """A row for each method and setting, the most important first."""
    data = searches.effects_of_settings(results).sort_values("importance", ascending=False, kind="stable")
    rows = []
    for family in (each for each in dict.fromkeys(results.families.values()) if each in set(data["method"])):
        rows.append([family])
        for setting, own in where(data, method=family).groupby("setting", sort=False):
            effects = (f"{_shown(value)}: {mean:.2f}" for value, mean in own[["value", "standing"]].values)
            rows.append([str(setting), " · ".join(effects), number(own["importance"].iloc[0], 2)])
    caption = (
        "A random trial of the lowest budget stands in its search from 0, for the worst, to 1. The effect is the mean "
        "standing in each quarter of a setting's values, which is named by its median. The importance is the share of "
        "the variance that this explains. What is best in a short trial need not be best in a long one."
    )
    header = ["Setting", "Effect, as value: standing", "Importance"]
    return ReportTable("Effects and importance of the settings", caption, header, rows, data, text_columns=2)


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
    caption = "The numeric settings that were searched. The embedding is searched only on data with numbers."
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


def _shown(value: float | str) -> str:
    if isinstance(value, str):
        return value
    text = f"{abs(value):,.0f}" if abs(value) >= 100 else f"{abs(value):.2g}"
    return MINUS + text if value < 0 else text
