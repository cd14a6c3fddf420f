"""The cells of one column, and what is done to all of them at once."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmark.data.copies import first_rows
from benchmark.reading.cells import parse_numeral
from benchmark.reading.text import NO_VALUE, key

Cells: TypeAlias = "np.ndarray | pa.Array"
"""Numbers or datetime64 in a NumPy array, or text in an Arrow array. NaN, NaT and null are missing."""

FEW = 8
"""So few cells are read quicker one by one."""

_PLAIN = {".": pa.float64(), ",": pa.float64(), "ISO": pa.timestamp("us"), "UTC": pa.timestamp("us", "UTC")}
_FIRST = 64
_DAY_AND_TIME = r"^(?P<day>\d+[-/.]\d+[-/.]\d+) (?P<time>(?:[01]?\d|2[0-3]):[0-5]\d(?::[0-5]\d)?(?: [AP]M)?)$"
_ONES = bytes.maketrans(b"23456789", b"11111111")
_SHAPED = re.compile(r"[^\d.,]*(?![0-9]{6})[0-9][0-9.,'\s]{0,30}[^\d.,]*")


def from_arrow(cells: pa.Array | pa.ChunkedArray) -> Cells:
    """Take a column of any Arrow type. A duration becomes seconds, and a time with a zone becomes UTC."""
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    kind = cells.type
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return cells
    if pa.types.is_decimal(kind):
        return from_arrow(cells.cast(pa.string()).cast(pa.float64()))
    if pa.types.is_duration(kind):
        return cells.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
    is_whole = pa.types.is_integer(kind) and not cells.null_count  # as floats, long codes would lose digits
    if is_whole or pa.types.is_floating(kind) or pa.types.is_timestamp(kind):
        return cells.to_numpy(zero_copy_only=False)
    try:
        return cells.cast(pa.string())
    except pa.ArrowException:
        return pa.array([None if cell is None else str(cell) for cell in cells.to_pylist()], pa.string())


def as_text(cells: Cells) -> pa.Array:
    """Write each cell as a label, and a missing one as null."""
    if not isinstance(cells, np.ndarray):
        return cells
    if cells.dtype.kind != "f":
        return pa.array(cells, from_pandas=True).cast(pa.string())
    numbers, codes = np.unique(cells, return_inverse=True)
    texts = [str(int(each) if each.is_integer() else each) if each == each else None for each in numbers]
    return pa.array(texts, pa.string()).take(codes)


def text_at(cells: Cells, row: int) -> str:
    return (as_text(cells[row : row + 1])[0].as_py() or "").strip()


def distinct(cells: Cells) -> tuple[list[str], np.ndarray]:
    """Give the texts of a column in order of appearance, and each row's position among them."""
    if len(cells) <= FEW:
        return [text or "" for text in as_text(cells).to_pylist()], np.arange(len(cells))
    encoded = as_text(cells).dictionary_encode(null_encoding="encode")
    texts = encoded.dictionary.fill_null("").to_numpy(zero_copy_only=False)
    return texts.tolist(), encoded.indices.to_numpy()


def numeral_shapes(cells: Cells) -> tuple[list[str], np.ndarray] | None:
    """Like `distinct`, but one text stands for all that differ from it only in their digits from 1 to 9.

    That holds for numbers such as $1,234.50, whose shape says all but their value. For other cells this gives None.
    """
    if isinstance(cells, np.ndarray) or not parse_numeral(_first_value(cells)):
        return None
    valid, offsets, data = cells.buffers()
    blurred = pa.py_buffer(data.to_pybytes().translate(_ONES))
    shapes = pa.Array.from_buffers(cells.type, len(cells), [valid, offsets, blurred], offset=cells.offset)
    codes = shapes.dictionary_encode(null_encoding="encode").indices.to_numpy()
    texts = cells.take(first_rows(codes)).fill_null("").to_pylist()
    filled = [text for text in texts if key(text) not in NO_VALUE]
    numerals = [parse_numeral(text) if _SHAPED.fullmatch(text) else None for text in filled]
    units = {numeral.unit for numeral in numerals if numeral and numeral.unit}
    return (texts, codes) if all(numerals) and len(units) <= 1 else None


def split_times(cells: Cells) -> tuple[Cells, pa.Array | None]:
    """Part cells such as 1/31/2024 13:45 into days and times of day, of which far fewer differ."""
    if isinstance(cells, np.ndarray) or not re.match(_DAY_AND_TIME, _first_value(cells)):
        return cells, None
    days, times = pc.extract_regex(cells, _DAY_AND_TIME).flatten()
    return pc.coalesce(days, cells), times


def samples(cells: Cells) -> Iterator[tuple[str, int, int]]:
    """Give few texts that show all the column's spellings, each with its first row and the count that it stands for."""
    texts, codes = numeral_shapes(cells) or distinct(split_times(cells)[0])
    return zip(texts, first_rows(codes).tolist(), np.bincount(codes).tolist(), strict=True)


def _first_value(cells: pa.Array) -> str:
    """Give a sample of a column, if it is long enough to be worth a quicker way."""
    texts = cells[:_FIRST].to_pylist() if len(cells) > _FIRST else []
    return next((text for text in texts if text and key(text) not in NO_VALUE), "")


def plain_values(cells: Cells, spelling: str) -> np.ndarray | None:
    """Read cells that are all missing or plain, or else give None.

    Plain are finite numbers with the decimal mark "." or ",", and "ISO" dates, which under "UTC" have a zone.
    """
    if isinstance(cells, np.ndarray):
        return cells
    for cleans in (False, True) if len(cells) > FEW else ():
        # A cast that fails still visits every cell, and slowly, so a few are tried first.
        if _cast(cells[:_FIRST], spelling, cleans) is not None:
            values = _cast(cells, spelling, cleans)
            if values is not None:
                return None if np.isinf(values).any() else values
    return None


def _cast(cells: pa.Array, spelling: str, cleans: bool) -> np.ndarray | None:
    if cleans:
        cells = pc.ascii_trim_whitespace(cells)
        cells = pc.if_else(pc.is_in(pc.ascii_lower(cells), pa.array(sorted(NO_VALUE))), None, cells)
    if spelling == ",":
        if flags(pc.match_substring(cells, ".")).any():
            return None
        cells = pc.replace_substring(cells, ",", ".")
    with suppress(pa.ArrowInvalid):
        return cells.cast(_PLAIN[spelling]).to_numpy(zero_copy_only=False)
    return None


def flags(matches: pa.Array) -> np.ndarray:
    return matches.fill_null(False).to_numpy(zero_copy_only=False)


def is_blank(cells: Cells) -> np.ndarray:
    if isinstance(cells, np.ndarray):
        return np.isnan(cells)
    return ~flags(pc.invert(pc.or_(pc.utf8_is_space(cells), pc.equal(cells, ""))))
