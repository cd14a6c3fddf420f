"""What a method may ask of a backbone, and the walk down its blocks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from methods.devices import send
from methods.problem import Problem

Rule = Callable[[int, Tensor], tuple[Tensor, Tensor | None]]
"""Maps a layer's number and its input h to `(branch, gate)`, for `h + gate * branch`. None is an open gate."""

HEAD = -1
"""The head's layer number. The stem is layer 0, and the blocks follow it."""


class Backbone(nn.Module, ABC):
    """A stem, residual blocks and a linear head, for one or more networks.

    Activations are `(networks, rows, draws, ..., units)`, and only the backbone knows what `...` holds. Gates are
    `(networks, draws, units)`; their last two axes may be 1. A block gets its weights when first reached, from its
    network's seed and its own number, so they do not depend on when that happens.
    """

    def __init__(self, problem: Problem, seeds: Sequence[int]) -> None:
        super().__init__()
        self.problem = problem
        self.seeds = tuple(seeds)
        self.blocks = nn.ModuleList()
        self.used = np.zeros((0, len(seeds)), dtype=bool)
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
    def squared_norm(self, layer: int) -> Tensor:
        """The sum of a layer's squared weights, without biases, `(networks,)`."""

    @abstractmethod
    def count_parameters(self, depth: int) -> int:
        """The size of one network with this many layers before the head."""

    @abstractmethod
    def _new_block(self, layer: int) -> nn.Module: ...

    @abstractmethod
    def _spread(self, gate: Tensor) -> Tensor:
        """A view of a gate that broadcasts against activations."""

    def block(self, layer: int, h: Tensor) -> Tensor:
        """F(h) of block `layer`, counted from 1, for the first `len(h)` networks."""
        return self.blocks[layer - 1](h)

    def gate(self, h: Tensor, gate: Tensor) -> Tensor:
        return h * self._spread(gate)

    def grow(self, blocks: int) -> None:
        while len(self.blocks) < blocks:
            block = self._new_block(len(self.blocks) + 1)
            self.blocks.append(block.to(next(self.parameters())).train(self.training))

    def descend(
        self,
        h: Tensor,
        used: np.ndarray,
        rule: Rule | None = None,
        watch: Callable[[Tensor], None] | None = None,
    ) -> Tensor:
        """Apply `h <- h + gate * branch` for each block that a network uses; `used` is `(blocks, networks)`.

        Networks drop off the end of the batch after their last block, so `rule` and `watch` (which sees each
        block's result) get the first `len(h)` networks only. Cohorts ordered by falling depth waste nothing.
        """
        self.used = used
        self.grow(len(used))
        last_user = (used * np.arange(1, used.shape[1] + 1)).max(axis=1, initial=0)
        counts = np.maximum.accumulate(last_user[::-1])[::-1].tolist()
        finished = []
        for layer, (count, users) in enumerate(zip(counts, used.sum(axis=1).tolist(), strict=True), start=1):
            if users == 0:
                continue
            if count < len(h):
                h, rest = h.split_with_sizes([count, len(h) - count])
                finished.append(rest)
            branch, gate = rule(layer, h) if rule else (self.block(layer, h), None)
            if users < count:
                mask = send(used[layer - 1, :count, None, None], h.device, h.dtype)
                gate = mask if gate is None else gate * mask
            h = h + branch if gate is None else torch.addcmul(h, branch, self._spread(gate))
            if watch:
                watch(h)
        if not finished:
            return h
        return torch.cat([h, *(rest.expand(-1, *h.shape[1:]) for rest in reversed(finished))])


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
