"""What the raw inputs of a data set mean, so that new data can be read into the same layout."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args

from benchmark.errors import InputError

Kind = Literal["number", "category", "date"]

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
    decimal: str | None = None
    day_first: bool | None = None
    unit: str = ""


@dataclass(frozen=True)
class Schema:
    """Either the columns of a table or the (channels, height, width) of images.

    `named` is false where the source had no column names, so that new data is matched by position.
    `header` names all the source's columns in order, inputs or not, and `target` is one of them.
    `white` is the value, 1 or 255, of a white pixel in arrays other than uint8, if the training images settled it.
    """

    columns: tuple[Column, ...] = ()
    image_shape: tuple[int, ...] | None = None
    named: bool = True
    target: str | None = None
    header: tuple[str, ...] = ()
    white: int | None = None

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
        return {
            "columns": [asdict(column) | {"categories": list(column.categories)} for column in self.columns],
            "image_shape": list(self.image_shape) if self.image_shape else None,
            "named": self.named,
            "target": self.target,
            "header": list(self.header),
            "white": self.white,
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Schema:
        try:
            shape = saved["image_shape"]
            schema = cls(
                columns=tuple(_column(entry) for entry in saved["columns"]),
                image_shape=None if shape is None else tuple(shape),
                named=saved["named"],
                target=saved["target"],
                header=_strings(saved["header"]),
                white=saved.get("white"),
            )
            if schema.white not in (None, 1, 255):
                raise ValueError(f"white is {schema.white!r}")
            if not isinstance(schema.named, bool) or not isinstance(schema.target, str | None):
                raise ValueError("'named' or 'target' has the wrong type")
            if bool(schema.columns) == (shape is not None):
                raise ValueError("it needs either columns or an image shape")
            if not {column.name for column in schema.columns} <= set(schema.header):
                raise ValueError("its header lacks one of its columns")
            if shape is not None and not (len(shape) == 3 and all(type(n) is int and n > 0 for n in shape)):
                raise ValueError(f"the image shape is {shape!r}")
        except (KeyError, TypeError, ValueError) as error:
            raise damaged("schema", error) from error
        return schema


def damaged(what: str, error: Exception) -> InputError:
    """The error for saved JSON that fails its checks."""
    cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
    return InputError(f"The saved {what} is damaged ({cause}); restore the file or fit the model again.")


def _strings(values: object) -> tuple[str, ...]:
    if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
        raise ValueError("a list of names holds something else")
    return tuple(values)


def _column(entry: dict[str, Any]) -> Column:
    column = Column(
        entry["name"],
        entry["kind"],
        _strings(entry["categories"]),
        entry["decimal"],
        entry["day_first"],
        entry["unit"],
    )
    if (
        not isinstance(column.name, str)
        or not isinstance(column.unit, str)
        or column.kind not in get_args(Kind)
        or column.decimal not in (None, ".", ",")
        or not isinstance(column.day_first, bool | None)
    ):
        raise ValueError(f"column {column.name!r} has an unknown kind or spelling")
    return column
