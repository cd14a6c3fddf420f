"""What lets a reader check the comparison: what each method spent, what failed, what is missing, and the data."""

import math

import pandas as pd

from analysis.report.formatting import amount, counted
from analysis.report.page import PageSection
from analysis.report.tables import ReportTable
from analysis.results import Results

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
    ("median_predict_milliseconds", "Prediction, ms", "milliseconds", "median"),
)


def section(results: Results) -> PageSection:
    tables = {"fairness": fairness_table, "failures": failure_table, "datasets": data_table}
    return PageSection("Fairness, failures and data", tables={n: make(results) for n, make in tables.items()})


def fairness_table(results: Results) -> ReportTable:
    """A row per method, failed cells included: their compute was spent too."""
    cells = results.cells
    cells = cells.assign(failed=cells["status"] != "ok", milliseconds=1000 * cells["predict_seconds"])
    totals = cells.groupby("method").agg(**{name: (column, how) for name, _, column, how in _FAIRNESS})
    totals = totals.loc[list(results.titles_of(totals.index))]
    untuned = totals.index.isin([method.name for method in results.methods if not method.tuned])
    totals.loc[untuned, totals.columns[2:]] = math.nan
    totals.loc[totals.index.isin(results.stepless), ["mean_steps", "median_parameters"]] = math.nan
    departures = {method.name: "; ".join(method.departures) for method in results.methods}
    words = {"departures": totals.index.map(departures)} if any(departures.values()) else {}
    rows = []
    for method, *values in totals.astype(float).itertuples():
        rows.append([results.titles[method], *(departures[method] for _ in words), *map(amount, values)])
    caption = (
        "Cells, failures and restarts are totals. Trials, model-based picks, optimiser steps (summed over all of a "
        "cell's networks, search included) and training seconds are means per cell. Parameters, forward passes per "
        "prediction and the time to predict a thousand rows, set-up included, are medians over the final models."
    )
    if words:
        caption += " Departures are from the way that the built-in networks are searched and trained."
    header = ["Method", *map(str.capitalize, words), *(heading for _, heading, _, _ in _FAIRNESS)]
    data = totals.assign(**words).reset_index()
    return ReportTable("What each method spent", caption, header, rows, data, text_columns=1 + len(words))


def failure_table(results: Results) -> ReportTable:
    """A row per data set, method and reason."""
    failed = results.failures[["dataset", "method", "split", "seed", "reason"]]
    rows = []
    for (dataset, method, reason), cells in failed.groupby(["dataset", "method", "reason"], sort=False):
        splits = ", ".join(map(str, sorted(set(cells["split"]))))
        title = results.titles[str(method)]
        rows.append([str(dataset), title, splits, str(reason) or "no reason was recorded"])
    caption = "A failure is the worst score that there can be, so its method ranks last on that data set."
    return ReportTable("Failed cells", caption, ["Data set", "Method", "Splits", "Reason"], rows, failed, 4)


def data_table(results: Results) -> ReportTable:
    """A row per planned data set."""
    rows = []
    for info in results.datasets:
        plan = f"{counted(info.splits, 'split')}, {info.test_share:.0%} to test"
        rows.append([info.name, info.task, f"{info.rows:,}", plan, info.splitting, info.note])
    header = ["Data set", "Task", "Rows", "Plan", "Splitting", "Note"]
    data = pd.DataFrame(results.datasets).drop(columns="methods", errors="ignore")
    return ReportTable("Data sets", "Every method sees the same splits.", header, rows, data, 6)
