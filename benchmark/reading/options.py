"""The user's answers to what a file leaves open."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchmark.errors import InputError

COLUMN_TYPES = ("number", "category", "exact", "date", "ignore")
WORKBOOK = b"PK\x03\x04"  # the first bytes of any ZIP file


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
                choices = ", ".join(COLUMN_TYPES)
                raise InputError(f"Unknown type {kind!r} for {name!r}; choose from {choices}.")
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


def refuse_idle_sheet(options: ReadOptions, sources: Sequence[object]) -> None:
    """Refuse --sheet unless one of the sources is a workbook."""
    files = (each for each in sources if isinstance(each, Path) and each.is_file())
    if options.sheet is not None and not any(begins_with(path, WORKBOOK) for path in files):
        raise InputError("--sheet applies to Excel workbooks only; leave it out.")


def begins_with(path: Path, magic: bytes) -> bool:
    with path.open("rb") as stream:
        return stream.read(len(magic)) == magic
