"""Each network's own stream of training batches."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from benchmark.training.learner import Rows

_CHUNK_VALUES = 1 << 20


class Shuffler:
    """Row indices in one shuffled epoch after another."""

    def __init__(self, rows: int, seed: Sequence[int]) -> None:
        self._rows = np.arange(rows)
        self._generator = np.random.default_rng(seed)
        self._waiting = self._rows[:0]

    def take(self, count: int) -> np.ndarray:
        if count > len(self._waiting):
            epochs = math.ceil((count - len(self._waiting)) / len(self._rows))
            fresh = self._generator.permuted(np.tile(self._rows, (epochs, 1)), axis=1)
            self._waiting = np.concatenate([self._waiting, fresh.ravel()])
        taken, self._waiting = self._waiting[:count], self._waiting[count:]
        return taken


def batches(
    data: Sequence[Rows], seeds: Sequence[Sequence[int]], steps: int, size: int, device: torch.device
) -> Iterator[tuple[Tensor, Tensor]]:
    """Inputs `(networks, size, ...)` and targets `(networks, size)` for each step.

    Batches run on from one epoch into the next, so all are full: there is no last batch of one row, and a table
    with fewer rows than a batch repeats them. Rows are gathered, and sent to the device, many steps at a time.
    """
    shufflers = [Shuffler(len(rows.targets), seed) for rows, seed in zip(data, seeds, strict=True)]
    chunk = max(1, _CHUNK_VALUES // (len(data) * size * data[0].inputs[0].size))
    for start in range(0, steps, chunk):
        count = min(chunk, steps - start)
        picks = [shuffler.take(count * size).reshape(count, size) for shuffler in shufflers]
        inputs = stack(
            [rows.inputs.take(pick, axis=0) for rows, pick in zip(data, picks, strict=True)], axis=1
        )
        targets = stack([rows.targets.take(pick) for rows, pick in zip(data, picks, strict=True)], axis=1)
        yield from zip(inputs.to(device), targets.to(device), strict=True)


def stack(arrays: Sequence[np.ndarray], axis: int = 0) -> Tensor:
    """Stack into memory that torch allocated: BLAS rounds differently at another alignment."""
    shape = (*arrays[0].shape[:axis], len(arrays), *arrays[0].shape[axis:])
    out = torch.empty(shape, dtype=torch.float32 if arrays[0].dtype.kind == "f" else torch.int64)
    np.stack(arrays, axis=axis, out=out.numpy())
    return out
