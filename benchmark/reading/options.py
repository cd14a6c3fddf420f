"""The options that say how a user's data is read and split. benchmark/options.py declares the others."""

# ruff: noqa: RUF009
from __future__ import annotations

import io
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, get_args

from benchmark.errors import InputError
from benchmark.protocol import PROTOCOL
from methods.core.problem import TaskType

if TYPE_CHECKING:  # the command line starts without pandas
    import pandas as pd

AnyPath: TypeAlias = str | os.PathLike[str]
DataSource: TypeAlias = "AnyPath | pd.DataFrame"
"""A built-in data set's name, `openml:ID`, a path, or a data frame."""

COLUMN_TYPES = ("number", "category", "exact", "date", "ignore")
WORKBOOK = b"PK\x03\x04"  # the first bytes of any ZIP file
_PRESETS = ", ".join(preset.name for preset in PROTOCOL.presets)


def option(default: Any, metavar: str | None, help: str, **parsing: Any) -> Any:
    """Declare an option. All but its default is passed on to argparse's `add_argument`."""
    return field(default=default, metadata={"metavar": metavar, "help": help, **parsing})


def as_path(given: AnyPath | None) -> Path | None:
    if not isinstance(given, str | os.PathLike | None):
        raise InputError(f"Give one path, not {given!r:.60}.")
    return None if given is None else Path(given).expanduser()


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Each setting is the user's answer to what a file leaves open. Messages name them by their flags."""

    types: Mapping[str, str] = field(default_factory=dict)
    """--type COLUMN=TYPE, with a type of `COLUMN_TYPES`. At prediction the model's types apply instead."""
    header: int | None = option(None, "LINE", "the line of the column names, or 0 for none", type=int)
    decimal: str | None = option(None, "MARK", "the decimal mark: . or ,")
    date_order: str | None = option(None, None, "for dates that end with the year", choices=("dmy", "mdy"))
    encoding: str | None = option(None, "NAME", "of a text file")
    sheet: str | None = option(None, "NAME", "of a workbook")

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
                f"--type and the other options for tables do not apply to {path.name}; leave them out."
            )


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    """How a data set is read and split, and how much is spent on it.

    `target`, `group`, `time` and `folds` name columns, or arrays of an .npz file.
    """

    target: str | None = option(None, "COLUMN", "the column to predict")
    task: TaskType | None = option(None, None, "default: inferred", choices=get_args(TaskType))
    group: str | None = option(None, "COLUMN", "keep rows with the same value in one part of a split")
    time: str | None = option(None, "COLUMN", "validate and test on later rows than those trained on")
    folds: str | None = option(None, "COLUMN", "test on the rows of each of its values in turn")
    test: DataSource | None = option(None, "FILE", "test on this file, and train on all of --dataset")
    read_options: ReadOptions | None = None
    preset: AnyPath = option("quick", "NAME", f"{_PRESETS}, or but for a study FILE.toml")

    def __post_init__(self) -> None:
        if self.task not in (None, *get_args(TaskType)):
            raise InputError(f"Unknown task {self.task!r}; choose regression or classification.")
        for part, name in {"target": self.target, **self.dividers}.items():
            if not isinstance(name, str | None):
                raise InputError(f"`{part}` must be the name of one column, not a {type(name).__name__}.")

    @property
    def reading(self) -> ReadOptions:
        return self.read_options or ReadOptions()

    @property
    def dividers(self) -> dict[str, str]:
        """The columns that decide the splits, by their part."""
        named = {"group": self.group, "time": self.time, "folds": self.folds}
        return {part: name for part, name in named.items() if name is not None}

    @property
    def test_rows(self) -> Path | pd.DataFrame | None:
        return as_path(self.test) if isinstance(self.test, str | os.PathLike) else self.test


def refuse_idle_sheet(options: ReadOptions, sources: Sequence[object]) -> None:
    """Refuse --sheet unless one of the sources is a workbook."""
    files = (each for each in sources if isinstance(each, Path) and each.is_file())
    if options.sheet is not None and not any(begins_with(path, WORKBOOK) for path in files):
        raise InputError("--sheet applies to Excel workbooks only; leave it out.")


def begins_with(path: Path, magic: bytes) -> bool:
    with path.open("rb") as stream:
        return stream.read(len(magic)) == magic
