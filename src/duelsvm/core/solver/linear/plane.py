"""A linear plane as one vector, w = Σ β·x. With it, a kernel sum costs only its row's features."""

from typing import NamedTuple

from duelsvm.core.arrays import Array
from duelsvm.core.kernels.points import DENSE, Points
from duelsvm.core.solver.problem import Problem
from duelsvm.native.marks import helper, inlined
from duelsvm.native.vectors import fma, lanes, load, load_like, splat, store, total, zeros


class Plane(NamedTuple):
    """A problem, the features of its rows, and its w."""

    problem: Problem
    points: Points
    rows: Array  # the point behind each row of the problem
    diagonal: Array  # ‖x‖² for every point
    w: Array
    mean_square: float  # of the rows' lengths, which gives steps their scale


@inlined
def dense_dot(values: Array, start: int, vector: Array, size: int) -> float:
    """Multiply `size` values, from `start` on, with the head of a float64 vector."""
    sums = zeros(vector, 64)
    n_whole = size // lanes(sums) * lanes(sums)
    for at in range(0, n_whole, lanes(sums)):
        sums = fma(load_like(sums, values, start + at), load_like(sums, vector, at), sums)
    rest = 0.0
    for at in range(n_whole, size):
        rest += values[start + at] * vector[at]
    return float(total(sums)) + rest


@inlined
def dot(points: Points, point: int, vector: Array) -> float:
    """Multiply a point with a vector."""
    if points.layout == DENSE:
        return dense_dot(points.values, point * points.width, vector, points.width)
    first, last = points.starts[point], points.starts[point + 1]
    features, values = points.features[first:last], points.values[first:last]
    even = odd = 0.0  # Two sums hide each other's latency.
    for k in range(len(values) // 2):
        even += values[2 * k] * vector[features[2 * k]]
        odd += values[2 * k + 1] * vector[features[2 * k + 1]]
    if len(values) % 2:
        even += values[-1] * vector[features[-1]]
    return even + odd


@inlined
def add_point(points: Points, point: int, amount: float, vector: Array) -> None:
    """Add a multiple of a point to a vector."""
    if points.layout == DENSE:
        values, factor = points.values[point * points.width :], splat(vector, amount)
        for at in range(0, points.width - 3, 4):
            store(vector, at, fma(factor, load_like(factor, values, at), load(vector, at)))
        for at in range(points.width // 4 * 4, points.width):
            vector[at] += amount * values[at]
    else:
        first, last = points.starts[point], points.starts[point + 1]
        features, values = points.features[first:last], points.values[first:last]
        for k in range(len(values)):
            vector[features[k]] += amount * values[k]


@helper
def update_from_variables(plane: Plane) -> None:
    """Bring the coefficients, w and the kernel sums in line with the variables."""
    problem, points, rows, _, w, _ = plane
    w[:] = 0.0
    problem.coefficient[: len(rows)] = 0.0
    for k in range(problem.state.size):
        problem.coefficient[problem.row[k]] += problem.beta[k]
    is_zero = True
    for row in range(len(rows)):
        if problem.coefficient[row] != 0:
            add_point(points, rows[row], problem.coefficient[row], w)
            is_zero = False
    for row in range(len(rows)):
        problem.kernel_sums[row] = 0.0 if is_zero else dot(points, rows[row], w)
