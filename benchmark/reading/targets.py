"""From a column of target values to a task, with the checks that a file's target must pass."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from benchmark.data.dataset import TaskType
from benchmark.errors import InputError
from benchmark.reading import limits
from benchmark.reading.text import quote


@dataclass(frozen=True)
class Target:
    """`values` is float64, or int64 positions in `classes`. `reason` says how the task was chosen."""

    task: TaskType
    values: np.ndarray
    classes: tuple[str, ...]
    reason: str


def from_numbers(values: np.ndarray, task: TaskType | None, labels: tuple[str, ...] = ()) -> Target:
    """If there are `labels`, the values are positions among them."""
    if labels:
        reason = "as asked" if task else "it holds labels"
        return Target("classification", values.astype(np.int64), labels, reason)
    distinct, codes = np.unique(values, return_inverse=True)
    whole = bool((distinct % 1 == 0).all())
    few = whole and len(distinct) <= limits.MAX_INFERRED_CLASSES and len(values) >= 5 * len(distinct)
    found = f"it holds {len(distinct):,} different {'whole numbers' if whole else 'numbers'}"
    reason = "as asked" if task else found
    if task == "classification" or (task is None and few):
        classes = tuple(str(int(value) if whole else value) for value in distinct.tolist())
        if not task and len(classes) > 2:
            reason += "; if they are counts or amounts, give --task regression"
        return Target("classification", codes.astype(np.int64), classes, reason)
    return Target("regression", values.astype(np.float64), (), reason)


def one_per_row(data: Any, rows: int, source: str) -> np.ndarray:
    """A flat array with a value for each row, none of them missing or infinite."""
    values = np.asarray(data)
    if values.shape not in ((rows,), (rows, 1)):
        wanted = f"one value for each of {rows:,} rows"
        raise InputError(f"{source} has the shape {values.shape}; it needs {wanted}.")
    values = values.reshape(-1)
    if values.dtype.kind in "cV":
        raise InputError(f"{source} has the type {values.dtype}; pass real numbers or labels.")
    bad = ~np.isfinite(values) if values.dtype.kind == "f" else pd.isna(values)
    if bad.any():
        row = bad.argmax()
        raise InputError(f"{source}[{row}] is missing (NaN) or infinite; correct or remove that row.")
    return np.char.decode(values, "utf-8", "replace") if values.dtype.kind == "S" else values


def from_array(data: Any, rows: int, task: TaskType | None, source: str) -> Target:
    """Labels are taken exactly as they are, and class codes follow the order of `numpy.unique`."""
    values = one_per_row(data, rows, source)
    if task is None and getattr(getattr(data, "dtype", None), "name", "") == "category":
        task = "classification"
    holds_numbers = values.dtype.kind == "O" and all(type(value) in (int, float) for value in values)
    if values.dtype.kind in "iuf" or holds_numbers or task == "regression":
        try:
            numbers = values if values.dtype.kind in "iuf" else values.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"{source} must hold numbers for regression ({error}).") from error
        return from_numbers(one_per_row(numbers, rows, source), task)
    try:
        labels, codes = np.unique(values, return_inverse=True)
    except TypeError as error:
        raise InputError(f"{source} mixes labels of several types; convert them all to strings.") from error
    return from_numbers(codes, task, tuple(map(str, labels)))


def check_learnable(target: Target, source: str, name: str, where: Callable[[int], str]) -> None:
    """Refuse a file on which no comparison would mean anything. `where` locates a row's target."""
    values, least = target.values, limits.MIN_ROWS
    if len(values) < least:
        raise InputError(f"{source} has too few rows with a target ({len(values)}); it needs {least}.")
    if values.min() == values.max():
        value = quote(target.classes[0]) if target.classes else f"{values[0]:g}"
        raise InputError(f"{source}: the target {quote(name)} is constant (always {value}); choose another.")
    if len(target.classes) > limits.MAX_CLASSES:
        raise InputError(
            f"{source}: the target {quote(name)} has {len(target.classes):,} classes, more than "
            f"{limits.MAX_CLASSES:,}; merge rare ones, or give --task regression."
        )
    if target.classes and (alone := np.bincount(values)[values] == 1).any():
        row = int(alone.argmax())
        other = ", or give --task regression" if target.classes[0].lstrip("-")[:1].isdigit() else ""
        raise InputError(
            f"{where(row)}: the class {quote(target.classes[values[row]])} has only one member; "
            f"correct its spelling, merge it or remove it{other}."
        )
