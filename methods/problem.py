"""What a method is told about its data and its size."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

Config = Mapping[str, Any]
"""One point of a search space."""


@dataclass(frozen=True)
class Design:
    """What a protocol decides about the parts that all networks share. The defaults are protocol 2's."""

    noise_floor: float = 1e-4
    """The least noise scale, in standardised units."""
    noise_reach: float = 3.0
    """How far an input may move the logarithm of the noise scale, either way."""


@dataclass(frozen=True)
class Problem:
    task: Literal["regression", "classification"]
    input_shape: tuple[int, ...]
    """`(features,)` for a table, `(channels, height, width)` for images."""
    classes: int
    """0 for regression."""
    rows: int
    """The number of rows trained on: the N in `NLL + KL / N`."""
    width: int
    """Units, or channels, in a hidden layer."""
    max_depth: int
    """The most hidden layers that a network may have, and `bpd`'s truncation level."""
    design: Design = Design()

    @property
    def outputs(self) -> int:
        """What a network emits per row: a mean and a raw noise scale, or one logit per class."""
        return 2 if self.task == "regression" else self.classes
