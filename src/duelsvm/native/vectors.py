"""Vectors of float32 or float64, with ``+ - * /`` and ``>``. Only compiled code can use them.

LLVM vectorises neither an argmax nor a register-blocked matrix product by itself. These few
operations say it outright, and `compiler/vectors.py` writes them in portable LLVM. Where one takes
a `like`, that is a vector, or an array that stands for a vector of 32 bytes of its type.
"""
# mypy: disable-error-code="empty-body"

from typing import Any, TypeAlias

Vector: TypeAlias = Any

VECTOR_BYTES = 32
MAX_TAGS = 2048  # which leaves a tagged float32 12 bits of precision


def zeros(array: Any, n_bytes: int) -> Vector:
    """Give a vector of an array's float type. Its size must be a constant."""


def lanes(like: Any) -> int:
    """Count the lanes."""


def is_single(like: Any) -> bool:
    """Tell whether the lanes are float32."""


def splat(like: Any, number: float) -> Vector:
    """Repeat a number in every lane."""


def load(array: Any, index: int) -> Vector:
    """Read 32 bytes from a contiguous array, starting at a flat index."""


def load_like(like: Vector, array: Any, index: int) -> Vector:
    """Read a vector like the given one, widening float32 if need be."""


def store(array: Any, index: int, vector: Vector) -> None:
    """Write a vector to a contiguous array, starting at a flat index."""


def transpose_four(target: Any, index: int, stride: int, source: Any, starts: Any) -> None:
    """Read four numbers from each of four starts, and write them as columns, `stride` apart."""


def keep_order() -> None:
    """Stop the compiler from moving loads across this point. It costs nothing at run time."""


def tagged(vector: Vector, first: int) -> Vector:
    """Put numbers from `first` in the lanes' lowest bits, so that a maximum is an argmax too.

    An infinity becomes NaN, which `maximum` passes over as its first argument.
    """


def tag_of(number: float) -> int:
    """Read the tag of a number from a tagged vector."""


def fma(a: Vector, b: Vector, c: Vector) -> Vector:
    """Compute ``a * b + c``, in one instruction where the processor has it."""


def absolute(vector: Vector) -> Vector:
    """Clear each lane's sign."""


def where(mask: Vector, chosen: Vector, other: Vector) -> Vector:
    """Take each lane from `chosen` where the mask holds, and otherwise from `other`."""


def maximum(a: Vector, b: Vector) -> Vector:
    """Take the larger of each pair of lanes, or b's where either is NaN."""


def minimum(a: Vector, b: Vector) -> Vector:
    """Take the smaller of each pair of lanes, or b's where either is NaN."""


def largest(vector: Vector) -> float:
    """Find the largest lane."""


def total(vector: Vector) -> float:
    """Add up the lanes."""


def low_bits_as_exponent(vector: Vector) -> Vector:
    """Shift the lowest bits of each lane into its exponent field, leaving a power of two."""
