"""The reordering adaptive DAG: each round plays the disjoint pairs with the least total error."""

from functools import lru_cache

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.core.machine.scoring import pair_index
from duelsvm.strategies.pairwise import as_square, over_pairs, unbeaten
from duelsvm.strategies.strategy import Rules

RESOLUTION = 2**40  # rustworkx wants whole numbers; errors are at most 1
REMEMBERED_ROUNDS = 4096


def least_error_matching(errors: Array, live: tuple[int, ...]) -> list[tuple[int, int]]:
    """Pair off the live classes at the least total error. An odd one out has the bye."""
    if len(live) == 2:
        return [(live[0], live[1])]
    import rustworkx  # Only this strategy needs it, and the build does not have it.

    first, second = np.triu_indices(len(live), 1)
    costs = np.rint(errors[np.ix_(live, live)][first, second] * RESOLUTION).astype(np.int64)
    # It only maximises; but all full matchings have as many edges, so mirroring the costs works.
    gains = costs.max() + 1 - costs
    graph: rustworkx.PyGraph[int, int] = rustworkx.PyGraph()
    graph.add_nodes_from(live)
    graph.add_edges_from(list(zip(first.tolist(), second.tolist(), gains.tolist(), strict=True)))
    matching = rustworkx.max_weight_matching(graph, max_cardinality=True, weight_fn=int)
    return sorted((live[min(edge)], live[max(edge)]) for edge in matching)


class Radag:
    """Plays rows round by round, remembering the matching for each set of survivors."""

    def __init__(self, rules: Rules, pair_errors: Array) -> None:
        errors = as_square(pair_errors, rules.n_classes)
        self._n_classes = rules.n_classes
        self._entrants = tuple(sorted(rules.entrants.tolist()))
        self._matching = lru_cache(REMEMBERED_ROUNDS)(
            lambda live: least_error_matching(errors, live)
        )

    def play(self, scores: Array) -> tuple[int, list[int]]:
        """Give the winner for one row's pair scores, and the duels played."""
        live, played = self._entrants, []
        while len(live) > 1:
            losers = set()
            for i, j in self._matching(live):
                played.append(pair_index(self._n_classes, i, j))
                losers.add(j if scores[played[-1]] > 0 else i)
            live = tuple(label for label in live if label not in losers)
        return live[0], played

    def count_duels(self, scores: Array) -> Array:
        """Count each row's duels: every one eliminates a class."""
        return np.full(len(scores), len(self._entrants) - 1)


# Only the rows with no unbeaten class need the matchings.
RADAG = over_pairs(unbeaten, finisher=Radag, needs_pair_errors=True)
