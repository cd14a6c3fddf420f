"""Inputs that come as arrays: in memory, or in an .npz file."""

from collections.abc import Collection
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import pandas as pd

from benchmark.data.dataset import Remark, Schema, row_chunks
from benchmark.errors import InputError
from benchmark.reading import images, limits
from benchmark.reading.options import DataOptions
from benchmark.reading.sources import frame_table
from benchmark.reading.table import Table
from benchmark.reading.tabular import read_table, with_missing
from benchmark.reading.text import key, listing, quote, tidy

INPUT_NAMES = ("X", "inputs", "images", "data", "features")
TARGET_NAMES = ("y", "targets", "target", "labels", "label")


def as_rows(data: Any, source: str) -> np.ndarray | Table:
    """An array of numbers with two or more axes, or a table if the columns have names or hold text."""
    if hasattr(data, "toarray"):
        raise InputError(f"{source} is sparse, which is not supported; convert it with toarray().")
    if not isinstance(data, pd.DataFrame) and hasattr(data, "to_pandas"):
        data = data.to_pandas()
    if not isinstance(data, pd.DataFrame):
        try:
            array = np.asarray(data)
        except ValueError as error:
            raise InputError(f"The rows of {source} differ in length; give each the same columns.") from error
        if array.ndim < 2:
            raise InputError(f"{source} has the shape {array.shape}; Reshape your data to rows x columns.")
        if array.ndim > 2 or array.dtype.kind in "biuf":
            return array
        data = pd.DataFrame(array)
    return frame_table(data, source)


def finite_matrix(array: np.ndarray, source: str) -> np.ndarray:
    """float64 rows x columns, in which NaN is missing and infinity is an error."""
    matrix = np.asarray(array, dtype=np.float64)
    for rows in row_chunks(*matrix.shape):
        if (infinite := np.isinf(matrix[rows])).any():
            row, column = np.argwhere(infinite)[0]
            raise InputError(f"{source}[{rows.start + row}, {column}] is infinite; use a number or NaN.")
    return matrix


def read_inputs(data: Any, source: str) -> tuple[Schema, np.ndarray, list[Remark]]:
    """The schema, the raw inputs and remarks. No row is dropped."""
    rows = as_rows(data, source)
    if isinstance(rows, Table):
        content = read_table(rows, DataOptions())
        return content.schema, content.inputs, content.remarks
    if rows.size == 0:
        raise InputError(f"{source} has the shape {rows.shape}; it needs rows and at least one feature.")
    if rows.ndim > 2:
        return images.from_array(rows, source)
    limits.check_size(source, *rows.shape)
    matrix = finite_matrix(rows, source)
    schema, remarks = with_missing(Schema.numeric(rows.shape[1]), matrix)
    return schema, matrix, remarks


def read_npz(path: Path) -> dict[str, np.ndarray]:
    """All arrays of the file. Pickles are refused, never run."""
    try:
        # Not numpy.load, which calls any file that is no archive a pickle.
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as archive:
            limits.check_bytes(path.name, sum(each.file_size for each in ZipFile(stream).infolist()))
            return {name: array for name, array in archive.items() if isinstance(array, np.ndarray)}
    except InputError:
        raise
    except Exception as error:  # numpy passes on whatever its ZIP and header parsers raise
        cause = "it holds pickled objects" if "allow_pickle" in str(error) else tidy(str(error))
        raise InputError(
            f"Cannot read {path.name} ({cause}); save numbers or strings with numpy.savez."
        ) from error


def array_name(path: Path, names: Collection[str], wanted: tuple[str, ...], purpose: str) -> str:
    """The first of the wanted names that the file has, in any case."""
    for candidate in wanted:
        if candidate in names:
            return candidate
        for name in names:
            if key(name) == key(candidate):
                return name
    raise InputError(
        f"{path.name} has no array {quote(wanted[0])} {purpose}, "
        f"only {listing(list(names)) or 'other files'}; save it as numpy.savez(path, X=inputs, y=targets)."
    )


def input_name(path: Path, arrays: dict[str, np.ndarray]) -> str:
    """The only array with two or more axes, or else the one with a usual name."""
    wide = [name for name, array in arrays.items() if array.ndim > 1]
    return wide[0] if len(wide) == 1 else array_name(path, arrays, INPUT_NAMES, "of inputs")


def pop_targets(path: Path, arrays: dict[str, np.ndarray], wanted: str | None) -> tuple[str, np.ndarray]:
    """Take out the array of targets, and give it with its name."""
    name = array_name(path, arrays, (wanted,) if wanted else TARGET_NAMES, "of targets")
    return name, arrays.pop(name)
