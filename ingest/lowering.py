"""The intrinsics as LLVM instructions, which every CPU has in some form."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import lower_builtin, type_callable

from ccrwatch.ingest.intrinsics import LANES, LINE_BYTES, LOW_HALF, count_reached, prefetch, unsigned

_READ_AND_KEEP = [ir.IntType(32)(flag) for flag in (0, 3, 1)]  # to read, into the nearest cache, as data


def register_intrinsics() -> None:
    type_callable(unsigned)(lambda _: lambda number: types.int64)
    type_callable(prefetch)(lambda _: lambda array, item: types.none)
    type_callable(count_reached)(
        lambda _: lambda edges, first, value: types.int64 if value == edges.dtype else None
    )
    lower_builtin(unsigned, types.Integer)(_lower_unsigned)
    lower_builtin(prefetch, types.Array, types.Integer)(_lower_prefetch)
    lower_builtin(count_reached, types.Array, types.Integer, types.Float)(_lower_count_reached)


def _lower_unsigned(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    wide = context.cast(builder, arguments[0], signature.args[0], types.int64)
    return builder.and_(wide, wide.type(LOW_HALF))


def _lower_prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address = builder.bitcast(_address(context, builder, signature, arguments), ir.IntType(8).as_pointer())
    kind = ir.FunctionType(ir.VoidType(), [address.type, *(flag.type for flag in _READ_AND_KEEP)])
    fetch = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for offset in range(
        0, context.get_abi_sizeof(context.get_data_type(signature.args[0].dtype)), LINE_BYTES
    ):
        builder.call(fetch, [builder.gep(address, [ir.IntType(64)(offset)]), *_READ_AND_KEEP])
    return context.get_dummy_value()


def _lower_count_reached(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """A register of 256 bits at a time: joining their results costs more than counting each."""
    address, count = _address(context, builder, signature, arguments), ir.IntType(64)(0)
    lanes = 256 // signature.args[2].bitwidth
    for first in range(0, LANES, lanes):
        edges, values = _vectors(builder, builder.gep(address, [count.type(first)]), arguments[2], lanes)
        is_reached = builder.bitcast(builder.fcmp_ordered("<=", edges, values), ir.IntType(lanes))
        count = builder.add(count, builder.ctpop(builder.zext(is_reached, count.type)))
    return count


def _vectors(builder: Any, address: Any, value: Any, lanes: int) -> tuple[Any, Any]:
    """The items from an address on, and as many copies of a value of their type."""
    vector = ir.VectorType(value.type, lanes)
    copies = vector(ir.Undefined)
    for lane in range(lanes):
        copies = builder.insert_element(copies, value, ir.IntType(32)(lane))
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=1), copies


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Of the first argument's item that the second names."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(data, [context.cast(builder, arguments[1], signature.args[1], types.intp)])
