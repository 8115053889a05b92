"""Methods for the linear kernel, whose passes take time linear in the rows."""

import math
from typing import NamedTuple

import numpy as np

from duelsvm.core.arrays import Array, Record, counters
from duelsvm.core.kernels.points import DENSE, Points, padded
from duelsvm.core.solver.cache import Capacity
from duelsvm.core.solver.outer_loop import Solver, StopRule, solve
from duelsvm.core.solver.problem import Problem, measure_gap, restore_balance
from duelsvm.native.marks import helper, inlined
from duelsvm.native.operations import Arena, take
from duelsvm.native.team import Team, told_to_stop
from duelsvm.native.vectors import (
    fma,
    lanes,
    load,
    load_like,
    maximum,
    minimum,
    splat,
    store,
    total,
    where,
    zeros,
)

# A linear plane as one vector, w = Σ β·x. With it, a kernel sum costs only its row's features.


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


# The matrix of a Newton step: a sum of x·xᵀ over some rows, and its Cholesky solution.
#
# Each x ends in an extra 1, which stands for the bias. Only the lower triangle is kept.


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


# Proximal steps, each found by Newton's method on w, for rows with few features.
#
# A proximal step solves the program with ‖β - β₀‖² / (2·reach) added, where β₀ is the last step's
# answer. Given w and the bias b, each of its variables is then known:
#
#     β(w, b) = clip(β₀ + reach · (t - x·w - b), lower, upper).
#
# What is left is to make w = Σ β·x and Σβ = 0. That is the minimum of a convex function with
# quadratic pieces, whose Hessian has only (features + 1)² entries, and a term only for each
# variable that is not clipped. The reach grows from step to step, and β converges to the program's
# own solution (Niu, Wang, Tang, Wang and Chen: "An Efficient Algorithm for a Class of Large-scale
# Support Vector Machines Exploiting Hidden Sparsity"). Unlike an interior point, it lies exactly on
# its bounds, and it can start from a neighbour's solution.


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


# Coordinate steps on w, for rows too wide for a Newton step.
#
# One variable cannot move alone under Σβ = 0. So that constraint joins the objective, as
#
#     b · Σβ + ½ stiffness · (Σβ)²,
#
# and after each pass the bias b grows by stiffness · Σβ: the method of multipliers. The steps and
# the shrinking follow Hsieh, Chang, Lin, Keerthi and Sundararajan: "A Dual Coordinate Descent
# Method for Large-scale Linear SVM".


STIFFNESS = 0.03  # of the rows' mean ‖x‖². More would shorten every step, and less slow the bias.
# The work allowed, in passes over all variables. SMO does better where more are needed.
MAX_PASSES, VARIABLES_A_PASS = 1000, 10


@inlined
def _shuffle(order: Array, seed: int) -> None:
    """Shuffle by a linear congruential generator, so that every machine does it alike."""
    state = np.uint64(seed)
    for k in range(len(order) - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((state >> np.uint64(32)) * np.uint64(k + 1)) >> np.uint64(32)
        order[k], order[other] = order[other], order[k]


@helper
def descend(plane: Plane, order: Array, aim: float, max_passes: int, team: Team) -> int:
    """Take passes until one over all variables meets a gap within the aim, and count them."""
    problem, points, rows, diagonal, w, mean_square = plane
    beta, lower, upper, size = problem.beta, problem.lower, problem.upper, 0
    for k in range(problem.state.size):
        order[size] = k
        size += lower[k] < upper[k]
    stiffness, bias, excess = STIFFNESS * mean_square, problem.state.bias, 0.0
    n_active, reach, visits_left = size, math.inf, size * min(MAX_PASSES, size // VARIABLES_A_PASS)
    for passes in range(max_passes):
        if visits_left < 0 or told_to_stop(team):
            return passes
        _shuffle(order[:n_active], passes)
        top, bottom, n_kept, was_whole = -math.inf, math.inf, 0, n_active == size
        for place in range(n_active):
            k = order[place]
            point = rows[problem.row[k]]
            slope = problem.target[k] - dot(points, point, w) - bias - stiffness * excess
            can_rise, can_fall = beta[k] < upper[k], beta[k] > lower[k]
            if (not can_rise and slope > reach) or (not can_fall and slope < -reach):
                continue  # Its bound holds it firmly, so it sits out until the others are done.
            order[place], order[n_kept] = order[n_kept], k
            n_kept += 1
            top = max(top, slope) if can_rise else top
            bottom = min(bottom, slope) if can_fall else bottom
            moved = min(max(beta[k] + slope / (diagonal[point] + stiffness), lower[k]), upper[k])
            if moved != beta[k]:
                add_point(points, point, moved - beta[k], w)
                excess, beta[k] = excess + moved - beta[k], moved
        bias, visits_left = bias + stiffness * excess, visits_left - n_active
        n_active, reach = n_kept, max(top, -bottom, aim)
        if max(top - bottom, stiffness * abs(excess)) < aim:
            if was_whole:
                return passes + 1
            n_active = size
    return max_passes


# Solving a large problem with the linear kernel: a method on w comes close, and SMO ends it.


AIM = 0.5  # of the tolerance, as the methods only estimate their gap


class LinearMethod(NamedTuple):
    """From how many rows a problem is solved on w, and whether by Newton or coordinate steps."""

    min_rows: int
    by_newton: bool


class LinearSolver(NamedTuple):
    """The memory that those methods need beside the solver's. What is not used has no size."""

    method: LinearMethod
    w: Array
    proximal: Proximal


@helper
def take_linear_solver(
    arena: Arena, method: LinearMethod, points: Points, capacity: Capacity
) -> LinearSolver:
    """Lay out that memory."""
    is_used = capacity.n_rows >= method.min_rows
    is_newton = is_used and method.by_newton
    proximal = take_proximal(arena, capacity.n_variables * is_newton, points.width * is_newton)
    return LinearSolver(method, take(arena, np.float64, points.width * is_used), proximal)


@helper
def _plane_of(solver: Solver, w: Array) -> Plane:
    cache, squares = solver.cache, 0.0
    rows = cache.rows[: cache.state.n_rows]
    for point in rows:
        squares += solver.diagonal[point]
    mean_square = squares / len(rows) if squares > 0 else 1.0
    return Plane(solver.problem, cache.points, rows, solver.diagonal, w, mean_square)


@helper
def _solve_on_w(solver: Solver, linear: LinearSolver, stop_rule: StopRule, team: Team) -> bool:
    problem, (tolerance, max_iterations, shrinking), steps = solver.problem, stop_rule, 0
    plane = _plane_of(solver, linear.w)
    update_from_variables(plane)
    if measure_gap(problem) >= tolerance:
        if linear.method.by_newton:
            steps = approach(plane, linear.proximal, AIM * tolerance, max_iterations, team)
        else:
            steps = descend(plane, solver.working.shortlist, AIM * tolerance, max_iterations, team)
        restore_balance(problem)
        update_from_variables(plane)
    if told_to_stop(team):  # SMO would leave it with no bias.
        problem.state.iterations = steps
        return measure_gap(problem) < tolerance
    rest = StopRule(tolerance, max_iterations - steps, shrinking)
    has_converged = solve(solver, rest, False, team)
    problem.state.iterations += steps
    return has_converged


@inlined
def solve_by_shape(
    solver: Solver, linear: LinearSolver, stop_rule: StopRule, is_cold: bool, team: Team
) -> bool:
    """Do as `solve` does, by the method that suits the problem."""
    if solver.cache.state.n_rows >= linear.method.min_rows and not told_to_stop(team):
        return _solve_on_w(solver, linear, stop_rule, team)
    return solve(solver, stop_rule, is_cold, team)
