"""Dates and times as people write them, read as days since 1970-01-01 UTC."""

from __future__ import annotations

import re
from datetime import UTC, datetime
from typing import NamedTuple

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    name[:length]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, 9)
}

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
