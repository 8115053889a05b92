"""Solving a large problem with the linear kernel: a method on w comes close, and SMO ends it."""

from typing import NamedTuple

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.core.kernels.points import Points
from duelsvm.core.solver.cache import Capacity
from duelsvm.core.solver.linear.coordinates import descend
from duelsvm.core.solver.linear.plane import Plane, update_from_variables
from duelsvm.core.solver.linear.proximal import Proximal, approach, take_proximal
from duelsvm.core.solver.outer_loop import Solver, StopRule, solve
from duelsvm.core.solver.problem import measure_gap, restore_balance
from duelsvm.native.marks import helper, inlined
from duelsvm.native.operations import Arena, take
from duelsvm.native.team import Team, told_to_stop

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
