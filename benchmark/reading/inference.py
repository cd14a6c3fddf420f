"""From the evidence on a column to its kind and spelling. What stays open is an error, never a guess."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

from benchmark.data.schema import Column, DecimalMark, Kind
from benchmark.errors import InputError
from benchmark.reading.numerals import CURRENCIES
from benchmark.reading.options import ReadOptions
from benchmark.reading.survey import Evidence, Example
from benchmark.reading.table import Table
from benchmark.reading.text import quote


def infer_kind(evidence: Evidence, may_be_codes: bool = True) -> Kind:
    """The kind of most cells. A stray cell among numbers or dates is reported by `Spelling.settle`."""
    unit = _usual_unit(evidence)
    numbers = evidence.units[""] + (evidence.units[unit] if unit else 0)
    if evidence.units[""] == 0 and len(evidence.units) > 1 and evidence.distinct <= 50:
        return "category"  # labels like 1st and 2nd, or 3 days and 2 weeks
    padded = evidence.padded and (
        50 * evidence.padded >= evidence.present or len(evidence.examples["padded"].text) > 4
    )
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
            commas = {
                ",?": separator == ";" or column.decimal == ",",
                ".?": separator == ";" and column.decimal == ",",
            }
            if column.decimal and self.separator == separator != "":
                commas = dict.fromkeys(commas, column.decimal == ",")
            for name in commas.keys() & examples.keys():
                if commas[name] != (decimal == ","):
                    raise self._two_way_number(position, examples[name])
        return replace(column, decimal=cast(DecimalMark | None, decimal), unit=unit)

    def _error(self, position: int, example: Example, cause: str, remedy: str) -> InputError:
        return InputError(
            f"{self.table.at(example.line, position)}: {quote(example.text)} {cause}; {remedy}."
        )

    def _refuse(self, position: int, names: set[str], cause: str) -> None:
        examples = self.evidence[position].examples
        if strays := [examples[name] for name in names if name in examples]:
            remedy = "correct or empty the cell"
            if not self.trained and self.table.in_memory:
                remedy += ", or give the column the dtype 'category'"
            elif not self.trained:
                remedy += ", or give --type COLUMN=category or COLUMN=ignore"
            first = min(example.line for each in self.evidence.values() for example in each.examples.values())
            values = (
                each.examples.get(kind) for each in self.evidence.values() for kind in ("unit ", "date")
            )
            wordy = not any(map(str.isdigit, min(strays).text.rstrip("23)]")))
            if (
                wordy
                and min(strays).line == first
                and not any(each and each.line == first for each in values)
            ):
                remedy = "the row looks like units or a second header, so delete it"
            raise self._error(position, min(strays), cause, remedy)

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
        return (
            "convert it with pandas.to_datetime" if self.table.in_memory else "give --date-order dmy or mdy"
        )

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
