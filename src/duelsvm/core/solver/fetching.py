"""Getting the kernel row of a working variable: from the cache, or computed with likely others."""

import math

from duelsvm.core.kernels.gram import ROWS_PER_TILE, Request, fill
from duelsvm.core.kernels.points import DENSE, pack, padded
from duelsvm.core.solver.cache import ABSENT, RowCache, claim, fill_missing, release
from duelsvm.core.solver.working_set import WorkingSet
from duelsvm.native.marks import helper, inlined
from duelsvm.native.vectors import lanes, largest, load, maximum, splat, tag_of, tagged

WIDE = 32  # features from which four rows cost little more than one
NARROW, SCATTERED = 12, 2000  # features and rows at which a value costs less than a cache miss
DIRECT_RATIO = 32  # rows for each working variable, from which full rows are never worth picking
SLOW_PANEL = 2**20  # values, from which reading a panel for a few rows is bound by memory


@helper
def _likely_next(working: WorkingSet) -> int:
    """Take the worst violator whose row has not been computed, if there is one."""
    slopes = working.slope
    zero, best = splat(slopes, 0.0), splat(slopes, -math.inf)
    for at in range(0, working.state.size, lanes(slopes)):
        slope = load(slopes, at)
        rising = slope + load(working.rise_penalty, at)
        violation = maximum(rising, zero - slope - load(working.fall_penalty, at))
        best = maximum(tagged(violation + load(working.fetch_penalty, at), at), best)
    if not largest(best) > -math.inf:
        return ABSENT
    k: int = tag_of(largest(best))
    working.fetch_penalty[k] = -math.inf
    return k


@inlined
def _count_companions(cache: RowCache) -> int:
    is_wide = cache.points.layout == DENSE and cache.points.width >= WIDE
    return ROWS_PER_TILE - 1 if is_wide else 0


@inlined
def _needs_no_full_row(working: WorkingSet, cache: RowCache, has_help: bool) -> bool:
    """Tell whether to compute an uncached row for the working set alone.

    Its full row then waits for the update of the sums, which computes whole tiles on all threads,
    and only for variables that moved.
    """
    n_rows, size, points = cache.state.n_rows, working.state.size, cache.points
    if not cache.state.keeps_rows or n_rows > DIRECT_RATIO * size:
        return True
    if cache.state.capacity < min(n_rows, 2 * size):
        return True
    is_slow = points.width < WIDE or points.width * n_rows > SLOW_PANEL
    return bool(points.layout == DENSE and (is_slow or has_help) and n_rows > 3 * size)


@inlined
def _is_sooner_computed(working: WorkingSet, cache: RowCache, k: int) -> bool:
    """Tell whether computing a short row beats picking it from a full one."""
    is_cheap = cache.points.layout == DENSE and cache.points.width <= NARROW
    must_pick_all = not working.state.is_whole and not working.is_kept[k]
    return bool(is_cheap and must_pick_all and cache.state.n_rows > SCATTERED)


@helper
def _compute_short_rows(working: WorkingSet, cache: RowCache, k: int) -> None:
    state, count = working.state, 0
    if not state.is_packed:
        pack(cache.points, working.point[: state.size], working.panel)
        state.is_packed = True
    while k != ABSENT:
        working.is_ready[k], working.batch_offsets[count] = True, k * working.stride
        working.batch_points[count] = working.point[k]
        k, count = _likely_next(working) if count < _count_companions(cache) else ABSENT, count + 1
    request = Request(working.batch_points[:count], working.batch_offsets[:count], cache.store)
    fill(cache.kernel, cache.points, working.panel, request, 0, padded(state.size))


@helper
def fetch_row(working: WorkingSet, cache: RowCache, k: int, has_help: bool) -> None:
    """Make the kernel row of working variable k available at ``working.offset[k]``."""
    state, rows = working.state, working.row
    working.offset[k], working.fetch_penalty[k] = k * working.stride, -math.inf
    if working.is_ready[k]:
        return
    is_absent = cache.slot_of[rows[k]] == ABSENT
    if _is_sooner_computed(working, cache, k) or (
        is_absent and _needs_no_full_row(working, cache, has_help)
    ):
        _compute_short_rows(working, cache, k)
        return

    release(cache)
    source = claim(cache, rows[k])
    for _ in range(_count_companions(cache) if cache.state.n_missing else 0):
        companion = _likely_next(working)
        if companion != ABSENT:
            claim(cache, rows[companion])
    fill_missing(cache, 0, cache.state.stride)
    full, short = cache.store[source:], cache.store[working.offset[k] :]
    if state.is_whole and cache.state.capacity == cache.state.n_rows:
        working.offset[k] = source
    elif working.is_kept[k]:
        for seat in working.newcomers[: state.n_newcomers]:
            short[seat] = full[rows[seat]]
    else:
        for seat in range(state.size):
            short[seat] = full[rows[seat]]
