"""The layers of `MLP` and their gradients, on a turn of 64 rows, whose arrays stay in the nearest cache.

Activations are `(units, ROWS)`, and those that enter a layer end with a unit of ones, for the bias. A layer's weights
are `(PARTS, inputs + 1, outputs)`, with the outputs padded to whole vectors. A gate is `(groups, units, LANES)`, and is
open if it has no group. `first` is the turn's first vector within its batch, from which the groups follow.
"""

from typing import NamedTuple

import numpy as np

from methods.kernel.adamw import VALUE
from methods.kernel.compiling import inlined, inner
from methods.kernel.maths import at_least
from methods.kernel.products import multiply, transpose
from methods.kernel.vectors import LANES, floats, total, vectors, where

ROWS = 64
VECTORS = ROWS // LANES


@inlined
def _group(gate: np.ndarray, vector: int) -> int:
    return vector % len(gate) if len(gate) > 1 else 0


class Linear(NamedTuple):
    """A linear layer in one turn, with its input and the gate before it."""

    weights: np.ndarray
    outputs: int
    h: np.ndarray
    gate: np.ndarray
    first: int
    gated: np.ndarray
    """Room for the input after its gate."""


@inner
def _apply_gate(layer: Linear) -> None:
    h, gated, units = vectors(layer.h), vectors(layer.gated), len(layer.h) - 1
    for j in range(VECTORS):
        gate = vectors(layer.gate)[_group(layer.gate, layer.first + j)]
        for u in range(units):
            gated[u, j] = h[u, j] * gate[u]
        gated[units, j] = floats(1)


@inner
def dense(layer: Linear, out: np.ndarray) -> None:
    h = layer.h
    if len(layer.gate):
        _apply_gate(layer)
        h = layer.gated[: len(h)]
    multiply(layer.weights[VALUE, :, : layer.outputs].T, h, out, np.False_)


@inner
def dense_where_open(layer: Linear, after: np.ndarray, out: np.ndarray) -> None:
    """Where most of one draw's gates `after` are shut, give those units zeros, and work out the others singly."""
    shut = 0
    for u in range(len(out) if len(after) else 0):
        shut += after[0, u, 0] == 0
    if 3 * shut < 2 * len(out) or len(layer.gate):
        dense(layer, out)
        return
    for u in range(len(out)):
        if after[0, u, 0]:
            multiply(layer.weights[VALUE, :, u : u + 1].T, layer.h, out[u : u + 1], np.False_)
        else:
            for j in range(VECTORS):
                vectors(out)[u, j] = floats(0)


@inner
def dense_back(
    layer: Linear,
    delta: np.ndarray,
    turned: np.ndarray,
    of_weights: np.ndarray,
    adds: bool,
    of_gate: np.ndarray,
    of_h: np.ndarray,
) -> None:
    """From `delta`, the gradient of the outputs, write or add that of the weights.

    It also adds to the gradients of the gate and of the input, unless they are empty. `turned` is room for `delta.T`.
    """
    h, gate, gated = layer.h, layer.gate, layer.gated
    if len(gate):
        _apply_gate(layer)
    transpose(delta, turned)
    multiply((gated if len(gate) else h)[: len(h), ::1], turned, of_weights, adds)
    if not len(of_gate) and not len(of_h):
        return
    weights = layer.weights[VALUE, :-1, : layer.outputs]
    multiply(weights, delta[: layer.outputs], gated if len(gate) else of_h, not len(gate))
    for j in range(VECTORS if len(gate) else 0):  # `gated` now holds its own gradient
        group = _group(gate, layer.first + j)
        for u in range(len(h) - 1 if len(of_gate) else 0):
            vectors(of_gate)[group, u] += vectors(gated)[u, j] * vectors(h)[u, j]
        for u in range(len(of_h)):
            vectors(of_h)[u, j] += vectors(gated)[u, j] * vectors(gate)[group, u]


@inner
def join(
    z: np.ndarray,
    slope: float,
    after: np.ndarray,
    h: np.ndarray,
    carry: np.ndarray,
    first: int,
    out: np.ndarray,
) -> None:
    """Write `carry h + after leaky_relu(z)`. The stem has an empty `h`."""
    for j in range(VECTORS):
        group = _group(after if len(after) else carry, first + j)
        for u in range(len(z)):
            value = at_least(vectors(z)[u, j], slope * vectors(z)[u, j])
            if len(after):
                value *= vectors(after)[group, u]
            if len(h):
                value += vectors(h)[u, j] * vectors(carry)[group, u] if len(carry) else vectors(h)[u, j]
            vectors(out)[u, j] = value


@inner
def branch_back(
    z: np.ndarray,
    slope: float,
    after: np.ndarray,
    of_after: np.ndarray,
    first: int,
    of_state: np.ndarray,
    delta: np.ndarray,
) -> None:
    """From the gradient of `join`'s result, write that of `z`, and add to that of `after`."""
    for j in range(VECTORS):
        group = _group(after, first + j)
        for u in range(len(z)):
            sums, passed = vectors(z)[u, j], vectors(of_state)[u, j]
            passed = where(sums > 0, passed, slope * passed)
            if len(of_after):
                vectors(of_after)[group, u] += passed * sums
            vectors(delta)[u, j] = passed * vectors(after)[group, u] if len(after) else passed


@inner
def carry_back(
    h: np.ndarray, carry: np.ndarray, of_carry: np.ndarray, first: int, of_state: np.ndarray
) -> None:
    """Turn the gradient of `join`'s result into that of `h`, and add to that of `carry`."""
    for j in range(VECTORS if len(carry) else 0):
        group = _group(carry, first + j)
        for u in range(len(of_state)):
            if len(of_carry):
                vectors(of_carry)[group, u] += vectors(of_state)[u, j] * vectors(h)[u, j]
            vectors(of_state)[u, j] *= vectors(carry)[group, u]


@inner
def add_ridge(weights: np.ndarray, gradient: np.ndarray, factor: float) -> float:
    """Add the gradient of `factor` times the squared weights, without the biases, and give their sum."""
    parts, norm = vectors(weights), floats(0)
    for i in range(parts.shape[1] - weights.shape[2] // LANES):
        norm += parts[VALUE, i] * parts[VALUE, i]
        gradient[i] += 2 * factor * parts[VALUE, i]
    return total(norm)
