"""The backbone for images: one residual CNN, whose units are channels."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from methods.backbones.base import HEAD, Backbone, initial_weights
from methods.backbones.mlp import Dense
from methods.problem import Problem


class Convolution(nn.Module):
    """Convolution, leaky ReLU, any pooling and batch norm on `(1, rows, draws, height, width, channels)`."""

    def __init__(self, seed: int, layer: int, inputs: int, outputs: int, kernel: int, pool: int = 1) -> None:
        super().__init__()
        shape = (outputs, inputs, kernel, kernel)
        self.weight = nn.Parameter(initial_weights(seed, layer, shape, inputs * kernel**2))
        self.bias = nn.Parameter(self.weight.new_zeros(outputs))
        self.norm = nn.BatchNorm2d(outputs)
        self.pool = pool

    def forward(self, h: Tensor, activate: bool = True) -> Tensor:
        images = h.flatten(0, 2).permute(0, 3, 1, 2)  # torch's channels_last format, without a copy
        # The stem's inputs are not yet in that format, and mixed formats would slow all later layers.
        weight = self.weight.to(memory_format=torch.channels_last)
        images = functional.conv2d(images, weight, self.bias, padding=weight.shape[-1] // 2)
        if activate:
            images = functional.leaky_relu_(images)
        if self.pool > 1:  # before the norm, which then has a quarter of the work
            images = functional.avg_pool2d(images, self.pool, ceil_mode=True)
        if activate:
            images = self.norm(images)
        return images.permute(0, 2, 3, 1).unflatten(0, h.shape[:3])

    def squared_norm(self) -> Tensor:
        return self.weight.square().sum().view(1)


class CNN(Backbone):
    """A 5x5 stem with 2x2 average pooling, 3x3 blocks, a global mean and a linear head."""

    last: Dense

    def __init__(self, problem: Problem, seeds: Sequence[int]) -> None:
        super().__init__(problem, seeds)
        (seed,) = seeds  # convolutions are bound by arithmetic, so a cohort would gain nothing
        self.first = Convolution(seed, 0, problem.input_shape[0], problem.width, kernel=5, pool=2)
        self.last = Dense(seeds, HEAD, problem.width, problem.outputs)

    def arrange(self, x: Tensor) -> Tensor:
        return x.movedim(3, -1)

    def stem(self, x: Tensor, activate: bool = True) -> Tensor:
        return self.first(x, activate)

    def head(self, h: Tensor) -> Tensor:
        means = h.mean((3, 4), dtype=self.last.weight.dtype)
        if not torch.is_autocast_enabled("cuda" if h.is_cuda else "cpu"):
            return self.last(means, activate=False)
        with torch.autocast(h.device.type, enabled=False):  # logits in bf16 would have two or three digits
            return self.last(means, activate=False)

    def count_parameters(self, depth: int) -> int:
        width = self.problem.width
        ends = sum(p.numel() for p in (*self.first.parameters(), self.last.weight))
        return ends + (depth - 1) * (9 * width + 3) * width

    def _new_block(self, layer: int) -> nn.Module:
        return Convolution(self.seeds[0], layer, self.problem.width, self.problem.width, kernel=3)

    def _spread(self, gate: Tensor) -> Tensor:
        if torch.is_autocast_enabled(kind := gate.device.type):  # or it would widen all that follows it
            gate = gate.to(torch.get_autocast_dtype(kind))
        return gate[:, None, :, None, None, :]
