"""What lets a reader check the comparison: what each method spent, what failed, what is missing, and the data."""

import math

import pandas as pd

from analysis.report.formatting import amount, counted
from analysis.report.page import PageSection
from analysis.report.tables import ReportTable, Text, method_table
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


def fairness_section(results: Results) -> PageSection:
    folded = {"prediction-time": prediction_time_table(results)}
    return PageSection("Fairness", tables={"fairness": fairness_table(results)}, folded=folded)


def closing_sections(results: Results) -> list[PageSection]:
    gaps = PageSection(
        "Gaps and failures", {}, {"failures": failure_table(results)}, {"gaps": gap_table(results)}
    )
    return [gaps, PageSection("Data", tables={"datasets": dataset_table(results)})]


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
    """Methods x data sets."""
    seconds = results.ok_cells.pivot_table("predict_seconds", "method", "dataset", "median")
    titles = results.titles_of(seconds.index)
    shown = 1000 * seconds.loc[list(titles), [info.name for info in results.datasets if info.name in seconds]]
    columns = {str(name): values.map(amount).to_dict() for name, values in shown.items()}
    caption = (
        "Milliseconds of one core, or of a GPU, for each thousand test rows, with all of a prediction's passes: the "
        "median over cells. Setting up the model is included, which weighs heavily on a small test set."
    )
    data = shown.reset_index().melt("method", value_name="milliseconds").dropna()
    return method_table("Prediction time", caption, titles, columns, data)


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
    """Methods x data sets, or None if every planned cell has a score."""
    counts = results.scores.groupby(["dataset", "method", results.scores["status"] == "ok"]).size().to_dict()
    rows, data = [], []
    for method, title in results.titles.items():
        row: list[str | Text] = [title]
        for info in results.datasets:
            ok, failed = (counts.get((info.name, method, state), 0) for state in (True, False))
            note = f"({failed} failed)" if failed else ""
            planned = info.planned(method)
            row.append(Text(f"{ok} of {planned}", "failed" if failed else "" if ok else "gap", note))
            data.append((info.name, method, ok, failed, planned))
        rows.append(row)
    frame = pd.DataFrame(data, columns=["dataset", "method", "ok", "failed", "planned"])
    if (frame["ok"] >= frame["planned"]).all():
        return None
    header = ["Method", *(info.name for info in results.datasets)]
    return ReportTable("Gaps", "Splits that have a score, out of those planned.", header, rows, frame)


def dataset_table(results: Results) -> ReportTable | None:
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
