"""The compiled loop of Platt's fit: each duel's log-loss, with its gradient and its Hessian.

With z = A·score + B, the first side's probability is 1 / (1 + exp(z)).
"""

from typing import NamedTuple

from duelsvm.native.calling import FloatMatrix, Floats, Ints, entry
from duelsvm.native.vectors import (
    LOG2_E,
    absolute,
    exp2,
    lanes,
    load_like,
    log1p,
    splat,
    total,
    where,
    zeros,
)

STEP, STEP_BYTES = 16, 128  # entries at a time


class Entries(NamedTuple):
    """Held-out scores, duel by duel. The last four have `STEP` spare numbers at their ends."""

    starts: Ints
    places: Floats  # 0, 1, 2, ...
    scores: Floats
    targets: Floats
    weights: Floats


@entry
def add_up_losses(entries: Entries, a: Floats, b: Floats, sums: FloatMatrix) -> None:
    """Fill the (6, duels) `sums`: the loss, its slopes along A and B, and its three curvatures."""
    zero = zeros(sums, STEP_BYTES)
    one = splat(zero, 1.0)
    for duel in range(len(a)):
        end = entries.starts[duel + 1]
        loss = slope_a = slope_b = aa = ab = bb = zero
        for at in range(entries.starts[duel], end, lanes(zero)):
            is_own = splat(zero, end) > load_like(zero, entries.places, at)
            weight = where(is_own, load_like(zero, entries.weights, at), zero)
            score = where(is_own, load_like(zero, entries.scores, at), zero)
            target = load_like(zero, entries.targets, at)

            # Go by the odds of the less likely side, which cannot overflow.
            z = splat(zero, a[duel]) * score + splat(zero, b[duel])
            odds = exp2(splat(zero, -LOG2_E) * absolute(z))
            probability = where(zero > z, one, odds) / (one + odds)
            loss = loss + weight * (log1p(odds) + (target - where(zero > z, one, zero)) * z)

            residual = weight * (target - probability)
            variance = weight * probability * (one - probability)
            slope_a = slope_a + residual * score
            slope_b = slope_b + residual
            aa = aa + variance * score * score
            ab = ab + variance * score
            bb = bb + variance
        for kind, lane_sums in enumerate((loss, slope_a, slope_b, aa, ab, bb)):
            sums[kind, duel] = total(lane_sums)
