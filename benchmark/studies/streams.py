"""A stream of tasks, and the learner that trains through one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from analysis.distributions.predictive import Prediction
from benchmark.data.encoder import Pixels
from benchmark.data.transforms import permute, rotate
from benchmark.seeds import derive_seed
from benchmark.training.batches import Feed
from benchmark.training.learner import Learner, Network, Rows, State
from benchmark.training.optimiser import CohortSGD
from benchmark.training.setup import Setup, make_model
from benchmark.training.trainer import Trainer
from methods.core.model import Structure
from methods.core.problem import Config
from methods.core.randomness import Streams
from methods.studies.continual.base import Continual

TASKS = 5
STREAMS = ("permuted", "rotated")
_DEGREES_A_TASK = 10
_SAMPLE_ROWS = 1000  # shown to a method when a task ends


@dataclass(frozen=True)
class Stream:
    name: str = STREAMS[0]
    seed: int = 0

    def task(self, number: int, digits: Rows) -> Rows:
        """The digits as that task shows them, flat. Task 0 leaves them as they are."""
        images = digits.inputs
        if number and self.name == "rotated":
            images = rotate(images, _DEGREES_A_TASK * number)
        elif number:
            images = permute(images, np.random.default_rng([self.seed, number]))
        return Rows(images.reshape(len(images), -1), digits.targets)

    def all_tasks(self, digits: Rows) -> Rows:
        tasks = [self.task(number, digits) for number in range(TASKS)]
        return Rows(np.concatenate([task.inputs for task in tasks]), np.tile(digits.targets, TASKS))


@dataclass(frozen=True)
class StreamSetup(Setup):
    """A network's rows are the unchanged digits, and a budget is the steps of each task."""

    stream: Stream = Stream()

    @property
    def continues(self) -> bool:
        return False

    def learner(self, trials: Sequence[Network]) -> "StreamLearner":
        return StreamLearner(self, trials)


def task_rate(config: Config, number: int, steps: int) -> float:
    """From `learning_rate` down by one factor a task, until the last task's rate times its steps is `last_travel`."""
    first = config["learning_rate"]
    return first * min(1.0, config["last_travel"] / (steps * first)) ** (number / (TASKS - 1))


class StreamLearner(Learner):
    """Gives each task a new trainer and a new optimiser, which see that task's images alone."""

    def __init__(self, setup: StreamSetup, networks: Sequence[Network]) -> None:
        model = make_model(setup, networks)
        assert isinstance(model, Continual)
        self.model, self._setup, self._networks = model, setup, networks
        self._device = torch.device(setup.device)
        self.tasks_done = 0

    def __len__(self) -> int:
        return len(self._networks)

    def advance(self, budget: int) -> None:
        while self.tasks_done < TASKS:
            self.learn_next_task(budget)

    def learn_next_task(self, steps: int) -> None:
        number, digits = self.tasks_done, self._networks[0].rows
        assert digits is not None
        rows = self._setup.stream.task(number, digits)
        networks = [replace(each, seed=derive_seed(each.seed, number), rows=rows) for each in self._networks]
        rates = [task_rate(each.config, number, steps) for each in networks]
        self.model.begin_task(rates)
        self._trainer(networks, rates).advance(steps)
        sample = min(_SAMPLE_ROWS, len(rows.targets))
        ((x, y),) = Feed(networks, self._device, Pixels()).batches(range(1), sample)
        self.model.end_task(x, y, Streams([each.seed for each in networks], self._device))
        self.tasks_done += 1

    def predict(self, inputs: Sequence[np.ndarray], draws: int, **options: Any) -> list[Prediction]:
        return self._trainer(self._networks).predict(inputs, draws, **options)

    def structures(self) -> list[Structure]:
        return self._trainer(self._networks).structures()

    def states(self, *, final: bool = False) -> list[State]:
        raise TypeError("A stream is trained whole, and has no state to continue from.")

    def restore(self, states: Sequence[State]) -> None:
        raise TypeError("A stream is trained whole, and cannot continue from a state.")

    def _trainer(self, networks: Sequence[Network], rates: Sequence[float] = ()) -> Trainer:
        optimiser = CohortSGD(rates, self._setup.protocol.optimisation, self._device)
        return Trainer(self.model, optimiser, self._setup, networks)
