"""Whole steps of training, and whole predictions, of one MLP."""

from typing import NamedTuple

import numpy as np

from methods.core.backbones.base import HEAD
from methods.kernel import layers
from methods.kernel.adamw import VALUE, AdamW, update
from methods.kernel.compiling import entry, inlined, inner
from methods.kernel.gates import Gates, last_live, sample, sample_back, spread
from methods.kernel.layers import ROWS, VECTORS, Linear
from methods.kernel.likelihoods import Noise, categorical, gaussian, mixture
from methods.kernel.maths import sine_of_turns
from methods.kernel.vectors import LANES, floats, total, vectors

_SLOPE = 0.01  # of the leaky ReLU
NOISE = HEAD - 1
"""Stands among the layers' numbers for the likelihood's noise."""


class Weights(NamedTuple):
    """Each is a parameter as `adamw.py` keeps it."""

    stem: np.ndarray
    blocks: np.ndarray
    """One for each block that has been made."""
    head: np.ndarray
    noise: np.ndarray
    """It is empty for a classifier."""
    steps: np.ndarray
    """`(layers, 1)`: the counts of their updates, by layer number."""
    outputs: int


class Routes(NamedTuple):
    """A method's `Draw` for many steps, without its gates. In a prediction, each of its draws is a step."""

    used: np.ndarray
    """`(blocks, steps)`."""
    path: np.ndarray
    """Room for the numbers of the layers that a step uses, from the stem."""
    shut_below: float
    """0 for none."""
    linear_stem: bool
    draws: int
    draw_of: np.ndarray
    shares: np.ndarray
    """`(steps, depths)` if the head reads every depth, and otherwise `(steps, 0)`."""
    ridge: np.ndarray
    """`(steps, layers or 0)`. It has been divided by the number of rows."""
    of_shares: np.ndarray
    of_ridge: np.ndarray


class Sites(NamedTuple):
    """An array for the gates at each site of a `Route`."""

    inputs: np.ndarray
    before: np.ndarray
    after: np.ndarray
    carry: np.ndarray


class Examples(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    """Labels too are floats."""
    sources: np.ndarray
    waves: np.ndarray
    """These two are the `Embedding`'s."""


class Turn(NamedTuple):
    """Memory for the rows that are on their way through the network."""

    x: np.ndarray
    targets: np.ndarray
    """`(2, ROWS)`: the targets, and 1 for the rows that are not padding."""
    sums: np.ndarray
    states: np.ndarray
    """For each layer on the path, these two are before its activation and after its gates."""
    out: np.ndarray
    of_state: np.ndarray
    """The gradient of the state that the backward pass has reached."""
    delta: np.ndarray
    turned_delta: np.ndarray
    turned_out: np.ndarray
    spare: np.ndarray


class Gradients(NamedTuple):
    """The gradients of `Weights` in the current step. Each starts with an axis of size 1, but for the blocks'."""

    stem: np.ndarray
    blocks: np.ndarray
    """If a batch is one turn, each block is updated as soon as it has its gradient, and all share one."""
    head: np.ndarray
    noise: np.ndarray


class _Step(NamedTuple):
    """What the backward pass needs to know of a step."""

    path: np.ndarray
    slope: float
    """That of the stem's activation."""
    batch: int
    shares: np.ndarray
    of_shares: np.ndarray
    ridge: np.ndarray
    of_ridge: np.ndarray


@inner
def _find_path(used: np.ndarray, path: np.ndarray) -> int:
    """Write the numbers of the stem and of the blocks that are used, and count them."""
    depth = 1
    for block in range(len(used)):
        if used[block]:
            path[depth] = block + 1
            depth += 1
    return depth


@inner
def _load(examples: Examples, picks: np.ndarray, x: np.ndarray, targets: np.ndarray) -> None:
    """Take the rows that are picked, and embed them. A turn's other rows repeat its first."""
    columns = examples.x.shape[1]
    for i in range(ROWS):
        pick = picks[i if i < len(picks) else 0]
        targets[0, i], targets[1, i] = examples.y[pick], i < len(picks)
        row = examples.x[pick]
        for u in range(columns):
            x[u, i] = row[u]
    for k in range(len(examples.sources)):
        frequency, phase, amplitude = examples.waves[0, k], examples.waves[1, k], examples.waves[2, k]
        source = vectors(x)[examples.sources[k]]
        for j in range(VECTORS):
            vectors(x)[columns + k, j] = amplitude * sine_of_turns(frequency * source[j] + phase)


@inlined
def _stem(weights: Weights, gates: Sites, turn: Turn, first: int) -> Linear:
    return Linear(weights.stem, len(turn.of_state), turn.x, gates.inputs[0], first, turn.spare)


@inlined
def _head(weights: Weights, gates: Sites, turn: Turn, first: int, place: int) -> Linear:
    """Give the head as it reads the state at this place on the path."""
    return Linear(weights.head, weights.outputs, turn.states[place], gates.before[HEAD], first, turn.spare)


@inner
def _forward(weights: Weights, gates: Sites, path: np.ndarray, turn: Turn, first: int, slope: float) -> None:
    """Go from the stem's sums, which draws can share, to the last state. `slope` is the stem's."""
    layers.join(turn.sums[0], slope, gates.after[0], turn.x[:0], gates.carry[0], first, turn.states[0])
    for i in range(1, len(path)):
        layer, h, z = path[i], turn.states[i - 1], turn.sums[i]
        layers.dense(
            Linear(weights.blocks[layer - 1], len(z), h, gates.before[layer - 1], first, turn.spare), z
        )
        layers.join(z, _SLOPE, gates.after[layer], h, gates.carry[layer], first, turn.states[i])


@inner
def _loss(weights: Weights, noise: Noise, of_noise: np.ndarray, turn: Turn, weight: float) -> float:
    """Give the sum of the rows' NLL, and turn their outputs into its gradient times `weight`."""
    nll, log_noise = floats(0), weights.noise[VALUE, 0]
    for j in range(VECTORS):
        out = vectors(turn.out)[: weights.outputs, j]
        y, present = vectors(turn.targets)[0, j], vectors(turn.targets)[1, j]
        if not len(log_noise):
            nll += present * categorical(out, y, weight * present)
        elif weights.outputs == 2:
            nll += present * gaussian(noise, log_noise, of_noise, out, y, weight * present)
        else:
            spare = vectors(turn.spare)[:, j]
            nll += present * mixture(noise, log_noise, of_noise, out, y, weight * present, spare)
    return total(nll)


@inner
def _update(
    adamw: AdamW, weights: np.ndarray, gradient: np.ndarray, steps: np.ndarray, step: _Step, layer: int
) -> None:
    if len(step.ridge):
        step.of_ridge[layer] = layers.add_ridge(weights, gradient, step.ridge[layer])
    update(adamw, weights, gradient, steps[layer])


@inner
def _backward(
    weights: Weights,
    of_weights: Gradients,
    adamw: AdamW,
    noise: Noise,
    gates: Sites,
    of_gates: Sites,
    step: _Step,
    turn: Turn,
    first: int,
) -> None:
    """Add these rows' part of the gradients of the batch's mean NLL. The first turn writes those of the weights.

    The last turn updates each layer's weights as it leaves them, while they are in the nearest cache.
    """
    of_state, delta, top = turn.of_state, turn.delta, len(step.path) - 1
    is_last = first * LANES + ROWS >= step.batch
    for u in range(len(of_state)):
        for j in range(VECTORS):
            vectors(of_state)[u, j] = floats(0)
    for i in range(top, -1, -1):
        layer = step.path[i]
        if len(step.shares) or i == top:
            head = _head(weights, gates, turn, first, i)
            layers.dense(head, turn.out)
            share = step.shares[layer] if len(step.shares) else 1
            nll = _loss(weights, noise, of_weights.noise[0], turn, share / step.batch)
            if len(step.shares):
                step.of_shares[layer] += nll / step.batch
            adds = first > 0 or i < top
            layers.dense_back(
                head, turn.out, turn.turned_out, of_weights.head[0], adds, of_gates.before[HEAD], of_state
            )
        after, of_after = gates.after[layer], of_gates.after[layer]
        layers.branch_back(turn.sums[i], _SLOPE if i else step.slope, after, of_after, first, of_state, delta)
        if i:
            h, own = turn.states[i - 1], min(layer, len(of_weights.blocks)) - 1
            layers.carry_back(h, gates.carry[layer], of_gates.carry[layer], first, of_state)
            dense = Linear(
                weights.blocks[layer - 1], len(of_state), h, gates.before[layer - 1], first, turn.spare
            )
            gradient, of_gate, of_h = of_weights.blocks[own : own + 1], of_gates.before[layer - 1], of_state
        else:
            dense = _stem(weights, gates, turn, first)
            gradient, of_gate, of_h = of_weights.stem, of_gates.inputs[0], of_state[:0]
        layers.dense_back(dense, delta, turn.turned_delta, gradient[0], first > 0, of_gate, of_h)
        if is_last:
            _update(adamw, dense.weights, vectors(gradient)[0], weights.steps, step, layer)
    if is_last:
        _update(adamw, weights.head, vectors(of_weights.head)[0], weights.steps, step, np.intp(HEAD))


@entry
def train(
    weights: Weights,
    of_weights: Gradients,
    turn: Turn,
    noise: Noise,
    adamws: tuple[AdamW, AdamW],
    examples: Examples,
    picks: np.ndarray,
    start: int,
    routes: Routes,
    inputs: Gates,
    before: Gates,
    after: Gates,
    carry: Gates,
) -> tuple[int, int]:
    """Take a step for each line of `picks`, along the routes from `start` on. `adamws` are for weights and noise.

    It stops at a step that needs a block which has not been made. It gives the steps taken and the blocks needed.
    The gates come one by one, because LLVM takes ten times as long over one tuple of them all.
    """
    gates = Sites(inputs.values, before.values, after.values, carry.values)
    of_gates = Sites(inputs.of_values, before.of_values, after.of_values, carry.of_values)
    slope, draw_of, (steps, batch) = 1.0 if routes.linear_stem else _SLOPE, routes.draw_of, picks.shape
    for step in range(start, start + steps):
        blocks = len(routes.used)
        if routes.shut_below:
            blocks = last_live(after, step, draw_of, routes.draws, routes.shut_below)
        path = routes.path[: _find_path(routes.used[:blocks, step], routes.path)]
        if path[-1] > len(weights.blocks):
            return step - start, path[-1]
        if inputs.values.size:
            sample(inputs, path, step, draw_of, routes.draws)
        if before.values.size:
            sample(before, path, step, draw_of, routes.draws)
        if after.values.size:
            sample(after, path, step, draw_of, routes.draws)
        if carry.values.size:
            sample(carry, path, step, draw_of, routes.draws)

        tables = routes.shares[step], routes.of_shares[step], routes.ridge[step], routes.of_ridge[step]
        this = _Step(path, slope, batch, *tables)
        for row in range(0, batch, ROWS):
            first = row // LANES
            _load(examples, picks[step - start, row : row + ROWS], turn.x, turn.targets)
            layers.dense(_stem(weights, gates, turn, first), turn.sums[0])
            _forward(weights, gates, path, turn, first, slope)
            _backward(weights, of_weights, adamws[0], noise, gates, of_gates, this, turn, first)
        if weights.noise.size:
            update(adamws[1], weights.noise, vectors(of_weights.noise)[0], weights.steps[NOISE])
            vectors(of_weights.noise)[0, 0] = floats(0)

        if inputs.of_values.size:
            sample_back(inputs, path, step, draw_of)
        if before.of_values.size:
            sample_back(before, path, step, draw_of)
        if after.of_values.size:
            sample_back(after, path, step, draw_of)
        if carry.of_values.size:
            sample_back(carry, path, step, draw_of)
    return steps, 0


@inner
def _forward_drawn(
    weights: Weights, gates: Sites, path: np.ndarray, turn: Turn, slope: float, known: bool
) -> None:
    """Give `_forward`'s very result under one draw, with less work.

    With `known`, the first block's sums are those of the draw before. Later blocks pass over their shut units.
    """
    first: int = np.intp(0)  # type: ignore[assignment]  # Numba would compile its callees again for a literal
    layers.join(turn.sums[0], slope, gates.after[0], turn.x[:0], gates.carry[0], first, turn.states[0])
    for i in range(1, len(path)):
        layer, h, z = path[i], turn.states[i - 1], turn.sums[i]
        block = Linear(weights.blocks[layer - 1], len(z), h, gates.before[layer - 1], first, turn.spare)
        if i > 1:
            layers.dense_where_open(block, gates.after[layer], z)
        elif not known:
            layers.dense(block, z)
        layers.join(z, _SLOPE, gates.after[layer], h, gates.carry[layer], first, turn.states[i])


@inner
def _starts_alike(used: np.ndarray, drawn: Sites, draw: int) -> bool:
    """Whether the first block reads in this draw what it read in the one before."""
    if (
        not (draw and len(used) and used[0, draw] and used[0, draw - 1])
        or drawn.inputs.size
        or drawn.before.size
    ):
        return False
    changes = 0
    for u in range(drawn.after.shape[3]):
        changes += drawn.after[0, draw, 0, u] != drawn.after[0, draw - 1, 0, u]
    return not changes


@entry
def predict(
    weights: Weights,
    turn: Turn,
    examples: Examples,
    picks: np.ndarray,
    routes: Routes,
    drawn: Sites,
    gates: Sites,
    out: np.ndarray,
) -> None:
    """Write `(outputs, components, rows)`, with the rows padded to whole turns. A component is a draw or a depth.

    `drawn` has the gates of every draw, `(layers, draws, 1, units or 1)`, and `gates` has room for those of one.
    """
    slope, every_depth = 1.0 if routes.linear_stem else _SLOPE, routes.shares.size > 0
    for row in range(0, len(picks), ROWS):
        first = row // LANES
        _load(examples, picks[row : row + ROWS], turn.x, turn.targets)
        for draw in range(routes.used.shape[1]):
            path = routes.path[: _find_path(routes.used[:, draw], routes.path)]
            for site in range(len(drawn)):
                for layer in range(len(drawn[site])):
                    spread(drawn[site][layer, draw], routes.draw_of[0], gates[site][layer, 0])
            if draw == 0 or gates.inputs.size:
                layers.dense(_stem(weights, gates, turn, first), turn.sums[0])
            _forward_drawn(weights, gates, path, turn, slope, _starts_alike(routes.used, drawn, draw))
            for i in range(0 if every_depth else len(path) - 1, len(path)):
                layers.dense(_head(weights, gates, turn, first, i), turn.out)
                for k in range(weights.outputs):
                    line = vectors(out[k])[i if every_depth else draw]
                    for j in range(VECTORS):
                        line[first + j] = vectors(turn.out)[k, j]
