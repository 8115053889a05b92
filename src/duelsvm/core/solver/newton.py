"""Newton steps on the free variables, for where SMO zigzags: large C, or a flat kernel.

With the bounded variables held, the best move of the free ones is d = RRᵀ·slope, where RRᵀ starts
as the inverse of their kernel block. A constraint cᵀd = 0 is imposed by making R's rows
orthogonal to Rᵀc: first for Σd = 0, and then for each variable that the move drives to a bound.

Updating the inverse itself would be cheaper, but loses every digit on a kernel of low rank.
"""

import math

from duelsvm.core.arrays import Array
from duelsvm.core.solver.cache import ABSENT
from duelsvm.core.solver.working_set import MAX_FREE, WorkingSet, mark_bounds
from duelsvm.native.calling import helper, inlined
from duelsvm.native.vectors import fma, is_single, lanes, load, splat, store, total

# Relative to the diagonal. It must exceed the rounding that makes the kernel indefinite, and
# leave the factor a few correct digits.
JITTER_32, JITTER_64 = 1e-6, 1e-10


@inlined
def _add_multiple(system: Array, target: int, factor: float, source: int, size: int) -> None:
    """Add a multiple of one row of the system to another."""
    multiple = splat(system, factor)
    width = system.shape[1]
    for at in range(0, size, 4):
        here = target * width + at
        store(system, here, fma(multiple, load(system, source * width + at), load(system, here)))


@inlined
def _dot(system: Array, first: int, second: int, size: int) -> float:
    """Multiply two rows of the system."""
    sums = splat(system, 0.0)
    width = system.shape[1]
    for at in range(0, size, 4):
        sums = fma(load(system, first * width + at), load(system, second * width + at), sums)
    return float(total(sums))


@helper
def _factor(working: WorkingSet, values: Array, size: int) -> bool:
    """Find R, the inverse of the block's Cholesky factor; False if the block is not positive."""
    system = working.system
    free = working.free
    scale = 0.0
    for a in range(size):
        scale = max(scale, working.diagonal[free[a]])
    for a in range(size + 3):
        for b in range(size + 3):
            is_inside = a < size and b < size
            # As Σd = 0, adding a constant changes nothing but the conditioning.
            system[a, b] = values[working.offset[free[a]] + free[b]] + scale if is_inside else 0.0
    jitter = scale * (JITTER_32 if is_single(values) else JITTER_64)
    for a in range(size):
        system[a, a] += working.ridge[free[a]] + jitter
    # Elimination in place: the zeros that it makes are where the inverse factor grows.
    for pivot in range(size):
        if not system[pivot, pivot] > 0:
            return False
        inverse = 1 / system[pivot, pivot]
        system[pivot, pivot] = 1.0
        for a in range(pivot + 1, size):
            factor = system[a, pivot] * inverse
            _add_multiple(system, a, -factor, pivot, size)
            system[a, pivot] = -factor
        root = system[pivot, pivot] = math.sqrt(inverse)
        for a in range(pivot):
            system[a, pivot], system[pivot, a] = system[pivot, a] * root, 0.0
    return True


@helper
def _move_within_box(working: WorkingSet, size: int) -> None:
    """Move the free variables, holding each that reaches a bound, until a step is taken whole."""
    system, free, beta = working.system, working.free, working.beta
    # Three spare rows of the system hold Rᵀ·slope, Rᵀc and d.
    gradient, normal, direction = size, size + 1, size + 2
    for a in range(size):
        _add_multiple(system, gradient, float(working.slope[free[a]]), a, size)
        _add_multiple(system, normal, 1.0, a, size)

    for n_moving in range(size, 1, -1):
        # Impose the newest constraint, and find the direction that is left.
        square = _dot(system, normal, normal, size)
        drift = 0.0
        if not square > 0:
            return
        along = _dot(system, gradient, normal, size)
        _add_multiple(system, gradient, -along / square, normal, size)
        for a in range(size):
            if working.lower[free[a]] < beta[free[a]] < working.upper[free[a]]:
                _add_multiple(system, a, -_dot(system, a, normal, size) / square, normal, size)
                system[direction, a] = _dot(system, a, gradient, size)
                drift += system[direction, a] / n_moving

        # Find how far the box allows, and which variable blocks the way.
        length = 1.0
        blocker = ABSENT
        count = 0
        for a in range(size):
            k = free[a]
            is_moving = working.lower[k] < beta[k] < working.upper[k]
            # Rounding must neither move a held variable nor break Σβ = 0.
            move = system[direction, a] = system[direction, a] - drift if is_moving else 0.0
            room = (working.upper[k] if move > 0 else working.lower[k]) - beta[k]
            if abs(room) < length * abs(move):
                length = room / move
                blocker = a
            count += is_moving
        if count != n_moving:  # Two reached their bounds at once.
            return

        # Take the step. That the blocker stays where it is becomes the next constraint.
        for a in range(size):
            k = free[a]
            move = system[direction, a]
            beta[k] = min(max(beta[k] + length * move, working.lower[k]), working.upper[k])
            if a == blocker:
                beta[k] = working.upper[k] if move > 0 else working.lower[k]
            system[gradient, a] *= 1 - length
            system[normal, a] = system[max(blocker, 0), a]
        if blocker == ABSENT:
            return


@helper
def _gain(working: WorkingSet, values: Array, size: int) -> float:
    """Give how far the move has lowered the objective."""
    free = working.free
    moves = working.system[size]
    gain = 0.0
    for a in range(size):
        moves[a] = working.beta[free[a]] - working.free_start[a]
    for a in range(size):
        slope = float(working.slope[free[a]]) - working.ridge[free[a]] * moves[a] / 2
        for b in range(size):
            slope -= values[working.offset[free[a]] + free[b]] * moves[b] / 2
        gain += slope * moves[a]
    return gain


@helper
def newton(working: WorkingSet, values: Array, budget: int) -> bool:
    """Take a Newton step if it costs less than `budget` SMO iterations, and tell whether it did."""
    size = 0
    slope = working.slope
    for k in range(working.state.size):
        if working.lower[k] < working.beta[k] < working.upper[k] and working.offset[k] != ABSENT:
            if size == MAX_FREE:
                return False
            working.free[size] = k
            working.free_start[size] = working.beta[k]
            size += 1
    cost = size * size * (size + 30)
    iteration_cost = 800 + 3 * working.state.size
    if size < 3 or cost > budget * iteration_cost:
        return False

    if _factor(working, values, size):
        _move_within_box(working, size)
        # A step that rounding had sent uphill could undo SMO's work over and over.
        if not _gain(working, values, size) > 0:
            for a in range(size):
                working.beta[working.free[a]] = working.free_start[a]

    # Bring all the slopes in line with the move.
    for a in range(size):
        k = working.free[a]
        mark_bounds(working, k)
        way_back = working.free_start[a] - working.beta[k]
        slope[k] += working.ridge[k] * way_back
        distance = splat(slope, way_back)
        row = working.offset[k]
        for at in range(0, working.state.size, lanes(slope)):
            store(slope, at, fma(distance, load(values, row + at), load(slope, at)))
    return True
