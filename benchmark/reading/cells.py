"""Numbers and dates as people and spreadsheets write them. A date is read as days since 1970-01-01 UTC."""

import math
import re
import unicodedata
from datetime import UTC, datetime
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

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:end]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for end in (3, 4, 9)}

_TIME = (
    r"(?:(?:t|,? )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt|(?P<zone>[+-]\d\d)(?::?(?P<zone_minute>\d\d))?)?)?"
)
_YEAR = r"(?P<year>\d{4}|\d\d)"
_FORMS = tuple(
    re.compile(form + _TIME, re.ASCII)
    for form in (
        r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
        r"(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)",
        r"(?P<first>\d\d?)(?P<mark>[-/.])(?P<next>\d\d?)(?P=mark)(?P<year>\d{4})",
        r"(?P<first>\d\d?)/(?P<next>\d\d?)/(?P<year>\d\d)",
        r"(?P<first>\d\d)(?P<mark>[-.])(?P<next>\d\d)(?P=mark)(?P<year>\d\d)",
        r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[ -](?P<month>[a-z]{3,9})[.,]?[ -]" + _YEAR,
        r"(?P<month>[a-z]{3,9})\.? (?:(?P<day>\d\d?)(?:st|nd|rd|th)?,? )?(?P<year>\d{4})",
    )
)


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
    missing = pc.is_in(pc.ascii_lower(cells), pa.array(sorted(NO_VALUE)))
    return _cast(pc.if_else(missing, None, cells))


def _cast(cells: pa.Array) -> np.ndarray | None:
    try:
        cells[:64].cast(pa.float64())  # a failing cast still visits every cell, so try a few first
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


class Date(NamedTuple):
    """A cell's value if the day comes first, and if the month does; None where it cannot be that."""

    day_first: float | None
    month_first: float | None


def parse_date(text: str) -> Date | None:
    """None if `text` is no date. A time without a zone counts as UTC; years 69-99 are 19xx, 00-68 20xx."""
    text = " ".join(text.lower().split())
    match = next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)
    if match is None:
        return None
    parts = match.groupdict()
    if "first" in parts:
        first, second = int(parts["first"]), int(parts["next"])
        date = Date(_days(parts, second, first), _days(parts, first, second))
    else:
        month = int(parts["month"]) if parts["month"].isdigit() else _MONTHS.get(parts["month"], 0)
        value = _days(parts, month, int(parts.get("day") or 1))
        date = Date(value, value)
    return None if date == (None, None) else date


def _days(parts: dict[str, str], month: int, day: int) -> float | None:
    year, hour = int(parts["year"]), int(parts["hour"] or 0)
    if len(parts["year"]) == 2:
        year += 1900 if year >= 69 else 2000
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"] == "pm")
    try:
        seconds = datetime(year, month, day, hour, int(parts["minute"] or 0), tzinfo=UTC).timestamp()
    except ValueError:
        return None
    if zone := parts["zone"]:
        seconds -= 3600 * int(zone) + 60 * int(zone[0] + (parts["zone_minute"] or "0"))
    return (seconds + float(parts["second"] or 0)) / 86400
