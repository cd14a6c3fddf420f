"""Text files with a separator: their encoding, their separator and their records."""

from __future__ import annotations

import codecs
import csv
import gzip
import io
import itertools
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

import numpy as np
import pyarrow as pa
import pyarrow.csv

from analysis.formatting import counted
from benchmark.errors import InputError
from benchmark.reading.layout import SAMPLE_RECORDS, Record, find_layout, is_empty, remark_once
from benchmark.reading.numerals import parse_numeral
from benchmark.reading.options import ReadOptions
from benchmark.reading.table import Chunk, Table
from benchmark.reading.text import key

BLOCK_CHARACTERS = 1 << 23

SPACES = "spaces"
"""Any run of spaces and tabs, as one separator."""

_SEPARATORS = ("\t", ";", "|", ",", SPACES, " ")
_NO_SEPARATOR = "\x1f"
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def open_delimited(path: Path, expected: Sequence[str], options: ReadOptions) -> Table:
    encoding, lines = _scan(path, options.encoding)
    with _open_text(path, encoding) as stream:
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
    layout = find_layout(path.name, sample, expected, options.header)
    names = layout.names
    body = [cells for line, cells in sample if line >= layout.first_line]
    if layout.named and separator != "," and _has_row_names(names, body):
        names = ("", *names)
    remarks = list(layout.remarks)
    if encoding == "cp1252" and not options.encoding:
        remarks.append("The file is not UTF-8 and was read as Windows-1252; --encoding overrides that.")
    reader = _Reader(path, encoding, separator, names, layout.first_line, remarks)
    return Table(
        source=path.name,
        names=names,
        chunks=reader.chunks,
        remarks=remarks,
        named=layout.named,
        line_word="line",
        rows_hint=max(0, lines - layout.first_line),
        separator=separator,
        laid_out=True,
    )


@contextmanager
def _open_bytes(path: Path) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as stream:
            yield (
                cast(IO[bytes], gzip.GzipFile(fileobj=stream))
                if stream.peek(2)[:2] == b"\x1f\x8b"
                else stream
            )
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path.name} ({error}); copy or export it again.") from error


@contextmanager
def _open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    with _open_bytes(path) as stream, io.TextIOWrapper(stream, encoding, newline="") as text:
        yield text


def _scan(path: Path, encoding: str | None) -> tuple[str, int]:
    """The first likely encoding that decodes the whole file, and the number of line ends."""
    with _open_bytes(path) as stream:
        head = stream.read(4096)
    for candidate in (encoding,) if encoding else _likely_encodings(path, head):
        decoder, lines = codecs.getincrementaldecoder(candidate)(), 0
        try:
            with _open_bytes(path) as stream:
                while block := stream.read(1 << 20):
                    text = decoder.decode(block)
                    lines += text.count("\n") or text.count("\r")
                decoder.decode(b"", final=True)
        except UnicodeError as error:
            lines += block[: getattr(error, "start", 0)].count(b"\n")
        else:
            return "utf-8-sig" if codecs.lookup(candidate).name == "utf-8" else candidate, lines
    raise InputError(
        f"{path.name}, line {lines + 1}: this is not {candidate} text; save it as UTF-8, or give --encoding."
    )


def _likely_encodings(path: Path, head: bytes) -> tuple[str, ...]:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return (encoding,)
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 8 and min(even, odd) < len(head) / 50:
        return ("utf-16-be" if even > odd else "utf-16-le",)
    if len(re.findall(rb"[\x01-\x08\x0e-\x19]", head)) > len(head) / 100 or even + odd > len(head) / 4:
        raise InputError(f"{path.name} is not text; give a CSV, Excel, Parquet or .npz file, or a folder.")
    return "utf-8", "cp1252"


def _parse(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    if separator == SPACES:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        return csv.reader(lines, delimiter=" ", skipinitialspace=True, strict=strict)
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ", strict=strict)


def _records(lines: Iterable[str], separator: str, first_line: int) -> Iterator[tuple[Record, list[str]]]:
    """Each record, with the lines that it took up."""
    used: list[str] = []

    def watched() -> Iterator[str]:
        for line in lines:
            used.append(line)
            yield line

    for cells in _parse(watched(), separator):
        yield (first_line, cells), used
        first_line += len(used)
        used = []


def _sample(head: list[str], separator: str) -> list[Record]:
    sample = []
    try:
        for record, _ in _records(head, separator, 1):
            if not is_empty(record[1]):
                sample.append(record)
    except csv.Error:
        pass  # under the right separator, the full reading reports it with its line
    return sample


def _is_one_column(head: list[str], name: str) -> bool:
    """Whether the first line is this name alone, and no title over a header that holds it."""
    lines = [key(line).strip('"') for line in head[:10]]
    return lines[:1] == [name] and not any(
        name in re.split(r'\s*[,;|"]\s*', line) or name in line.split() for line in lines[1:]
    )


def _score(sample: list[Record], expected: Sequence[str]) -> float:
    """High if expected names show, the rows have one width, and no other separators are left in text."""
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
    return (
        len(body) > 1
        and all(len(cells) == len(names) + 1 for cells in body)
        and any(cells[-1].strip() for cells in body)
        and len({cells[0] for cells in body}) == len(body)
    )


@dataclass(frozen=True)
class _Reader:
    """Reads blocks of lines with Arrow where they are regular, and with Python's csv where they are not."""

    path: Path
    encoding: str
    separator: str
    names: tuple[str, ...]
    first_line: int
    remarks: list[str]

    def chunks(self) -> Iterator[Chunk]:
        line, empty = self.first_line, 0
        with _open_text(self.path, self.encoding) as stream:
            for _ in itertools.islice(stream, line - 1):
                pass
            while block := stream.readlines(BLOCK_CHARACTERS):
                chunk, used, skipped = self._regular(block, line) or self._irregular(block, stream, line)
                line, empty = line + used, empty + skipped
                if len(chunk.lines):
                    yield chunk
        if empty:
            remark_once(self.remarks, f"Skipped {counted(empty, 'empty row')}.")

    def _regular(self, block: list[str], line: int) -> tuple[Chunk, int, int] | None:
        """The chunk, the lines used and the empty rows skipped, if every line is a full row or empty."""
        separator = " " if self.separator == SPACES else self.separator
        filler = separator + '" \t\r\n\xa0'
        kept = [offset for offset, text in enumerate(block) if text.lstrip(filler)]
        rows = [block[offset] for offset in kept]
        text = "".join(rows)
        if '"' in text and (separator == " " or f'{separator} "' in text or any(map(_odd_quotes, rows))):
            return None
        if self.separator == SPACES:
            text = "\n".join(" ".join(row.split()) for row in rows)
        names = [str(position) for position in range(len(self.names))]
        data = text.encode()
        try:
            cells = pyarrow.csv.read_csv(
                pa.py_buffer(data),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
                pyarrow.csv.ParseOptions(delimiter=separator),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            )
        except pa.ArrowInvalid:
            return None
        if cells.num_rows != len(kept):
            return None
        chunk = Chunk([column.combine_chunks() for column in cells.columns], line + np.array(kept))
        return chunk, len(block), len(block) - len(kept)

    def _irregular(self, block: list[str], rest: Iterable[str], first: int) -> tuple[Chunk, int, int]:
        """Like `_regular`. A quoted cell may run past the block's end, into `rest`."""
        rows, lines, used, empty = [], [], 0, 0
        width = len(self.names)
        try:
            for (line, cells), texts in _records(itertools.chain(block, rest), self.separator, first):
                if len(texts) > 1 or (cells and cells[-1].endswith(("\n", "\r"))):
                    next(_parse(texts, self.separator, strict=True))  # a stray quote would swallow rows
                used += len(texts)
                if is_empty(cells):
                    empty += 1
                elif any(self.names[len(cells) :]) or not is_empty(cells[width:]):
                    raise InputError(
                        f"{self.path.name}, line {line}: {counted(len(cells), 'cell')} where the table has "
                        f"{width} columns; correct or remove the line, or quote cells that hold a separator."
                    )
                else:
                    rows.append(cells[:width] + [""] * (width - len(cells)))
                    lines.append(line)
                if used >= len(block):
                    break
        except csv.Error as error:
            raise InputError(
                f"{self.path.name}, line {first + used}: a quote is not closed, or a cell is too long "
                f"({error}); correct the line."
            ) from error
        columns = [pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)]
        return Chunk(columns, np.array(lines)), used, empty


def _odd_quotes(row: str) -> bool:
    return row.count('"') % 2 == 1 or row.startswith(' "')
