"""Settles how a table writes its numbers and dates. What stays open is an error, never a guess."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

from benchmark.data.dataset import Column, DecimalMark
from benchmark.errors import InputError
from benchmark.reading.cells import CLOCK, CURRENCIES, SHORT_CLOCK
from benchmark.reading.evidence import Evidence, Example
from benchmark.reading.options import ReadOptions
from benchmark.reading.table import Table
from benchmark.reading.text import quote

_CORRECT = "correct or empty the cell"
_OR_DTYPE = ", or give the column the dtype 'category'"
_OR_TYPE = ", or give --type COLUMN=category or COLUMN=ignore"


@dataclass(frozen=True)
class Spelling:
    """An option decides first, then the column's own cells, then the other columns if they agree.

    At prediction `trained` is true. Then no other row may decide how a cell is read: one that could be read two
    ways has the one reading that the model and the file's separator lead us to expect, or it is an error.
    """

    table: Table
    evidence: dict[int, Evidence]
    options: ReadOptions
    trained: bool = False
    separator: str = ""
    """Of the training file, if it is known."""

    def settle(self, position: int, column: Column) -> Column:
        """`column` with the spelling that it has in this table, whose cells must all be of its kind."""
        if position not in self.evidence or column.kind == "category":
            return column
        return (self._settle_dates if column.kind == "date" else self._settle_numbers)(position, column)

    def _settle_dates(self, position: int, column: Column) -> Column:
        evidence = self.evidence[position]
        self._refuse(position, {"text", *self._units(position)}, "is not a date")
        is_ordered = self.options.date_order and {"dmy", "mdy", "date?"} & evidence.examples.keys()
        if not (self.trained or is_ordered) and evidence.may_end_with_days():
            self._refuse(position, {"day?"}, "could end with a day or with a year", "write the year in full")
        order = self._choose(position, "dmy", "mdy", self.options.date_order, "--date-order")
        if self.trained and not self.options.date_order:
            order = self._trained_order(position, column, order)
        elif order is None and "date?" in evidence.examples:
            order = self._date_order(position)
        pivot = column.pivot if self.trained else evidence.pivot
        return replace(column, day_first=None if order is None else order == "dmy", pivot=pivot)

    def _settle_numbers(self, position: int, column: Column) -> Column:
        examples = self.evidence[position].examples
        unit = column.unit or ("" if self.trained else self.evidence[position].unit)
        self._refuse(position, {"text", "date"}, "is not a number")
        unit = CLOCK if unit == SHORT_CLOCK else unit
        # A spreadsheet stores 80% as 0.8 and noon as 0.5, so there a bare number could mean either.
        is_scaled = unit == "%" or (unit == CLOCK and self.table.first_line)
        may_be_bare = not is_scaled and (self.trained or unit in CURRENCIES or position in self.table.types)
        allowed = {f"unit {unit}", *(["unit "] if may_be_bare else [])}
        cause = f"does not have the column's unit {quote(unit)}" if unit else "is not a plain number"
        self._refuse(position, self._units(position) - allowed, cause)
        expected = column.unit if self.trained else None  # 59:30 may be minutes, so the form must stay
        clock = self._choose(position, SHORT_CLOCK, CLOCK, expected, "the model's")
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
        return replace(column, decimal=cast(DecimalMark | None, decimal), unit=clock or unit)

    def _units(self, position: int) -> set[str]:
        return {name for name in self.evidence[position].examples if name.startswith("unit ")}

    def _error(self, position: int, example: Example, cause: str, remedy: str) -> InputError:
        where = self.table.at(example.line, position)
        return InputError(f"{where}: {quote(example.text)} {cause}; {remedy}.")

    def _refuse(self, position: int, names: set[str], cause: str, remedy: str = _CORRECT) -> None:
        examples = self.evidence[position].examples
        if stray := min((examples[name] for name in names if name in examples), default=None):
            if self.table.named and stray.line == self.table.first_line > 0 and "text" in examples:
                remedy = f"remove the row if it holds units, or else {remedy}"
            if not self.trained:
                remedy += _OR_DTYPE if self.table.in_memory else _OR_TYPE
            raise self._error(position, stray, cause, remedy)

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
        return "use pandas.to_datetime" if self.table.in_memory else "give --date-order dmy or mdy"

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
