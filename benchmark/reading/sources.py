"""Open a file or a data frame as a `Table`. A file's first bytes decide its format, not its name."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmark.data.dataset import CHUNK_VALUES, numbered, row_chunks
from benchmark.errors import InputError
from benchmark.reading import images, limits
from benchmark.reading.columns import Cells, from_arrow
from benchmark.reading.delimited import open_delimited
from benchmark.reading.options import WORKBOOK, ReadOptions, begins_with
from benchmark.reading.table import Chunk, Table
from benchmark.reading.text import quote, tidy

_STORED = {"i": "number", "u": "number", "f": "number", "M": "date"}


def existing(path: str | Path) -> Path:
    """The path of a regular file or a folder that can be read."""
    path = Path(path)
    try:
        if path.is_dir():
            next(path.iterdir(), None)
        elif path.exists() and not path.is_file():
            raise InputError(f"{quote(str(path))} is not a regular file; save its content to one.")
        else:
            path.open("rb").close()
    except OSError as error:
        raise InputError(f"Cannot open {str(path)!r}: {error.strerror}; check the path.") from error
    return path


def is_table(path: Path) -> bool:
    """Tell a table from an .npz file and from a folder of images."""
    if not path.is_dir():
        return path.suffix.lower() != ".npz"
    has_images = any(file.suffix.lower() in images.SUFFIXES for file in path.rglob("*"))
    return not has_images and bool(_parquet_parts(path))


def open_table(path: Path, expected: Sequence[str], options: ReadOptions) -> Table:
    """`expected` names columns that the header should hold, which helps to find it."""
    if existing(path).is_dir() and not is_table(path):
        raise InputError(f"{quote(str(path))} is a folder without Parquet files; name the file of a table.")
    if path.is_dir() or begins_with(path, b"PAR1\x15") or path.suffix.lower() == ".parquet":
        return _open_parquet(path)
    if begins_with(path, WORKBOOK):
        from benchmark.reading.workbook import open_workbook  # openpyxl is slow to import

        return open_workbook(path, expected, options)
    if begins_with(path, b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path.name} is an old or password-protected workbook; save it as .xlsx or CSV.")
    if path.suffix.lower() in (".json", ".jsonl", ".xml", ".html", ".pdf", ".npy", ".pkl"):
        raise InputError(f"{path.suffix} files are not read; save {path.name} as CSV, Parquet or .npz.")
    return open_delimited(path, expected, options)


def frame_table(frame: pd.DataFrame, source: str) -> Table:
    """Columns count as named only if all their names are strings. Rows count from 0."""
    labels, dtypes = frame.columns.tolist(), frame.dtypes.tolist()
    kinds = [each.kind if isinstance(each, np.dtype) else "" for each in dtypes]
    stored = {position: _STORED[kind] for position, kind in enumerate(kinds) if kind in _STORED}
    is_matrix = len(stored) == len(dtypes) and len(set(dtypes)) == 1  # then one call gives all its columns
    series = frame.to_numpy().T if is_matrix else [column for _, column in frame.items()]

    @cache
    def cells(position: int) -> Cells:
        return np.asarray(series[position]) if position in stored else _from_series(series[position], source)

    def chunks(positions: Collection[int]) -> Iterator[Chunk]:
        for rows in row_chunks(len(frame), len(labels)):
            yield Chunk({p: cells(p)[rows] for p in positions}, np.arange(rows.start, rows.stop))

    named = all(isinstance(name, str) for name in labels)
    names = tuple(labels) if named else numbered(len(labels))
    types = {p: "duration" for p, each in enumerate(dtypes) if each.kind == "m"}
    types |= {p: "exact" for p, each in enumerate(dtypes) if isinstance(each, pd.CategoricalDtype)}
    check_size = partial(limits.check_size, source, *frame.shape)
    return Table(source, names, chunks, check_size, named=named, types=types, stored=stored, in_memory=True)


def _from_series(series: pd.Series, source: str) -> Cells:
    if series.dtype.kind == "c":
        raise InputError(f"Complex data not supported: {source}, column {series.name!r}; pass real numbers.")
    try:
        return from_arrow(pa.array(series, from_pandas=True))
    except (pa.ArrowException, OverflowError, TypeError):
        cells = zip(series, series.isna(), strict=True)
        return pa.array([None if missing else str(cell) for cell, missing in cells], pa.string())


def _parquet_parts(folder: Path) -> list[Path]:
    """List a folder's Parquet files, with part 2 before part 10. Names that start with . or _ are no parts."""
    found = (file.relative_to(folder) for file in folder.rglob("*.parquet") if file.is_file())
    parts = [folder / file for file in found if not any(name.startswith((".", "_")) for name in file.parts)]
    return sorted(parts, key=lambda file: re.sub("[0-9]+", lambda digits: digits[0].zfill(20), str(file)))


def _open_parquet(path: Path) -> Table:
    """Open a file, or a folder of parts in which sub-folders named `column=value` add a column."""
    import pyarrow.dataset as ds

    files = list(map(str, _parquet_parts(path) if path.is_dir() else [path]))
    folders = {"partitioning": "hive", "partition_base_dir": str(path)} if path.is_dir() else {}
    with _reading_parquet(path):
        parts = ds.dataset(files, format="parquet", **folders)
        schemas = [part.physical_schema for part in parts.get_fragments()]
        if len({frozenset(schema.names) for schema in schemas}) > 1:
            raise InputError(f"The parts of {path.name} have different columns; keep one table in a folder.")
        if len(schemas) > 1:
            unified = pa.unify_schemas([parts.schema, *schemas], promote_options="permissive")
            parts = ds.dataset(files, unified, "parquet", **folders)
        rows, schema = parts.count_rows(), parts.schema

    def chunks(positions: Collection[int]) -> Iterator[Chunk]:
        start, names = 1, [schema.names[position] for position in positions]
        size = CHUNK_VALUES // max(1, len(schema))
        with _reading_parquet(path):
            for batch in parts.to_batches(names, None, size, 0, 0, use_threads=False):
                columns = dict(zip(positions, map(from_arrow, batch.columns), strict=True))
                yield Chunk(columns, start + np.arange(len(batch)))
                start += len(batch)

    # Parquet itself keeps no categories of numbers, but pandas notes them.
    described = (schema.pandas_metadata or {}).get("columns", ())
    noted = {each.get("field_name"): each.get("pandas_type") for each in described}
    types = {p: "duration" for p, each in enumerate(schema) if pa.types.is_duration(each.type)}
    types |= {p: "exact" for p, each in enumerate(schema) if pa.types.is_dictionary(each.type)}
    types |= {p: "exact" for p, name in enumerate(schema.names) if noted.get(name) == "categorical"}
    check_size = partial(limits.check_size, path.name, rows, len(schema))
    return Table(path.name, tuple(map(tidy, schema.names)), chunks, check_size, types=types)


@contextmanager
def _reading_parquet(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        cause = tidy(str(error))
        raise InputError(f"{path.name} is not a whole Parquet file ({cause}); export it again.") from error
