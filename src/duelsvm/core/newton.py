"""Newton steps on the free variables, for where SMO zigzags: large C, or a flat kernel.

With the bounded variables held, the best move of the free ones is d = P·slope, where P starts as
the inverse of their kernel block. A constraint cᵀd = 0 is imposed by one update,

    P ← P - (Pc)(Pc)ᵀ / cᵀPc,

first for Σd = 0, and then for each variable that the move drives to a bound.
"""

from duelsvm.core.arrays import Array
from duelsvm.core.cache import ABSENT
from duelsvm.core.jit import helper, inlined
from duelsvm.core.simd import fma, lanes, load, splat, store, total
from duelsvm.core.working_set import MAX_FREE, WorkingSet, mark_bounds

# Relative to the diagonal. It must exceed the rounding that makes the kernel indefinite, and
# leave the inverse a few correct digits.
RIDGE_32, RIDGE_64 = 1e-6, 1e-10


@inlined
def _add_multiple(system: Array, target: int, factor: float, source: int, size: int) -> None:
    multiple, width = splat(system, factor), system.shape[1]
    for at in range(0, size, 4):
        here = target * width + at
        store(system, here, fma(multiple, load(system, source * width + at), load(system, here)))


@inlined
def _dot(system: Array, first: int, second: int, size: int) -> float:
    sums, width = splat(system, 0.0), system.shape[1]
    for at in range(0, size, 4):
        sums = fma(load(system, first * width + at), load(system, second * width + at), sums)
    return float(total(sums))


@helper
def _invert(working: WorkingSet, values: Array, size: int) -> bool:
    """Invert the free variables' kernel block by Gauss-Jordan; False if it is not positive."""
    system, free, scale = working.system, working.free, 0.0
    for a in range(size):
        scale = max(scale, working.diagonal[free[a]])
    for a in range(size + 3):
        for b in range(size + 3):
            is_inside = a < size and b < size
            # As Σd = 0, adding a constant changes nothing but the conditioning.
            system[a, b] = values[working.offset[free[a]] + free[b]] + scale if is_inside else 0.0
    for a in range(size):
        system[a, a] += scale * (RIDGE_32 if lanes(values) == 8 else RIDGE_64)
    for pivot in range(size):
        if not system[pivot, pivot] > 0:
            return False
        inverse, system[pivot, pivot] = 1 / system[pivot, pivot], 1.0
        for b in range(size):
            system[pivot, b] *= inverse
        for a in range(size):
            if a != pivot:
                factor = system[a, pivot]
                _add_multiple(system, a, -factor, pivot, size)
                system[a, pivot] = -factor * inverse
    return True


@helper
def _walk(working: WorkingSet, size: int) -> None:
    """Move the free variables, holding each that reaches a bound, until a step is taken whole."""
    system, free, beta = working.system, working.free, working.beta
    slope, direction, held = size, size + 1, size + 2  # three spare rows; `held` is Pc
    for a in range(size):
        system[slope, a] = working.slope[free[a]]
        _add_multiple(system, held, 1.0, a, size)
    curvature = 0.0
    for a in range(size):
        system[direction, a] = _dot(system, a, slope, size)
        curvature += system[held, a]
    violation = _dot(system, held, slope, size)  # cᵀd

    for n_moving in range(size, 1, -1):
        if not curvature > 0:
            return
        _add_multiple(system, direction, -violation / curvature, held, size)
        drift = 0.0
        for a in range(size):
            if working.lower[free[a]] < beta[free[a]] < working.upper[free[a]]:
                _add_multiple(system, a, -system[held, a] / curvature, held, size)
                drift += system[direction, a] / n_moving
        length, blocker, count = 1.0, ABSENT, 0
        for a in range(size):
            k = free[a]
            is_moving = working.lower[k] < beta[k] < working.upper[k]
            # Rounding must neither move a held variable nor break Σβ = 0.
            move = system[direction, a] = system[direction, a] - drift if is_moving else 0.0
            room = (working.upper[k] if move > 0 else working.lower[k]) - beta[k]
            if abs(room) < length * abs(move):
                length, blocker = room / move, a
            count += is_moving
        if count != n_moving:  # Two reached their bounds at once.
            return
        for a in range(size):
            k, move = free[a], system[direction, a]
            beta[k] = min(max(beta[k] + length * move, working.lower[k]), working.upper[k])
            if a == blocker:
                beta[k] = working.upper[k] if move > 0 else working.lower[k]
            system[direction, a] *= 1 - length
            system[held, a] = system[max(blocker, 0), a]
        if blocker == ABSENT:
            return
        curvature, violation = system[held, blocker], system[direction, blocker]


@helper
def newton(working: WorkingSet, values: Array, budget: int) -> bool:
    """Take a Newton step if it costs less than `budget` SMO iterations, and tell whether it did."""
    size, slope = 0, working.slope
    for k in range(working.state.size):
        if working.lower[k] < working.beta[k] < working.upper[k] and working.offset[k] != ABSENT:
            if size == MAX_FREE:
                return False
            working.free[size], working.free_start[size] = k, working.beta[k]
            size += 1
    if size < 3 or size * size * (size + 30) > budget * (800 + 3 * working.state.size):
        return False
    if _invert(working, values, size):
        _walk(working, size)
    for a in range(size):
        k = working.free[a]
        mark_bounds(working, k)
        distance, row = splat(slope, working.free_start[a] - working.beta[k]), working.offset[k]
        for at in range(0, working.state.size, lanes(slope)):
            store(slope, at, fma(distance, load(values, row + at), load(slope, at)))
    return True
