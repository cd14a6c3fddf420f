"""Hands what lies between convolutions to cnn.c. Activations are `(1, rows, draws, height, width, channels)`."""

import ctypes
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from methods.kernel.library import address, library


class _Shape(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int64) for name in ("images", "pixels", "channels", "draws")]


def _call(name: str, shape: _Shape, *tensors: Tensor | None, sums: Sequence[Tensor] = ()) -> None:
    addresses = [*map(address, tensors), *(address(each, torch.float64) for each in sums)]
    getattr(library("cnn.c"), name)(shape, *map(ctypes.c_void_p, addresses))


def _shape_of(z: Tensor) -> _Shape:
    _, rows, draws, height, width, channels = z.shape
    return _Shape(rows * draws, height * width, channels, draws)


def _sums(z: Tensor, weights: Tensor | None) -> Tensor:
    sums = torch.zeros(2, z.shape[2], z.shape[-1], dtype=torch.float64)
    _call("sums", _shape_of(z), z, weights, sums=sums.unbind())
    return sums


def joined(z: Tensor, h: Tensor, gate: Tensor | None, norm: nn.BatchNorm2d) -> Tensor:
    """h + gate norm(leaky_relu(z)), for z and h of one shape in float32. It updates the norm as a call would."""
    gate = (z.new_ones(1) if gate is None else gate[0]).expand(z.shape[2], z.shape[-1])
    return _Join.apply(z.contiguous(), h.contiguous(), gate, norm.weight, norm.bias, norm)


def pooled(z: Tensor) -> Tensor:
    """The means of leaky_relu(z) over 2x2 pixels, for even sides in float32."""
    return _Pool.apply(z.contiguous())


class _Join(torch.autograd.Function):
    """With a = leaky_relu(z), the result is h + scale a + shift, where those two depend on the draw and the channel.

    In the same way z's gradient is linear in a and the result's gradient, so each pass needs only sums from before.
    """

    @staticmethod
    def forward(
        ctx: Any, z: Tensor, h: Tensor, gate: Tensor, weight: Tensor, bias: Tensor, norm: Any
    ) -> Tensor:
        mean, variance, values = norm.running_mean, norm.running_var, z[..., 0].numel()
        if norm.training:
            mean, square = _sums(z, None).sum(1) / values
            variance = (square - mean * mean).clamp(min=0)
            norm.num_batches_tracked += 1
            momentum = 1 / norm.num_batches_tracked.item() if norm.momentum is None else norm.momentum
            norm.running_mean.lerp_(mean.float(), momentum)
            norm.running_var.lerp_(variance.float() * (values / max(values - 1, 1)), momentum)
        precision, out = (variance + norm.eps).rsqrt(), torch.empty_like(z)
        scale = (gate * (weight * precision)).float().contiguous()
        shift = (gate * (bias - weight * precision * mean)).float().contiguous()
        _call("join", _shape_of(z), z, h, scale, shift, out)
        ctx.save_for_backward(z, gate, weight, bias, mean, precision, scale)
        ctx.share = 1 / values if norm.training else 0  # of each value in the statistics
        return out

    @staticmethod
    def backward(ctx: Any, of: Tensor) -> tuple[Tensor | None, ...]:
        (z, gate, weight, bias, mean, precision, scale), of = ctx.saved_tensors, of.contiguous()
        plain, weighted = _sums(z, of)
        standard = (weighted - mean * plain) * precision
        of_weight, of_bias, of_z = (gate * standard).sum(0), (gate * plain).sum(0), torch.empty_like(z)
        slope = -ctx.share * weight * precision * precision * of_weight
        level = -ctx.share * weight * precision * of_bias - slope * mean
        _call("join_back", _shape_of(z), z, of, scale, slope.float(), level.float(), of_z)
        return of_z, of, (weight * standard + bias * plain).float(), of_weight.float(), of_bias.float(), None


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, z: Tensor) -> Tensor:
        *images, height, width, channels = z.shape
        out = z.new_empty(*images, height // 2, width // 2, channels)
        ctx.shape = _Shape(out[..., 0, 0].numel(), width, channels, 1)
        _call("pool", ctx.shape, z, out)
        ctx.save_for_backward(z)
        return out

    @staticmethod
    def backward(ctx: Any, of: Tensor) -> Tensor:
        (z,) = ctx.saved_tensors
        _call("pool_back", ctx.shape, z, of.contiguous(), of_z := torch.empty_like(z))
        return of_z
