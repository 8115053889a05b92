"""The family with a duel for every pair of classes."""

import numpy as np

from duelsvm.core.arrays import Array, plain
from duelsvm.core.exponential import LOG2_E, exp2
from duelsvm.native.calling import entry
from duelsvm.native.signatures import FloatMatrix, Floats
from duelsvm.native.vectors import (
    fma,
    load_like,
    maximum,
    minimum,
    splat,
    store,
    total,
    where,
    zeros,
)
from duelsvm.strategies.duels import every_pair
from duelsvm.strategies.rules import Rules
from duelsvm.strategies.strategy import Family

MAX_LOG_ODDS = 200.0
PAD = 8  # float64s in a vector of 64 bytes


def as_square(by_pair: Array, n_classes: int) -> Array:
    """Spread a value for each pair into a symmetric matrix."""
    square = np.zeros((n_classes, n_classes))
    square[np.triu_indices(n_classes, 1)] = by_pair
    return square + square.T


@entry
def add_odds(log_odds: FloatMatrix, is_entrant: Floats, scratch: Floats, sums: FloatMatrix) -> None:
    """Add up the odds against each class. All but `log_odds` are padded by a vector of zeros."""
    zero = zeros(scratch, 64)
    one, limit, rate = splat(zero, 1.0), splat(zero, MAX_LOG_ODDS), splat(zero, -LOG2_E)
    n_classes = len(is_entrant) - PAD
    for row in range(len(log_odds)):
        own, against, pair = log_odds[row], sums[row], 0
        for k in range(len(own)):
            scratch[k] = own[k]
        for i in range(n_classes):
            against_first = zero
            for j in range(i + 1, n_classes if is_entrant[i] else 0, PAD):
                x, counts = (
                    load_like(zero, scratch, pair + j - i - 1),
                    load_like(zero, is_entrant, j),
                )
                small = exp2(rate * minimum(maximum(x, zero - x), limit))
                large = one / small
                against_first = fma(counts, where(x > zero, small, large), against_first)
                store(against, j, where(x > zero, large, small) + load_like(zero, against, j))
            against[i] += total(against_first)
            pair += n_classes - 1 - i


def couple_pairs(rules: Rules, log_odds: Array) -> Array:
    """Give log p_i = -log(1 + Σ_j odds of j against i), which is exact if the pairs agree."""
    is_entrant, sums = (
        np.zeros(rules.n_classes + PAD),
        np.zeros((len(log_odds), rules.n_classes + PAD)),
    )
    is_entrant[rules.entrants] = 1
    add_odds(plain(log_odds, np.float64), is_entrant, np.zeros(log_odds.shape[1] + PAD), sums)
    return np.asarray(-np.log1p(sums[:, : rules.n_classes]))


PAIRS = Family(
    name="pairs",
    duels=lambda n_classes, _: every_pair(n_classes),
    count_duels=lambda n_classes, _: n_classes * (n_classes - 1) // 2,
    logits=couple_pairs,
    is_pairwise=True,
)
