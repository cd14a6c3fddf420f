"""What each input column held in training: how far a model can be trusted, and what may stand in for a gap."""

from dataclasses import dataclass

import numpy as np

from benchmark.data.dataset import UNSEEN, Schema
from benchmark.data.encoder import is_wild
from benchmark.protocol import Encoding

STAND_INS = 10
# The ends reach as far as a 95% interval.
_LEVELS = np.array([0.02, *np.linspace(0.12, 0.88, STAND_INS - 2), 0.98])
MARGIN = 0.25
"""Of a column's span, by which a value may pass the training values before its row is marked."""
_FEWEST_GAPS = 10  # from which a network learns what a gap means


@dataclass(frozen=True)
class Known:
    low: float | None
    high: float | None
    """Of a number or a date, with the margin."""
    stand_ins: tuple[float, ...]
    """Quantiles, in a random order. Each network of a pool gets one in place of an unknown value."""
    learnt_gaps: bool
    learnt_others: bool
    """Whether the networks know what to make of a gap, and of a rare category."""
    absent: tuple[int, ...] = ()
    """The codes of categories that only held-out rows had."""

    def unknown(self, raw: np.ndarray) -> np.ndarray:
        gaps = np.isnan(raw) & (not self.learnt_gaps)
        others = np.isin(raw, (UNSEEN, *self.absent)) & (not self.learnt_others)
        return (gaps | others) & bool(self.stand_ins)

    def outside(self, raw: np.ndarray) -> np.ndarray:
        if self.low is None or self.high is None:
            return np.zeros(len(raw), bool)
        return (raw < self.low) | (raw > self.high)


def known_of(schema: Schema, inputs: np.ndarray, encoding: Encoding) -> tuple[Known, ...]:
    known = []
    for position, (column, raw) in enumerate(zip(schema.columns, inputs.T, strict=True)):
        present, numeric = raw[~np.isnan(raw)], column.kind != "category"
        learnt_gaps = len(raw) - len(present) >= _FEWEST_GAPS
        learnt_others = numeric or len(np.unique(present)) > encoding.max_levels
        if not len(present):
            known.append(Known(None, None, (), learnt_gaps, learnt_others))
            continue
        low = high = None
        if numeric:
            tame = present[~is_wild(present, encoding)]
            margin = MARGIN * float(tame.max()) - MARGIN * float(tame.min())
            low, high = np.nan_to_num([float(tame.min()) - margin, float(tame.max()) + margin]).tolist()
        levels = np.random.default_rng(position).permutation(_LEVELS)
        stand_ins = tuple(np.quantile(present, levels, method="nearest").tolist())
        absent = tuple(np.setdiff1d(np.arange(len(column.categories)), present).tolist())
        known.append(Known(low, high, stand_ins, learnt_gaps, learnt_others, absent))
    return tuple(known)


def with_stand_ins(raw: np.ndarray, known: tuple[Known, ...], network: int) -> np.ndarray:
    filled = raw.copy()
    for column, each in zip(filled.T, known, strict=True):
        column[each.unknown(column)] = each.stand_ins[network] if each.stand_ins else np.nan
    return filled
