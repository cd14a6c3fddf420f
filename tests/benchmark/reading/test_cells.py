from datetime import UTC, datetime

import pytest

from benchmark.reading.cells import CLOCK, parse_date, parse_numeral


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
        ("CHF 5.-", (5, None, "CHF")),
        ("7-", (-7, -7, "")),
        ("12,5 %", (None, 12.5, "%")),
        ("40 m²", (40, 40, "m2")),
        ("13:45", (49500, 49500, CLOCK)),
        ("12:05 a.m.", (300, 300, CLOCK)),
        ("1:02.5", (62.5, 62.5, CLOCK)),
        ("2 days 01:00:01", (176401, 176401, CLOCK)),
        *(
            (text, None)
            for text in ("16:9", "1:100", "1,23,4", "1.2.3", "--1", "A1", "4+", "1 2", "555-1234", "")
        ),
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
        *(
            (text, (days(2021, 9, 30),) * 2)
            for text in (
                "20210930",
                "Thu, 30 Sep 2021",
                "30SEP2021",
                "2021-Sep-30",
                "Sep 30, 21",
                "2021. 9. 30.",
            )
        ),
        *(
            (text, (days(2021, 9, 1),) * 2)
            for text in ("2021-09", "Sep-21", "Sep 2021", "9/2021", "2021M09", "202109")
        ),
        *((text, (days(2021, 7, 1),) * 2) for text in ("2021Q3", "Q3 2021")),
        *(
            (text, (days(2021, 9, 30, 13, 45),) * 2)
            for text in ("20210930T1345", "Thu, 30 Sep 2021 15:45:00 +0200")
        ),
        ("2021-09-30 24:00 EST", (days(2021, 10, 1, 5),) * 2),
        ("13.2.21", (days(2021, 2, 13), None)),
        ("2021-W05", (days(2021, 2, 1),) * 2),
        ("31.01.2024", (days(2024, 1, 31), None)),
        ("1/31/99 12:15 AM", (None, days(1999, 1, 31, 0, 15))),
        ("01/02/2024", (days(2024, 2, 1), days(2024, 1, 2))),
        *(
            (text, None)
            for text in (
                "2023-02-29",
                "13/13/2024",
                "May",
                "Model 2024",
                "2024",
                "Sep 21",
                "20211301",
            )
        ),
    ],
)
def test_dates(text, expected):
    assert (parse_date(text) and parse_date(text)[:2]) == expected
