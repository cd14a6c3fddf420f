"""What turns a method's class into learners. There is a kind for each way of writing a method."""

from __future__ import annotations

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from ConfigSpace.hyperparameters import Hyperparameter

from benchmark.protocol import Protocol
from benchmark.training.learner import Learner, Network
from methods.core.problem import Config

if TYPE_CHECKING:
    from benchmark.training.setup import Setup

# A class is of the first kind that accepts it.
KINDS = (
    "benchmark.training.networks:Cohort",
    "benchmark.training.networks:TorchModule",
    "benchmark.training.fitting:SelfFitting",
)


class Kind(ABC):
    needs: ClassVar[tuple[str, ...]]
    """The functions that a class of this kind must have."""
    hooks: ClassVar[tuple[str, ...]] = ("search_ranges", "supported_tasks")
    """What else it may define."""
    reserved_settings: ClassVar[tuple[str, ...]] = ()
    """The names that `shared_settings` may give."""
    samples: ClassVar[bool] = True
    """Whether prediction is random, unless the class says."""
    continues: ClassVar[bool] = True
    """Whether a learner can go on from one budget to the next. If not, a promoted trial starts again."""
    keeps_noise_factor: ClassVar[bool] = False
    """Whether a final model gets its trial's noise factor as it is, and not one that gives the same typical noise."""

    def __init__(self, cls: Any) -> None:
        self.cls = cls

    @staticmethod
    @abstractmethod
    def accepts(cls: type) -> bool: ...

    @abstractmethod
    def learner(self, setup: Setup, networks: Sequence[Network]) -> Learner: ...

    def shared_settings(self, task: str, protocol: Protocol, embeds: bool) -> list[Hyperparameter]:
        """What every method of this kind searches, beside its own settings."""
        return []

    def departures(self) -> list[str]:
        """How the class is not trained as the built-in networks are, for the report."""
        return []

    def cohort_networks(self, setup: Setup) -> int:
        """How many networks to put in one learner: more than one only if they are cheaper together."""
        return 1

    def compiled(self, setup: Setup) -> bool:
        """Whether it trains in our own compiled code, whose cost can be foreseen."""
        return False

    def cost(self, config: Config) -> float:
        """A guess that rises with a trial's cost, by which cohorts are ordered."""
        return 0.0

    @property
    def prediction_options(self) -> tuple[str, ...]:
        """The further keywords that its learners' `predict` takes."""
        return ()


def kind_of(cls: object) -> Kind | None:
    kinds = map(pkgutil.resolve_name, KINDS) if isinstance(cls, type) else ()
    return next((kind(cls) for kind in kinds if kind.accepts(cls)), None)
