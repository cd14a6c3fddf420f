"""Published figures beside this run's."""

from __future__ import annotations

import numpy as np
import pandas as pd

from analysis.metrics import Metric, by_split
from analysis.report.formatting import GAP, decimals_for, plus_minus
from analysis.report.tables.table import Entry, Table
from analysis.results import Results

_COLUMNS = ["dataset", "label", "method", "mean", "spread", "spread_kind", "splits", "caution", "source"]
_SPREADS = {"std": "standard deviation", "std_error": "standard error", "unclear": "as in the source"}
_OURS = {(0,): "this run", (1,): "shipped", (0, 1): "this run and shipped"}


def published_table(results: Results, metric: Metric, reference: str | None) -> Table | None:
    """Rows are the reference and then, method by method, this run's scores above the published ones."""
    published = _relevant(results)
    published = published[published["metric"] == metric.name]
    if published.empty:
        return None
    datasets = [info.name for info in results.datasets if info.name in set(published["dataset"])]
    own_names = {
        base: [m.name for m in results.methods if m.base == base] for base in published["method"] if base
    }
    paired = [name for base in published["method"] for name in (*own_names.get(base, ()), base)]
    methods = list(dict.fromkeys([*([reference] if reference else []), *paired]))
    origins = results.ok_cells.fillna({"shipped": 0}).groupby("method")["shipped"].unique()
    records = []
    values = {dataset: by_split(results.scores, dataset, metric.name) for dataset in datasets}
    for method in methods:
        for dataset in datasets:
            if (own := values[dataset].get(method)) is not None:
                figures = (own.mean(), own.sem(), "std_error", own.count())
                origin = _OURS[tuple(sorted(origins[method]))]
                records.append((dataset, f"{results.titles[method]}, {origin}", method, *figures, "", origin))
        records += published.loc[published["method"] == method, _COLUMNS].itertuples(index=False, name=None)
    data = pd.DataFrame(records, columns=_COLUMNS).astype({"spread": float, "splits": "Int64"})

    decimals = {name: decimals_for(group["mean"], group["spread"]) for name, group in data.groupby("dataset")}
    rows = []
    for _, group in data.groupby(["label", "spread_kind"], sort=False):
        label, kind = group[["label", "spread_kind"]].iloc[0]
        entries = {row["dataset"]: _entry(row, decimals[row["dataset"]]) for _, row in group.iterrows()}
        spread = f"(± {_SPREADS.get(kind, kind)})" if group["spread"].notna().any() else ""
        first = Entry(label, "best" if group["source"].iloc[0] in _OURS.values() else "", spread)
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
    """The published rows of the data sets that this run has begun."""
    published = results.published.reindex(columns=[*_COLUMNS, "metric", "protocol"])
    published["caution"] = published["caution"].astype(object).where(published["caution"].notna(), "")
    return published[published["dataset"].isin([info.name for info in results.started()])]


def _entry(row: pd.Series, decimals: int) -> Entry:
    if row["source"] not in _OURS.values():  # never pad a figure beyond the digits that its source gave
        given = (np.format_float_positional(row[name]).partition(".")[2] for name in ("mean", "spread"))
        decimals = min(decimals, max(map(len, given)))
    note = ("" if pd.isna(row["splits"]) else f"(n = {row['splits']:.0f})") + (" †" if row["caution"] else "")
    return Entry(plus_minus(row["mean"], row["spread"], decimals), note=note.strip())
