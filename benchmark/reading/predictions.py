"""A file of predictions that were made elsewhere, as a frame with the columns that `analysis` knows."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.distributions.tidy import CLASS, COLUMNS, MIXED, PARTS
from benchmark.errors import InputError
from benchmark.reading.options import ReadOptions
from benchmark.reading.sources import existing, open_table
from benchmark.reading.table import Table
from benchmark.reading.tabular import Roles, read_table
from benchmark.reading.text import key, listing, quote

_KEYS = ("dataset", "split", "index")


def read_predictions(path: Path, options: ReadOptions) -> tuple[pd.DataFrame, list[str]]:
    """Read the lines, and name the columns that were not used. No cell is empty, and `split` and `index` are whole."""
    if existing(path).is_dir():
        raise InputError(f"{quote(str(path))} is a folder; name a file of predictions.")
    table = open_table(path, _KEYS, options)
    names = {table.find(name, "to say which row a line predicts"): name for name in _KEYS} | _form(table)
    types = dict.fromkeys(table.header, "ignore")
    types |= {table.header[p]: "category" if name == "dataset" else "number" for p, name in names.items()}
    content = read_table(table, Roles(), None, replace(options, types=types))
    positions = sorted(names)
    frame = pd.DataFrame(content.inputs, columns=[names[position] for position in positions])
    for position, (name, values) in zip(positions, frame.items(), strict=True):
        whole = name in _KEYS
        if (wrong := values.isna() | (whole & ((values % 1 != 0) | ~values.between(0, 2**53)))).any():
            wanted = "a name" if name == "dataset" else "a whole number from 0" if whole else "a number"
            raise InputError(f"{table.at(content.lines[wrong.argmax()], position)}: it needs {wanted}.")
    frame = frame.astype(dict.fromkeys(_KEYS, np.int64))
    labels = content.schema.columns[list(frame).index("dataset")].categories
    unused = [name for position, name in enumerate(table.names) if name and position not in names]
    return frame.assign(dataset=pd.Categorical.from_codes(frame["dataset"], labels)), unused


def _form(table: Table) -> dict[int, str]:
    """The columns of the one form that the table has, by position."""
    classes = {p: CLASS + n[len(CLASS) :] for p, n in enumerate(table.names) if key(n).startswith(CLASS)}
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
        raise InputError(
            f"{table.source} has weights, which {found[0][0]}s do not take; leave the column out."
        )
    return {table.find(name, "for a mixture's components"): name for name in names}
