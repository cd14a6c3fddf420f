"""What the trainer needs from anything that it trains."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn

from methods.core.randomness import Randomness


@dataclass(frozen=True)
class Slot:
    """A parameter, and how the optimiser should treat it."""

    name: str
    parameter: nn.Parameter
    structural: bool
    """Parameters of structure and noise get their own, larger, learning rate and no weight decay."""
    used: np.ndarray | Tensor | None = None
    """Which networks used it in the last pass; None for all."""


@dataclass
class Moments:
    """What an optimiser keeps for one parameter. `steps`, an array or a tensor, counts each network's updates."""

    steps: Any
    first: Tensor
    second: Tensor
    average: Tensor


@dataclass(frozen=True)
class Structure:
    """The size of one trained network. NaN stands for what a method does not report."""

    depth: float
    active_units: float
    parameters: int
    profile: tuple[float, ...] = ()
    """How much each layer is used, such as E[pi_k], where the method infers that."""
    facts: Mapping[str, float] = field(default_factory=dict)
    """Whatever else it reports, by the names of `analysis.metrics`."""
    refusal: str = ""
    """Why there is no model, if a library would not fit one."""


class Model(nn.Module, ABC):
    """One or more networks with a loss. With more than one, every parameter's first axis is `networks`."""

    networks: int
    samples: ClassVar[bool] = True
    """Whether prediction is random. If not, one pass serves."""
    prediction_options: ClassVar[tuple[str, ...]] = ()
    """The further keywords that its `predict` takes."""

    @property
    def owner(self) -> Any:
        """The module whose class may define hooks."""
        return self

    @abstractmethod
    def loss(self, x: Tensor, y: Tensor, random: Randomness) -> Tensor:
        """Each network's objective per example, `(networks,)`, on its own batch `x` of `(networks, rows, ...)`."""

    @abstractmethod
    def predict(self, x: Tensor, draws: int, random: Randomness) -> dict[str, Tensor]:
        """Each network's mixture of T components.

        Holds `weights` (networks, T), and `mean` and `std` (networks, T, rows) or `probs` (networks, T, rows,
        classes). The noise drawn does not depend on the rows, so neither does a row's result on its batch mates.
        """

    @abstractmethod
    def slots(self) -> list[Slot]: ...

    @abstractmethod
    def structures(self) -> list[Structure]: ...

    def constrain_gradients(self) -> None:
        """Change the gradients in place, between the backward pass and the update."""

    def make_room(self, names: Iterable[str]) -> None:
        """Create any of these parameters that training would have created on first use."""
