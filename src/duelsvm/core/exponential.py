"""The exponential of a vector, for compiled code, which has no C library."""

import math

import numpy as np

from duelsvm.native.marks import inlined
from duelsvm.native.vectors import Vector, fma, is_single, low_bits_as_exponent, splat, where

LOG2_E = math.log2(math.e)


def _exp2_polynomial(degree: int) -> tuple[float, ...]:
    """Approximate 2**x on [-1/2, 1/2], exactly at 0, with the highest power first."""
    series = [math.log(2) ** power / math.factorial(power) for power in range(1, 20)]
    # Cutting a Chebyshev series spreads the error evenly, which saves a term or two.
    chebyshev = np.polynomial.Polynomial(series).convert([-0.5, 0.5], np.polynomial.Chebyshev)
    powers = chebyshev.truncate(degree).convert(kind=np.polynomial.Polynomial)
    return (*powers.coef[::-1].tolist(), 1.0)


_SERIES_32, _SERIES_64 = _exp2_polynomial(6), _exp2_polynomial(11)


@inlined
def exp2(x: Vector) -> Vector:
    """Compute 2**x for x <= 0, to within a rounding error. Tiny results become 0, not denormal."""
    single = is_single(x)
    floor = splat(x, -90.0 if single else -900.0)
    # Adding this rounds to a whole number, and leaves its biased exponent in the lowest bits.
    rounder = splat(x, 1.5 * 2.0**23 + 127 if single else 1.5 * 2.0**52 + 1023)
    rounded = x + rounder
    fraction = x - (rounded - rounder)
    if single:
        power = splat(x, _SERIES_32[0])
        for term in _SERIES_32[1:]:
            power = fma(power, fraction, splat(x, term))
    else:
        power = splat(x, _SERIES_64[0])
        for term in _SERIES_64[1:]:
            power = fma(power, fraction, splat(x, term))
    return where(x > floor, power * low_bits_as_exponent(rounded), splat(x, 0.0))
