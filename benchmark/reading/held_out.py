"""A user's own test rows, which come in a second file, read into the layout of the training rows."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import betabinom

from analysis.report.formatting import counted
from benchmark.data.schema import UNSEEN
from benchmark.errors import InputError
from benchmark.reading import arrays, targets
from benchmark.reading.new_data import NewData, read_file, read_frame
from benchmark.reading.options import ReadOptions
from benchmark.reading.rows import FileRequest, Rows
from benchmark.reading.sources import frame_table, open_table
from benchmark.reading.survey import distinct_texts
from benchmark.reading.text import Caution, key, quote

_BY_CHANCE = 0.999  # so often, the copies that chance puts among the test rows are let through


def with_test_rows(train: Rows, source: Path | pd.DataFrame, asked: FileRequest) -> Rows:
    """The training rows, followed by those."""
    name = "the test frame" if isinstance(source, pd.DataFrame) else source.name
    inputs, values, remarks = _read(train, source, name, asked.options)
    if asked.group is not None and (
        shared := _groups(source, name, asked) & set(map(key, train.labels["group"]))
    ):
        raise InputError(
            f"{quote(name)} has {counted(len(shared), 'group')} of the training rows, such as {quote(min(shared))}; "
            "keep each group on one side."
        )
    if not (known := ~np.isnan(values)).any():
        raise InputError(f"{name} has no targets, so nothing can be scored; give rows whose target is known.")
    if not known.all():
        remarks.append(f"Dropped {counted(int((~known).sum()), 'row')} without a target.")
    if train.target.classes and (unseen := np.flatnonzero(values == UNSEEN)).size:
        raise InputError(
            f"{name} has a class that no training row has, first in its row of data number {unseen[0] + 1}; "
            "correct its spelling, or move some of its rows to the training data."
        )
    joined = np.concatenate([train.target.values, values[known].astype(train.target.values.dtype)])
    rows = replace(
        train,
        inputs=np.concatenate([train.inputs, inputs[known]]),
        target=replace(train.target, values=joined),
    )
    remarks += _copies(rows, len(train.inputs), name)
    return replace(rows, remarks=[*train.remarks, *(type(each)(f"In {name}: {each}") for each in remarks)])


def _read(
    train: Rows, source: Path | pd.DataFrame, name: str, options: ReadOptions
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Inputs, targets and remarks. A missing target is NaN, and an unknown class is `UNSEEN`."""
    schema, column, options = train.schema, train.target_column, replace(options, types={})
    is_table = isinstance(source, pd.DataFrame) or not (source.is_dir() or source.suffix.lower() == ".npz")
    if is_table != bool(column):
        raise InputError(f"{name} is not the kind of file that the training rows are in; give the same kind.")
    if column:
        both = replace(schema, columns=(*schema.columns, column), target=None)
        both = replace(both, columns=tuple(sorted(both.columns, key=lambda c: schema.header.index(c.name))))
        new = (
            read_frame(both, source, name)
            if isinstance(source, pd.DataFrame)
            else read_file(both, source, options)
        )
        raw, place = _all(new), both.columns.index(column)
        values = raw[:, place] if column.categories else _coded(raw[:, place], train.target.classes)
        return np.delete(raw, place, axis=1), values, new.remarks
    assert isinstance(source, Path)
    inputs = _all(new := read_file(schema, source))
    if source.is_dir():
        return (
            inputs,
            _coded(np.array([each.partition("/")[0] for each in new.names]), train.target.classes),
            new.remarks,
        )
    stored = arrays.read_npz(source)
    target = arrays.array_name(
        source, stored, (schema.target,) if schema.target else arrays.TARGET_NAMES, "of targets"
    )
    given = targets.one_per_row(stored[target], len(inputs), f"{name}: {target}")
    if not train.target.classes:
        given = targets.from_array(given, len(inputs), "regression", f"{name}: {target}").values
    return inputs, _coded(given, train.target.classes), new.remarks


def _groups(source: Path | pd.DataFrame, name: str, asked: FileRequest) -> set[str]:
    group, purpose = str(asked.group), "for --group"
    if isinstance(source, Path) and source.suffix.lower() == ".npz":
        stored = arrays.read_npz(source)
        return {
            key(str(each)) for each in np.unique(stored[arrays.array_name(source, stored, (group,), purpose)])
        }
    table = (
        open_table(source, [group], asked.options) if isinstance(source, Path) else frame_table(source, name)
    )
    position = table.find(group, purpose)
    return {key(text) for chunk in table.chunks() for text in distinct_texts(chunk.columns[position])[0]}


def _all(new: NewData) -> np.ndarray:
    return np.concatenate(list(new.chunks))


def _coded(values: np.ndarray, classes: tuple[str, ...]) -> np.ndarray:
    if not classes:
        return values.astype(np.float64)
    codes = {key(label): code for code, label in enumerate(classes)} | {c: i for i, c in enumerate(classes)}
    found = np.array(
        [codes.get(str(each), codes.get(key(str(each)), UNSEEN)) for each in values.tolist()], float
    )
    return np.where(pd.isna(values), np.nan, found)


def _copies(rows: Rows, trained: int, name: str) -> list[str]:
    """Real tables repeat some rows. So copies of training rows are refused where the training rows' own repeats
    cannot account for them."""
    with np.errstate(over="ignore"):  # a copy may have been kept in single precision
        values = (each.astype(np.float32) + 0 for each in rows.inputs.reshape(len(rows.inputs), -1))
        pairs = list(
            zip(
                map(hash, map(np.ndarray.tobytes, values)),
                rows.target.values.astype(np.float32).tolist(),
                strict=True,
            )
        )
    hashes = pd.Series(list(map(hash, pairs)))
    copies, repeated = hashes[trained:].isin(hashes[:trained]), hashes[:trained].duplicated(keep=False).sum()
    found = f"{copies.sum():,} of its {counted(len(copies), 'row')} are also training rows"
    explained = (
        betabinom.ppf(_BY_CHANCE, len(copies), repeated / 2, (trained - repeated + 1) / 2) if repeated else 0
    )
    if copies.sum() > explained:  # repeats come in pairs, so they count as half as many observations
        raise InputError(
            f"{quote(name)} overlaps the training data: {found}, the first being its row of data number "
            f"{copies.to_numpy().argmax() + 1}. Keep each row on one side."
        )
    return [Caution(f"{found}, which repeat as often among themselves.")] if copies.any() else []
