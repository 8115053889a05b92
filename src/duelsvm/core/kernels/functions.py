"""The kernel functions, each a map of a squared distance (RBF) or of a dot product (the rest)."""

import math
from typing import NamedTuple

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.native.marks import helper, inlined
from duelsvm.native.vectors import (
    Vector,
    fma,
    is_single,
    lanes,
    load_like,
    low_bits_as_exponent,
    maximum,
    splat,
    store,
    where,
    zeros,
)

KERNEL_NAMES = ("linear", "poly", "rbf", "sigmoid", "precomputed")
LINEAR, POLY, RBF, SIGMOID, PRECOMPUTED, SQUARED_DISTANCE = range(6)

LOG2_E = math.log2(math.e)


def _exp2_polynomial(degree: int) -> tuple[float, ...]:
    """Approximate 2**x on [-1/2, 1/2], exactly at 0, with the highest power first."""
    series = [math.log(2) ** power / math.factorial(power) for power in range(1, 20)]
    # Cutting a Chebyshev series spreads the error evenly, which saves a term or two.
    chebyshev = np.polynomial.Polynomial(series).convert([-0.5, 0.5], np.polynomial.Chebyshev)
    powers = chebyshev.truncate(degree).convert(kind=np.polynomial.Polynomial)
    return (*powers.coef[::-1].tolist(), 1.0)


_SERIES_32, _SERIES_64 = _exp2_polynomial(6), _exp2_polynomial(11)


class Kernel(NamedTuple):
    """A kernel function, with LIBSVM's parameters."""

    kind: int
    gamma: float = 0.0
    coef0: float = 0.0
    degree: int = 0

    def of(self, relation: Array) -> Array:
        """Map squared distances or dot products to kernel values, with NumPy."""
        if self.kind == RBF:
            relation = np.exp(-self.gamma * relation)
        elif self.kind == POLY:
            relation = (self.gamma * relation + self.coef0) ** self.degree
        elif self.kind == SIGMOID:
            relation = np.tanh(self.gamma * relation + self.coef0)
        return relation


@inlined
def is_of_distance(kernel: Kernel) -> bool:
    """Tell whether a kernel maps squared distances, and not dot products."""
    return kernel.kind in (RBF, SQUARED_DISTANCE)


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


@helper
def apply_kernel(kernel: Kernel, values: Array, first: int, last: int) -> None:
    """Map the squared distances or dot products in ``values[first:last]`` to kernel values."""
    zero = zeros(values, 128)  # several registers, which hide the latency of the polynomial
    step, one = lanes(zero), splat(zero, 1.0)
    gamma, coef0 = splat(zero, kernel.gamma), splat(zero, kernel.coef0)
    if kernel.kind == RBF:
        rate = splat(zero, -kernel.gamma * LOG2_E)
        for at in range(first, last, step):
            store(values, at, exp2(rate * load_like(zero, values, at)))
    elif kernel.kind == POLY:
        for at in range(first, last, step):
            base, power, exponent = (
                fma(gamma, load_like(zero, values, at), coef0),
                one,
                kernel.degree,
            )
            while exponent:
                if exponent & 1:
                    power = power * base
                base, exponent = base * base, exponent >> 1
            store(values, at, power)
    elif kernel.kind == SIGMOID:
        for at in range(first, last, step):
            x = fma(gamma, load_like(zero, values, at), coef0)
            decay = exp2(splat(x, -2 * LOG2_E) * maximum(x, zero - x))
            size = (one - decay) / (one + decay)
            store(values, at, where(x > zero, size, zero - size))
