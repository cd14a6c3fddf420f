"""Where the table lies in a text file or a sheet: titles above it, its header, and a totals row below."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from analysis.report.formatting import counted
from benchmark.errors import InputError
from benchmark.reading.dates import parse_date
from benchmark.reading.numerals import parse_numeral
from benchmark.reading.table import Chunk, Table
from benchmark.reading.text import NO_VALUE, key, tidy

Record = tuple[int, list[str]]
"""The line on which a row starts, and its cells."""

SAMPLE_RECORDS = 100

_TOTALS = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?")


@dataclass(frozen=True)
class Layout:
    """`names` may hold empty names. The rows of data start at `first_line`."""

    names: tuple[str, ...]
    named: bool
    first_line: int
    remarks: tuple[str, ...]
    late: bool = False
    """Whether empty rows lie between the header and the data."""


def is_empty(cells: Sequence[str]) -> bool:
    return not any(map(str.strip, cells))


def find_layout(source: str, sample: list[Record], expected: Sequence[str], header: int | None) -> Layout:
    """Find the header among the first non-empty records, helped by names that it is expected to hold."""
    if not sample:
        raise InputError(f"{source} is empty; export the table again.")
    if header is None:
        start, named = _find_start([cells for _, cells in sample], expected)
    elif header == 0:
        start, named = 0, False
    elif header in (lines := [line for line, _ in sample]):
        start, named = lines.index(header), True
    else:
        raise InputError(f"{source}: no row starts on line {header}; give --header the line of the names.")
    line, cells = sample[start]
    remarks = [f"Skipped {counted(start, 'line')} of text above line {line}."] if start else []
    if named:
        first_line = sample[start + 1][0] if start + 1 < len(sample) else 2**62
        return Layout(tuple(map(tidy, cells)), True, first_line, tuple(remarks), first_line > line + 1)
    width = max(len(cells) for _, cells in sample[start:])
    while all(is_empty(cells[width - 1 :]) for _, cells in sample[start:]):
        width -= 1
    remarks.append(f"There is no header, so the columns are named 1 to {width}.")
    return Layout(tuple(str(position + 1) for position in range(width)), False, line, tuple(remarks))


def _find_start(rows: list[list[str]], expected: Sequence[str]) -> tuple[int, bool]:
    """The first row of the table, and whether it is a header."""
    filled = [sum(bool(cell.strip()) for cell in cells) for cells in rows]
    usual = sorted(filled)[len(filled) // 2]
    wide = [position for position, count in enumerate(filled) if 2 * count >= usual]
    wanted = {key(name) for name in expected if not _is_value(name)}
    hits = [len(wanted.intersection(map(key, rows[position]))) for position in wide]
    if max(hits) > 0:
        # A row of group names may repeat a column's name; the header below it is fuller.
        start = wide[hits.index(max(hits))]
        repeated = start + 1 in wide and hits[wide.index(start + 1)] == max(hits)
        fuller = repeated and filled[start + 1] > filled[start] and not any(map(_is_value, rows[start + 1]))
        return start + fuller, True
    for position, cells in enumerate(rows):
        if _looks_like_data(cells, rows[position + 1 : position + 21]):
            return position, False
        if 2 * filled[position] > usual:
            break
    return position, True


def _is_value(cell: str) -> bool:
    numeral = parse_numeral(cell)
    return (numeral is not None and not numeral.unit) or parse_date(cell) is not None


def _looks_like_data(cells: list[str], below: list[list[str]]) -> bool:
    """Whether a row has numbers or dates wherever the rows below it have."""
    names = [cell.strip() for cell in cells if cell.strip()]
    if below and len(names) > 2 and names == [str(number) for number in range(len(names))]:
        return False  # the names that pandas gives to an array's columns
    if not any(map(_is_value, cells)) or (below and len(cells) < min(map(len, below))):
        return False
    for position, cell in enumerate(cells):
        if not _is_value(cell) and key(cell) not in NO_VALUE:
            under = [row[position] for row in below if position < len(row)]
            if 2 * sum(map(_is_value, under)) > len(under):
                return False
    return True


def without_totals(table: Table, labels: Mapping[int, Container[str]] | None = None) -> Table:
    """Drop a last row that starts with "Total" or its like, unless that is a label of its column.

    A label stands further up too, or is among the keys that `labels` gives for the column's position.
    """
    if not table.laid_out:
        return table
    return replace(table, chunks=lambda: _without_totals(table.chunks(), table.remarks, labels or {}))


def _without_totals(
    chunks: Iterator[Chunk], remarks: list[str], labels: Mapping[int, Container[str]]
) -> Iterator[Chunk]:
    last = None
    for chunk in chunks:
        if last is not None:
            yield last
        last = chunk
    if last is None:
        return
    for position, column in enumerate(last.columns):
        cell = column[-1].as_py()
        if cell is None or not str(cell).strip():
            continue
        is_total = pa.types.is_string(column.type) and _TOTALS.fullmatch(key(cell))
        is_alone = is_total and 0 < pc.index(column, cell).as_py() == len(column) - 1
        if is_alone and key(cell) not in labels.get(position, ()):
            remark_once(remarks, f"Skipped line {last.lines[-1]}, a row of totals.")
            last = Chunk([cells[:-1] for cells in last.columns], last.lines[:-1])
        break
    yield last


def remark_once(remarks: list[str], remark: str) -> None:
    """Tables are walked twice, and a finding is reported once."""
    if remark not in remarks:
        remarks.append(remark)
