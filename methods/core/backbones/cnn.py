"""The backbone for images: one residual CNN, whose units are channels."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from methods.core.backbones.base import HEAD, BaseBackbone, initial_weights
from methods.core.backbones.mlp import Dense
from methods.core.problem import Problem
from methods.kernel import cnn as compiled
from methods.kernel.library import library

_POOL = nn.AvgPool2d(2, ceil_mode=True)


class _Norm(nn.BatchNorm2d):
    """On a GPU it trains with torch's own kernels. cuDNN's hold the whole card, so that networks cannot overlap."""

    def forward(self, images: Tensor) -> Tensor:
        if not (images.is_cuda and self.training and self.momentum):
            return super().forward(images)
        statistics = self.running_mean, self.running_var
        return torch.native_batch_norm(
            images, self.weight, self.bias, *statistics, True, self.momentum, self.eps
        )[0]


class Convolution(nn.Module):
    """A convolution of `(1, rows, draws, height, width, channels)`, and the batch norm that comes later."""

    def __init__(self, seed: int, layer: int, inputs: int, outputs: int, kernel: int) -> None:
        super().__init__()
        shape = (outputs, inputs, kernel, kernel)
        self.weight = nn.Parameter(initial_weights(seed, layer, shape, inputs * kernel**2))
        self.bias = nn.Parameter(self.weight.new_zeros(outputs))
        self.norm = _Norm(outputs)

    def forward(self, h: Tensor) -> Tensor:
        return _as_images(self.norm, functional.leaky_relu(self.sums(h)))

    def sums(self, h: Tensor) -> Tensor:
        # The stem's inputs are not yet in torch's channels_last format, and mixed formats would slow all later layers.
        weight = self.weight.to(memory_format=torch.channels_last)
        return _as_images(lambda x: functional.conv2d(x, weight, self.bias, padding=weight.shape[-1] // 2), h)

    def squared_norm(self) -> Tensor:
        return self.weight.square().sum().view(1)


class CNN(BaseBackbone):
    """A 5x5 stem with 2x2 average pooling, 3x3 blocks, a global mean and a linear head.

    A layer is a convolution, a leaky ReLU and batch norm. The stem pools before its norm, which saves work.
    """

    first: Convolution
    last: Dense
    _compiled = False

    def __init__(self, problem: Problem, seeds: Sequence[int]) -> None:
        super().__init__(problem, seeds)
        (seed,) = seeds  # convolutions are bound by arithmetic, so a cohort would gain nothing
        self.first = Convolution(seed, 0, problem.input_shape[0], problem.width, kernel=5)
        self.last = Dense(seeds, HEAD, problem.width, problem.outputs)

    def arrange(self, x: Tensor) -> Tensor:
        return x.movedim(3, -1)

    def stem(self, x: Tensor, activate: bool = True) -> Tensor:
        z = self.first.sums(x)
        if activate and self._compiles(z) and z.shape[3] % 2 == z.shape[4] % 2 == 0:
            return _as_images(self.first.norm, compiled.pooled(z))
        h = _as_images(_POOL, functional.leaky_relu(z) if activate else z)
        return _as_images(self.first.norm, h) if activate else h

    def joined(self, layer: int, h: Tensor, inputs: Tensor, gate: Tensor | None) -> Tensor:
        draws = h.shape[2]  # in prediction, it is 1 until the first gate
        same_draws = inputs.shape[2] == draws and (gate is None or gate.shape[1] in (1, draws))
        if not (self._compiles(h) and same_draws):
            return super().joined(layer, h, inputs, gate)
        block: Any = self.blocks[layer - 1]
        return compiled.joined(block.sums(inputs), h, gate, block.norm)

    def use_compiled_code(self) -> None:
        self._compiled = library("cnn.c") is not None

    def _compiles(self, h: Tensor) -> bool:
        return self._compiled and h.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")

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


def _as_images(function: Callable[[Tensor], Tensor], h: Tensor) -> Tensor:
    """Apply one of torch's functions of images, in its channels_last format and without a copy."""
    return function(h.flatten(0, 2).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).unflatten(0, h.shape[:3])
