"""The second walk over a table: cells become raw values."""

from __future__ import annotations

from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa

from benchmark.data.schema import Column
from benchmark.errors import InputError
from benchmark.reading.dates import parse_date
from benchmark.reading.numerals import parse_numeral, plain_numbers
from benchmark.reading.survey import distinct_texts
from benchmark.reading.table import Chunk, Table
from benchmark.reading.text import MISSING, key, label_order, quote, tidy


def values(table: Table, chunk: Chunk, position: int, column: Column) -> np.ndarray:
    """float64 values of a column of numbers or dates whose spelling has been settled."""
    cells = chunk.columns[position]
    result = plain_numbers(cells, column.decimal or ".")
    if result is None:
        texts, codes = distinct_texts(cells)
        result = np.array([_value(tidy(text), column) for text in texts], dtype=np.float64)[codes]
    if (infinite := np.isinf(result)).any():
        row = int(infinite.argmax())
        raise InputError(
            f"{table.at(chunk.lines[row], position)}: {quote(str(cells[row].as_py()).strip())} is infinite; "
            "replace it with a number, or empty the cell."
        )
    return result


def _value(text: str, column: Column) -> float | None:
    """None for a missing value, the only other kind of cell that a settled column has."""
    if column.kind == "date":
        date = parse_date(text)
        return None if date is None else date.day_first if column.day_first else date.month_first
    numeral = parse_numeral(text)
    return None if numeral is None else numeral.comma if column.decimal == "," else numeral.point


class Vocabulary:
    """Collects the labels of a column. Codes follow the order of appearance until `finish` sorts them.

    With `exact`, every spelling is a label of its own, and only an empty cell is missing.
    """

    def __init__(self, exact: bool = False) -> None:
        self._exact = exact
        self._codes: dict[str, int] = {}
        self._spellings: dict[str, Counter[str]] = defaultdict(Counter)
        self.missing: Counter[str] = Counter()
        """The texts that it has taken for a missing value."""

    def __len__(self) -> int:
        return len(self._codes)

    def add(self, cells: pa.Array) -> np.ndarray:
        texts, rows = distinct_texts(cells)
        codes = np.full(len(texts), np.nan)
        identify, missing = (tidy, {""}) if self._exact and pa.types.is_string(cells.type) else (key, MISSING)
        for place, (text, count) in enumerate(zip(texts, np.bincount(rows).tolist(), strict=True)):
            if (label := identify(text)) not in missing:
                codes[place] = self._codes.setdefault(label, len(self._codes))
                self._spellings[label][tidy(text)] += count
            elif label and pa.types.is_string(cells.type):
                self.missing[tidy(text)] += count
        return codes[rows]

    def finish(self, codes: np.ndarray) -> tuple[tuple[str, ...], list[list[str]]]:
        """Renumber `codes` in place. Returns each label's commonest spelling, and those with several."""
        labels = sorted(
            self._codes, key=lambda label: (label_order(key(label) if self._exact else label), label)
        )
        rank = np.argsort([self._codes[label] for label in labels])
        present = ~np.isnan(codes)
        codes[present] = rank[codes[present].astype(np.int64)]
        counts = (self._spellings[label] for label in labels)
        spellings = [sorted(each, key=lambda text: (-each[text], text)) for each in counts]
        return tuple(each[0] for each in spellings), [each for each in spellings if len(each) > 1]
