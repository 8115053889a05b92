"""The matrix of a Newton step: a sum of x·xᵀ over some rows, and its Cholesky solution.

Each x ends in an extra 1, which stands for the bias. Only the lower triangle is kept.
"""

import math
from typing import NamedTuple

import numpy as np

from duelsvm.core.arrays import Array, Record, counters
from duelsvm.core.kernels.points import Points
from duelsvm.core.solver.linear.plane import add_point, dense_dot
from duelsvm.native.marks import helper
from duelsvm.native.operations import Arena, take
from duelsvm.native.vectors import fma, load, splat, store

AT_ONCE = 4  # rows added together, so that the matrix is read a quarter as often

_STATE = counters("n_waiting")


class System(NamedTuple):
    """The sum of products, the rows that wait to join or leave it, and room for its factor."""

    products: Array
    factor: Array
    waiting: Array
    signs: Array
    state: Record


@helper
def take_system(arena: Arena, width: int) -> System:
    """Lay out a system for rows of this many features."""
    stride = width // 4 * 4 + 4
    return System(
        take(arena, np.float64, (width + 1, stride)),
        take(arena, np.float64, (width + 1, stride)),
        take(arena, np.float64, (AT_ONCE, stride)),
        take(arena, np.float64, AT_ONCE),
        take(arena, _STATE, 1)[0],
    )


@helper
def clear(system: System) -> None:
    """Start a sum of no rows."""
    system.products[:] = 0.0
    system.waiting[:] = 0.0
    system.signs[:] = 0.0
    system.state.n_waiting = 0


@helper
def _add_waiting(system: System) -> None:
    products, _, waiting, signs, state = system
    first, second, third, fourth = waiting[0], waiting[1], waiting[2], waiting[3]
    for i in range(len(products)):
        if first[i] != 0 or second[i] != 0 or third[i] != 0 or fourth[i] != 0:
            a, b = splat(signs, signs[0] * first[i]), splat(signs, signs[1] * second[i])
            c, d = splat(signs, signs[2] * third[i]), splat(signs, signs[3] * fourth[i])
            line = products[i]
            for at in range(0, i + 1, 4):
                value = fma(b, load(second, at), fma(a, load(first, at), load(line, at)))
                store(line, at, fma(d, load(fourth, at), fma(c, load(third, at), value)))
    for k in range(state.n_waiting):
        waiting[k][:] = 0.0
    state.n_waiting = 0


@helper
def include(system: System, points: Points, point: int, sign: float) -> None:
    """Add a point's products to the sum, or with a sign of -1 take them out."""
    place = system.state.n_waiting
    add_point(points, point, 1.0, system.waiting[place])
    system.waiting[place, points.width], system.signs[place] = 1.0, sign
    system.state.n_waiting += 1
    if system.state.n_waiting == AT_ONCE:
        _add_waiting(system)


@helper
def solve_in_place(system: System, scale: float, bias_floor: float, vector: Array) -> None:
    """Divide a vector by I + scale · products. The bias has no 1, but at least `bias_floor`."""
    _add_waiting(system)
    products, factor, last = system.products, system.factor, len(system.products) - 1
    for i in range(last + 1):
        line = factor[i]
        for j in range(i):
            line[j] = (scale * products[i, j] - dense_dot(factor[j], 0, line, j)) / factor[j, j]
        pivot = scale * products[i, i] - dense_dot(line, 0, line, i)
        # Only rounding can make a pivot negative.
        line[i] = math.sqrt(1 + max(pivot, 0.0) if i < last else pivot if pivot > 0 else bias_floor)
        vector[i] = (vector[i] - dense_dot(line, 0, vector, i)) / line[i]
    for i in range(last, -1, -1):
        vector[i] /= factor[i, i]
        for j in range(i):
            vector[j] -= vector[i] * factor[i, j]
