"""Scores by method and data set: means and medians over splits, and the spread among seeds."""

from __future__ import annotations

import numpy as np
import pandas as pd

from analysis.metrics import Metric, by_split
from analysis.report.formatting import GAP, MINUS, decimals_for, number, plus_minus
from analysis.report.tables.table import Entry, Table
from analysis.results import SCORE_NUMBERS, SCORE_TEXT, DatasetInfo, Results, complete
from analysis.statistics.seeds import over_seeds, spreads

SUMMARY_METRICS = ("ll", "rmse", "coverage95", "error", "ece")
_MEDIAN = "median_ll"


def summary(scores: pd.DataFrame, median: bool = False) -> pd.DataFrame:
    """A row per data set and method, in order of appearance, for the terminal.

    Columns: ``dataset``, ``method``; as "mean ± standard error" over the cells that did not fail, those of
    ``SUMMARY_METRICS`` that any row has ("" where one does not apply, the mean alone for one split); the mean
    ``depth`` as text; and the counts ``ok`` and ``failed``. With ``median``, that of the LL follows its mean.
    """
    every = complete(scores, SCORE_TEXT, SCORE_NUMBERS)
    scores = over_seeds(every, seeded=())
    present = scores[scores["status"] == "ok"].notna().any()
    metrics = [name for name in SUMMARY_METRICS if present[name]]
    if median and "ll" in metrics:
        metrics.insert(1, _MEDIAN)
    rows = []
    for dataset in scores["dataset"].unique():
        cells = scores[scores["dataset"] == dataset]
        texts = {name: _texts(by_split(cells, dataset, name)) for name in metrics if name != _MEDIAN}
        texts[_MEDIAN] = {str(m): f"{ll:.3f}" for m, ll in by_split(cells, dataset, "ll").median().items()}
        depths = by_split(cells, dataset, "depth").mean()
        for method, own in every[every["dataset"] == dataset].groupby("method", sort=False):
            ok = int((own["status"] == "ok").sum())
            shown = [texts[name].get(str(method), "").replace(MINUS, "-") for name in metrics]
            depth = f"{depths[method]:.1f}" if method in depths else ""
            rows.append([dataset, method, *shown, depth, ok, len(own) - ok])
    return pd.DataFrame(rows, columns=["dataset", "method", *metrics, "depth", "ok", "failed"])


def score_table(results: Results, metric: Metric) -> Table | None:
    """Methods x the data sets that have the metric. A fact about the model lists only methods that give it."""
    values = {info: by_split(results.scores, info.name, metric.name) for info in results.started()}
    values = {info: frame for info, frame in values.items() if not frame.empty}
    if not values:
        return None
    columns = [_column(results, info, frame, metric) for info, frame in values.items()]
    rows = [
        [Entry(title), *(column[name] for column in columns)]
        for name, title in results.titles.items()
        if metric.formula or any(name in frame for frame in values.values())
    ]
    data = pd.DataFrame(
        [
            (info.name, method, own.mean(), own.std(), own.sem(), own.count())
            for info, frame in values.items()
            for method, own in frame.items()
        ],
        columns=["dataset", "method", "mean", "standard_deviation", "standard_error", "splits"],
    )
    caption = f"{metric.description}: mean ± standard error over splits (the mean alone for one split)."
    if any(entry.mark == "best" for row in rows for entry in row):
        caption += " Bold is the best mean, where the methods have the same splits; it is not a test."
    if any(entry.note for row in rows for entry in row):
        caption += " An incomplete mean shows how many of the planned splits it covers."
    return Table(metric.label, caption, ["Method", *(info.name for info in values)], rows, data)


def median_table(results: Results, metric: Metric) -> Table | None:
    """Where a few splits go badly wrong, they rule the mean."""
    values = {info.name: by_split(results.scores, info.name, metric.name) for info in results.started()}
    worst = "min" if metric.direction >= 0 else "max"
    parts = {name: frame.agg(["median", worst]).T for name, frame in values.items() if len(frame) > 2}
    if not parts:
        return None
    data = pd.concat(parts, names=["dataset", "method"]).set_axis(["median", "worst"], axis=1)
    caption = f"{metric.description}: the median over splits, and in brackets the worst split."
    return _by_dataset(results, data, f"Median {metric.label}", caption, "({})")


def seed_table(results: Results, metric: Metric) -> Table | None:
    data = spreads(results.ok_cells, metric.name)
    if data.empty:
        return None
    caption = (
        f"{metric.description}: the standard deviation among the seeds of one split, pooled over splits."
    )
    if seeded := [info.name for info in results.datasets if info.seeded]:
        caption += (
            f" On {', '.join(seeded)}, the seed also draws the splits, so this includes their variation."
        )
    return _by_dataset(results, data, f"Spread of {metric.short} among seeds", caption, "({} seeds)")


def _by_dataset(results: Results, data: pd.DataFrame, title: str, caption: str, note: str) -> Table:
    """From a value and a note for each data set and method."""
    datasets = [info.name for info in results.datasets if info.name in data.index.unique("dataset")]
    counts = data.dtypes.iloc[1].kind == "i"
    rows = [[Entry(results.titles[method])] for method in results.scored_methods]
    for dataset in datasets:
        own = data.xs(dataset)
        decimals = decimals_for(own.iloc[:, 0], own.iloc[:, 0] if counts else [])
        for row, method in zip(rows, results.scored_methods, strict=True):
            if method not in own.index:
                row.append(Entry(GAP, "gap"))
                continue
            value, aside = own.loc[method].tolist()
            row.append(
                Entry(number(value, decimals), note=note.format(number(aside, 0 if counts else decimals)))
            )
    return Table(title, caption, ["Method", *datasets], rows, data.reset_index())


def _texts(values: pd.DataFrame) -> dict[str, str]:
    means, errors = values.mean(), values.sem()
    decimals = decimals_for(means, errors)
    return {method: plus_minus(means[method], errors[method], decimals) for method in values.columns}


def _column(results: Results, dataset: DatasetInfo, values: pd.DataFrame, metric: Metric) -> dict[str, Entry]:
    cells = results.scores[results.scores["dataset"] == dataset.name]
    failed = set(cells.loc[cells["status"] != "ok", "method"])
    entries = {
        name: Entry("failed", "failed") if name in failed else Entry(GAP, "gap") for name in results.titles
    }
    merits, counts = values.mean() * metric.direction, values.count()
    comparable = metric.direction != 0 and values.shape[1] > 1 and values.notna().all(axis=None)
    for method, text in _texts(values).items():
        best = comparable and np.isclose(merits[method], merits.max(), rtol=1e-12, atol=0)
        note = f"({counts[method]} of {dataset.splits})" if counts[method] < dataset.splits else ""
        entries[method] = Entry(text, "best" if best else "", note)
    return entries
