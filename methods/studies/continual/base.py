"""What the continual learners have in common."""

from collections.abc import Sequence

from torch import Tensor

from methods.core.base import Method
from methods.core.randomness import Randomness
from search_spaces.continual import LEARNING_RATES


class Continual(Method):
    """A method that is told when tasks begin and end, but never which task a row is from."""

    uses_weight_decay = False
    learning_rates = LEARNING_RATES

    def begin_task(self, rates: Sequence[float]) -> None:
        """Hear each network's learning rate for the coming task."""

    def end_task(self, x: Tensor, y: Tensor, random: Randomness) -> None:
        """Keep what will protect the task just learnt, from a random sample of it, `(networks, rows, ...)`."""
