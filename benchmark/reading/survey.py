"""The first walk over a table: what each column holds, with an example of every kind of cell."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmark.reading.dates import parse_date
from benchmark.reading.numerals import TWO_WAY, parse_numeral, plain_numbers
from benchmark.reading.table import Table
from benchmark.reading.text import NO_VALUE, key, tidy

_PADDED = r"^\s*0[0-9]+\s*$"


class Example(NamedTuple):
    line: int
    text: str


def distinct_texts(cells: pa.Array) -> tuple[list[str], np.ndarray]:
    """The different texts of a column, and each row's position among them."""
    if pa.types.is_floating(cells.type):
        numbers, codes = np.unique(cells.to_numpy(zero_copy_only=False), return_inverse=True)
        return [str(int(number) if number.is_integer() else number) for number in numbers], codes
    encoded = cells.cast(pa.string()).fill_null("").dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


@dataclass
class Evidence:
    """Counts and first examples of one column's cells, missing ones aside.

    `units` counts the numbers by their unit ("" for none). `examples` has these keys: "text", "date" and
    "unit <unit>" for the kind of cell; ".", ",", "dmy" and "mdy" for a cell that can be read only that way;
    ".?", ",?" and "date?" for one that can be read two ways, and for such a date also "points?" or "slashes?";
    "padded" for a whole number with a leading zero.
    """

    units: Counter[str] = field(default_factory=Counter)
    dates: int = 0
    texts: int = 0
    padded: int = 0
    examples: dict[str, Example] = field(default_factory=dict)
    hashes: list[np.ndarray] = field(default_factory=list)

    @property
    def present(self) -> int:
        return self.units.total() + self.dates + self.texts

    @property
    def distinct(self) -> int:
        """Different labels, leaving out chunks that held bare numbers alone."""
        return len(np.unique(np.concatenate(self.hashes))) if self.hashes else 0

    def add(self, cells: pa.Array, lines: np.ndarray) -> None:
        padded = (
            pa.types.is_string(cells.type) and pc.any(pc.starts_with(pc.ascii_ltrim(cells, " "), "0")).as_py()
        )
        padded = padded and pc.any(pc.match_substring_regex(cells, _PADDED)).as_py()
        for mark in "" if padded else ",." if "," in self.examples else ".,":
            if (values := plain_numbers(cells, mark)) is not None:
                self._add_plain(cells, lines, ~np.isnan(values), mark)
                return
        texts, codes = distinct_texts(cells)
        _, firsts, counts = np.unique(codes, return_index=True, return_counts=True)
        hashes = []
        for text, line, count in zip(texts, lines[firsts].tolist(), counts.tolist(), strict=True):
            if (label := key(text)) not in NO_VALUE:
                hashes.append(hash(label))
                self._add_text(Example(line, tidy(text)), count)
        self.hashes.append(np.array(hashes, dtype=np.int64))

    def _add_plain(self, cells: pa.Array, lines: np.ndarray, present: np.ndarray, mark: str) -> None:
        def note(name: str, hits: np.ndarray) -> None:
            if name not in self.examples and hits.any():
                row = int(hits.argmax())
                self.examples[name] = Example(int(lines[row]), str(cells[row].as_py()).strip())

        if count := int(present.sum()):
            self.units[""] += count
        note("unit ", present)
        if mark in self.examples or not pa.types.is_string(cells.type):
            return
        marked = present & _flags(pc.match_substring(cells, mark))
        if marked.any():
            two_way = _flags(pc.match_substring_regex(cells, TWO_WAY))
            note(mark, marked & ~two_way)
            note(f"{mark}?", two_way)

    def _add_text(self, example: Example, count: int) -> None:
        if numeral := parse_numeral(example.text):
            self.units[numeral.unit] += count
            padded = bool(re.match(_PADDED, example.text))
            names, self.padded = [f"unit {numeral.unit}", *["padded"] * padded], self.padded + count * padded
            if numeral.point is None or numeral.comma is None:
                names.append("," if numeral.point is None else ".")
            elif numeral.point != numeral.comma:
                names.append(".?" if abs(numeral.point) < abs(numeral.comma) else ",?")
        elif date := parse_date(example.text):
            self.dates += count
            names = ["date"]
            if date.day_first is None or date.month_first is None:
                names.append("mdy" if date.day_first is None else "dmy")
            elif date.day_first != date.month_first:
                names += ["date?", "points?" if re.match(r"\d+\.", example.text) else "slashes?"]
        else:
            self.texts += count
            names = ["text"]
        for name in names:
            self.examples.setdefault(name, example)


def _flags(matches: pa.Array) -> np.ndarray:
    return matches.fill_null(False).to_numpy(zero_copy_only=False)


def survey(table: Table, positions: Iterable[int]) -> tuple[dict[int, Evidence], np.ndarray]:
    """The evidence on the columns at `positions`, and the line of every row."""
    evidence = {position: Evidence() for position in positions}
    lines = [np.empty(0, dtype=np.int64)]
    for chunk in table.chunks():
        lines.append(chunk.lines)
        for position, column in evidence.items():
            column.add(chunk.columns[position], chunk.lines)
    return evidence, np.concatenate(lines)
