"""Single winners and pools side by side, each against the reference's single winner, and what they cost."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from analysis.metrics import METRICS
from analysis.report.dots import BEYOND, Dot, Panel, dot_figure
from analysis.report.figures import Plot, looks
from analysis.report.formatting import amount, number
from analysis.report.page import PageSection
from analysis.report.sections.comparisons import ACROSS, across_entry, across_table, decimals_of, scale_of
from analysis.report.tables import ReportTable, Text
from analysis.results import Results
from analysis.statistics.standings import Standings, winners_and_pools

_COSTS = (
    "A cost includes the search and the final training, and every member of an ensemble. A winner and its pool come "
    "from one cell, whose seconds they share. Only networks take steps, and seconds compare only within one machine."
)


def section(
    results: Results, tasks: Sequence[tuple[Standings, Standings]], scores: ReportTable | None
) -> PageSection:
    """``tasks`` are the standings of the single winners and of the pools, and ``scores`` is the pools' main table."""
    plots, folded = {}, {"pools": scores}
    for winners, pools in tasks:
        if len(entrants := winners_and_pools(results, winners)):
            plots[f"compute-{winners.task}"] = compute_plot(results, winners, entrants)
            folded[f"compute-{winners.task}"] = compute_table(results, winners, entrants)
        if len(pools.cells) > len(pools.methods) and pools.comparisons:
            table = across_table(results, pools)
            folded[f"pools-differences-{pools.task}"] = replace(table, title=f"Pools: {table.title}")
    return PageSection("Pools and compute" if scores else "Compute", plots, folded=folded)


def compute_plot(results: Results, standings: Standings, entrants: pd.DataFrame) -> Plot | None:
    """Draw a line for each of `winners_and_pools`, best on top, with its difference and its costs."""
    metric, style = METRICS[standings.lead], looks(results, entrants["method"])
    lines = {}
    for entrant, method, pooled in entrants[["method", "pooled"]].itertuples():
        lines[entrant] = replace(style[method], label=style[method].label + (", pool" if pooled else ""))
    found = entrants["comparison"].dropna()
    dots = {str(entrant): Dot.of(one.across, one.verdict) for entrant, one in found.items()}
    if all(math.isnan(dot.low) for dot in dots.values()):
        return None
    gaps, steps = dict.fromkeys(lines, "the reference"), entrants["steps"] / 1000
    panels = [Panel(metric.label, scale_of(metric), dots, metric.direction, gaps, zero=True)]
    for title, unit, costs in (("Steps", "thousands", steps), ("Time", "seconds", entrants["seconds"])):
        if dots := {str(entrant): Dot(value) for entrant, value in costs.dropna().items()}:
            panels.append(
                Panel(title, f"{unit} a cell", dots, 0, dict.fromkeys(lines, "not counted"), zero=True)
            )
    caption = f"{_against(results, standings)} Hollow means that the test cannot tell. {_COSTS} {BEYOND}"
    return Plot(dot_figure([panels], lines), f"Score against compute, {standings.task}", caption)


def compute_table(results: Results, standings: Standings, entrants: pd.DataFrame) -> ReportTable:
    """Give the figure's numbers, with each one's share of the reference's steps."""
    metric = METRICS[standings.lead]
    decimals = decimals_of([one.across for one in entrants["comparison"].dropna()])
    rows: list[list[Any]] = []
    data = []
    for one in entrants.to_dict("records"):
        comparison, share = one.pop("comparison"), one.pop("share")
        name = results.titles[one["method"]] + (", pool" if one["pooled"] else "")
        difference = across_entry(comparison, decimals) if comparison else ""
        steps = [amount(one["steps"]), Text(number(share.mean, 2), note=share.ends(2))]
        rows.append([name, number(one["mean_rank"], 2), difference, *steps, amount(one["seconds"])])
        one |= share.columns("step_share")
        if comparison:
            one |= comparison.across.columns("difference")
            one |= {"p_adjusted": comparison.p_value, "verdict": comparison.verdict}
        data.append(one)
    header = ["Method", "Mean rank", scale_of(metric).capitalize(), "Steps", "Share of steps", "Seconds"]
    reading = "Bold marks a verdict, and two match only as closely as the interval says."
    caption = f"{_against(results, standings)} {reading} The share is of that winner's steps. {_COSTS}"
    return ReportTable(f"Score against compute, {standings.task}", caption, header, rows, pd.DataFrame(data))


def _against(results: Results, standings: Standings) -> str:
    reference = results.titles[standings.reference]
    return f"Each one's {METRICS[standings.lead].short} against that of the single winner of {reference}: {ACROSS}"
