"""The family with a duel for every pair of classes."""

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.strategies.duels import every_pair
from duelsvm.strategies.rules import Rules
from duelsvm.strategies.strategy import Family

MAX_LOG_ODDS = 200.0


def as_square(by_pair: Array, n_classes: int) -> Array:
    """Spread a value for each pair into a symmetric matrix."""
    square = np.zeros((n_classes, n_classes))
    square[np.triu_indices(n_classes, 1)] = by_pair
    return square + square.T


def couple_pairs(rules: Rules, log_odds: Array) -> Array:
    """Give log p_i = -log(1 + Σ_j odds of j against i), which is exact if the pairs agree."""
    from scipy.sparse import csr_array  # The build imports this module, and has only NumPy.

    first, second = every_pair(rules.n_classes).classes.reshape(-1, 2).T
    counts = np.isin(first, rules.entrants) & np.isin(second, rules.entrants)
    pairs, shape = np.arange(len(first) + 1), (len(first), rules.n_classes)
    to_first, to_second = (
        csr_array((counts * 1.0, side, pairs), shape) for side in (first, second)
    )
    odds = np.exp(np.clip(log_odds, -MAX_LOG_ODDS, MAX_LOG_ODDS))
    return np.asarray(-np.log1p((1 / odds) @ to_first + odds @ to_second))


PAIRS = Family(
    name="pairs",
    duels=lambda n_classes, _: every_pair(n_classes),
    count_duels=lambda n_classes, _: n_classes * (n_classes - 1) // 2,
    logits=couple_pairs,
    is_pairwise=True,
)
