"""A data set: its raw rows, the schema that says what they mean, and its splits."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Annotated, Any, Literal, Self

import msgspec
import numpy as np

from benchmark.data.copies import Copies, found_in, gathered
from benchmark.errors import InputError
from methods.core.problem import TaskType

ColumnKind = Literal["number", "category", "date"]
DecimalMark = Literal[".", ","]
White = Literal[1, 255]
_Side = Annotated[int, msgspec.Meta(gt=0)]
_ImageShape = Annotated[tuple[_Side, ...], msgspec.Meta(min_length=3, max_length=3)]

UNSEEN = -1.0
"""The raw code of a category that the schema does not list."""


CHUNK_VALUES = 1 << 20
"""How many values a temporary array may hold."""


@dataclass(frozen=True)
class Column:
    """One column of raw inputs. NaN is a missing value in every kind.

    A number is itself, a category is its position in `categories` (or `UNSEEN`), and a date is days since
    1970-01-01 UTC. `decimal` and `day_first` record how the training file spelled this column, if it showed
    that; they settle values in new data that could be read two ways. `unit` stood beside its numbers.
    Years of two digits are in the 1900s from `pivot` on. A column that was `empty` is not read in new data.
    """

    name: str
    kind: ColumnKind = "number"
    categories: tuple[str, ...] = ()
    decimal: DecimalMark | None = None
    day_first: bool | None = None
    unit: str = ""
    pivot: int = 69
    empty: bool = False


@dataclass(frozen=True)
class Schema:
    """Either the columns of a table or the (channels, height, width) of images.

    `named` is false where the source had no column names, so that new data is matched by position.
    `header` names all the source's columns in order, inputs or not, and `target` is one of them.
    `white` is the value of a white pixel in arrays other than uint8, if the training images settled it.
    `levels` are the values that become black and white in images of over 8 bits, if their range was stretched.
    """

    columns: tuple[Column, ...] = ()
    image_shape: _ImageShape | None = None
    named: bool = True
    target: str | None = None
    header: tuple[str, ...] = ()
    white: White | None = None
    levels: tuple[float, float] | None = None
    separator: str = field(default="", compare=False)
    """What stood between the cells, if the source was a text file."""

    @classmethod
    def numeric(cls, count: int) -> Self:
        """The schema of a plain array with `count` columns."""
        return cls(tuple(map(Column, numbered(count))), named=False, header=numbered(count))

    @property
    def kinds(self) -> tuple[ColumnKind, ...]:
        return tuple(column.kind for column in self.columns)

    @property
    def row_shape(self) -> tuple[int, ...]:
        """The shape of one row of raw inputs."""
        return self.image_shape or (len(self.columns),)

    def to_json(self) -> dict[str, Any]:
        return msgspec.to_builtins(self, enc_hook=str)  # a data frame's names may be numpy's strings

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        """Unknown keys are ignored. A lost key is damage, since its default could change what a column means."""
        try:
            schema = msgspec.convert(saved, cls)
            _require_keys(
                cls, dict.fromkeys(("white", "levels", "separator")) | saved
            )  # older models lack these
            for column in saved["columns"]:
                _require_keys(Column, dict.fromkeys(("pivot", "empty")) | column)
            if bool(schema.columns) == bool(schema.image_shape):
                raise ValueError("it needs either columns or an image shape")
            if not {column.name for column in schema.columns} <= set(schema.header):
                raise ValueError("its header lacks one of its columns")
        except (KeyError, ValueError, msgspec.ValidationError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
            remedy = "restore the file or fit the model again"
            raise InputError(f"The saved schema is damaged ({cause}); {remedy}.") from error
        return schema


def numbered(count: int) -> tuple[str, ...]:
    """Name so many columns that have no names."""
    return tuple(str(position + 1) for position in range(count))


def _require_keys(kind: type[Schema | Column], entry: dict[str, Any]) -> None:
    if lost := {each.name for each in fields(kind)} - entry.keys():
        raise KeyError(min(lost))


@dataclass(frozen=True, eq=False)
class Split:
    """Disjoint int64 row indices. The search trains on `fit` and scores on `validation`."""

    fit: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    @property
    def train(self) -> np.ndarray:
        """The rows of the final model: `fit`, then `validation`."""
        return np.concatenate([self.fit, self.validation])


@dataclass(frozen=True)
class Augmentation:
    """Random changes to training images: a move by up to `shift` pixels each way, and a mirror image."""

    shift: int = 0
    flip: bool = False


NO_AUGMENTATION = Augmentation()


@dataclass(frozen=True)
class Remark:
    """A line for the user. The estimators print nothing, and raise it as a warning if it `warns`."""

    text: str
    warns: bool = False


@dataclass(frozen=True, eq=False)
class Dataset:
    """Raw rows and their splits. An `Encoder`, fitted on some of the rows, makes them a network's inputs.

    `inputs` is float64 rows x columns as `schema` describes, or uint8 rows x channels x height x width.
    `targets` is float64 in original units, or int64 positions in `classes`. `splitting` is the identity of what
    made the splits. `note` is a caveat for the report, and `remarks` are lines to print about what was inferred.
    """

    name: str
    task: TaskType
    inputs: np.ndarray
    targets: np.ndarray
    classes: tuple[str, ...]
    splits: tuple[Split, ...]
    splitting: str
    checksum: str
    schema: Schema
    note: str = ""
    remarks: tuple[Remark, ...] = ()
    built_in: bool = False
    augmentation: Augmentation = NO_AUGMENTATION
    unseeded: str = ""
    """Where the seed decides the splits, a checksum that is the same for every seed."""
    rule: Any = None
    """The `Splitting` that made the splits."""
    copies: Copies | None = None
    """Which rows are equal. None if that was not looked into."""

    def copied(self, split: Split) -> np.ndarray:
        """Say of each test row whether a training row has the same inputs and the same target."""
        if self.copies is None:
            return np.zeros(len(split.test), bool)
        return found_in(self.copies.equal, split.train, split.test)

    def weights(self, rows: np.ndarray, given: np.ndarray | None = None) -> np.ndarray | None:
        """Weigh rows so that one of a set of copies stands for all. None means that all count the same."""
        weights = np.ones(len(rows)) if given is None else given
        if self.copies and self.copies.count and self.rule.keeps_copies:
            weights = gathered(self.copies.sets[rows], weights)
        return weights if np.ptp(weights) else None


def row_chunks(rows: int, values_per_row: int) -> Iterator[slice]:
    """Slices that cover `rows` rows, about `CHUNK_VALUES` values at a time."""
    step = max(1, CHUNK_VALUES // max(1, values_per_row))
    for start in range(0, rows, step):
        yield slice(start, min(rows, start + step))


def content_checksum(
    task: TaskType, schema: Schema, inputs: np.ndarray, targets: np.ndarray, splitting: str, *keys: np.ndarray
) -> str:
    """SHA-256 of all that decides a cell's numbers, and of nothing else: no name and no spelling.

    `splitting` names the way of splitting with its settings, and `keys` are the groups or times it used.
    """
    head = [task, schema.kinds, inputs.shape, splitting]
    digest = hashlib.sha256(json.dumps(head).encode())
    for array in (inputs, targets, *keys):
        for rows in row_chunks(len(array), array[:1].size):
            chunk = array[rows]
            if chunk.dtype.kind == "f":  # one bit pattern for all NaNs, and one for both zeros
                chunk = chunk + 0.0
                chunk[np.isnan(chunk)] = np.nan
            digest.update(np.ascontiguousarray(chunk, chunk.dtype.newbyteorder("<")).view(np.uint8).data)
    return digest.hexdigest()
