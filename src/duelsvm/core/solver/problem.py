"""The one quadratic program that every learner is written as.

    minimise  ½ βᵀKβ + ½ Σ ridge·β² - tᵀβ    subject to  Σβ = 0,  lower ≤ β ≤ upper

Each variable points to a row, and two may point to the same one. The sum of a row's variables is
its coefficient, and ``kernel_sums = K · coefficients``. The decision function is that plus the
bias. A variable's *slope*, ``t - kernel_sums - ridge·β``, is what raising it would gain. The
ridge is 0 unless the learner's loss is squared.

The solution is optimal when no variable that can rise has a larger slope than one that can
fall. The *gap* is by how much that fails.
"""

import math
from typing import NamedTuple

import numpy as np

from duelsvm.core.arrays import Array, Record
from duelsvm.core.kernels.points import padded
from duelsvm.native.calling import helper, inlined
from duelsvm.native.operations import Arena, take
from duelsvm.native.vectors import fma, largest, load, maximum, splat, store, total, where

_STATE = np.dtype(
    [
        ("size", np.int64),  # variables in use
        ("iterations", np.int64),
        ("n_free", np.int64),
        ("top", np.float64),  # the largest slope that can rise
        ("bottom", np.float64),  # the smallest slope that can fall
        ("bias", np.float64),
    ],
    align=True,
)


class Problem(NamedTuple):
    """The program's vectors: the last two by row, the others by variable."""

    row: Array
    target: Array
    lower: Array
    upper: Array
    ridge: Array
    beta: Array
    slope: Array  # as of the last `measure_gap`
    coefficient: Array
    kernel_sums: Array
    state: Record


@helper
def take_problem(arena: Arena, max_rows: int, max_variables: int) -> Problem:
    """Lay out the vectors for programs of up to this size."""
    size = padded(max_variables)
    return Problem(
        row=take(arena, np.uint32, size),
        target=take(arena, np.float64, size),
        lower=take(arena, np.float64, size),
        upper=take(arena, np.float64, size),
        ridge=take(arena, np.float64, size),
        beta=take(arena, np.float64, size),
        slope=take(arena, np.float64, size),
        coefficient=take(arena, np.float64, max_rows),
        kernel_sums=take(arena, np.float64, padded(max_rows)),
        state=take(arena, _STATE, 1)[0],
    )


@inlined
def set_variable(
    problem: Problem, k: int, row: int, target: float, lower: float, upper: float
) -> None:
    """Define variable k, with no ridge, at 0, which its box must hold.

    A row's two variables must be neighbours.
    """
    problem.row[k] = row
    problem.target[k] = target
    problem.lower[k], problem.upper[k] = lower, upper
    problem.ridge[k] = problem.beta[k] = 0.0


@inlined
def set_size(problem: Problem, size: int) -> None:
    """End the list of variables, and pad it with some that cannot move."""
    problem.state.size = size
    for k in range(size, padded(size)):
        problem.lower[k] = problem.upper[k] = problem.ridge[k] = 0.0
        problem.beta[k] = problem.slope[k] = 0.0


@helper
def restore_balance(problem: Problem) -> None:
    """Make Σβ = 0 by moving variables towards zero: the free ones first, as they are least sure."""
    beta, lower, upper = problem.beta, problem.lower, problem.upper
    excess = 0.0
    for k in range(problem.state.size):
        excess += beta[k]
    for bounded_too in (False, True):
        movable = 0.0
        for k in range(problem.state.size):
            if beta[k] * excess > 0 and (bounded_too or lower[k] < beta[k] < upper[k]):
                movable += beta[k]
        if movable == 0 or abs(excess) < 1e-14 * abs(movable):
            continue
        share = min(1.0, excess / movable)
        for k in range(problem.state.size):
            if beta[k] * excess > 0 and (bounded_too or lower[k] < beta[k] < upper[k]):
                beta[k] *= 1 - share
        if share < 1:
            return
        excess -= movable


@helper
def rescale(problem: Problem, n_rows: int) -> None:
    """Scale the coefficients and their sums by the factor that suits the ridge best, if it has one.

    With a ridge they grow almost in proportion to C, and scaling them needs no kernel values.
    """
    linear = quadratic = on_ridge = 0.0
    for k in range(problem.state.size):
        coefficient = problem.coefficient[problem.row[k]]
        linear += coefficient * problem.target[k]
        quadratic += coefficient * problem.kernel_sums[problem.row[k]]
        on_ridge += coefficient * coefficient * problem.ridge[k]
    if on_ridge > 0 and quadratic >= 0 and linear > 0:
        factor = linear / (quadratic + on_ridge)
        for row in range(n_rows):
            problem.coefficient[row] *= factor
            problem.kernel_sums[row] *= factor


@helper
def start_near(problem: Problem, coefficients: Array) -> None:
    """Set the variables to a feasible point near some coefficients, which are by row."""
    left = 0.0
    for k in range(problem.state.size):
        # What a row's first variable cannot hold is left to its second.
        if k == 0 or problem.row[k] != problem.row[k - 1]:
            left = coefficients[problem.row[k]]
        problem.beta[k] = min(max(left, problem.lower[k]), problem.upper[k])
        left -= problem.beta[k]
    restore_balance(problem)


@helper
def measure_gap(problem: Problem) -> float:
    """Find the gap in float64, and with it the bias and the number of free variables."""
    slopes = problem.slope
    size = problem.state.size
    for k in range(size):
        slopes[k] = problem.target[k] - problem.kernel_sums[problem.row[k]]
    zero, one = splat(slopes, 0.0), splat(slopes, 1.0)
    nothing = splat(slopes, -math.inf)
    tops = bottoms = nothing
    free_slopes = free_counts = zero
    for at in range(0, size, 4):
        beta = load(problem.beta, at)
        slope = load(slopes, at) - load(problem.ridge, at) * beta
        store(slopes, at, slope)
        can_rise, can_fall = load(problem.upper, at) > beta, beta > load(problem.lower, at)
        tops = maximum(where(can_rise, slope, nothing), tops)
        bottoms = maximum(where(can_fall, zero - slope, nothing), bottoms)
        is_free = where(can_rise, where(can_fall, one, zero), zero)
        free_slopes = fma(is_free, slope, free_slopes)
        free_counts = free_counts + is_free
    top, bottom = largest(tops), -largest(bottoms)
    n_free = int(total(free_counts))
    state = problem.state
    state.top, state.bottom = top, bottom
    state.n_free = n_free
    if n_free:
        state.bias = total(free_slopes) / n_free
    elif top > -math.inf and bottom < math.inf:
        state.bias = (top + bottom) / 2
    elif top > -math.inf:  # The rows are all on one side.
        state.bias = top
    else:  # They are all on the other, or there are none.
        state.bias = bottom if bottom < math.inf else 0.0
    return float(top - bottom)
