"""What a method may ask of a backbone, and the walk along a route through it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from methods.core.devices import send
from methods.core.gates import Bernoulli
from methods.core.problem import Problem

HEAD = -1
"""The head's layer number. The stem is layer 0, and the blocks follow it."""
SITES = ("inputs", "before", "after", "carry")
"""The gates of a route, in the order in which they are sampled."""


@dataclass(frozen=True)
class Route:
    """How a pass goes through a backbone. Each block that a network uses does `h <- carry h + after F(before h)`.

    Gates are `(layers, networks, draws, units)`, and their last two axes may be 1. None is an open gate. A
    backbone is given only their values, which `Method.sampled_route` takes from any distribution.
    """

    used: np.ndarray
    """`(blocks, networks)`."""
    after: Tensor | Bernoulli | None = None
    """By layer, from the stem."""
    carry: Tensor | Bernoulli | None = None
    """By layer. The stem carries nothing, so its entry is not read."""
    before: Tensor | Bernoulli | None = None
    """For each block, and then for the head."""
    inputs: Tensor | Bernoulli | None = None
    """The stem's `before`: one layer, whose units are features or channels."""
    linear_stem: bool = False
    every_depth: bool = False
    """Whether the head reads the stem and each block, giving components in place of draws."""
    shut_below: float | None = None
    """With this, a pass ends at the last block in which some `after` gate is larger."""
    live: Tensor | None = None
    """In a step of fixed shapes, `used` is only a bound. This says on the device which blocks are used, and `after`
    shuts the others."""


class BaseBackbone(nn.Module, ABC):
    """A stem, residual blocks and a linear head, for one or more networks.

    Activations are `(networks, rows, draws, ..., units)`, and only the backbone knows what `...` holds. A block
    gets its weights when first reached, from its network's seed and its own number, so they do not depend on when
    that happens.
    """

    first: nn.Module
    last: nn.Module
    """The stem's layer and the head's."""

    def __init__(self, problem: Problem, seeds: Sequence[int]) -> None:
        super().__init__()
        self.problem = problem
        self.seeds = tuple(seeds)
        self.blocks = nn.ModuleList()
        self.used: np.ndarray | Tensor = np.zeros((0, len(seeds)), dtype=bool)
        """The `(blocks, networks)` that the last pass used."""

    @abstractmethod
    def arrange(self, x: Tensor) -> Tensor:
        """Lay out inputs `(networks, rows, draws, *input_shape)` like activations, so that they can be gated."""

    @abstractmethod
    def stem(self, x: Tensor, activate: bool = True) -> Tensor: ...

    @abstractmethod
    def head(self, h: Tensor) -> Tensor:
        """Outputs `(networks, rows, draws, outputs)`."""

    @abstractmethod
    def count_parameters(self, depth: int) -> int:
        """The size of one network with this many layers before the head."""

    @abstractmethod
    def _new_block(self, layer: int) -> nn.Module: ...

    @abstractmethod
    def _spread(self, gate: Tensor, h: Tensor) -> Tensor:
        """A view of a gate that broadcasts against these activations."""

    def block(self, layer: int, h: Tensor) -> Tensor:
        """F(h) of block `layer`, counted from 1, for the first `len(h)` networks."""
        return self.blocks[layer - 1](h)

    def joined(self, layer: int, h: Tensor, inputs: Tensor, gate: Tensor | None) -> Tensor:
        """h + gate F(inputs), for block `layer`."""
        branch = self.block(layer, inputs)
        return h + branch if gate is None else torch.addcmul(h, branch, self._spread(gate, branch))

    def gate(self, h: Tensor, gate: Tensor) -> Tensor:
        """`gate` is `(networks, draws, units)`."""
        return h * self._spread(gate, h)

    def squared_norm(self, layer: int) -> Tensor:
        """The sum of a layer's squared weights, without biases, `(networks,)`."""
        module: Any = self.last if layer == HEAD else self.blocks[layer - 1] if layer else self.first
        return module.squared_norm()

    def grow(self, blocks: int) -> None:
        while len(self.blocks) < blocks:
            block = self._new_block(len(self.blocks) + 1)
            self.blocks.append(block.to(next(self.parameters())).train(self.training))

    def take(self, route: Route) -> None:
        """Begin a pass."""
        self.used = route.used if route.live is None else route.live
        self.grow(len(route.used))

    def forward(self, x: Tensor, route: Route) -> Tensor:
        """Outputs `(networks, rows, components, outputs)`, from inputs that have been arranged."""
        self.take(route)
        inputs, before, after = map(_by_layer, (route.inputs, route.before, route.after))
        h = self._through(after, 0, self.stem(self._through(inputs, 0, x), not route.linear_stem))
        finished, outputs = [], [self.head(h)] if route.every_depth else []
        carry, networks = _by_layer(route.carry), len(h)
        for layer, count, users in _prefixes(route.used):
            if count < len(h):
                h, rest = h.split_with_sizes([count, len(h) - count])
                finished.append(rest)
            gate, kept = (gates[layer][:count] if gates else None for gates in (after, carry))
            if users < count:
                mask = send(self.used[layer - 1, :count, None, None], h.device, h.dtype)
                gate = mask if gate is None else gate * mask
                kept = None if kept is None else kept * mask + 1 - mask
            carried = h if kept is None else self.gate(h, kept)
            h = self.joined(layer, carried, self._through(before, layer - 1, h), gate)
            if route.every_depth:
                outputs.append(pad(self.head(h), (0, 0, 0, 0, 0, 0, 0, networks - count)))
        if route.every_depth:
            return torch.cat(outputs, dim=2)
        if finished:
            h = torch.cat([h, *(rest.expand(-1, *h.shape[1:]) for rest in reversed(finished))])
        return self.head(self._through(before, len(route.used), h))

    def _through(self, gates: Sequence[Tensor], layer: int, h: Tensor) -> Tensor:
        return self.gate(h, gates[layer][: len(h)]) if gates else h


def _by_layer(gates: Tensor | Bernoulli | None) -> Sequence[Tensor]:
    assert not isinstance(gates, Bernoulli)
    return () if gates is None else gates.unbind()


def _prefixes(used: np.ndarray) -> Iterator[tuple[int, int, int]]:
    """Each block in use: its number, how many of the first networks have yet to finish, and how many use it.

    Networks drop off the end of the batch after their last block, so cohorts ordered by falling depth waste nothing.
    """
    last_user = (used * np.arange(1, used.shape[1] + 1)).max(axis=1, initial=0)
    counts = np.maximum.accumulate(last_user[::-1])[::-1].tolist()
    for layer, (count, users) in enumerate(zip(counts, used.sum(axis=1).tolist(), strict=True), start=1):
        if users:
            yield layer, count, users


def blocks_within(depths: np.ndarray) -> np.ndarray:
    """The `(blocks, networks)` used by networks of these depths, the stem being their first layer."""
    return np.arange(1, depths.max())[:, None] < depths


def initial_weights(seed: int, layer: int, shape: tuple[int, ...], fan_in: int) -> Tensor:
    """Uniform within ±1/sqrt(fan_in), as torch's layers start, and 1/sqrt(l) of that for block l.

    The taper keeps activations in range at any depth without normalisation, and needs no total depth.
    """
    bound = (fan_in * max(layer, 1)) ** -0.5
    generator = np.random.default_rng([seed, layer - HEAD])
    return torch.tensor(generator.uniform(-bound, bound, shape), dtype=torch.float32)
