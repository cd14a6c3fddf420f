"""Read a table for training: its inputs, its target and the columns that decide its splits."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from analysis.report.formatting import counted
from benchmark.data.dataset import Column, Remark, Schema, row_chunks
from benchmark.errors import InputError
from benchmark.reading.conversion import convert, whole_column
from benchmark.reading.inference import infer
from benchmark.reading.layout import data_rows
from benchmark.reading.options import DataOptions
from benchmark.reading.summaries import refuse_summaries
from benchmark.reading.table import Chunk, Table
from benchmark.reading.targets import Target, check_learnable, from_numbers
from benchmark.reading.text import listing, quote

NO_TARGET = Target("regression", np.empty(0), (), "none was asked for")


@dataclass(frozen=True)
class RawRows:
    """A user's rows before they are split."""

    schema: Schema
    inputs: np.ndarray
    remarks: list[Remark]
    target: Target = NO_TARGET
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


def read_table(table: Table, asked: DataOptions) -> RawRows:
    """Give the rows that have a target, or all of them if none is asked for."""
    named = asked.dividers | ({} if asked.target is None else {"target": asked.target})
    roles = {part: table.find(name, f"for --{part}") for part, name in named.items()}
    for part in asked.dividers:
        if roles[part] == roles.get("target"):
            raise InputError(f"{quote(named['target'])} is the target; give --{part} another column.")
    columns, chosen, chunks, remarks = infer(data_rows(table), roles, asked.task, asked.reading)
    values = {part: whole_column(table, chunks, p, columns[p]) for part, p in roles.items()}
    lines = np.concatenate([chunk.lines for chunk in chunks])
    known = ~np.isnan(values.get("target", lines))
    if len(dropped := lines[~known]):
        rows_dropped = f"Dropped {counted(len(dropped), 'row')} without a target"
        remarks.append(Remark(f"{rows_dropped}, the first on {table.line_word} {dropped[0]}.", warns=True))
    whole = bool(known.all() and (np.diff(lines) == 1).all() and not table.late)
    lines, target, column = lines[known], NO_TARGET, columns.get(roles.get("target", -1))
    if column:
        refuse_summaries(table, chunks, lines, values["target"][known], column, asked.reading)
        target = from_numbers(values["target"][known], asked.task, column.categories)
        check_learnable(target, table.source, column.name, lambda row: table.at(lines[row], roles["target"]))
    used = {position: columns[position] for position in chosen}
    inputs = _convert_all(table, chunks, used, known)
    schema = Schema(tuple(used.values()), named=table.named, header=table.header, separator=table.separator)
    schema, missing = with_missing(replace(schema, target=column.name if column else None), inputs)
    rows = RawRows(schema, inputs, remarks + missing, target, target_column=column, whole=whole)
    rows = replace(rows, lines=lines, line_word=table.line_word)
    for part in asked.dividers:
        if (empty := np.isnan(values[part][known])).any():
            raise InputError(
                f"{table.at(lines[empty][0], roles[part])}: the cell is empty or says so, and the row belongs to no "
                "part; fill it in, remove the row, or give --type COLUMN=exact if its text is a name."
            )
        codes, rows.keys[part] = np.unique(values[part][known], return_inverse=True)
        if part != "time":
            rows.labels[part] = tuple(columns[roles[part]].categories[int(code)] for code in codes)
    return rows


def _convert_all(table: Table, chunks: list[Chunk], used: dict[int, Column], rows: np.ndarray) -> np.ndarray:
    """Convert the marked rows. Each chunk's memory is given back in turn, so that the table is held only once."""
    inputs, start, end = np.empty((int(rows.sum()), len(used))), 0, 0
    while chunks:
        raw = convert(table, chunks.pop(0), used)
        kept = rows[start : start + len(raw)]
        inputs[end : end + kept.sum()] = raw if kept.all() else raw[kept]
        start, end = start + len(raw), end + kept.sum()
        pa.default_memory_pool().release_unused()
    return inputs


def with_missing(schema: Schema, inputs: np.ndarray) -> tuple[Schema, list[Remark]]:
    """Mark the columns that have no value at all, and remark on all missing values."""
    counts = np.zeros(inputs.shape[1], dtype=np.int64)
    for part in row_chunks(*inputs.shape):
        missing = np.isnan(inputs[part])
        counts += missing.sum(axis=0) if missing.any() else 0
    empty = (counts == len(inputs)).tolist()
    columns = tuple(replace(column, empty=each) for column, each in zip(schema.columns, empty, strict=True))
    return replace(schema, columns=columns), missing_remarks(schema, counts)


def missing_remarks(schema: Schema, counts: np.ndarray) -> list[Remark]:
    names = [schema.columns[place].name for place in np.flatnonzero(counts)]
    filled = counted(int(counts.sum()), "missing value")
    return [Remark(f"Filled in {filled} in {listing(names)}.")] if names else []
