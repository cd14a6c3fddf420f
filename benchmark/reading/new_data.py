"""New data for prediction, read into the raw layout of the data that a model was trained on."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from analysis.report.formatting import counted
from benchmark.data.dataset import UNSEEN, Remark, Schema, row_chunks
from benchmark.errors import InputError
from benchmark.reading import arrays, images
from benchmark.reading.columns import as_text
from benchmark.reading.conversion import convert
from benchmark.reading.evidence import Evidence, survey
from benchmark.reading.layout import data_rows
from benchmark.reading.options import ReadOptions, refuse_idle_sheet
from benchmark.reading.sources import existing, frame_table, open_table
from benchmark.reading.spelling import Spelling
from benchmark.reading.table import Table
from benchmark.reading.tabular import missing_remarks
from benchmark.reading.text import key, listing, quote, tidy

_UNSEEN_EXAMPLES = 5


@dataclass(frozen=True)
class NewData:
    """`chunks` yields raw inputs once, a row for each of `rows` in order. `remarks` is complete after that.

    `names` holds the path of each image within its folder, and is empty for other sources.
    """

    rows: int
    chunks: Iterator[np.ndarray]
    remarks: list[Remark]
    names: tuple[str, ...] = ()
    lines: np.ndarray = field(default_factory=lambda: np.empty(0))
    line_word: str = "row"
    kept: dict[str, pa.ChunkedArray] = field(default_factory=dict)
    """The text of the columns that are to be carried through."""

    def place(self, row: int) -> str:
        return f"{self.line_word} {self.lines[row] if len(self.lines) else row}"


def read_file(
    schema: Schema, path: str | Path, options: ReadOptions | None = None, keep: Sequence[str] = ()
) -> NewData:
    """Open a table, an .npz file, an image or a folder of images.

    A table is checked here, before any row is yielded. Only an infinite value or a damaged image is found
    later, by `chunks`.
    """
    path, options = existing(path), options or ReadOptions()
    if schema.image_shape or path.suffix.lower() == ".npz":
        options.refuse_for(path)
        if keep:
            raise InputError(f"--keep names columns of a table, which {path.name} is not; leave it out.")
    refuse_idle_sheet(options, [path])
    if path.suffix.lower() == ".npz" and path.is_file():
        stored = arrays.read_npz(path)
        name = arrays.input_name(path, stored)
        new = _from_memory(schema, stored[name], f"{path.name}: {name}")
    elif schema.image_shape:
        new = _from_images(schema, path)
    else:
        new = from_table(schema, open_new_table(schema, path, options), options, keep)
    if new.rows == 0:
        raise InputError(f"{path.name} has no rows of data; export it again.")
    return new


def open_new_table(schema: Schema, path: Path, options: ReadOptions) -> Table:
    """A row of text alone looks like a header. For a model without names it is data if it holds a known label."""
    names = [column.name for column in schema.columns]
    table = open_table(path, names, options)
    labels = {key(label) for column in schema.columns for label in column.categories}
    if table.named and not schema.named and options.header is None and labels & set(map(key, table.names)):
        return open_table(path, names, replace(options, header=0))
    return table


def read_memory(schema: Schema, X: Any) -> tuple[np.ndarray, list[Remark]]:
    """The raw inputs of an array or a data frame, and remarks."""
    new = _from_memory(schema, X, "X")
    raw = np.empty((new.rows, *schema.row_shape), dtype=np.uint8 if schema.image_shape else np.float64)
    start = 0
    for chunk in new.chunks:
        raw[start : start + len(chunk)] = chunk
        start += len(chunk)
    return raw, new.remarks


def _from_memory(schema: Schema, data: Any, source: str) -> NewData:
    if schema.named and isinstance(data, pd.DataFrame) and data.columns.inferred_type.startswith("mixed"):
        data = data.rename(columns=str)  # a further column may be named by a number
    rows, remarks = arrays.as_rows(data, source), list[Remark]()
    if shape := schema.image_shape:
        if isinstance(rows, Table):
            raise InputError(f"{source} is a table, but the model needs images of the shape {shape}.")
        raw, remarks = images.from_array(rows, source, schema)[1:]
    elif isinstance(rows, Table):
        return from_table(schema, rows, ReadOptions())
    elif rows.ndim > 2:
        raise InputError(f"{source} has the shape {rows.shape}, but the model needs rows x columns.")
    elif rows.shape[1] == len(schema.columns) and all(column.kind == "number" for column in schema.columns):
        empty = [column.empty for column in schema.columns]
        raw = arrays.finite_matrix(np.where(empty, np.nan, rows) if any(empty) else rows, source)
    else:
        return from_table(schema, frame_table(pd.DataFrame(rows), source), ReadOptions())
    return NewData(len(raw), (raw[part] for part in row_chunks(len(raw), raw[:1].size)), remarks)


def _from_images(schema: Schema, path: Path) -> NewData:
    shape = schema.row_shape
    files, remarks = images.image_files(path) if path.is_dir() else ([path], [])

    def chunks() -> Iterator[np.ndarray]:
        total = 0
        for part in row_chunks(len(files), math.prod(shape)):
            pixels, resized = images.read_images(files[part], schema)
            total += resized
            yield pixels
        remarks.extend(images.resized_remarks(total, shape))

    root = path if path.is_dir() else path.parent
    return NewData(len(files), chunks(), remarks, tuple(file.relative_to(root).as_posix() for file in files))


def _positions(schema: Schema, table: Table) -> list[int]:
    """Where each input is: by name if both sides have names, and otherwise by the training data's order."""
    names = [column.name for column in schema.columns]
    if schema.named and table.named:
        positions = [table.find(name, "that the model needs") for name in names]
        if len(set(positions)) < len(positions):
            shared = quote(table.names[Counter(positions).most_common(1)[0][0]])
            raise InputError(f"{table.source}: {shared} matches two of the model's columns; supply both.")
        return positions
    # A column without a name in a header is a saved index, or empty.
    present = [position for position, name in enumerate(table.names) if name]
    for order in (names, [name for name in schema.header if name != schema.target], list(schema.header)):
        if len(order) == len(present):
            if table.named or schema.named:
                table.remark("Columns were matched by position, as only one side has names.")
            places = dict(zip(order, present, strict=True))
            return [places[name] for name in names]
    raise InputError(
        f"{table.source} has {counted(len(present), 'column')}, but the model needs {len(names)}, matched by "
        "position for lack of names; give the columns of the training data, in their order."
    )


def from_table(
    schema: Schema, table: Table, options: ReadOptions, keep: Sequence[str] = (), purpose: str = "for --keep"
) -> NewData:
    """Check all rows in a first walk, which keeps them only if they are in memory already."""
    placed = list(zip(_positions(schema, table), schema.columns, strict=True))
    columns = {position: column for position, column in placed if not column.empty}
    carried = {table.header[p]: p for p in (table.find(name, purpose) for name in keep)}
    table = data_rows(table, columns)
    ready = {p for p, column in columns.items() if column.kind == table.stored.get(p) and column.unit != "%"}
    evidence = {p: Evidence() for p in columns if columns[p].kind != "category" and p not in ready}
    lines, held, kept = [np.empty(0, np.int64)], [], {name: list[pa.Array]() for name in carried}
    for chunk in survey(table, list(columns), evidence):
        lines.append(chunk.lines)
        held += [chunk] if table.in_memory else []
    for chunk in table.chunks(list(carried.values())) if keep else ():
        for name, position in carried.items():
            kept[name].append(pc.ascii_ltrim(as_text(chunk.columns[position]), " ").fill_null(""))
    spelling = Spelling(table, evidence, options, trained=True, separator=schema.separator)
    settled = {p: spelling.settle(p, column) for p, column in placed}
    remarks = list(map(Remark, table.remarks))
    known = {key(name) for name in (*schema.header, *keep, "")}
    if extra := [name for p, name in enumerate(table.names) if p not in settled and key(name) not in known]:
        remarks.append(Remark(f"Not used by the model: {listing(extra)}."))

    def chunks() -> Iterator[np.ndarray]:
        missing, unseen = np.zeros(len(settled), np.int64), defaultdict[str, Counter[str]](Counter)
        reread = not table.in_memory or any(each.needs_text(settled[p]) for p, each in evidence.items())
        for chunk in table.chunks(list(columns)) if reread else held:
            raw = convert(table, chunk, settled)
            missing += np.isnan(raw).sum(axis=0)
            for place, (position, column) in enumerate(placed):
                if column.kind == "category" and len(rows := np.flatnonzero(raw[:, place] == UNSEEN)):
                    unseen[column.name].update(as_text(chunk.columns[position].take(rows)).to_pylist())
            yield raw
        remarks.extend(_unseen_remark(name, texts) for name, texts in unseen.items())
        remarks.extend(missing_remarks(schema, missing))

    every = np.concatenate(lines)
    texts = {name: pa.chunked_array(parts) for name, parts in kept.items() if parts}
    return NewData(len(every), chunks(), remarks, (), every, table.line_word, texts)


def _unseen_remark(name: str, texts: Counter[str]) -> Remark:
    examples = list(dict.fromkeys(map(tidy, itertools.islice(texts, _UNSEEN_EXAMPLES))))
    unseen = f"Categories not seen in training, such as {listing(examples)}"
    rows = f"{counted(texts.total(), 'row')} of {quote(name)}"
    return Remark(f"{unseen}, are in {rows}; they match no known category.", warns=True)
