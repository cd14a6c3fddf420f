"""A user's own data as a `Dataset`: from a table, an .npz file, a folder of images, or memory."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd

from analysis.formatting import counted
from benchmark.datasets.dataset import Dataset, Task
from benchmark.datasets.schema import Schema
from benchmark.datasets.splittings import TEST_SHARE, AtRandom, ByGroup, ByTime, Splitting, split_dataset
from benchmark.errors import InputError
from benchmark.features.encoder import wild_targets
from benchmark.protocols import Protocol
from benchmark.reading import arrays, images, limits, targets
from benchmark.reading.options import ReadOptions
from benchmark.reading.sources import existing, frame_table, open_table
from benchmark.reading.table import Table
from benchmark.reading.tabular import Roles, read_table
from benchmark.reading.targets import Target
from benchmark.reading.text import Caution, key, label_order, listing, quote, tidy


@dataclass(frozen=True)
class _Rows:
    """A data set before it is split. `keys` are its groups or its times, if either was asked for."""

    schema: Schema
    inputs: np.ndarray
    target: Target
    remarks: list[str]
    keys: np.ndarray | None = None


def load_file(
    path: str | Path | pd.DataFrame,
    protocol: Protocol,
    *,
    target: str | None,
    task: Task | None = None,
    group: str | None = None,
    time: str | None = None,
    seed: int = 0,
    splits: int = 20,
    test_share: float = TEST_SHARE,
    options: ReadOptions | None = None,
) -> Dataset:
    """Read a data frame, a table, an .npz file or a folder with a sub-folder of images per class.

    `target`, `group` and `time` name columns, or arrays of an .npz file; a table without a header has the
    columns "1", "2" and so on. A split does not depend on how many are asked for. Splits by group or time
    differ in size, and with `time` fewer may come back than were asked for.
    """
    _check_settings(task, seed, splits, test_share)
    if group is not None and time is not None:
        raise InputError(
            "Rows cannot be kept both in their groups and in order of time; give --group or --time."
        )
    options = options or ReadOptions()
    if isinstance(path, pd.DataFrame):
        rows = _from_table(frame_table(path, "the data frame"), target, task, group, time, options)
    else:
        rows = _from_path(path := existing(path), target, task, group, time, options)
    splitting: Splitting = AtRandom(seed, test_share)
    if rows.keys is not None:
        codes = np.unique(rows.keys, return_inverse=True)[1].astype(np.int64)
        splitting = ByTime(codes, test_share) if group is None else ByGroup(codes, seed, test_share)
    return _dataset(dataset_name(path), rows, splitting, splits, protocol)


def _from_path(
    path: Path,
    target: str | None,
    task: Task | None,
    group: str | None,
    time: str | None,
    options: ReadOptions,
) -> _Rows:
    if not path.is_dir() and path.suffix.lower() != ".npz":
        expected = [name for name in (target, group, time, *options.types) if name is not None]
        return _from_table(open_table(path, expected, options), target, task, group, time, options)
    options.refuse_for(path)
    if not path.is_dir():
        return _from_npz(path, target, task, group, time)
    if (target, group, time) != (None, None, None) or task == "regression":
        raise InputError(
            f"{quote(str(path))} is a folder, whose sub-folders of images are the classes; "
            "leave out --target, --task, --group and --time, or name a file."
        )
    return _from_folder(path)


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
) -> Dataset:
    """Take an array or a data frame, and its targets. A float64 array is used as it is, not copied.

    Two rows are enough, and so is a constant target or a class with one member. No row is dropped: a missing
    target is an error. Class codes follow the order of `numpy.unique(y)`.
    """
    _check_settings(task, seed, 1, test_share)
    schema, inputs, remarks = arrays.read_inputs(X, "X")
    if len(inputs) < 2:
        raise InputError("X has 1 sample; pass at least 2, one to fit on and one to validate on.")
    rows = _Rows(schema, inputs, targets.from_array(y, len(inputs), task, "y"), remarks)
    return _dataset("data", rows, AtRandom(seed, test_share), 1, protocol)


def _check_settings(task: Task | None, seed: int, splits: int, test_share: float) -> None:
    if task is not None and task not in get_args(Task):
        raise InputError(f"Unknown task {task!r}; choose regression or classification.")
    if seed < 0:
        raise InputError(f"The seed is {seed}; give 0 or more.")
    if splits < 1:
        raise InputError(f"The number of splits is {splits}; give 1 or more.")
    if not 0 <= test_share < 1:
        raise InputError(f"The share of test rows is {test_share}; give at least 0 and less than 1.")


def _from_table(
    table: Table,
    target: str | None,
    task: Task | None,
    group: str | None,
    time: str | None,
    options: ReadOptions,
) -> _Rows:
    if target is None:
        raise InputError(
            f"Which column of {table.source} is to be predicted? Give --target, one of {listing(table.names)}."
        )
    position = table.find(target, "for --target")
    roles = Roles(
        target=position,
        group=None if group is None else table.find(group, "for --group"),
        time=None if time is None else table.find(time, "for --time"),
    )
    divider = roles.time if roles.group is None else roles.group
    if divider == position:
        raise InputError(f"{quote(target)} is the target; give --group or --time another column.")
    content = read_table(table, roles, task, options)
    values = content.keys[position]
    if content.labels:
        found = targets.from_codes(values, content.labels, task)
    else:
        found = targets.from_numbers(values, task)
    targets.check_learnable(
        found, table.source, table.names[position], lambda row: table.at(content.lines[row], position)
    )
    rows = _Rows(content.schema, content.inputs, found, list(content.remarks))
    if divider is None:
        return rows
    keys = content.keys[divider]
    if np.isnan(keys).any():
        where = table.at(content.lines[np.isnan(keys)][0], divider)
        raise InputError(
            f"{where}: the cell is empty, so the row belongs to no part; fill it in or remove the row."
        )
    return replace(rows, keys=keys)


def _from_npz(
    path: Path, target: str | None, task: Task | None, group: str | None, time: str | None
) -> _Rows:
    stored = arrays.read_npz(path)
    target = arrays.array_name(path, stored, (target,) if target else arrays.TARGET_NAMES, "of targets")
    values = stored.pop(target)
    name = arrays.input_name(path, stored)
    schema, inputs, remarks = arrays.read_inputs(stored[name], f"{path.name}: {name}")
    found = targets.from_array(values, len(inputs), task, f"{path.name}: {target}")
    if schema.image_shape and task is None and values.dtype.kind in "iu":
        found = replace(targets.from_numbers(values.ravel(), "classification"), reason="images with integers")
    targets.check_learnable(found, path.name, target, lambda row: f"{path.name}: {target}[{row}]")
    used, keys = {name}, None
    if (divider := group if group is not None else time) is not None:
        divider = arrays.array_name(path, stored, (divider,), "for --group or --time")
        used.add(divider)
        keys = targets.one_per_row(stored[divider], len(inputs), f"{path.name}: {divider}")
        if time is not None and keys.dtype.kind not in "iufM":
            raise InputError(
                f"{path.name}: {quote(divider)} holds {keys.dtype}; --time needs numbers or datetime64."
            )
    if unused := [name for name in stored if name not in used]:
        remarks.append(f"Left out the arrays {listing(unused)}.")
    return _Rows(replace(schema, target=target), inputs, found, remarks, keys)


def _from_folder(folder: Path) -> _Rows:
    files, remarks = images.image_files(folder)
    parts = [file.relative_to(folder).parts for file in files]
    if loose := [part[0] for part in parts if len(part) == 1]:
        raise InputError(
            f"{quote(str(folder / loose[0]))} has no class; put each image in its class's sub-folder."
        )
    labels = sorted({part[0] for part in parts}, key=lambda label: (label_order(key(label)), label))
    if {"train", "test"} <= set(map(key, labels)) and all(len(part) > 2 for part in parts):
        raise InputError(
            f"{quote(str(folder))} is divided into train and test; name a folder of classes within it."
        )
    codes = {label: code for code, label in enumerate(labels)}
    target = Target(
        "classification",
        np.array([codes[part[0]] for part in parts]),
        tuple(map(tidy, labels)),
        "a class per folder",
    )
    targets.check_learnable(target, quote(str(folder)), "folder name", lambda row: repr(str(files[row])))
    shape = images.common_shape(files)
    if len(files) * math.prod(shape) > limits.MAX_ARRAY_BYTES:
        raise InputError(
            f"{quote(str(folder))} holds over {limits.MAX_ARRAY_BYTES:,} bytes of pixels; "
            "use fewer or smaller images."
        )
    pixels, resized = images.read_images(files, shape)
    return _Rows(Schema(image_shape=shape), pixels, target, remarks + images.resized_remarks(resized, shape))


def _dataset(name: str, rows: _Rows, splitting: Splitting, count: int, protocol: Protocol) -> Dataset:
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
    if target.task == "regression" and len(wild := wild_targets(target.values, protocol.encoding)):
        shown = ", ".join(f"{value:g}" for value in np.unique(wild)[:5])
        remarks.append(
            Caution(
                f"Targets far beyond all others are trained on as if they were the nearest of those: {shown}. "
                "Correct any mistake; if they are real, predict the target's logarithm."
            )
        )
    dataset = split_dataset(
        name, schema, rows.inputs, target.values, target.classes, splitting, count, protocol
    )
    return replace(dataset, remarks=(*remarks, *dataset.remarks))
