"""A data set and its splits."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from benchmark.data.schema import Schema

Task = Literal["regression", "classification"]

CHUNK_VALUES = 1 << 20
"""How many values a temporary array may hold."""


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


@dataclass(frozen=True, eq=False)
class Dataset:
    """Raw rows and their splits. An `Encoder`, fitted on some of the rows, makes them a network's inputs.

    `inputs` is float64 rows x columns as `schema` describes, or uint8 rows x channels x height x width.
    `targets` is float64 in original units, or int64 positions in `classes`. `splitting` is the identity of what
    made the splits. `note` is a caveat for the report, and `remarks` are lines to print about what was inferred.
    """

    name: str
    task: Task
    inputs: np.ndarray
    targets: np.ndarray
    classes: tuple[str, ...]
    splits: tuple[Split, ...]
    splitting: str
    checksum: str
    schema: Schema
    note: str = ""
    remarks: tuple[str, ...] = ()
    built_in: bool = False
    augmentation: Augmentation = NO_AUGMENTATION
    unseeded: str = ""
    """Where the seed decides the splits, a checksum that is the same for every seed."""
    rule: Any = None
    """The `Splitting` itself."""


def row_chunks(rows: int, values_per_row: int) -> Iterator[slice]:
    """Slices that cover `rows` rows, about `CHUNK_VALUES` values at a time."""
    step = max(1, CHUNK_VALUES // max(1, values_per_row))
    for start in range(0, rows, step):
        yield slice(start, min(rows, start + step))


def content_checksum(
    task: Task, schema: Schema, inputs: np.ndarray, targets: np.ndarray, splitting: str, *keys: np.ndarray
) -> str:
    """SHA-256 of all that decides a cell's numbers, and of nothing else: no name and no spelling.

    `splitting` names the way of splitting with its settings, and `keys` are the groups or times it used.
    """
    head = [task, [column.kind for column in schema.columns], inputs.shape, splitting]
    digest = hashlib.sha256(json.dumps(head).encode())
    for array in (inputs, targets, *keys):
        for rows in row_chunks(len(array), array[:1].size):
            chunk = array[rows]
            if chunk.dtype.kind == "f":  # one bit pattern for all NaNs, and one for both zeros
                chunk = np.where(np.isnan(chunk), np.nan, chunk + 0.0)
            digest.update(chunk.astype(chunk.dtype.newbyteorder("<"), copy=False).tobytes())
    return digest.hexdigest()
