"""Numbers as people and spreadsheets write them."""

from __future__ import annotations

import math
import re
import unicodedata
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmark.reading.text import NO_VALUE

CURRENCIES = "$€£¥₹₩₽₺₪"

TWO_WAY = r"^\s*[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}\s*$"
"""1.234 and 1,234: the mark may be a decimal mark or stand between thousands."""

_DECORATED = re.compile(
    rf"(?P<sign>[+-]?) ?(?P<before>[{CURRENCIES}]|(?:USD|EUR|GBP|CHF|JPY)(?= ))? ?(?P<late_sign>[+-]?)"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?\.?)(?P<exponent>[eE][+-]?[0-9]+)?(?P<last_sign>-?)"
    rf" ?(?P<after>[{CURRENCIES}%]|°[CF]?|[^\W\d_]{{1,8}}[23]?(?:/[^\W\d_]{{1,4}}[23]?)?)?"
)
_DIGITS = {
    mark: re.compile(
        rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:[{other}' ][0-9]{{3}})+|[1-9][0-9]?(?:[{other}][0-9]{{2}})+"
        rf"[{other}][0-9]{{3}})(?:[{mark}][0-9]*)?"
    )
    for mark, other in (".,", ",.")
}
_SIGNS = str.maketrans({"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'"})
_NO_VALUE = sorted(NO_VALUE)


class Numeral(NamedTuple):
    """A cell's value if the decimal mark is a point, and if it is a comma; None where it cannot be that."""

    point: float | None
    comma: float | None
    unit: str = ""


def parse_numeral(text: str) -> Numeral | None:
    """Read thousands marks, accountants' negatives, a currency or a unit. None if `text` is no number."""
    text = " ".join(unicodedata.normalize("NFKC", text).translate(_SIGNS).split())
    if text.lower().lstrip("+-") in ("inf", "infinity", "∞"):
        return Numeral(math.inf, math.inf)
    bracketed = text.startswith("(") and text.endswith(")")
    match = _DECORATED.fullmatch(text[1:-1] if bracketed else text)
    if not match or (match["before"] and match["after"]):
        return None
    sign = "-" * bracketed + match["sign"] + match["late_sign"] + match["last_sign"]
    point, comma = (_value(sign, match["digits"], match["exponent"], mark) for mark in ".,")
    if point is None and comma is None:
        return None
    return Numeral(point, comma, match["before"] or match["after"] or "")


def _value(sign: str, digits: str, exponent: str | None, mark: str) -> float | None:
    if len(sign) > 1 or not _DIGITS[mark].fullmatch(digits):
        return None
    whole, _, fraction = digits.partition(mark)
    if exponent and whole and not whole.isdigit():
        return None
    return float(f"{sign}{re.sub('[^0-9]', '', whole)}.{fraction}{exponent or ''}")


def plain_numbers(cells: pa.Array, mark: str) -> np.ndarray | None:
    """The fast path: float64 values if every cell is missing or a bare number with this decimal mark."""
    if not pa.types.is_string(cells.type):
        return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if mark == ",":
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".")
    if (values := _cast(cells)) is not None:
        return values
    cells = pc.utf8_trim_whitespace(cells)
    missing = pc.is_in(pc.ascii_lower(cells), pa.array(_NO_VALUE))
    return _cast(pc.if_else(missing, None, cells))


def _cast(cells: pa.Array) -> np.ndarray | None:
    try:
        cells[:64].cast(pa.float64())  # a failing cast still visits every cell, so try a few first
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
