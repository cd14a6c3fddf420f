"""A user's table of figures that others published, for the report to show beside a run's."""

from pathlib import Path

import pandas as pd

from analysis.metrics import METRICS
from analysis.results import FIGURE_COLUMNS
from benchmark.data.schema import Column
from benchmark.errors import InputError
from benchmark.reading.conversion import values
from benchmark.reading.inference import Spelling
from benchmark.reading.options import ReadOptions
from benchmark.reading.sources import existing, open_table
from benchmark.reading.survey import distinct_texts, survey
from benchmark.reading.table import Table
from benchmark.reading.text import key, listing, quote, tidy

_NEEDED = ("dataset", "method", "metric", "mean")
_NUMBERS = ("mean", "spread", "splits")
_SPREADS = ("", "std", "std_error", "unclear")


def read_figures(path: Path) -> pd.DataFrame:
    """With the columns of the shipped figures. Its `method` becomes their `label`."""
    if existing(path).is_dir():
        raise InputError(f"{quote(str(path))} is a folder; name a table of figures.")
    table = open_table(path, _NEEDED, ReadOptions())
    optional = [
        name for name in ("spread", "spread_kind", "splits", "source", "protocol") if table.matches(name)
    ]
    positions = {name: table.find(name, "for published figures") for name in (*_NEEDED, *optional)}
    frame = _cells(table, positions)
    frame = frame.assign(
        **{name: frame[name].map(key) for name in ("metric", "spread_kind") if name in frame}
    )
    checks = [(name, frame[name].isna() | frame[name].eq(""), "a value") for name in _NEEDED]
    checks.append(("metric", ~frame["metric"].isin(list(METRICS)), f"one of {listing(list(METRICS), 8)}"))
    checks.append(
        ("mean", frame.map(lambda x: key(str(x))).duplicated(list(_NEEDED[:3])), "to be the only such figure")
    )
    if "spread_kind" in frame:
        checks.append(("spread_kind", ~frame["spread_kind"].isin(_SPREADS), "std, std_error or unclear"))
    for name, wrong, wanted in checks:
        if wrong.any():
            raise InputError(f"{table.at(wrong.idxmax(), positions[name])}: it needs {wanted}.")
    frame = frame.assign(label=frame["method"]).reindex(columns=FIGURE_COLUMNS).replace({"": None})
    words = {"spread_kind": "unclear", "source": path.name, "protocol": "Not stated.", "caution": ""}
    return frame.astype(dict.fromkeys(words, object)).fillna(words)


def _cells(table: Table, positions: dict[str, int]) -> pd.DataFrame:
    """By line. Text stays as it was typed."""
    numeric = {name: position for name, position in positions.items() if name in _NUMBERS}
    evidence, lines = survey(table, numeric.values())
    if not len(lines):
        raise InputError(f"{table.source} has no rows of data.")
    spelling = Spelling(table, evidence, ReadOptions())
    columns = {name: spelling.settle(position, Column(name)) for name, position in numeric.items()}
    cells: dict[str, list[object]] = {name: [] for name in positions}
    for chunk in table.chunks():
        for name, position in positions.items():
            if name in columns:
                cells[name] += values(table, chunk, position, columns[name]).tolist()
            else:
                texts, rows = distinct_texts(chunk.columns[position])
                cells[name] += [tidy(texts[row]) for row in rows]
    return pd.DataFrame(cells, index=lines)
