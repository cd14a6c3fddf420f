"""The backbone for images: one residual CNN, whose units are channels."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from methods.core.backbones.base import HEAD, BaseBackbone, initial_weights
from methods.core.backbones.mlp import Dense
from methods.core.problem import Problem

_SIDE = 8  # the most pixels a side that the stem gives
_POOL_AFTER = 3  # the block after which the sides are halved once more


@dataclass(frozen=True)
class Layout:
    """How a layer passes over an image. Each field has an entry for the height and one for the width."""

    kernel: tuple[int, ...] = (3, 3)
    stride: tuple[int, ...] = (1, 1)
    padding: tuple[int, ...] = (1, 1)
    pool: tuple[int, ...] = (1, 1)

    @classmethod
    def of_stem(cls, sides: Sequence[int]) -> "Layout":
        """Lay out a stem that sees every pixel. On 32x32 images it is 4x4 with a stride of 2, and a 2x2 pool."""
        stride = tuple(math.ceil(side / (2 * _SIDE)) for side in sides)
        kernel = tuple(max(3, 2 * step) for step in stride)
        # The windows are centred on the image, and reach past its ends where the stride does not divide it.
        excess = (k - step + -side % step for side, step, k in zip(sides, stride, kernel, strict=True))
        padding = tuple(math.ceil(each / 2) for each in excess)
        return cls(kernel, stride, padding, pool=tuple(2 if side > _SIDE else 1 for side in sides))

    def reduced(self, sides: Sequence[int]) -> tuple[int, ...]:
        """Give the sides of the layer's output."""
        each = zip(sides, self.stride, self.pool, strict=True)
        return tuple(math.ceil(side / (step * pool)) for side, step, pool in each)


_BLOCK = Layout()
_OLDER_STEM = Layout(kernel=(5, 5), padding=(2, 2), pool=(2, 2))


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
    """A layer is a convolution, a leaky ReLU, any average pooling and batch norm. Filters start with norms near 1."""

    def __init__(self, seed: int, layer: int, inputs: int, outputs: int, kernel: Sequence[int]) -> None:
        super().__init__()
        weight = initial_weights(seed, layer, (outputs, inputs, *kernel), fan_in=1)
        self.weight = nn.Parameter(weight * (math.sqrt(outputs) / weight.norm()))
        self.bias = nn.Parameter(weight.new_zeros(outputs))
        self.norm = _Norm(outputs)

    def forward(self, h: Tensor, layout: Layout = _BLOCK, activate: bool = True) -> Tensor:
        """`h` is `(1, rows, draws, height, width, channels)`."""
        # The stem's inputs are not yet in torch's channels_last format, and mixed formats would slow all later layers.
        weight = self.weight.to(memory_format=torch.channels_last)

        def layer(images: Tensor) -> Tensor:
            sums = functional.conv2d(images, weight, self.bias, layout.stride, layout.padding)
            if not activate:
                return _pooled(sums, layout.pool)
            return self.norm(_pooled(functional.leaky_relu_(sums), layout.pool))

        return _as_images(layer, h)

    def squared_norm(self) -> Tensor:
        return self.weight.square().sum().view(1)


class CNN(BaseBackbone):
    """A stem brings any image to at most 8x8. Then come 3x3 blocks, a global mean and a linear head.

    Whatever the depth, a 2x2 average pool follows the third block. The stem is never linear, because its pooling
    would then lose the image's detail.
    """

    first: Convolution
    last: Dense
    _layout = _OLDER_STEM  # and so that of a module which was pickled without one

    def __init__(self, problem: Problem, seeds: Sequence[int]) -> None:
        super().__init__(problem, seeds)
        (seed,) = seeds  # convolutions are bound by arithmetic, so a cohort would gain nothing
        channels, *sides = problem.input_shape
        if problem.design.reduces_images:
            self._layout = Layout.of_stem(sides)
        self.first = Convolution(seed, 0, channels, problem.width, self._layout.kernel)
        self.last = Dense(seeds, HEAD, problem.width, problem.outputs)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *arguments: Any, **keywords: Any) -> None:
        """Users keep their own modules as state dicts, which hold no `Design`. Only an older stem is 5x5."""
        stored = state_dict.get(f"{prefix}first.weight")
        if stored is not None and stored.shape[2:] == _OLDER_STEM.kernel and self._layout != _OLDER_STEM:
            self._layout, weight = _OLDER_STEM, self.first.weight
            weight.data = weight.new_empty(*weight.shape[:2], *_OLDER_STEM.kernel)
        super()._load_from_state_dict(state_dict, prefix, *arguments, **keywords)

    @property
    def sides(self) -> tuple[int, ...]:
        """The height and the width of the stem's output."""
        return self._layout.reduced(self.problem.input_shape[1:])

    def arrange(self, x: Tensor) -> Tensor:
        return x.movedim(3, -1)

    def stem(self, x: Tensor, activate: bool = True) -> Tensor:
        return self.first(x, self._layout, activate or self._layout != _OLDER_STEM)

    def joined(self, layer: int, h: Tensor, inputs: Tensor, gate: Tensor | None) -> Tensor:
        if layer > _POOL_AFTER:
            halved = self._halved(h)
            h, inputs = halved, halved if inputs is h else self._halved(inputs)
        return super().joined(layer, h, inputs, gate)

    def _halved(self, h: Tensor) -> Tensor:
        """Apply the inner pool if that is still due. A route may skip any block, so the first later layer does it."""
        if h.shape[3:5] != self.sides or self._layout == _OLDER_STEM:
            return h
        return _as_images(lambda images: _pooled(images, (2, 2)), h)

    def head(self, h: Tensor) -> Tensor:
        means = self._halved(h).mean((3, 4), dtype=self.last.weight.dtype)
        if not torch.is_autocast_enabled("cuda" if h.is_cuda else "cpu"):
            return self.last(means, activate=False)
        with torch.autocast(h.device.type, enabled=False):  # logits in bf16 would have two or three digits
            return self.last(means, activate=False)

    def count_parameters(self, depth: int) -> int:
        width = self.problem.width
        ends = sum(p.numel() for p in (*self.first.parameters(), self.last.weight))
        return ends + (depth - 1) * (9 * width + 3) * width

    def _new_block(self, layer: int) -> nn.Module:
        return Convolution(self.seeds[0], layer, self.problem.width, self.problem.width, _BLOCK.kernel)

    def _spread(self, gate: Tensor, h: Tensor) -> Tensor:
        if torch.is_autocast_enabled(kind := gate.device.type):  # or it would widen all that follows it
            gate = gate.to(torch.get_autocast_dtype(kind))
        # With an axis of rows the gradient is summed in two steps, which is several times as fast as in one.
        return gate[:, None, :, None, None, :].expand(-1, h.shape[1], -1, -1, -1, -1)


def _pooled(images: Tensor, window: tuple[int, ...]) -> Tensor:
    return functional.avg_pool2d(images, window, ceil_mode=True) if max(window) > 1 else images


def _as_images(function: Callable[[Tensor], Tensor], h: Tensor) -> Tensor:
    """Apply one of torch's functions of images, in its channels_last format and without a copy."""
    return function(h.flatten(0, 2).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).unflatten(0, h.shape[:3])
