"""Bringing the kernel sums in line with the variables.

When a row's coefficient changes, every sum gains that change times a value of the row's kernel
row. The changes are listed a few at a time, and applied in blocks of columns, which idle members
of the team can take.
"""

from typing import NamedTuple

import numpy as np

from duelsvm.core.arrays import Array, Record, counters
from duelsvm.core.kernels.gram import ROWS_PER_TILE, Request, fill
from duelsvm.core.kernels.points import DENSE, padded
from duelsvm.core.solver.cache import RowCache, claim, fill_missing, release
from duelsvm.core.solver.problem import Problem
from duelsvm.native.calling import helper, inlined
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
from duelsvm.native.vectors import fma, lanes, load_like, splat, store, zeros

# A block's new kernel values are used while they are still in L2, or in L1 if they are not kept.
UPDATE_ROWS = 128
UPDATE_COLUMNS, PASSING_COLUMNS = 1024, 512
TEAM_WORK = 20_000  # kernel values in an update, from which sharing it pays
_STATE = counters("n", "block_size")


class Changes(NamedTuple):
    """Steps in the coefficients that the kernel sums do not reflect yet."""

    amount: Array
    point: Array
    offset: Array  # of each one's kernel row in the cache's store
    state: Record


@helper
def take_changes(arena: Arena) -> Changes:
    """Lay out the list of changes."""
    return Changes(
        take(arena, np.float64, UPDATE_ROWS),
        take(arena, np.uint32, UPDATE_ROWS),
        take(arena, np.int64, UPDATE_ROWS),
        take(arena, _STATE, 1)[0],
    )


@inlined
def _add_rows(
    sums: Array, values: Array, amount: Array, offset: Array, first: int, last: int
) -> None:
    """Add multiples of kernel rows to the sums: in order, so that their grouping cannot show."""
    zero = zeros(sums, 64)
    count = len(amount)
    for k in range(0, count - 3, 4):
        a, b = splat(zero, amount[k]), splat(zero, amount[k + 1])
        c, d = splat(zero, amount[k + 2]), splat(zero, amount[k + 3])
        row_a, row_b, row_c, row_d = offset[k], offset[k + 1], offset[k + 2], offset[k + 3]
        for at in range(first, last, lanes(zero)):
            value = fma(a, load_like(zero, values, row_a + at), load_like(zero, sums, at))
            value = fma(b, load_like(zero, values, row_b + at), value)
            value = fma(c, load_like(zero, values, row_c + at), value)
            store(sums, at, fma(d, load_like(zero, values, row_d + at), value))
    for k in range(count // 4 * 4, count):
        a = splat(zero, amount[k])
        row_a = offset[k]
        for at in range(first, last, lanes(zero)):
            store(sums, at, fma(a, load_like(zero, values, row_a + at), load_like(zero, sums, at)))


@helper
def _update_block(sums: Array, cache: RowCache, changes: Changes, block: int) -> None:
    """Apply the changes to one block of the sums, computing the kernel values that it lacks."""
    first = block * changes.state.block_size
    count = changes.state.n
    last = min(first + changes.state.block_size, cache.state.stride)
    fill_missing(cache, first, last)
    step = UPDATE_ROWS if cache.state.keeps_rows else ROWS_PER_TILE
    for start in range(0, count, step):
        stop = min(start + step, count)
        offsets = changes.offset[start:stop]
        if not cache.state.keeps_rows:
            request = Request(changes.point[start:stop], offsets, cache.store)
            fill(cache.kernel, cache.points, cache.panel, request, first, last)
        _add_rows(sums, cache.store, changes.amount[start:stop], offsets, first, last)


@helper
def share_in_update(
    sums: Array, cache: RowCache, changes: Changes, team: Team, owner: int, block: int
) -> None:
    """Do a claimed block of some member's update, and then as many more as are left."""
    while block != NO_BLOCK:
        _update_block(sums, cache, changes, block)
        finish_block(team, owner)
        block = claim_block(team, owner)


@helper
def _apply_changes(sums: Array, cache: RowCache, changes: Changes, team: Team) -> None:
    """Cut the sums into blocks, and update them alone or with the idle members."""
    state = changes.state
    stride = cache.state.stride
    n_members = 1 + count_helpers(team) if state.n * stride >= TEAM_WORK else 1
    state.block_size = padded(-(-stride // n_members))
    if cache.points.layout == DENSE:
        most = UPDATE_COLUMNS if cache.state.keeps_rows else PASSING_COLUMNS
        state.block_size = min(state.block_size, most)
    n_blocks = -(-stride // state.block_size)
    if n_members == 1:
        for block in range(n_blocks):
            _update_block(sums, cache, changes, block)
    else:
        post_blocks(team, n_blocks)
        share_in_update(sums, cache, changes, team, team.member, claim_block(team, team.member))
        await_blocks(team, n_blocks)


@helper
def update_sums(
    problem: Problem, cache: RowCache, changes: Changes, team: Team, variables: Array
) -> None:
    """Bring the coefficients and the sums in line with some variables, unless told to stop."""
    k = 0
    size = problem.state.size
    keeps_rows = cache.state.keeps_rows
    limit = min(UPDATE_ROWS, cache.state.capacity) if keeps_rows else UPDATE_ROWS
    while k < len(variables):
        release(cache)
        count = 0
        stopping = told_to_stop(team)
        while k < len(variables) and count < limit:
            variable = np.int64(variables[k])
            row = problem.row[variable]
            coefficient = problem.beta[variable]
            # A row's second variable, if it has one, is a neighbour.
            for twin in (variable - 1, variable + 1):
                if 0 <= twin < size and problem.row[twin] == row:
                    coefficient += problem.beta[twin]
            if coefficient != problem.coefficient[row] and not stopping:
                changes.amount[count] = coefficient - problem.coefficient[row]
                changes.point[count] = cache.rows[row]
                if keeps_rows:
                    changes.offset[count] = claim(cache, row)
                else:  # The rows pass through the first few slots, a tile at a time.
                    slot = count % ROWS_PER_TILE
                    changes.offset[count] = cache.reserved + slot * cache.state.stride
                count += 1
            problem.coefficient[row] = coefficient
            k += 1
        changes.state.n = count
        _apply_changes(problem.kernel_sums, cache, changes, team)
