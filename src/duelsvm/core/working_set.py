"""Shrinking: the variables worth optimising now, copied into short contiguous arrays."""

import math
from typing import NamedTuple

import numpy as np

from duelsvm.core.arrays import Array, Record, aligned_empty, counters, new_record
from duelsvm.core.cache import ABSENT, RowCache, claim, fill_missing, release
from duelsvm.core.gram import ROWS_PER_TILE, Request, fill
from duelsvm.core.jit import helper, inlined
from duelsvm.core.points import DENSE, Panel, Points, new_panel, pack, padded
from duelsvm.core.problem import Problem
from duelsvm.core.simd import load, maximum, minimum, splat, store, where

MAX_SIZE = 1024  # its kernel block, 4 MB in float32, must stay in the processor's caches
WHOLE_SIZE = 512  # up to here, a pass over all variables costs less than choosing among them
MIN_ENTRANTS, MAX_ENTRANTS = 64, 160  # more violators than this mostly repeat one another
BINS = 128
TINY = 64  # rows up to which nearly all are needed, and are best computed together
WIDE = 48  # features from which four rows cost little more than one
DIRECT_RATIO = 32  # rows for each working variable, from which full rows are never worth picking

_STATE = counters("size", "is_whole")


class WorkingSet(NamedTuple):
    """The chosen variables. Their slopes are in the kernel's float type, relative to the bias."""

    variable: Array
    row: Array
    beta: Array
    lower: Array
    upper: Array
    slope: Array
    diagonal: Array
    rise_penalty: Array  # 0, or -inf where the variable cannot rise: a bound without a branch
    fall_penalty: Array  # 0, or +inf where it cannot fall
    offset: Array  # where its kernel row lies in the cache's store, once it has been needed
    point: Array
    panel: Panel
    bin: Array  # for every variable of the problem, like the next
    shortlist: Array
    histogram: Array
    state: Record


def new_working_set(points: Points, max_variables: int) -> WorkingSet:
    """Allocate for programs of up to this many variables."""
    size, dtype = padded(min(max_variables, MAX_SIZE)), points.values.dtype
    return WorkingSet(
        variable=np.empty(size, np.uint32),
        row=np.empty(size, np.uint32),
        beta=np.empty(size),
        lower=np.empty(size),
        upper=np.empty(size),
        slope=aligned_empty(size, dtype),
        diagonal=aligned_empty(size, dtype),
        rise_penalty=aligned_empty(size, dtype),
        fall_penalty=aligned_empty(size, dtype),
        offset=np.empty(size, np.int64),
        point=np.empty(size, np.uint32),
        panel=new_panel(points, size),
        bin=aligned_empty(padded(max_variables), np.float64),
        shortlist=np.empty(max_variables, np.uint32),
        histogram=np.empty(3 * BINS, np.int32),
        state=new_record(_STATE),
    )


@helper
def _sort_into_bins(working: WorkingSet, problem: Problem) -> None:
    """Bin the variables by kind (only rises, only falls, free), then by violation, worst first.

    The bins span twice the gap, to take in variables that will soon violate optimality too.
    Each kind's last bin is for those of no interest.
    """
    slopes, state, bins, histogram = problem.slope, problem.state, working.bin, working.histogram
    top, bottom = splat(slopes, state.top), splat(slopes, state.bottom)
    per_slope = splat(slopes, (BINS - 1) / (2 * (state.top - state.bottom)))
    zero, last, next_kind = splat(slopes, 0.0), splat(slopes, BINS - 1), splat(slopes, BINS)
    for at in range(0, state.size, 4):
        slope, beta = load(slopes, at), load(problem.beta, at)
        can_rise, can_fall = load(problem.upper, at) > beta, beta > load(problem.lower, at)
        rising = where(can_rise, (top - slope) * per_slope, last)
        falling = where(can_fall, (slope - bottom) * per_slope, last)
        place = maximum(minimum(minimum(rising, falling), last), zero)
        kind = where(can_fall, where(can_rise, next_kind + next_kind, next_kind), zero)
        store(bins, at, kind + place)
    for place in range(len(histogram)):
        histogram[place] = 0
    for k in range(state.size):
        histogram[np.uint32(bins[k])] += 1


@helper
def choose(working: WorkingSet, problem: Problem, shrinking: bool) -> None:
    """Take the free variables, and as many of the worst violators on each side as will pay."""
    n_variables, n_free = problem.state.size, problem.state.n_free
    if n_variables <= MAX_SIZE and (
        not shrinking or (n_variables <= WHOLE_SIZE and problem.state.iterations == 0)
    ):
        for k in range(n_variables):
            working.variable[k] = k
        working.state.size = n_variables
        return

    _sort_into_bins(working, problem)
    entrants = max(min(max(n_variables // 16, MIN_ENTRANTS), MAX_ENTRANTS), n_free // 3)
    entrants = entrants if shrinking else MAX_SIZE
    n_kept = min(n_free, MAX_SIZE - min(entrants, MAX_SIZE // 4))
    per_side = min(entrants, MAX_SIZE - n_kept) // 2
    quota, bins = working.histogram, working.bin
    for kind in range(3):
        left = n_kept if kind == 2 else per_side
        for place in range(kind * BINS, kind * BINS + BINS - 1):
            quota[place] = min(quota[place], left)
            left -= quota[place]
        quota[kind * BINS + BINS - 1] = 0
    # First without a branch, which would be mispredicted, keep all whose bin has any quota.
    n_listed = size = 0
    for k in range(n_variables):
        working.shortlist[n_listed] = k
        n_listed += quota[np.uint32(bins[k])] > 0
    for k in working.shortlist[:n_listed]:
        if quota[np.uint32(bins[k])]:
            quota[np.uint32(bins[k])] -= 1
            working.variable[size] = k
            size += 1
    working.state.size = size


@inlined
def mark_bounds(working: WorkingSet, k: int) -> None:
    """Bring the penalties of working variable k in line with its value."""
    working.rise_penalty[k] = 0.0 if working.beta[k] < working.upper[k] else -math.inf
    working.fall_penalty[k] = 0.0 if working.beta[k] > working.lower[k] else math.inf


@inlined
def _is_cheaper_afresh(cache: RowCache, size: int) -> bool:
    """Tell whether to compute the working set's kernel block, not pick it out of full rows.

    Picking reads most of each long row, and computes those of variables that then do not move.
    """
    n_rows, points = cache.state.n_rows, cache.points
    if n_rows > DIRECT_RATIO * size or cache.state.capacity < min(n_rows, 2 * size):
        return True
    return bool(points.layout == DENSE and 6 * n_rows > size * (points.width + 8))


@helper
def check_out(working: WorkingSet, problem: Problem, cache: RowCache, diagonal: Array) -> None:
    """Copy the chosen variables in, and decide where their kernel rows will come from."""
    size, n_rows = working.state.size, cache.state.n_rows
    is_whole = size == problem.state.size == n_rows == cache.state.capacity
    for k in range(size):
        variable = working.variable[k]
        row = working.row[k] = problem.row[variable]
        working.point[k] = cache.rows[row]
        working.beta[k] = problem.beta[variable]
        working.lower[k], working.upper[k] = problem.lower[variable], problem.upper[variable]
        working.slope[k] = problem.slope[variable] - problem.state.bias
        working.diagonal[k] = diagonal[working.point[k]]
        working.offset[k] = ABSENT
        mark_bounds(working, k)
    for k in range(size, padded(size)):
        working.row[k] = working.slope[k] = working.diagonal[k] = 0
        working.rise_penalty[k], working.fall_penalty[k] = -math.inf, math.inf
    working.state.is_whole = is_whole
    if is_whole and n_rows <= TINY:
        release(cache)
        for k in range(size):
            working.offset[k] = claim(cache, k)
        fill_missing(cache, 0, cache.state.stride)
    elif not is_whole and _is_cheaper_afresh(cache, size):
        for k in range(size):
            working.offset[k] = k * padded(size)
        pack(cache.points, working.point[:size], working.panel)
        request = Request(working.point[:size], working.offset[:size], cache.store)
        fill(cache.kernel, cache.points, working.panel, request, 0, padded(size))


@helper
def _claim_likely_rows(working: WorkingSet, cache: RowCache) -> None:
    """Fill up a tile with the uncached variables that violate optimality most."""
    for _ in range(ROWS_PER_TILE - 1):
        best, worst = ABSENT, -math.inf
        for k in range(working.state.size):
            if cache.slot_of[working.row[k]] == ABSENT:
                slope = working.slope[k]
                violation = max(slope + working.rise_penalty[k], -slope - working.fall_penalty[k])
                if violation > worst:
                    best, worst = k, violation
        if best != ABSENT:
            claim(cache, working.row[best])


@helper
def fetch_row(working: WorkingSet, cache: RowCache, k: int) -> None:
    """Make the kernel row of working variable k available at ``working.offset[k]``."""
    release(cache)
    source = claim(cache, working.row[k])
    if cache.state.n_missing and cache.points.layout == DENSE and cache.points.width >= WIDE:
        _claim_likely_rows(working, cache)
    fill_missing(cache, 0, cache.state.stride)
    if working.state.is_whole:
        working.offset[k] = source
        return
    size = padded(working.state.size)
    working.offset[k] = k * size
    full, short, rows = cache.store[source:], cache.store[k * size :], working.row
    for column in range(size):
        short[column] = full[rows[column]]
