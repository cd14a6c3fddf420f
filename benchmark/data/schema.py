"""What the raw inputs of a data set mean, so that new data can be read into the same layout."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Annotated, Any, Literal

import msgspec

from benchmark.errors import InputError

Kind = Literal["number", "category", "date"]
DecimalMark = Literal[".", ","]
White = Literal[1, 255]
_ImageShape = Annotated[
    tuple[Annotated[int, msgspec.Meta(gt=0)], ...], msgspec.Meta(min_length=3, max_length=3)
]

UNSEEN = -1.0
"""The raw code of a category that the schema does not list."""


@dataclass(frozen=True)
class Column:
    """One column of raw inputs. NaN is a missing value in every kind.

    A number is itself, a category is its position in `categories` (or `UNSEEN`), and a date is days since
    1970-01-01 UTC. `decimal` and `day_first` record how the training file spelled this column, if it showed
    that; they settle values in new data that could be read two ways. `unit` stood beside its numbers.
    """

    name: str
    kind: Kind = "number"
    categories: tuple[str, ...] = ()
    decimal: DecimalMark | None = None
    day_first: bool | None = None
    unit: str = ""


@dataclass(frozen=True)
class Schema:
    """Either the columns of a table or the (channels, height, width) of images.

    `named` is false where the source had no column names, so that new data is matched by position.
    `header` names all the source's columns in order, inputs or not, and `target` is one of them.
    `white` is the value of a white pixel in arrays other than uint8, if the training images settled it.
    """

    columns: tuple[Column, ...] = ()
    image_shape: _ImageShape | None = None
    named: bool = True
    target: str | None = None
    header: tuple[str, ...] = ()
    white: White | None = None
    separator: str = field(default="", compare=False)
    """Of a text file."""

    @classmethod
    def numeric(cls, count: int) -> Schema:
        """The schema of a plain array with `count` columns."""
        names = tuple(str(position + 1) for position in range(count))
        return cls(tuple(map(Column, names)), named=False, header=names)

    @property
    def row_shape(self) -> tuple[int, ...]:
        """The shape of one row of raw inputs."""
        return self.image_shape or (len(self.columns),)

    def to_json(self) -> dict[str, Any]:
        return msgspec.to_builtins(self, enc_hook=str)  # a data frame's names may be numpy's strings

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Schema:
        """Unknown keys are ignored. A lost key is damage, since its default could change what a column means."""
        try:
            schema = msgspec.convert(saved, cls)
            _require_keys(cls, {"white": None, "separator": ""} | saved)  # early models lack these
            for column in saved["columns"]:
                _require_keys(Column, column)
            if bool(schema.columns) == bool(schema.image_shape):
                raise ValueError("it needs either columns or an image shape")
            if not {column.name for column in schema.columns} <= set(schema.header):
                raise ValueError("its header lacks one of its columns")
        except (KeyError, ValueError, msgspec.ValidationError) as error:
            raise damaged("schema", error) from error
        return schema


def _require_keys(kind: type[Schema | Column], entry: dict[str, Any]) -> None:
    if lost := {each.name for each in fields(kind)} - entry.keys():
        raise KeyError(min(lost))


def damaged(what: str, error: Exception) -> InputError:
    """The error for saved JSON that fails its checks."""
    cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
    return InputError(f"The saved {what} is damaged ({cause}); restore the file or fit the model again.")
