"""The instructions behind `duelsvm.native.vectors`, in LLVM that every target can lower.

The operations are defined as in `operations.py`.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from compiler.translation import defines
from duelsvm.native import vectors
from duelsvm.native.vectors import MAX_TAGS, VECTOR_BYTES

operation = defines(vectors)
_INT32 = ir.IntType(32)


class VectorType(types.Type):  # type: ignore[misc]
    """Lanes of one float type or, as a mask, the outcome of comparing them."""

    def __init__(self, dtype: Any, size: int = VECTOR_BYTES, mask: bool = False) -> None:
        self.dtype = dtype
        self.size = size
        self.count = size * 8 // dtype.bitwidth
        element = ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType()
        self.llvm = ir.VectorType(ir.IntType(1) if mask else element, self.count)
        super().__init__(name=f"{'Mask' if mask else 'Vector'}({self.count} x {dtype})")


def _vector_like(like: Any) -> VectorType:
    return like if isinstance(like, VectorType) else VectorType(like.dtype)


register_model(VectorType)(
    lambda manager, vector: models.PrimitiveModel(manager, vector, vector.llvm)
)


def _overload(operation: Any, emit: Callable[..., Any], mask: bool = False) -> None:
    """Give one of Python's binary operators a meaning for two vectors of one type."""

    def result_type(left: Any, right: Any) -> Any:
        fits = isinstance(left, VectorType) and left == right
        return VectorType(left.dtype, left.size, mask) if fits else None

    type_callable(operation)(lambda context: result_type)
    lower_builtin(operation, VectorType, VectorType)(
        lambda context, builder, signature, values: emit(builder, *values)
    )


_overload(operator.add, ir.IRBuilder.fadd)
_overload(operator.sub, ir.IRBuilder.fsub)
_overload(operator.mul, ir.IRBuilder.fmul)
_overload(operator.truediv, ir.IRBuilder.fdiv)
_overload(operator.gt, lambda builder, a, b: builder.fcmp_ordered(">", a, b), mask=True)


def _pointer(context: Any, builder: Any, kinds: Any, values: Any, vector: Any) -> Any:
    """Point at ``array[index]`` as a vector, checking both ends in a bounds-checked build."""
    array = context.make_array(kinds[0])(context, builder, values[0])
    index = context.cast(builder, values[1], kinds[1], types.intp)
    if context.enable_boundscheck:
        for end in (index, builder.add(index, index.type(vector.count - 1))):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
    return builder.bitcast(builder.gep(array.data, [index]), vector.as_pointer())


def _shuffle(builder: Any, value: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.VectorType(_INT32, len(order))(order))


def _broadcast(builder: Any, kind: Any, number: Any) -> Any:
    """Repeat a number in every lane of an LLVM vector type."""
    return _shuffle(
        builder, builder.insert_element(kind(None), number, _INT32(0)), [0] * kind.count
    )


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _reduction(vector: Any, combine: Callable[..., Any]) -> Any:
    """Define the combining of all lanes: by halves, so in the same order on every processor."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = values[0]
        distance = vector.count // 2
        while distance:
            partner = _shuffle(builder, value, [k ^ distance for k in range(vector.count)])
            value = combine(builder, value, partner)
            distance //= 2
        return builder.extract_element(value, _INT32(0))

    return vector.dtype(vector), emit


@operation
def _lanes(like: Any) -> Any:
    count = _vector_like(like).count
    return types.intp(like), lambda context, *_: context.get_constant(types.intp, count)


@operation
def _is_single(like: Any) -> Any:
    answer = like.dtype == types.float32
    return types.boolean(like), lambda context, *_: context.get_constant(types.boolean, answer)


@operation
def _load(array: Any, index: Any) -> Any:
    vector = VectorType(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _pointer(context, builder, signature.args, values, vector.llvm)
        return builder.load(pointer, align=1)

    return vector(array, index), emit


@operation
def _load_like(like: Any, array: Any, index: Any) -> Any:
    stored = ir.VectorType(VectorType(array.dtype).llvm.element, like.count)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _pointer(context, builder, signature.args[1:], values[1:], stored)
        value = builder.load(pointer, align=1)
        return value if stored == like.llvm else builder.fpext(value, like.llvm)

    return like(like, array, index), emit


@operation
def _zeros(array: Any, n_bytes: Any) -> Any:
    if not isinstance(n_bytes, types.IntegerLiteral):
        return None, None
    vector = VectorType(array.dtype, n_bytes.literal_value)
    return vector(array, n_bytes), lambda *_: vector.llvm(None)


@operation
def _store(array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _pointer(context, builder, signature.args, values, vector.llvm)
        builder.store(values[2], pointer, align=1)

    return types.void(array, index, VectorType(array.dtype, vector.size)), emit


@operation
def _transpose_four(target: Any, index: Any, stride: Any, source: Any, starts: Any) -> Any:
    four = ir.VectorType(VectorType(source.dtype).llvm.element, 4)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def at(kind: Any, array: Any, place: Any) -> Any:
            return _pointer(context, builder, (kind, types.int64), (array, place), four)

        rows = [
            builder.load(at(source, values[3], start), align=1)
            for start in cgutils.unpack_tuple(builder, values[4])
        ]
        for _ in range(2):  # Two perfect shuffles are a transposition.
            rows = [
                builder.shuffle_vector(rows[k], rows[k + 2], ir.VectorType(_INT32, 4)(order))
                for k in range(2)
                for order in ([0, 4, 1, 5], [2, 6, 3, 7])
            ]
        for k, row in enumerate(rows):
            place = builder.add(values[1], builder.mul(values[2], values[2].type(k)))
            builder.store(row, at(target, values[0], place), align=1)

    return types.void(target, types.int64, types.int64, source, starts), emit


@operation
def _splat(like: Any, scalar: Any) -> Any:
    vector = _vector_like(like)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        number = context.cast(builder, values[1], scalar, vector.dtype)
        return _broadcast(builder, vector.llvm, number)

    return vector(like, scalar), emit


@operation
def _keep_order() -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.fence("acq_rel", "singlethread")

    return types.void(), emit


@operation
def _tagged(vector: Any, first: Any) -> Any:
    integers = ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.count)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        integer = types.Integer.from_bitwidth(vector.dtype.bitwidth)
        starts = _broadcast(builder, integers, context.cast(builder, values[1], first, integer))
        tags = builder.or_(starts, integers(list(range(vector.count))))
        bits = builder.bitcast(values[0], integers)
        kept = builder.and_(bits, integers([-MAX_TAGS] * vector.count))
        return builder.bitcast(builder.or_(kept, tags), vector.llvm)

    return vector(vector, first), emit


@operation
def _tag_of(number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], ir.IntType(number.bitwidth))
        return builder.zext(builder.and_(bits, bits.type(MAX_TAGS - 1)), ir.IntType(64))

    return types.int64(number), emit


def _intrinsic(name: str, vector: Any, n_arguments: int) -> Any:
    """Define a call to one of LLVM's own functions of vectors."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        symbol = f"llvm.{name}.v{vector.count}f{vector.dtype.bitwidth}"
        kind = ir.FunctionType(vector.llvm, [vector.llvm] * n_arguments)
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), values)

    return vector(*[vector] * n_arguments), emit


@operation
def _fma(a: Any, b: Any, c: Any) -> Any:
    return _intrinsic("fmuladd", a, 3)


@operation
def _absolute(vector: Any) -> Any:
    return _intrinsic("fabs", vector, 1)


@operation
def _where(mask: Any, chosen: Any, other: Any) -> Any:
    return chosen(mask, chosen, chosen), lambda _, builder, __, values: builder.select(*values)


@operation
def _maximum(a: Any, b: Any) -> Any:
    return a(a, a), lambda _, builder, __, values: _larger(builder, *values)


@operation
def _minimum(a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *values), *values)

    return a(a, a), emit


@operation
def _largest(vector: Any) -> Any:
    return _reduction(vector, _larger)


@operation
def _total(vector: Any) -> Any:
    return _reduction(vector, ir.IRBuilder.fadd)


@operation
def _low_bits_as_exponent(vector: Any) -> Any:
    bits = vector.dtype.bitwidth
    integers = ir.VectorType(ir.IntType(bits), vector.count)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        mantissa = integers([23 if bits == 32 else 52] * vector.count)
        shifted = builder.shl(builder.bitcast(values[0], integers), mantissa)
        return builder.bitcast(shifted, vector.llvm)

    return vector(vector), emit
