"""Hands an optimiser's step to adamw.c."""

from collections.abc import Sequence
from ctypes import c_int64, c_void_p
from typing import Any

import numpy as np
from torch import Tensor

from methods.compiled.library import address, library


def adamw(parameters: Sequence[tuple[Tensor, Tensor, Tensor, Tensor]], table: np.ndarray) -> None:
    """Update each (value, first moment, second moment, average) by its row of `table`, and clear its gradient."""
    loaded, table = library(), np.ascontiguousarray(table, np.float64)
    assert loaded and table.shape[:2] == (len(parameters), 6)
    networks, fields = table.shape[2], list[Any]()
    for value, *moments in parameters:
        fields += [address(value), address(value.grad), *map(address, moments), value.numel() // networks]
    structures = (c_int64 * len(fields))(*fields)
    loaded.adamw(c_int64(len(parameters)), c_int64(networks), structures, c_void_p(table.ctypes.data))
    for value, *_ in parameters:
        value.grad = None
