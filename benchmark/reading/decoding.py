"""A file's bytes as text, gzipped or not."""

from __future__ import annotations

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

import chardet

from benchmark.errors import InputError

_ENCODINGS = ("ascii", "utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
"""Other code pages cannot be told apart by a table's few words, so they need --encoding."""
_BLOCK_BYTES = 1 << 16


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
