"""Watches new rows for what a model has not been trained on."""

from collections.abc import Callable

import numpy as np

from analysis.report.formatting import counted
from benchmark.models.pipeline import Pipeline
from benchmark.reading.text import Caution, quote

_OUTSIDE = "lies outside the training range, so do not trust the prediction"
_ALLOWED_FOR = "is empty, as it hardly was in training, so the prediction allows for any of its values"
_TOO_SURE = "is empty, as it never was in training, so the prediction is too sure of itself"
_ABSENT = "has a category that no training row had"


class Doubts:
    def __init__(self, model: Pipeline) -> None:
        self._model, self._rows = model, 0
        self._found: dict[tuple[str, str], list[int]] = {}  # the first row, and how many

    def outside(self, raw: np.ndarray) -> np.ndarray:
        """Give it all the rows in order. Returns which of these lie outside the training range."""
        model, marks = self._model, np.zeros(len(raw), bool)
        for position, column in enumerate(model.schema.columns):
            values = raw[:, position]
            if model.known:
                known = model.known[position]
                marks |= (outside := known.outside(values))
                self._note(column.name, _OUTSIDE, outside)
                self._note(column.name, _ALLOWED_FOR, np.isnan(values) & known.unknown(values))
                self._note(column.name, _ABSENT, np.isin(values, known.absent))
            elif not model.encoder.columns[position].flags_missing:
                self._note(column.name, _TOO_SURE, np.isnan(values))
        self._rows += len(raw)
        return marks

    def _note(self, column: str, what: str, hits: np.ndarray) -> None:
        if hits.any():
            self._found.setdefault((column, what), [self._rows + int(hits.argmax()), 0])[1] += int(hits.sum())

    def cautions(self, place: Callable[[int], str]) -> list[Caution]:
        """`place` says where the row of that position is."""
        return [
            Caution(f"In {counted(count, 'row')}, first in {place(first)}, {quote(column)} {what}.")
            for (column, what), (first, count) in self._found.items()
        ]
