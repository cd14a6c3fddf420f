"""What a method is told about its data and its size."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

TaskType = Literal["regression", "classification"]
Config = Mapping[str, Any]
"""One point of a search space."""


@dataclass(frozen=True)
class Design:
    """The constants of the parts that all networks share. The defaults are the protocol's values."""

    noise_floor: float = 1e-4
    """The least noise scale, in standardised units."""
    noise_reach: float = 5.0
    """How far an input may move the logarithm of the noise scale, either way."""
    components: int = 5
    """The Gaussians in a row's mixture, where the noise depends on the input."""
    mean_share: float = 0.35
    """A mixture's loss gives this share to one Gaussian at its mean, or it would neglect the mean of noisy rows."""
    frequencies: tuple[float, ...] = (0.125, 0.25, 0.5, 1.0)
    """Of the embedding's waves, as shares of the searched frequency. Each gives a sine and a cosine."""
    amplitude: float = 0.15
    most_waves: int = 256
    """Over all columns. A wide table gets only the lowest frequencies, or none."""
    skips_blend: bool = False
    """Whether `bal` blends a block with its input, as its authors and older saved models do, and does not add to it."""
    reduces_images: bool = True
    """Whether the CNN brings images to a low resolution. That of older saved models only halves their sides, once."""


@dataclass(frozen=True)
class Problem:
    task: TaskType
    input_shape: tuple[int, ...]
    """`(features,)` for a table, `(channels, height, width)` for images."""
    classes: int
    """0 for regression."""
    rows: int
    """The number of rows trained on: the N in `NLL + KL / N`."""
    width: int
    """Units, or channels, in a hidden layer."""
    max_depth: int
    """The most hidden layers that a network may have, or start with if it can grow."""
    design: Design = Design()
    truncation: int | None = None
    """The most layers that `bpd` may grow to, if that is not `max_depth`."""
    numbers: tuple[int, ...] = ()
    """The features that are still to be embedded."""
    budget: int | None = None
    """The steps of a whole training, over which a schedule should run. Training may be stopped sooner."""

    @property
    def outputs(self) -> int:
        """What a network emits per row: a logit for each class; a mean and a raw noise scale; or those two and a
        logit for each component of a mixture."""
        if self.task == "classification":
            return self.classes
        return 2 if self.design.components == 1 else 3 * self.design.components
