"""The instructions behind `duelsvm.native.operations`.

Each function here defines the operation of the same name. It takes the Numba types of a call's
arguments, and gives the call's signature and a function that emits its LLVM code.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from compiler.translation import defines
from duelsvm.native import operations

operation = defines(operations)
WORD, INT32 = ir.IntType(64), ir.IntType(32)
CACHE_LINE = 64
_ARENA = types.CPointer(types.int64)


def make_array(context: Any, builder: Any, kind: Any, address: Any, shape: list[Any]) -> Any:
    """Give a contiguous array that lies at an address, and its size in bytes."""
    array = context.make_array(kind)(context, builder)
    element = context.get_data_type(kind.dtype)
    item_size = WORD(context.get_abi_sizeof(element))
    strides = [item_size]
    for length in reversed(shape):
        strides.insert(0, builder.mul(strides[0], length))
    data = builder.inttoptr(address, element.as_pointer())
    context.populate_array(
        array, data=data, shape=shape, strides=strides[1:], itemsize=item_size, meminfo=None
    )
    return array._getvalue(), strides[0]


def _counter(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Point at ``counters[index]``, which are a call's first two arguments."""
    counters = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.gep(counters.data, [values[1]])


def _round_up_to_line(builder: Any, address: Any) -> Any:
    return builder.and_(builder.add(address, WORD(CACHE_LINE - 1)), WORD(-CACHE_LINE))


@operation
def _peek(counters: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(_counter(context, builder, signature, values), "acquire", 8)

    return types.int64(counters, types.int64), emit


@operation
def _publish(counters: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store_atomic(values[2], _counter(context, builder, signature, values), "release", 8)

    return types.void(counters, types.int64, types.int64), emit


@operation
def _fetch_add(counters: Any, index: Any, amount: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        counter = _counter(context, builder, signature, values)
        return builder.atomic_rmw("add", counter, values[2], "acq_rel")

    return types.int64(counters, types.int64, types.int64), emit


@operation
def _call_back(address: Any, argument: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        procedure = ir.FunctionType(ir.VoidType(), [WORD]).as_pointer()
        builder.call(builder.inttoptr(values[0], procedure), [values[1]])

    return types.void(types.int64, types.int64), emit


@operation
def _open_arena(memory: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = builder.ptrtoint(context.make_array(memory)(context, builder, values[0]).data, WORD)
        return cgutils.alloca_once_value(builder, _round_up_to_line(builder, start))

    return _ARENA(memory), emit


@operation
def _take(arena: Any, dtype: Any, shape: Any) -> Any:
    is_tuple = isinstance(shape, types.BaseTuple)
    kind = types.Array(dtype.dtype, len(shape) if is_tuple else 1, "C")

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lengths = cgutils.unpack_tuple(builder, values[2]) if is_tuple else [values[2]]
        start = builder.load(values[0])
        array, n_bytes = make_array(context, builder, kind, start, lengths)
        builder.store(_round_up_to_line(builder, builder.add(start, n_bytes)), values[0])
        return array

    shape_type = types.UniTuple(types.int64, kind.ndim) if is_tuple else types.int64
    return kind(arena, dtype, shape_type), emit


def _of_the_target(name: str, result: Any) -> Any:
    """Call a function that `targets.py` writes for each processor."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(context.get_value_type(result), [])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [])

    return result(), emit


@operation
def _microseconds() -> Any:
    return _of_the_target("target_microseconds", types.int64)


@operation
def _relax() -> Any:
    return _of_the_target("target_relax", types.boolean)


@operation
def _has_wide_registers() -> Any:
    return _of_the_target("target_is_wide", types.boolean)


def _assemble(builder: Any, name: str, outputs: list[str], inputs: dict[str, Any]) -> list[Any]:
    """Emit one x86 instruction, given the values of its input registers, and read its outputs."""
    kind = ir.FunctionType(ir.LiteralStructType([INT32] * len(outputs)), [INT32] * len(inputs))
    places = ",".join([*(f"={{{each}}}" for each in outputs), *(f"{{{each}}}" for each in inputs)])
    answer = builder.asm(kind, name, places, list(inputs.values()), side_effect=True)
    return [builder.zext(builder.extract_value(answer, k), WORD) for k in range(len(outputs))]


@operation
def _cpuid(leaf: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        question = {"ax": builder.trunc(values[0], INT32), "cx": INT32(0)}
        answer = _assemble(builder, "cpuid", ["ax", "bx", "cx", "dx"], question)
        return cgutils.pack_array(builder, answer)

    return types.UniTuple(types.int64, 4)(types.int64), emit


@operation
def _saved_registers() -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _assemble(builder, "xgetbv", ["ax", "dx"], {"cx": INT32(0)})[0]

    return types.int64(), emit
