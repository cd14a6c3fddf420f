"""MC dropout. Gal and Ghahramani, ICML 2016."""

from collections.abc import Sequence

import torch
from torch import Tensor

from methods.base import Method, Pass
from methods.noise import Noise
from methods.problem import Config, Problem
from search_spaces.dropout import space


class MCDropout(Method):
    """Each hidden unit is dropped with probability `rate` and otherwise scaled by 1 / (1 - rate), at test too.

    Masks follow every hidden activation, inside the residual branch, as in the DUN paper's baseline. Gal's
    network also masks the raw inputs.
    """

    title = "MC dropout"
    search_space = staticmethod(space)
    training_draws = None
    prediction_options = ("mean_weights", "dropout_rate")

    rate: Tensor

    def __init__(self, problem: Problem, configs: Sequence[Config], seeds: Sequence[int]) -> None:
        super().__init__(problem, configs, seeds)
        self.add_setting("rate")

    def mask(self, networks: int, draws: int, noise: Noise, units: int | None = None) -> Tensor:
        keep = 1 - self.rate[:networks]
        return noise.bernoulli(keep, networks, draws, units or self.problem.width).div_(keep)

    def forward(self, x: Tensor, draws: int, noise: Noise) -> Pass:
        net = self.backbone

        def rule(layer: int, h: Tensor) -> tuple[Tensor, Tensor]:
            return net.block(layer, h), self.mask(len(h), draws, noise)

        h = net.gate(net.stem(x), self.mask(self.networks, draws, noise))
        return Pass(net.head(net.descend(h, self.used, rule)))

    def predict(
        self,
        x: Tensor,
        draws: int,
        noise: Noise,
        *,
        mean_weights: bool = False,
        dropout_rate: float | None = None,
    ) -> dict[str, Tensor]:
        """`mean_weights` is standard dropout: one pass with every mask at its mean, which is 1.

        `dropout_rate` takes the place of the rate that the network was trained with.
        """
        trained = self.rate
        if mean_weights:
            dropout_rate, draws = 0.0, 1
        if dropout_rate is not None:
            self.rate = torch.full_like(trained, dropout_rate)
        try:
            return super().predict(x, draws, noise)
        finally:
            self.rate = trained
