"""Deep ensembles. Lakshminarayanan, Pritzel and Blundell, NeurIPS 2017."""

from torch import Tensor

from methods.base import Method, Pass
from methods.noise import Noise
from search_spaces.ensemble import space


class DeepEnsemble(Method):
    """Five plain networks of one configuration, each with its own initial weights and order of rows.

    The members train side by side in a cohort, on all the rows and without the optional adversarial step. A trial
    is scored as a whole ensemble, by the equal mixture of its members.
    """

    title = "Deep ensemble"
    search_space = staticmethod(space)
    members = 5
    samples = False

    def forward(self, x: Tensor, draws: int, noise: Noise) -> Pass:
        net = self.backbone
        return Pass(net.head(net.descend(net.stem(x), self.used)))
