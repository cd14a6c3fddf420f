"""A user's own data as a `Dataset`, with its splits."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd

from analysis.report.formatting import counted
from benchmark.data.dataset import Dataset, Task
from benchmark.data.given import Given, Pair, by_folds, checked_pairs
from benchmark.data.splittings import TEST_SHARE, AtRandom, ByGroup, ByTime, Splitting, split_dataset
from benchmark.data.wild import is_wild
from benchmark.errors import InputError
from benchmark.protocol import Protocol
from benchmark.reading import arrays, limits, targets
from benchmark.reading.held_out import with_test_rows
from benchmark.reading.rows import FileRequest, Rows, read_rows
from benchmark.reading.text import Caution, key, listing, quote


def load_file(
    path: str | Path | pd.DataFrame,
    protocol: Protocol,
    *,
    seed: int = 0,
    splits: int = 20,
    test_share: float = TEST_SHARE,
    pairs: Sequence[Any] | None = None,
    **reading: Any,
) -> Dataset:
    """Read a data frame, a table, an .npz file or a folder of images, by the fields of a `FileRequest`.

    `pairs` are the user's own training and test rows. A split does not depend on how many are asked for, and
    fewer may come back than were asked for.
    """
    asked = FileRequest(**{name: value for name, value in reading.items() if value is not None})
    _check_settings(asked.task, seed, splits, test_share)
    if asked.group is not None and asked.time is not None:
        raise InputError(
            "Rows cannot be kept both in their groups and in order of time; give --group or --time."
        )
    if sum(each is not None for each in (asked.folds, asked.test, pairs)) > 1:
        raise InputError("--folds, --test and a list of splits each choose the test rows; give one of them.")
    rows, name = read_rows(path, asked), dataset_name(path if isinstance(path, pd.DataFrame) else Path(path))
    count = len(rows.inputs)
    own: tuple[Pair, ...]
    if asked.test is not None:
        rows = with_test_rows(rows, asked.test, asked)
        way, own = "a test file", ((np.arange(count), np.arange(count, len(rows.inputs))),)
    elif asked.folds is not None:
        way, own = (
            "folds",
            by_folds(rows.keys["folds"], list(map(key, rows.labels["folds"])), key(asked.folds)),
        )
    elif pairs is not None:
        if not rows.whole:
            raise InputError(
                f"{name} has empty rows, or rows without a target, so positions in it could be read two ways; "
                "drop those rows first."
            )
        way, own = "lists", checked_pairs(pairs, count)
    else:
        return _dataset(name, rows, _drawn(rows, seed, test_share), splits, protocol)
    for number, (train, test) in enumerate(own if "group" in rows.keys and asked.test is None else ()):
        if np.isin(rows.keys["group"][test], rows.keys["group"][train]).any():
            raise InputError(
                f"In split {number}, a group has both training and test rows; keep each on one side."
            )
    return _dataset(name, rows, Given(way, own, _drawn(rows, 0, 0)), splits, protocol)


def _drawn(rows: Rows, seed: int, test_share: float) -> Splitting:
    if "group" in rows.keys:
        return ByGroup(rows.keys["group"].astype(np.int64), seed, test_share, rows.labels.get("group", ()))
    if "time" in rows.keys:
        return ByTime(rows.keys["time"].astype(np.int64), test_share)
    return AtRandom(seed, test_share)


def dataset_name(path: Path | pd.DataFrame) -> str:
    if isinstance(path, pd.DataFrame):
        return str(path.attrs.get("name") or "data")
    stem = Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem
    name = path.resolve().name if path.is_dir() else stem
    return os.fsencode(name).decode(errors="replace")  # a file's name need not be text


def from_memory(
    X: Any,
    y: Any,
    protocol: Protocol,
    *,
    task: Task | None = None,
    seed: int = 0,
    test_share: float = TEST_SHARE,
    groups: np.ndarray | None = None,
    places: np.ndarray | None = None,
) -> Dataset:
    """Take an array or a data frame, and its targets. A float64 array is used as it is, not copied.

    Two rows are enough, and so is a constant target or a class with one member. No row is dropped: a missing
    target is an error. Class codes follow the order of `numpy.unique(y)`. `places` number the rows in messages.
    """
    _check_settings(task, seed, 1, test_share)
    schema, inputs, remarks = arrays.read_inputs(X, "X")
    if len(inputs) < 2:
        raise InputError("X has 1 sample; pass at least 2, one to fit on and one to validate on.")
    rows = Rows(schema, inputs, targets.from_array(y, len(inputs), task, "y"), remarks)
    rows = rows if places is None else replace(rows, lines=places)
    if groups is not None:
        rows = replace(rows, keys={"group": pd.factorize(groups)[0]})
    return _dataset("data", rows, _drawn(rows, seed, test_share), 1, protocol)


def _check_settings(task: Task | None, seed: int, splits: int, test_share: float) -> None:
    if task is not None and task not in get_args(Task):
        raise InputError(f"Unknown task {task!r}; choose regression or classification.")
    if seed < 0:
        raise InputError(f"The seed is {seed}; give 0 or more.")
    if splits < 1:
        raise InputError(f"The number of splits is {splits}; give 1 or more.")
    if not 0 <= test_share < 1:
        raise InputError(f"The share of test rows is {test_share}; give at least 0 and less than 1.")


def _dataset(name: str, rows: Rows, splitting: Splitting, count: int, protocol: Protocol) -> Dataset:
    target, schema, size, levels = rows.target, rows.schema, len(rows.inputs), protocol.encoding.max_levels
    features = sum(min(len(column.categories), levels + 1) or 1 for column in schema.columns)
    if any(column.categories for column in schema.columns) and size * features > limits.MAX_ENCODED_VALUES:
        raise InputError(
            f"{name}: its categories make {features:,} features on {size:,} rows, more than "
            f"{limits.MAX_ENCODED_VALUES:,} values; use fewer rows, or give --type COLUMN=ignore."
        )
    subject = f" of {quote(schema.target)}" if schema.target else ""
    remarks = [f"Task: {target.task}{subject} on {counted(size, 'row')} ({target.reason}).", *rows.remarks]
    if target.classes:
        remarks.insert(1, f"Classes: {listing(target.classes)}.")
    if names := [column.name for column in schema.columns if len(column.categories) > levels]:
        remarks.append(f"Only the {levels} commonest categories are told apart in {listing(names)}.")
    remarks += _wild_cells(rows, protocol)
    dataset = split_dataset(
        name, schema, rows.inputs, target.values, target.classes, splitting, count, protocol
    )
    return replace(dataset, remarks=(*remarks, *dataset.remarks))


def _wild_cells(rows: Rows, protocol: Protocol) -> Iterator[Caution]:
    pairs = zip(rows.schema.columns, rows.inputs.T, strict=False)
    columns = [
        (f"column {quote(c.name)}", str(c.kind), values) for c, values in pairs if c.kind != "category"
    ]
    columns += [] if rows.target.classes else [("the target", "target", rows.target.values)]
    for name, kind, values in columns:
        if len(wild := np.flatnonzero(is_wild(values, protocol.encoding))):
            value = "a date" if kind == "date" else f"{values[wild[0]]:g},"
            more = f", as in {counted(len(wild) - 1, 'more cell')}" if len(wild) > 1 else ""
            real = " A rare one is trained on as the nearest other, so if it is real, predict the logarithm."
            yield Caution(
                f"In {rows.place(wild[0])}, {name} is {value} far beyond its other values{more}. If that is a mistake "
                f"or stands for a missing value, correct or empty it.{real * (kind == 'target')}"
            )
