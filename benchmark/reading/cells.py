"""One cell's number, time or date, as people and spreadsheets write them."""

import functools
import math
import re
import unicodedata
from datetime import UTC, date, datetime
from typing import NamedTuple

CURRENCIES = "$€£¥₹₩₽₺₪"

CLOCK = "h:mm:ss"
"""The unit of a time of day or a duration, whose value is in seconds."""
SHORT_CLOCK = "h:mm"
"""The unit of a column of them that has no seconds, and whose 59:30 could also be minutes."""

PADDED = r"^\s*0[0-9]+\s*$"
TWO_WAY = r"^\s*[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}\s*$"
"""1.234 and 1,234: the mark may be a decimal mark or stand between thousands."""

_CODES = r"USD|EUR|GBP|CHF|JPY|CAD|AUD|CNY|INR|BRL|SEK|NOK|DKK|PLN|Rs\.?|kr\.?"
_DECORATED = re.compile(
    rf"(?P<sign>[+-]?) ?(?P<before>[{CURRENCIES}]|[A-Z]{{1,2}}\$|(?:{_CODES})(?= ))? ?(?P<late_sign>[+-]?)"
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
_CLOCK = re.compile(
    r"(?:(?P<days>-?\d{1,9}) days?,? \+?|(?P<sign>-))?(?:(?P<hour>\d{1,9}):)?(?P<minute>[0-5]?\d)"
    r"(?::(?P<second>[0-5]\d(?:[.,]\d+)?))??(?: ?(?P<half>[ap])\.?m\.?)?",
    re.ASCII,
)

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:end]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for end in (3, 4, 9)}

_SURELY_A_DAY = 30  # at the start of a date, so that the ends of months are not taken for a few years

_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}[.,]{0,2} ")
_HOUR = r"(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?)? ?(?:(?P<half>[ap])\.?m\.?)?"
_ZONES = {"est": -5, "cst": -6, "mst": -7, "pst": -8, "cet": 1}
_ZONES |= {"edt": -4, "cdt": -5, "mdt": -6, "pdt": -7, "cest": 2}
_ZONE = r" ?(?P<place>z|utc|gmt|[ecmp][sd]t|ces?t)?(?:(?P<zone>[+-]\d\d)(?::?(?P<zone_minute>\d\d))?)?"
_TIME = rf"(?:(?:t|,? | at ){_HOUR}{_ZONE})?"
_YEAR, _LONG_YEAR, _MONTH = r"(?P<year>\d{4}|\d\d)", r"(?P<year>(?:1[89]|20)\d\d)", r"(?P<month>[a-z]{3,9})"
_FORMS = tuple(
    re.compile(form, re.ASCII)
    for form in (
        r"(?P<year>\d{4})(?P<mark>[-/]|\. ?)(?P<month>\d\d?|[a-z]{3,9})(?P=mark)(?P<day>\d\d?)\.?" + _TIME,
        r"(?P<first>\d\d?)(?P<mark>[-/]|\. ?)(?P<next>\d\d?)(?P=mark)(?P<year>\d{4})" + _TIME,
        r"(?P<first>\d\d?)(?P<mark>[/.])(?P<next>\d\d?)(?P=mark)(?P<year>\d\d)" + _TIME,
        r"(?P<first>\d\d)-(?P<next>\d\d)-(?P<year>\d\d)" + _TIME,
        rf"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[ /-]?{_MONTH}[.,]?[ /-]?{_YEAR}{_TIME}",
        rf"{_MONTH}\.?[ /-](?P<day>\d\d?)(?:st|nd|rd|th)?,?[ /-]{_YEAR}{_TIME}",
        rf"{_MONTH} (?P<day>\d\d?) {_HOUR}{_ZONE} {_LONG_YEAR}",
        rf"{_MONTH}(?:[.,]? ?(?=\d{{4}})|[/-]| ?'){_YEAR}",
        rf"{_LONG_YEAR}(?:[-/m]?(?=\d\d)|[ -](?=[a-z]))(?P<month>\d\d|[a-z]{{3,9}})(?:\.0+)?",
        rf"(?P<month>\d\d?)[/-]{_LONG_YEAR}",
        rf"{_LONG_YEAR}[ -]?(?:q(?P<quarter>[1-4])|w(?P<week>\d\d))",
        rf"q(?P<quarter>[1-4])[ /-]{_LONG_YEAR}",
        rf"{_LONG_YEAR}(?P<month>\d\d)(?P<day>\d\d)"
        rf"(?:[t ]?(?P<hour>\d\d):?(?P<minute>\d\d)(?::?(?P<second>\d\d))?{_ZONE})?(?:\.0+)?",
    )
)


class Numeral(NamedTuple):
    """A cell's value if the decimal mark is a point, and if it is a comma; None where it cannot be that."""

    point: float | None
    comma: float | None
    unit: str = ""

    def findings(self, text: str) -> list[str]:
        """Say what this cell shows, as keys of `Evidence.examples`."""
        names = [f"unit {self.unit}"]
        if re.match(PADDED, text):
            names.append("padded")
        if self.unit == CLOCK and (text.count(":") == 2 or re.fullmatch(r"-?\d+:\d\d", text)):
            names.append(CLOCK if text.count(":") == 2 else SHORT_CLOCK)
        if self.point is None or self.comma is None:
            names.append("," if self.point is None else ".")
        elif self.point != self.comma:
            names.append(".?" if abs(self.point) < abs(self.comma) else ",?")
        return names


@functools.lru_cache(1 << 16)
def parse_numeral(text: str) -> Numeral | None:
    """Read thousands marks, accountants' negatives, a currency, a unit or a time. None if `text` is no number."""
    text = " ".join(unicodedata.normalize("NFKC", text).translate(_SIGNS).split())
    if ":" in text:
        return _clock(text.lower())
    if text.lower().lstrip("+-") in ("inf", "infinity", "∞"):
        return Numeral(math.inf, math.inf)
    text = re.sub(r"(?<=\d[.,])--?(?!\d)", "00", text)  # a price such as 5.-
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


def _clock(text: str) -> Numeral | None:
    """Read 13:45 as hours and minutes, and 13:45.2 as minutes and seconds."""
    match = _CLOCK.fullmatch(text)
    if not match or (match["hour"] and len(match["minute"]) == 1):
        return None
    parts = match.groupdict("")
    minutes = 60 * (24 * int(parts["days"] or 0) + _hour(parts)) + int(parts["minute"])
    seconds = (60 * minutes + _second(parts)) * (-1 if parts["sign"] else 1)
    return Numeral(seconds, seconds, CLOCK)


def _hour(parts: dict[str, str]) -> int:
    hour = int(parts.get("hour") or 0)
    return hour % 12 + (12 if parts["half"] == "p" else 0) if parts.get("half") else hour


def _second(parts: dict[str, str]) -> float:
    return float(parts.get("second", "").replace(",", ".") or 0)


class Date(NamedTuple):
    """Days since 1970-01-01 UTC if the day comes first, and if the month does; None where it cannot be that."""

    day_first: float | None
    month_first: float | None
    short_year: int | None = None
    """The year, if it was written with two digits."""
    day_last: float | None = None
    """The days if those two digits are the day instead, as they may be in Sep-15 and in 24/03/15."""

    def findings(self, text: str) -> list[str]:
        """Say what this cell shows, as keys of `Evidence.examples`."""
        names = ["date", "year" if self.day_last is None else "day?"]
        if self.day_first is None or self.month_first is None:
            return [*names, "mdy" if self.day_first is None else "dmy"]
        if self.day_first != self.month_first:
            return [*names, "date?", "points?" if re.match(r"\d+\.", text) else "slashes?"]
        return names


@functools.lru_cache(1 << 16)
def parse_date(text: str, pivot: int = 69) -> Date | None:
    """None if `text` is no date. A time without a zone is UTC, and two-digit years from `pivot` on are 19xx."""
    text = _WEEKDAY.sub("", " ".join(text.lower().split()))
    match = next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)
    if match is None:
        return None
    parts = match.groupdict("")
    year, short_year, day_last = int(parts["year"]), None, None
    if len(parts["year"]) == 2:
        year, short_year = year + (1900 if year >= pivot else 2000), year
    if "first" in parts:
        first, second = int(parts["first"]), int(parts["next"])
        readings = _days(parts, year, second, first), _days(parts, year, first, second)
        if short_year and first < _SURELY_A_DAY:
            day_last = _days(parts, 2000 + first, second, short_year)
    else:
        month = parts.get("month") or str(3 * int(parts["quarter"] or 1) - 2)
        number = int(month) if month.isdigit() else _MONTHS.get(month, 0)
        readings = (_days(parts, year, number, int(parts.get("day") or 1)),) * 2
        if short_year and "day" not in parts:
            day_last = _days(parts, 2000, number, short_year)
    return None if readings == (None, None) else Date(*readings, short_year, day_last)


def _days(parts: dict[str, str], year: int, month: int, day: int) -> float | None:
    hour, minute = _hour(parts), int(parts.get("minute") or 0)
    try:
        if week := parts.get("week"):
            year, month, day = date.fromisocalendar(year, int(week), 1).timetuple()[:3]
        seconds = datetime(year, month, day, 0 if hour == 24 else hour, minute, tzinfo=UTC).timestamp()
    except ValueError:
        return None
    seconds += (86400 if hour == 24 else 0) - 3600 * _ZONES.get(parts.get("place", ""), 0)
    if zone := parts.get("zone"):
        seconds -= 3600 * int(zone) + 60 * int(zone[0] + (parts["zone_minute"] or "0"))
    return (seconds + _second(parts)) / 86400
