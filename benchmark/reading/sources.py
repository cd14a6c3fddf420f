"""Open a file or a data frame as a `Table`. A file's first bytes decide its format, not its name."""

import itertools
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from analysis.report.formatting import counted
from benchmark.data.dataset import CHUNK_VALUES, numbered, row_chunks
from benchmark.errors import InputError
from benchmark.reading import limits
from benchmark.reading.cells import TWO_WAY
from benchmark.reading.delimited import open_delimited
from benchmark.reading.options import WORKBOOK, ReadOptions, begins_with
from benchmark.reading.table import SAMPLE_RECORDS, Chunk, Table, find_table, is_empty
from benchmark.reading.text import key, listing, quote, tidy


def existing(path: str | Path) -> Path:
    """The path of a regular file or a folder that can be read."""
    path = Path(path)
    try:
        if path.is_dir():
            next(path.iterdir(), None)
        elif path.exists() and not path.is_file():
            raise InputError(f"{quote(str(path))} is not a regular file; save its content to one.")
        else:
            path.open("rb").close()
    except OSError as error:
        raise InputError(f"Cannot open {str(path)!r}: {error.strerror}; check the path.") from error
    return path


def open_table(path: Path, expected: Sequence[str], options: ReadOptions) -> Table:
    """`expected` names columns that the header should hold, which helps to find it."""
    if begins_with(path, WORKBOOK):
        return _open_workbook(path, expected, options)
    if begins_with(path, b"PAR1\x15") or path.suffix.lower() == ".parquet":
        return _open_parquet(path)
    if begins_with(path, b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path.name} is an old or password-protected workbook; save it as .xlsx or CSV.")
    if path.suffix.lower() in (".json", ".jsonl", ".xml", ".html", ".pdf", ".npy", ".pkl"):
        raise InputError(f"{path.suffix} files are not read; save {path.name} as CSV, Parquet or .npz.")
    return open_delimited(path, expected, options)


def frame_table(frame: pd.DataFrame, source: str) -> Table:
    """Columns count as named only if all their names are strings. Rows count from 0."""
    named = all(isinstance(name, str) for name in frame.columns)
    positions = range(frame.shape[1])

    def chunks() -> Iterator[Chunk]:
        for rows in row_chunks(len(frame), frame.shape[1]):
            columns = [_from_series(frame.iloc[rows, position], source) for position in positions]
            yield Chunk(columns, np.arange(rows.start, rows.stop))

    names = tuple(frame.columns) if named else numbered(len(positions))
    typed = frozenset(p for p, dtype in enumerate(frame.dtypes) if dtype.name == "category")
    return Table(source, names, chunks, named=named, rows_hint=len(frame), categorical=typed, in_memory=True)


def _from_series(series: pd.Series, source: str) -> pa.Array:
    if series.dtype.kind == "c":
        raise InputError(f"Complex data not supported: {source}, column {series.name!r}; pass real numbers.")
    try:
        return _numbers_or_strings(pa.array(series, from_pandas=True))
    except (pa.ArrowException, OverflowError, TypeError):
        cells = zip(series, series.isna(), strict=True)
        return pa.array([None if missing else str(cell) for cell, missing in cells], pa.string())


def _numbers_or_strings(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return cells
    if pa.types.is_decimal(cells.type):
        return cells.cast(pa.string()).cast(pa.float64())
    if pa.types.is_duration(cells.type):
        return pa.array(cells.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))
    if pa.types.is_timestamp(cells.type):
        cells = cells.cast(pa.timestamp(cells.type.unit))  # UTC, with no need for a time zone database
    try:
        return cells.cast(pa.string())
    except pa.ArrowException:
        return pa.array([None if cell is None else str(cell) for cell in cells.to_pylist()], pa.string())


def _open_parquet(path: Path) -> Table:
    with _parquet_file(path) as file:
        schema, rows = file.schema_arrow, file.metadata.num_rows

    def chunks() -> Iterator[Chunk]:
        start = 1
        with _parquet_file(path) as file:
            for batch in file.iter_batches(CHUNK_VALUES // max(1, len(schema)), use_threads=False):
                yield Chunk(list(map(_numbers_or_strings, batch.columns)), start + np.arange(len(batch)))
                start += len(batch)

    categorical = frozenset(p for p, kind in enumerate(schema.types) if pa.types.is_dictionary(kind))
    return Table(path.name, tuple(map(tidy, schema.names)), chunks, rows_hint=rows, categorical=categorical)


@contextmanager
def _parquet_file(path: Path) -> Iterator[Any]:
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        cause = tidy(str(error))
        raise InputError(f"{path.name} is not a whole Parquet file ({cause}); export it again.") from error


def _open_workbook(path: Path, expected: Sequence[str], options: ReadOptions) -> Table:
    """A sheet is parsed once and its cells are kept, because parsing is slow."""
    import openpyxl

    try:
        with (
            path.open("rb") as stream,
            warnings.catch_warnings(action="ignore"),
        ):  # of styles, which are not read
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            sheet = _choose_sheet(path.name, book.worksheets, expected, options)
            table = _read_sheet(path.name, sheet, expected, options)
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its ZIP and XML parsers raise
        cause = f"is not a readable Excel workbook ({tidy(str(error))})"
        raise InputError(f"{path.name} {cause}; save it as .xlsx or CSV.") from error
    if len(book.worksheets) > 1:
        table.remarks.insert(0, f"Read the sheet {quote(sheet.title)}; --sheet chooses another.")
    return table


def _rows(sheet: Any) -> Iterator[tuple[int, tuple[Any, ...]]]:
    """The non-empty rows, with their numbers."""
    sheet.reset_dimensions()  # some programs store wrong ones, which would cut the table short
    for number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
        if any(cell is not None and str(cell).strip() for cell in cells):
            yield number, cells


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
        head = [cells for _, cells in itertools.islice(_rows(sheet), 30)]
        scores.append(max((len(wanted.intersection(map(key, _texts(cells)))) for cells in head), default=-1))
    best = [sheet for sheet, score in zip(sheets, scores, strict=True) if score == max(scores)]
    if len(best) > 1 and max(scores) >= 0:
        titles = listing([sheet.title for sheet in best])
        raise InputError(f"{source}: the table could be on any of the sheets {titles}; give --sheet NAME.")
    return best[0]


def _read_sheet(source: str, sheet: Any, expected: Sequence[str], options: ReadOptions) -> Table:
    rows = _rows(sheet)
    head = list(itertools.islice(rows, SAMPLE_RECORDS + (options.header or 0)))
    width = max((len(cells) for _, cells in head), default=0)
    sample = [(number, _texts(cells) + [""] * (width - len(cells))) for number, cells in head]
    table = find_table(source, sample, expected, options.header)
    width = len(table.names)
    body = (row for row in itertools.chain(head, rows) if row[0] >= table.first_line)
    chunks, count = [], 0
    while block := list(itertools.islice(body, max(1, CHUNK_VALUES // width))):
        count += len(block)
        limits.check_size(source, count, width)
        for number, cells in block:
            if not is_empty(_texts(cells[width:])):
                raise InputError(f"{source}, row {number}: a cell lies right of the table; move or clear it.")
        columns = [[cells[p] if p < len(cells) else None for _, cells in block] for p in range(width)]
        chunks.append(Chunk(list(map(_from_cells, columns)), np.array([number for number, _ in block])))
    if chunks and (empty := int(chunks[-1].lines[-1]) - table.first_line + 1 - count):
        table.remark(f"Skipped {counted(empty, 'empty row')}.")
    return replace(table, chunks=lambda: iter(chunks))


def _from_cells(cells: list[Any]) -> pa.Array:
    if all(cell is None or type(cell) in (int, float) for cell in cells):
        return pa.array([None if cell is None else float(cell) for cell in cells], pa.float64())
    # Among text, the stored number 1.234 becomes 1.2340, whose point cannot be taken for a thousands mark.
    exact = [f"{cell}0" if type(cell) is float and re.match(TWO_WAY, str(cell)) else cell for cell in cells]
    return pa.array(_texts(exact), pa.string())
