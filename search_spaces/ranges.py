"""Ranges as plain values, which a protocol can hold without importing ConfigSpace."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LogRange:
    lower: float
    upper: float
    default: float


@dataclass(frozen=True)
class CommonSpace:
    """The ranges of AdamW's settings, which every method searches."""

    learning_rate: LogRange
    weight_decay: LogRange
