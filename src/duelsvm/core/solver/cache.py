"""The kernel rows of one problem, computed on demand and kept within a memory budget."""

from typing import NamedTuple

import numpy as np

from duelsvm.core.arrays import Array, Record, aligned_empty, counters, new_record
from duelsvm.core.kernels.functions import Kernel
from duelsvm.core.kernels.gram import ROWS_PER_TILE, Request, fill
from duelsvm.core.kernels.points import Panel, Points, new_panel, pack, padded
from duelsvm.native.marks import helper, inlined

ABSENT = -1
_STATE = counters("n_rows", "stride", "capacity", "hand", "epoch", "n_missing")


class RowCache(NamedTuple):
    """Slots for kernel rows, reused in turn. A slot claimed in this epoch is never evicted."""

    kernel: Kernel
    points: Points
    rows: Array  # the point behind each row of the problem
    panel: Panel
    store: Array  # the slots; the solver keeps its own block of values before them
    reserved: int  # the size of that block
    slot_of: Array
    owner: Array
    claimed_in: Array
    missing_points: Array  # rows that have a slot, but no values yet
    missing_offsets: Array
    state: Record


def new_cache(
    kernel: Kernel, points: Points, max_rows: int, reserved: int, at_least: int, budget: int
) -> RowCache:
    """Allocate for problems of up to `max_rows`, within `budget` bytes or `at_least` values."""
    dtype, stride = points.values.dtype, padded(max_rows)
    size = min(budget // dtype.itemsize - reserved, max_rows * stride)
    size = max(size, ROWS_PER_TILE * stride, at_least)
    return RowCache(
        kernel,
        points,
        rows=np.empty(max_rows, np.uint32),
        panel=new_panel(points, max_rows),
        store=aligned_empty(reserved + size, dtype),
        reserved=reserved,
        slot_of=np.empty(max_rows, np.int64),
        owner=np.empty(max_rows, np.int64),
        claimed_in=np.empty(max_rows, np.int64),
        missing_points=np.empty(max_rows, np.uint32),
        missing_offsets=np.empty(max_rows, np.int64),
        state=new_record(_STATE),
    )


@helper
def reset(cache: RowCache, n_rows: int) -> None:
    """Forget all values, and serve the first `n_rows` points listed in ``cache.rows``."""
    state = cache.state
    state.n_rows, state.stride = n_rows, padded(n_rows)
    state.capacity = min(n_rows, (len(cache.store) - cache.reserved) // state.stride)
    state.hand = state.n_missing = 0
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
    state, slot = cache.state, cache.slot_of[row]
    if slot == ABSENT:
        while slot == ABSENT or cache.claimed_in[slot] == state.epoch:
            slot = state.hand
            state.hand = slot + 1 if slot + 1 < state.capacity else 0
        if cache.owner[slot] != ABSENT:
            cache.slot_of[cache.owner[slot]] = ABSENT
        cache.owner[slot], cache.slot_of[row] = row, slot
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
