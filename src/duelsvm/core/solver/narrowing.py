"""Setting aside the rows of a large problem that are unlikely to move.

Each step of the coefficients costs a kernel value for every row. So a large problem is narrowed to
its free variables, its violators and those that nearly violate. That part is solved some way, and
only then are the other rows' sums brought up to date, once for all its steps.

At first every row violates, and most repeat one another. Taking a sample of them, a few times as
large as the solution so far, gives each stage a good start from the last.
"""

from typing import NamedTuple

import numpy as np

from duelsvm.core.arrays import Array, Record, counters
from duelsvm.core.kernels.points import DENSE, padded
from duelsvm.core.solver.cache import Capacity, RowCache, reset
from duelsvm.core.solver.problem import Problem, set_size, take_problem
from duelsvm.native.calling import helper, inlined
from duelsvm.native.operations import Arena, take

LARGE, LARGE_AND_WIDE = 8000, 25_000  # rows
# With few features and more rows than this, a value is computed sooner than read from memory.
FEW_FEATURES, MOST_CACHED_ROWS = 24, 4000
MIN_SUPPORT = 150  # With fewer, an update of all the rows costs less than narrowing.
MIN_ROWS, MOST_KEPT = 3000, 0.6  # Narrowing empties the cache, which only a large cut repays.
# How near to violating a kept variable is, as a share of the gap. A variable that is dropped from
# a narrowed problem stays out for the rest of the stage, so that cut is more careful.
FIRST_MARGIN, LATER_MARGIN = 0.025, 0.25
SAMPLE_GROWTH, MIN_SAMPLE = 2, 1000  # violators let in: for each support vector, and at least
_STATE = counters("is_narrowed", "n_rows")


class Backup(NamedTuple):
    """The whole problem as it was when first narrowed, but for the variables dropped since."""

    whole: Problem
    points: Array  # behind its rows
    origin: Array  # each variable of the narrowed problem, as one of the whole
    is_kept: Array  # by row
    state: Record


@helper
def take_backup(arena: Arena, capacity: Capacity) -> Backup:
    """Lay out the room for a whole problem."""
    return Backup(
        take_problem(arena, capacity.n_rows, capacity.n_variables),
        take(arena, np.uint32, capacity.n_rows),
        take(arena, np.uint32, capacity.n_variables),
        take(arena, np.bool_, capacity.n_rows),
        take(arena, _STATE, 1)[0],
    )


@inlined
def _has_few_features(cache: RowCache) -> bool:
    return bool(cache.points.layout == DENSE and cache.points.width <= FEW_FEATURES)


@inlined
def is_large(cache: RowCache) -> bool:
    """Tell whether narrowing is worth emptying the cache. No budget or thread count may matter."""
    return bool(cache.state.n_rows > (LARGE if _has_few_features(cache) else LARGE_AND_WIDE))


@inlined
def _copy_variable(source: Problem, k: int, target: Problem, place: int) -> None:
    target.target[place] = source.target[k]
    target.ridge[place] = source.ridge[k]
    target.beta[place] = source.beta[k]
    target.lower[place], target.upper[place] = source.lower[k], source.upper[k]


@helper
def _copy(source: Problem, target: Problem, n_rows: int) -> None:
    """Copy a problem's variables, and the coefficients and sums of its `n_rows` rows."""
    for k in range(source.state.size):
        _copy_variable(source, k, target, k)
        target.row[k] = source.row[k]
    for row in range(n_rows):
        target.coefficient[row] = source.coefficient[row]
    for row in range(padded(n_rows)):
        target.kernel_sums[row] = source.kernel_sums[row]
    set_size(target, source.state.size)


@inlined
def _is_near(problem: Problem, k: int, bias: float, margin: float) -> bool:
    """Tell whether a variable wants to move, or is within `margin` of that."""
    slope = problem.slope[k] - bias
    may_rise = (problem.beta[k] < problem.upper[k]) & (slope > -margin)
    may_fall = (problem.beta[k] > problem.lower[k]) & (slope < margin)
    return bool(may_rise | may_fall)


@helper
def _mark_rows(backup: Backup, problem: Problem, n_rows: int, margin: float) -> int:
    """Mark the rows within `margin` of violating, or a sample of them, and count those.

    Most calls find that too many would stay. So that is counted first, in a loop with no branch.
    """
    state = problem.state
    bias = state.bias
    n_support = n_near = n_candidates = 0
    for k in range(state.size):
        is_near = _is_near(problem, k, bias, margin)
        n_support += problem.beta[k] != 0
        n_near += is_near
        n_candidates += is_near & (problem.beta[k] == 0)
    sample = max(MIN_SAMPLE, SAMPLE_GROWTH * n_support)
    share = 1.0 if backup.state.is_narrowed else min(1.0, sample / max(n_candidates, 1))
    if n_support < MIN_SUPPORT or n_near - (1 - share) * n_candidates >= MOST_KEPT * state.size:
        return n_rows

    # Candidates at 0 are sampled evenly: each earns `share` of a place, and a whole one is taken.
    for row in range(n_rows):
        backup.is_kept[row] = False
    credit = 0.0
    count = 0
    has_top = has_bottom = False
    for k in range(state.size):
        slope = problem.slope[k]
        beta = problem.beta[k]
        is_kept = _is_near(problem, k, bias, margin)
        if is_kept and beta == 0:
            credit += share
            is_kept = credit >= 1
            credit -= is_kept
        # With the worst pair, the narrowed problem is sure to make progress.
        if not has_top and slope == state.top and beta < problem.upper[k]:
            is_kept = has_top = True
        if not has_bottom and slope == state.bottom and beta > problem.lower[k]:
            is_kept = has_bottom = True
        count += is_kept & ~backup.is_kept[problem.row[k]]
        backup.is_kept[problem.row[k]] |= is_kept
    return count


@inlined
def _reset_cache(cache: RowCache, n_rows: int) -> None:
    reset(cache, n_rows, n_rows <= MOST_CACHED_ROWS or not _has_few_features(cache))


@helper
def _narrow(backup: Backup, problem: Problem, cache: RowCache) -> None:
    """Keep only the marked rows and their variables, in order."""
    if not backup.state.is_narrowed:
        backup.state.is_narrowed = True
        backup.state.n_rows = cache.state.n_rows
        _copy(problem, backup.whole, cache.state.n_rows)
        for row in range(cache.state.n_rows):
            backup.points[row] = cache.rows[row]
        for k in range(problem.state.size):
            backup.origin[k] = k

    # Move the kept ones to the front. The others leave their values in the backup.
    size = n_rows = 0
    last = -1
    for k in range(problem.state.size):
        row = int(np.int64(problem.row[k]))
        backup.whole.beta[backup.origin[k]] = problem.beta[k]
        if backup.is_kept[row]:
            if row != last:
                cache.rows[n_rows] = cache.rows[row]
                problem.coefficient[n_rows] = problem.coefficient[row]
                problem.kernel_sums[n_rows] = problem.kernel_sums[row]
                n_rows += 1
                last = row
            _copy_variable(problem, k, problem, size)
            problem.row[size] = n_rows - 1
            backup.origin[size] = backup.origin[k]
            size += 1
    set_size(problem, size)
    _reset_cache(cache, n_rows)


@helper
def narrow_if_worthwhile(backup: Backup, problem: Problem, cache: RowCache, gap: float) -> bool:
    """Set rows aside if many can be, and tell whether they were."""
    n_rows = cache.state.n_rows
    margin = gap * (LATER_MARGIN if backup.state.is_narrowed else FIRST_MARGIN)
    if n_rows <= MIN_ROWS or _mark_rows(backup, problem, n_rows, margin) >= MOST_KEPT * n_rows:
        return False
    _narrow(backup, problem, cache)
    return True


@helper
def widen(backup: Backup, problem: Problem, cache: RowCache) -> None:
    """Bring all the rows back. Their coefficients and sums lag behind the variables."""
    for k in range(problem.state.size):
        backup.whole.beta[backup.origin[k]] = problem.beta[k]
    _copy(backup.whole, problem, backup.state.n_rows)
    for row in range(backup.state.n_rows):
        cache.rows[row] = backup.points[row]
    _reset_cache(cache, backup.state.n_rows)
    backup.state.is_narrowed = False
