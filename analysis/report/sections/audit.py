"""What lets a reader check the comparison: what each method spent, what failed, what is missing, and the data."""

import math
from collections.abc import Sequence

import pandas as pd
from matplotlib.ticker import EngFormatter

from analysis.report.figures import Plot, add_legend, looks, panel_grid
from analysis.report.formatting import amount, counted
from analysis.report.page import PageSection
from analysis.report.tables import ReportTable, Text, method_table
from analysis.results import Results
from analysis.statistics.standings import Standings

_COSTS = {"steps": "optimiser steps per cell", "seconds": "training seconds per cell"}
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


def fairness_section(results: Results, standings: Sequence[Standings]) -> PageSection:
    plots = {f"compute-{one.task}": compute_plot(results, one) for one in standings}
    tables = {"fairness": fairness_table(results), "prediction-time": prediction_time_table(results)}
    return PageSection("Fairness", plots, tables)


def closing_sections(results: Results) -> list[PageSection]:
    gaps = {"failures": failure_table(results), "gaps": gap_table(results)}
    data = {"datasets": dataset_table(results)}
    return [PageSection("Gaps and failures", tables=gaps), PageSection("Data", tables=data)]


def score_and_costs(results: Results, datasets: list[str]) -> pd.DataFrame:
    """Methods x (``ll``, ``steps``, ``seconds``): means over the shared splits, and then over the data sets."""
    means = []
    for dataset in datasets:
        shared = results.by_split(dataset, "ll").dropna().index
        cells = results.ok[(results.ok["dataset"] == dataset) & results.ok["split"].isin(shared)]
        means.append(cells.groupby("method")[["ll", *_COSTS]].mean())
    return pd.concat(means).groupby("method").mean()


def compute_plot(results: Results, standings: Standings) -> Plot | None:
    """A panel per kind of cost and a mark per method, over the data sets that enter the mean rank."""
    if "ll" not in standings.rankings or not (datasets := list(standings.rankings["ll"].complete.index)):
        return None
    tuned = [method.name for method in results.methods if method.tuned]
    means = score_and_costs(results, datasets).filter(tuned, axis=0).dropna(subset="ll")
    costs = [name for name in _COSTS if (means[name] > 0).any()]
    if not costs:
        return None
    style = looks(results, means.index)
    figure, panels, _ = panel_grid(len(costs), height=2.4)
    for axes, cost in zip(panels, costs, strict=True):
        for method, look in style.items():
            look.plot(axes, means[cost][method], means["ll"][method], ms=5, mew=0.5)
        axes.set(xlim=(0, 1.08 * means[cost].max()), xlabel=_COSTS[cost], ylabel="mean test LL ↑")
        if cost == "steps":
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid()
    add_legend(figure, style.values())
    remark = f"Means over {counted(len(datasets), 'data set')}; upper left is best."
    caption = (
        "Test log-likelihood against the cost of a cell, both averaged over the shared splits and then over "
        "data sets. The cost includes the search and the final training, summed over all networks, so each "
        "member of an ensemble counts. Steps compare only among networks, and seconds only within one machine. "
        "For whether a gap in the score is real, see the paired differences."
    )
    return Plot(figure, f"Score against compute, {standings.task}", caption, remark)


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
    failed = results.cells.query("status != 'ok'")[["dataset", "method", "split", "seed", "reason"]]
    rows = []
    for (dataset, method, reason), cells in failed.groupby(["dataset", "method", "reason"], sort=False):
        splits = ", ".join(map(str, sorted(set(cells["split"]))))
        title = results.titles[str(method)]
        rows.append([str(dataset), title, splits, str(reason) or "no reason was recorded"])
    caption = (
        "A failed cell has no score. Its split is left out of that data set's ranks for every method, which "
        "flatters the method that failed. A method that failed on every split has no rank there."
    )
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
