"""`convert`: from cells to raw inputs, for training and for prediction alike."""

from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow.compute as pc

from benchmark.data.dataset import Column
from benchmark.errors import InputError
from benchmark.reading.cells import parse_date, parse_numeral
from benchmark.reading.columns import Cells, distinct, numeral_shapes, plain_values, split_times, text_at
from benchmark.reading.labels import codes_of
from benchmark.reading.table import Chunk, Table
from benchmark.reading.text import quote, tidy


def convert(table: Table, chunk: Chunk, columns: Mapping[int, Column]) -> np.ndarray:
    """Give float64 rows x `columns`, which are keyed by position, and whose spelling has been settled."""
    raw = np.empty((len(columns), len(chunk.lines)))
    for values, (position, column) in zip(raw, columns.items(), strict=True):
        values[:] = np.nan if column.empty else _values(chunk.columns[position], column)
    if np.isinf(raw).any():
        place, row = np.argwhere(np.isinf(raw))[0]
        position = list(columns)[place]
        raise InputError(
            f"{table.at(chunk.lines[row], position)}: {quote(text_at(chunk.columns[position], row))} is infinite; "
            "replace it with a number, or empty the cell."
        )
    return raw.T


def whole_column(table: Table, chunks: Iterable[Chunk], position: int, column: Column) -> np.ndarray:
    return np.concatenate([convert(table, chunk, {position: column})[:, 0] for chunk in chunks])


def _values(cells: Cells, column: Column) -> np.ndarray:
    if column.kind == "category":
        return codes_of(cells, column.categories)
    for spelling in ("ISO", "UTC") if column.kind == "date" else (column.decimal or ".",):
        values = plain_values(cells, spelling)
        if values is not None and (values.dtype.kind == "M") == (column.kind == "date"):
            return _days(values) if column.kind == "date" else values
    if column.kind == "date":
        days, times = split_times(cells)
        values = _parsed(distinct(days), column)
        if times is None:
            return values
        seconds = _parsed(distinct(times), Column(column.name))
        return np.where(np.isnan(seconds), values, (86400 * values + seconds) / 86400)
    if not (shapes := numeral_shapes(cells)):
        return _parsed(distinct(cells), column)
    values = _parsed(shapes, column)
    digits = pc.replace_substring_regex(cells, f"[^0-9{column.decimal or '.'}]+", "")
    digits = pc.if_else(np.isnan(values), None, pc.replace_substring(digits, ",", "."))
    return np.copysign(digits.cast("float64").to_numpy(zero_copy_only=False), values)


def _parsed(found: tuple[list[str], np.ndarray], column: Column) -> np.ndarray:
    texts, rows = found
    return np.array([_value(tidy(text), column) for text in texts], np.float64)[rows]


def _days(times: np.ndarray) -> np.ndarray:
    """Round as `parse_date` does, so that a time has one value in all its forms."""
    minutes, second = times.astype("M8[m]"), np.timedelta64(1, "s")
    return ((minutes - np.datetime64(0, "m")) / second + (times - minutes) / second) / 86400


def _value(text: str, column: Column) -> float | None:
    """Give None for a missing value, the only other kind of cell that a settled column has."""
    if column.kind == "date":
        date = parse_date(text, column.pivot)
        return None if date is None else date.day_first if column.day_first else date.month_first
    numeral = parse_numeral(text)
    return None if numeral is None else numeral.comma if column.decimal == "," else numeral.point
