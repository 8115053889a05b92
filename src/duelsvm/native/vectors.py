"""Vectors for Numba: 256 bits of float32 or float64, and tiles that fill two registers.

LLVM vectorises neither an argmax nor a register-blocked matrix product by itself. These few
operations say it outright, in portable LLVM, which each host lowers to its own instructions.
Vectors have ``+ - * /`` and ``>``.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Vector: TypeAlias = Any

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
VECTOR_BYTES = 32
# Lanes of a tile are never combined, so no result depends on its width.
TILE_BYTES = 128 if "+avx512f" in _FEATURES else 64
MAX_TAGS = 2048  # which leaves a tagged float32 12 bits of precision
_INT32 = ir.IntType(32)


class VectorType(types.Type):  # type: ignore[misc]
    """Lanes of one float type or, as a mask, the outcome of comparing them."""

    def __init__(self, dtype: Any, size: int = VECTOR_BYTES, mask: bool = False) -> None:
        self.dtype, self.size = dtype, size
        self.count = size * 8 // dtype.bitwidth
        element = ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType()
        self.llvm = ir.VectorType(ir.IntType(1) if mask else element, self.count)
        super().__init__(name=f"{'Mask' if mask else 'Vector'}({self.count} x {dtype})")


def _vector_like(like: Any) -> VectorType:
    return like if isinstance(like, VectorType) else VectorType(like.dtype)


register_model(VectorType)(
    lambda manager, vector: models.PrimitiveModel(manager, vector, vector.llvm)
)


def _instruction(typing: Callable[..., Any]) -> Callable[..., Any]:
    """Define an operation by a function from argument types to (signature, code generator)."""
    operation: Callable[..., Any] = intrinsic(typing)
    return operation


def _overload(operation: Any, emit: Callable[..., Any], mask: bool = False) -> None:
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


def _pointer(context: Any, builder: Any, signature: Any, values: Any, vector: Any) -> Any:
    """Point at ``array[index]`` as a vector, checking both ends under ``NUMBA_BOUNDSCHECK``."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    if context.enable_boundscheck:
        for end in (index, builder.add(index, index.type(vector.count - 1))):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
    return builder.bitcast(builder.gep(array.data, [index]), vector.as_pointer())


def _loading(vector: VectorType, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, values, vector.llvm), align=1)

    return vector(array, index), emit


def _shuffle(builder: Any, value: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.VectorType(_INT32, len(order))(order))


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _reduction(vector: Any, combine: Callable[..., Any]) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value, distance = values[0], vector.count // 2
        while distance:
            partner = _shuffle(builder, value, [k ^ distance for k in range(vector.count)])
            value, distance = combine(builder, value, partner), distance // 2
        return builder.extract_element(value, _INT32(0))

    return vector.dtype(vector), emit


@_instruction
def lanes(typing: Any, like: Any) -> Any:
    """Count the lanes of a vector, or of a vector loaded from an array."""
    count = _vector_like(like).count
    return types.intp(like), lambda context, *_: context.get_constant(types.intp, count)


@_instruction
def is_single(typing: Any, like: Any) -> Any:
    """Tell whether an array or vector is of float32."""
    answer = like.dtype == types.float32
    return types.boolean(like), lambda context, *_: context.get_constant(types.boolean, answer)


@_instruction
def load(typing: Any, array: Any, index: Any) -> Any:
    """Read a vector from a contiguous array, starting at a flat index."""
    return _loading(VectorType(array.dtype), array, index)


@_instruction
def load_tile(typing: Any, array: Any, index: Any) -> Any:
    """Read a tile from a contiguous array, starting at a flat index."""
    return _loading(VectorType(array.dtype, TILE_BYTES), array, index)


@_instruction
def zero_tile(typing: Any, like: Any) -> Any:
    """Give a tile of zeros, of an array's float type."""
    tile = VectorType(like.dtype, TILE_BYTES)
    return tile(like), lambda *_: tile.llvm(None)


@_instruction
def load_as_float64(typing: Any, array: Any, index: Any) -> Any:
    """Read four values of either float type as a float64 vector."""
    vector = VectorType(types.float64)
    stored = ir.VectorType(VectorType(array.dtype).llvm.element, vector.count)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = builder.load(_pointer(context, builder, signature, values, stored), align=1)
        return value if stored == vector.llvm else builder.fpext(value, vector.llvm)

    return vector(array, index), emit


@_instruction
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector to a contiguous array, starting at a flat index."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _pointer(context, builder, signature, values, vector.llvm)
        builder.store(values[2], pointer, align=1)

    return types.void(array, index, VectorType(array.dtype, vector.size)), emit


@_instruction
def store_four(typing: Any, array: Any, index: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Write four numbers side by side, in one instruction."""
    four = ir.VectorType(VectorType(array.dtype).llvm.element, 4)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = four(None)
        for lane, number in enumerate(values[2:]):
            vector = builder.insert_element(vector, number, _INT32(lane))
        builder.store(vector, _pointer(context, builder, signature, values, four), align=1)

    return types.void(array, index, *[array.dtype] * 4), emit


@_instruction
def splat(typing: Any, like: Any, scalar: Any) -> Any:
    """Repeat a number in a vector like the given one, or like one loaded from an array."""
    vector = _vector_like(like)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        number = context.cast(builder, values[1], scalar, vector.dtype)
        first = builder.insert_element(vector.llvm(None), number, _INT32(0))
        return _shuffle(builder, first, [0] * vector.count)

    return vector(like, scalar), emit


@_instruction
def keep_order(typing: Any) -> Any:
    """Stop the compiler from moving loads across this point. It costs nothing at run time."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.fence("acq_rel", "singlethread")

    return types.void(), emit


@_instruction
def tagged(typing: Any, vector: Any, first: Any) -> Any:
    """Put numbers from `first` in the lanes' lowest bits, so that a maximum is an argmax too.

    An infinity becomes NaN, which `maximum` passes over as its first argument.
    """
    integers = ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.count)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = context.cast(
            builder, values[1], first, types.Integer.from_bitwidth(vector.dtype.bitwidth)
        )
        starts = _shuffle(
            builder, builder.insert_element(integers(None), start, _INT32(0)), [0] * vector.count
        )
        tags = builder.or_(starts, integers(list(range(vector.count))))
        kept = builder.and_(
            builder.bitcast(values[0], integers), integers([-MAX_TAGS] * vector.count)
        )
        return builder.bitcast(builder.or_(kept, tags), vector.llvm)

    return vector(vector, first), emit


@_instruction
def tag_of(typing: Any, number: Any) -> Any:
    """Read the tag of a number from a tagged vector."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], ir.IntType(number.bitwidth))
        return builder.zext(builder.and_(bits, bits.type(MAX_TAGS - 1)), ir.IntType(64))

    return types.int64(number), emit


@_instruction
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """Compute ``a * b + c``, in one instruction where the host has it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name = f"llvm.fmuladd.v{a.count}f{a.dtype.bitwidth}"
        kind = ir.FunctionType(a.llvm, [a.llvm] * 3)
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    return a(a, a, a), emit


@_instruction
def where(typing: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """Take each lane from ``chosen`` where the mask holds, and otherwise from ``other``."""
    return chosen(mask, chosen, chosen), lambda _, builder, __, values: builder.select(*values)


@_instruction
def maximum(typing: Any, a: Any, b: Any) -> Any:
    """Take the larger of each pair of lanes, or ``b``'s where either is NaN."""
    return a(a, a), lambda _, builder, __, values: _larger(builder, *values)


@_instruction
def minimum(typing: Any, a: Any, b: Any) -> Any:
    """Take the smaller of each pair of lanes, or ``b``'s where either is NaN."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *values), *values)

    return a(a, a), emit


@_instruction
def largest(typing: Any, vector: Any) -> Any:
    """Find the largest lane."""
    return _reduction(vector, _larger)


@_instruction
def total(typing: Any, vector: Any) -> Any:
    """Add up the lanes."""
    return _reduction(vector, ir.IRBuilder.fadd)


@_instruction
def low_bits_as_exponent(typing: Any, vector: Any) -> Any:
    """Shift the lowest bits of each lane into its exponent field, leaving a power of two."""
    bits = vector.dtype.bitwidth
    integers = ir.VectorType(ir.IntType(bits), vector.count)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        mantissa = integers([23 if bits == 32 else 52] * vector.count)
        shifted = builder.shl(builder.bitcast(values[0], integers), mantissa)
        return builder.bitcast(shifted, vector.llvm)

    return vector(vector), emit
