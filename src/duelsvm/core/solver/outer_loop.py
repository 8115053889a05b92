"""The solver's outer loop: measure the gap, choose a working set, optimise it, update the kernel_sums.

Only the working set's slopes are ever in float32. The kernel_sums is kept in float64 from the kernel
rows, and it alone says when to stop.
"""

from typing import NamedTuple

import numpy as np

from duelsvm.core.arrays import Array, Record, counters, new_record
from duelsvm.core.kernels.functions import Kernel
from duelsvm.core.kernels.points import DENSE, Points, padded
from duelsvm.core.solver.cache import RowCache, claim, fill_missing, new_cache, release
from duelsvm.core.solver.problem import Problem, measure_gap, new_problem
from duelsvm.core.solver.smo import optimise
from duelsvm.core.solver.working_set import (
    WHOLE_SIZE,
    WorkingSet,
    check_out,
    choose,
    new_working_set,
)
from duelsvm.native.marks import compiled, helper, inlined
from duelsvm.native.signals import SIGNALS, call_address, stop_requested
from duelsvm.native.vectors import fma, load, load_as_float64, splat, store

# A working set is solved only so far before the other variables get their say.
GAP_REDUCTION = 0.1
STEPS_PER_VARIABLE, STEPS_BEFORE_SHRINKING, MIN_STEPS = 20, 2, 200
# The kernel_sums is updated in blocks, whose new kernel values are used while they are still in L2.
UPDATE_ROWS = 128
UPDATE_COLUMNS = 1024
TEAM_WORK = 400_000  # kernel values in an update, from which waking other threads pays


class StopRule(NamedTuple):
    """When to stop, and whether to shrink."""

    tolerance: float
    max_iterations: int
    shrinking: bool


class Changes(NamedTuple):
    """Steps in the coefficients that the kernel_sums does not reflect yet."""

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
    signals: Record


def new_solver(
    kernel: Kernel, points: Points, diagonal: Array, max_rows: int, max_variables: int, budget: int
) -> Solver:
    """Allocate a solver whose kernel values take about `budget` bytes at most."""
    working = new_working_set(points, max_variables)
    small = padded(min(max_rows, WHOLE_SIZE))
    return Solver(
        new_problem(max_rows, max_variables),
        working,
        new_cache(
            kernel,
            points,
            max_rows,
            len(working.slope) * int(working.state["stride"]),
            small**2,
            budget,
        ),
        Changes(np.empty(UPDATE_ROWS), np.empty(UPDATE_ROWS, np.int64), new_record(counters("n"))),
        diagonal,
        new_record(SIGNALS),
    )


@inlined
def _add_rows(kernel_sums: Array, values: Array, changes: Changes, first: int, last: int) -> None:
    """Add the changed kernel rows to the kernel_sums: in order, so that their grouping cannot show."""
    amount, offset, count = changes.amount, changes.offset, changes.state.n
    for k in range(0, count - 3, 4):
        a, b = splat(kernel_sums, amount[k]), splat(kernel_sums, amount[k + 1])
        c, d = splat(kernel_sums, amount[k + 2]), splat(kernel_sums, amount[k + 3])
        row_a, row_b, row_c, row_d = offset[k], offset[k + 1], offset[k + 2], offset[k + 3]
        for at in range(first, last, 4):
            value = fma(a, load_as_float64(values, row_a + at), load(kernel_sums, at))
            value = fma(b, load_as_float64(values, row_b + at), value)
            value = fma(c, load_as_float64(values, row_c + at), value)
            store(kernel_sums, at, fma(d, load_as_float64(values, row_d + at), value))
    for k in range(count // 4 * 4, count):
        a, row_a = splat(kernel_sums, amount[k]), offset[k]
        for at in range(first, last, 4):
            store(
                kernel_sums, at, fma(a, load_as_float64(values, row_a + at), load(kernel_sums, at))
            )


@helper
def _apply_changes(
    cache: RowCache, changes: Changes, kernel_sums: Array, first: int, last: int
) -> None:
    block = UPDATE_COLUMNS if cache.points.layout == DENSE else max(1, last - first)
    for start in range(first, last, block):
        stop = min(start + block, last)
        fill_missing(cache, start, stop)
        _add_rows(kernel_sums, cache.store, changes, start, stop)


@compiled
def apply_changes(
    cache: RowCache, changes: Changes, kernel_sums: Array, first: int, last: int
) -> None:
    """Do one team member's share of a kernel_sums update: the columns `first` to `last`."""
    _apply_changes(cache, changes, kernel_sums, first, last)


@helper
def _update_sums(
    problem: Problem, cache: RowCache, changes: Changes, signals: Record, variables: Array
) -> None:
    """Bring the coefficients and the kernel_sums in line with some variables, unless told to stop."""
    k, limit, size = 0, min(UPDATE_ROWS, cache.state.capacity), problem.state.size
    while k < len(variables):
        release(cache)
        count, stopping = 0, stop_requested(signals)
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
        if signals.team and count * cache.state.stride >= TEAM_WORK:
            call_address(signals.team)
        else:
            _apply_changes(cache, changes, problem.kernel_sums, 0, cache.state.stride)


@helper
def solve(solver: Solver, stop_rule: StopRule, is_cold: bool) -> bool:
    """Solve from the variables as they stand, and tell whether the tolerance was reached.

    Every row needs a variable, and the kernel_sums must fit the coefficients. A cold start has them
    all at zero.
    """
    problem, working, cache, changes, diagonal, signals = solver
    state = problem.state
    state.iterations, state.bias = 0, 0.0
    moved = working.shortlist[: 0 if is_cold else state.size]
    for k in range(len(moved)):
        moved[k] = k
    stuck = False
    while True:
        _update_sums(problem, cache, changes, signals, moved)
        if stop_requested(signals):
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
        steps = optimise(working, cache, aim, allowed, signals)
        state.iterations += steps
        stuck = steps == 0
        moved = working.variable[:size]
        for k in range(size):
            problem.beta[moved[k]] = working.beta[k]
