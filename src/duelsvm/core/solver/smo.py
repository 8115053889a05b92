"""Sequential minimal optimisation on a working set, with second-order selection.

Raising variable i and lowering j by d keeps Σβ = 0, and lowers the objective by

    d · (slope_i - slope_j) - ½ d² · curvature,    curvature = K_ii + K_jj - 2 K_ij.

Here K's diagonal includes the ridge. So the best step is ``difference / curvature``, cut short by
the box, and it gains ``difference² / (2 · curvature)``. Each iteration takes the steepest i, and
the j that gains most (Fan, Chen and Lin: "Working Set Selection Using Second Order Information for
Training Support Vector Machines"). That is two passes over contiguous arrays, with no branch in
either.
"""

import math

from duelsvm.core.arrays import Array
from duelsvm.core.solver.cache import ABSENT, RowCache
from duelsvm.core.solver.newton import newton
from duelsvm.core.solver.working_set import WorkingSet, fetch_row, mark_bounds
from duelsvm.native.calling import helper, inlined
from duelsvm.native.team import Team, count_helpers, told_to_stop
from duelsvm.native.vectors import (
    fma,
    lanes,
    largest,
    load_like,
    maximum,
    splat,
    store,
    tag_of,
    tagged,
    zeros,
)

PASS_BYTES = 64  # one register of AVX-512, or two of AVX2. No result depends on it
NEWTON_INTERVAL = 128  # the fewest iterations between Newton steps
MIN_CURVATURE = 1e-12  # LIBSVM's stand-in where the kernel is flat or not positive definite


@inlined
def _move_and_find_steepest(
    working: WorkingSet, values: Array, raised: int, lowered: int, step: float
) -> int:
    """Update the slopes for a step, given its two kernel rows; find the next variable to raise."""
    slope, penalty = working.slope, working.rise_penalty
    zero = zeros(slope, PASS_BYTES)
    best, distance = splat(zero, -math.inf), splat(zero, step)
    for at in range(0, working.state.size, lanes(zero)):
        change = load_like(zero, values, lowered + at) - load_like(zero, values, raised + at)
        moved = fma(distance, change, load_like(zero, slope, at))
        store(slope, at, moved)
        best = maximum(tagged(moved + load_like(zero, penalty, at), at), best)
    steepest: int = tag_of(largest(best))
    return steepest


@inlined
def _find_steepest(working: WorkingSet) -> int:
    """Find the next variable to raise, by a step of no length."""
    return _move_and_find_steepest(working, working.diagonal, 0, 0, 0.0)


@inlined
def _find_partner(working: WorkingSet, values: Array, i: int) -> tuple[int, float]:
    """Find the variable to lower against i, and the working set's gap."""
    slope, penalty, diagonal = working.slope, working.fall_penalty, working.diagonal
    zero = zeros(slope, PASS_BYTES)
    minus_two = splat(zero, -2.0)
    own, flat = splat(zero, diagonal[i]), splat(zero, MIN_CURVATURE)
    top = splat(zero, slope[i] + working.rise_penalty[i])
    row = working.offset[i]
    best = gap = zero
    for at in range(0, working.state.size, lanes(zero)):
        difference = maximum(top - load_like(zero, slope, at) - load_like(zero, penalty, at), zero)
        diagonals = own + load_like(zero, diagonal, at)
        curvature = fma(minus_two, load_like(zero, values, row + at), diagonals)
        gain = difference * difference / maximum(curvature, flat)
        best = maximum(tagged(gain, at), best)
        gap = maximum(difference, gap)
    return tag_of(largest(best)), largest(gap)


@inlined
def _take_step(working: WorkingSet, values: Array, i: int, j: int) -> float:
    """Raise variable i and lower j by the best step within the box, and give its length."""
    beta, diagonal = working.beta, working.diagonal
    curvature = float(diagonal[i]) + diagonal[j] - 2.0 * values[working.offset[i] + j]
    room_i = working.upper[i] - beta[i]
    room_j = beta[j] - working.lower[j]
    ideal = (working.slope[i] - working.slope[j]) / max(curvature, MIN_CURVATURE)
    step: float = min(ideal, min(room_i, room_j))
    # Land on a bound exactly: a rounding error inside, the variable would count as free.
    beta[i] = working.upper[i] if step >= room_i * (1 - 1e-13) else beta[i] + step
    beta[j] = working.lower[j] if step >= room_j * (1 - 1e-13) else beta[j] - step
    mark_bounds(working, i)
    mark_bounds(working, j)
    if working.ridge[i]:  # The kernel's rows, which update all the slopes, lack it.
        working.slope[i] -= working.ridge[i] * step
        working.slope[j] += working.ridge[j] * step
    return step


@helper
def optimise(
    working: WorkingSet, cache: RowCache, tolerance: float, max_steps: int, team: Team
) -> int:
    """Take steps until the working set's gap is within the tolerance, and count them."""
    values = cache.store
    since_newton = 0
    has_help = count_helpers(team) > 0
    i = _find_steepest(working)
    for steps in range(max_steps):
        if steps % 32 == 31 and told_to_stop(team):
            return steps
        if working.offset[i] == ABSENT:
            fetch_row(working, cache, i, has_help)
        j, gap = _find_partner(working, values, i)
        if not gap > tolerance or j >= working.state.size:
            return steps
        if working.offset[j] == ABSENT:
            fetch_row(working, cache, j, has_help)
        step = _take_step(working, values, i, j)
        i = _move_and_find_steepest(working, values, working.offset[i], working.offset[j], step)
        since_newton += 1
        if since_newton % NEWTON_INTERVAL == 0 and newton(working, values, since_newton):
            i = _find_steepest(working)
            since_newton = 0
    return max_steps
