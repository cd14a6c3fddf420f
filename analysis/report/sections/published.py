"""Published figures beside this run's."""

from typing import Any

import numpy as np
import pandas as pd

from analysis.metrics import METRICS, Metric
from analysis.report.formatting import decimals_for, plus_minus
from analysis.report.page import PageSection
from analysis.report.tables import NO_VALUE, ReportTable, Text
from analysis.results import Results
from analysis.statistics.failures import known, summarised

_COLUMNS = ["dataset", "label", "method", "mean", "spread", "spread_kind", "splits", "caution", "source"]
_SPREADS = {"std": "standard deviation", "std_error": "standard error", "unclear": "as in the source"}
_OURS = {(0,): "this run", (1,): "shipped", (0, 1): "this run and shipped"}


def section(results: Results, reference: str | None) -> PageSection:
    published = results.published.reindex(columns=[*_COLUMNS, "metric", "protocol"])
    published["caution"] = published["caution"].astype(object).where(published["caution"].notna(), "")
    published = published[published["dataset"].isin([info.name for info in results.started()])]
    tables = {
        f"published-{name}": _figure_table(results, figures, METRICS[str(name)], reference)
        for name, figures in published.groupby("metric")
    }
    tables["published-sources"] = _source_table(published)
    return PageSection("Published figures", folded=tables)


def _figure_table(
    results: Results, published: pd.DataFrame, metric: Metric, reference: str | None
) -> ReportTable:
    """Rows are the reference and then, method by method, this run's scores above the published ones."""
    datasets = [info.name for info in results.datasets if info.name in set(published["dataset"])]
    paired = []
    for base in published["method"].unique():
        paired += [*(method.name for method in results.methods if base and method.base == base), base]
    methods = list(dict.fromkeys([*([reference] if reference else []), *paired]))
    origins = results.cells.fillna({"shipped": 0}).groupby("method")["shipped"].unique()
    values, records = summarised(known(results.scores, metric.name)).to_dict("index"), []
    theirs = list(published[_COLUMNS].itertuples(index=False))
    for method in methods:
        for dataset in (name for name in datasets if (name, method) in values):
            own, origin = values[dataset, method], _OURS[tuple(sorted(origins[method]))]
            figures = (own["mean"], own["standard_error"], "std_error", own["splits"])
            records.append((dataset, f"{results.titles[method]}, {origin}", method, *figures, "", origin))
        records += [tuple(row) for row in theirs if row.method == method]
    data = pd.DataFrame(records, columns=_COLUMNS).astype({"spread": float, "splits": "Int64"})

    decimals = {name: decimals_for(group["mean"], group["spread"]) for name, group in data.groupby("dataset")}
    series: dict[tuple[str, str], list[Any]] = {}
    for row in data.itertuples():
        series.setdefault((row.label, row.spread_kind), []).append(row)
    rows = []
    for (label, kind), some in series.items():
        spread = f"(± {_SPREADS.get(kind, kind)})" if any(pd.notna(row.spread) for row in some) else ""
        first = Text(label, "best" if some[0].source in _OURS.values() else "", spread)
        entries = {row.dataset: _entry(row, decimals[row.dataset]) for row in some}
        rows.append([first, *(entries.get(name, NO_VALUE) for name in datasets)])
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


def _entry(row: Any, decimals: int) -> Text:
    if row.source not in _OURS.values():  # never pad a figure beyond the digits that its source gave
        given = (np.format_float_positional(value).partition(".")[2] for value in (row.mean, row.spread))
        decimals = min(decimals, max(map(len, given)))
    note = ("" if pd.isna(row.splits) else f"(n = {row.splits:.0f})") + (" †" if row.caution else "")
    return Text(plus_minus(row.mean, row.spread, decimals), note=note.strip())
