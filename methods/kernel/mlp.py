"""Hands one MLP to mlp.c. Every shape is checked here."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from ctypes import byref, c_double, c_float, c_int64, c_void_p
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from methods.core.backbones.base import Route
from methods.core.backbones.mlp import MLP
from methods.core.embedding import Embedding
from methods.core.likelihood import Likelihood
from methods.core.model import Moments
from methods.kernel.library import address, library

SLOTS = 16
"""The compiled code trains with any number of draws that divides this."""


@dataclass(frozen=True)
class Twin:
    """A method's `draw` and its gradient in C."""

    file: str
    """In gates/."""
    settings: tuple[str, ...]
    """In the order in which that file reads them."""

    def library(self) -> ctypes.CDLL | None:
        return library() and library(f"gates/{self.file}")


def _fields(kind: type, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class _Parameter(ctypes.Structure):
    _fields_ = _fields(c_int64, "size") + _fields(c_void_p, "value gradient first second average steps")


class _Network(ctypes.Structure):
    _fields_ = _fields(c_int64, "features width outputs regression max_depth blocks rows")
    _fields_ += _fields(c_float, "per_input reach log_floor mean_share")
    _fields_ += [("settings", ctypes.POINTER(c_double)), ("parameters", ctypes.POINTER(_Parameter))]


class AdamW(ctypes.Structure):
    _fields_ = _fields(c_double, "beta1 beta2 epsilon structure_rate warm_up averaging rate decay")


class _Training(ctypes.Structure):
    _fields_ = _fields(c_int64, "first_step steps batch draws seed waves")
    _fields_ += _fields(c_void_p, "picks x y sources table draw draw_back drawn")
    _fields_ += [("optimiser", AdamW)]


class _Drawn(ctypes.Structure):
    _fields_ = _fields(c_int64, "blocks draws linear_stem every_depth")
    _fields_ += _fields(c_void_p, "used inputs before after carry")


@dataclass(frozen=True)
class Training:
    """What stays the same from one step of a network to the next."""

    twin: Twin | None
    """None for a route that is drawn ahead."""
    settings: Sequence[float]
    structure: Tensor | None
    """The method's one parameter of its own."""
    draws: int
    seed: int
    embedding: Embedding
    optimiser: AdamW
    moments: Callable[[], Mapping[Tensor, Moments]]
    """Gives those of each parameter that the network has by now."""


class CompiledMLP:
    """One network. It gives the results of `backbone(x, route)`, and of the steps that PyTorch would take."""

    def __init__(self, engine: ctypes.CDLL, backbone: MLP, likelihood: Likelihood) -> None:
        self._engine, self._backbone, self._likelihood = engine, backbone, likelihood
        engine.train.restype = engine.predict.restype = c_int64

    def outputs(self, x: Tensor, route: Route, draws: int) -> Tensor:
        """Every row of `x`, `(1, rows, features)`, under every draw. There is no gradient."""
        problem, blocks, x = self._backbone.problem, len(route.used), x.contiguous()
        if (len(x), *x.shape[2:]) != (1, *problem.input_shape):
            raise ValueError(f"Inputs of shape {tuple(x.shape)} do not fit this network.")
        if route.every_depth and (draws > 1 or route.before is not None):
            raise ValueError(
                "A route that is read at every depth has one draw, and no gates before its layers."
            )
        drawn = self._drawn(route, draws)
        weights = [_Parameter(each.numel(), address(each)) for each in self._weights()]
        network = self._network([_Parameter(), _Parameter(), *weights])
        out = x.new_empty(1, problem.outputs, blocks + 1 if route.every_depth else draws, x.shape[1])
        arguments = (c_void_p(address(x)), c_int64(x.shape[1]), c_void_p(address(out)))
        _unless_short_of_memory(self._engine.predict(byref(network), byref(drawn), *arguments))
        return out.permute(0, 3, 2, 1)

    def train(
        self,
        training: Training,
        first_step: int,
        x: np.ndarray,
        y: np.ndarray,
        picks: np.ndarray,
        route: Route | None = None,
    ) -> None:
        """A step for each line of `picks`, which numbers the rows of its batch. A `route` has all their draws."""
        if not isinstance(x, np.ndarray):  # it only gives arrays, so take no more rows than these steps need
            x, y, picks = x[picks.ravel()], y[picks.ravel()], np.arange(picks.size).reshape(picks.shape)
        backbone, embedding = self._backbone, training.embedding
        picks = np.ascontiguousarray(picks, np.int64)
        x, y = (np.ascontiguousarray(each, np.float32) for each in (x, y))
        columns = backbone.problem.input_shape[0] - len(embedding.sources)
        fits = x.shape == (len(y), columns) and all(embedding.sources.numpy() < columns)
        if not fits or SLOTS % training.draws or picks.min() < 0 or picks.max() >= len(y):
            raise ValueError(f"Inputs of shape {x.shape} do not fit this network and these batches.")
        twin = training.twin and training.twin.library()
        functions = [ctypes.cast(getattr(twin, name, 0), c_void_p) for name in ("draw", "draw_back")]
        noise, blocks = self._likelihood.log_noise if self._likelihood.regression else None, c_int64()
        drawn = route and self._drawn(route, training.draws * len(picks))
        gates = (*functions, drawn and ctypes.addressof(drawn))
        waves = (address(embedding.sources, torch.int64), address(embedding.waves))
        while len(picks):
            moments, own = training.moments(), (noise, training.structure, *self._weights())
            gradients = {each: torch.zeros_like(each) for each in moments}
            parameters = [_Parameter() if p is None else _trained(p, gradients[p], moments[p]) for p in own]
            network = self._network(parameters, training.settings)
            sizes = (first_step, *picks.shape, training.draws, training.seed, len(embedding.sources))
            rows = (picks.ctypes.data, x.ctypes.data, y.ctypes.data)
            job = _Training(*sizes, *rows, *waves, *gates, training.optimiser)
            taken = _unless_short_of_memory(self._engine.train(byref(network), byref(job), byref(blocks)))
            backbone.take(Route(np.ones((blocks.value, 1), bool)))  # makes the block that it stopped for
            first_step, picks = first_step + taken, picks[taken:]

    def _drawn(self, route: Route, draws: int) -> _Drawn:
        problem, blocks = self._backbone.problem, len(route.used)
        self._backbone.take(route)
        gates = [_in_full(route.inputs, "inputs", 1, draws, problem.input_shape[0])]
        for name in ("before", "after", "carry"):
            gates.append(_in_full(getattr(route, name), name, blocks + 1, draws, problem.width))
        used = np.ascontiguousarray(route.used, bool)
        pointers = (used.ctypes.data, *map(address, gates))
        drawn = _Drawn(blocks, draws, route.linear_stem, route.every_depth, *pointers)
        drawn.kept = (gates, used)
        return drawn

    def _weights(self) -> list[Tensor]:
        layers: list[Any] = [self._backbone.last, self._backbone.first, *self._backbone.blocks]
        return [layer.weight for layer in layers]

    def _network(self, parameters: list[_Parameter], settings: Sequence[float] = ()) -> _Network:
        problem, likelihood = self._backbone.problem, self._likelihood
        shape = (*problem.input_shape, problem.width, problem.outputs, likelihood.regression)
        counts = (problem.max_depth, len(self._backbone.blocks), problem.rows)
        per_input = likelihood.per_input.item() if likelihood.regression else 0
        noise = (per_input, likelihood.reach, likelihood.log_floor, likelihood.mean_share)
        arrays = (c_double * len(settings))(*settings), (_Parameter * len(parameters))(*parameters)
        return _Network(*shape, *counts, *noise, *arrays)


def _trained(value: Tensor, gradient: Tensor, moments: Moments) -> _Parameter:
    tensors = (value, gradient, moments.first, moments.second, moments.average)
    return _Parameter(value.numel(), *map(address, tensors), moments.steps.ctypes.data)


def _in_full(gates: Tensor | None, name: str, layers: int, draws: int, units: int) -> Tensor | None:
    if gates is None:
        return None
    if len(gates) < layers or gates.shape[2] not in (1, draws) or gates.shape[3] not in (1, units):
        raise ValueError(f"The gates `{name}` have the wrong shape, {tuple(gates.shape)}.")
    return gates[:layers].expand(layers, 1, draws, units).contiguous()


def _unless_short_of_memory(result: int) -> int:
    if result < 0:
        raise MemoryError
    return result
