"""Lays a method's `Draw` out for the kernel, and keeps the arrays in which the kernel leaves its gradients."""

import functools
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from methods.core.backbones.base import SITES, Route
from methods.core.base import Method
from methods.core.gates import Bernoulli
from methods.kernel.gates import GIVEN, HARD, RELAXED, Gates
from methods.kernel.mlp import Routes, Sites
from methods.kernel.noise import Steps, padded
from methods.kernel.vectors import LANES

_NO_GATES, _NO_TABLE = np.zeros((0, 0, 0, 0), np.float32), np.zeros((0, 0), np.float32)
_NO_KEYS = np.zeros(0, np.uint32)
_NO_GROUP = np.zeros((2**20, 0, 0, LANES), np.float32)  # in any layer
_OPEN = Gates._make((GIVEN, 0, _NO_KEYS, *[_NO_GATES] * 2, _NO_TABLE, *[_NO_GATES] * 2, *[_NO_GROUP] * 3))


def zeros(*shape: int) -> np.ndarray:
    """torch's memory starts at a whole vector, where NumPy's may not."""
    return torch.zeros(shape, dtype=torch.float32).numpy()


class _Objective(torch.autograd.Function):
    """Stands for the sum of the steps' objectives, whose gradients in these tensors the kernel works out."""

    @staticmethod
    def forward(ctx: Any, gradients: list[np.ndarray], *tensors: Tensor) -> Tensor:
        ctx.gradients = gradients
        return torch.empty(())

    @staticmethod
    def backward(ctx: Any, _: Tensor) -> tuple[Tensor | None, ...]:
        """Autograd may add to what it is given, and a draw that spans a stop is differentiated twice."""
        return None, *(torch.from_numpy(each.copy()) for each in ctx.gradients)


class TrainingRoutes:
    """The draw of a method's `copies`, which hold a network for each of many steps.

    When the kernel has trained along `routes`, the gradient of `objective` in each copy is that of its step.
    """

    def __init__(self, copies: Method, batch_size: int, random: Steps) -> None:
        self._tensors: list[Tensor] = []
        self._gradients: list[np.ndarray] = []
        self._steps, self._draws, self._random = copies.networks, copies.draws_for(batch_size), random
        self._draw_of = _draw_of(self._draws, batch_size)
        draw, rows = copies.draw(self._draws, random), copies.problem.rows
        route = draw.route
        if not _can_sample(route):
            route = copies.sampled_route(route, self._draws, random)
        _check_depths(route, draw.weights is not None, self._draws)
        self.gates = [
            self._gates(getattr(route, site), site, *copies.gate_sides(route, site)) for site in SITES
        ]
        shares, of_shares = self._table(draw.weights, len(route.used) + 1)
        ridge, of_ridge = self._table(None if draw.ridge is None else draw.ridge / rows, len(route.used) + 2)
        options = (route.shut_below or 0.0, route.linear_stem, self._draws, self._draw_of)
        self.routes = _routes(_used(route, self._steps), *options, shares, ridge, of_shares, of_ridge)
        self._gradient(draw.penalty, (self._steps,)).fill(1 / rows)
        self.objective = _Objective.apply(self._gradients, *self._tensors) if self._tensors else None

    def _gates(self, given: Tensor | Bernoulli | None, site: str, layers: int, units: int) -> Gates:
        if given is None:
            return _OPEN
        shape = (layers, self._steps, self._draws, units)
        kind, keys, cooling, logit, of_logit = GIVEN, _NO_KEYS, _NO_TABLE, _NO_GATES, _NO_GATES
        if isinstance(given, Bernoulli):
            keys = self._random.next_keys()
            if given.temperature is None:
                kind, logit = HARD, _laid_out(given.logit.sigmoid(), site, shape)
            else:
                kind, logit = RELAXED, _laid_out(given.logit, site, shape)
                of_logit = self._gradient(given.logit, logit.shape)
                cooling = 1 / _laid_out(given.temperature, site, shape)[:, :, 0, 0]
        factor = given.scale if isinstance(given, Bernoulli) else given
        scale = _laid_out(factor, site, shape)
        of_scale = self._gradient(factor, scale.shape)
        room = (layers, len(self._draw_of), units, LANES)
        values, unscaled = torch.empty(2, *room, dtype=torch.float32).numpy()
        of_values = zeros(*room) if of_scale.size or of_logit.size else _NO_GROUP
        drawn = (keys, scale, logit, cooling, of_scale, of_logit)
        return Gates(kind, int(site == "before"), *drawn, values, unscaled, of_values)

    def _table(self, tensor: Tensor | None, columns: int) -> tuple[np.ndarray, np.ndarray]:
        values = np.empty((self._steps, 0 if tensor is None else columns), np.float32)
        if tensor is not None:
            values[:] = tensor.numpy(force=True)
        gradient = self._gradient(tensor, values.shape)
        return values, gradient if gradient.size else np.zeros_like(values)

    def _gradient(self, given: Tensor | float | None, shape: tuple[int, ...]) -> np.ndarray:
        """Give zeros for the gradient of what was laid out in this shape, or an empty array if it needs none."""
        if not (isinstance(given, Tensor) and given.requires_grad):
            return _NO_GATES
        if given.shape != shape:
            given = (given[: shape[0]] if given.ndim == 4 else given).expand(shape)
        self._tensors.append(given)
        self._gradients.append(np.zeros(shape, np.float32))
        return self._gradients[-1]


def prediction_routes(method: Method, route: Route) -> tuple[Routes, Sites, Sites]:
    """Lay out one network's sampled route with a draw in the place of each step. Shut blocks are passed over."""
    given = [getattr(route, site) for site in SITES]
    draws = max((each.shape[-2] for each in given if each is not None and each.ndim > 1), default=1)
    _check_depths(route, route.every_depth, draws)
    drawn, room, used = [_NO_GATES] * len(SITES), [_NO_GROUP] * len(SITES), _used(route, draws)
    for i, site in enumerate(SITES):
        if given[i] is not None:
            layers, units = method.gate_sides(route, site)
            values = _laid_out(given[i], site, (layers, 1, draws, units))
            drawn[i] = values.repeat(draws // values.shape[2], axis=2).reshape(layers, draws, 1, -1)
            room[i] = zeros(layers, 1, units, LANES)
    gates = Sites(*drawn)
    if route.after is not None and route.carry is None and not route.every_depth:
        used &= gates.after[1:].any((2, 3))
    shares = zeros(1, 1) if route.every_depth else _NO_TABLE
    routes = _routes(used, 0.0, route.linear_stem, 1, _draw_of(1, 1), shares, *[_NO_TABLE] * 3)
    return routes, gates, Sites(*room)


def _used(route: Route, steps: int) -> np.ndarray:
    used = np.empty((len(route.used), steps), bool)
    used[:] = route.used
    return used


def _routes(used: np.ndarray, *rest: object) -> Routes:
    return Routes._make((used, np.zeros(len(used) + 1, np.int64), *rest))


@functools.cache
def _draw_of(draws: int, rows: int) -> np.ndarray:
    """Give the draw that each row meets, for as many vectors of rows as it takes to come round."""
    return np.arange(min(math.lcm(draws, LANES), padded(rows)), dtype=np.uint32).reshape(-1, LANES) % draws


def _can_sample(route: Route) -> bool:
    """The kernel takes a temperature as given, and finds the last live layer only where units share a distribution."""
    for site in SITES:
        heat = getattr(getattr(route, site), "temperature", None)
        if isinstance(heat, Tensor) and (heat.requires_grad or heat.shape[-2:].numel() > 1):
            return False
    if route.shut_below is None:
        return True
    after = route.after
    if not isinstance(after, Bernoulli) or after.temperature is None or route.before is not None:
        return False
    return all(math.prod(np.shape(each)[-1:]) == 1 for each in (after.logit, after.scale))


def _check_depths(route: Route, has_weights: bool, draws: int) -> None:
    if route.every_depth != has_weights or (has_weights and (draws > 1 or route.before is not None)):
        raise ValueError("the kernel weighs only depths, under one draw and with no gates before the layers")


def _laid_out(given: Tensor | float, site: str, shape: tuple[int, int, int, int]) -> np.ndarray:
    """Give every layer and step, and leave axes of draws and units at size 1. The kernel checks no shape itself."""
    values = np.array(given.numpy(force=True) if isinstance(given, Tensor) else given, copy=None, ndmin=4)
    needed = values[: shape[0]]
    if needed.ndim > 4 or any(side not in (1, shape[axis]) for axis, side in enumerate(needed.shape)):
        raise ValueError(f"the gates `{site}` have the shape {values.shape}, which does not fit {shape}")
    if needed.shape[:2] == shape[:2]:
        return np.ascontiguousarray(needed, np.float32)
    whole = np.empty((*shape[:2], *needed.shape[2:]), np.float32)
    whole[:] = needed
    return whole
