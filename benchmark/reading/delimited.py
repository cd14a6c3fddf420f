"""Text files, gzipped or not: their encoding, their separator and their cells."""

import codecs
import csv
import gzip
import io
import itertools
import re
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, cast

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from analysis.report.formatting import counted
from benchmark.errors import InputError
from benchmark.reading import arff, limits
from benchmark.reading.cells import parse_numeral
from benchmark.reading.layout import SAMPLE_RECORDS, Record, find_table, is_empty, is_note
from benchmark.reading.options import ReadOptions
from benchmark.reading.table import Chunk, Table
from benchmark.reading.text import key

BLOCK_CHARACTERS = 1 << 22
"""How much text is parsed at a time, for each 200 columns."""

SPACES = "spaces"
"""Any run of spaces and tabs, as one separator."""

_SEPARATORS = ("\t", ";", "|", ",", SPACES, " ")
_NO_SEPARATOR = "\x1f"
_ENCODINGS = ("ascii", "utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
"""Other code pages cannot be told apart by a table's few words, so they need --encoding."""
_EMPTY_IS_NULL = {"null_values": [""], "strings_can_be_null": True, "check_utf8": False}
_BLOCK_BYTES = 1 << 16
_HEAD_CHARACTERS = 1 << 20


def open_delimited(path: Path, expected: Sequence[str], options: ReadOptions) -> Table:
    csv.field_size_limit(2**31 - 1)  # csv has one limit per process, and we have our own
    encoding = options.encoding or detect_encoding(path)
    head = next(_blocks(path, encoding, _HEAD_CHARACTERS, 1), b"").decode()
    if arff.START.match(head):
        table, as_csv = arff.read_header(path.name, head)
    else:
        lines = list(itertools.islice(io.StringIO(head), 2 * SAMPLE_RECORDS + (options.header or 0)))
        table = _find_table(path.name, lines, expected, options.header)
        as_csv = _padding_remover(table.separator)
    if encoding == "cp1252" and not options.encoding:
        table.remark("The file is not UTF-8 and was read as Windows-1252; --encoding overrides that.")
    reader = _Reader(path, encoding, table, as_csv)
    return replace(table, chunks=reader.chunks, check_size=reader.check_size, line_word="line")


def _find_table(source: str, head: list[str], expected: Sequence[str], header: int | None) -> Table:
    if head and (hint := re.fullmatch(r'"?sep=([^"\w\n])"?[,;\t]*\n', head[0])) and hint[1].isascii():
        separator, head[0] = hint[1], "\n"
    elif len(expected) == 1 and _is_one_column(head, key(expected[0])):
        separator = _NO_SEPARATOR
    else:
        separator = max(_SEPARATORS, key=lambda candidate: _score(_sample(head, candidate), expected))
    sample = _sample(head, separator)
    width = max((len(cells) for _, cells in sample), default=1)
    limits.check_size(source, 0, width - 1)  # a row may end with a separator
    table = find_table(source, sample, expected, header)
    body = [cells for line, cells in sample if line >= table.first_line]
    if table.named and separator != "," and _has_row_names(table.names, body):
        table = replace(table, names=("", *table.names))
    return replace(table, separator=separator if width > 1 else _NO_SEPARATOR)


def _split(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    """Split a few lines, whose rows may differ in length."""
    if separator == SPACES:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        return csv.reader(lines, delimiter=" ", skipinitialspace=True, strict=strict)
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ", strict=strict)


def _sample(head: list[str], separator: str) -> list[Record]:
    sample, line, rows = [], 1, _split(head, separator)
    with suppress(csv.Error):  # under the right separator, the full reading reports it with its line
        for cells in rows:
            if not is_empty(cells):
                sample.append((line, cells))
            line = rows.line_num + 1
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


def _padding_remover(separator: str) -> Callable[[bytes], bytes]:
    """Arrow knows no runs of spaces, and no quote after a space. Lines stay where they are."""
    if separator == " ":
        return bytes
    if separator == SPACES:
        return lambda block: b"\n".join(b" ".join(line.split()) for line in block.split(b"\n"))
    quoted = re.compile(rb'(?<![^%s\n]) *("(?:[^"]++|"")*+"?)' % re.escape(separator).encode())
    return lambda block: quoted.sub(rb"\1", block) if b'"' in block and b' "' in block else block


def _count_lines(block: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


def _blocks(path: Path, encoding: str, size: int, first_line: int) -> Iterator[bytes]:
    """Yield about `size` characters at a time as whole lines of UTF-8, each ending with a line feed."""
    with open_text(path, encoding) as lines:
        next(itertools.islice(lines, first_line - 1, first_line - 1), None)
        while text := lines.read(size):
            end = lines.readline(limits.MAX_LINE)
            if len(end) == limits.MAX_LINE:
                raise InputError(f"{path.name} has a line of over {len(end):,} characters; shorten it.")
            block = (text + end).encode()
            yield block if block.endswith(b"\n") else block + b"\n"


@dataclass(frozen=True)
class _Reader:
    path: Path
    encoding: str
    table: Table
    as_csv: Callable[[bytes], bytes]

    def check_size(self) -> None:
        """Count every line as a row, but for a few blank ones at the end."""
        lines = 0
        for block in _blocks(self.path, self.encoding, _HEAD_CHARACTERS, self.table.first_line):
            lines += _count_lines(block)
            blank = block[-1000:].count(b"\n", len(block[-1000:].rstrip())) - 1
            limits.check_size(self.table.source, lines - blank, len(self.table.names))

    def chunks(self, positions: Collection[int]) -> Iterator[Chunk]:
        line, rest = self.table.first_line, b""
        size = BLOCK_CHARACTERS * (1 + len(self.table.names) // 200)
        for block in _blocks(self.path, self.encoding, size, line):
            chunk, line, rest = self._parse(self.as_csv(rest + block), line)
            yield chunk
            if len(rest) > limits.MAX_LINE:
                break
        if rest:
            raise self._open_quote(line)

    def _parse(self, block: bytes, first_line: int) -> tuple[Chunk, int, bytes]:
        """Give the whole rows of a block, the next line, and the text of a last row whose quote is still open."""
        separator = " " if self.table.separator == SPACES else self.table.separator
        names = list(map(str, range(len(self.table.names))))
        ragged: dict[int, str] = {}

        def set_aside(row: pa.csv.InvalidRow) -> str:
            ragged[row.number - 1] = row.text
            return "skip"

        parsing = pa.csv.ParseOptions(delimiter=separator, newlines_in_values=True, ignore_empty_lines=False)
        parsing.invalid_row_handler = set_aside
        parsed = pa.csv.read_csv(
            pa.BufferReader(block + b"\n"),  # so the last row is empty, unless a quote is open
            pa.csv.ReadOptions(use_threads=False, block_size=len(block) + 2, column_names=names),
            parsing,
            pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), **_EMPTY_IS_NULL),
        )
        count = len(parsed) + len(ragged)
        order = np.concatenate([np.delete(np.arange(count), list(ragged)), np.array(list(ragged), int)])
        spans, rest = np.ones(count, int), b""
        if count != _count_lines(block) + 1:
            breaks = sum(pc.count_substring(cells, "\n").fill_null(0).to_numpy() for cells in parsed.columns)
            spans[order] += np.append(breaks, [text.count("\n") for text in ragged.values()]).astype(int)
            rest = self._check_quotes(block, spans, first_line, separator)
        lines = first_line + np.cumsum(spans) - spans
        if ragged:
            texts = zip(ragged, _split(ragged.values(), separator), strict=True)
            rows = [self._fit(cells if row < count - 1 else [], lines[row]) for row, cells in texts]
            fitted = pa.table(list(map(list, zip(*rows, strict=True))), schema=parsed.schema)
            parsed = pa.concat_tables([parsed, fitted]).take(np.argsort(order))
        columns = {p: cells.chunk(0)[:-1] for p, cells in enumerate(parsed.combine_chunks().columns)}
        return Chunk(columns, lines[:-1]), int(lines[-1]), rest

    def _check_quotes(self, block: bytes, spans: np.ndarray, first_line: int, separator: str) -> bytes:
        """Refuse a stray quote, which would swallow rows. Give the text of the last row."""
        lines, starts = io.StringIO(block.decode()).readlines(), np.cumsum(spans) - spans
        for row in np.flatnonzero(spans[:-1] > 1):
            spanned = lines[starts[row] : starts[row + 1]]
            # Between two ditto marks, each line is a whole row with numbers in the same places.
            kind, *others = {tuple(bool(parse_numeral(c)) for c in line.split(separator)) for line in spanned}
            if not others and any(kind) and len(kind) == len(self.table.names):
                raise self._open_quote(first_line + starts[row])
            try:
                next(_split(spanned, separator, strict=True))
            except csv.Error as error:
                raise self._open_quote(first_line + starts[row]) from error
        return "".join(lines[starts[-1] :]).encode()

    def _open_quote(self, line: int) -> InputError:
        return InputError(f"{self.table.source}, line {line}: a quote is not closed; correct the line.")

    def _fit(self, cells: list[str], line: int) -> list[str | None]:
        """A row may be empty or a note, lack cells under no name, and have more cells if they are empty."""
        width = len(self.table.names)
        is_wrong = any(self.table.names[len(cells) :]) or not is_empty(cells[width:])
        if is_wrong and not is_empty(cells) and not is_note(cells, width):
            raise InputError(
                f"{self.table.source}, line {line}: {counted(len(cells), 'cell')} where the table has "
                f"{width} columns; correct or remove the line, or quote cells that hold a separator."
            )
        return [cell or None for cell in cells[:width]] + [None] * (width - len(cells))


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
    """All line ends become line feeds, and UTF-8's byte-order mark is dropped."""
    with _open_bytes(path) as stream:
        lines = io.TextIOWrapper(stream, "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding)
        try:
            yield lines
        except UnicodeError as error:
            stream.seek(0)
            line = 1
            with suppress(UnicodeError):
                marked = codecs.iterdecode(stream, encoding, "replace")
                line += sum(1 for _ in itertools.takewhile(lambda text: "\ufffd" not in text, marked))
            cause = f"line {line}: this is not {encoding} text"
            raise InputError(f"{path.name}, {cause}; save it as UTF-8, or give --encoding.") from error


def detect_encoding(path: Path) -> str:
    """Judged where the file first leaves ASCII, which may be a gigabyte in."""
    with _open_bytes(path) as stream:
        sample = stream.read(_BLOCK_BYTES)
        while sample.isascii() and stream.tell() < 1 << 30 and (block := stream.read(_BLOCK_BYTES)):
            sample = sample[-_BLOCK_BYTES:] + block
        sample += stream.read(4)  # the rest of a character at the block's end
    if sample.startswith(codecs.BOM_UTF8):  # chardet would overrule the mark for one bad byte
        return "utf-8"
    encoding = chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
    if encoding is None:
        raise InputError(f"{path.name} is not text; give a CSV, Excel, Parquet or .npz file, or --encoding.")
    return "utf-8" if encoding in ("ascii", "cp1252") and sample.isascii() else encoding
