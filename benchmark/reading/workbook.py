"""Excel workbooks: the sheet that holds the table, with its merged cells and its formulas' stored values."""

import itertools
import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

import numpy as np
import openpyxl
import pyarrow as pa
from openpyxl.utils import coordinate_to_tuple, range_boundaries

from analysis.report.formatting import counted
from benchmark.data.dataset import CHUNK_VALUES
from benchmark.errors import InputError
from benchmark.reading import limits
from benchmark.reading.cells import TWO_WAY
from benchmark.reading.columns import Cells
from benchmark.reading.layout import SAMPLE_RECORDS, find_table, is_empty
from benchmark.reading.options import ReadOptions
from benchmark.reading.table import Chunk, Table
from benchmark.reading.text import key, listing, quote, tidy

_FORMULA = "(a formula without a value)"
_MERGED = re.compile(rb'mergeCell ref="([\w:]+)"')
_UNSAVED = rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^<]*</f>)(?:<v ?/>|<v>%s</v>)?</c>'


class _Row(NamedTuple):
    """A value that is merged across columns is in the first of its `cells`, as names need, and in all of `spread`."""

    number: int
    cells: list[Any]
    spread: list[Any]


def open_workbook(path: Path, expected: Sequence[str], options: ReadOptions) -> Table:
    """Parse a sheet once and keep its cells, because parsing is slow."""
    try:
        with path.open("rb") as stream, warnings.catch_warnings(action="ignore"):  # of unread styles
            archive = ZipFile(stream)
            limits.check_bytes(path.name, sum(member.file_size for member in archive.infolist()))
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            sheet = _choose_sheet(path.name, book.worksheets, expected, options)
            table = _read_sheet(path.name, _filled_rows(sheet, archive), expected, options)
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its ZIP and XML parsers raise
        cause = f"is not a readable Excel workbook ({tidy(str(error))})"
        raise InputError(f"{path.name} {cause}; save it as .xlsx or CSV.") from error
    if len(book.worksheets) > 1:
        table.remarks.insert(0, f"Read the sheet {quote(sheet.title)}; --sheet chooses another.")
    return table


def _rows(sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    sheet.reset_dimensions()  # some programs store wrong ones, which would cut the table short
    return enumerate(map(list, sheet.iter_rows(values_only=True)), 1)


def _texts(cells: Sequence[Any]) -> list[str]:
    return ["" if cell is None else str(cell) for cell in cells]


def _choose_sheet(source: str, sheets: list[Any], expected: Sequence[str], options: ReadOptions) -> Any:
    if options.sheet is not None:
        for sheet in sheets:
            if key(sheet.title) == key(options.sheet):
                return sheet
        titles = listing([sheet.title for sheet in sheets])
        raise InputError(f"{source} has no sheet {quote(options.sheet)}; choose from {titles}.")
    wanted, scores = set(map(key, expected)), []
    for sheet in sheets:
        head = itertools.islice((row for _, cells in _rows(sheet) if not is_empty(row := _texts(cells))), 30)
        scores.append(max((len(wanted.intersection(map(key, row))) for row in head), default=-1))
    best = [sheet for sheet, score in zip(sheets, scores, strict=True) if score == max(scores)]
    if len(best) > 1 and max(scores) >= 0:
        titles = listing([sheet.title for sheet in best])
        raise InputError(f"{source}: the table could be on any of the sheets {titles}; give --sheet NAME.")
    return best[0]


def _scan(sheet: Any, archive: ZipFile) -> tuple[dict[int, set[tuple[int, int, int]]], dict[int, set[int]]]:
    """Find by row what openpyxl does not stream: where merged ranges start, and formulas without a value."""
    books = (archive.read(name) for name in archive.namelist() if name.endswith("workbook.xml"))
    is_stale = any(b'fullCalcOnLoad="1"' in book for book in books)  # then each formula is stored as 0
    unsaved = re.compile(_UNSAVED % (b"0?" if is_stale else b""))
    merged, formulas, text = defaultdict(set), defaultdict(set), b""
    with archive.open(sheet._worksheet_path) as stream:
        while block := stream.read(1 << 24):
            text = text[-(1 << 14) :] + block
            for area in _MERGED.findall(text):
                left, top, right, bottom = range_boundaries(area.decode())
                merged[top].add((left - 1, right, bottom))
            for cell in unsaved.findall(text) if b"<f" in text else ():
                row, column = coordinate_to_tuple(cell.decode())
                formulas[row].add(column - 1)
    return merged, formulas


def _filled_rows(sheet: Any, archive: ZipFile) -> Iterator[_Row]:
    """Yield the rows that are not empty. Each of some merged cells has their value."""
    merged, formulas = _scan(sheet, archive)
    areas: list[tuple[int, int, int, Any]] = []
    for number, cells in _rows(sheet):
        for position in formulas.get(number, ()):
            cells[position] = _FORMULA
        areas = [area for area in areas if area[2] >= number]
        areas += [(*area, cells[area[0]]) for area in merged.get(number, ()) if area[0] < len(cells)]
        if is_empty(_texts(cells)):
            continue
        for left, _, _, value in areas:
            cells += [None] * (left + 1 - len(cells))
            cells[left] = value
        spread, is_heading = list(cells), len(cells) - cells.count(None) == 1
        for left, right, _, value in () if is_heading else areas:
            spread[left:right] = [value] * (right - left)
        yield _Row(number, cells, spread)


def _read_sheet(source: str, rows: Iterator[_Row], expected: Sequence[str], options: ReadOptions) -> Table:
    head = list(itertools.islice(rows, SAMPLE_RECORDS + (options.header or 0)))
    width = max((len(row.cells) for row in head), default=0)
    sample = [(row.number, _texts(row.cells) + [""] * (width - len(row.cells))) for row in head]
    table = find_table(source, sample, expected, options.header)
    width = len(table.names)
    body = (row for row in itertools.chain(head, rows) if row.number >= table.first_line)
    kept, count, formulas = [], 0, dict[int, int]()
    while block := list(itertools.islice(body, max(1, CHUNK_VALUES // width))):
        count += len(block)
        limits.check_size(source, count, width)
        for row in block:
            if not is_empty(_texts(row.cells[width:])):
                raise InputError(
                    f"{source}, row {row.number}: a cell lies right of the table; move or clear it."
                )
        lines, columns = np.array([row.number for row in block]), {}
        for position in range(width):
            cells = [row.spread[position] if position < len(row.spread) else None for row in block]
            if _FORMULA in cells:
                formulas.setdefault(position, lines[cells.index(_FORMULA)])
            columns[position] = _from_cells(cells)
        kept.append(Chunk(columns, lines))
    if kept and (empty := int(kept[-1].lines[-1]) - table.first_line + 1 - count):
        table.remark(f"Skipped {counted(empty, 'empty row')}.")

    def chunks(positions: Collection[int]) -> Iterator[Chunk]:
        for position in formulas.keys() & positions:
            raise InputError(
                f"{table.at(formulas[position], position)}: the formula has no stored value; open the workbook in "
                "a spreadsheet program and save it, which computes its formulas."
            )
        return iter(kept)

    return replace(table, chunks=chunks)


def _from_cells(cells: list[Any]) -> Cells:
    if all(cell is None or type(cell) in (int, float) for cell in cells):
        return np.array(cells, dtype=np.float64)
    # Among text, the stored number 1.234 becomes 1.2340, whose point cannot be taken for a thousands mark.
    exact = [f"{cell}0" if type(cell) is float and re.match(TWO_WAY, str(cell)) else cell for cell in cells]
    return pa.array(_texts(exact), pa.string())
