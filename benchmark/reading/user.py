"""A user's own data as a `Dataset`: its rows from a table, arrays or images, its splits, and any test file."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analysis.report.formatting import counted
from benchmark.data.dataset import UNSEEN, Column, Dataset, Remark, Schema, TaskType
from benchmark.data.predefined import Predefined, TrainTest, by_folds, checked_pairs
from benchmark.data.splittings import TEST_SHARE, AtRandom, ByGroup, ByTime, Splitting, split_dataset
from benchmark.data.wild import is_wild, tame_range, tamed
from benchmark.errors import InputError
from benchmark.protocol import Protocol
from benchmark.reading import arrays, images, limits, targets
from benchmark.reading.new_data import from_table, open_new_table, read_file
from benchmark.reading.options import DataOptions, ReadOptions
from benchmark.reading.sources import existing, frame_table, is_table, open_table
from benchmark.reading.summaries import refuse_summaries
from benchmark.reading.table import Table
from benchmark.reading.tabular import RawRows, read_table
from benchmark.reading.targets import Target
from benchmark.reading.text import key, label_order, listing, quote, tidy

_TestRows = tuple[np.ndarray, np.ndarray, list[str], list[Remark]]
"""Inputs, targets, groups and remarks. A missing target is NaN, and an unknown label is `UNSEEN`."""

_WILD_TARGET = " A rare one is trained on as the nearest other, so if it is real, predict the logarithm."


def load_file(
    path: str | Path | pd.DataFrame,
    protocol: Protocol,
    *,
    seed: int = 0,
    splits: int = 20,
    test_share: float = TEST_SHARE,
    pairs: Sequence[Any] | None = None,
    options: ReadOptions | None = None,
    **reading: Any,
) -> Dataset:
    """Read a data frame, a table, an .npz file or a folder of images, by the fields of `DataOptions`.

    `pairs` are the user's own training and test rows. A split does not depend on how many are asked for, and
    fewer may come back than were asked for.
    """
    asked = DataOptions(**reading, read_options=options)
    if sum(each is not None for each in (asked.folds, asked.test, pairs)) > 1:
        raise InputError("--folds, --test and a list of splits each choose the test rows; give one of them.")
    rows, name = _read_rows(path, asked), dataset_name(path)
    count = len(rows.inputs)
    own: tuple[TrainTest, ...]
    if asked.test_rows is not None:
        rows = _with_test_rows(rows, asked.test_rows, asked)
        way, own = "a test file", ((np.arange(count), np.arange(count, len(rows.inputs))),)
    elif asked.folds is not None:
        labels = list(map(key, rows.labels["folds"]))
        way, own = "folds", by_folds(rows.keys["folds"], labels, key(asked.folds))
    elif pairs is not None:
        if not rows.whole:
            raise InputError(
                f"{name} has empty rows, or rows without a target, so positions in it could be read two ways; "
                "drop those rows first."
            )
        way, own = "lists", checked_pairs(pairs, count)
    else:
        return _dataset(name, rows, _drawn(rows, seed, test_share), splits, protocol)
    groups = rows.keys.get("group") if asked.test is None else None
    for number, (train, test) in enumerate(own):
        if groups is not None and np.isin(groups[test], groups[train]).any():
            cause = f"In split {number}, a group has both training and test rows"
            raise InputError(f"{cause}; keep each on one side.")
    return _dataset(name, rows, Predefined(way, own, _drawn(rows, 0, 0)), splits, protocol)


def _drawn(rows: RawRows, seed: int, test_share: float) -> Splitting:
    if {"group", "time"} <= rows.keys.keys():
        raise InputError("Rows cannot be both in their groups and in order of time; give --group or --time.")
    if "group" in rows.keys:
        return ByGroup(rows.keys["group"].astype(np.int64), seed, test_share, rows.labels.get("group", ()))
    if "time" in rows.keys:
        return ByTime(rows.keys["time"].astype(np.int64), test_share)
    return AtRandom(seed, test_share)


def dataset_name(path: str | Path | pd.DataFrame) -> str:
    if isinstance(path, pd.DataFrame):
        return str(path.attrs.get("name") or "data")
    path = Path(path)
    stem = Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem
    name = path.resolve().name if path.is_dir() else stem
    return os.fsencode(name).decode(errors="replace")  # a file's name need not be text


def from_memory(
    X: Any,
    y: Any,
    protocol: Protocol,
    *,
    task: TaskType | None = None,
    seed: int = 0,
    test_share: float = TEST_SHARE,
    groups: np.ndarray | None = None,
    times: Any = None,
    places: np.ndarray | None = None,
) -> Dataset:
    """Take an array or a data frame, and its targets. A float64 array is used as it is, not copied.

    Two rows are enough, and so is a constant target or a class with one member. No row is dropped: a missing
    target is an error. Class codes follow the order of `numpy.unique(y)`. `places` number the rows in messages.
    `times` are numbers or dates, one for each row, or the name of the column of `X` that holds them.
    """
    schema, inputs, remarks = arrays.read_inputs(X, "X")
    if len(inputs) < 2:
        raise InputError("X has 1 sample; pass at least 2, one to fit on and one to validate on.")
    target = targets.from_array(y, len(inputs), task, "y")
    keys = {} if groups is None else {"group": pd.factorize(groups)[0]}
    if times is not None:
        keys["time"] = _ranks_in_time(X, times, len(inputs))
    rows = RawRows(schema, inputs, remarks, target, keys, lines=np.empty(0) if places is None else places)
    return _dataset("data", rows, _drawn(rows, seed, test_share), 1, protocol)


def _ranks_in_time(X: Any, times: Any, rows: int) -> np.ndarray:
    if isinstance(times, str):
        if not isinstance(X, pd.DataFrame):
            raise InputError(f"X has no column names, so not {quote(times)}; pass a time for each row.")
        times = X.iloc[:, frame_table(X, "X").find(times, "for the time")]
    table = frame_table(pd.DataFrame({"time": targets.one_per_row(times, rows, "time")}), "X")
    return read_table(table, DataOptions(time="time")).keys["time"]


def _dataset(name: str, rows: RawRows, splitting: Splitting, count: int, protocol: Protocol) -> Dataset:
    target, schema, size, levels = rows.target, rows.schema, len(rows.inputs), protocol.encoding.max_levels
    features = sum(min(len(column.categories), levels + 1) or 1 for column in schema.columns)
    if any(column.categories for column in schema.columns) and size * features > limits.MAX_ENCODED_VALUES:
        raise InputError(
            f"{name}: its categories make {features:,} features on {size:,} rows, more than "
            f"{limits.MAX_ENCODED_VALUES:,} values; use fewer rows, or give --type COLUMN=ignore."
        )
    subject = f" of {quote(schema.target)}" if schema.target else ""
    remarks = [Remark(f"Task: {target.task}{subject} on {counted(size, 'row')} ({target.reason}).")]
    if target.classes:
        remarks.append(Remark(f"Classes: {listing(target.classes)}."))
    remarks += rows.remarks
    if names := [column.name for column in schema.columns if len(column.categories) > levels]:
        remarks.append(Remark(f"Only the {levels} commonest categories are told apart in {listing(names)}."))
    data = split_dataset(name, schema, rows.inputs, target.values, target.classes, splitting, count, protocol)
    return replace(data, remarks=(*remarks, *_wild_cells(rows, data, protocol), *data.remarks))


def _wild_cells(rows: RawRows, data: Dataset, protocol: Protocol) -> Iterator[Remark]:
    pairs = zip(rows.schema.columns, rows.inputs.T, strict=False)
    columns = [(f"column {quote(c.name)}", str(c.kind), each) for c, each in pairs if c.kind != "category"]
    columns += [] if rows.target.classes else [("the target", "target", rows.target.values)]
    for name, kind, values in columns:
        marks = is_wild(np.ascontiguousarray(values), protocol.encoding)
        if kind == "target":
            marks |= tamed(values, tame_range(data, np.arange(len(values)), protocol.encoding)) != values
        if len(wild := np.flatnonzero(marks)):
            value = "a date" if kind == "date" else f"{values[wild[0]]:g},"
            more = f", as in {counted(len(wild) - 1, 'more cell')}" if len(wild) > 1 else ""
            remedy = "If that is a mistake or stands for a missing value, correct or empty it."
            remedy += _WILD_TARGET if kind == "target" else ""
            found = f"In {rows.place(wild[0])}, {name} is {value} far beyond its other values{more}."
            yield Remark(f"{found} {remedy}", warns=True)


def _with_test_rows(train: RawRows, source: Path | pd.DataFrame, asked: DataOptions) -> RawRows:
    """Give the training rows, followed by those of a test file or frame."""
    name = "the test frame" if isinstance(source, pd.DataFrame) else source.name
    if (isinstance(source, pd.DataFrame) or is_table(existing(source))) != bool(train.target_column):
        raise InputError(f"{name} is not the kind of file that the training rows are in; give the same kind.")
    if train.target_column:
        inputs, values, groups, remarks = _test_table(train.schema, train.target_column, source, name, asked)
    else:
        inputs, values, groups, remarks = _test_arrays(train, Path(source), asked.group)
    if train.target.classes and not (train.target_column and train.target_column.categories):
        values = _coded(values, train.target.classes)
    if shared := set(map(key, groups)).intersection(map(key, train.labels.get("group", ()))):
        raise InputError(
            f"{quote(name)} has {counted(len(shared), 'group')} of the training rows, such as {quote(min(shared))}; "
            "keep each group on one side."
        )
    if not (known := ~np.isnan(values)).any():
        raise InputError(f"{name} has no targets, so nothing can be scored; give rows whose target is known.")
    if not known.all():
        remarks.append(Remark(f"Dropped {counted(int((~known).sum()), 'row')} without a target."))
    if train.target.classes and (unseen := np.flatnonzero(values == UNSEEN)).size:
        raise InputError(
            f"{name} has a class that no training row has, first in its row of data number {unseen[0] + 1}; "
            "correct its spelling, or move some of its rows to the training data."
        )
    joined = np.concatenate([train.target.values, values[known].astype(train.target.values.dtype)])
    inputs = np.concatenate([train.inputs, inputs[known]])
    remarks = train.remarks + [Remark(f"In {name}: {each.text}", each.warns) for each in remarks]
    return replace(train, inputs=inputs, target=replace(train.target, values=joined), remarks=remarks)


def _test_table(
    schema: Schema, target: Column, source: Path | pd.DataFrame, name: str, asked: DataOptions
) -> _TestRows:
    """Read the target as one more input, so that it is spelled and coded as in training."""
    columns = sorted((*schema.columns, target), key=lambda each: schema.header.index(each.name))
    both, options = replace(schema, columns=tuple(columns), target=None), asked.reading
    table = open_new_table(both, source, options) if isinstance(source, Path) else frame_table(source, name)
    new = from_table(both, table, options, [asked.group] if asked.group else [], "for --group")
    raw, place = np.concatenate([np.empty((0, len(columns))), *new.chunks]), columns.index(target)
    known = ~np.isnan(raw[:, place])
    refuse_summaries(table, table.chunks(()), new.lines[known], raw[known, place], target, options)
    groups = [group for cells in new.kept.values() for group in cells.unique().to_pylist()]
    return np.delete(raw, place, axis=1), raw[:, place], groups, new.remarks


def _test_arrays(train: RawRows, path: Path, group: str | None) -> _TestRows:
    new = read_file(train.schema, path)
    inputs = np.concatenate(list(new.chunks))
    if path.is_dir():
        return inputs, np.array(images.folder_names(path, [path / n for n in new.names])[0]), [], new.remarks
    stored = arrays.read_npz(path)
    target, values = arrays.pop_targets(path, stored, train.schema.target)
    values = targets.one_per_row(values, len(inputs), f"{path.name}: {target}")
    if not train.target.classes:
        values = targets.from_array(values, len(inputs), "regression", f"{path.name}: {target}").values
    groups = np.unique(stored[arrays.array_name(path, stored, (group,), "for --group")]) if group else ()
    return inputs, values, list(map(str, groups)), new.remarks


def _coded(values: np.ndarray, classes: tuple[str, ...]) -> np.ndarray:
    codes = {key(label): code for code, label in enumerate(classes)} | {c: i for i, c in enumerate(classes)}
    found = [codes.get(label, codes.get(key(label), UNSEEN)) for label in map(str, values.tolist())]
    return np.where(pd.isna(values), np.nan, found)


def _read_rows(source: str | Path | pd.DataFrame, asked: DataOptions) -> RawRows:
    if isinstance(source, pd.DataFrame):
        return _from_table(frame_table(source, "the data frame"), asked)
    path = existing(source)
    if is_table(path):
        expected = [name for name in (asked.target, *asked.dividers.values(), *asked.reading.types) if name]
        return _from_table(open_table(path, expected, asked.reading), asked)
    asked.reading.refuse_for(path)
    if not path.is_dir():
        return _from_npz(path, asked)
    if asked.target is not None or asked.dividers or asked.task == "regression":
        raise InputError(
            f"{quote(str(path))} is a folder, whose sub-folders of images are the classes; "
            "leave out --target, --task, --group, --time and --folds, or name a file."
        )
    return _from_folder(path)


def _from_table(table: Table, asked: DataOptions) -> RawRows:
    if asked.target is None:
        names = listing(table.names)
        raise InputError(f"Which column of {table.source} is to be predicted? Give --target, one of {names}.")
    return read_table(table, asked)


def _from_npz(path: Path, asked: DataOptions) -> RawRows:
    stored, task = arrays.read_npz(path), asked.task
    target, values = arrays.pop_targets(path, stored, asked.target)
    name = arrays.input_name(path, stored)
    schema, inputs, remarks = arrays.read_inputs(stored[name], f"{path.name}: {name}")
    found = targets.from_array(values, len(inputs), task, f"{path.name}: {target}")
    if schema.image_shape and task is None and values.dtype.kind in "iu":
        found = replace(targets.from_numbers(values.ravel(), "classification"), reason="images with integers")
    targets.check_learnable(found, path.name, target, lambda row: f"{path.name}: {target}[{row}]")
    used, keys, labels = {name}, {}, {}
    for part, divider in asked.dividers.items():
        divider = arrays.array_name(path, stored, (divider,), f"for --{part}")
        used.add(divider)
        cells = targets.one_per_row(stored[divider], len(inputs), f"{path.name}: {divider}")
        if part == "time" and cells.dtype.kind not in "iufM":
            array = f"{path.name}: {quote(divider)}"
            raise InputError(f"{array} holds {cells.dtype}; --time needs numbers or datetime64.")
        distinct, keys[part] = np.unique(cells, return_inverse=True)
        labels[part] = tuple(map(str, distinct))
    if unused := [name for name in stored if name not in used]:
        remarks.append(Remark(f"Left out the arrays {listing(unused)}."))
    return RawRows(replace(schema, target=target), inputs, remarks, found, keys, labels)


def _from_folder(folder: Path) -> RawRows:
    files, remarks = images.image_files(folder)
    names, joined = images.folder_names(folder, files)
    labels = sorted(set(names), key=lambda label: (label_order(key(label)), label))
    codes = {label: code for code, label in enumerate(labels)}
    values = np.array([codes[name] for name in names])
    target = Target("classification", values, tuple(map(tidy, labels)), "a class per folder")
    targets.check_learnable(target, quote(str(folder)), "folder name", lambda row: repr(str(files[row])))
    schema, pixels, changes = images.read_folder(files, quote(str(folder)))
    return RawRows(schema, pixels, remarks + joined + changes, target)
