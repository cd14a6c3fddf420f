"""The user's answers to what a file leaves open."""

from __future__ import annotations

import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from benchmark.errors import InputError

COLUMN_TYPES = ("number", "category", "exact", "date", "ignore")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Each setting overrides an inference. Messages name them by the flags given here."""

    types: Mapping[str, str] = field(default_factory=dict)
    """--type COLUMN=TYPE, with a type of `COLUMN_TYPES`. At prediction the model's types apply instead."""
    header: int | None = None
    """--header LINE: the line of the column names, counted from 1, or 0 if there is none."""
    decimal: str | None = None
    """--decimal: '.' or ','."""
    date_order: str | None = None
    """--date-order: 'dmy' or 'mdy', for dates that end with the year."""
    encoding: str | None = None
    """--encoding of a text file, by its name in Python."""
    sheet: str | None = None
    """--sheet of an Excel workbook."""

    def __post_init__(self) -> None:
        for name, kind in self.types.items():
            if kind not in COLUMN_TYPES:
                raise InputError(
                    f"Unknown type {kind!r} for {name!r}; choose from {', '.join(COLUMN_TYPES)}."
                )
        if self.header is not None and self.header < 0:
            raise InputError(f"--header is {self.header}; give a line number, or 0 for a file without names.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal is {self.decimal!r}; choose '.' or ','.")
        if self.date_order not in (None, "dmy", "mdy"):
            raise InputError(f"--date-order is {self.date_order!r}; choose dmy or mdy.")
        if self.encoding is not None:
            try:
                io.TextIOWrapper(io.BytesIO(), self.encoding)
            except LookupError:
                raise InputError(f"Unknown encoding {self.encoding!r}; try utf-8 or cp1252.") from None

    def refuse_for(self, path: Path) -> None:
        """Arrays and images have nothing that these options could settle."""
        if self != ReadOptions():
            raise InputError(
                f"--type, --header and the other options for tables do not apply to {path.name}; leave them out."
            )
