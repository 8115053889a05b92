"""Shrinking: the variables worth optimising now, copied into short contiguous arrays.

`choose` picks the free variables and the worst violators, by a histogram instead of a sort.
`copy_in` copies them from the problem. SMO then asks `fetch_row` for each kernel row that it needs,
which is *short*: it has a column only for each working variable. The cache's rows are *full*.
"""

import math
from typing import NamedTuple

import numpy as np

from duelsvm.core.arrays import Array, Record, counters
from duelsvm.core.kernels.gram import ROWS_PER_TILE, Request, fill
from duelsvm.core.kernels.points import DENSE, Panel, Points, pack, padded, take_panel
from duelsvm.core.solver.cache import ABSENT, Capacity, RowCache, claim, fill_missing, release
from duelsvm.core.solver.problem import Problem
from duelsvm.native.calling import helper, inlined
from duelsvm.native.operations import Arena, take
from duelsvm.native.vectors import (
    lanes,
    largest,
    load,
    maximum,
    minimum,
    splat,
    store,
    tag_of,
    tagged,
    where,
)

MAX_SIZE = 2048  # its kernel block, 16 MB in float32, must stay in the processor's caches
WHOLE_SIZE = 512  # up to here, a pass over all variables costs less than choosing among them
MIN_VIOLATORS, MAX_VIOLATORS = 64, 160  # more violators than this mostly repeat one another
MOST_FAVOURED = MAX_SIZE // 2
MAX_FREE = 160  # variables in a Newton step, whose cost is their cube
BINS = 128
# A variable can only rise, can only fall, or is free with a slope nearer the top or the bottom.
RISES, FALLS, FREE_HIGH, FREE_LOW, N_KINDS = range(5)
TINY = 64  # rows up to which nearly all are needed, and are best computed together

CHOSEN, PLACED = -1.0, -2.0  # in place of a variable's bin
_STATE = counters("size", "n_newcomers", "is_whole", "is_packed")


class WorkingSet(NamedTuple):
    """The chosen variables. Their slopes are in the kernel's float type, relative to the bias."""

    variable: Array
    row: Array
    beta: Array
    lower: Array
    upper: Array
    ridge: Array
    slope: Array
    diagonal: Array  # of the kernel, plus the ridge
    rise_penalty: Array  # 0, or -inf where the variable cannot rise: a bound without a branch
    fall_penalty: Array  # 0, or +inf where it cannot fall
    fetch_penalty: Array  # 0, or -inf where its kernel row has been computed
    offset: Array  # where its kernel row lies in the cache's store, once it has been needed
    is_ready: Array  # its row was computed with another's. Only `offset` may steer the solver
    is_kept: Array  # its row from the last round is still there, but for the newcomers' columns
    has_moved: Array  # in one of the last few rounds
    newcomers: Array
    point: Array
    batch_points: Array  # the rows being computed for the working set alone
    batch_offsets: Array
    panel: Panel
    bin: Array  # for every variable of the problem, like the next
    shortlist: Array
    histogram: Array
    free: Array  # the variables of a Newton step, their values before it, and its matrix
    free_start: Array
    system: Array
    stride: int  # of its kernel rows
    state: Record


@helper
def take_working_set(arena: Arena, points: Points, capacity: Capacity) -> WorkingSet:
    """Lay out a working set."""
    size = padded(min(capacity.n_variables, MAX_SIZE))
    real = points.values.dtype
    return WorkingSet(
        variable=take(arena, np.uint32, size),
        row=take(arena, np.uint32, size),
        beta=take(arena, np.float64, size),
        lower=take(arena, np.float64, size),
        upper=take(arena, np.float64, size),
        ridge=take(arena, np.float64, size),
        slope=take(arena, real, size),
        diagonal=take(arena, real, size),
        rise_penalty=take(arena, real, size),
        fall_penalty=take(arena, real, size),
        fetch_penalty=take(arena, real, size),
        batch_points=take(arena, np.uint32, ROWS_PER_TILE),
        batch_offsets=take(arena, np.int64, ROWS_PER_TILE),
        offset=take(arena, np.int64, size),
        is_ready=take(arena, np.bool_, size),
        is_kept=take(arena, np.bool_, size),
        has_moved=take(arena, np.bool_, size),
        newcomers=take(arena, np.uint32, size),
        point=take(arena, np.uint32, size),
        panel=take_panel(arena, points, size, capacity.n_entries),
        bin=take(arena, np.float64, padded(capacity.n_variables)),
        shortlist=take(arena, np.uint32, capacity.n_variables),
        histogram=take(arena, np.int32, N_KINDS * BINS),
        free=take(arena, np.uint32, MAX_FREE),
        free_start=take(arena, np.float64, MAX_FREE),
        system=take(arena, np.float64, (MAX_FREE + 4, MAX_FREE + 4)),
        stride=size + 16,  # One cache line more keeps the rows from sharing cache sets.
        state=take(arena, _STATE, 1)[0],
    )


@inlined
def _favour_the_moved(working: WorkingSet) -> None:
    """Put the free variables that moved lately just behind the worst, unless they are many.

    They no longer violate. But if they left, rows that are nearly alike would hand one violation
    back and forth, for thousands of rounds.
    """
    n_moved = 0
    for k in range(working.state.size):
        working.has_moved[k] |= working.offset[k] != ABSENT
        n_moved += working.has_moved[k]
    for k in range(working.state.size):
        working.has_moved[k] &= n_moved <= MOST_FAVOURED
        if working.has_moved[k]:
            place = working.bin[working.variable[k]]
            kind = int(place) // BINS
            if kind >= FREE_HIGH:
                working.bin[working.variable[k]] = min(place, kind * BINS + 1)


@helper
def _sort_into_bins(working: WorkingSet, problem: Problem, is_first: bool) -> int:
    """Bin the variables by kind, then by violation, worst first. List and count those of interest.

    The bins span twice the gap, to take in variables that will soon violate optimality too.
    Each kind's last bin is for the rest.
    """
    slopes = problem.slope
    state = problem.state
    bins = working.bin
    histogram = working.histogram
    top, bottom = splat(slopes, state.top), splat(slopes, state.bottom)
    per_slope = splat(slopes, (BINS - 1) / (2 * (state.top - state.bottom)))
    zero, last = splat(slopes, 0.0), splat(slopes, BINS - 1)
    rises, falls = splat(slopes, RISES * BINS), splat(slopes, FALLS * BINS)
    free_high, free_low = splat(slopes, FREE_HIGH * BINS), splat(slopes, FREE_LOW * BINS)
    for at in range(0, state.size, 4):
        slope = load(slopes, at)
        beta = load(problem.beta, at)
        can_rise, can_fall = load(problem.upper, at) > beta, beta > load(problem.lower, at)
        rising = where(can_rise, (top - slope) * per_slope, last)
        falling = where(can_fall, (slope - bottom) * per_slope, last)
        place = maximum(minimum(minimum(rising, falling), last), zero)
        free = where(rising > falling, free_low, free_high)
        kind = where(can_fall, where(can_rise, free, falls), rises)
        store(bins, at, kind + place)
    if not is_first and state.n_free > MOST_FAVOURED:
        _favour_the_moved(working)
    for place in range(len(histogram)):
        histogram[place] = 0
    # The rest are most, and counting into one bin would make each wait for the last.
    n_listed = 0
    for k in range(state.size):
        working.shortlist[n_listed] = k
        n_listed += np.uint32(bins[k]) % BINS != BINS - 1
    for k in working.shortlist[:n_listed]:
        histogram[np.uint32(bins[k])] += 1
    return n_listed


@helper
def _place_chosen(working: WorkingSet, chosen: Array, has_last_round: bool) -> None:
    """Place the chosen variables. Those that stay keep their positions, and their kernel rows."""
    state, bins = working.state, working.bin
    is_close = has_last_round and not state.is_whole and len(chosen) > 0.8 * state.size
    n_old = state.size if is_close else 0
    for position in range(n_old):
        working.is_kept[position] = working.offset[position] != ABSENT
        if bins[working.variable[position]] == CHOSEN:
            bins[working.variable[position]] = PLACED
    # The newcomers fill the positions that were left, and then go at the end.
    position = count = 0
    for variable in chosen:
        if bins[variable] == CHOSEN:
            while position < n_old and bins[working.variable[position]] == PLACED:
                position += 1
            working.variable[position] = variable
            working.is_kept[position] = working.has_moved[position] = False
            working.newcomers[count] = position
            position += 1
            count += 1
    state.size = max(n_old, position)
    state.n_newcomers = count


@helper
def choose(working: WorkingSet, problem: Problem, shrinking: bool, is_first: bool) -> None:
    """Take the free variables, and as many of the worst violators on each side as will pay."""
    n_variables, n_free = problem.state.size, problem.state.n_free
    is_small = n_variables <= WHOLE_SIZE and is_first
    is_mostly_free = 3 * n_free > n_variables
    if n_variables <= MAX_SIZE and (is_small or is_mostly_free or not shrinking):
        for k in range(n_variables):
            working.variable[k] = k
            working.is_kept[k] = working.has_moved[k] = False
        working.state.size = n_variables
        return

    # Decide how many of each kind to take.
    n_of_interest = _sort_into_bins(working, problem, is_first)
    n_violators = MAX_SIZE
    if shrinking:
        n_violators = max(min(max(n_variables // 16, MIN_VIOLATORS), MAX_VIOLATORS), n_free // 3)
    n_kept = min(n_free, MAX_SIZE - min(n_violators, MAX_SIZE // 4))
    per_side = min(n_violators, MAX_SIZE - n_kept) // 2
    quota, bins = working.histogram, working.bin
    # Take from both ends, or free variables tied at one could crowd out every partner.
    n_low = 0
    for place in range(FREE_LOW * BINS, N_KINDS * BINS):
        n_low += quota[place]
    n_low = min(n_low, max(n_kept // 2, n_kept - (n_free - n_low)))

    # Turn the histogram into a quota for each bin, giving each kind's share to its worst bins.
    for kind in range(N_KINDS):
        left = per_side
        if kind == FREE_LOW:
            left = n_low
        elif kind == FREE_HIGH:
            left = n_kept - n_low
        for place in range(kind * BINS, kind * BINS + BINS - 1):
            quota[place] = min(quota[place], left)
            left -= quota[place]

    # First without a branch, which would be mispredicted, keep all whose bin has any quota.
    n_listed = size = 0
    for k in working.shortlist[:n_of_interest]:
        working.shortlist[n_listed] = k
        n_listed += quota[np.uint32(bins[k])] > 0
    for k in working.shortlist[:n_listed]:
        if quota[np.uint32(bins[k])]:
            quota[np.uint32(bins[k])] -= 1
            working.shortlist[size] = k
            bins[k] = CHOSEN
            size += 1
    _place_chosen(working, working.shortlist[:size], not is_first)


@inlined
def mark_bounds(working: WorkingSet, k: int) -> None:
    """Bring the penalties of working variable k in line with its value."""
    working.rise_penalty[k] = 0.0 if working.beta[k] < working.upper[k] else -math.inf
    working.fall_penalty[k] = 0.0 if working.beta[k] > working.lower[k] else math.inf


@helper
def copy_in(working: WorkingSet, problem: Problem, cache: RowCache, diagonal: Array) -> None:
    """Copy the chosen variables from the problem, and pad them with some that cannot move."""
    size = working.state.size
    n_rows = cache.state.n_rows
    is_whole = size == problem.state.size == n_rows
    for k in range(size):
        variable = working.variable[k]
        is_whole &= variable == k
        row = working.row[k] = problem.row[variable]
        working.point[k] = cache.rows[row]
        working.beta[k] = problem.beta[variable]
        working.lower[k], working.upper[k] = problem.lower[variable], problem.upper[variable]
        working.slope[k] = problem.slope[variable] - problem.state.bias
        working.ridge[k] = problem.ridge[variable]
        working.diagonal[k] = diagonal[working.point[k]] + working.ridge[k]
        working.offset[k] = ABSENT
        working.is_ready[k] = False
        working.fetch_penalty[k] = 0.0 if cache.slot_of[row] == ABSENT else -math.inf
        mark_bounds(working, k)
    for k in range(size, padded(size)):
        working.row[k] = working.slope[k] = working.diagonal[k] = 0
        working.rise_penalty[k] = -math.inf
        working.fall_penalty[k] = math.inf
        working.fetch_penalty[k] = -math.inf
    working.state.is_whole = is_whole
    working.state.is_packed = False
    if is_whole and n_rows <= TINY:
        release(cache)
        for k in range(size):
            working.offset[k] = claim(cache, k)
        fill_missing(cache, 0, cache.state.stride)


# Getting the kernel row of a working variable: from the cache, or computed with likely others.

WIDE = 32  # features from which four rows cost little more than one
NARROW, SCATTERED = 12, 2000  # features and rows at which a value costs less than a cache miss
DIRECT_RATIO = 32  # rows for each working variable, from which full rows are never worth picking
SLOW_PANEL = 2**20  # values, from which reading a panel for a few rows is bound by memory


@inlined
def _take_likely_next(working: WorkingSet) -> int:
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
def _count_prefetched(cache: RowCache) -> int:
    """Count the rows that are computed along with a needed one, in case they are needed next."""
    is_wide = cache.points.layout == DENSE and cache.points.width >= WIDE
    return ROWS_PER_TILE - 1 if is_wide else 0


@inlined
def _needs_no_full_row(working: WorkingSet, cache: RowCache, has_help: bool) -> bool:
    """Tell whether to compute an uncached row for the working set alone.

    Its full row then waits for the update of the sums, which computes whole tiles on all threads,
    and only for variables that moved.
    """
    n_rows = cache.state.n_rows
    size = working.state.size
    points = cache.points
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


@inlined
def _compute_short_rows(working: WorkingSet, cache: RowCache, k: int) -> None:
    """Compute the short row of variable k, and of a few that are likely to be needed next."""
    state = working.state
    count = 0
    if not state.is_packed:
        pack(cache.points, working.point[: state.size], working.panel)
        state.is_packed = True
    while k != ABSENT:
        working.is_ready[k] = True
        working.batch_offsets[count] = k * working.stride
        working.batch_points[count] = working.point[k]
        k = _take_likely_next(working) if count < _count_prefetched(cache) else ABSENT
        count += 1
    request = Request(working.batch_points[:count], working.batch_offsets[:count], cache.store)
    fill(cache.kernel, cache.points, working.panel, request, 0, padded(state.size))


@inlined
def fetch_row(working: WorkingSet, cache: RowCache, k: int, has_help: bool) -> None:
    """Make the kernel row of working variable k available at ``working.offset[k]``."""
    state, rows = working.state, working.row
    working.offset[k] = k * working.stride
    working.fetch_penalty[k] = -math.inf
    if working.is_ready[k]:
        return
    is_absent = cache.slot_of[rows[k]] == ABSENT
    if _is_sooner_computed(working, cache, k) or (
        is_absent and _needs_no_full_row(working, cache, has_help)
    ):
        _compute_short_rows(working, cache, k)
        return

    # Get the full row from the cache.
    release(cache)
    source = claim(cache, rows[k])
    if cache.state.n_missing:
        for _ in range(_count_prefetched(cache)):
            likely = _take_likely_next(working)
            if likely != ABSENT:
                claim(cache, rows[likely])
    fill_missing(cache, 0, cache.state.stride)

    # Pick the short row from it, unless the two are the same and it will never be evicted.
    full, short = cache.store[source:], cache.store[working.offset[k] :]
    if state.is_whole and cache.state.capacity == cache.state.n_rows:
        working.offset[k] = source
    elif working.is_kept[k]:
        for position in working.newcomers[: state.n_newcomers]:
            short[position] = full[rows[position]]
    else:
        for position in range(state.size):
            short[position] = full[rows[position]]
