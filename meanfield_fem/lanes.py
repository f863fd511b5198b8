"""Short vectors for compiled loops: all the splines that are nonzero at a point, in one register.

Numba vectorises loops but not straight code, which would leave these steps to scalar arithmetic.
Arrays must be C-contiguous doubles. Indices count elements from the start, and are not checked.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

FUSED = ("contract",)
intrinsic: Any = extending.intrinsic  # its annotations keep the argument that it takes away


@intrinsic
def horner(_: Any, table: Any, start: Any, t: Any, lanes: Any) -> Any:
    """Return Σₖ tᵏ table[start:][k, :] as a tuple, for a square block as wide as `lanes`."""
    width = len(lanes)
    result = types.UniTuple(types.float64, width)

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        data = context.make_array(table)(context, builder, arguments[0]).data
        block, point = builder.gep(data, [arguments[1]]), _vector(builder, [arguments[2]] * width)
        rows = [_at(builder, block, cgutils.intp_t(k * width), width) for k in range(width)]
        value = builder.load(rows.pop(), align=8)
        for row in reversed(rows):
            value = _fused(builder, value, point, builder.load(row, align=8))
        return _tuple(context, builder, result, value)

    return result(table, types.int64, types.float64, lanes), build


@intrinsic
def add_scaled(_: Any, sums: Any, start: Any, factor: Any, values: Any) -> Any:
    """Add factor × values, a tuple, to the elements of `sums` from `start` on."""
    width = len(values)

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        data = context.make_array(sums)(context, builder, arguments[0]).data
        place = _at(builder, data, arguments[1], width)
        vector = _vector(builder, cgutils.unpack_tuple(builder, arguments[3]))
        factors = _vector(builder, [arguments[2]] * width)
        builder.store(
            _fused(builder, vector, factors, builder.load(place, align=8)), place, align=8
        )
        return context.get_dummy_value()

    return types.none(sums, types.int64, types.float64, values), build


@intrinsic
def plus_scaled(_: Any, source: Any, start: Any, factor: Any, values: Any) -> Any:
    """Return values, a tuple, plus factor × the elements of `source` from `start` on."""
    width = len(values)

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        data = context.make_array(source)(context, builder, arguments[0]).data
        row = builder.load(_at(builder, data, arguments[1], width), align=8)
        vector = _vector(builder, cgutils.unpack_tuple(builder, arguments[3]))
        factors = _vector(builder, [arguments[2]] * width)
        return _tuple(context, builder, values, _fused(builder, row, factors, vector))

    return values(source, types.int64, types.float64, values), build


def _fused(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=FUSED), c, flags=FUSED)


def _tuple(context: Any, builder: Any, kind: Any, vector: Any) -> Any:
    parts = [builder.extract_element(vector, cgutils.int32_t(k)) for k in range(len(kind))]
    return context.make_tuple(builder, kind, parts)


def _at(builder: Any, data: Any, start: Any, width: int) -> Any:
    vector = ir.VectorType(ir.DoubleType(), width)
    return builder.bitcast(builder.gep(data, [start]), vector.as_pointer())


def _vector(builder: Any, parts: Any) -> Any:
    vector = ir.Constant(ir.VectorType(ir.DoubleType(), len(parts)), ir.Undefined)
    for k, part in enumerate(parts):
        vector = builder.insert_element(vector, part, cgutils.int32_t(k))
    return vector
