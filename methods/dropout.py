"""MC dropout. Gal and Ghahramani, ICML 2016."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor

from methods.core.backbones.base import Route
from methods.core.base import Draw, Method
from methods.core.gates import Bernoulli
from methods.core.problem import Config, Problem
from methods.core.randomness import Randomness
from search_spaces.networks import dropout as space


class MCDropout(Method):
    """Each hidden unit is dropped with probability `rate` and otherwise scaled by 1 / (1 - rate), at test too.

    Masks follow every hidden activation, inside the residual branch, as in the DUN paper's baseline. Gal's
    network also masks the raw inputs.
    """

    title = "MC dropout"
    search_space = staticmethod(space)
    training_draws: ClassVar[int | None] = 16
    prediction_options = ("mean_weights", "dropout_rate")

    rate: Tensor

    def __init__(self, problem: Problem, configs: Sequence[Config], seeds: Sequence[int]) -> None:
        super().__init__(problem, configs, seeds)
        self.add_setting("rate")

    def masks(self) -> Bernoulli:
        keep = 1 - self.rate
        return Bernoulli(keep.logit(), scale=1 / keep)

    def draw(self, draws: int, random: Randomness) -> Draw:
        return Draw(Route(self.used, after=self.masks()))

    def predict(
        self,
        x: Tensor,
        draws: int,
        random: Randomness,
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
            return super().predict(x, draws, random)
        finally:
            self.rate = trained
