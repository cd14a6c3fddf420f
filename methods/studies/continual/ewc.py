"""Elastic weight consolidation. Kirkpatrick et al., PNAS 2017."""

from collections.abc import Sequence

import torch
from torch import Tensor

from methods.core.base import Method
from methods.core.problem import Config, Problem
from methods.core.randomness import Randomness
from methods.studies.continual.base import Continual
from methods.studies.continual.gradients import RowGradients
from methods.studies.continual.sgd import SGD
from search_spaces import continual


def fisher(model: Method, x: Tensor, random: Randomness) -> dict[str, Tensor]:
    """The diagonal Fisher information of the weights: the mean over rows of sum_c p_c (d log p_c / d theta)^2."""
    rows = RowGradients(model, x, random)
    with torch.enable_grad():
        log_probabilities = rows.logits.log_softmax(-1)
    roots = (log_probabilities.detach() / 2).exp()
    by_class = [rows.deltas(log_probabilities, roots * only) for only in torch.eye(roots.shape[-1]).to(roots)]
    return {
        name: inputs.square().mT @ torch.stack([each[name] for each in by_class]).square().sum(0) / x.shape[1]
        for name, inputs in rows.inputs.items()
    }


class Consolidating(Continual):
    """Adds (strength / 2) sum_t F_t (theta - theta_t)^2 to the loss.

    Up to a constant, that sum is one quadratic about the F-weighted mean of the theta_t. Its curvature is capped
    at 1 / rate, beyond which a step would overshoot that mean and training could diverge.
    """

    def __init__(self, problem: Problem, configs: Sequence[Config], seeds: Sequence[int]) -> None:
        super().__init__(problem, configs, seeds)
        self._importance: dict[str, Tensor] = {}
        self._anchors: dict[str, Tensor] = {}
        self._curvatures: dict[str, Tensor] = {}

    def loss(self, x: Tensor, y: Tensor, random: Randomness) -> Tensor:
        return super().loss(x, y, random) + self.consolidation()

    def consolidation(self) -> Tensor | float:
        total: Tensor | float = 0.0
        for name, curvature in self._curvatures.items():
            distance = self.get_parameter(name) - self._anchors[name]
            total = total + (curvature * distance * distance).sum((1, 2))
        return total / 2

    def end_task(self, x: Tensor, y: Tensor, random: Randomness) -> None:
        for name, information in fisher(self, x, random).items():
            value = self.get_parameter(name).detach()
            total = self._importance[name] = self._importance.get(name, 0.0) + information
            share = torch.where(total > 0, information / total, 1.0)
            self._anchors[name] = self._anchors.get(name, value).lerp(value, share)
        super().end_task(x, y, random)

    def begin_task(self, rates: Sequence[float]) -> None:
        for name, total in self._importance.items():
            strengths = total.new_tensor([config["strength"] for config in self.configs]).view(-1, 1, 1)
            self._curvatures[name] = (strengths * total).minimum(1 / total.new_tensor(rates).view(-1, 1, 1))


class EWC(Consolidating, SGD):
    title = "EWC"
    search_space = staticmethod(continual.ewc)
