"""Makes one step's gates from the values or the distribution that a method drew, and takes their gradient back.

A vector holds one unit on 16 rows, and row r meets draw r % draws. So a layer's gates are a vector for each unit, in
one group if the number of draws divides 16, and otherwise in several groups that the rows take in turn.
"""

from typing import NamedTuple

import numpy as np

from methods.kernel.compiling import inner
from methods.kernel.maths import at_most, log, sigmoid
from methods.kernel.noise import uniform
from methods.kernel.vectors import LANES, floats, total, vectors, where

GIVEN, HARD, RELAXED = range(3)


class Gates(NamedTuple):
    """The gates at one site of a `Route`, in many steps."""

    kind: int
    shift: int
    """1 for `before`, whose layers come one place early, so that the head's is in the place of the stem's."""
    keys: np.ndarray
    scale: np.ndarray
    """`(layers, steps, draws or 1, units or 1)`. Given gates are their scale."""
    logit: np.ndarray
    """Likewise. Hard gates have their probability here."""
    cooling: np.ndarray
    """`(layers, steps)`: one over the temperature."""
    of_scale: np.ndarray
    of_logit: np.ndarray
    """The gradients of the steps' losses are added to these, unless they are empty."""
    values: np.ndarray
    """`(layers, groups, units, LANES)`, in the current step. Open gates have no group."""
    unscaled: np.ndarray
    of_values: np.ndarray
    """It has no group if nothing is learnt."""


@inner
def _relax(logits: np.ndarray, chances: np.ndarray, cooling: float) -> None:
    """Turn uniform draws into relaxed gates. Two short loops overlap their turns better than one long one does."""
    for u in range(len(chances)):
        chances[u] = log(chances[u] / (1 - chances[u]))
    for u in range(len(chances)):
        chances[u] = sigmoid((logits[u] - chances[u]) * cooling)


@inner
def spread(given: np.ndarray, draw_of: np.ndarray, out: np.ndarray) -> None:
    """Deal `(draws or 1, units or 1)` out among the lanes of `(units, LANES)`."""
    draws, units = given.shape
    if draws == 1:
        for u in range(units):
            vectors(out)[u, 0] = floats(given[0, u])
    else:
        for lane in range(LANES):
            line = given[draw_of[lane]]
            for u in range(units):
                out[u, lane] = line[u]
    first = vectors(out)[0, 0]
    for u in range(units, len(out)):
        vectors(out)[u, 0] = first


@inner
def _collect(gradient: np.ndarray, draw_of: np.ndarray, out: np.ndarray) -> None:
    """Add the gradient of `spread`'s result to that of what it was given."""
    draws, units = out.shape
    first = vectors(gradient)[0, 0]
    for u in range(units, len(gradient)):
        first += vectors(gradient)[u, 0]
    vectors(gradient)[0, 0] = first
    if draws == 1:
        for u in range(units):
            out[0, u] += total(vectors(gradient)[u, 0])
    else:
        for lane in range(LANES):
            line = out[draw_of[lane]]
            for u in range(units):
                line[u] += gradient[u, lane]


@inner
def sample(gates: Gates, path: np.ndarray, step: int, draw_of: np.ndarray, draws: int) -> None:
    """Make the gates of the layers on a path. `draw_of`, `(groups, LANES)`, holds each lane's draw."""
    layers, groups, units, _ = gates.values.shape
    for layer in path[:layers]:
        own = layer - gates.shift
        for group in range(groups):
            values, unscaled = vectors(gates.values[own])[group], vectors(gates.unscaled[own])[group]
            if gates.kind != GIVEN:
                place = vectors(draw_of)[group, 0] + layer * units * draws
                for u in range(units):
                    unscaled[u] = uniform(gates.keys[step], place + u * draws)
                spread(gates.logit[own, step], draw_of[group], gates.values[own, group])
            if gates.kind == HARD:
                for u in range(units):
                    unscaled[u] = where(unscaled[u] < values[u], 1, 0)
            if gates.kind == RELAXED:
                _relax(values, unscaled, gates.cooling[own, step])
            spread(gates.scale[own, step], draw_of[group], gates.values[own, group])
            for u in range(0 if gates.kind == GIVEN else units):
                values[u] *= unscaled[u]


@inner
def sample_back(gates: Gates, path: np.ndarray, step: int, draw_of: np.ndarray) -> None:
    """Carry the gradient of the gates' values into what was drawn, and clear it."""
    layers, groups, units, _ = gates.of_values.shape
    for layer in path[:layers]:
        own = layer - gates.shift
        for group in range(groups):
            gradient = vectors(gates.of_values[own])[group]
            values, unscaled = vectors(gates.values[own])[group], vectors(gates.unscaled[own])[group]
            if gates.of_logit.size:
                cooling = gates.cooling[own, step]
                for u in range(units):
                    values[u] *= gradient[u] * (1 - unscaled[u]) * cooling  # now the logit's gradient
                _collect(gates.values[own, group], draw_of[group], gates.of_logit[own, step])
            if gates.of_scale.size:
                for u in range(0 if gates.kind == GIVEN else units):
                    gradient[u] *= unscaled[u]
                _collect(gates.of_values[own, group], draw_of[group], gates.of_scale[own, step])
            for u in range(units):
                gradient[u] = floats(0)


@inner
def last_live(gates: Gates, step: int, draw_of: np.ndarray, draws: int, least: float) -> int:
    """Find the last block with a relaxed gate above `least`. A layer's units share their logit and their scale."""
    layers, groups, units, _ = gates.values.shape
    spare, luckiest = gates.values[0, 0, :1], vectors(gates.unscaled[0])[0, :1]
    for layer in range(layers - 1, 0, -1):
        for group in range(groups):
            place, lowest = vectors(draw_of)[group, 0] + layer * units * draws, floats(1)
            for u in range(units):
                lowest = at_most(lowest, uniform(gates.keys[step], place + u * draws))
            luckiest[0] = lowest
            spread(gates.logit[layer, step], draw_of[group], spare)
            _relax(vectors(spare)[0], luckiest, gates.cooling[layer, step])
            spread(gates.scale[layer, step], draw_of[group], spare)
            if total(where(vectors(spare)[0, 0] * luckiest[0] > least, 1, 0)):
                return layer
    return 0
