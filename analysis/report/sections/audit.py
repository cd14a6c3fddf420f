"""What lets a reader check the comparison: what each method spent, what failed, what is missing, and the data."""

import itertools
import math

import pandas as pd

from analysis.report.formatting import amount, counted
from analysis.report.page import PageSection
from analysis.report.tables import Mark, ReportTable, Text, dataset_table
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
)


def sections(results: Results) -> list[PageSection]:
    times = {"prediction-time": prediction_time_table(results)}
    return [
        PageSection("Fairness", tables={"fairness": fairness_table(results)}, folded=times),
        PageSection(
            "Gaps and failures", tables={"failures": failure_table(results), "gaps": gap_table(results)}
        ),
        PageSection("Data", tables={"datasets": data_table(results)}),
    ]


def fairness_table(results: Results) -> ReportTable:
    """A row per method, failed cells included: their compute was spent too."""
    cells = results.cells.assign(failed=results.cells["status"] != "ok").groupby("method")
    totals = cells.agg(**{name: (column, how) for name, _, column, how in _FAIRNESS})
    totals = totals.loc[list(results.titles_of(totals.index))]
    untuned = totals.index.isin([method.name for method in results.methods if not method.tuned])
    totals.loc[untuned, totals.columns[2:]] = math.nan
    departures = {method.name: "; ".join(method.departures) for method in results.methods}
    words = {"departures": totals.index.map(departures)} if any(departures.values()) else {}
    rows = []
    for method, *values in totals.astype(float).itertuples():
        rows.append([results.titles[method], *(departures[method] for _ in words), *map(amount, values)])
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
    return ReportTable("What each method spent", caption, header, rows, data, text_columns=1 + len(words))


def prediction_time_table(results: Results) -> ReportTable:
    cells = results.ok_cells.groupby(["method", "dataset"])["predict_seconds"]
    data = (1000 * cells.median().dropna()).rename("milliseconds").reset_index()
    entries = {(dataset, method): amount(value) for method, dataset, value in data.itertuples(index=False)}
    caption = (
        "Milliseconds of one core, or of a GPU, for each thousand test rows, with all of a prediction's passes: the "
        "median over cells. Setting up the model is included, which weighs heavily on a small test set."
    )
    return dataset_table(results, "Prediction time", caption, entries, data)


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


def gap_table(results: Results) -> ReportTable | None:
    """Count each method's scores on each data set, unless every planned cell has one."""
    counts = results.scores.groupby(["dataset", "method", results.scores["status"] == "ok"]).size().to_dict()
    entries, data = {}, []
    for method, info in itertools.product(results.titles, results.datasets):
        ok, failed = (counts.get((info.name, method, state), 0) for state in (True, False))
        mark: Mark = "failed" if failed else "" if ok else "gap"
        entries[info.name, method] = Text(
            f"{ok} of {info.planned(method)}", mark, f"({failed} failed)" if failed else ""
        )
        data.append((info.name, method, ok, failed, info.planned(method)))
    frame = pd.DataFrame(data, columns=["dataset", "method", "ok", "failed", "planned"])
    if (frame["ok"] >= frame["planned"]).all():
        return None
    return dataset_table(results, "Gaps", "Splits that have a score, out of those planned.", entries, frame)


def data_table(results: Results) -> ReportTable | None:
    """A row per planned data set."""
    if not results.datasets:
        return None
    rows = []
    for info in results.datasets:
        plan = f"{counted(info.splits, 'split')}, {info.test_share:.0%} to test"
        rows.append([info.name, info.task, f"{info.rows:,}", plan, info.splitting, info.note])
    header = ["Data set", "Task", "Rows", "Plan", "Splitting", "Note"]
    data = pd.DataFrame(results.datasets).drop(columns="methods")
    return ReportTable("Data sets", "Every method sees the same splits.", header, rows, data, 6)
