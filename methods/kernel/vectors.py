"""Teaches Numba vectors of 16 numbers, which LLVM lays out in whatever registers the processor has.

Arithmetic works lane by lane, and a plain number stands for 16 copies of itself.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import lower_builtin, lower_cast, models, register_model, type_callable

from methods.kernel.compiling import intrinsic

LANES = 16
Vector = Any
"""In annotations: a value of one of the types below, which exist only in compiled code."""
_FUSED = ("contract",)  # a product and a sum may become one instruction


class _VectorType(types.Type):
    def __init__(self, lane: types.Type) -> None:
        self.lane = lane
        super().__init__(f"{LANES}x{lane}")

    def can_convert_from(self, context: Any, other: types.Type) -> Conversion | None:
        return Conversion.safe if isinstance(other, types.Number) else None


_FLOATS, _WORDS, _TRUTHS = map(_VectorType, (types.float32, types.uint32, types.boolean))


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.lane).get_value_type(), LANES))


def shuffled(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, lanes: Sequence[int]) -> ir.Value:
    """Emit the choice of these lanes from two vectors laid end to end."""
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(lanes))(list(lanes)))


def repeated(builder: ir.IRBuilder, number: ir.Value, count: int = LANES) -> ir.Value:
    one = builder.insert_element(ir.VectorType(number.type, 1)(None), number, ir.IntType(32)(0))
    return shuffled(builder, one, one, [0] * count)


@lower_cast(types.Number, _VectorType)
def _from_number(context: Any, builder: ir.IRBuilder, old: Any, new: _VectorType, number: Any) -> ir.Value:
    return repeated(builder, context.cast(builder, number, old, new.lane))


def _operator(symbols: Sequence[Any], emit: Callable[..., ir.Value], signature: Any) -> None:
    def typer(x: types.Type, y: types.Type) -> Any:
        return signature if signature.args[0] in (x, y) else None

    for symbol in symbols:
        type_callable(symbol)(lambda context: typer)
        lower_builtin(symbol, *signature.args)(lambda context, builder, _, values: emit(builder, *values))


def _arithmetic(instruction: str) -> Callable[..., ir.Value]:
    return lambda builder, x, y: getattr(builder, instruction)(x, y, flags=_FUSED)


_OF_FLOATS, _OF_WORDS = _FLOATS(_FLOATS, _FLOATS), _WORDS(_WORDS, _WORDS)
_operator((operator.add, operator.iadd), _arithmetic("fadd"), _OF_FLOATS)
_operator((operator.sub, operator.isub), _arithmetic("fsub"), _OF_FLOATS)
_operator((operator.mul, operator.imul), _arithmetic("fmul"), _OF_FLOATS)
_operator((operator.truediv,), _arithmetic("fdiv"), _OF_FLOATS)
_operator((operator.lt,), lambda builder, x, y: builder.fcmp_ordered("<", x, y), _TRUTHS(_FLOATS, _FLOATS))
_operator((operator.gt,), lambda builder, x, y: builder.fcmp_ordered(">", x, y), _TRUTHS(_FLOATS, _FLOATS))
_operator((operator.eq,), lambda builder, x, y: builder.fcmp_ordered("==", x, y), _TRUTHS(_FLOATS, _FLOATS))
_operator((operator.add,), ir.IRBuilder.add, _OF_WORDS)
_operator((operator.sub,), ir.IRBuilder.sub, _OF_WORDS)
_operator((operator.mul,), ir.IRBuilder.mul, _OF_WORDS)
_operator((operator.and_,), ir.IRBuilder.and_, _OF_WORDS)
_operator((operator.xor,), ir.IRBuilder.xor, _OF_WORDS)
_operator((operator.lshift,), ir.IRBuilder.shl, _OF_WORDS)
_operator((operator.rshift,), ir.IRBuilder.lshr, _OF_WORDS)


def _function(emit: Callable[[ir.IRBuilder, ir.Value, ir.Type], ir.Value], signature: Any) -> Any:
    """Make a function of one vector. `emit` is also given the result's type."""

    def lower(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        return emit(builder, values[0], context.get_value_type(signature.return_type))

    return intrinsic(lambda context, x: (signature, lower))


def _sum(builder: ir.IRBuilder, x: ir.Value, _: ir.Type) -> ir.Value:
    while half := x.type.count // 2:
        x = builder.fadd(shuffled(builder, x, x, range(half)), shuffled(builder, x, x, range(half, 2 * half)))
    return builder.extract_element(x, ir.IntType(32)(0))


floats = _function(lambda builder, x, _: x, _FLOATS(_FLOATS))
"""Makes a vector of a number."""
bits_of = _function(ir.IRBuilder.bitcast, _WORDS(_FLOATS))
from_bits = _function(ir.IRBuilder.bitcast, _FLOATS(_WORDS))
to_floats = _function(ir.IRBuilder.sitofp, _FLOATS(_WORDS))
"""Gives the values of words that are taken as signed."""
total = _function(_sum, types.float32(_FLOATS))


@intrinsic
def where(context: Any, test: Any, x: Any, y: Any) -> Any:
    return _FLOATS(_TRUTHS, _FLOATS, _FLOATS), lambda context, builder, _, values: builder.select(*values)


@intrinsic
def vectors(context: Any, array: types.Array) -> Any:
    """View a contiguous array `(n, ...)` of floats or words as `(n, vectors)`. Its other axes hold whole vectors."""
    if array.layout != "C":
        return None
    result = types.Array(_VectorType(array.dtype), 2, "C", aligned=False)

    def lower(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        old = context.make_array(array)(context, builder, values[0])
        new = context.make_array(result)(context, builder)
        lines, *sides = cgutils.unpack_tuple(builder, old.shape)
        size = lines.type(4 * LANES)  # in bytes
        line = lines.type(4)
        for side in sides:
            line = builder.mul(line, side)
        data = builder.bitcast(old.data, new.data.type)
        shape = [lines, builder.udiv(line, size)]
        context.populate_array(new, data=data, shape=shape, strides=[line, size], itemsize=size, meminfo=None)
        return new._getvalue()

    return result(array), lower
