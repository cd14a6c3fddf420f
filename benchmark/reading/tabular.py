"""Read a table for training: its inputs, its target and the columns that decide its splits."""

from dataclasses import astuple, dataclass, replace

import numpy as np
import pyarrow as pa

from analysis.report.formatting import counted
from benchmark.data.dataset import Column, Remark, Schema, TaskType, row_chunks
from benchmark.reading.conversion import convert, convert_all
from benchmark.reading.inference import Roles, infer
from benchmark.reading.layout import data_rows
from benchmark.reading.options import ReadOptions
from benchmark.reading.table import Table
from benchmark.reading.text import listing


@dataclass(frozen=True)
class Content:
    """The rows that have a target. By position, `keys` holds the values of the `special` columns, which have a role."""

    schema: Schema
    inputs: np.ndarray
    keys: dict[int, np.ndarray]
    special: dict[int, Column]
    lines: np.ndarray
    whole: bool
    """Whether no row was passed over before the last one, so that rows have their places in the source."""
    remarks: list[Remark]


def read_table(table: Table, roles: Roles, task: TaskType | None, options: ReadOptions) -> Content:
    found = infer(data_rows(table), roles, task, options)
    chunks, remarks = found.chunks, found.remarks
    special = {position: found.columns[position] for position in astuple(roles) if position is not None}
    keys = dict(zip(special, convert_all(table, chunks, special).T, strict=True))
    lines = np.concatenate([chunk.lines for chunk in chunks])
    rows = np.ones(len(lines), dtype=bool) if roles.target is None else ~np.isnan(keys[roles.target])
    if not rows.all():
        first = f"the first on {table.line_word} {lines[~rows][0]}"
        dropped = counted(int((~rows).sum()), "row")
        remarks.append(Remark(f"Dropped {dropped} without a target, {first}.", warns=True))

    columns = {position: found.columns[position] for position in found.inputs}
    inputs, start, end = np.empty((int(rows.sum()), len(columns))), 0, 0
    while chunks:  # each chunk's memory is given back as its rows are filled in
        raw = convert(table, chunks.pop(0), columns)
        kept = rows[start : start + len(raw)]
        inputs[end : end + kept.sum()] = raw if kept.all() else raw[kept]
        start, end = start + len(raw), end + kept.sum()
        pa.default_memory_pool().release_unused()
    target = None if roles.target is None else table.header[roles.target]
    schema = Schema(
        tuple(columns.values()), None, table.named, target, table.header, separator=table.separator
    )
    schema, missing = with_missing(schema, inputs)
    whole = bool(rows.all() and (np.diff(lines) == 1).all() and not table.late)
    keys = {position: values[rows] for position, values in keys.items()}
    return Content(schema, inputs, keys, special, lines[rows], whole, remarks + missing)


def with_missing(schema: Schema, inputs: np.ndarray) -> tuple[Schema, list[Remark]]:
    """Mark the columns that have no value at all, and remark on all missing values."""
    counts = np.zeros(inputs.shape[1], dtype=np.int64)
    for part in row_chunks(*inputs.shape):
        missing = np.isnan(inputs[part])
        counts += missing.sum(axis=0) if missing.any() else 0
    pairs = zip(schema.columns, counts.tolist(), strict=True)
    columns = tuple(
        replace(column, empty=True) if count == len(inputs) else column for column, count in pairs
    )
    return replace(schema, columns=columns), missing_remarks(schema, counts)


def missing_remarks(schema: Schema, counts: np.ndarray) -> list[Remark]:
    names = [schema.columns[place].name for place in np.flatnonzero(counts)]
    return (
        [Remark(f"Filled in {counted(int(counts.sum()), 'missing value')} in {listing(names)}.")]
        if names
        else []
    )
