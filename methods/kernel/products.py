"""Matrix products and transposes, which must be laid out in registers by hand. Most of a step is spent here."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from methods.kernel.compiling import inner, intrinsic, settings
from methods.kernel.vectors import LANES, repeated, shuffled

# A tile of sums stays in registers: 24 of the 32 that AVX-512 and NEON have, or 12 of AVX2's 16.
_WIDE = "+avx512f" in (settings.CPU_FEATURES or binding.get_host_cpu_features().flatten())
TILES = {4 * LANES: 6, 2 * LANES: 8, LANES: 8} if _WIDE else {LANES: 6}
"""For each number of columns that a tile may have, its most rows."""


class _Matrix:
    """Emits the addresses of a matrix's elements."""

    def __init__(self, context: Any, builder: ir.IRBuilder, kind: types.Array, value: ir.Value) -> None:
        array = context.make_array(kind)(context, builder, value)
        self.rows, self.columns = cgutils.unpack_tuple(builder, array.shape)
        self._down, self._across = cgutils.unpack_tuple(builder, array.strides)
        self._builder, self._start = builder, builder.bitcast(array.data, cgutils.voidptr_t)

    def at(self, row: ir.Value, further: int, column: ir.Value, lanes: int = 0) -> ir.Value:
        """Point at one element, or at so many `lanes` of a row, some rows `further` down."""
        builder = self._builder
        down = builder.mul(builder.add(row, row.type(further)), self._down)
        address = builder.gep(self._start, [builder.add(down, builder.mul(column, self._across))])
        kind = ir.VectorType(ir.FloatType(), lanes) if lanes else ir.FloatType()
        return builder.bitcast(address, kind.as_pointer())


def _strips(builder: ir.IRBuilder, rows: ir.Value, most: int) -> Iterator[tuple[ir.Value, int]]:
    """Emit a loop over strips of nearly equal heights, since a thin last one would wait for its own sums."""
    count = builder.udiv(builder.add(rows, rows.type(most - 1)), rows.type(most))
    low, higher = builder.udiv(rows, count), builder.urem(rows, count)
    with cgutils.for_range(builder, count) as loop:
        is_higher = builder.icmp_signed("<", loop.index, higher)
        first = builder.add(builder.mul(loop.index, low), builder.select(is_higher, loop.index, higher))
        height = builder.add(low, builder.zext(is_higher, low.type))
        for each in range(most, 0, -1):
            with builder.if_then(builder.icmp_signed("==", height, height.type(each))):
                yield first, each


@intrinsic
def _multiply(context: Any, left: Any, right: Any, out: Any, adds: Any) -> Any:
    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        a, b, c = (_Matrix(context, builder, signature.args[i], values[i]) for i in range(3))

        def tile(row: ir.Value, rows: int, column: ir.Value, lanes: int) -> None:
            zero = ir.VectorType(ir.FloatType(), lanes)(None)
            sums = [cgutils.alloca_once_value(builder, zero) for _ in range(rows)]
            with cgutils.for_range(builder, b.rows) as loop:
                vector = builder.load(b.at(loop.index, 0, column, lanes), align=4)
                for i, each in enumerate(sums):
                    factor = repeated(builder, builder.load(a.at(row, i, loop.index)), lanes)
                    product = builder.fmul(factor, vector, flags=["contract"])
                    builder.store(builder.fadd(builder.load(each), product, flags=["contract"]), each)
            with builder.if_then(values[3]):
                for i, each in enumerate(sums):
                    earlier = builder.load(c.at(row, i, column, lanes), align=4)
                    builder.store(builder.fadd(builder.load(each), earlier), each)
            for i, each in enumerate(sums):
                builder.store(builder.load(each), c.at(row, i, column, lanes), align=4)

        start = b.columns.type(0)
        for lanes, most in TILES.items():
            stop = builder.sub(b.columns, builder.urem(b.columns, start.type(lanes)))
            with cgutils.for_range_slice(builder, start, stop, start.type(lanes)) as (column, _):
                for row, rows in _strips(builder, a.rows, most):
                    tile(row, rows, column, lanes)
            start = stop

    return types.none(left, right, out, types.boolean), lower


@inner
def multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray, adds: bool) -> None:
    """Write `left @ right` to the first rows of `out`, or add it. Rows of `right` and `out` are whole vectors."""
    if len(left) > len(out) or left.shape[1] != len(right) or right.shape[1] != out.shape[1]:
        raise IndexError("these matrices do not fit")
    _multiply(left, right, out, adds)


@intrinsic
def _transpose(context: Any, matrix: Any, out: Any) -> Any:
    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        a, c = (_Matrix(context, builder, *each) for each in zip(signature.args, values, strict=True))
        zero, step, half = a.rows.type(0), a.rows.type(LANES), LANES // 2
        interleavings = [[first + i // 2 + i % 2 * LANES for i in range(LANES)] for first in (0, half)]
        with (
            cgutils.for_range_slice(builder, zero, a.rows, step) as (row, _),
            cgutils.for_range_slice(builder, zero, a.columns, step) as (column, _),
        ):
            lines = [builder.load(a.at(row, i, column, LANES), align=4) for i in range(LANES)]
            for _ in range(half.bit_length()):  # each round moves one bit of an element's place
                pairs = zip(lines[:half], lines[half:], strict=True)
                lines = [shuffled(builder, *pair, lanes) for pair in pairs for lanes in interleavings]
            for i, line in enumerate(lines):
                builder.store(line, c.at(column, i, row, LANES), align=4)

    return types.none(matrix, out), lower


@inner
def transpose(matrix: np.ndarray, out: np.ndarray) -> None:
    """Both sides of the matrix are multiples of `LANES`."""
    if matrix.shape != out.shape[::-1]:
        raise IndexError("these matrices do not fit")
    _transpose(matrix, out)
