"""The learners that protect nothing, as in Mirzadeh et al., NeurIPS 2020."""

from torch import Tensor

from methods.base import Pass
from methods.continual.base import Continual
from methods.dropout import MCDropout
from methods.noise import Noise
from search_spaces import continual


class SGD(Continual):
    title = "SGD"
    search_space = staticmethod(continual.plain)
    samples = False

    def forward(self, x: Tensor, draws: int, noise: Noise) -> Pass:
        net = self.backbone
        return Pass(net.head(net.descend(net.stem(x), self.used)))


class SGDWithDropout(Continual, MCDropout):
    """Standard dropout: it predicts with the mean weights."""

    title = "SGD with dropout"
    search_space = staticmethod(continual.dropout)
    samples = False

    def predict(
        self,
        x: Tensor,
        draws: int,
        noise: Noise,
        *,
        mean_weights: bool = True,
        dropout_rate: float | None = None,
    ) -> dict[str, Tensor]:
        return super().predict(x, draws, noise, mean_weights=mean_weights, dropout_rate=dropout_rate)
