"""Text files, gzipped or not: their encoding, their separator and their records."""

import codecs
import csv
import gzip
import io
import itertools
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, cast

import chardet
import numpy as np
import pyarrow as pa

from analysis.report.formatting import counted
from benchmark.errors import InputError
from benchmark.reading.cells import parse_numeral
from benchmark.reading.options import ReadOptions
from benchmark.reading.table import SAMPLE_RECORDS, Chunk, Record, Table, find_table, is_empty
from benchmark.reading.text import key

BLOCK_CHARACTERS = 1 << 23

SPACES = "spaces"
"""Any run of spaces and tabs, as one separator."""

_SEPARATORS = ("\t", ";", "|", ",", SPACES, " ")
_NO_SEPARATOR = "\x1f"

_ENCODINGS = ("ascii", "utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
"""Other code pages cannot be told apart by a table's few words, so they need --encoding."""
_BLOCK_BYTES = 1 << 16


def open_delimited(path: Path, expected: Sequence[str], options: ReadOptions) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), BLOCK_CHARACTERS))  # csv has one limit per process
    encoding = options.encoding or detect_encoding(path)
    lines = count_lines(path, encoding)
    with open_text(path, encoding) as stream:
        head = list(itertools.islice(stream, 2 * SAMPLE_RECORDS + (options.header or 0)))
    if head and (hint := re.fullmatch(r'"?sep=([^"\w])"?[,;\t]*[\r\n]*', head[0])) and hint[1].isascii():
        separator, head[0] = hint[1], "\n"
    elif len(expected) == 1 and _is_one_column(head, key(expected[0])):
        separator = _NO_SEPARATOR
    else:
        separator = max(_SEPARATORS, key=lambda candidate: _score(_sample(head, candidate), expected))
    sample = _sample(head, separator)
    if all(len(cells) == 1 for _, cells in sample):
        separator = _NO_SEPARATOR
    table = find_table(path.name, sample, expected, options.header)
    body = [cells for line, cells in sample if line >= table.first_line]
    if table.named and separator != "," and _has_row_names(table.names, body):
        table = replace(table, names=("", *table.names))
    if encoding == "cp1252" and not options.encoding:
        table.remark("The file is not UTF-8 and was read as Windows-1252; --encoding overrides that.")
    table = replace(table, line_word="line", separator=separator)
    rows = max(0, lines - table.first_line + 1)
    return replace(table, chunks=_Reader(path, encoding, table).chunks, rows_hint=rows)


def _parse(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    if separator == SPACES:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        return csv.reader(lines, delimiter=" ", skipinitialspace=True, strict=strict)
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ", strict=strict)


def _records(lines: Iterable[str], separator: str) -> Iterator[tuple[list[str], list[str]]]:
    """The cells of each record, and the lines that it took up."""
    used: list[str] = []

    def watched() -> Iterator[str]:
        for line in lines:
            used.append(line)
            yield line

    for cells in _parse(watched(), separator):
        yield cells, used
        used = []


def _sample(head: list[str], separator: str) -> list[Record]:
    sample, line = [], 1
    with suppress(csv.Error):  # under the right separator, the full reading reports it with its line
        for cells, texts in _records(head, separator):
            if not is_empty(cells):
                sample.append((line, cells))
            line += len(texts)
    return sample


def _is_one_column(head: list[str], name: str) -> bool:
    """Whether the first line is this name alone, and no title over a header that holds it."""
    lines = [key(line).strip('"') for line in head[:10]]
    has_header = any(name in re.split(r'\s*[,;|"]\s*', line) or name in line.split() for line in lines[1:])
    return lines[:1] == [name] and not has_header


def _score(sample: list[Record], expected: Sequence[str]) -> float:
    """High if expected names show, the rows have one width, and no other separators are left in text.

    csv.Sniffer and CleverCSV know neither the names nor our numerals, and split some tables at decimal commas.
    """
    widths = Counter(len(cells) for _, cells in sample if len(cells) > 1)
    if not widths:
        return 0.0
    wanted = {key(name) for name in expected if not name.isdigit()}
    has_names = len(wanted) > 1 and any(wanted <= set(map(key, cells)) for _, cells in sample[:20])
    cells = [cell for _, row in sample[-20:] for cell in row[:50] if cell.strip()]
    mixed = sum(bool(re.search("[,;|\t]", cell.strip())) and parse_numeral(cell) is None for cell in cells)
    return has_names + max(widths.values()) / len(sample) + 1 - mixed / max(1, len(cells))


def _has_row_names(names: tuple[str, ...], body: list[list[str]]) -> bool:
    """R writes no name, and no separator, above its row names."""
    if len(body) < 2 or any(len(cells) != len(names) + 1 for cells in body):
        return False
    return any(cells[-1].strip() for cells in body) and len({cells[0] for cells in body}) == len(body)


@dataclass(frozen=True)
class _Reader:
    path: Path
    encoding: str
    table: Table

    def chunks(self) -> Iterator[Chunk]:
        cells: list[str] = []  # row after row
        lines, size = [], 0
        for line, row, characters in self._rows():
            cells += row
            lines.append(line)
            if (size := size + characters) > BLOCK_CHARACTERS:
                yield self._chunk(cells, lines)
                cells, lines, size = [], [], 0
        if lines:
            yield self._chunk(cells, lines)

    def _chunk(self, cells: list[str], lines: list[int]) -> Chunk:
        width, flat = len(self.table.names), pa.array(cells, pa.string())
        columns = [flat.take(np.arange(first, len(flat), width)) for first in range(width)]
        return Chunk(columns, np.array(lines))

    def _rows(self) -> Iterator[tuple[int, list[str], int]]:
        """The line, the cells and the number of characters of each row that is not empty."""
        line, separator, empty = self.table.first_line, self.table.separator, 0
        try:
            with open_text(self.path, self.encoding) as stream:
                for cells, texts in _records(itertools.islice(stream, line - 1, None), separator):
                    if len(texts) > 1 or (cells and cells[-1].endswith(("\n", "\r"))):
                        next(_parse(texts, separator, strict=True))  # a stray quote would swallow rows
                    if is_empty(cells):
                        empty += 1
                    else:
                        yield line, self._fit(cells, line), sum(map(len, texts))
                    line += len(texts)
        except csv.Error as error:
            raise InputError(
                f"{self.path.name}, line {line}: a quote is not closed, or a cell is too long ({error}); "
                "correct the line."
            ) from error
        if empty:
            self.table.remark(f"Skipped {counted(empty, 'empty row')}.")

    def _fit(self, cells: list[str], line: int) -> list[str]:
        """A row may lack cells under no name, and have more if they are empty."""
        width = len(self.table.names)
        if len(cells) == width:
            return cells
        if any(self.table.names[len(cells) :]) or not is_empty(cells[width:]):
            raise InputError(
                f"{self.path.name}, line {line}: {counted(len(cells), 'cell')} where the table has "
                f"{width} columns; correct or remove the line, or quote cells that hold a separator."
            )
        return cells[:width] + [""] * (width - len(cells))


@contextmanager
def _open_bytes(path: Path) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as stream:
            is_gzip = stream.peek(2)[:2] == b"\x1f\x8b"
            yield cast(IO[bytes], gzip.GzipFile(fileobj=stream)) if is_gzip else stream
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path.name} ({error}); copy or export it again.") from error


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    """Line ends stay as they are, and UTF-8's byte-order mark is dropped."""
    encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    with _open_bytes(path) as stream, io.TextIOWrapper(stream, encoding, newline="") as text:
        yield text


def detect_encoding(path: Path) -> str:
    """Judged where the file first leaves ASCII, which may be at its very end."""
    with _open_bytes(path) as stream:
        sample = stream.read(_BLOCK_BYTES)
        while sample.isascii() and (block := stream.read(_BLOCK_BYTES)):
            sample = sample[-_BLOCK_BYTES:] + block
        sample += stream.read(4)  # the rest of a character at the block's end
    if sample.startswith(codecs.BOM_UTF8):  # chardet would overrule the mark for one bad byte
        return "utf-8"
    encoding = chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
    if encoding is None:
        raise InputError(
            f"{path.name} is not text; give a CSV, Excel, Parquet or .npz file, a folder, or --encoding."
        )
    return "ascii" if encoding == "cp1252" and sample.isascii() else encoding  # as with a form feed in it


def count_lines(path: Path, encoding: str) -> int:
    """Up to the last that is not blank. Refuses a file that is not in this encoding throughout."""
    decoder, lines, last = codecs.getincrementaldecoder(encoding)(), 0, 0
    try:
        with _open_bytes(path) as stream:
            while block := stream.read(1 << 20):
                text = decoder.decode(block)
                end = "\n" if "\n" in text else "\r"
                lines += text.count(end)
                if filled := len(text.rstrip()):
                    last = lines - text.count(end, filled) + 1
            decoder.decode(b"", final=True)
    except UnicodeError as error:
        line = lines + block[: getattr(error, "start", 0)].count(b"\n") + 1
        raise InputError(
            f"{path.name}, line {line}: this is not {encoding} text; save it as UTF-8, or give --encoding."
        ) from error
    return last
