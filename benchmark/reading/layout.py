"""Finds the table in a text file or a sheet, between any titles above it and any totals and notes below."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from analysis.report.formatting import counted
from benchmark.data.dataset import Column, numbered
from benchmark.errors import InputError
from benchmark.reading.cells import parse_date, parse_numeral
from benchmark.reading.columns import as_text, flags, is_blank
from benchmark.reading.table import Chunk, Table
from benchmark.reading.text import NO_VALUE, key, tidy

Record = tuple[int, list[str]]
"""The line on which a row starts, and its cells."""

SAMPLE_RECORDS = 100

_TOTALS = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?")
_NOTE = re.compile(
    r"\s*(([#*]+ |©).* |```|\(?\d+ rows|(source|notes?|quelle):|(generated|exported|end of) )", re.IGNORECASE
)


def is_empty(cells: Sequence[str]) -> bool:
    return not any(map(str.strip, cells))


def is_note(cells: Sequence[str], width: int) -> bool:
    """Whether a row is only a remark, such as "Source: the census". In two columns, that could be data."""
    return width > 2 and bool(_NOTE.match(cells[0])) and is_empty(cells[1:])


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
        first_line = sample[start + 1][0] if start + 1 < len(sample) else 2**62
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
    words = ({key(cell) for cell in rows[position] if cell.strip("-.0123456789")} for position in wide)
    hits = [len(wanted & each) for each in words]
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


def _is_word(cell: str) -> bool:
    return not _is_value(cell) and key(cell) not in NO_VALUE


def _looks_like_data(cells: list[str], below: list[list[str]]) -> bool:
    """Whether a row has numbers or dates wherever the rows below it have."""
    names = [cell.strip() for cell in cells if cell.strip()]
    if below and len(names) > 2 and names == [str(number) for number in range(len(names))]:
        return False  # the names that pandas gives to an array's columns
    if not any(map(_is_value, cells)) or (below and len(cells) < min(map(len, below))):
        return False
    for position, cell in enumerate(cells):
        under = [row[position] for row in below if position < len(row)]
        if _is_word(cell) and 2 * sum(map(_is_value, under)) > len(under):
            return False
    return True


def data_rows(table: Table, trained: Mapping[int, Column] | None = None) -> Table:
    """Skip empty rows, notes, repeated headers, and a last row of totals. `trained` are a model's columns."""

    def chunks(positions: Collection[int]) -> Iterator[Chunk]:
        last, count, skipped = None, 0, defaultdict(list)
        for chunk in table.chunks(positions):
            found = _skipped_rows(table, chunk)
            for row, what in found.items():
                skipped[what].append(chunk.lines[row])
            if len(found) < len(chunk.lines):
                yield from [last] if last else []
                last = chunk.without(list(found))
                count += len(last.lines)
        for what, lines in skipped.items():
            table.remark(f"Skipped {counted(len(lines), what)}, the first on line {lines[0]}.")
        if last and count > 1 and _is_totals(table, last.row(len(last.lines) - 1), count, trained or {}):
            table.remark(f"Skipped line {last.lines[-1]}, a row of totals.")
            last = last.without([-1])
        yield from [last] if last and len(last.lines) else []

    return replace(table, chunks=chunks) if table.first_line else table


def _skipped_rows(table: Table, chunk: Chunk) -> dict[int, str]:
    """Say what each row is that holds no data."""
    first, *others = chunk.columns.values()
    rows = np.arange(len(first))
    for cells in others:
        rows = rows[is_blank(cells)[rows]] if len(rows) else rows
    named = {p: name for p, name in enumerate(table.names) if name and not _is_value(name)}
    repeats = np.arange(len(first) if len(named) > 1 else 0)
    for p, name in named.items():
        if len(repeats):
            repeats = repeats[flags(pc.equal(as_text(chunk.columns[p]), name))[repeats]]
    skipped = dict.fromkeys(repeats.tolist(), "repeated header")
    for row, text in zip(rows.tolist(), as_text(first.take(rows)).to_pylist(), strict=True):
        if is_empty([text or ""]) or is_note([text], len(table.names)):
            skipped[row] = "note" if text and text.strip() else "empty row"
    return skipped


def _is_totals(table: Table, cells: list[str], count: int, trained: Mapping[int, Column]) -> bool:
    """Whether the last of `count` rows starts with "Total" or its like, and has no label that data rows have."""
    first = next(position for position, cell in enumerate(cells) if cell)
    if not _TOTALS.fullmatch(key(cells[first])):
        return False
    repeats = {p: 0 for p, cell in enumerate(cells) if _is_word(cell) and not parse_numeral(cell)}
    for chunk in table.chunks(()):
        for position in repeats:
            texts = pc.utf8_trim_whitespace(as_text(chunk.columns[position]))
            repeats[position] += int(flags(pc.equal(texts, cells[position])).sum())
    is_known = first in trained and key(cells[first]) in map(key, trained[first].categories)
    # A label that all rows share, such as a currency, may stand in their total too.
    return not is_known and repeats[first] == 1 and all(each in (1, count) for each in repeats.values())
