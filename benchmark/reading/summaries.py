"""Refuses subtotals, totals and averages among the rows that are trained on or tested.

They are never dropped on a guess: "Subtotal" is also a kind of surgery, and "Average" a rating.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow.compute as pc

from benchmark.data.dataset import Column
from benchmark.errors import InputError
from benchmark.reading.columns import flags
from benchmark.reading.options import ReadOptions
from benchmark.reading.table import Chunk, Table
from benchmark.reading.text import key

_TOTAL = r"(?i)total|summe|gesamt|\bsum\b"
_AVERAGE = r"(?i)^\s*(overall )?(average|avg\.?|mean|median):?\s*$"
_ROUNDING = 0.01
"""A spreadsheet saves numbers as it shows them, so a total may be this far from their sum."""
_LABEL_COLUMNS = 5
_CLOSING_ROWS = 5
_FEWEST_ROWS = 10  # among fewer, one is too often the sum of the others by chance
_SURE_SUBTOTALS = 5  # without labels, since small counts give fewer by chance


@np.errstate(over="ignore", invalid="ignore")
def refuse_summaries(
    table: Table,
    chunks: Iterable[Chunk],
    lines: np.ndarray,
    values: np.ndarray,
    target: Column,
    options: ReadOptions,
) -> None:
    """`values` are the targets on `lines`, and `chunks` hold the labels. A target with a --type is taken as it is."""
    if target.kind != "number" or len(values) < _FEWEST_ROWS or key(target.name) in map(key, options.types):
        return
    totals, averages = (np.isin(lines, labelled) for labelled in _labelled_lines(chunks))
    found = _subtotals(values, totals) + _unlabelled_subtotals(values) + _overall(values)
    if not averages[:-_CLOSING_ROWS].any():
        found += np.flatnonzero(averages).tolist()
    if found:
        raise InputError(
            f"{table.source}, {table.line_word} {lines[min(found)]} seems to hold a total or an average of other "
            "rows; remove all such rows, or if they are data, give --type TARGET=number."
        )


def _labelled_lines(chunks: Iterable[Chunk]) -> tuple[list[int], list[int]]:
    """Find the lines that are labelled as totals, and as averages, in the first columns of text."""
    totals, averages = [], []
    for columns, lines in chunks:
        texts = [cells for cells in columns.values() if not isinstance(cells, np.ndarray)]
        for cells in texts[:_LABEL_COLUMNS]:
            totals += lines[flags(pc.match_substring_regex(cells, _TOTAL))].tolist()
            averages += lines[flags(pc.match_substring_regex(cells, _AVERAGE))].tolist()
    return totals, averages


def _overall(values: np.ndarray) -> list[int]:
    """Find a sum of all rows in the first row or a closing one, and their exact mean in the last, by no label."""
    row = int(abs(values).argmax())
    others = values[:row] if row else values[1:]
    is_outer = row == 0 or row >= len(values) - _CLOSING_ROWS
    is_sum = np.isclose(values[row], others.sum(), _ROUNDING, 0) and abs(values[row]) > 2 * abs(others).max()
    if is_outer and is_sum:
        return [row]
    last, others = values[-1], values[:-1]
    is_mean = abs(last - others.mean()) < 1e-6 * others.std() < np.inf and last not in others
    return [len(others)] if is_mean else []


def _subtotals(values: np.ndarray, labelled: np.ndarray) -> list[int]:
    """Find the labelled rows that hold the sum of several rows since the last one, if too many do for chance."""
    rows, others = np.flatnonzero(labelled), np.where(labelled, 0, values)
    sums = np.diff(np.cumsum(others)[rows], prepend=0)
    terms = np.diff(np.cumsum(others != 0)[rows], prepend=0)
    found = rows[np.isclose(values[rows], sums, _ROUNDING, 0) & (terms > 1)]
    return found.tolist() if 3 * len(found) >= len(rows) else []


def _unlabelled_subtotals(values: np.ndarray) -> list[int]:
    """Find rows that each hold the sum of the sizes of all since the last: several, or two to the end."""
    found: list[int] = []
    terms = start = 0
    while len(found) < _SURE_SUBTOTALS:
        sizes = abs(values[start:])
        is_sum = np.isclose(sizes, np.cumsum(sizes) - sizes, _ROUNDING, 0)
        is_peak = sizes > np.append(sizes[1:], 0)  # which no row of a growing series is
        counts = np.cumsum(sizes > 0) - 1
        rows = np.flatnonzero(is_sum & is_peak & (counts > 1))
        if not len(rows):
            break
        found.append(start + int(rows[0]))
        terms += counts[rows[0]]
        start = found[-1] + 1
    are_enough = len(found) == _SURE_SUBTOTALS or (len(found) > 1 and start > len(values) - _CLOSING_ROWS)
    return found if are_enough and terms >= _FEWEST_ROWS else []
