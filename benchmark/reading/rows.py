"""A user's rows before they are split: from a table, an .npz file or a folder of images."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmark.data.dataset import Column, Remark, Schema
from benchmark.errors import InputError
from benchmark.reading import arrays, images, limits, targets
from benchmark.reading.options import DataOptions
from benchmark.reading.sources import existing, frame_table, open_table
from benchmark.reading.table import Table
from benchmark.reading.tabular import Roles, read_table
from benchmark.reading.targets import Target
from benchmark.reading.text import key, label_order, listing, quote, tidy


@dataclass(frozen=True)
class RawRows:
    schema: Schema
    inputs: np.ndarray
    target: Target
    remarks: list[Remark]
    keys: dict[str, np.ndarray] = field(default_factory=dict)
    """Each row's code in each of the `dividers`. Codes rise with the values."""
    labels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """What the codes of the groups and of the folds stand for."""
    target_column: Column | None = None
    """The target's column, if the source is a table."""
    whole: bool = True
    """Whether each row has the place that it has in the source."""
    lines: np.ndarray = field(default_factory=lambda: np.empty(0))
    line_word: str = "row"

    def place(self, row: int) -> str:
        return f"{self.line_word} {self.lines[row]}" if row < len(self.lines) else f"row {row}"


def read_rows(source: str | Path | pd.DataFrame, asked: DataOptions) -> RawRows:
    if isinstance(source, pd.DataFrame):
        return _from_table(frame_table(source, "the data frame"), asked)
    path = existing(source)
    if not path.is_dir() and path.suffix.lower() != ".npz":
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
    position = table.find(asked.target, "for --target")
    dividers = {part: table.find(name, f"for --{part}") for part, name in asked.dividers.items()}
    for part, divider in dividers.items():
        if divider == position:
            raise InputError(f"{quote(asked.target)} is the target; give --{part} another column.")
    content = read_table(table, Roles(position, **dividers), asked.task, asked.reading)
    values, column = content.keys[position], content.special[position]
    if column.categories:
        found = targets.from_codes(values, column.categories, asked.task)
    else:
        found = targets.from_numbers(values, asked.task)
    name, lines = table.names[position], content.lines
    targets.check_learnable(found, table.source, name, lambda row: table.at(lines[row], position))
    keys, labels = {}, {}
    for part, divider in dividers.items():
        if (empty := np.isnan(content.keys[divider])).any():
            where = table.at(lines[empty][0], divider)
            raise InputError(
                f"{where}: the cell is empty or says so, and the row belongs to no part; fill it in, remove the row, "
                "or give --type COLUMN=exact if its text is a name."
            )
        distinct, keys[part] = np.unique(content.keys[divider], return_inverse=True)
        if part != "time":
            labels[part] = tuple(content.special[divider].categories[int(code)] for code in distinct)
    rows = RawRows(content.schema, content.inputs, found, content.remarks, keys, labels, column)
    return replace(rows, whole=content.whole, lines=lines, line_word=table.line_word)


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
    return RawRows(replace(schema, target=target), inputs, found, remarks, keys, labels)


def _from_folder(folder: Path) -> RawRows:
    files, remarks = images.image_files(folder)
    name, parts = quote(str(folder)), [file.relative_to(folder).parts for file in files]
    if loose := [quote(str(folder / part[0])) for part in parts if len(part) == 1]:
        raise InputError(f"{loose[0]} has no class; put each image in its class's sub-folder.")
    labels = sorted({part[0] for part in parts}, key=lambda label: (label_order(key(label)), label))
    if {"train", "test"} <= set(map(key, labels)) and all(len(part) > 2 for part in parts):
        remedy = "name the first, and give the second as --test"
        raise InputError(f"{name} is divided into train and test; {remedy}.")
    codes = {label: code for code, label in enumerate(labels)}
    values = np.array([codes[part[0]] for part in parts])
    target = Target("classification", values, tuple(map(tidy, labels)), "a class per folder")
    targets.check_learnable(target, name, "folder name", lambda row: repr(str(files[row])))
    shape, most = images.common_shape(files), limits.MAX_ARRAY_BYTES
    if len(files) * math.prod(shape) > most:
        raise InputError(f"{name} holds over {most:,} bytes of pixels; use fewer or smaller images.")
    pixels, resized = images.read_images(files, shape)
    remarks += images.resized_remarks(resized, shape)
    return RawRows(Schema(image_shape=shape), pixels, target, remarks)
