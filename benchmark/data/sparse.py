"""Encoded rows that are mostly zeros, kept without those."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse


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
