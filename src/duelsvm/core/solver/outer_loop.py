"""The solver's outer loop: measure the gap, choose a working set, optimise it, update the sums.

Only the working set's slopes are ever in float32. The kernel sums are kept in float64, and they
alone say when to stop.
"""

from typing import NamedTuple

import numpy as np

from duelsvm.core.arrays import Array, Record, counters
from duelsvm.core.kernels.functions import Kernel
from duelsvm.core.kernels.points import DENSE, Points, padded
from duelsvm.core.solver.cache import Capacity, RowCache, claim, fill_missing, release, take_cache
from duelsvm.core.solver.problem import Problem, measure_gap, take_problem
from duelsvm.core.solver.smo import optimise
from duelsvm.core.solver.working_set import (
    WHOLE_SIZE,
    WorkingSet,
    check_out,
    choose,
    take_working_set,
)
from duelsvm.native.marks import helper, inlined
from duelsvm.native.operations import Arena, take
from duelsvm.native.team import (
    NO_BLOCK,
    Team,
    await_blocks,
    claim_block,
    count_helpers,
    finish_block,
    post_blocks,
    told_to_stop,
)
from duelsvm.native.vectors import fma, load, load_like, splat, store

# A working set is solved only so far before the other variables get their say.
GAP_REDUCTION = 0.1
STEPS_PER_VARIABLE, STEPS_BEFORE_SHRINKING, MIN_STEPS = 20, 2, 200
# The sums are updated in blocks, whose new kernel values are used while they are still in L2.
UPDATE_ROWS = 128
UPDATE_COLUMNS = 1024
TEAM_WORK = 20_000  # kernel values in an update, from which sharing it pays
_CHANGES = counters("n", "block_size")


class StopRule(NamedTuple):
    """When to stop, and whether to shrink."""

    tolerance: float
    max_iterations: int
    shrinking: bool


class Changes(NamedTuple):
    """Steps in the coefficients that the kernel sums do not reflect yet."""

    amount: Array
    offset: Array
    state: Record


class Solver(NamedTuple):
    """All the memory that one thread needs to solve one problem after another."""

    problem: Problem
    working: WorkingSet
    cache: RowCache
    changes: Changes
    diagonal: Array  # K(x, x) for every point


@helper
def take_solver(
    arena: Arena, kernel: Kernel, points: Points, diagonal: Array, capacity: Capacity
) -> Solver:
    """Lay out a solver. Other members of a team do the same to see into it."""
    problem = take_problem(arena, capacity.n_rows, capacity.n_variables)
    working = take_working_set(arena, points, capacity)
    changes = Changes(
        take(arena, np.float64, UPDATE_ROWS),
        take(arena, np.int64, UPDATE_ROWS),
        take(arena, _CHANGES, 1)[0],
    )
    reserved, small = len(working.slope) * working.stride, padded(min(capacity.n_rows, WHOLE_SIZE))
    cache = take_cache(arena, kernel, points, capacity, reserved, small * small)
    return Solver(problem, working, cache, changes, diagonal)


@inlined
def _add_rows(kernel_sums: Array, values: Array, changes: Changes, first: int, last: int) -> None:
    """Add the changed kernel rows to the sums: in order, so that their grouping cannot show."""
    amount, offset, count = changes.amount, changes.offset, changes.state.n
    zero = splat(kernel_sums, 0.0)
    for k in range(0, count - 3, 4):
        a, b = splat(kernel_sums, amount[k]), splat(kernel_sums, amount[k + 1])
        c, d = splat(kernel_sums, amount[k + 2]), splat(kernel_sums, amount[k + 3])
        row_a, row_b, row_c, row_d = offset[k], offset[k + 1], offset[k + 2], offset[k + 3]
        for at in range(first, last, 4):
            value = fma(a, load_like(zero, values, row_a + at), load(kernel_sums, at))
            value = fma(b, load_like(zero, values, row_b + at), value)
            value = fma(c, load_like(zero, values, row_c + at), value)
            store(kernel_sums, at, fma(d, load_like(zero, values, row_d + at), value))
    for k in range(count // 4 * 4, count):
        a, row_a = splat(kernel_sums, amount[k]), offset[k]
        for at in range(first, last, 4):
            store(
                kernel_sums, at, fma(a, load_like(zero, values, row_a + at), load(kernel_sums, at))
            )


@helper
def _update_block(solver: Solver, block: int) -> None:
    cache, changes = solver.cache, solver.changes
    first = block * changes.state.block_size
    last = min(first + changes.state.block_size, cache.state.stride)
    fill_missing(cache, first, last)
    _add_rows(solver.problem.kernel_sums, cache.store, changes, first, last)


@helper
def share_in_update(solver: Solver, team: Team, owner: int, block: int) -> None:
    """Do a claimed block of some member's update, and then as many more as are left."""
    while block != NO_BLOCK:
        _update_block(solver, block)
        finish_block(team, owner)
        block = claim_block(team, owner)


@helper
def _apply_changes(solver: Solver, team: Team) -> None:
    state, stride = solver.changes.state, solver.cache.state.stride
    n_members = 1 + count_helpers(team) if state.n * stride >= TEAM_WORK else 1
    state.block_size = padded(-(-stride // n_members))
    if solver.cache.points.layout == DENSE:
        state.block_size = min(state.block_size, UPDATE_COLUMNS)
    n_blocks = -(-stride // state.block_size)
    if n_members == 1:
        for block in range(n_blocks):
            _update_block(solver, block)
    else:
        post_blocks(team, n_blocks)
        share_in_update(solver, team, team.member, claim_block(team, team.member))
        await_blocks(team, n_blocks)


@helper
def _update_sums(solver: Solver, team: Team, variables: Array) -> None:
    """Bring the coefficients and the sums in line with some variables, unless told to stop."""
    problem, cache, changes = solver.problem, solver.cache, solver.changes
    k, limit, size = 0, min(UPDATE_ROWS, cache.state.capacity), problem.state.size
    while k < len(variables):
        release(cache)
        count, stopping = 0, told_to_stop(team)
        while k < len(variables) and count < limit:
            variable = np.int64(variables[k])
            row, coefficient = problem.row[variable], problem.beta[variable]
            for twin in (variable - 1, variable + 1):
                if 0 <= twin < size and problem.row[twin] == row:
                    coefficient += problem.beta[twin]
            if coefficient != problem.coefficient[row] and not stopping:
                changes.amount[count] = coefficient - problem.coefficient[row]
                changes.offset[count] = claim(cache, row)
                count += 1
            problem.coefficient[row] = coefficient
            k += 1
        changes.state.n = count
        _apply_changes(solver, team)


@helper
def solve(solver: Solver, stop_rule: StopRule, is_cold: bool, team: Team) -> bool:
    """Solve from the variables as they stand, and tell whether the tolerance was reached.

    Every row needs a variable, and the sums must fit the coefficients. A cold start has them
    all at zero.
    """
    problem, working, cache, _, diagonal = solver
    state = problem.state
    state.iterations, state.bias = 0, 0.0
    moved = working.shortlist[: 0 if is_cold else state.size]
    for k in range(len(moved)):
        moved[k] = k
    stuck = False
    while True:
        _update_sums(solver, team, moved)
        if told_to_stop(team):
            return False
        gap = measure_gap(problem)
        if gap < stop_rule.tolerance:
            return True
        if stuck or not gap < np.inf or state.iterations >= stop_rule.max_iterations:
            return False

        choose(working, problem, stop_rule.shrinking)
        check_out(working, problem, cache, diagonal)
        size = working.state.size
        # Aim a little inside the tolerance, or rounding could leave the gap just outside.
        is_all = size == state.size
        aim = max(0.95 * stop_rule.tolerance, 0.0 if is_all else GAP_REDUCTION * gap)
        patience = STEPS_BEFORE_SHRINKING if is_all and stop_rule.shrinking else STEPS_PER_VARIABLE
        allowed = min(patience * size + MIN_STEPS, stop_rule.max_iterations - state.iterations)
        steps = optimise(working, cache, aim, allowed, team)
        state.iterations += steps
        stuck = steps == 0
        moved = working.variable[:size]
        for k in range(size):
            problem.beta[moved[k]] = working.beta[k]
