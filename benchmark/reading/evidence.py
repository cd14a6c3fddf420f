"""What the cells of a column show about its kind and its spelling, gathered in one walk over a table."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmark.data.dataset import Column, ColumnKind
from benchmark.reading.cells import CLOCK, CURRENCIES, PADDED, TWO_WAY, parse_date, parse_numeral
from benchmark.reading.columns import Cells, flags, plain_values, samples, text_at
from benchmark.reading.table import Chunk, Table
from benchmark.reading.text import NO_VALUE, key, tidy

_FEW_LABELS = 50
_ENOUGH_WORDS = 1000
_MONTH_DAYS = 30.44
_CLEAR_ODDS = 1000


class Example(NamedTuple):
    line: int
    text: str


@dataclass
class Evidence:
    """Counts and first examples of one column's cells, missing ones aside.

    `examples` has these keys: "text", "date" and "unit <unit>" for the kind of cell; ".", ",", "dmy", "mdy",
    "h:mm" and "h:mm:ss" for a cell that shows its spelling; ".?", ",?" and "date?" for one that can be read two
    ways, and for such a date also "points?" or "slashes?"; "day?" for Sep-30, whose year may be a day, and "year"
    for any other date; "month?" for 202401; "padded" for a whole number with a leading zero.
    """

    units: Counter[str] = field(default_factory=Counter)
    """The numbers by their unit, with "" for none."""
    dates: int = 0
    compact: int = 0
    """The numbers that are dates too, as 20240131 is."""
    texts: int = 0
    words: int = 0
    """The different texts of each chunk."""
    padded: int = 0
    examples: dict[str, Example] = field(default_factory=dict)
    first_labels: set[str] = field(default_factory=set)
    short_years: set[int] = field(default_factory=set)
    two_way_days: set[tuple[int, int]] = field(default_factory=set)
    """The dates that may end with their year or with their day, in days by each of those readings."""
    lost_text: bool = False
    """Whether some cells were kept as their values alone."""

    def add(self, cells: Cells, lines: np.ndarray) -> Cells:
        """Take in a chunk's cells. Give their values if they are all plain, and otherwise the cells."""
        if self._is_text:
            self.texts += len(cells)
            return cells
        for spelling in (*(",." if "," in self.examples else ".,"), "ISO", "UTC"):
            values = plain_values(cells, spelling)
            if values is not None and self._add_plain(cells, values, lines, spelling):
                self.lost_text |= values is not cells
                return values
        for text, row, count in samples(cells):
            if self._is_text:
                self.texts += count
            elif key(text) not in NO_VALUE:
                self._add_text(Example(int(lines[row]), tidy(text)), count)
        return cells

    @property
    def _is_text(self) -> bool:
        return self.words > _ENOUGH_WORDS and 2 * self.texts > self.present

    def _add_plain(self, cells: Cells, values: np.ndarray, lines: np.ndarray, mark: str) -> bool:
        """Count plain values, unless they may be codes or dates that only look like numbers."""

        def note(name: str, hits: np.ndarray) -> None:
            if name not in self.examples and hits.any():
                self.examples[name] = Example(int(lines[hits.argmax()]), text_at(cells, int(hits.argmax())))

        present = ~np.isnan(values)
        if not (count := int(np.count_nonzero(present))):
            return True
        if values.dtype.kind == "M":
            self.dates += count
            note("date", present)
            return True
        if float(values[present.argmax()]) > 180_000 and parse_date(text_at(cells, int(present.argmax()))):
            return False
        if isinstance(cells, pa.Array) and mark not in self.examples:
            marked = present & flags(pc.match_substring(cells, mark))
            if marked.any():
                two_way = flags(pc.match_substring_regex(cells, TWO_WAY))
                note(mark, marked & ~two_way)
                note(f"{mark}?", two_way)
            elif _has_padding(cells):
                return False
        self.units[""] += count
        note("unit ", present)
        return True

    def _add_text(self, example: Example, count: int) -> None:
        numeral = parse_numeral(example.text)
        date = parse_date(example.text) if not numeral or numeral.unit or len(example.text) > 5 else None
        if date and numeral and not numeral.unit and example.text[:6].isdigit():
            self.units[""] += count
            self.compact += count
            names = ["month?"] if re.fullmatch(r"\d{6}(\.0+)?", example.text) else []
        elif date and (not numeral or numeral.unit):
            self.dates += count
            self.short_years |= {date.short_year} - {None}  # type: ignore[arg-type]
            if date.day_last is not None:
                self.two_way_days.add((int(date.day_first or date.month_first or 0), int(date.day_last)))
            names = date.findings(example.text)
        elif numeral:
            self.units[numeral.unit] += count
            names = numeral.findings(example.text)
            self.padded += count if "padded" in names else 0
        else:
            self.texts += count
            self.words += 1
            names = ["text"]
        if len(self.first_labels) <= _FEW_LABELS:
            self.first_labels.add(key(example.text))
        for name in names:
            self.examples.setdefault(name, example)

    @property
    def present(self) -> int:
        return self.units.total() + self.dates + self.texts

    @property
    def unit(self) -> str:
        """The unit that most numbers carry. A currency sign may be written on only a few."""
        units = [unit for unit, _ in self.units.most_common(2)]
        if len(units) == 2 and units[0] == "" and units[1] in CURRENCIES:
            return units[1]
        return units[0] if units else ""

    @property
    def pivot(self) -> int:
        """The two-digit year from which on dates are in the 1900s. It keeps 58, 99 and 01 in that order."""
        years = sorted(self.short_years) or [Column.pivot]
        gap, first = max(((year - years[place - 1] - 1) % 100, year) for place, year in enumerate(years))
        is_early = first < Column.pivot and (first >= 40 or years[-1] >= Column.pivot)
        return max(0, first - gap // 3) if is_early else Column.pivot

    def may_end_with_days(self) -> bool:
        """Say whether the short years could be days. Dates lie closer together when they are read rightly."""
        if "year" in self.examples or len(self.short_years) < 2:
            return False
        as_years, as_days = np.ptp(list(self.two_way_days), axis=0)
        if self.examples["day?"].text[0].isdigit():  # a year seldom comes first, so that takes evidence
            return 2 * as_days < as_years
        # Each of the dates is likelier among a few months than among many days.
        months, days = as_years / _MONTH_DAYS + 1, as_days + 1
        return len(self.two_way_days) * math.log(days / months) < math.log(_CLEAR_ODDS)

    def kind(self, may_be_codes: bool) -> ColumnKind:
        """Give the kind of most cells. A stray cell among numbers or dates is reported by `Spelling.settle`."""
        numbers = self.units[""] + (self.units[self.unit] if self.unit else 0)
        is_mixed = len(self.units) > 1 or (self.unit == CLOCK and self.texts)
        if not self.units[""] and is_mixed and len(self.first_labels) <= _FEW_LABELS:
            return "category"  # labels like 1st and 2nd, 3 days and 2 weeks, or 1:10 and 1:100
        example = self.examples.get("padded")
        padded = example and (50 * self.padded >= self.present or len(example.text) > 4)
        if may_be_codes and padded and not {".", ",", ".?", ",?"} & self.examples.keys():
            return "category"  # postcodes, and other codes
        if 2 * numbers >= self.present:
            return "number"
        example = None if {"dmy", "mdy"} & self.examples.keys() else self.examples.get("date")
        if example and re.fullmatch(r"(\d\.\d\d?|\d\d\.\d)\.\d\d", example.text):
            return "category"  # versions such as 1.2.10
        return "date" if 2 * self.dates > self.present else "category"

    def needs_text(self, column: Column) -> bool:
        """Whether the values that `add` gave are not what the cells mean in this column."""
        thousands = ".?" if column.decimal == "," else ",?"
        return self.lost_text and (column.kind == "category" or thousands in self.examples)


def _has_padding(cells: pa.Array) -> bool:
    cells = pc.ascii_trim_whitespace(cells)
    return pc.any(pc.match_substring_regex(cells.filter(pc.starts_with(cells, "0")), PADDED)).as_py()


def survey(table: Table, positions: Collection[int], evidence: dict[int, Evidence]) -> Iterator[Chunk]:
    """Yield the columns at `positions`, while adding to the `evidence` on some of them."""
    for columns, lines in table.chunks(positions):
        cells = {p: evidence[p].add(columns[p], lines) if p in evidence else columns[p] for p in positions}
        yield Chunk(cells, lines)
