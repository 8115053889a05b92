"""Solving a large problem with the linear kernel, in passes that cost rows times features.

A linear plane is one vector, w = Σ β·x, and with it a kernel sum costs only its row's features.
Two methods work on w: proximal steps for narrow rows, and coordinate descent for wide ones. Either
comes close to the solution. SMO then checks it, and finishes it if need be.
"""

import math
from typing import NamedTuple

import numpy as np

from duelsvm.core.arrays import Array, Record, counters
from duelsvm.core.kernels.points import DENSE, Points, padded
from duelsvm.core.solver.cache import Capacity
from duelsvm.core.solver.outer_loop import Solver, StopRule, solve
from duelsvm.core.solver.problem import Problem, measure_gap, restore_balance
from duelsvm.native.calling import helper, inlined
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


class Primal(NamedTuple):
    """A problem, the features of its rows, and its w."""

    problem: Problem
    points: Points
    rows: Array  # the point behind each row of the problem
    diagonal: Array  # ‖x‖² for every point
    w: Array
    mean_square: float  # of the rows' lengths, which gives steps their scale


@inlined
def _dense_dot(values: Array, start: int, vector: Array, size: int) -> float:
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
def _dot(points: Points, point: int, vector: Array) -> float:
    """Multiply a point with a vector."""
    if points.layout == DENSE:
        return _dense_dot(points.values, point * points.width, vector, points.width)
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
def _add_point(points: Points, point: int, amount: float, vector: Array) -> None:
    """Add a multiple of a point to a vector."""
    if points.layout == DENSE:
        values = points.values[point * points.width :]
        factor = splat(vector, amount)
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
def _update_from_variables(primal: Primal) -> None:
    """Bring the coefficients, w and the kernel sums in line with the variables."""
    problem, points, rows, _, w, _ = primal
    w[:] = 0.0
    problem.coefficient[: len(rows)] = 0.0
    for k in range(problem.state.size):
        problem.coefficient[problem.row[k]] += problem.beta[k]
    is_zero = True
    for row in range(len(rows)):
        if problem.coefficient[row] != 0:
            _add_point(points, rows[row], problem.coefficient[row], w)
            is_zero = False
    for row in range(len(rows)):
        problem.kernel_sums[row] = 0.0 if is_zero else _dot(points, rows[row], w)


# The matrix of a Newton step: a sum of x·xᵀ over some rows, and its Cholesky solution.
#
# Each x ends in an extra 1, which stands for the bias. Only the lower triangle is kept.


AT_ONCE = 4  # rows added together, so that the matrix is read a quarter as often

_STATE = counters("n_waiting")


class NewtonSystem(NamedTuple):
    """The sum of products, the rows that wait to join or leave it, and room for its factor."""

    products: Array
    factor: Array
    waiting: Array
    weights: Array
    state: Record


@helper
def _take_system(arena: Arena, width: int) -> NewtonSystem:
    stride = width // 4 * 4 + 4
    return NewtonSystem(
        take(arena, np.float64, (width + 1, stride)),
        take(arena, np.float64, (width + 1, stride)),
        take(arena, np.float64, (AT_ONCE, stride)),
        take(arena, np.float64, AT_ONCE),
        take(arena, _STATE, 1)[0],
    )


@helper
def _clear(system: NewtonSystem) -> None:
    """Start a sum of no rows."""
    system.products[:] = 0.0
    system.waiting[:] = 0.0
    system.weights[:] = 0.0
    system.state.n_waiting = 0


@helper
def _add_waiting(system: NewtonSystem) -> None:
    """Add the waiting rows' products, each with its weight, to the sum."""
    products, _, waiting, weights, state = system
    first, second, third, fourth = waiting[0], waiting[1], waiting[2], waiting[3]
    for i in range(len(products)):
        if first[i] != 0 or second[i] != 0 or third[i] != 0 or fourth[i] != 0:
            a, b = splat(weights, weights[0] * first[i]), splat(weights, weights[1] * second[i])
            c, d = splat(weights, weights[2] * third[i]), splat(weights, weights[3] * fourth[i])
            line = products[i]
            for at in range(0, i + 1, 4):
                value = fma(b, load(second, at), fma(a, load(first, at), load(line, at)))
                store(line, at, fma(d, load(fourth, at), fma(c, load(third, at), value)))
    for k in range(state.n_waiting):
        waiting[k][:] = 0.0
    state.n_waiting = 0


@helper
def _include(system: NewtonSystem, points: Points, point: int, weight: float) -> None:
    """Add a point's weighted products to the sum. A negative weight takes them out again."""
    place = system.state.n_waiting
    _add_point(points, point, 1.0, system.waiting[place])
    system.waiting[place, points.width] = 1.0
    system.weights[place] = weight
    system.state.n_waiting += 1
    if system.state.n_waiting == AT_ONCE:
        _add_waiting(system)


@helper
def _solve_in_place(system: NewtonSystem, scale: float, bias_floor: float, vector: Array) -> None:
    """Divide a vector by I + scale · products. The bias has no 1, but at least `bias_floor`."""
    _add_waiting(system)
    products, factor = system.products, system.factor
    last = len(products) - 1
    # Factor the matrix row by row, and substitute forwards on the way.
    for i in range(last + 1):
        line = factor[i]
        for j in range(i):
            line[j] = (scale * products[i, j] - _dense_dot(factor[j], 0, line, j)) / factor[j, j]
        pivot = scale * products[i, i] - _dense_dot(line, 0, line, i)
        # Only rounding can make a pivot negative.
        if i < last:
            line[i] = math.sqrt(1 + max(pivot, 0.0))
        else:
            line[i] = math.sqrt(pivot if pivot > 0 else bias_floor)
        vector[i] = (vector[i] - _dense_dot(line, 0, vector, i)) / line[i]
    # Substitute backwards.
    for i in range(last, -1, -1):
        vector[i] /= factor[i, i]
        for j in range(i):
            vector[j] -= vector[i] * factor[i, j]


# Proximal steps, each found by Newton's method on w, for rows with few features.
#
# A proximal step solves the program with ‖β - β₀‖² / (2·sigma) added, where β₀ is the last step's
# answer. Given w and the bias b, each of its variables is then known:
#
#     β(w, b) = clip((β₀ + sigma · (t - x·w - b)) / (1 + sigma · ridge), lower, upper).
#
# What is left is to make w = Σ β·x and Σβ = 0. That is the minimum of a convex function with
# quadratic pieces, whose Hessian has only (features + 1)² entries, and a term only for each
# variable that is not clipped. Sigma grows from step to step, and β converges to the program's
# own solution (Niu, Wang, Tang, Wang and Chen: "An Efficient Algorithm for a Class of Large-scale
# Support Vector Machines Exploiting Hidden Sparsity"). Unlike an interior point, it lies exactly on
# its bounds, and it can start from a neighbour's solution.
#
# A ridge does the proximal term's work by itself. Sigma then starts at its largest, and this is
# Newton's method on the primal.

FIRST_SIGMA, MAX_SIGMA = 10.0, 1e11  # over the rows' mean ‖x‖². More would be lost in rounding.
GROWTH = 5.0
INEXACTNESS = 0.3  # of a proximal step's squared length: the squared error that it may keep
MAX_STEPS, MAX_TRIES = 500, 40  # Newton steps, and lengths tried for each
AT_LOWER, INSIDE, AT_UPPER = range(3)


class Proximal(NamedTuple):
    """The first four are by variable. The next two are by feature, and end with the bias."""

    beta: Array  # β(w, b)
    damping: Array  # 1 / (1 + sigma · ridge)
    piece: Array  # whether that was clipped
    change: Array  # of x·w + b, along the Newton step
    sums: Array  # Σ β·x, and Σβ
    step: Array
    system: NewtonSystem


@helper
def _take_proximal(arena: Arena, n_variables: int, width: int) -> Proximal:
    return Proximal(
        take(arena, np.float64, n_variables),
        take(arena, np.float64, padded(n_variables)),
        take(arena, np.int8, n_variables),
        take(arena, np.float64, padded(n_variables)),
        take(arena, np.float64, width + 1),
        take(arena, np.float64, width + 1),
        _take_system(arena, width),
    )


@inlined
def _piece_of(problem: Problem, k: int, unclipped: float) -> int:
    if unclipped <= problem.lower[k] or problem.lower[k] == problem.upper[k]:
        return AT_LOWER
    return AT_UPPER if unclipped >= problem.upper[k] else INSIDE


@helper
def _update_variables(primal: Primal, work: Proximal, sigma: float) -> tuple[int, float, float]:
    """Update β(w, b), its sums and the Newton system.

    Give the number of variables that changed their piece, ‖β - β₀‖², and the largest |β - β₀|.
    """
    problem, points, rows = primal.problem, primal.points, primal.rows
    n_changed = 0
    squares = longest = 0.0
    for k in range(problem.state.size):
        unclipped = (problem.beta[k] + sigma * problem.slope[k]) * work.damping[k]
        beta = min(max(unclipped, problem.lower[k]), problem.upper[k])
        piece = _piece_of(problem, k, unclipped)
        if beta != work.beta[k]:
            _add_point(points, rows[problem.row[k]], beta - work.beta[k], work.sums)
            work.sums[points.width] += beta - work.beta[k]
        if (piece == INSIDE) != (work.piece[k] == INSIDE):
            weight = work.damping[k] if piece == INSIDE else -work.damping[k]
            _include(work.system, points, rows[problem.row[k]], weight)
        n_changed += piece != work.piece[k]
        work.beta[k] = beta
        work.piece[k] = piece
        move = abs(beta - problem.beta[k])
        squares += move * move
        longest = max(longest, move)
    return n_changed, squares, longest


@helper
def _measure_along_step(
    problem: Problem, work: Proximal, sigma: float, length: float
) -> tuple[float, float]:
    """Give Σ β·change at some length along the step, and how fast it falls there."""
    change = work.change
    zero, factor, back = splat(change, 0.0), splat(change, sigma), splat(change, -length)
    dots = squares = zero
    for at in range(0, problem.state.size, 4):
        own = load(change, at)
        lower, upper = load(problem.lower, at), load(problem.upper, at)
        damping = load(work.damping, at)
        slope = fma(back, own, load(problem.slope, at))
        unclipped = damping * fma(factor, slope, load(problem.beta, at))
        dots = fma(minimum(maximum(unclipped, lower), upper), own, dots)
        inside = where(unclipped > lower, where(upper > unclipped, own, zero), zero)
        squares = fma(damping * inside, inside, squares)
    return float(total(dots)), sigma * float(total(squares))


@helper
def _line_search(primal: Primal, work: Proximal, sigma: float) -> float:
    """Find where the derivative along the step is about 0: by Newton's method, within a bracket."""
    step = work.step
    width = primal.points.width
    offset = _dense_dot(primal.w, 0, step, width)
    rate = _dense_dot(step, 0, step, width)
    at_start = offset - _dense_dot(work.sums, 0, step, width + 1)
    length = 1.0
    short, long = 0.0, math.inf
    for _ in range(MAX_TRIES):
        along, falling = _measure_along_step(primal.problem, work, sigma, length)
        derivative = offset + length * rate - along
        if abs(derivative) <= 0.01 * abs(at_start):
            break
        if derivative < 0:
            short = length
        else:
            long = length
        length -= derivative / max(rate + falling, 1e-300)
        # If that leaves the bracket, bisect it, or go much farther while it has no end.
        if long == math.inf:
            if not short < length < 100 * short:
                length = 100 * short
        elif not short < length < long:
            length = (short + long) / 2
    return length


@helper
def _take_newton_step(primal: Primal, work: Proximal, sigma: float) -> None:
    """Move w and the bias, which lives only in the slopes."""
    problem, points, rows, _, w, mean_square = primal
    step = work.step
    width = points.width
    size = problem.state.size
    _solve_in_place(work.system, sigma, 1 / mean_square, step)
    for k in range(size):
        if problem.lower[k] < problem.upper[k]:
            work.change[k] = _dot(points, rows[problem.row[k]], step) + step[width]
    length = _line_search(primal, work, sigma)
    for feature in range(width):
        w[feature] += length * step[feature]
    for k in range(size):
        problem.slope[k] -= length * work.change[k]


@helper
def _take_proximal_steps(
    primal: Primal, work: Proximal, aim: float, max_steps: int, team: Team
) -> int:
    """Take proximal steps until the gap is within the aim, and count the Newton steps."""
    problem = primal.problem
    width = primal.points.width
    mean_square = primal.mean_square
    size = problem.state.size
    has_ridge = False
    for k in range(size):
        has_ridge |= problem.ridge[k] > 0
    sigma = (MAX_SIGMA if has_ridge else FIRST_SIGMA) / mean_square
    _clear(work.system)
    for k in range(padded(size)):
        work.change[k] = 0.0
        work.damping[k] = 1 / (1 + sigma * problem.ridge[k])
    for k in range(size):
        work.beta[k] = problem.beta[k]
        work.piece[k] = AT_LOWER
        problem.slope[k] += problem.ridge[k] * problem.beta[k] - problem.state.bias
    for feature in range(width):
        work.sums[feature] = primal.w[feature]
    work.sums[width] = 0.0
    steps = 0
    has_stepped = False

    while steps < min(max_steps, MAX_STEPS) and not told_to_stop(team):
        n_changed, squares, longest = _update_variables(primal, work, sigma)
        # The residuals of w = Σ β·x and Σβ = 0 are the right side of the Newton system.
        for feature in range(width):
            work.step[feature] = work.sums[feature] - primal.w[feature]
        work.step[width] = work.sums[width]
        error = _dense_dot(work.step, 0, work.step, width) + mean_square * work.sums[width] ** 2
        # A Newton step within one quadratic piece lands on the minimum.
        is_exact = n_changed == 0 or error * mean_square < (aim / 8) ** 2
        if has_stepped and (is_exact or error < INEXACTNESS * squares / sigma):
            # This proximal step is found. The next one starts from it.
            for k in range(size):
                problem.beta[k] = work.beta[k]
            if is_exact and longest < sigma * aim / 2:
                break
            sigma = min(GROWTH * sigma, MAX_SIGMA / mean_square)
            has_stepped = False
        else:
            _take_newton_step(primal, work, sigma)
            steps += 1
            has_stepped = True
    return steps


# Coordinate descent on w, for rows too wide for a Newton step.
#
# One variable cannot move alone under Σβ = 0. So that constraint joins the objective, as
#
#     b · Σβ + ½ penalty · (Σβ)²,
#
# and after each pass the bias b grows by penalty · Σβ: the method of multipliers. The steps and
# the shrinking follow Hsieh, Chang, Lin, Keerthi and Sundararajan: "A Dual Coordinate Descent
# Method for Large-scale Linear SVM".


PENALTY = 0.03  # of the rows' mean ‖x‖². More would shorten every step, and less slow the bias.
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
def _descend_by_coordinates(
    primal: Primal, order: Array, aim: float, max_passes: int, team: Team
) -> int:
    """Take passes until one over all variables meets a gap within the aim, and count them."""
    problem, points, rows, diagonal, w, mean_square = primal
    beta, lower, upper = problem.beta, problem.lower, problem.upper
    size = 0  # of the list of variables that can move
    for k in range(problem.state.size):
        order[size] = k
        size += lower[k] < upper[k]
    penalty = PENALTY * mean_square
    bias = problem.state.bias
    excess = 0.0  # Σβ
    n_active = size
    threshold = math.inf  # the slope from which a variable at a bound is set aside
    visits_left = size * min(MAX_PASSES, size // VARIABLES_A_PASS)
    for passes in range(max_passes):
        if visits_left < 0 or told_to_stop(team):
            return passes
        _shuffle(order[:n_active], passes)
        top, bottom = -math.inf, math.inf
        n_kept = 0
        was_whole = n_active == size
        for place in range(n_active):
            k = order[place]
            point = rows[problem.row[k]]
            slope = problem.target[k] - _dot(points, point, w) - bias - penalty * excess
            slope -= problem.ridge[k] * beta[k]
            can_rise, can_fall = beta[k] < upper[k], beta[k] > lower[k]
            if (not can_rise and slope > threshold) or (not can_fall and slope < -threshold):
                continue  # Its bound holds it firmly, so it sits out until the others are done.
            order[place], order[n_kept] = order[n_kept], k
            n_kept += 1
            top = max(top, slope) if can_rise else top
            bottom = min(bottom, slope) if can_fall else bottom
            curvature = diagonal[point] + penalty + problem.ridge[k]
            moved = min(max(beta[k] + slope / curvature, lower[k]), upper[k])
            if moved != beta[k]:
                _add_point(points, point, moved - beta[k], w)
                excess = excess + moved - beta[k]
                beta[k] = moved

        bias += penalty * excess
        visits_left -= n_active
        n_active = n_kept
        threshold = max(top, -bottom, aim)
        if max(top - bottom, penalty * abs(excess)) < aim:
            if was_whole:
                return passes + 1
            n_active = size
    return max_passes


# Choosing between those methods and SMO.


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
    """Lay out the memory of the method that will be used, if any."""
    is_used = capacity.n_rows >= method.min_rows
    width = points.width if is_used else 0
    if is_used and method.by_newton:
        proximal = _take_proximal(arena, capacity.n_variables, width)
    else:
        proximal = _take_proximal(arena, 0, 0)
    return LinearSolver(method, take(arena, np.float64, width), proximal)


@helper
def _primal_of(solver: Solver, w: Array) -> Primal:
    cache = solver.cache
    squares = 0.0
    rows = cache.rows[: cache.state.n_rows]
    for point in rows:
        squares += solver.diagonal[point]
    mean_square = squares / len(rows) if squares > 0 else 1.0
    return Primal(solver.problem, cache.points, rows, solver.diagonal, w, mean_square)


@helper
def _solve_on_w(solver: Solver, linear: LinearSolver, stop_rule: StopRule, team: Team) -> bool:
    """Come close by a method on w, let SMO finish, and tell whether the tolerance was reached."""
    problem = solver.problem
    tolerance, max_iterations, shrinking = stop_rule
    aim = AIM * tolerance
    steps = 0
    primal = _primal_of(solver, linear.w)
    _update_from_variables(primal)
    if measure_gap(problem) >= tolerance:
        if linear.method.by_newton:
            steps = _take_proximal_steps(primal, linear.proximal, aim, max_iterations, team)
        else:
            steps = _descend_by_coordinates(
                primal, solver.working.shortlist, aim, max_iterations, team
            )
        restore_balance(problem)
        _update_from_variables(primal)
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
