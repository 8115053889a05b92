"""The kernel rows of one problem, computed on demand and kept within a memory budget.

Rows are fetched in *epochs*. `release` starts one, `claim` finds each wanted row a slot, and
`fill_missing` computes the new rows together. Slots are reused in turn, as by a clock's hand.
"""

from typing import NamedTuple

import numpy as np

from duelsvm.core.arrays import Array, Record, counters
from duelsvm.core.kernels.functions import Kernel
from duelsvm.core.kernels.gram import ROWS_PER_TILE, Request, fill
from duelsvm.core.kernels.points import Panel, Points, pack, padded, take_panel
from duelsvm.native.calling import helper, inlined
from duelsvm.native.operations import Arena, take

ABSENT = -1
_STATE = counters("n_rows", "stride", "capacity", "hand", "epoch", "n_missing", "keeps_rows")


class RowCache(NamedTuple):
    """Slots for kernel rows, reused in turn. A slot claimed in this epoch is never evicted."""

    kernel: Kernel
    points: Points
    rows: Array  # the point behind each row of the problem
    panel: Panel
    store: Array  # the slots; the solver keeps its own block of values before them
    reserved: int  # the size of that block
    slot_of: Array  # by row, or ABSENT
    owner: Array  # by slot: the row that it holds
    claimed_in: Array  # by slot: the last epoch that used it
    missing_points: Array  # rows that have a slot, but no values yet
    missing_offsets: Array
    state: Record


class Capacity(NamedTuple):
    """The largest problem that a solver must hold."""

    n_rows: int
    n_variables: int
    n_values: int  # kernel values that the budget allows
    n_entries: int  # a bound on the nonzeros of that many sparse rows


@helper
def take_cache(
    arena: Arena, kernel: Kernel, points: Points, capacity: Capacity, reserved: int, at_least: int
) -> RowCache:
    """Lay out a cache within the budget, unless that is below `at_least` values."""
    max_rows = capacity.n_rows
    stride = padded(capacity.n_rows)
    affordable = min(capacity.n_values - reserved, max_rows * stride)
    size = max(affordable, ROWS_PER_TILE * stride, at_least)
    return RowCache(
        kernel,
        points,
        rows=take(arena, np.uint32, max_rows),
        panel=take_panel(arena, points, max_rows, capacity.n_entries),
        reserved=reserved,
        slot_of=take(arena, np.int64, max_rows),
        owner=take(arena, np.int64, max_rows),
        claimed_in=take(arena, np.int64, max_rows),
        missing_points=take(arena, np.uint32, max_rows),
        missing_offsets=take(arena, np.int64, max_rows),
        state=take(arena, _STATE, 1)[0],
        store=take(arena, points.values.dtype, reserved + size),
    )


@helper
def reset(cache: RowCache, n_rows: int, keeps_rows: bool) -> None:
    """Forget all values, and serve the first `n_rows` points listed in ``cache.rows``."""
    state = cache.state
    state.n_rows = n_rows
    state.stride = padded(n_rows)
    state.keeps_rows = keeps_rows
    state.capacity = min(n_rows, (len(cache.store) - cache.reserved) // state.stride)
    state.hand = state.epoch = state.n_missing = 0
    for row in range(n_rows):
        cache.slot_of[row] = cache.owner[row] = cache.claimed_in[row] = ABSENT
    pack(cache.points, cache.rows[:n_rows], cache.panel)


@inlined
def release(cache: RowCache) -> None:
    """Start an epoch: the missing rows have been filled, and any slot may be evicted again."""
    cache.state.epoch += 1
    cache.state.n_missing = 0


@inlined
def claim(cache: RowCache, row: int) -> int:
    """Give the offset of a row in the store, and list the row as missing if it is not there yet.

    An epoch may claim at most `capacity` rows.
    """
    state = cache.state
    slot = cache.slot_of[row]
    if slot == ABSENT:
        while slot == ABSENT or cache.claimed_in[slot] == state.epoch:
            slot = state.hand
            state.hand = slot + 1 if slot + 1 < state.capacity else 0
        if cache.owner[slot] != ABSENT:
            cache.slot_of[cache.owner[slot]] = ABSENT
        cache.owner[slot] = row
        cache.slot_of[row] = slot
        cache.missing_points[state.n_missing] = cache.rows[row]
        cache.missing_offsets[state.n_missing] = cache.reserved + slot * state.stride
        state.n_missing += 1
    cache.claimed_in[slot] = state.epoch
    offset: int = cache.reserved + slot * state.stride
    return offset


@inlined
def fill_missing(cache: RowCache, first: int, last: int) -> None:
    """Compute columns `first` to `last` of the missing rows."""
    count = cache.state.n_missing
    if count:
        request = Request(cache.missing_points[:count], cache.missing_offsets[:count], cache.store)
        fill(cache.kernel, cache.points, cache.panel, request, first, last)
