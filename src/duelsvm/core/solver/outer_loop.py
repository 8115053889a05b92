"""The solver's outer loop: measure the gap, choose a working set, optimise it, update the sums.

Only the working set's slopes are ever in float32. The kernel sums are kept in float64, and they
alone say when to stop.
"""

from typing import NamedTuple

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.core.kernels.functions import Kernel
from duelsvm.core.kernels.points import Points, padded
from duelsvm.core.solver import working_set
from duelsvm.core.solver.cache import Capacity, RowCache, take_cache
from duelsvm.core.solver.narrowing import Backup, is_large, narrow_if_worthwhile, take_backup, widen
from duelsvm.core.solver.problem import Problem, measure_gap, take_problem
from duelsvm.core.solver.smo import optimise
from duelsvm.core.solver.sums import Changes, take_changes, update_sums
from duelsvm.core.solver.working_set import WHOLE_SIZE, WorkingSet
from duelsvm.native.calling import helper
from duelsvm.native.operations import Arena
from duelsvm.native.team import Team, told_to_stop

# A working set is solved only so far before the other variables get their say.
GAP_REDUCTION = 0.1
CROWDED_REDUCTION = 0.3  # if even some free ones found no room in it
STAGE_REDUCTION = 0.03  # and likewise a narrowed problem
STEPS_PER_VARIABLE, STEPS_BEFORE_SHRINKING, MIN_STEPS = 20, 2, 200


class StopRule(NamedTuple):
    """When to stop, and whether to shrink."""

    tolerance: float
    max_iterations: int
    shrinking: bool


class Solver(NamedTuple):
    """All the memory that one thread needs to solve one problem after another."""

    problem: Problem
    working: WorkingSet
    cache: RowCache
    changes: Changes
    backup: Backup
    diagonal: Array  # K(x, x) for every point


@helper
def take_solver(
    arena: Arena, kernel: Kernel, points: Points, diagonal: Array, capacity: Capacity
) -> Solver:
    """Lay out a solver. Other members of a team do the same to see into it."""
    problem = take_problem(arena, capacity.n_rows, capacity.n_variables)
    working = working_set.take_working_set(arena, points, capacity)
    reserved = len(working.slope) * working.stride
    small = padded(min(capacity.n_rows, WHOLE_SIZE))  # Such a problem is always cached whole.
    cache = take_cache(arena, kernel, points, capacity, reserved, small * small)
    changes = take_changes(arena)
    return Solver(problem, working, cache, changes, take_backup(arena, capacity), diagonal)


@helper
def _take_round(
    solver: Solver, stop_rule: StopRule, gap: float, goal: float, is_first: bool, team: Team
) -> int:
    """Choose a working set, optimise it, and count the steps."""
    problem, working = solver.problem, solver.working
    state = problem.state
    working_set.choose(working, problem, stop_rule.shrinking, is_first)
    working_set.copy_in(working, problem, solver.cache, solver.diagonal)
    size = working.state.size
    # Aim a little inside the goal, or rounding could leave the gap just outside.
    is_all = size == state.size
    reduction = CROWDED_REDUCTION if state.n_free > size else GAP_REDUCTION
    aim = max(0.95 * goal, 0.0 if is_all else reduction * gap)
    steps_each = STEPS_BEFORE_SHRINKING if is_all and stop_rule.shrinking else STEPS_PER_VARIABLE
    allowed = min(steps_each * size + MIN_STEPS, stop_rule.max_iterations - state.iterations)
    steps = optimise(working, solver.cache, aim, allowed, team)
    state.iterations += steps
    for k in range(size):
        problem.beta[working.variable[k]] = working.beta[k]
    return steps


@helper
def solve(solver: Solver, stop_rule: StopRule, is_cold: bool, team: Team) -> bool:
    """Solve from the variables as they stand, and tell whether the tolerance was reached.

    Every row needs a variable, and the sums must fit the coefficients. A cold start has them
    all at zero.
    """
    problem, working, cache, changes, backup, _ = solver
    state = problem.state
    goal = stop_rule.tolerance  # the gap that ends this stage, which is looser while narrowed
    state.iterations = 0
    state.bias = 0.0
    backup.state.is_narrowed = False
    may_narrow = stop_rule.shrinking and is_large(cache)
    moved = working.variable[:0]  # the variables that the sums may lag behind
    stuck = False
    is_first = True  # whether there is no earlier working set to build on
    all_moved = not is_cold
    while True:
        if all_moved:
            moved = working.shortlist[: state.size]
            for k in range(state.size):
                moved[k] = k
        update_sums(problem, cache, changes, team, moved)
        gap = np.inf if told_to_stop(team) else measure_gap(problem)
        must_end = stuck or not gap < np.inf or state.iterations >= stop_rule.max_iterations
        if gap < goal or must_end:
            if not backup.state.is_narrowed:
                return bool(gap < goal)
            # Only a stage has ended. Bring back the rows that were set aside, and check them too.
            widen(backup, problem, cache)
            goal = stop_rule.tolerance
            is_first = all_moved = True
            continue

        was_whole = not backup.state.is_narrowed
        if may_narrow and narrow_if_worthwhile(backup, problem, cache, gap):
            if was_whole:
                goal = max(goal, STAGE_REDUCTION * gap)
            gap = measure_gap(problem)
            is_first = True
        stuck = _take_round(solver, stop_rule, gap, goal, is_first, team) == 0
        moved = working.variable[: working.state.size]
        is_first = all_moved = False
