"""Orthogonal gradient descent. Farajtabar et al., AISTATS 2020."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from methods.core.problem import Config, Problem
from methods.core.randomness import Randomness
from methods.studies.continual.gradients import RowGradients
from methods.studies.continual.sgd import SGD

_DEPENDENT = 1e-7
"""Directions of the stored gradients with a smaller share of the top eigenvalue are left out."""


class OGD(SGD):
    """Each step is orthogonal to the gradients of the true class's logit, stored for rows of the earlier tasks.

    The stored gradients G are kept as their two factors for each layer, and their orthonormal basis as the
    coefficients C of C^T G. That is the projection of Gram-Schmidt at a hundredth of the memory.
    """

    title = "OGD"

    def __init__(self, problem: Problem, configs: Sequence[Config], seeds: Sequence[int]) -> None:
        super().__init__(problem, configs, seeds)
        self.factors: dict[str, tuple[Tensor, Tensor]] = {}
        self.coefficients: Tensor | None = None

    def end_task(self, x: Tensor, y: Tensor, random: Randomness) -> None:
        count = int(self.configs[0]["stored_gradients"])
        rows = RowGradients(self, x[:, :count], random)
        true_class = functional.one_hot(y[:, :count], self.problem.classes).to(x)
        for name, deltas in rows.deltas(rows.logits, true_class).items():
            inputs = rows.inputs[name]
            earlier_inputs, earlier_deltas = self.factors.get(name, (inputs[:, :0], deltas[:, :0]))
            self.factors[name] = (
                torch.cat([earlier_inputs, inputs], 1),
                torch.cat([earlier_deltas, deltas], 1),
            )

        gram = torch.stack([_products(a) * _products(d) for a, d in self.factors.values()]).sum(0)
        values, vectors = torch.linalg.eigh(gram.nan_to_num(0, 0, 0))  # a diverged network must fail alone
        scales = torch.where(values > _DEPENDENT * values[:, -1:], values.rsqrt(), 0.0)
        self.coefficients = (vectors * scales.unsqueeze(1)).to(x)

    @torch.no_grad()
    def constrain_gradients(self) -> None:
        if self.coefficients is None:
            return
        layers = [
            (gradient, inputs, deltas)
            for name, (inputs, deltas) in self.factors.items()
            if (gradient := self.get_parameter(name).grad) is not None
        ]
        overlaps = torch.stack(
            [(inputs @ gradient).mul_(deltas).sum(2) for gradient, inputs, deltas in layers]
        )
        amounts = self.coefficients @ (self.coefficients.mT @ overlaps.sum(0).unsqueeze(2))
        for gradient, inputs, deltas in layers:
            gradient.baddbmm_(inputs.mT, deltas * amounts, alpha=-1)


def _products(factor: Tensor) -> Tensor:
    return factor.double() @ factor.double().mT
