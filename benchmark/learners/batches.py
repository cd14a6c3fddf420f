"""Each network's own stream of training batches."""

import math
from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from benchmark.datasets.dataset import NO_AUGMENTATION
from benchmark.features.encoder import Pixels
from benchmark.learners.learner import Rows
from benchmark.learners.pixels import as_inputs, augmented
from methods.devices import send

_CHUNK_VALUES = {"cpu": 1 << 20, "cuda": 1 << 24}
_TYPES = {"f": torch.float32, "i": torch.int64, "u": torch.uint8}
_RESIDENT: WeakKeyDictionary[Rows, tuple[Tensor, Tensor]] = WeakKeyDictionary()
"""Copies on this process's GPU, which all trainers share for as long as the rows live."""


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


class Feed:
    """The rows of a cohort's networks. On a GPU they are copied there once, and only row numbers follow."""

    def __init__(self, data: Sequence[Rows], device: torch.device, pixels: Pixels) -> None:
        self._data, self._device, self._pixels = data, device, pixels

    def batches(
        self, seeds: Sequence[Sequence[int]], steps: int, size: int
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Inputs `(networks, size, ...)` and targets `(networks, size)` for each step.

        Batches run on from one epoch into the next, so all are full: there is no last batch of one row, and a
        table with fewer rows than a batch repeats them. Rows are gathered for many steps at a time.
        """
        data = self._data
        gather = self.gather_on_host if self._device.type == "cpu" else self.gather_on_device
        shufflers = [Shuffler(len(rows.targets), seed) for rows, seed in zip(data, seeds, strict=True)]
        chunk = max(1, _CHUNK_VALUES[self._device.type] // (len(data) * size * data[0].inputs[0].size))
        for start in range(0, steps, chunk):
            count = min(chunk, steps - start)
            picks = np.stack([shuffler.take(count * size).reshape(count, size) for shuffler in shufflers])
            inputs, targets = gather(picks)
            if (augmentation := self._pixels.augmentation) != NO_AUGMENTATION:
                inputs = augmented(inputs, augmentation, np.random.default_rng([*seeds[0], 1, start]))
            yield from zip(as_inputs(inputs, self._pixels), targets, strict=True)

    def gather_on_host(self, picks: np.ndarray) -> tuple[Tensor, Tensor]:
        """The rows numbered `(networks, steps, size)`, with steps as their first axis."""
        pairs = list(zip(self._data, picks, strict=True))
        return (
            stack([rows.inputs.take(pick, axis=0) for rows, pick in pairs], axis=1),
            stack([rows.targets.take(pick) for rows, pick in pairs], axis=1),
        )

    def gather_on_device(self, picks: np.ndarray) -> tuple[Tensor, Tensor]:
        for rows in {rows for rows in self._data if rows not in _RESIDENT}:
            inputs, targets = (stack([part])[0].to(self._device) for part in (rows.inputs, rows.targets))
            _RESIDENT[rows] = inputs, targets
        pairs = list(zip(self._data, send(picks, self._device), strict=True))
        inputs, targets = (torch.stack([_RESIDENT[r][i][pick] for r, pick in pairs], 1) for i in (0, 1))
        return inputs, targets


def stack(arrays: Sequence[np.ndarray], axis: int = 0) -> Tensor:
    """Stack into memory that torch allocated: BLAS rounds differently at another alignment."""
    shape = (*arrays[0].shape[:axis], len(arrays), *arrays[0].shape[axis:])
    out = torch.empty(shape, dtype=_TYPES[arrays[0].dtype.kind])
    np.stack(arrays, axis=axis, out=out.numpy())
    return out
