"""The test scores on each data set: their means and medians over splits, and their spread among seeds."""

from collections.abc import Sequence

import pandas as pd

from analysis.metrics import MAIN, METRICS, Metric
from analysis.report.dots import BEYOND, Dot, Panel, dot_figure
from analysis.report.figures import Plot, looks
from analysis.report.formatting import decimals_for, number, shortened
from analysis.report.page import PageSection
from analysis.report.tables import MANY_METHODS, NO_VALUE, ReportTable, Text, dataset_table, mean_texts
from analysis.results import MANY_DATASETS, Results
from analysis.statistics.failures import known, shared, summarised
from analysis.statistics.seeds import spreads
from analysis.statistics.standings import Standings

_OWN_TABLE = [name for name, m in METRICS.items() if m.role in ("main", "tested") or name == "coverage95"]
_MEANS = "mean ± standard error over splits (the mean alone for one split)"


def section(results: Results, tasks: Sequence[Standings]) -> PageSection:
    present = [name for name in METRICS if name != "depth" and results.ok[name].notna().any()]
    tables: dict[str, ReportTable | None]
    tables = {f"scores-{name}": score_table(results, METRICS[name]) for name in present if name in _OWN_TABLE}
    tables["scores-other"] = other_score_table(results, [name for name in present if name not in _OWN_TABLE])
    tables |= {f"medians-{name}": median_table(results, METRICS[name]) for name in ("ll", "rmse")}
    tables |= {f"seeds-{name}": seed_table(results, m) for name, m in METRICS.items() if m.role == "main"}
    plots = {f"scores-{one.task}": score_plot(results, one) for one in tasks}
    return PageSection("Scores by data set", plots, folded=tables)


def score_plot(results: Results, standings: Standings) -> Plot | None:
    """Per main metric: a panel for each data set, unless they are many, and the mean rank."""
    if not standings.cells.duplicated("method").any():  # one score each, which the page's picture shows
        return None
    blocks = []
    for metric in (METRICS[name] for name in MAIN[standings.task]):
        block, ranking = list(score_panels(standings, metric).values()), standings.ranking(metric.name)
        if ranking and len(block) > 1:
            dots = _spread_dots(ranking.complete.agg(["mean", "std"]).T.dropna(subset="mean"))
            title, label = f"mean rank ({len(ranking.complete)})", f"rank by {metric.short} ↓"
            overall = Panel(title, label, dots, -1, overall=True, places=len(dots))
            block = [*block, overall] if len(results.started()) <= MANY_DATASETS else [overall]
        blocks.append(block[: MANY_DATASETS + 1])
    caption = "Mean and one standard deviation over the splits that the methods share, counted in brackets."
    if blocks[0][-1].overall:
        caption += " Shaded panels: the mean rank and its standard deviation over that many data sets."
    figure = dot_figure(blocks, looks(results, standings.methods))
    return Plot(figure, f"Test scores, {standings.task}", f"{caption} {BEYOND}")


def score_panels(standings: Standings, metric: Metric) -> dict[str, Panel]:
    """By data set, show each method's mean and standard deviation over the shared splits."""
    found = summarised(shared(standings.alongside, metric.name)).reset_index("dataset")
    panels = {}
    for name in (info.name for info in standings.datasets):
        own = found[found["dataset"] == name]
        title = f"{shortened(name, 15)} ({max(own['splits'], default=0)})"
        dots = _spread_dots(own[["mean", "standard_deviation"]])
        panels[name] = Panel(title, metric.label, dots, metric.direction)
    return panels


def _spread_dots(means_and_deviations: pd.DataFrame) -> dict[str, Dot]:
    return {name: Dot(mean, mean - std, mean + std) for name, mean, std in means_and_deviations.itertuples()}


def score_table(results: Results, metric: Metric) -> ReportTable:
    """Give each method's mean over its own splits, on the data sets that have the metric."""
    rows = known(results.scores, metric.name)
    data, planned = summarised(rows), {info.name: info.splits for info in results.datasets}
    merits, splits = data["mean"] * metric.direction, rows.groupby("dataset")["split"].nunique()
    alike = data["splits"].eq(splits, level="dataset").groupby("dataset").transform("all")
    best = alike & (merits.groupby("dataset").rank(method="min", ascending=False) == 1) & (merits != 0)
    stacked = len(results.datasets) > MANY_DATASETS and len(results.methods) > MANY_METHODS
    entries, texts = {}, mean_texts(data)
    for key, count, failed, bold in data[["splits", "failed"]].assign(best=best).itertuples():
        text, error, note = texts[key], "", ""
        if stacked and " ± " in text:
            text, error = text.split(" ", 1)
        if count < planned[key[0]] and not failed:
            note = f"({count} of {planned[key[0]]})"
        entries[key] = Text(text, "failed" if failed else "best" if bold else "", f"{error} {note}".strip())
    caption = f"{metric.description}: {_MEANS}. A mean that lacks planned splits shows how many it covers."
    if best.any():
        caption += " Bold is the best mean, where the methods have the same splits; it is not a test."
    return dataset_table(results, metric.label, caption, entries, data.reset_index())


def other_score_table(results: Results, metrics: Sequence[str]) -> ReportTable | None:
    """Give a row for each data set and method, and a column for each of these metrics."""
    if not metrics:
        return None
    found = {name: summarised(known(results.scores, name)) for name in metrics}
    columns = {name: mean_texts(data) for name, data in found.items()}
    rows: list[list[str | Text]] = []
    for info in results.started():
        rows.append([info.name])
        for method, title in results.titles.items():
            entries = [column.get((info.name, method), NO_VALUE) for column in columns.values()]
            rows += [[title, *entries]] if set(entries) != {NO_VALUE} else []
    meanings = " ".join(f"{METRICS[name].short}: {METRICS[name].description}." for name in columns)
    header = ["Method", *(METRICS[name].label for name in columns)]
    data = pd.concat(found, names=["metric"]).reset_index()
    return ReportTable("Other scores", f"The {_MEANS}. {meanings}", header, rows, data)


def median_table(results: Results, metric: Metric) -> ReportTable | None:
    """A few splits that go badly wrong rule a mean. So give medians on gap splits, and where they change the leader."""
    groups = known(results.scores, metric.name).groupby(["dataset", "method"])["value"]
    data = groups.agg(mean="mean", median="median", worst="min" if metric.direction > 0 else "max")
    data = data[groups.size() > 2]
    leaders = (data[["mean", "median"]] * metric.direction).groupby("dataset").idxmax()
    if (leaders["mean"] == leaders["median"]).all() and all(d.splitting != "gap" for d in results.datasets):
        return None
    caption = f"{metric.description}: the median over splits, and in brackets the worst split."
    return _noted(results, data[["median", "worst"]], f"Median {metric.label}", caption)


def seed_table(results: Results, metric: Metric) -> ReportTable | None:
    if not results.cells["seed"].nunique() > 1:
        return None
    caption = f"{metric.description}: the standard deviation among the seeds of one split, pooled over splits"
    caption += ", and in brackets the seeds."
    if seeded := ", ".join(info.name for info in results.datasets if info.seeded):
        caption += f" On {seeded}, the seed also draws the splits, so this includes their variation."
    data = spreads(results.ok_cells, metric.name)
    return _noted(results, data, f"Spread of {metric.short} among seeds", caption)


def _noted(results: Results, data: pd.DataFrame, title: str, caption: str) -> ReportTable:
    """Lay out the first column, with the second in brackets, by data set and method."""
    entries = {}
    for _, own in data.groupby("dataset"):
        decimals = decimals_for(own.iloc[:, 0], [])
        for key, value, aside in own.itertuples():
            note = number(aside, 0 if isinstance(aside, int) else decimals)
            entries[key] = Text(number(value, decimals), note=f"({note})")
    return dataset_table(results, title, caption, entries, data.reset_index())
