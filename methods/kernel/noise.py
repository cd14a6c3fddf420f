"""The numbers of `Streams`, for many steps of one network at once."""

import functools

import numpy as np
import torch
from torch import Tensor

from methods.core.randomness import BOOSTS, GOLDEN, EveryLevel, Randomness, Streams, as_gates
from methods.kernel.compiling import entry, inlined
from methods.kernel.maths import inverse_root, log, sine_of_turns
from methods.kernel.vectors import LANES, Vector, to_floats, vectors

_CPU = torch.device("cpu")
_WORD = 2**32 - 1


def padded(count: int) -> int:
    """Round up to whole vectors."""
    return -(-count // LANES) * LANES


class Steps(Randomness):
    """One network's `Streams`, with a step in the place of each network of a cohort."""

    def __init__(self, seed: int, steps: range) -> None:
        super().__init__([seed, steps.start], _CPU)
        self._key, self._steps, self._calls = seed, steps, 0
        self.shared_noise: tuple[int, ...] | None = None
        """The shape of any noise that had no axis of networks, and so was the same for all the steps."""

    def next_keys(self) -> np.ndarray:
        """Give each step's key for the next call. A few more follow, to fill whole vectors."""
        self._calls += 1
        keys = np.empty(padded(len(self._steps)), np.uint32)
        _fill_keys(self._key, self._steps.start, self._calls, keys)
        return keys

    def uniform(self, *shape: int) -> Tensor:
        return self._looked_up("uniform", shape)

    def normal(self, *shape: int) -> Tensor:
        return self._looked_up("normal", shape)

    def logistic(self, *shape: int) -> Tensor:
        return self._looked_up("logistic", shape)

    def gumbel(self, *shape: int) -> Tensor:
        return self._looked_up("gumbel", shape)

    def _looked_up(self, distribution: str, shape: tuple[int, ...]) -> Tensor:
        sides = as_gates(shape, len(self._steps))
        if sides is None:
            self.shared_noise = shape
            return getattr(super(), distribution)(*shape)
        out = torch.empty(sides, dtype=torch.float32)
        _fill_noise(_values(distribution), self.next_keys(), out.numpy(), out.numpy().view(np.uint32))
        return out.view(shape)

    head_last = Streams.head_last

    def log_gamma(self, concentration: Tensor, draws: int) -> Tensor:
        keys = self.next_keys()
        kinds, layers, steps, _ = concentration.shape
        shapes = np.ones((kinds, layers, len(keys)), np.float32)
        shapes[..., :steps] = concentration.detach().numpy()[..., 0]
        out = np.empty((2, kinds, layers, draws, len(keys)), np.float32)
        _fill_tangents(shapes, keys.reshape(1, -1), out)
        intercept, slope = torch.from_numpy(out[..., :steps].swapaxes(3, 4))
        return torch.addcmul(intercept, slope, concentration)


@functools.cache
def _values(distribution: str) -> np.ndarray:
    """A draw has 16 bits, so looking its value up is exact, and much quicker than working it out."""
    return getattr(EveryLevel(0, _CPU), distribution)().numpy()


@inlined
def _mixed(word: Vector) -> Vector:
    """This is the hash of `randomness.py`, for a vector of words or one number."""
    word = word & _WORD
    word = (word ^ word >> 16) * 0x7FEB352D & _WORD
    word = (word ^ word >> 15) * 0x846CA68B & _WORD
    return word ^ word >> 16


@inlined
def _level(key: Vector, place: Vector) -> Vector:
    return _mixed(key ^ place * GOLDEN) >> 16


@inlined
def uniform(key: Vector, place: Vector) -> Vector:
    """The place of a unit's number in a draw is `(layer * units + unit) * draws + draw`."""
    return to_floats(_level(key, place)) * 2.0**-16 + 2.0**-17


@entry
def _fill_keys(seed: int, first_step: int, call: int, keys: np.ndarray) -> None:
    for step in range(len(keys)):
        keys[step] = _mixed(_mixed(seed ^ _mixed(first_step + step)) + call * GOLDEN)


@entry
def _fill_noise(values: np.ndarray, keys: np.ndarray, out: np.ndarray, levels: np.ndarray) -> None:
    """`out` is `(layers, steps, draws, units)`. `levels` is its memory as words, so that hashing is a loop apart."""
    layers, steps, draws, units = out.shape
    for layer in range(layers):
        for step in range(steps):
            key = keys[step]
            for draw in range(draws):
                for u in range(units):
                    levels[layer, step, draw, u] = _level(key, (layer * units + u) * draws + draw)
            for draw in range(draws):
                for u in range(units):
                    out[layer, step, draw, u] = values[levels[layer, step, draw, u]]


@entry
def _fill_tangents(shapes: np.ndarray, keys: np.ndarray, out: np.ndarray) -> None:
    """Write the intercept and the slope of `Streams.log_gamma` at shapes `(kinds, layers, steps)`."""
    _, kinds, layers, draws, _ = out.shape
    for kind, layer, draw in np.ndindex(kinds, layers, draws):
        place = (layer * kinds + kind) * (BOOSTS + 2) * draws + draw
        for part in range(vectors(keys).shape[1]):
            shape, key = vectors(shapes[kind])[layer, part], vectors(keys)[0, part]
            squared = -2 * log(uniform(key, place))
            z = squared * inverse_root(squared) * sine_of_turns(uniform(key, place + draws))
            q, root = z * z, inverse_root(shape + BOOSTS)
            second, third = (q + 2) * (-1 / 6), z * (q + 5) * (1 / 36)
            fourth = (q * (6 * q + 59) + 58) * (-1 / 1620)
            value = log(shape + BOOSTS) + root * (z + root * (second + root * (third + root * fourth)))
            slope = (
                root
                * root
                * (1 - root * (z * 0.5 + root * (second + root * (1.5 * third + root * 2 * fourth))))
            )
            for i in range(BOOSTS):
                inverse = 1 / (shape + i)
                term = log(uniform(key, place + (2 + i) * draws)) * inverse
                value += term
                slope -= term * inverse
            vectors(out[0, kind, layer])[draw, part] = value - slope * shape
            vectors(out[1, kind, layer])[draw, part] = slope
