"""The test scores: their means and medians over splits, their spread among seeds, and the page's one picture."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from analysis.metrics import MAIN, METRICS, Metric
from analysis.report.dots import BEYOND, Dot, Panel, dot_figure
from analysis.report.figures import Plot, looks
from analysis.report.formatting import decimals_for, number, shortened
from analysis.report.page import PageSection
from analysis.report.sections.comparisons import mean_rank_panel
from analysis.report.tables import ReportTable, Text, mean_texts, method_table
from analysis.results import DatasetInfo, Results
from analysis.statistics.failures import summarised
from analysis.statistics.seeds import spreads
from analysis.statistics.standings import Ranking, Standings

ON_NEW_ROWS = ("ll", "rmse", "crps", "error")


def section(results: Results, standings: Sequence[Standings]) -> PageSection:
    tables = {f"scores-{name}": score_table(results, metric) for name, metric in METRICS.items()}
    tables |= {f"medians-{name}": median_table(results, METRICS[name]) for name in ("ll", "rmse")}
    tables |= {f"seeds-{name}": seed_table(results, m) for name, m in METRICS.items() if m.role == "main"}
    tables |= {f"new-rows-{name}": new_row_table(results, METRICS[name]) for name in ON_NEW_ROWS}
    first = {f"{kind}-{name}" for kind in ("scores", "seeds") for names in MAIN.values() for name in names}
    first |= {f"new-rows-{one.lead}" for one in standings}
    if any(info.splitting == "gap" for info in results.datasets):
        first |= {"medians-ll", "scores-coverage95"}
    return PageSection(
        "Scores",
        plots={f"scores-{one.task}": score_plot(results, one) for one in standings},
        tables={name: table for name, table in tables.items() if name in first},
        folded={name: table for name, table in tables.items() if name not in first},
    )


def score_plot(results: Results, standings: Standings) -> Plot | None:
    """Per main metric: a panel for each data set, then any mean rank, as in the paper's figure 3."""
    if not standings.methods:
        return None
    blocks = []
    for metric in (METRICS[name] for name in MAIN[standings.task]):
        block = [score_panel(results, info.name, metric) for info in standings.datasets]
        if metric.name in standings.rankings and len(block) > 1:
            block.append(_rank_panel(standings.rankings[metric.name], metric))
        blocks.append(block)
    figure = dot_figure(blocks, looks(results, standings.methods))
    remark = "Mean ± one standard deviation; n in brackets."
    caption = "Mean and one standard deviation over the splits that the methods share, counted in brackets."
    if blocks[0][-1].overall:
        caption += " Shaded panels: the mean rank and its standard deviation over that many data sets."
    return Plot(figure, f"Test scores, {standings.task}", f"{caption} {BEYOND}", remark)


def lead_plot(results: Results, standings: Sequence[Standings]) -> Plot | None:
    """The one picture: each task's first metric, with the best method on top. It is narrow, to suit one column."""
    panels = []
    for one in standings:
        ranking, metric = one.rankings.get(one.lead), METRICS[one.lead]
        if ranking and len(ranking.complete) > 1:
            title = f"{one.task}, {len(ranking.complete)} data sets"
            panels.append(mean_rank_panel(ranking, title, f"mean rank by {metric.short} ↓"))
        else:
            panels.append(score_panel(results, one.datasets[0].name, metric))
    if not panels:
        return None
    style = looks(results, (method for one in standings for method in one.methods))
    merits = {method: panels[0].direction * dot.value for method, dot in panels[0].dots.items()}
    shown = sorted(style, key=lambda method: -merits.get(method, -math.inf))
    figure = dot_figure([panels], {method: style[method] for method in shown})
    figure.set_figwidth(2.1 + 1.7 * len(panels))
    remark = "Best on top." if len(panels) == 1 else "In the order of the first panel."
    caption = (
        "A mean rank comes with its 95% interval over data sets, and one data set's score with its standard "
        "deviation over the splits counted in brackets. Overlapping bars are no test."
    )
    return Plot(figure, "The methods in order", caption, remark)


def score_panel(results: Results, dataset: str, metric: Metric) -> Panel:
    """Each method's mean and standard deviation over the shared splits of one data set."""
    shared = results.by_split(dataset, metric.name).dropna()
    gaps = dict.fromkeys(results.failed_on(dataset), "failed")
    gaps |= dict.fromkeys(shared.columns, "no shared split")
    dots = _spread_dots(shared)
    return Panel(f"{shortened(dataset, 15)} ({len(shared)})", metric.label, dots, metric.direction, gaps)


def _rank_panel(ranking: Ranking, metric: Metric) -> Panel:
    panel = mean_rank_panel(ranking, f"mean rank ({len(ranking.complete)})", f"rank by {metric.short} ↓")
    return replace(panel, dots=_spread_dots(ranking.complete), overall=True)


def _spread_dots(values: pd.DataFrame) -> dict[str, Dot]:
    """Each column's mean and standard deviation; nothing if there are no rows."""
    found = summarised(values).dropna(subset="mean")[["mean", "standard_deviation"]]
    return {name: Dot(mean, mean - std, mean + std) for name, mean, std in found.itertuples()}


def score_table(results: Results, metric: Metric) -> ReportTable | None:
    """Methods x the data sets that have the metric. A fact about the model lists only methods that give it."""
    values = {info: results.by_split(info.name, metric.name) for info in results.started()}
    values = {info: frame for info, frame in values.items() if not frame.empty}
    if not values:
        return None
    columns = {info.name: _column(results, info, frame, metric) for info, frame in values.items()}
    having = {method for frame in values.values() for method in frame}
    titles = {name: title for name, title in results.titles.items() if metric.formula or name in having}
    entries = [entry for column in columns.values() for entry in column.values()]
    data = pd.concat({info.name: summarised(frame) for info, frame in values.items()}, names=["dataset"])
    caption = f"{metric.description}: mean ± standard error over splits (the mean alone for one split)."
    if any(entry.mark == "best" for entry in entries):
        caption += " Bold is the best mean, where the methods have the same splits; it is not a test."
    if any(entry.note for entry in entries):
        caption += " An incomplete mean shows how many of the planned splits it covers."
    if data["failed"].any():
        caption += " A failed split has the worst possible score, and so has its mean."
    return method_table(metric.label, caption, titles, columns, data.reset_index())


def new_row_table(results: Results, metric: Metric) -> ReportTable | None:
    """The table of scores without the test rows that copy a training row, for the data sets that have many."""
    table = score_table(results.new_rows, metric)
    if not table:
        return None
    header = ["Method", *(f"{name} ({results.copied[name]:.0%} copies)" for name in table.header[1:])]
    caption = f"Test rows that copy a training row are left out. {table.caption}"
    return replace(table, title=f"{metric.label} on new rows", caption=caption, header=header)


def _column(results: Results, dataset: DatasetInfo, values: pd.DataFrame, metric: Metric) -> dict[str, Text]:
    entries = dict.fromkeys(results.failed_on(dataset.name), Text("failed", "failed"))
    merits, counts = values.mean() * metric.direction, values.count()
    comparable = metric.direction != 0 and values.shape[1] > 1 and values.notna().all(axis=None)
    for method, text in mean_texts(values).items():
        if math.isinf(merits[method]):
            entries[method] = Text(text, "failed")
            continue
        best = comparable and np.isclose(merits[method], merits.max(), rtol=1e-12, atol=0)
        note = f"({counts[method]} of {dataset.splits})" if counts[method] < dataset.splits else ""
        entries[method] = Text(text, "best" if best else "", note)
    return entries


def median_table(results: Results, metric: Metric) -> ReportTable | None:
    """Where a few splits go badly wrong, they rule the mean."""
    values = {info.name: results.by_split(info.name, metric.name) for info in results.started()}
    worst = "min" if metric.direction >= 0 else "max"
    parts = {name: frame.agg(["median", worst]).T for name, frame in values.items() if len(frame) > 2}
    if not parts:
        return None
    data = pd.concat(parts, names=["dataset", "method"]).set_axis(["median", "worst"], axis=1)
    caption = f"{metric.description}: the median over splits, and in brackets the worst split."
    return _by_dataset(results, data, f"Median {metric.label}", caption, "({})")


def seed_table(results: Results, metric: Metric) -> ReportTable | None:
    data = spreads(results.ok_cells, metric.name)
    if data.empty:
        return None
    spread = "the standard deviation among the seeds of one split, pooled over splits"
    caption = f"{metric.description}: {spread}."
    if seeded := ", ".join(info.name for info in results.datasets if info.seeded):
        caption += f" On {seeded}, the seed also draws the splits, so this includes their variation."
    return _by_dataset(results, data, f"Spread of {metric.short} among seeds", caption, "({} seeds)")


def _by_dataset(results: Results, data: pd.DataFrame, title: str, caption: str, note: str) -> ReportTable:
    """Lay out a value and a note for each data set and method."""
    datasets = [info.name for info in results.datasets if info.name in data.index.unique("dataset")]
    counts = data.dtypes.iloc[1].kind == "i"
    columns = {}
    for dataset in datasets:
        own = data.xs(dataset)
        decimals = decimals_for(own.iloc[:, 0], own.iloc[:, 0] if counts else [])
        columns[dataset] = {
            method: Text(number(value, decimals), note=note.format(number(aside, 0 if counts else decimals)))
            for method, value, aside in own.itertuples()
        }
    titles = results.titles_of(results.scores["method"])
    return method_table(title, caption, titles, columns, data.reset_index())
