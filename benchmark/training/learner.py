"""The `Learner` seam, which is all that a search sees of a method, and two ways of making one learner from others."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from analysis.distributions.predictive import Prediction, pool
from benchmark.data.encoder import Pixels
from benchmark.presets import Sizes
from benchmark.protocol import Protocol
from benchmark.training.recipes import Recipe
from methods.core.model import Structure
from methods.core.problem import Config, Problem

if TYPE_CHECKING:
    from methods.kernel.likelihoods import Noise
    from methods.kernel.network import Frozen

State = dict[str, np.ndarray]
"""All that one trial needs to continue, whatever cohort it then joins."""


@dataclass(frozen=True, eq=False)
class Rows:
    """Encoded inputs and targets. Inputs of type uint8 are pixels, which the trainer scales.

    The inputs of a table with many categories may be `SparseRows`, which `np.asarray` makes into an array.
    """

    inputs: np.ndarray
    targets: np.ndarray
    weights: np.ndarray | None = None
    """Only a method that fits itself reads these. Networks meet a row as often as it comes."""

    def __getitem__(self, rows: slice) -> "Rows":
        weights = None if self.weights is None else self.weights[rows]
        return Rows(self.inputs[rows], self.targets[rows], weights)


@dataclass(frozen=True, eq=False)
class Network:
    """What one trial trains. A network that only predicts has no rows."""

    config: Config
    seed: int
    rows: Rows | None = None


@dataclass(frozen=True)
class Conditions:
    """These hold for everything that one command trains."""

    protocol: Protocol
    seed: int = 0
    device: str = "cpu"
    bf16: bool = False
    """Whether networks on images train in bfloat16. They predict in single precision."""


@dataclass(frozen=True)
class Context:
    """A learner is given what its trials have in common."""

    recipe: Recipe
    problem: Problem
    sizes: Sizes
    conditions: Conditions
    pixels: Pixels = field(default_factory=Pixels)

    @property
    def protocol(self) -> Protocol:
        return self.conditions.protocol

    @property
    def device(self) -> str:
        return self.conditions.device


class FrozenNetwork(NamedTuple):
    """All that the kernel needs to predict as a finished network does."""

    network: "Frozen"
    weights: np.ndarray
    """Of its draws."""
    noise: "Noise"


class Learner(ABC):
    """Trains several trials in step. Every sequence has one entry per trial."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def advance(self, budget: int) -> None:
        """Train until the total number of steps is `budget`."""

    @abstractmethod
    def predict(self, inputs: Sequence[np.ndarray], draws: int, **options: Any) -> list[Prediction]:
        """`options` are those that the model's own `predict` takes."""

    @abstractmethod
    def structures(self) -> list[Structure]: ...

    @abstractmethod
    def states(self, *, final: bool = False) -> list[State]:
        """With `final`, only what prediction needs."""

    @abstractmethod
    def restore(self, states: Sequence[State]) -> None: ...

    def calibrated(self, rows: Rows) -> list[State]:
        """Give the final states after the method's own `calibrate` on these rows. The learner stays as it is."""
        raise NotImplementedError

    def frozen(self, draws: int) -> list[FrozenNetwork]:
        """Give its networks, if the kernel alone can make their predictions."""
        return []


class SideBySide(Learner):
    """Learners that cannot share a program, such as CNNs and users' modules. Each has one trial."""

    def __init__(self, learners: Sequence[Learner]) -> None:
        self._learners = learners

    def __len__(self) -> int:
        return len(self._learners)

    def advance(self, budget: int) -> None:
        for learner in self._learners:
            learner.advance(budget)

    def predict(self, inputs: Sequence[np.ndarray], draws: int, **options: Any) -> list[Prediction]:
        pairs = zip(self._learners, inputs, strict=True)
        return [learner.predict([x], draws, **options)[0] for learner, x in pairs]

    def structures(self) -> list[Structure]:
        return [learner.structures()[0] for learner in self._learners]

    def states(self, *, final: bool = False) -> list[State]:
        return [learner.states(final=final)[0] for learner in self._learners]

    def restore(self, states: Sequence[State]) -> None:
        for learner, state in zip(self._learners, states, strict=True):
            learner.restore([state])

    def calibrated(self, rows: Rows) -> list[State]:
        return [learner.calibrated(rows)[0] for learner in self._learners]

    def frozen(self, draws: int) -> list[FrozenNetwork]:
        return [each for learner in self._learners for each in learner.frozen(draws)]


class Pooled(Learner):
    """Presents each run of `members` networks of a learner as one trial, which predicts their equal mixture."""

    def __init__(self, learner: Learner, members: int) -> None:
        self._learner = learner
        self._members = members
        self._trials = [slice(start, start + members) for start in range(0, len(learner), members)]

    def __len__(self) -> int:
        return len(self._trials)

    def advance(self, budget: int) -> None:
        self._learner.advance(budget)

    def predict(self, inputs: Sequence[np.ndarray], draws: int, **options: Any) -> list[Prediction]:
        each = self._learner.predict([x for x in inputs for _ in range(self._members)], draws, **options)
        return [pool(each[trial]) for trial in self._trials]

    def structures(self) -> list[Structure]:
        each, structures = self._learner.structures(), []
        for trial in self._trials:
            depth = float(np.mean([member.depth for member in each[trial]]))
            units = sum(member.active_units for member in each[trial])
            parameters = sum(member.parameters for member in each[trial])
            structures.append(Structure(depth, units, parameters, refusal=each[trial][0].refusal))
        return structures

    def states(self, *, final: bool = False) -> list[State]:
        return self._joined(self._learner.states(final=final))

    def calibrated(self, rows: Rows) -> list[State]:
        return self._joined(self._learner.calibrated(rows))

    def frozen(self, draws: int) -> list[FrozenNetwork]:
        return self._learner.frozen(draws)

    def _joined(self, of_networks: Sequence[State]) -> list[State]:
        states: list[State] = [{} for _ in self._trials]
        for network, state in enumerate(of_networks):
            trial, member = divmod(network, self._members)
            states[trial] |= {f"{member}/{key}": value for key, value in state.items()}
        return states

    def restore(self, states: Sequence[State]) -> None:
        prefixes = [f"{member}/" for member in range(self._members)]
        self._learner.restore([section(state, prefix) for state in states for prefix in prefixes])


def section(state: State, prefix: str) -> State:
    """The entries under a prefix, without it."""
    return {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}
