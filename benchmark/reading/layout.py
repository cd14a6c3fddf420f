"""Finds the table in a text file or a sheet, between any titles above it and any totals and notes below."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from analysis.report.formatting import counted
from benchmark.data.dataset import Column, numbered
from benchmark.errors import InputError
from benchmark.reading.cells import parse_date, parse_numeral
from benchmark.reading.columns import FEW, Cells, distinct, flags, is_blank, plain_values, text_at
from benchmark.reading.table import Chunk, Table
from benchmark.reading.text import NO_VALUE, key, tidy

Record = tuple[int, list[str]]
"""The line on which a row starts, and its cells."""

SAMPLE_RECORDS = 100

_SUMMARY = re.compile(
    r"((grand |overall )?(totals?|sum|summe|gesamt|average|avg|mean)|(?P<also>median|min|max|count|std)):?"
)
_SUBTOTAL = re.compile(r"sub-?total\b.*|(?P<group>.+) (sub-?)?total")
_NOTE = re.compile(
    r"\s*([#*©].* |```|\(?\d+ rows|(source|notes?|quelle):|(generated|exported|end of) )", re.IGNORECASE
)


def is_empty(cells: Sequence[str]) -> bool:
    return not any(map(str.strip, cells))


def is_note(cells: Sequence[str]) -> bool:
    """Whether a row is only a remark, such as "Source: the census"."""
    return bool(_NOTE.match(cells[0])) and is_empty(cells[1:])


def find_table(source: str, sample: list[Record], expected: Sequence[str], header: int | None) -> Table:
    """Find the header among the first non-empty records, helped by names that it is expected to hold.

    The table has no `chunks` yet, and its names may be empty.
    """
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
        below = sample[start + 1 :]
        if len(below) > 3 and _is_units(below[0][1], [cells for _, cells in below[1:21]]):
            remarks.append(f"Skipped line {below.pop(0)[0]}, a row of units.")
        first_line = below[0][0] if below else 2**62
        names = tuple(map(tidy, cells))
        return Table(source, names, remarks=remarks, first_line=first_line, late=first_line > line + 1)
    width = max(len(cells) for _, cells in sample[start:])
    while all(is_empty(cells[width - 1 :]) for _, cells in sample[start:]):
        width -= 1
    remarks.append(f"There is no header, so the columns are named 1 to {width}.")
    return Table(source, numbered(width), remarks=remarks, named=False, first_line=line)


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
    return not any(_above_values(cells, below))


def _is_units(cells: list[str], below: list[list[str]]) -> bool:
    """Whether a row has only words, and these only above numbers or dates."""
    if len(cells) == 1 or any(parse_numeral(cell) or parse_date(cell) for cell in cells):
        return False
    return set(_above_values(cells, below)) == {True}


def _above_values(cells: list[str], below: list[list[str]]) -> Iterator[bool]:
    """Say of each word in a row whether most cells below it are numbers or dates."""
    for position, cell in enumerate(cells):
        if not _is_value(cell) and key(cell) not in NO_VALUE:
            under = [row[position] for row in below if position < len(row)]
            yield 2 * sum(map(_is_value, under)) > len(under)


def data_rows(table: Table, trained: Mapping[int, Column] | None = None) -> Table:
    """Skip empty rows, repeated headers, subtotals, and the totals and notes at the end.

    "Total" or its like is data if it is a category of the `trained` column at its position.
    """
    known = {position: column.categories for position, column in (trained or {}).items()}

    def without(chunk: Chunk, rows: Sequence[int], what: str) -> Chunk:
        if what and len(rows):
            more = f", and {len(rows) - 1:,} more" if len(rows) > 1 else ""
            table.remark(f"Skipped line {chunk.lines[rows[0]]}, {what}{more}.")
        return chunk.take(np.delete(np.arange(len(chunk.lines)), rows)) if len(rows) else chunk

    def chunks(positions: Collection[int]) -> Iterator[Chunk]:
        last, empty = None, 0
        for chunk in table.chunks(positions):
            blank = _blank_rows(chunk)
            empty += len(blank)
            chunk = without(chunk, blank, "")
            chunk = without(chunk, _headers(chunk, table), "a repeated header")
            chunk = without(chunk, _subtotals(chunk, known), "a subtotal")
            if len(chunk.lines):
                yield from [last] if last else []
                last = chunk
        if empty:
            table.remark(f"Skipped {counted(empty, 'empty row')}.")
        if last:
            yield without(last, *_closing_rows(last, known))

    return replace(table, chunks=chunks) if table.first_line else table


def _row(chunk: Chunk, row: int) -> list[str]:
    return [text_at(cells, row) for cells in chunk.columns.values()]


def _blank_rows(chunk: Chunk) -> list[int]:
    blank = np.ones(len(chunk.lines), dtype=bool)
    for cells in chunk.columns.values():
        if blank.any():
            blank &= is_blank(cells)
    return np.flatnonzero(blank).tolist()


def _headers(chunk: Chunk, table: Table) -> list[int]:
    """Find the header where files were joined, or pages."""
    named = [(name, chunk.columns[position]) for position, name in enumerate(table.names) if name]
    same = np.full(len(chunk.lines), table.named and len(named) > 1 and not all(map(_is_value, table.names)))
    for name, cells in named:
        if same.any():
            same &= not isinstance(cells, np.ndarray) and flags(pc.equal(cells, name))
    return np.flatnonzero(same).tolist()


def _subtotals(chunk: Chunk, known: Mapping[int, Sequence[str]]) -> list[int]:
    """Find rows labelled "Subtotal", or "East Total" in a column that holds "East", among the first columns."""
    found: set[int] = set()
    for position, cells in itertools.islice(chunk.columns.items(), 3):
        text = b"" if isinstance(cells, np.ndarray) else bytes(cells.buffers()[2] or b"")
        if b"otal" in text or b"OTAL" in text:
            texts, rows = distinct(cells)
            labels = [key(texts[row]) for row in rows]
            counts = Counter(labels)
            for label in counts.keys() - map(key, known.get(position, ())):
                match = _SUBTOTAL.fullmatch(label)
                if match and (not match["group"] or counts[match["group"]] > counts[label] == 1):
                    found.update(row for row, each in enumerate(labels) if each == label)
    return sorted(found)


def _closing_rows(chunk: Chunk, known: Mapping[int, Sequence[str]]) -> tuple[range, str]:
    """Find the totals and notes below the data. A label that stands further up too is data."""
    first = end = len(chunk.lines)
    what = ""
    for row in range(end - 1, 0, -1):
        cells = _row(chunk, row)
        position = next(position for position, cell in enumerate(cells) if cell)
        label = key(cells[position])
        summary, is_a_note = _SUMMARY.fullmatch(label), len(cells) > 2 and is_note(cells)
        if summary or is_a_note:
            if label in map(key, (*distinct(chunk.columns[position][:row])[0], *known.get(position, ()))):
                break
        elif not all(_is_sum(chunk.columns[p][: row + 1]) for p, cell in enumerate(cells) if cell):
            break
        if not (summary and summary["also"]):  # alone, Max is a name
            first, what = row, "a note" if is_a_note else "a row of totals"
    return range(first, end), what


def _is_sum(cells: Cells) -> bool:
    """Whether the last of many numbers is the largest, and the sum of the others."""
    values = plain_values(cells, ".")
    values = plain_values(cells, ",") if values is None else values
    if values is None or values.dtype.kind == "M" or np.count_nonzero(np.nan_to_num(values)) <= FEW:
        return False
    others = np.nan_to_num(values[:-1])
    return abs(others).max() < abs(values[-1]) and math.isclose((others / values[-1]).sum(), 1)
