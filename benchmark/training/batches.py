"""Each network's own stream of training batches. Images are augmented and scaled on their device."""

import functools
import math
from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from benchmark.data.dataset import NO_AUGMENTATION, Augmentation
from benchmark.data.encoder import Pixels
from benchmark.training.learner import Network, Rows
from methods.core.devices import send

_CHUNK_VALUES = {"cpu": 1 << 20, "cuda": 1 << 24}
_SHUFFLED_AT_ONCE = 1 << 14  # rows at least, since seeding a generator costs more than a small epoch
_TYPES = {"f": torch.float32, "i": torch.int64, "u": torch.uint8}
_RESIDENT: WeakKeyDictionary[Rows, tuple[Tensor, Tensor]] = WeakKeyDictionary()
"""Copies on this process's GPU, which all trainers share for as long as the rows live."""


class RowOrder:
    """Row numbers in one shuffled epoch after another. A step's batch follows from the seed and the step alone.

    Batches run on from one epoch into the next, so all are full: there is no last batch of one row, and a table with
    fewer rows than a batch repeats them.
    """

    def __init__(self, rows: int, seed: int) -> None:
        epochs = math.ceil(_SHUFFLED_AT_ONCE / rows)
        self._length = epochs * rows

        @functools.lru_cache(1)
        def shuffled(number: int) -> np.ndarray:
            # Random words with the row's number in their low bits: sorting is several times as fast as shuffling.
            low = np.uint64(2 ** rows.bit_length() - 1)
            words = np.random.SFC64([seed, number]).random_raw((epochs, rows)) & ~low
            words |= np.arange(rows, dtype=np.uint64)
            words.sort()
            return (words & low).view(np.int64).ravel()

        self._shuffled = shuffled

    def batches(self, steps: range, size: int) -> np.ndarray:
        """`(steps, size)`."""
        start, stop, length = steps.start * size, steps.stop * size, self._length
        numbers = range(start // length, math.ceil(stop / length))
        parts = [self._shuffled(n)[max(0, start - n * length) : stop - n * length] for n in numbers]
        return np.concatenate(parts).reshape(-1, size)


class Feed:
    """The rows of a cohort's networks. On a GPU they are copied there once, and only row numbers follow."""

    def __init__(self, networks: Sequence[Network], device: torch.device, pixels: Pixels) -> None:
        self._data = [each.rows for each in networks if each.rows]
        self._orders = [RowOrder(len(each.rows.targets), each.seed) for each in networks if each.rows]
        self._seed, self._device, self._pixels = networks[0].seed, device, pixels

    def picks(self, steps: range, size: int) -> np.ndarray:
        """The rows' numbers, `(networks, steps, size)`."""
        return np.stack([order.batches(steps, size) for order in self._orders])

    def batches(self, steps: range, size: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Inputs `(networks, size, ...)` and targets `(networks, size)`, gathered for many steps at a time."""
        gather = self.gather_on_host if self._device.type == "cpu" else self.gather_on_device
        values = len(self._data) * size * self._data[0].inputs[0].size
        for some in pieces(steps, _CHUNK_VALUES[self._device.type] // values):
            picks = self.picks(some, size)
            inputs, targets = gather(picks)
            if self._pixels.augmentation != NO_AUGMENTATION:
                inputs = self._augmented(inputs, picks.ravel(), some.start * size)
            yield from zip(as_inputs(inputs, self._pixels), targets, strict=True)

    def _augmented(self, images: Tensor, picks: np.ndarray, start: int) -> Tensor:
        """Move and flip one network's images, by their places in its stream, of which `start` is the first.

        An image is flipped in every second epoch, so that it is seen both ways as soon as can be.
        """
        augmentation = self._pixels.augmentation
        generator = np.random.Generator(np.random.PCG64([self._seed, 1]).advance(2 * start))
        moves = (generator.random((len(picks), 2)) * (2 * augmentation.shift + 1)).astype(np.int64)
        epochs = (start + np.arange(len(picks))) // len(self._data[0].targets)
        return augmented(images, augmentation, moves, (picks + epochs) % 2 == 1)

    def gather_on_host(self, picks: np.ndarray) -> tuple[Tensor, Tensor]:
        """The rows numbered `(networks, steps, size)`, with steps as their first axis."""
        pairs = list(zip(self._data, picks, strict=True))
        inputs = stack([rows.inputs[pick] for rows, pick in pairs], axis=1)
        return inputs, stack([rows.targets.take(pick) for rows, pick in pairs], axis=1)

    def gather_on_device(self, picks: np.ndarray) -> tuple[Tensor, Tensor]:
        inputs, targets, starts = self._on_device
        numbers = send(np.ascontiguousarray((picks + starts[:, None, None]).swapaxes(0, 1)), self._device)
        return inputs[numbers], targets[numbers]

    @functools.cached_property
    def _on_device(self) -> tuple[Tensor, Tensor, np.ndarray]:
        """All the networks' inputs and targets, end to end, and where each network's begin."""
        distinct = list(dict.fromkeys(self._data))
        for rows in (rows for rows in distinct if rows not in _RESIDENT):
            _RESIDENT[rows] = whole(rows.inputs, self._device)[0], whole(rows.targets, self._device)[0]
        parts = zip(*(_RESIDENT[rows] for rows in distinct), strict=True)
        inputs, targets = (torch.cat(each) if len(each) > 1 else each[0] for each in parts)
        starts = np.cumsum([0, *(len(rows.targets) for rows in distinct)])
        return inputs, targets, starts[[distinct.index(rows) for rows in self._data]]


def pieces(steps: range, most: int) -> list[range]:
    """Each of at least one step."""
    return [steps[start : start + max(1, most)] for start in range(0, len(steps), max(1, most))]


def stack(arrays: Sequence[np.ndarray], axis: int = 0) -> Tensor:
    """Stack into memory that torch allocated: BLAS rounds differently at another alignment."""
    shape = (*arrays[0].shape[:axis], len(arrays), *arrays[0].shape[axis:])
    out = torch.empty(shape, dtype=_TYPES[arrays[0].dtype.kind])
    np.stack(arrays, axis=axis, out=out.numpy())
    return out


def whole(array: np.ndarray, device: torch.device | str = "cpu") -> Tensor:
    """Copy all of one network's rows to a device, as `(1, rows, ...)`."""
    return stack([np.asarray(array)]).to(device)


def as_inputs(values: Tensor, pixels: Pixels) -> Tensor:
    """Values of any other type than uint8 are inputs already."""
    if values.dtype != torch.uint8:
        return values
    if len(pixels.means) == 1:
        return values.float().sub_(pixels.means[0]).div_(pixels.scales[0] or np.inf)
    by_channel = np.array([pixels.means, [scale or np.inf for scale in pixels.scales]])[..., None, None]
    means, scales = send(by_channel, values.device, torch.float32)
    return values.float().sub_(means).div_(scales)


def augmented(images: Tensor, augmentation: Augmentation, moves: np.ndarray, flips: np.ndarray) -> Tensor:
    """Give each image, on the last three axes, its move down and across (from 0 to twice the shift) and its flip.

    What moves in is a reflection. Black margins, which no test image has, would bias a network's global mean.
    """
    flat, shift = images.flatten(0, -4), augmentation.shift
    if shift:
        windows = pad(flat, (shift,) * 4, "reflect").unfold(2, flat.shape[2], 1).unfold(3, flat.shape[3], 1)
        down, across = send(moves, flat.device).T
        flat = windows[torch.arange(len(flat), device=flat.device), :, down, across]
    if augmentation.flip:
        flipped = send(flips[:, None, None, None], flat.device)
        flat = torch.where(flipped, flat.flip(-1), flat)
    return flat.reshape(images.shape)
