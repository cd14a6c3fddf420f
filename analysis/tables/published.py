"""Published figures beside this run's."""

from __future__ import annotations

import numpy as np
import pandas as pd

from analysis.formatting import GAP, decimals_for, plus_minus
from analysis.metrics import Metric, by_split
from analysis.results import Results
from analysis.tables.table import Entry, Table

PUBLISHED_METRICS = ("ll", "ll_gaussian", "rmse")
_COLUMNS = ["dataset", "label", "method", "mean", "spread", "spread_kind", "splits", "caution", "source"]
_SPREADS = {"std": "standard deviation", "std_error": "standard error"}
_OURS = "this run"


def published_table(results: Results, metric: Metric, reference: str | None) -> Table | None:
    """Rows are the reference and then, method by method, this run's scores above the published ones."""
    published = _relevant(results)
    published = published[published["metric"] == metric.name]
    if published.empty:
        return None
    datasets = [info.name for info in results.datasets if info.name in set(published["dataset"])]
    methods = list(dict.fromkeys([*([reference] if reference else []), *published["method"]]))
    records = []
    values = {dataset: by_split(results.scores, dataset, metric.name) for dataset in datasets}
    for method in methods:
        for dataset in datasets:
            if (own := values[dataset].get(method)) is not None:
                figures = (own.mean(), own.sem(), "std_error", own.count())
                records.append((dataset, f"{results.titles[method]}, {_OURS}", method, *figures, "", _OURS))
        records += published.loc[published["method"] == method, _COLUMNS].itertuples(index=False, name=None)
    data = pd.DataFrame(records, columns=_COLUMNS)

    decimals = {name: decimals_for(group["mean"], group["spread"]) for name, group in data.groupby("dataset")}
    rows = []
    for _, group in data.groupby(["label", "spread_kind"], sort=False):
        label, kind = group[["label", "spread_kind"]].iloc[0]
        entries = {row["dataset"]: _entry(row, decimals[row["dataset"]]) for _, row in group.iterrows()}
        first = Entry(
            label, "best" if group["source"].iloc[0] == _OURS else "", f"(± {_SPREADS.get(kind, kind)})"
        )
        rows.append([first, *(entries.get(dataset, Entry(GAP, "gap")) for dataset in datasets)])
    caption = (
        f"{metric.description}: the mean over n splits. Each row names its spread; a standard deviation is "
        "the standard error times the root of n. The protocols differ, so this is context and not a ranking."
    )
    caption += "".join(f" † {caution}" for caution in data["caution"].unique() if caution)
    return Table(f"{metric.label} beside published figures", caption, ["Source", *datasets], rows, data)


def source_table(results: Results) -> Table | None:
    """Where each published row comes from, and how its protocol differs from this run's."""
    published = _relevant(results)
    if published.empty:
        return None
    groups = published.groupby(["source", "protocol"], sort=False)["label"]
    data = groups.agg(lambda labels: "; ".join(labels.unique())).reset_index()[
        ["label", "source", "protocol"]
    ]
    rows = [[Entry(text) for text in row] for row in data.itertuples(index=False)]
    caption = "Where the published figures come from, and how they were obtained."
    return Table(
        "Sources", caption, ["Rows", "Source", "How the protocol differs"], rows, data, text_columns=3
    )


def _relevant(results: Results) -> pd.DataFrame:
    """The published rows of the regression data sets that this run has begun."""
    published = results.published.reindex(columns=[*_COLUMNS, "metric", "protocol"])
    published["caution"] = published["caution"].astype(object).where(published["caution"].notna(), "")
    return published[published["dataset"].isin([info.name for info in results.started("regression")])]


def _entry(row: pd.Series, decimals: int) -> Entry:
    if row["source"] != _OURS:  # never pad a figure beyond the digits that its source gave
        given = (np.format_float_positional(row[name]).partition(".")[2] for name in ("mean", "spread"))
        decimals = min(decimals, max(map(len, given)))
    note = f"(n = {row['splits']:.0f})" + (" †" if row["caution"] else "")
    return Entry(plus_minus(row["mean"], row["spread"], decimals), note=note)
