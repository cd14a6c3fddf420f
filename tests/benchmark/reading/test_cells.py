from datetime import UTC, datetime

import pytest

from benchmark.reading.cells import parse_date, parse_numeral


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("12", (12, 12, "")),
        ("1.234", (1.234, 1234, "")),
        ("0,123", (None, 0.123, "")),
        ("1,234.5", (1234.5, None, "")),
        ("1.234.567,5", (None, 1234567.5, "")),
        ("1\N{NO-BREAK SPACE}234,5", (None, 1234.5, "")),
        ("1'234.5", (1234.5, None, "")),
        ("12,34,567", (1234567, None, "")),
        ("\N{MINUS SIGN}1,5E-2", (None, -0.015, "")),
        ("($3.50)", (-3.5, None, "$")),
        ("7-", (-7, -7, "")),
        ("12,5 %", (None, 12.5, "%")),
        ("40 m²", (40, 40, "m2")),
        *((text, None) for text in ("1,23,4", "1.2.3", "--1", "A1", "4+", "1 2", "555-1234", "")),
    ],
)
def test_numerals(text, expected):
    assert parse_numeral(text) == expected


def days(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp() / 86400


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *(
            (text, (days(2024, 1, 31),) * 2)
            for text in ("2024-01-31", "2024/1/31", "31 Jan 2024", "31-jan-24", "January 31st, 2024")
        ),
        ("2024-01-31T01:30:00-03:30", (days(2024, 1, 31, 5),) * 2),
        ("2024-02", (days(2024, 2, 1),) * 2),
        ("31.01.2024", (days(2024, 1, 31), None)),
        ("1/31/99 12:15 AM", (None, days(1999, 1, 31, 0, 15))),
        ("01/02/2024", (days(2024, 2, 1), days(2024, 1, 2))),
        *((text, None) for text in ("2023-02-29", "13/13/2024", "1.2.10", "May", "Model 2024", "2024")),
    ],
)
def test_dates(text, expected):
    assert parse_date(text) == expected
