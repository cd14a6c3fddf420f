"""The control: the shared backbone, and nothing else."""

from methods.core.backbones.base import Route
from methods.core.base import Draw, Method
from methods.core.randomness import Randomness
from search_spaces.networks import plain as space


class PlainNetwork(Method):
    """One residual network with no random structure, so its error bars are its noise alone."""

    title = "Plain network"
    search_space = staticmethod(space)
    samples = False

    def draw(self, draws: int, random: Randomness) -> Draw:
        return Draw(Route(self.used))
