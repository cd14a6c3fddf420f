"""A table of cells from any source, which can be walked more than once, a chunk of rows at a time."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from benchmark.errors import InputError
from benchmark.reading.text import key, listing, quote


@dataclass(frozen=True)
class Chunk:
    """Columns of strings or of numbers (null is missing), and each row's line in the source."""

    columns: list[pa.Array]
    lines: np.ndarray


@dataclass(frozen=True)
class Table:
    """`source` and `line_word` locate cells in messages. Without a header, `names` are "1", "2" and so on.

    `remarks` is complete once `chunks` has been walked. `rows_hint` is a quick count, which may include empty
    lines, or 0 if unknown. `categorical` holds the positions that the source declares to be categories.
    """

    source: str
    names: tuple[str, ...]
    chunks: Callable[[], Iterator[Chunk]]
    remarks: list[str]
    named: bool = True
    line_word: str = "row"
    rows_hint: int = 0
    separator: str = ""
    categorical: frozenset[int] = frozenset()
    in_memory: bool = False
    late: bool = False
    """Whether empty rows before its first one were passed over."""
    laid_out: bool = False
    """Whether it was laid out for people, as text and sheets are, and so may end with a row of totals."""

    @cached_property
    def header(self) -> tuple[str, ...]:
        """`names`, with a name made from its position for a column that has none."""
        return tuple(name or f"(column {position + 1})" for position, name in enumerate(self.names))

    def at(self, line: int, position: int) -> str:
        return f"{self.source}, {self.line_word} {line}, column {quote(self.header[position])}"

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
