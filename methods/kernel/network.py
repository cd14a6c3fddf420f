"""Lays an MLP's weights and rows out for the kernel, and predicts with them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from methods.core.backbones.base import HEAD, Route
from methods.core.base import Method
from methods.core.model import Moments
from methods.kernel import mlp
from methods.kernel.adamw import AVERAGE, FIRST, PARTS, SECOND, VALUE
from methods.kernel.layers import ROWS
from methods.kernel.mlp import NOISE, Examples, Gradients, Turn, Weights
from methods.kernel.noise import padded
from methods.kernel.routes import prediction_routes, zeros
from methods.kernel.vectors import LANES

Waves = tuple[np.ndarray, np.ndarray]
"""An `Embedding`'s sources, and its waves for one network."""
_NO_WAVES = (np.zeros(0, np.int64), zeros(3, 0))


def new_weights(method: Method, parts: int = PARTS) -> Weights:
    """Make empty memory for the layers that the method's one network has by now."""
    problem, blocks = method.problem, len(method.backbone.blocks)
    stem = zeros(parts, problem.input_shape[0] + 1, padded(problem.width))
    middle = zeros(blocks, parts, problem.width + 1, padded(problem.width))
    head = zeros(parts, problem.width + 1, padded(problem.outputs))
    noise = zeros(parts, 1, padded(2 * method.likelihood.regression))
    return Weights(stem, middle, head, noise, np.zeros((blocks + 3, 1), np.int64), problem.outputs)


def places(method: Method, weights: Weights) -> Iterator[tuple[nn.Parameter, np.ndarray, np.ndarray]]:
    """Give each parameter that the kernel trains, with its memory there and its count of steps."""
    backbone: Any = method.backbone
    yield backbone.first.weight, weights.stem, weights.steps[0]
    for number, block in enumerate(backbone.blocks):
        yield block.weight, weights.blocks[number], weights.steps[number + 1]
    yield backbone.last.weight, weights.head, weights.steps[HEAD]
    if method.likelihood.regression:
        yield method.likelihood.log_noise, weights.noise, weights.steps[NOISE]


def move_in(parameter: nn.Parameter, moments: Moments, memory: np.ndarray, steps: np.ndarray) -> None:
    """Make a parameter and its moments into views of the kernel's memory, so that the two never need a copy."""
    parts = torch.from_numpy(memory[..., : parameter.numel() // memory.shape[1]]).view(
        PARTS, *parameter.shape
    )
    tensors = {VALUE: parameter, FIRST: moments.first, SECOND: moments.second, AVERAGE: moments.average}
    for part, tensor in tensors.items():
        tensor.data = parts[part].copy_(tensor.data)
    steps[:] = moments.steps
    moments.steps = steps


def new_gradients(weights: Weights, batch_size: int) -> Gradients:
    blocks = zeros(len(weights.blocks) if batch_size > ROWS else 1, *weights.blocks.shape[2:])
    return Gradients(
        zeros(1, *weights.stem.shape[1:]), blocks, zeros(1, *weights.head.shape[1:]), zeros(1, LANES)
    )


def new_turn(weights: Weights) -> Turn:
    (_, inputs, units), (_, width, outputs) = weights.stem.shape, weights.head.shape
    width, layers = width - 1, len(weights.blocks) + 1  # `inputs` still counts the bias
    x, states, most = zeros(inputs, ROWS), zeros(layers, width + 1, ROWS), max(inputs, width + 1, outputs)
    x[-1] = states[:, -1] = 1
    forward = (x, zeros(2, ROWS), zeros(layers, width, ROWS), states, zeros(outputs, ROWS))
    backward = (zeros(width, ROWS), zeros(units, ROWS), zeros(ROWS, units), zeros(ROWS, outputs))
    return Turn(*forward, *backward, zeros(most, ROWS))


def examples_of(
    weights: Weights, x: np.ndarray, y: np.ndarray, sources: np.ndarray, waves: np.ndarray
) -> Examples:
    """Rows from Ray cannot be written to. All are given so, or Numba would compile the kernel twice."""
    x, y = (np.ascontiguousarray(each, np.float32).view() for each in (x, y))
    x.flags.writeable = y.flags.writeable = False
    columns = weights.stem.shape[1] - 1 - len(sources)
    if x.shape != (len(y), columns) or (sources >= columns).any():
        raise ValueError(f"Inputs of shape {x.shape} do not fit this network.")
    return Examples(x, y, sources, waves)


class Frozen:
    """One network's weights under the draws of a sampled route, laid out once for any number of predictions.

    It has its own working memory, so two threads must not use it at once.
    """

    def __init__(self, method: Method, route: Route, waves: Waves = _NO_WAVES) -> None:
        method.backbone.take(route)
        self.weights, self._waves = new_weights(method, parts=1), waves
        for parameter, memory, _ in places(method, self.weights):
            values = parameter.detach().numpy().reshape(memory.shape[1], -1)
            memory[VALUE, :, : values.shape[1]] = values
        self._turn = new_turn(self.weights)
        self._routes, *self._gates = prediction_routes(method, route)
        self.components = len(route.used) + 1 if route.every_depth else self._routes.used.shape[1]

    def outputs(self, x: np.ndarray) -> np.ndarray:
        """Give `(outputs, components, rows)`, with the rows padded to whole turns."""
        examples = examples_of(self.weights, x, np.empty(len(x), np.float32), *self._waves)
        shape = (self.weights.outputs, self.components, -(-len(x) // ROWS) * ROWS)
        out = torch.empty(shape, dtype=torch.float32).numpy()
        mlp.predict(self.weights, self._turn, examples, np.arange(len(x)), self._routes, *self._gates, out)
        return out


def outputs(method: Method, x: Tensor, route: Route) -> Tensor:
    """Give `backbone(x, route)` for every row of `x`, `(1, rows, features)`, under every draw, with no gradient."""
    out = torch.from_numpy(Frozen(method, route).outputs(x[0].numpy()))
    return out[None, :, :, : x.shape[1]].permute(0, 3, 2, 1)
