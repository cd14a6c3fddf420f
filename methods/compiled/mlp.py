"""Hands a route through a cohort of MLPs to mlp.c."""

import ctypes
from ctypes import c_float, c_int64, c_void_p
from typing import Any

import numpy as np
import torch
from torch import Tensor

from methods.backbones.base import Route
from methods.backbones.mlp import MLP
from methods.compiled.library import address
from methods.likelihood import Likelihood

_CHUNK_ROWS = 128  # predicted at a time
_GATES = ("inputs", "before", "after", "carry")


def _fields(kind: type, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class _Gate(ctypes.Structure):
    _fields_ = _fields(c_void_p, "value gradient") + _fields(c_int64, "draws units")


class _Route(ctypes.Structure):
    _fields_ = (
        _fields(c_int64, "networks rows draws features width outputs blocks repeats linear_stem every_depth")
        + _fields(c_void_p, "x used weights")
        + _fields(_Gate, " ".join(_GATES))
        + _fields(c_void_p, "scratch")
    )


class _Loss(ctypes.Structure):
    _fields_ = (
        _fields(c_void_p, "targets labels log_noise per_input shares ridge")
        + _fields(c_void_p, "loss log_noise_gradient shares_gradient ridge_gradient gradients")
        + _fields(c_float, "reach floor")
    )


class CompiledMLP:
    """Gives the results of `backbone(x, route)`, and of the likelihood's mean over them."""

    def __init__(self, library: ctypes.CDLL, backbone: MLP, likelihood: Likelihood) -> None:
        self.library, self.backbone, self.likelihood = library, backbone, likelihood
        self._scratch = torch.zeros(0)

    def outputs(self, x: Tensor, route: Route, draws: int) -> Tensor:
        """Every row of `x`, `(networks, rows, features)`, under every draw. There is no gradient."""
        call = _Call(self, x, route, draws, repeats=draws, weights=self._weights(route))
        components = len(route.used) + 1 if route.every_depth else draws
        out = x.new_zeros(*x.shape[:2], components, self.backbone.problem.outputs)
        chunk = draws * max(1, _CHUNK_ROWS // draws)
        self.library.predict(call.reference(chunk), c_int64(chunk), c_void_p(address(out)))
        return out

    def loss(
        self, x: Tensor, y: Tensor, route: Route, draws: int, shares: Tensor | None, ridge: Tensor | None
    ) -> Tensor:
        """Rows are dealt out among the draws. `shares` weigh the depths, and `ridge` the layers' squared norms."""
        log_noise = self.likelihood.log_noise if self.likelihood.regression else None
        gates = [getattr(route, name) for name in _GATES]
        return _EagerLoss.apply(
            self, x, y, route, draws, log_noise, shares, ridge, *gates, *self._weights(route)
        )

    def scratch(self, size: int) -> Tensor:
        if size > len(self._scratch):
            self._scratch = torch.zeros(size)
        return self._scratch

    def _weights(self, route: Route) -> list[Tensor]:
        self.backbone.take(route.used)
        return self.backbone.weights(len(route.used))


class _Call:
    """The C structure of a route. It checks every shape, and holds whatever it points to."""

    def __init__(
        self, mlp: CompiledMLP, x: Tensor, route: Route, draws: int, repeats: int, weights: list[Tensor]
    ) -> None:
        problem, blocks, networks = mlp.backbone.problem, len(route.used), len(weights[0])
        (features,), rows = problem.input_shape, x.shape[1] * repeats
        if x.shape[::2] != (networks, features) or rows % draws or route.used.shape[1] != networks:
            raise ValueError(f"Inputs of shape {tuple(x.shape)} do not fit these networks and draws.")
        if route.every_depth and (draws > 1 or route.before is not None):
            raise ValueError(
                "A route that is read at every depth has one draw, and no gates before its layers."
            )
        self._mlp, self._held = mlp, list[Any]()
        used = torch.from_numpy(np.ascontiguousarray(route.used))
        self.route = _Route(
            *(networks, rows, draws, features, problem.width, problem.outputs, blocks, repeats),
            *(route.linear_stem, route.every_depth),
            *(self.hold(x), self.hold(used, torch.bool), self.hold_all(weights)),
        )
        for name in _GATES:
            if (gate := getattr(route, name)) is not None:
                layers, units = (1, features) if name == "inputs" else (blocks + 1, problem.width)
                fits = gate.shape[2] in (1, draws) and gate.shape[3] in (1, units)
                if not (fits and len(gate) >= layers and gate.shape[1] == networks):
                    raise ValueError(f"The gates `{name}` have the wrong shape, {tuple(gate.shape)}.")
                setattr(self.route, name, _Gate(self.hold(gate), None, *gate.shape[2:]))

    def hold(self, tensor: Tensor | None, dtype: torch.dtype = torch.float32) -> int | None:
        self._held.append(None if tensor is None else tensor.contiguous())
        return address(self._held[-1], dtype)

    def hold_all(self, tensors: list[Tensor]) -> int:
        self._held.append((c_void_p * len(tensors))(*map(address, tensors)))
        return ctypes.addressof(self._held[-1])

    def reference(self, rows: int) -> Any:
        """With scratch memory for this many rows at a time."""
        reference = ctypes.byref(self.route)
        size = self._mlp.library.scratch_size(reference, c_int64(rows))
        self.route.scratch = self._mlp.scratch(size).data_ptr()
        return reference


class _EagerLoss(torch.autograd.Function):
    """Computes the gradients with the loss, while the activations are in the cache. `backward` hands them on."""

    @staticmethod
    def forward(
        ctx: Any, mlp: CompiledMLP, x: Tensor, y: Tensor, route: Route, draws: int, *rest: Any
    ) -> Tensor:
        (log_noise, shares, ridge, *gates), weights = rest[:7], list(rest[7:])
        call, networks, blocks = _Call(mlp, x, route, draws, 1, weights), len(x), len(route.used)
        for tensor, columns in ((y, x.shape[1]), (shares, blocks + 1), (ridge, blocks + 2)):
            if tensor is not None and tensor.shape != (networks, columns):
                raise ValueError(f"Expected the shape {(networks, columns)}, not {tuple(tensor.shape)}.")
        if route.every_depth != (shares is not None):
            raise ValueError("Depths have shares exactly when a route is read at every depth.")
        if log_noise is None and not 0 <= y.min() <= y.max() < mlp.backbone.problem.classes:
            raise ValueError("A label is not the number of a class.")

        def zeros(tensor: Tensor | None, wanted: bool) -> Tensor | None:
            return x.new_zeros(tensor.shape) if wanted and tensor is not None else None

        wanted = (True, *ctx.needs_input_grad[6:12])
        small = [zeros(*pair) for pair in zip((log_noise, shares, ridge, *gates), wanted, strict=True)]
        for name, gradient in zip(_GATES, small[3:], strict=True):
            getattr(call.route, name).gradient = address(gradient)
        loss, gradients = x.new_zeros(networks), [torch.empty_like(weight) for weight in weights]
        data: tuple[int | None, ...]
        if log_noise is None:
            data = (None, call.hold(y, torch.int64), None, None)
        else:
            data = (call.hold(y), None, call.hold(log_noise), call.hold(mlp.likelihood.per_input))
        terms = _Loss(
            *(*data, call.hold(shares), call.hold(ridge), address(loss), *map(address, small[:3])),
            *(call.hold_all(gradients), mlp.likelihood.reach, mlp.likelihood.log_floor),
        )
        mlp.library.train(call.reference(x.shape[1]), ctypes.byref(terms))
        ctx.gradients = [*small, *gradients]
        return loss

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        gradients = ctx.gradients
        del ctx.gradients  # with no other owner, they become `.grad` without a copy
        if upstream.tolist() != [1] * len(upstream):
            raise NotImplementedError("The compiled loss gives the gradient of its sum alone.")
        return (None,) * 5 + tuple(gradients)
