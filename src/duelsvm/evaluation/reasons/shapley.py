"""Shapley values: exact for a few players, and from mirrored orders for more."""

from functools import lru_cache

import numpy as np
from scipy.special import comb

from duelsvm.core.arrays import Array

MAX_EXACT = 8
COALITIONS = 320  # for each row, or two pairs of orders if that is more


class Exact:
    """Every coalition, numbered by its members' bits."""

    def __init__(self, n_players: int) -> None:
        self.size = 2**n_players
        self._members = (np.arange(self.size)[:, None] >> np.arange(n_players)) & 1 == 1
        others = self._members.sum(axis=1, keepdims=True) - self._members
        self._weights = np.where(self._members, 1, -1) / (n_players * comb(n_players - 1, others))

    def members(self, coalitions: Array) -> Array:
        """Mark the players in some coalitions."""
        return np.asarray(self._members[coalitions])

    def shares(self, values: Array) -> Array:
        """Give each player's share, from all the coalitions' values."""
        return np.asarray(values @ self._weights)


class Sampled:
    """The coalitions along some orders. Each order's steps add up exactly, so their means do."""

    def __init__(self, n_players: int) -> None:
        n_pairs = max(2, COALITIONS // (2 * n_players))
        ranks = np.random.default_rng(0).random((n_pairs, n_players)).argsort(axis=1)
        self._ranks, self._steps = np.vstack([ranks, n_players - 1 - ranks]), n_players + 1
        self.size = len(self._ranks) * self._steps

    def members(self, coalitions: Array) -> Array:
        """Mark the players in some coalitions."""
        order, step = np.divmod(coalitions, self._steps)
        return np.asarray(self._ranks[order] < step[:, None])

    def shares(self, values: Array) -> Array:
        """Give each player's share, from all the coalitions' values."""
        gains = np.diff(values.reshape(-1, self._steps))
        return np.asarray(np.take_along_axis(gains, self._ranks, axis=1).mean(axis=0))


@lru_cache(256)
def game_of(n_players: int) -> Exact | Sampled:
    """Give the coalitions to score. They are the same for every row with as many players."""
    return Exact(n_players) if n_players <= MAX_EXACT else Sampled(n_players)
