"""A table of cells from any source, which can be walked more than once, a chunk of rows at a time.

In a text file or a sheet, it has to be found between any titles above it and a row of totals below.
"""

import difflib
import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from analysis.report.formatting import counted
from benchmark.data.dataset import numbered
from benchmark.errors import InputError
from benchmark.reading.cells import parse_date, parse_numeral
from benchmark.reading.text import NO_VALUE, key, listing, quote, tidy

Record = tuple[int, list[str]]
"""The line on which a row starts, and its cells."""

SAMPLE_RECORDS = 100

_TOTALS = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?")


@dataclass(frozen=True)
class Chunk:
    """Columns of strings or of numbers (null is missing), and each row's line in the source."""

    columns: list[pa.Array]
    lines: np.ndarray


@dataclass(frozen=True)
class Table:
    """`source` and `line_word` locate cells in messages. Without a header, `names` are "1", "2" and so on.

    `remarks` is complete once `chunks` has been walked. `rows_hint` is a quick count, which may include empty
    lines, or 0 if unknown. `categorical` holds the positions that the source declares to be categories.
    """

    source: str
    names: tuple[str, ...]
    chunks: Callable[[], Iterator[Chunk]] = lambda: iter(())
    remarks: list[str] = field(default_factory=list)
    named: bool = True
    first_line: int = 0
    """Where the rows of data start, if it was laid out for people, as text and sheets are."""
    line_word: str = "row"
    rows_hint: int = 0
    separator: str = ""
    categorical: frozenset[int] = frozenset()
    in_memory: bool = False
    late: bool = False
    """Whether empty rows before its first one were passed over."""

    @cached_property
    def header(self) -> tuple[str, ...]:
        """`names`, with a name made from its position for a column that has none."""
        return tuple(name or f"(column {position + 1})" for position, name in enumerate(self.names))

    def at(self, line: int, position: int) -> str:
        return f"{self.source}, {self.line_word} {line}, column {quote(self.header[position])}"

    def remark(self, finding: str) -> None:
        """Tables are walked twice, and a finding is reported once."""
        if finding not in self.remarks:
            self.remarks.append(finding)

    def matches(self, name: str) -> list[int]:
        """The columns with exactly this name, or else those that spell it another way."""
        positions = self._positions.get(key(name), [])
        return [position for position in positions if self.names[position] == name] or positions

    def find(self, name: str, purpose: str) -> int:
        found = self.matches(name)
        if len(found) > 1:
            numbers = " and ".join(str(position + 1) for position in found[:2])
            raise InputError(f"{self.source}: columns {numbers} are both named {quote(name)}; rename one.")
        if found:
            return found[0]
        if not self.named:
            remedy = f"it shows no header, so use a number from 1 to {len(self.names)}, or --header LINE"
        elif close := difflib.get_close_matches(name, self.names, 1):
            remedy = f"the nearest name is {quote(close[0])}"
        else:
            remedy = f"its columns are {listing(self.names)}"
        raise InputError(f"{self.source} has no column {quote(name)} {purpose}; {remedy}.")

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.header):
            positions.setdefault(key(name), []).append(position)
        return positions


def is_empty(cells: Sequence[str]) -> bool:
    return not any(map(str.strip, cells))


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
    return replace(table, chunks=lambda: _without_totals(table, labels or {})) if table.first_line else table


def _without_totals(table: Table, labels: Mapping[int, Container[str]]) -> Iterator[Chunk]:
    last = None
    for chunk in table.chunks():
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
            table.remark(f"Skipped line {last.lines[-1]}, a row of totals.")
            last = Chunk([cells[:-1] for cells in last.columns], last.lines[:-1])
        break
    yield last
