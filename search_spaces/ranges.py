"""Ranges as plain values, which the protocol can hold without importing ConfigSpace."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LogRange:
    lower: float
    upper: float
    default: float


@dataclass(frozen=True)
class CommonSpace:
    """The ranges of the settings that every method searches."""

    learning_rate: LogRange
    weight_decay: LogRange
    embedding: LogRange
    """The highest frequency of a number's waves, in turns over the range between its quartiles."""
    per_input_noise: int
    """Its default."""
