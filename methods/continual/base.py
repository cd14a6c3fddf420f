"""What the continual learners have in common."""

from collections.abc import Sequence

from torch import Tensor

from methods.base import Method
from methods.noise import Noise
from methods.problem import Config, Problem

_LEAST_RATE = 5e-5


class Continual(Method):
    """A method that is told when a task ends, but never which task a row is from."""

    uses_weight_decay = False

    def __init__(self, problem: Problem, configs: Sequence[Config], seeds: Sequence[int]) -> None:
        super().__init__(problem, configs, seeds)
        self.tasks_done = 0

    def rates(self) -> list[float]:
        """Each network's learning rate for the present task."""
        return [
            max(c["learning_rate"] * c["rate_decay"] ** self.tasks_done, _LEAST_RATE) for c in self.configs
        ]

    def end_task(self, x: Tensor, y: Tensor, noise: Noise) -> None:
        """Keep what will protect the task just learnt, from a random sample of it, `(networks, rows, ...)`."""
        self.tasks_done += 1
