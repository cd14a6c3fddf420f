"""Results that were made elsewhere: a file of predictions, or a table of published figures."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.distributions.tidy import CLASS, COLUMNS, MIXED, PARTS
from analysis.metrics import METRICS
from analysis.results import FIGURE_COLUMNS
from benchmark.errors import InputError
from benchmark.reading.options import DataOptions, ReadOptions
from benchmark.reading.sources import open_table
from benchmark.reading.table import Table
from benchmark.reading.tabular import read_table
from benchmark.reading.text import key, listing

_KEYS = ("dataset", "split", "index")

_NEEDED = ("dataset", "method", "metric", "mean")
_NUMBERS = ("mean", "spread", "splits")
_SPREADS = ("", "std", "std_error", "unclear")


def read_predictions(path: Path, options: ReadOptions) -> tuple[pd.DataFrame, list[str]]:
    """Read the lines, and name the columns that were not used. No cell is empty, and `split` and `index` are whole."""
    table = open_table(path, _KEYS, options)
    positions = {name: table.find(name, "to say which row a line predicts") for name in _KEYS} | _form(table)
    frame = _read(table, positions, ("dataset",), "category", options)
    for name, values in frame.items():
        wrong, wanted = values.isna(), "a name" if name == "dataset" else "a number"
        if name in ("split", "index"):
            wrong, wanted = values != np.rint(values.to_numpy().clip(0, 2**53)), "a whole number from 0"
        if wrong.any():
            raise InputError(f"{table.at(wrong.idxmax(), positions[name])}: it needs {wanted}.")
    unused = [name for p, name in enumerate(table.names) if name and p not in positions.values()]
    return frame.astype({"split": np.int64, "index": np.int64}).reset_index(drop=True), unused


def _form(table: Table) -> dict[str, int]:
    """Give the positions of the columns of the one form that the table has."""
    classes = {CLASS + n[len(CLASS) :]: p for p, n in enumerate(table.names) if key(n).startswith(CLASS)}
    found = [form for form in COLUMNS if all(map(table.matches, form))]
    if len(found) + bool(classes) != 1:
        wanted = "; ".join(", ".join(form) for form in COLUMNS)
        raise InputError(
            f"{table.source} must have the columns of exactly one form ({wanted}; or {CLASS}LABEL for each class), "
            f"and has {listing(table.names, 12)}."
        )
    if classes:
        return classes
    further = (*PARTS[:2], "weight") if found[0] in MIXED else ("draw",) if "sample" in found[0] else ()
    names = [*found[0], *filter(table.matches, further)]
    if "component" in names or ("draw" in names and table.matches("weights")):
        names.append("weight")
    if found[0] not in MIXED and (table.matches("weight") or table.matches("weights")):
        kind = found[0][0]
        raise InputError(f"{table.source} has weights, which {kind}s do not take; leave the column out.")
    return {name: table.find(name, "for a mixture's components") for name in names}


def read_figures(path: Path) -> pd.DataFrame:
    """Read a table into the columns of the shipped figures. Its `method` becomes their `label`."""
    table = open_table(path, _NEEDED, ReadOptions())
    optional = filter(table.matches, ("spread", "spread_kind", "splits", "source", "protocol"))
    positions = {name: table.find(name, "for published figures") for name in (*_NEEDED, *optional)}
    words = [name for name in positions if name not in _NUMBERS]
    frame = _read(table, positions, words, "exact", ReadOptions())
    frame[words] = frame[words].astype(object).fillna("")
    for name in {"metric", "spread_kind"} & positions.keys():
        frame[name] = frame[name].map(key)
    checks = [(name, frame[name].isna() | frame[name].eq(""), "a value") for name in _NEEDED]
    checks.append(("metric", ~frame["metric"].isin(list(METRICS)), f"one of {listing(list(METRICS), 8)}"))
    repeated = frame[["dataset", "method", "metric"]].map(key).duplicated()
    checks.append(("mean", repeated, "to be the only such figure"))
    if "spread_kind" in frame:
        checks.append(("spread_kind", ~frame["spread_kind"].isin(_SPREADS), "std, std_error or unclear"))
    for name, wrong, wanted in checks:
        if wrong.any():
            raise InputError(f"{table.at(wrong.idxmax(), positions[name])}: it needs {wanted}.")
    frame = frame.assign(label=frame["method"]).reindex(columns=FIGURE_COLUMNS).replace({"": None})
    unstated = {"spread_kind": "unclear", "source": path.name, "protocol": "Not stated.", "caution": ""}
    return frame.astype(dict.fromkeys(unstated, object)).fillna(unstated)


def _read(
    table: Table, positions: dict[str, int], words: Collection[str], kind: str, options: ReadOptions
) -> pd.DataFrame:
    """Read these columns, indexed by line: `words` as categories of this kind, and the others as numbers."""
    types = dict.fromkeys(table.header, "ignore")
    types |= {table.header[p]: kind if name in words else "number" for name, p in positions.items()}
    content = read_table(table, DataOptions(read_options=replace(options, types=types)))
    names = sorted(positions, key=positions.__getitem__)
    frame = pd.DataFrame(content.inputs, content.lines, names, copy=False)
    for name, column in zip(frame, content.schema.columns, strict=True):
        if name in words:
            frame[name] = pd.Categorical.from_codes(frame[name].fillna(-1).astype(int), column.categories)
    return frame
