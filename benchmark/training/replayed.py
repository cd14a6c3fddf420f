"""Trains on a GPU with each step as one CUDA graph: hundreds of launches would cost more than their work."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from benchmark.training.batches import pieces
from benchmark.training.learner import SideBySide
from benchmark.training.trainer import Trainer
from methods.core.base import Method
from methods.core.randomness import Streams

LANES = 16
"""How many trainers share a GPU at once. One small network's kernels leave most of it idle."""
_TURN = 32  # steps that one trainer queues before the next does
_SPARE_LAYERS = 2  # recorded beyond a network's reach, into which it can grow during a turn


class _Recording:
    """One step as a CUDA graph. It keeps all that the graph reads, since a graph holds only addresses."""

    def __init__(
        self, step: Callable[[Tensor, Tensor, Streams], None], x: Tensor, y: Tensor, random: Streams
    ) -> None:
        self._x, self._y, self._random = x.clone(), y.clone(), random
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph, stream=torch.cuda.current_stream()):
            step(self._x, self._y, random)  # recorded, and not run

    def replay(self, x: Tensor, y: Tensor) -> None:
        self._x.copy_(x)
        self._y.copy_(y)
        self._graph.replay()


class ReplayedTrainer(Trainer):
    """Trains a built-in method's networks with a `PackedAdamW`, and records their step again when its depth changes."""

    model: Method

    def advance(self, budget: int) -> None:
        _take_turns([self], budget)

    def turns(self, budget: int) -> Iterator[range]:
        """Queue the steps up to `budget` on the current stream, a few at a time, and give those of each turn."""
        self.model.train()
        steps = range(self.step, budget)
        batches = self._feed.batches(steps, self._setup.sizes.batch_size)
        recording, recorded_layers = None, 0
        for turn in pieces(steps, _TURN):
            some = itertools.islice(batches, len(turn))
            layers = self._layers_to_record(recorded_layers)
            if recording is None or layers != recorded_layers:
                recording = None  # first, since torch frees the stream's cuBLAS workspace with a graph
                with self._fixed(layers, turn.start) as random:
                    x, y = next(some)
                    self._take_step(x, y, random)  # which makes the blocks, the moments and the workspaces
                    recording = _Recording(self._take_step, x, y, random)
                recorded_layers = layers
            for x, y in some:
                recording.replay(x, y)
            yield turn
        self.step = budget

    def _layers_to_record(self, recorded: int) -> int:
        """Those recorded, for as long as about the right number of them is spare."""
        wanted = self.model.layers_in_reach() + _SPARE_LAYERS
        most = self.model.problem.max_depth
        return recorded if min(wanted - 1, most) <= recorded <= wanted + 1 else min(wanted, most)

    @contextlib.contextmanager
    def _fixed(self, layers: int, step: int) -> Iterator[Streams]:
        self.model.fixed_layers = layers
        try:
            with self._randomness("train", step) as random, torch.enable_grad():
                yield random
        finally:
            self.model.fixed_layers = 0


class Lanes(SideBySide):
    """Trainers of one network each, whose steps overlap on the GPU. None affects another's numbers."""

    _learners: Sequence[ReplayedTrainer]

    def advance(self, budget: int) -> None:
        for first in range(0, len(self), LANES):
            _take_turns(self._learners[first : first + LANES], budget)


def _take_turns(trainers: Sequence[ReplayedTrainer], budget: int) -> None:
    running = {lane(number): trainer.turns(budget) for number, trainer in enumerate(trainers)}
    torch.cuda.synchronize()  # the lanes read what the main stream wrote
    try:
        while running:
            for stream, turns in list(running.items()):
                with torch.cuda.stream(stream):
                    if next(turns, None) is None:
                        del running[stream]
    finally:
        torch.cuda.synchronize()


@functools.cache
def lane(number: int) -> torch.cuda.Stream:
    """The same few streams serve a whole process, because cuBLAS keeps a workspace for each that it has seen."""
    return torch.cuda.Stream()
