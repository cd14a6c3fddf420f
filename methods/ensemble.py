"""Deep ensembles. Lakshminarayanan, Pritzel and Blundell, NeurIPS 2017."""

from methods.backbones.base import Route
from methods.base import Draw, Method
from methods.compiled.mlp import Twin
from methods.randomness import Randomness
from search_spaces.ensemble import space


class DeepEnsemble(Method):
    """Five plain networks of one configuration, each with its own initial weights and order of rows.

    The members train side by side in a cohort, on all the rows and without the optional adversarial step. A trial
    is scored as a whole ensemble, by the equal mixture of its members.
    """

    title = "Deep ensemble"
    search_space = staticmethod(space)
    twin = Twin("ensemble.c", ("depth",))
    members = 5
    samples = False

    def draw(self, draws: int, random: Randomness) -> Draw:
        return Draw(Route(self.used))
