"""Proximal steps, each found by Newton's method on w, for rows with few features.

A proximal step solves the program with ‖β - β₀‖² / (2·reach) added, where β₀ is the last step's
answer. Given w and the bias b, each of its variables is then known:

    β(w, b) = clip(β₀ + reach · (t - x·w - b), lower, upper).

What is left is to make w = Σ β·x and Σβ = 0. That is the minimum of a convex function with
quadratic pieces, whose Hessian has only (features + 1)² entries, and a term only for each variable
that is not clipped. The reach grows from step to step, and β converges to the program's own
solution (Niu, Wang, Tang, Wang and Chen: "An Efficient Algorithm for a Class of Large-scale Support
Vector Machines Exploiting Hidden Sparsity"). Unlike an interior point, it lies exactly on its
bounds, and it can start from a neighbour's solution.
"""

import math
from typing import NamedTuple

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.core.kernels.points import padded
from duelsvm.core.solver.linear.plane import Plane, add_point, dense_dot, dot
from duelsvm.core.solver.linear.system import System, clear, include, solve_in_place, take_system
from duelsvm.core.solver.problem import Problem
from duelsvm.native.marks import helper, inlined
from duelsvm.native.operations import Arena, take
from duelsvm.native.team import Team, told_to_stop
from duelsvm.native.vectors import fma, load, maximum, minimum, splat, total, where

FIRST_REACH, MAX_REACH = 10.0, 1e11  # over the rows' mean ‖x‖². More would be lost in rounding.
GROWTH = 5.0
INEXACTNESS = 0.3  # of a proximal step's squared length: the squared error that it may keep
MAX_STEPS, MAX_TRIES = 500, 40  # Newton steps, and lengths tried for each
AT_LOWER, INSIDE, AT_UPPER = range(3)


class Proximal(NamedTuple):
    """The first three are by variable. The next two are by feature, and end with the bias."""

    beta: Array  # β(w, b)
    piece: Array  # whether that was clipped
    change: Array  # of x·w + b, along the Newton step
    sums: Array  # Σ β·x, and Σβ
    step: Array
    system: System


@helper
def take_proximal(arena: Arena, n_variables: int, width: int) -> Proximal:
    """Lay out the method's memory."""
    return Proximal(
        take(arena, np.float64, n_variables),
        take(arena, np.int8, n_variables),
        take(arena, np.float64, padded(n_variables)),
        take(arena, np.float64, width + 1),
        take(arena, np.float64, width + 1),
        take_system(arena, width),
    )


@inlined
def _piece_of(problem: Problem, k: int, unclipped: float) -> int:
    if unclipped <= problem.lower[k] or problem.lower[k] == problem.upper[k]:
        return AT_LOWER
    return AT_UPPER if unclipped >= problem.upper[k] else INSIDE


@helper
def _follow_plane(plane: Plane, work: Proximal, reach: float) -> tuple[int, float, float]:
    """Update β(w, b) and its sums. Count the changed pieces, and measure β - β₀ in two norms."""
    problem, points, rows = plane.problem, plane.points, plane.rows
    n_changed, squares, longest = 0, 0.0, 0.0
    for k in range(problem.state.size):
        unclipped = problem.beta[k] + reach * problem.slope[k]
        beta = min(max(unclipped, problem.lower[k]), problem.upper[k])
        piece = _piece_of(problem, k, unclipped)
        if beta != work.beta[k]:
            add_point(points, rows[problem.row[k]], beta - work.beta[k], work.sums)
            work.sums[points.width] += beta - work.beta[k]
        if (piece == INSIDE) != (work.piece[k] == INSIDE):
            include(work.system, points, rows[problem.row[k]], 1.0 if piece == INSIDE else -1.0)
        n_changed += piece != work.piece[k]
        work.beta[k], work.piece[k] = beta, piece
        move = abs(beta - problem.beta[k])
        squares, longest = squares + move * move, max(longest, move)
    return n_changed, squares, longest


@helper
def _pull_at(problem: Problem, change: Array, reach: float, length: float) -> tuple[float, float]:
    """Give Σ β·change at some length along the step, and how fast it falls there."""
    zero, factor, back = splat(change, 0.0), splat(change, reach), splat(change, -length)
    pulls = squares = zero
    for at in range(0, problem.state.size, 4):
        own, lower, upper = load(change, at), load(problem.lower, at), load(problem.upper, at)
        unclipped = fma(factor, fma(back, own, load(problem.slope, at)), load(problem.beta, at))
        pulls = fma(minimum(maximum(unclipped, lower), upper), own, pulls)
        inside = where(unclipped > lower, where(upper > unclipped, own, zero), zero)
        squares = fma(inside, inside, squares)
    return float(total(pulls)), reach * float(total(squares))


@helper
def _best_length(plane: Plane, work: Proximal, reach: float) -> float:
    """Find where the derivative along the step is about 0: by Newton's method, within a bracket."""
    step, width = work.step, plane.points.width
    offset, rate = dense_dot(plane.w, 0, step, width), dense_dot(step, 0, step, width)
    at_start = offset - dense_dot(work.sums, 0, step, width + 1)
    length, short, long = 1.0, 0.0, math.inf
    for _ in range(MAX_TRIES):
        pull, falling = _pull_at(plane.problem, work.change, reach, length)
        derivative = offset + length * rate - pull
        if abs(derivative) <= 0.01 * abs(at_start):
            break
        short, long = (length, long) if derivative < 0 else (short, length)
        length -= derivative / max(rate + falling, 1e-300)
        if not short < length < min(long, 100 * short if long == math.inf else long):
            length = 100 * short if long == math.inf else (short + long) / 2
    return length


@helper
def _take_newton_step(plane: Plane, work: Proximal, reach: float) -> None:
    """Move w and the bias, which lives only in the slopes."""
    problem, points, rows, _, w, mean_square = plane
    step, width, size = work.step, points.width, problem.state.size
    solve_in_place(work.system, reach, 1 / mean_square, step)
    for k in range(size):
        if problem.lower[k] < problem.upper[k]:
            work.change[k] = dot(points, rows[problem.row[k]], step) + step[width]
    length = _best_length(plane, work, reach)
    for feature in range(width):
        w[feature] += length * step[feature]
    for k in range(size):
        problem.slope[k] -= length * work.change[k]


@helper
def approach(plane: Plane, work: Proximal, aim: float, max_steps: int, team: Team) -> int:
    """Take proximal steps until the gap is within the aim, and count the Newton steps."""
    problem, width, mean_square = plane.problem, plane.points.width, plane.mean_square
    size, reach = problem.state.size, FIRST_REACH / mean_square
    clear(work.system)
    work.change[: padded(size)] = 0.0
    for k in range(size):
        work.beta[k], work.piece[k] = problem.beta[k], AT_LOWER
        problem.slope[k] -= problem.state.bias
    for feature in range(width):
        work.sums[feature] = plane.w[feature]
    work.sums[width], steps, has_stepped = 0.0, 0, False
    while steps < min(max_steps, MAX_STEPS) and not told_to_stop(team):
        n_changed, squares, longest = _follow_plane(plane, work, reach)
        for feature in range(width):
            work.step[feature] = work.sums[feature] - plane.w[feature]
        work.step[width] = work.sums[width]
        error = dense_dot(work.step, 0, work.step, width) + mean_square * work.sums[width] ** 2
        # A Newton step within one quadratic piece lands on the minimum.
        is_exact = n_changed == 0 or error * mean_square < (aim / 8) ** 2
        if has_stepped and (is_exact or error < INEXACTNESS * squares / reach):
            for k in range(size):
                problem.beta[k] = work.beta[k]
            if is_exact and longest < reach * aim / 2:
                break
            reach, has_stepped = min(GROWTH * reach, MAX_REACH / mean_square), False
        else:
            _take_newton_step(plane, work, reach)
            steps, has_stepped = steps + 1, True
    return steps
