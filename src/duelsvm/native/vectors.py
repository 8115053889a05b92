"""Vectors of float32 or float64, with ``+ - * /`` and ``>``. Only compiled code can use them.

LLVM vectorises neither an argmax nor a register-blocked matrix product by itself. These few
operations say it outright, and `compiler/vectors.py` writes them in portable LLVM. Where one takes
a `like`, that is a vector, or an array that stands for a vector of 32 bytes of its type.
"""
# mypy: disable-error-code="empty-body"

import math
from typing import Any, TypeAlias

import numpy as np

from duelsvm.native.calling import Reals, inlined

Vector: TypeAlias = Any

VECTOR_BYTES = 32
MAX_TAGS = 2048  # which leaves a tagged float32 12 bits of precision


def zeros(array: Reals, n_bytes: int) -> Vector:
    """Give a vector of an array's float type. Its size must be a constant."""


def lanes(like: Any) -> int:
    """Count the lanes."""


def is_single(like: Any) -> bool:
    """Tell whether the lanes are float32."""


def splat(like: Any, number: float) -> Vector:
    """Repeat a number in every lane."""


def load(array: Reals, index: int) -> Vector:
    """Read 32 bytes from a contiguous array, starting at a flat index."""


def load_like(like: Vector, array: Reals, index: int) -> Vector:
    """Read a vector like the given one, widening float32 if need be."""


def store(array: Reals, index: int, vector: Vector) -> None:
    """Write a vector to a contiguous array, starting at a flat index."""


def transpose_four(
    target: Reals, index: int, stride: int, source: Reals, starts: tuple[int, ...]
) -> None:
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


# The exponential and the logarithm, built from those operations, as compiled code has no C library.

LOG2_E = math.log2(math.e)


def _exp2_polynomial(degree: int) -> tuple[float, ...]:
    """Approximate 2**x on [-1/2, 1/2], exactly at 0, with the highest power first."""
    series = [math.log(2) ** power / math.factorial(power) for power in range(1, 20)]
    # Cutting a Chebyshev series spreads the error evenly, which saves a term or two.
    chebyshev = np.polynomial.Polynomial(series).convert([-0.5, 0.5], np.polynomial.Chebyshev)
    powers = chebyshev.truncate(degree).convert(kind=np.polynomial.Polynomial)
    return (*powers.coef[::-1].tolist(), 1.0)


_SERIES_32, _SERIES_64 = _exp2_polynomial(6), _exp2_polynomial(11)
_ATANH_SERIES = tuple(1 / odd for odd in range(33, 0, -2))


@inlined
def _horner(series: tuple[float, ...], x: Vector) -> Vector:
    value = splat(x, series[0])
    for term in series[1:]:
        value = fma(value, x, splat(x, term))
    return value


@inlined
def exp2(x: Vector) -> Vector:
    """Compute 2**x for x <= 0, to within a rounding error. Tiny results become 0, not denormal."""
    single = is_single(x)
    floor = splat(x, -90.0 if single else -900.0)
    # Adding this rounds to a whole number, and leaves its biased exponent in the lowest bits.
    rounder = splat(x, 1.5 * 2.0**23 + 127 if single else 1.5 * 2.0**52 + 1023)
    rounded = x + rounder
    fraction = x - (rounded - rounder)
    power = _horner(_SERIES_32, fraction) if single else _horner(_SERIES_64, fraction)
    return where(x > floor, power * low_bits_as_exponent(rounded), splat(x, 0.0))


@inlined
def log1p(x: Vector) -> Vector:
    """Compute log(1 + x) for x from 0 to 1, by the series of 2·atanh(x / (2 + x))."""
    ratio = x / (splat(x, 2.0) + x)
    return (ratio + ratio) * _horner(_ATANH_SERIES, ratio * ratio)
