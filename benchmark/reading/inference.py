"""The first walk over a table, which finds each column's kind and spelling from the evidence of its cells.

What stays open is an error, never a guess.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmark.data.dataset import Column, ColumnKind, DecimalMark
from benchmark.errors import InputError
from benchmark.reading.cells import CURRENCIES, TWO_WAY, parse_date, parse_numeral, plain_numbers
from benchmark.reading.options import ReadOptions
from benchmark.reading.table import Table
from benchmark.reading.text import NO_VALUE, key, quote, tidy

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
        marks = ",." if "," in self.examples else ".,"
        for mark in "" if _has_padding(cells) else marks:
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
            names = [f"unit {numeral.unit}"]
            if re.match(_PADDED, example.text):
                names.append("padded")
                self.padded += count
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


def _has_padding(cells: pa.Array) -> bool:
    if not pa.types.is_string(cells.type):
        return False
    may_have = pc.any(pc.starts_with(pc.ascii_ltrim(cells, " "), "0")).as_py()  # far quicker than the pattern
    return may_have and pc.any(pc.match_substring_regex(cells, _PADDED)).as_py()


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


def infer_kind(evidence: Evidence, may_be_codes: bool = True) -> ColumnKind:
    """The kind of most cells. A stray cell among numbers or dates is reported by `Spelling.settle`."""
    unit = _usual_unit(evidence)
    numbers = evidence.units[""] + (evidence.units[unit] if unit else 0)
    if evidence.units[""] == 0 and len(evidence.units) > 1 and evidence.distinct <= 50:
        return "category"  # labels like 1st and 2nd, or 3 days and 2 weeks
    example = evidence.examples.get("padded")
    padded = example and (50 * evidence.padded >= evidence.present or len(example.text) > 4)
    if may_be_codes and padded and not {".", ",", ".?", ",?"} & evidence.examples.keys():
        return "category"  # postcodes, and other codes
    if 2 * numbers >= evidence.present:
        return "number"
    return "date" if 2 * evidence.dates > evidence.present else "category"


def _usual_unit(evidence: Evidence) -> str:
    """A unit that most numbers carry. A currency sign may be written on only a few."""
    units = [unit for unit, _ in evidence.units.most_common(2)]
    if len(units) == 2 and units[0] == "" and units[1] in CURRENCIES:
        return units[1]
    return units[0] if units else ""


@dataclass(frozen=True)
class Spelling:
    """Settles how a table writes numbers and dates.

    An option decides first, then the column's own cells, then the other columns if they agree. At prediction
    `trained` is true. Then no other row may decide how a cell is read: one that could be read two ways has the
    one reading that the model and the file's separator lead us to expect, or it is an error.
    """

    table: Table
    evidence: dict[int, Evidence]
    options: ReadOptions
    trained: bool = False
    separator: str = ""
    """Of the training file, if it is known."""

    def settle(self, position: int, column: Column) -> Column:
        """`column` with the spelling that it has in this table, whose cells must all be of its kind."""
        if column.kind == "category":
            return column
        examples = self.evidence[position].examples
        units = {name for name in examples if name.startswith("unit ")}
        if column.kind == "date":
            self._refuse(position, {"text", *units}, "is not a date")
            order = self._choose(position, "dmy", "mdy", self.options.date_order, "--date-order")
            if self.trained and not self.options.date_order:
                order = self._trained_order(position, column, order)
            elif order is None and "date?" in examples:
                order = self._date_order(position)
            return replace(column, day_first=None if order is None else order == "dmy")
        unit = column.unit if self.trained else _usual_unit(self.evidence[position])
        self._refuse(position, {"text", "date"}, "is not a number")
        # A spreadsheet stores 80% as 0.8, so there a bare number could mean either.
        may_be_bare = (self.trained and unit != "%") or unit in CURRENCIES
        allowed = {f"unit {unit}", *(["unit "] if may_be_bare else [])}
        cause = f"does not have the column's unit {quote(unit)}" if unit else "is not a plain number"
        self._refuse(position, units - allowed, cause)
        decimal = self._choose(position, ".", ",", self.options.decimal, "--decimal")
        if decimal is None and (".?" in examples or ",?" in examples):
            decimal = self._decimal(position, column)
        separator = self.table.separator
        as_in_training = decimal == column.decimal and self.separator in ("", separator)
        if self.trained and not self.options.decimal and not as_in_training:
            comma = column.decimal == ","
            commas = {",?": separator == ";" or comma, ".?": separator == ";" and comma}
            if column.decimal and self.separator == separator != "":
                commas = dict.fromkeys(commas, comma)
            for name in commas.keys() & examples.keys():
                if commas[name] != (decimal == ","):
                    raise self._two_way_number(position, examples[name])
        return replace(column, decimal=cast(DecimalMark | None, decimal), unit=unit)

    def _error(self, position: int, example: Example, cause: str, remedy: str) -> InputError:
        where = self.table.at(example.line, position)
        return InputError(f"{where}: {quote(example.text)} {cause}; {remedy}.")

    def _refuse(self, position: int, names: set[str], cause: str) -> None:
        examples = self.evidence[position].examples
        stray = min((examples[name] for name in names if name in examples), default=None)
        if stray is None:
            return
        remedy = "correct or empty the cell"
        if self._is_second_header(stray):
            remedy = "the row looks like units or a second header, so delete it"
        elif not self.trained and self.table.in_memory:
            remedy += ", or give the column the dtype 'category'"
        elif not self.trained:
            remedy += ", or give --type COLUMN=category or COLUMN=ignore"
        raise self._error(position, stray, cause, remedy)

    def _is_second_header(self, stray: Example) -> bool:
        """Whether it is a word in the first row, and that row has no plain number and no date."""
        seen = [(cell.line, name) for each in self.evidence.values() for name, cell in each.examples.items()]
        is_word = not any(map(str.isdigit, stray.text.rstrip("23)]")))
        has_values = (stray.line, "unit ") in seen or (stray.line, "date") in seen
        return is_word and stray.line == min(seen)[0] and not has_values

    def _choose(self, position: int, one: str, other: str, chosen: str | None, flag: str) -> str | None:
        examples = self.evidence[position].examples
        shown = sorted((examples[way], way) for way in (one, other) if way in examples)
        if len(shown) == 2:
            (first, _), (second, _) = shown
            cause = f"is spelled unlike {quote(first.text)} on {self.table.line_word} {first.line}"
            raise self._error(position, second, cause, "write the whole column one way")
        if shown and chosen not in (None, shown[0][1]):
            raise self._error(position, shown[0][0], f"does not fit {flag} {chosen!r}", "correct either")
        return shown[0][1] if shown else chosen

    @cached_property
    def _shown(self) -> set[str]:
        """The spellings that columns of numbers and dates show beyond doubt."""
        return {name for column in self.evidence.values() if not column.texts for name in column.examples}

    def _date_order(self, position: int) -> str:
        if not self.trained and len(orders := self._shown & {"dmy", "mdy"}) == 1:
            return orders.pop()
        example = self.evidence[position].examples["date?"]
        raise self._error(position, example, "could start with the day or with the month", self._date_remedy)

    def _trained_order(self, position: int, column: Column, shown: str | None) -> str | None:
        examples = self.evidence[position].examples
        if column.day_first is None:  # with points, as in 09.04.2024, only the day is expected first
            settled = "date?" not in examples or (shown == "dmy" and "slashes?" not in examples)
            return shown if settled else self._date_order(position)
        if not column.day_first and "points?" in examples:
            return self._date_order(position)
        order, first = ("dmy", "day") if column.day_first else ("mdy", "month")
        if shown not in (None, order):
            cause = f"does not have the {first} first, as the training dates had"
            raise self._error(position, examples[str(shown)], cause, f"correct it, or {self._date_remedy}")
        return order

    @property
    def _date_remedy(self) -> str:
        if self.table.in_memory:
            return "convert it with pandas.to_datetime"
        return "give --date-order dmy or mdy"

    def _decimal(self, position: int, column: Column) -> str:
        if len(marks := self._shown & {".", ","}) == 1:
            return marks.pop()
        examples = self.evidence[position].examples
        if ",?" not in examples:
            # A point is a decimal point, unless something hints at a country of decimal commas.
            if column.decimal == "." or (column.decimal is None and self.table.separator != ";"):
                return "."
        elif ".?" not in examples and column.decimal == "," and self.table.separator != ",":
            return ","
        raise self._two_way_number(position, examples.get(",?") or examples[".?"])

    def _two_way_number(self, position: int, example: Example) -> InputError:
        remedy = "convert it to numbers" if self.table.in_memory else "give --decimal '.' or --decimal ','"
        return self._error(position, example, "could have a decimal mark or a thousands mark", remedy)
