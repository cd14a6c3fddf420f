"""From raw rows to a network's inputs and targets, with everything fitted on chosen rows alone."""

import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
from scipy import sparse

from benchmark.data.dataset import NO_AUGMENTATION, Augmentation, ColumnKind, Dataset, TaskType, row_chunks
from benchmark.data.resolution import resolution_of
from benchmark.data.wild import TameRange, tame_range, tamed
from benchmark.errors import InputError
from benchmark.protocol import Encoding

CLIP = 1e6
"""Standardised inputs stop here, so that a wild value in new data cannot overflow float32."""
_SPARSE_FEATURES = 8  # for each column, from which sparse rows save most of the memory


@dataclass(frozen=True)
class ColumnEncoding:
    """The features of one raw column, or the scaling of one image channel.

    A number or date gives (x - mean) / scale, with 0 for a missing value and 0 throughout where `scale` is 0
    (a constant). A date adds a sine and a cosine for each of `cycles`. A category gives one indicator for
    each code in `levels`, and with `other` one for all further codes. `flags_missing` adds an indicator.
    No field has a default, which would stand in silently for one that a saved model has lost.
    """

    kind: ColumnKind
    mean: float
    scale: float
    levels: tuple[int, ...]
    other: bool
    cycles: tuple[float, ...]
    flags_missing: bool

    def __post_init__(self) -> None:
        finite = all(map(math.isfinite, (self.mean, self.scale, *self.cycles)))
        if not finite or min((self.scale, *self.levels)) < 0 or min(self.cycles, default=1) <= 0:
            raise ValueError(f"a column of kind {self.kind!r} has impossible settings")

    @property
    def width(self) -> int:
        values = len(self.levels) + self.other if self.kind == "category" else 1 + 2 * len(self.cycles)
        return values + self.flags_missing

    def write(self, raw: np.ndarray, out: np.ndarray, clip: float | None, bend: float | None) -> None:
        """Fill `out` (rows x width) from one column of raw values."""
        missing = np.isnan(raw)
        if self.kind == "category":
            hits = raw[:, None] == np.array(self.levels)
            out[:, : len(self.levels)] = hits
            if self.other:
                out[:, len(self.levels)] = ~(hits.any(axis=1) | missing)
        else:
            z = self.standardise(raw)
            z = bend * np.arcsinh(z / bend) if bend else z
            out[:, 0] = np.where(missing, 0.0, z / np.hypot(1, z / clip) if clip else z)
            for position, period in enumerate(self.cycles):
                angle = 2 * np.pi * (raw % period) / period
                out[:, 1 + 2 * position] = np.where(missing, 0.0, np.sin(angle))
                out[:, 2 + 2 * position] = np.where(missing, 0.0, np.cos(angle))
        if self.flags_missing:
            out[:, -1] = missing

    def standardise(self, raw: np.ndarray) -> np.ndarray:
        if self.scale == 0:
            return np.zeros(raw.shape)
        with np.errstate(over="ignore"):
            return np.clip((raw - self.mean) / self.scale, -CLIP, CLIP)


@dataclass(frozen=True)
class Pixels:
    """How uint8 images reach a network: as (x - mean) / scale by channel, and by default within [0, 1]."""

    means: tuple[float, ...] = (0.0,)
    scales: tuple[float, ...] = (255.0,)
    """0 for a constant channel, which becomes 0."""
    augmentation: Augmentation = NO_AUGMENTATION


@dataclass(frozen=True)
class Encoder:
    """Scaling, imputation and category vocabularies. `columns` has an entry per raw column or per channel."""

    task: TaskType
    columns: tuple[ColumnEncoding, ...]
    image_shape: tuple[int, ...] | None
    target_mean: float
    target_scale: float
    clip: float | None = None
    """Scaled numbers approach this smoothly. Images and older saved models have none."""
    bend: float | None = None
    """Before that, they grow as their logarithm from about here."""
    numbers: tuple[int, ...] = ()
    """The features that are worth embedding: scaled numbers with more than two values."""
    noise_floor: float = 0.0
    """In the target's units. Only the models of protocols 2 and 3 have one."""
    tame_targets: TameRange | None = None
    resolution: float = 0.0
    """Of the target, in its units."""

    @classmethod
    def fit(
        cls, dataset: Dataset, rows: np.ndarray, encoding: Encoding, among: np.ndarray | None = None
    ) -> Self:
        """Look at `rows` of the data set and at no others. A constant target keeps the scale 1.

        Only the target's resolution and wild values may be judged `among` more rows, so that a search and its final
        model agree.
        """
        if len(rows) == 0:
            raise InputError(f"{dataset.name} has no rows to fit on; give it more rows.")
        rows = np.sort(rows)
        shape = dataset.schema.image_shape
        if shape:
            encoder = cls(dataset.task, _fit_channels(dataset.inputs, rows), shape, 0.0, 1.0)
        else:
            columns, numbers = _fit_columns(dataset, rows, encoding)
            encoder = cls(dataset.task, columns, shape, 0.0, 1.0, encoding.clip, encoding.bend, numbers)
        if dataset.task != "regression":
            return encoder
        tame = tame_range(dataset, rows if among is None else among, encoding)
        targets = tamed(dataset.targets[rows], tame)
        mean, scale = _moments(targets)
        resolution = resolution_of(dataset.targets[rows if among is None else among])
        encoder = replace(encoder, target_mean=mean, target_scale=scale or 1.0)
        return replace(encoder, resolution=resolution, tame_targets=tame)

    @property
    def input_shape(self) -> tuple[int, ...]:
        """(features,) or (channels, height, width). It depends on the rows that were fitted on."""
        return self.image_shape or (sum(column.width for column in self.columns),)

    def inputs(self, raw: np.ndarray) -> np.ndarray:
        """float32 rows x `input_shape`. Images stay as they are, and are scaled by `pixels` a batch at a time."""
        expected = self.image_shape or (len(self.columns),)
        if raw.shape[1:] != expected:
            raise InputError(f"Rows have the shape {raw.shape[1:]}; pass rows of the shape {expected}.")
        if self.image_shape:
            return np.asarray(raw)
        encoded = np.empty((len(raw), *self.input_shape), dtype=np.float32)
        for rows in row_chunks(len(raw), math.prod(self.input_shape)):
            chunk, out, start = np.asarray(raw[rows], dtype=np.float64), encoded[rows], 0
            for position, column in enumerate(self.columns):
                column.write(chunk[:, position], out[:, start : start + column.width], self.clip, self.bend)
                start += column.width
        return encoded

    def kept_inputs(self, raw: np.ndarray) -> np.ndarray:
        """`inputs`, in memory that follows the raw rows' even where columns have many categories."""
        features = math.prod(self.input_shape)
        if self.image_shape or features < _SPARSE_FEATURES * len(self.columns) or not len(raw):
            return self.inputs(raw)
        return cast(np.ndarray, SparseRows(self.inputs(raw[rows]) for rows in row_chunks(len(raw), features)))

    def pixels(self, augmentation: Augmentation = NO_AUGMENTATION) -> Pixels:
        if not self.image_shape:
            return Pixels()
        return Pixels(tuple(c.mean for c in self.columns), tuple(c.scale for c in self.columns), augmentation)

    def targets(self, raw: np.ndarray) -> np.ndarray:
        """float32 standardised values, or int64 class codes."""
        if self.task == "classification":
            return np.array(raw, dtype=np.int64)
        values = tamed(np.asarray(raw, dtype=np.float64), self.tame_targets)
        return ((values - self.target_mean) / self.target_scale).astype(np.float32)

    def __post_init__(self) -> None:
        if not (self.columns and math.isfinite(self.target_mean) and 0 < self.target_scale < math.inf):
            raise ValueError("the preprocessing needs columns, and a finite and positive target scale")
        if not all(
            0 <= (each or 0) < math.inf for each in (self.noise_floor, self.resolution, self.clip, self.bend)
        ):
            raise ValueError(
                "the preprocessing has a noise floor, resolution, clip or bend that is negative or not finite"
            )
        shape = self.image_shape
        if shape is not None and not (len(shape) == 3 and min(shape) > 0 and shape[0] == len(self.columns)):
            raise ValueError(f"the image shape is {shape!r}")


def _moments(values: np.ndarray) -> tuple[float, float]:
    """Mean and standard deviation. Constancy is judged by the range: a computed spread holds rounding."""
    if len(values) == 0:
        return 0.0, 0.0
    low, high = float(values.min()), float(values.max())
    size = max(abs(low), abs(high))
    if high - low <= 4 * math.ulp(size):
        return low, 0.0
    unit = math.ldexp(0.5, math.frexp(size)[1])  # a power of two: exact, and squares stay in range
    scaled = np.asarray(values, dtype=np.float64) / unit
    return float(scaled.mean()) * unit, float(scaled.std()) * unit


def _quartiles(values: np.ndarray) -> tuple[float, float]:
    """The median, and the range between the quartiles. Where they meet, the median distance of the other values."""
    mean, scale = _moments(values)
    if not scale:
        return mean, scale
    halves = values / 2  # so that differences cannot overflow
    low, middle, high = np.quantile(halves, (0.25, 0.5, 0.75))
    distances, rounding = np.abs(halves - middle), 2 * math.ulp(middle)
    spread = high - low if high - low > rounding else np.median(distances[distances > rounding])
    return 2 * float(middle), min(2 * float(spread), sys.float_info.max)


def _fit_columns(
    dataset: Dataset, rows: np.ndarray, encoding: Encoding
) -> tuple[tuple[ColumnEncoding, ...], tuple[int, ...]]:
    """Give each column's encoding, and the features that are worth embedding."""
    columns, numbers, start = [], [], 0
    for position, described in enumerate(dataset.schema.columns):
        raw = dataset.inputs[rows, position]
        column = _fit_column(described.kind, raw, encoding)
        columns.append(column)
        if column.scale and len(np.unique(raw[~np.isnan(raw)])) > 2:
            numbers.append(start)
        start += column.width
    return tuple(columns), tuple(numbers)


def _fit_column(kind: ColumnKind, raw: np.ndarray, encoding: Encoding) -> ColumnEncoding:
    present = raw[~np.isnan(raw)]
    flags_missing = len(present) < len(raw)
    if kind == "category":
        codes, counts = np.unique(present, return_counts=True)
        commonest = codes[np.argsort(-counts, kind="stable")[: encoding.max_levels]]
        levels = tuple(sorted(map(int, commonest)))
        return ColumnEncoding(kind, 0.0, 0.0, levels, len(codes) > len(levels), (), flags_missing)
    cycles: tuple[float, ...] = ()
    if kind == "date" and len(present):
        # A cycle tells the network something only if the rows go round it and differ in their phase.
        spanned = [period for period in encoding.cycles if np.ptp(present) >= period]
        cycles = tuple(period for period in spanned if np.ptp(present % period) > 1e-6)
    mean, scale = _quartiles(present)
    return ColumnEncoding(kind, mean, scale, (), False, cycles, flags_missing)


def _fit_channels(images: np.ndarray, rows: np.ndarray) -> tuple[ColumnEncoding, ...]:
    """Exact moments of each channel, from its histogram of bytes."""
    counts = np.zeros((images.shape[1], 256), dtype=np.int64)
    for part in row_chunks(len(rows), images[0].size):
        chunk = images[rows[part]]
        for channel, histogram in enumerate(counts):
            histogram += np.bincount(chunk[:, channel].ravel(), minlength=256)
    levels, channels = np.arange(256), []
    for histogram in counts:
        mean = float(np.average(levels, weights=histogram))
        scale = math.sqrt(np.average((levels - mean) ** 2, weights=histogram))
        channels.append(ColumnEncoding("number", mean, scale, (), False, (), False))
    return tuple(channels)


class SparseRows:
    """Stands in for a float32 array of rows x features. Whatever is taken from it is an ordinary array."""

    def __init__(self, chunks: Iterable[np.ndarray]) -> None:
        self._rows = sparse.vstack([sparse.csr_array(chunk) for chunk in chunks], format="csr")
        self.shape: tuple[int, ...] = self._rows.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> np.ndarray:
        numbers = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else np.asarray(rows)
        return self._rows[numbers.ravel()].toarray().reshape(*numbers.shape, self.shape[1])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)
