"""Tables that let a reader check the comparison: what each method spent, what failed, what is missing."""

from __future__ import annotations

import math

import pandas as pd

from analysis.report.formatting import amount, counted
from analysis.report.tables.table import Entry, Table
from analysis.results import Results
from analysis.statistics.searches import EDGE_SHARE, Edge

_FAIRNESS = (
    # CSV column, heading, column of the scores, aggregate
    ("cells", "Cells", "status", "size"),
    ("failed_cells", "Failed cells", "failed", "sum"),
    ("failed_trials", "Failed trials", "failed_trials", "sum"),
    ("restarts", "Restarts", "restarts", "sum"),
    ("mean_trials", "Trials", "trials", "mean"),
    ("mean_model_based", "Model-based picks", "model_based", "mean"),
    ("mean_steps", "Steps", "steps", "mean"),
    ("mean_seconds", "Seconds", "seconds", "mean"),
    ("median_parameters", "Parameters", "parameters", "median"),
    ("median_passes", "Passes", "passes", "median"),
)


def fairness_table(results: Results) -> Table | None:
    """A row per method, failed cells included: their compute was spent too."""
    if results.scores.empty:
        return None
    cells = results.cells.assign(failed=results.cells["status"] != "ok").groupby("method")
    totals = cells.agg(**{name: (column, how) for name, _, column, how in _FAIRNESS})
    totals = totals.loc[[name for name in results.titles if name in totals.index]]
    totals.loc[totals.index.isin([m.name for m in results.methods if not m.tuned]), totals.columns[2:]] = (
        math.nan
    )
    departures = {m.name: "; ".join(m.departures) for m in results.methods}
    words = {"departures": totals.index.map(departures)} if any(departures.values()) else {}
    rows = [
        [Entry(results.titles[str(method)]), *(Entry(departures[str(method)]) for _ in words)]
        + [Entry(amount(float(value))) for value in row]
        for method, row in totals.iterrows()
    ]
    caption = (
        "Cells, failures and restarts are totals. Trials, model-based picks, optimiser steps (summed over "
        "all of a cell's networks, search included) and training seconds are means per cell. Parameters "
        "and forward passes per prediction are medians over the final models."
    )
    if words:
        caption += (
            " Departures are from the way that the built-in networks are searched and trained. The steps of a "
            "method that fits itself are only its share of the budget."
        )
    header = ["Method", *map(str.capitalize, words), *(heading for _, heading, _, _ in _FAIRNESS)]
    data = totals.assign(**words).reset_index()
    return Table("What each method spent", caption, header, rows, data, text_columns=1 + len(words))


def prediction_time_table(results: Results) -> Table | None:
    """Methods x data sets."""
    seconds = results.ok_cells.pivot_table("predict_seconds", "method", "dataset", "median")
    if seconds.empty:
        return None
    methods = [name for name in results.titles if name in seconds.index]
    shown = 1000 * seconds.loc[methods, [info.name for info in results.datasets if info.name in seconds]]
    rows = [[Entry(results.titles[name]), *(Entry(amount(ms)) for ms in shown.loc[name])] for name in methods]
    caption = (
        "Milliseconds of one core, or of a GPU, for each thousand test rows, with all of a prediction's passes: the "
        "median over cells. Setting up the model is included, which weighs heavily on a small test set."
    )
    data = shown.reset_index().melt("method", value_name="milliseconds").dropna()
    return Table("Prediction time", caption, ["Method", *shown.columns], rows, data)


def edge_table(results: Results, edges: list[Edge]) -> Table | None:
    """A row per crowded edge."""
    if not edges:
        return None
    data = pd.DataFrame(edges).assign(datasets=[", ".join(edge.datasets) for edge in edges])
    rows = [
        [
            Entry(results.titles[edge.method]),
            Entry(edge.setting),
            Entry(f"{edge.side}, {edge.bound:g}"),
            Entry(", ".join(edge.datasets)),
            Entry(f"{edge.count} of {edge.winners}"),
        ]
        for edge in edges
    ]
    caption = (
        f"Settings whose winning value lies in the outer {EDGE_SHARE:.0%} of the searched range for a "
        "third of a method's cells, or for most cells (three or more) of one data set. A wider range may "
        "serve that method better."
    )
    header = ["Method", "Setting", "Bound", "Most winners on", "Winners there"]
    return Table("Winners at the edge of a range", caption, header, rows, data, text_columns=4)


def failure_table(results: Results) -> Table | None:
    """A row per data set, method and reason."""
    failed = results.cells.loc[
        results.cells["status"] != "ok", ["dataset", "method", "split", "seed", "reason"]
    ]
    if failed.empty:
        return None
    rows = [
        [
            Entry(str(dataset)),
            Entry(results.titles[str(method)]),
            Entry(", ".join(map(str, sorted(set(cells["split"]))))),
            Entry(str(reason) or "no reason was recorded"),
        ]
        for (dataset, method, reason), cells in failed.groupby(["dataset", "method", "reason"], sort=False)
    ]
    caption = (
        "A failed cell has no score. Its split is left out of that data set's ranks for every method, which "
        "flatters the method that failed. A method that failed on every split has no rank there."
    )
    return Table("Failed cells", caption, ["Data set", "Method", "Splits", "Reason"], rows, failed, 4)


def progress_table(results: Results) -> Table | None:
    """Methods x data sets, or None if every planned cell has a score."""
    counts = results.scores.groupby(["dataset", "method", results.scores["status"] == "ok"]).size().to_dict()
    rows, data = [], []
    for method, title in results.titles.items():
        row = [Entry(title)]
        for info in results.datasets:
            ok, failed = (counts.get((info.name, method, state), 0) for state in (True, False))
            note = f"({failed} failed)" if failed else ""
            planned = info.planned(method)
            row.append(Entry(f"{ok} of {planned}", "failed" if failed else "" if ok else "gap", note))
            data.append((info.name, method, ok, failed, planned))
        rows.append(row)
    frame = pd.DataFrame(data, columns=["dataset", "method", "ok", "failed", "planned"])
    if (frame["ok"] >= frame["planned"]).all():
        return None
    header = ["Method", *(info.name for info in results.datasets)]
    return Table("Gaps", "Splits that have a score, out of those planned.", header, rows, frame)


def dataset_table(results: Results) -> Table | None:
    """A row per planned data set."""
    if not results.datasets:
        return None
    rows = [
        [
            Entry(info.name),
            Entry(info.task),
            Entry(f"{info.rows:,}"),
            Entry(f"{counted(info.splits, 'split')}, {info.test_share:.0%} to test"),
            Entry(info.splitting),
            Entry(info.note),
        ]
        for info in results.datasets
    ]
    header = ["Data set", "Task", "Rows", "Plan", "Splitting", "Note"]
    data = pd.DataFrame(results.datasets).drop(columns="methods")
    return Table("Data sets", "Every method sees the same splits.", header, rows, data, 6)
