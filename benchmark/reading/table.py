"""A table of cells from any source, which can be walked more than once, a chunk of rows at a time."""

import difflib
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from benchmark.errors import InputError
from benchmark.reading.columns import Cells, text_at
from benchmark.reading.text import key, listing, quote


class Chunk(NamedTuple):
    """Columns by their position, and each row's line in the source."""

    columns: dict[int, Cells]
    lines: np.ndarray

    def row(self, row: int) -> list[str]:
        return [text_at(cells, row) for cells in self.columns.values()]

    def without(self, rows: list[int]) -> "Chunk":
        if not rows:
            return self
        kept = np.delete(np.arange(len(self.lines)), rows)
        return Chunk({p: cells.take(kept) for p, cells in self.columns.items()}, self.lines[kept])


@dataclass(frozen=True)
class Table:
    """`source` and `line_word` locate cells in messages. Without a header, `names` are "1", "2" and so on."""

    source: str
    names: tuple[str, ...]
    chunks: Callable[[Collection[int]], Iterator[Chunk]] = lambda positions: iter(())
    """Walks the rows. It gives at least the columns at these positions, and the others may hold anything."""
    check_size: Callable[[], None] = lambda: None
    """Refuses a table that is too large to train on, without reading its cells."""
    remarks: list[str] = field(default_factory=list)
    """Complete once the rows have been walked."""
    named: bool = True
    first_line: int = 0
    """Where the rows of data start, if it was laid out for people, as text and sheets are."""
    late: bool = False
    """Whether empty rows before its first one were passed over."""
    line_word: str = "row"
    separator: str = ""
    types: Mapping[int, str] = field(default_factory=dict)
    """The columns that the source itself declares: "exact" for categories, or "duration"."""
    stored: Mapping[int, str] = field(default_factory=dict)
    """The columns whose cells are each a "number" or a "date" already, so that they have no spelling."""
    in_memory: bool = False

    @cached_property
    def header(self) -> tuple[str, ...]:
        """`names`, with a name made from its position for a column that has none."""
        return tuple(name or f"(column {position + 1})" for position, name in enumerate(self.names))

    def at(self, line: int, position: int) -> str:
        return f"{self.source}, {self.line_word} {line}, column {quote(self.header[position])}"

    def remark(self, finding: str) -> None:
        """Note a finding once, however often the table is walked."""
        if finding not in self.remarks:
            self.remarks.append(finding)

    def matches(self, name: str) -> list[int]:
        """The columns with exactly this name, or else those that spell it another way."""
        positions = self._positions.get(key(name), [])
        return [position for position in positions if self.names[position] == name] or positions

    def find(self, name: str, purpose: str) -> int:
        found = self.matches(name)
        if len(found) > 1:
            numbers = " and ".join(str(position + 1) for position in found[:2])
            raise InputError(f"{self.source}: columns {numbers} are both named {quote(name)}; rename one.")
        if found:
            return found[0]
        if not self.named:
            remedy = f"it shows no header, so use a number from 1 to {len(self.names)}, or --header LINE"
        elif close := difflib.get_close_matches(name, self.names, 1):
            remedy = f"the nearest name is {quote(close[0])}"
        else:
            remedy = f"its columns are {listing(self.names)}"
        raise InputError(f"{self.source} has no column {quote(name)} {purpose}; {remedy}.")

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.header):
            positions.setdefault(key(name), []).append(position)
        return positions
