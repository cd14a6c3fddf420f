"""Published figures beside this run's."""

import numpy as np
import pandas as pd

from analysis.metrics import METRICS, Metric
from analysis.report.formatting import decimals_for, plus_minus
from analysis.report.page import PageSection
from analysis.report.tables import NO_VALUE, ReportTable, Text
from analysis.results import Results
from analysis.statistics.failures import summarised

_COLUMNS = ["dataset", "label", "method", "mean", "spread", "spread_kind", "splits", "caution", "source"]
_SPREADS = {"std": "standard deviation", "std_error": "standard error", "unclear": "as in the source"}
_OURS = {(0,): "this run", (1,): "shipped", (0, 1): "this run and shipped"}


def section(results: Results, reference: str | None) -> PageSection:
    published = results.published.reindex(columns=[*_COLUMNS, "metric", "protocol"])
    published["caution"] = published["caution"].astype(object).where(published["caution"].notna(), "")
    published = published[published["dataset"].isin([info.name for info in results.started()])]
    tables = {f"published-{n}": _figure_table(results, published, m, reference) for n, m in METRICS.items()}
    tables["published-sources"] = _source_table(published)
    return PageSection("Published figures", folded=tables)


def _figure_table(
    results: Results, published: pd.DataFrame, metric: Metric, reference: str | None
) -> ReportTable | None:
    """Rows are the reference and then, method by method, this run's scores above the published ones."""
    published = published[published["metric"] == metric.name]
    if published.empty:
        return None
    datasets = [info.name for info in results.datasets if info.name in set(published["dataset"])]
    paired = []
    for base in published["method"].unique():
        paired += [*(method.name for method in results.methods if base and method.base == base), base]
    methods = list(dict.fromkeys([*([reference] if reference else []), *paired]))
    origins = results.cells.fillna({"shipped": 0}).groupby("method")["shipped"].unique()
    records = []
    values = {dataset: summarised(results.by_split(dataset, metric.name)) for dataset in datasets}
    for method in methods:
        for dataset in datasets:
            if method in values[dataset].index:
                own = values[dataset].loc[method]
                figures = (own["mean"], own["standard_error"], "std_error", own["splits"])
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
        first = Text(label, "best" if group["source"].iloc[0] in _OURS.values() else "", spread)
        rows.append([first, *(entries.get(dataset, NO_VALUE) for dataset in datasets)])
    caption = (
        f"{metric.description}: the mean over n splits. Each row names its spread; a standard deviation is "
        "the standard error times the root of n. The protocols differ, so this is context and not a ranking."
    )
    caption += "".join(f" † {caution}" for caution in data["caution"].unique() if caution)
    return ReportTable(f"{metric.label} beside published figures", caption, ["Source", *datasets], rows, data)


def _source_table(published: pd.DataFrame) -> ReportTable:
    """Where each published row comes from, and how its protocol differs from this run's."""
    groups = published.groupby(["source", "protocol"], sort=False)["label"]
    data = groups.agg(lambda labels: "; ".join(labels.unique())).reset_index()
    data = data[["label", "source", "protocol"]]
    caption = "Where the published figures come from, and how they were obtained."
    header = ["Rows", "Source", "How the protocol differs"]
    return ReportTable("Sources", caption, header, data.to_numpy().tolist(), data, text_columns=3)


def _entry(row: pd.Series, decimals: int) -> Text:
    if row["source"] not in _OURS.values():  # never pad a figure beyond the digits that its source gave
        given = (np.format_float_positional(row[name]).partition(".")[2] for name in ("mean", "spread"))
        decimals = min(decimals, max(map(len, given)))
    note = ("" if pd.isna(row["splits"]) else f"(n = {row['splits']:.0f})") + (" †" if row["caution"] else "")
    return Text(plus_minus(row["mean"], row["spread"], decimals), note=note.strip())
