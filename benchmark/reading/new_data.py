"""New data for prediction, read into the raw layout of the data that a model was trained on."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from analysis.report.formatting import counted
from benchmark.data.dataset import UNSEEN, Column, Remark, Schema, row_chunks
from benchmark.errors import InputError
from benchmark.reading import arrays, images
from benchmark.reading.inference import Spelling, distinct_texts, survey
from benchmark.reading.options import ReadOptions, refuse_idle_sheet
from benchmark.reading.sources import existing, frame_table, open_table
from benchmark.reading.table import Table, without_totals
from benchmark.reading.tabular import column_values, missing_remarks
from benchmark.reading.text import MISSING, key, listing, quote, tidy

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
    lines: np.ndarray | None = None
    line_word: str = "row"
    kept: dict[str, pa.ChunkedArray] = field(default_factory=dict)
    """The text of the columns that are to be carried through."""

    def place(self, row: int) -> str:
        return f"{self.line_word} {row if self.lines is None else self.lines[row]}"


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
        new = _from_images(schema.image_shape, path)
    elif path.is_dir():
        folder = quote(str(path))
        raise InputError(f"{folder} is a folder, but the model was trained on a table; name a file.")
    else:
        new = _from_table(schema, _open_new_table(schema, path, options), options, keep)
    if new.rows == 0:
        raise InputError(f"{path.name} has no rows of data; export it again.")
    return new


def _open_new_table(schema: Schema, path: Path, options: ReadOptions) -> Table:
    """A row of text alone looks like a header. For a model without names it is data if it holds a known label."""
    names = [column.name for column in schema.columns]
    table = open_table(path, names, options)
    labels = {key(label) for column in schema.columns for label in column.categories}
    if table.named and not schema.named and options.header is None and labels & set(map(key, table.names)):
        return open_table(path, names, replace(options, header=0))
    return table


def read_frame(schema: Schema, frame: Any, source: str) -> NewData:
    new = _from_table(schema, frame_table(frame, source), ReadOptions())
    if new.rows == 0:
        raise InputError(f"There are no rows in {source}.")
    return new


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
    if isinstance(data, pd.DataFrame) and schema.named and schema.columns:
        wanted = {key(column.name) for column in schema.columns}
        used = data.loc[:, [isinstance(name, str) and key(name) in wanted for name in data.columns]]
        data = used if wanted <= set(map(key, used.columns)) else data  # the other columns may hold anything
    rows, remarks = arrays.as_rows(data, source), list[Remark]()
    if shape := schema.image_shape:
        if isinstance(rows, Table):
            raise InputError(f"{source} is a table, but the model needs images of the shape {shape}.")
        raw, remarks = images.from_array(rows, source, shape, schema.white)
    elif isinstance(rows, Table):
        return _from_table(schema, rows, ReadOptions())
    elif rows.ndim > 2:
        raise InputError(f"{source} has the shape {rows.shape}, but the model needs rows x columns.")
    elif rows.shape[1] == len(schema.columns) and all(column.kind == "number" for column in schema.columns):
        raw = arrays.finite_matrix(rows, source)
    else:
        return _from_table(schema, frame_table(pd.DataFrame(rows), source), ReadOptions())
    return NewData(len(raw), (raw[part] for part in row_chunks(len(raw), raw[:1].size)), remarks)


def _from_images(shape: tuple[int, ...], path: Path) -> NewData:
    files, remarks = images.image_files(path) if path.is_dir() else ([path], [])

    def chunks() -> Iterator[np.ndarray]:
        total = 0
        for part in row_chunks(len(files), math.prod(shape)):
            pixels, resized = images.read_images(files[part], shape)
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


def _from_table(schema: Schema, table: Table, options: ReadOptions, keep: Sequence[str] = ()) -> NewData:
    positions = _positions(schema, table)
    pairs = list(zip(positions, schema.columns, strict=True))
    table = without_totals(table, {position: set(map(key, column.categories)) for position, column in pairs})
    evidence, lines = survey(table, [position for position, column in pairs if column.kind != "category"])
    spelling = Spelling(table, evidence, options, trained=True, separator=schema.separator)
    columns = {position: spelling.settle(position, column) for position, column in pairs}
    remarks = list(map(Remark, table.remarks))
    known = {key(name) for name in (*schema.header, *keep, "")}
    unused = [name for position, name in enumerate(table.names) if position not in columns]
    if extra := [name for name in unused if key(name) not in known]:
        remarks.append(Remark(f"Not used by the model: {listing(extra)}."))

    def chunks() -> Iterator[np.ndarray]:
        coders = {p: _Coder(column) for p, column in columns.items() if column.kind == "category"}
        missing = np.zeros(len(columns), dtype=np.int64)
        for chunk in table.chunks():
            raw = np.empty((len(chunk.lines), len(columns)))
            for place, (position, column) in enumerate(columns.items()):
                if position in coders:
                    raw[:, place] = coders[position].codes(chunk.columns[position])
                else:
                    raw[:, place] = column_values(table, chunk, position, column)
            missing += np.isnan(raw).sum(axis=0)
            yield raw
        remarks.extend(coder.remark() for coder in coders.values() if coder.unseen_rows)
        remarks.extend(missing_remarks(schema, missing))

    return NewData(len(lines), chunks(), remarks, (), lines, table.line_word, _texts(table, keep))


def _texts(table: Table, names: Sequence[str]) -> dict[str, pa.ChunkedArray]:
    positions = {table.header[p]: p for p in (table.find(name, "for --keep") for name in names)}
    parts: dict[str, list[pa.Array]] = {name: [] for name in positions}
    for chunk in table.chunks() if names else ():
        for name, position in positions.items():
            texts, rows = distinct_texts(cells := chunk.columns[position])
            texts = ["" if text == "nan" and not pa.types.is_string(cells.type) else text for text in texts]
            parts[name].append(pa.array(texts, pa.string()).take(rows))
    return {name: pa.chunked_array(each, pa.string()) for name, each in parts.items()}


class _Coder:
    """Gives labels the codes they had in training, and keeps count of those that had none."""

    def __init__(self, column: Column) -> None:
        self._name = column.name
        self._exact = {label: float(code) for code, label in enumerate(column.categories)}
        keys = Counter(map(key, column.categories))
        self._codes = {key(label): code for label, code in self._exact.items() if keys[key(label)] == 1}
        if set(self._codes) == {"false", "true"}:
            self._codes |= {"0": self._codes["false"], "1": self._codes["true"]}
        bare = Counter(label.lstrip("0") for label in self._codes)  # a spreadsheet drops leading zeros
        digits = [label for label in self._codes if label.isascii() and label.isdigit()]
        self._codes |= {str(int(each)): self._codes[each] for each in digits if bare[each.lstrip("0")] == 1}
        self._codes |= dict.fromkeys(MISSING, math.nan)
        self._examples: list[str] = []
        self.unseen_rows = 0

    def codes(self, cells: pa.Array) -> np.ndarray:
        texts, rows = distinct_texts(cells)
        codes = np.array([self._exact.get(tidy(t), self._codes.get(key(t), UNSEEN)) for t in texts])
        unseen = [tidy(texts[place]) for place in np.flatnonzero(codes == UNSEEN)[:_UNSEEN_EXAMPLES]]
        self._examples = list(dict.fromkeys(self._examples + unseen))[:_UNSEEN_EXAMPLES]
        self.unseen_rows += int((codes[rows] == UNSEEN).sum())
        return codes[rows]

    def remark(self) -> Remark:
        unseen = f"Categories not seen in training, such as {listing(self._examples)}"
        rows = f"{counted(self.unseen_rows, 'row')} of {quote(self._name)}"
        return Remark(f"{unseen}, are in {rows}; they match no known category.", warns=True)
