"""What was searched, and what won."""

from __future__ import annotations

import pandas as pd

from analysis.report.formatting import GAP, MINUS
from analysis.report.tables.table import Entry, Table
from analysis.results import Range, Results
from analysis.statistics.searches import settings_of


def range_table(results: Results) -> Table | None:
    """A row for each range, with the methods that search it."""
    searched: dict[tuple[str, Range], list[str]] = {}
    methods = {results.families[method.name]: method.ranges for method in results.methods if method.ranges}
    for title, ranges in methods.items():
        for pair in ranges.items():
            searched.setdefault(pair, []).append(title)
    if not searched:
        return None
    rows, data = [], []
    for (setting, limits), names in sorted(searched.items(), key=lambda each: -len(each[1])):
        others = [title for title in methods if title not in names]
        who = ", ".join(names)
        if len(names) > max(1, len(others)):
            who = f"All but {', '.join(others)}" if others else "All"
        scale = ("whole numbers, " if limits.integer else "") + ("logarithmic" if limits.log else "linear")
        rows.append(list(map(Entry, (setting, who, scale, _shown(limits.lower), _shown(limits.upper)))))
        data += [{"method": name, "setting": setting, **vars(limits)} for name in names]
    caption = (
        "The numeric settings that were searched. The embedding is searched only on data that has numbers."
    )
    return Table(
        "Search ranges", caption, ["Setting", "Methods", "Scale", "From", "To"], rows, pd.DataFrame(data), 3
    )


def winner_table(results: Results) -> Table | None:
    """A row for each method and setting, and a column for each data set. The CSV has every cell's winner."""
    cells = results.ok_cells
    data = pd.DataFrame(
        [
            (*cell, *setting)
            for *cell, config in cells[["dataset", "method", "split", "seed", "config"]].itertuples(
                index=False
            )
            for setting in settings_of(config).items()
        ],
        columns=["dataset", "method", "split", "seed", "setting", "value"],
        dtype=object,
    )
    if data.empty:
        return None
    datasets = [info.name for info in results.datasets if info.name in set(data["dataset"])]
    rows = []
    for method, title in results.titles.items():
        for place, (setting, own) in enumerate(data[data["method"] == method].groupby("setting")):
            typical = [_typical(own.loc[own["dataset"] == name, "value"].tolist()) for name in datasets]
            rows.append(list(map(Entry, ("" if place else title, str(setting), *typical))))
    caption = "The middle one of the values that won a data set's searches, or of choices the commonest."
    return Table("Winning settings", caption, ["Method", "Setting", *datasets], rows, data, text_columns=2)


def _typical(values: list[object]) -> str:
    numbers = sorted(each for each in values if isinstance(each, int | float) and not isinstance(each, bool))
    if values and len(numbers) == len(values):
        return _shown(numbers[(len(numbers) - 1) // 2])
    return str(max(values, key=values.count)) if values else GAP


def _shown(value: float) -> str:
    return (f"{value:,.0f}" if abs(value) >= 100 else f"{value:.2g}").replace("-", MINUS, value < 0)
