"""The learners that protect nothing, as in Mirzadeh et al., NeurIPS 2020."""

from torch import Tensor

from methods.core.backbones.base import Route
from methods.core.base import Draw
from methods.core.randomness import Randomness
from methods.dropout import MCDropout
from methods.studies.continual.base import Continual
from search_spaces import continual


class SGD(Continual):
    title = "SGD"
    search_space = staticmethod(continual.plain)
    samples = False

    def draw(self, draws: int, random: Randomness) -> Draw:
        return Draw(Route(self.used))


class SGDWithDropout(Continual, MCDropout):
    """Standard dropout: it predicts with the mean weights."""

    title = "SGD with dropout"
    search_space = staticmethod(continual.dropout)
    training_draws = None
    samples = False

    def predict(
        self,
        x: Tensor,
        draws: int,
        random: Randomness,
        *,
        mean_weights: bool = True,
        dropout_rate: float | None = None,
    ) -> dict[str, Tensor]:
        return super().predict(x, draws, random, mean_weights=mean_weights, dropout_rate=dropout_rate)
