"""The backbone for tables: a cohort of residual MLPs as one batched program."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from methods.core.backbones.base import HEAD, BaseBackbone, initial_weights
from methods.core.problem import Problem


class Dense(nn.Module):
    """A linear layer for each network. The bias is the last row of `weight`: one tensor is cheaper to optimise."""

    def __init__(self, seeds: Sequence[int], layer: int, inputs: int, outputs: int) -> None:
        super().__init__()
        weights = [initial_weights(seed, layer, (inputs + 1, outputs), inputs) for seed in seeds]
        self.weight = nn.Parameter(torch.stack(weights))

    def forward(self, h: Tensor, activate: bool = True) -> Tensor:
        networks, *middle, inputs = h.shape
        both = self.weight if networks == len(self.weight) else self.weight[:networks]
        weight, bias = both.split_with_sizes([inputs, 1], dim=1)
        out = torch.baddbmm(bias, h.reshape(networks, -1, inputs), weight)
        if activate:
            out = functional.leaky_relu_(out)
        return out.view(networks, *middle, -1)

    def squared_norm(self) -> Tensor:
        return self.weight[:, :-1].square().sum((1, 2))


class MLP(BaseBackbone):
    """Layers are linear then leaky ReLU, without batch norm."""

    first: Dense
    last: Dense

    def __init__(self, problem: Problem, seeds: Sequence[int]) -> None:
        super().__init__(problem, seeds)
        self.first = Dense(seeds, 0, problem.input_shape[0], problem.width)
        self.last = Dense(seeds, HEAD, problem.width, problem.outputs)

    def arrange(self, x: Tensor) -> Tensor:
        return x

    def stem(self, x: Tensor, activate: bool = True) -> Tensor:
        return self.first(x, activate)

    def head(self, h: Tensor) -> Tensor:
        return self.last(h, activate=False)

    def count_parameters(self, depth: int) -> int:
        width = self.problem.width
        return self.first.weight[0].numel() + (depth - 1) * (width + 1) * width + self.last.weight[0].numel()

    def _new_block(self, layer: int) -> nn.Module:
        return Dense(self.seeds, layer, self.problem.width, self.problem.width)

    def _spread(self, gate: Tensor, h: Tensor) -> Tensor:
        return gate.unsqueeze(1)
