"""Two Numba types that let one recurrence run from both ends of the data at once.

A *pair* is two floats in one SIMD register, with ordinary arithmetic. Lane 0 holds the sweep
from the left and lane 1 the sweep from the right, so both cost the time of one.

A *tile* is a small matrix of pairs, indexed ``tile[i, j]`` or, within its first row,
``tile[j]``. Once the loops over the order are unrolled, a scratch tile lives in registers.
Every index is checked, which for a scratch tile costs nothing once they are unrolled.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from pm_multihyp.internals.jit import step

type Pair = Any
type Tile = Any

_VECTOR = ir.VectorType(ir.DoubleType(), 2)


class _PairType(types.Type):
    pass


class _TileType(types.Type):
    pass


_pair, _tile = _PairType("Pair"), _TileType("Tile")


@register_model(_PairType)
class _PairModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


@register_model(_TileType)
class _TileModel(models.StructModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        sizes = [("rows", types.intp), ("columns", types.intp)]
        super().__init__(manager, kind, [("data", types.CPointer(_pair)), *sizes])


def _pack(builder: Any, left: Any, right: Any) -> Any:
    half = builder.insert_element(_VECTOR(ir.Undefined), left, cgutils.int32_t(0))
    return builder.insert_element(half, right, cgutils.int32_t(1))


def _define_arithmetic(operation: Any, instruction: str) -> None:
    @type_callable(operation)
    def infer(context: Any) -> Any:
        return lambda a, b: _pair if _pair in (a, b) else None

    @lower_builtin(operation, _pair, _pair)
    @lower_builtin(operation, _pair, types.Float)
    @lower_builtin(operation, types.Float, _pair)
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b = (v if v.type == _VECTOR else _pack(builder, v, v) for v in values)
        return getattr(builder, instruction)(a, b, flags=("contract", "nsz"))


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_arithmetic(getattr(operator, _name), _instruction)
    _define_arithmetic(getattr(operator, f"i{_name}"), _instruction)


@intrinsic
def pair(typing: Any, left: Any, right: Any) -> Any:
    """Join two floats."""
    signature = _pair(types.float64, types.float64)
    return signature, lambda context, builder, _, values: _pack(builder, *values)


@intrinsic
def lane(typing: Any, value: Any, index: Any) -> Any:
    """Take one float of a pair."""
    signature = types.float64(_pair, types.intp)
    return signature, lambda context, builder, _, values: builder.extract_element(*values)


@step
def both(value: float) -> Pair:
    """Put one float in both lanes."""
    return pair(value, value)


@step
def swapped(value: Pair) -> Pair:
    """Exchange the lanes."""
    return pair(lane(value, 1), lane(value, 0))


@step
def total(value: Pair) -> float:
    """Add the lanes."""
    return lane(value, 0) + lane(value, 1)


@intrinsic
def square_root(typing: Any, value: Any) -> Any:
    """Take the square root of each lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        sqrt = cgutils.get_or_insert_function(builder.module, kind, "llvm.sqrt.v2f64")
        return builder.call(sqrt, values)

    return _pair(_pair), emit


def _make_tile(builder: Any, data: Any, rows: Any, columns: Any) -> Any:
    start = builder.bitcast(data, _VECTOR.as_pointer())
    return cgutils.make_anonymous_struct(builder, [start, rows, columns])


@intrinsic
def scratch(typing: Any, shape: Any) -> Any:
    """Reserve an uninitialised tile on the stack, valid until the caller returns.

    ``shape`` is a record of `Constants`, whose ``tile_side`` is the number of rows and of columns.
    """
    side = shape.record.tile_side

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with builder.goto_entry_block():
            data = builder.alloca(ir.ArrayType(_VECTOR, side**2))
        return _make_tile(builder, data, cgutils.intp_t(side), cgutils.intp_t(side))

    return _tile(shape), emit


@intrinsic
def view(typing: Any, array: Any, index: Any) -> Any:
    """See ``array[index]`` as a tile. The array is C-ordered, shaped (any, rows, columns, 2)."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = context.make_array(array)(context, builder, values[0])
        _, rows, columns, _ = cgutils.unpack_tuple(builder, source.shape)
        start = builder.mul(values[1], builder.mul(rows, columns))
        data = builder.gep(builder.bitcast(source.data, _VECTOR.as_pointer()), [start])
        return _make_tile(builder, data, rows, columns)

    return _tile(array, types.intp), emit


def _address(context: Any, builder: Any, tile: Any, index: Any) -> Any:
    """Return where an entry is, or raise IndexError if it is outside the tile."""
    data, rows, columns = (builder.extract_value(tile, field) for field in range(3))
    in_first_row = index.type == cgutils.intp_t
    row, column = (
        (index.type(0), index) if in_first_row else cgutils.unpack_tuple(builder, index, 2)
    )
    beyond = builder.icmp_unsigned(">=", row, rows), builder.icmp_unsigned(">=", column, columns)
    with cgutils.if_unlikely(builder, builder.or_(*beyond)):
        context.call_conv.return_user_exc(builder, IndexError, ("outside the tile",))
    return builder.gep(data, [builder.add(builder.mul(row, columns), column)])


@type_callable(operator.getitem)
def _infer_read(context: Any) -> Any:
    return lambda tile, index: _pair if tile == _tile else None


@type_callable(operator.setitem)
def _infer_write(context: Any) -> Any:
    return lambda tile, index, value: types.none if (tile, value) == (_tile, _pair) else None


@lower_builtin(operator.getitem, _tile, types.Any)
def _read(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_address(context, builder, *values), align=8)


@lower_builtin(operator.setitem, _tile, types.Any, _pair)
def _write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    builder.store(values[2], _address(context, builder, *values[:2]), align=8)
    return context.get_dummy_value()
