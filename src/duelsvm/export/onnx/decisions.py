"""From duels' scores to a winner and to probabilities. A class is its place among the entrants."""

from collections.abc import Callable
from typing import Any

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.export.onnx.graph import Graph
from duelsvm.export.portable import Portable
from duelsvm.strategies import dags, one_vs_rest, tree, voting
from duelsvm.strategies.pairs import MAX_LOG_ODDS, PAIRS, as_square
from duelsvm.strategies.referee import Referee

MAX_FLOAT32_LOG_ODDS = 70.0  # The sum of thousands of such odds is still finite.
LEAD = 1e-6  # by which a winner stays the most probable; float32 can still show it

Decide = Callable[[Graph, Referee, str, Any], str]
"""Gives (rows, 1) places, from the scores and their type."""


def _by_pair(
    graph: Graph, referee: Referee, first: str, second: str, dtype: Any
) -> tuple[str, Array]:
    """Give both sides' values and a 0, and where in them each entrant's against each other is."""
    n_duels, entrants = referee.n_duels, referee.entrants
    places = as_square(np.arange(n_duels), referee.n_classes).astype(np.int64)
    places += n_duels * np.tri(referee.n_classes, dtype=np.int64)
    np.fill_diagonal(places, 2 * n_duels)
    values = graph.beside(first, second, graph.filled(first, np.zeros(1, dtype)))
    return values, places[np.ix_(entrants, entrants)]


def _sides_won(graph: Graph, scores: str, dtype: Any) -> tuple[str, str]:
    first = graph("Greater", scores, dtype(0))
    return graph.cast(first, np.float32), graph.cast(graph("Not", first), np.float32)


def _wins(graph: Graph, referee: Referee, scores: str, dtype: Any) -> tuple[str, Array]:
    return _by_pair(graph, referee, *_sides_won(graph, scores, dtype), np.float32)


def _sums(graph: Graph, referee: Referee, scores: str, dtype: Any) -> str:
    return graph.total(
        graph.columns(*_by_pair(graph, referee, scores, graph("Neg", scores), dtype))
    )


def vote_grades(graph: Graph, referee: Referee, scores: str) -> str:
    """Give `decision_function`'s values over pairs, with a column for each of two classes too."""
    if referee.n_classes == 2:
        return graph.beside(scores, graph("Neg", scores))
    votes = graph.total(graph.columns(*_wins(graph, referee, scores, graph.real)))
    sums = _sums(graph, referee, scores, graph.real)
    squeezed = graph("Div", sums, graph("Mul", graph("Add", graph("Abs", sums), 1.0), 3.0))
    return graph("Add", graph.cast(votes, graph.real), squeezed)


def _max_wins(graph: Graph, referee: Referee, scores: str, dtype: Any) -> str:
    votes = graph.total(graph.columns(*_wins(graph, referee, scores, dtype)))
    first = graph("ArgMax", votes, axis=1)
    if not referee.break_ties:
        return first
    sums = _sums(graph, referee, scores, dtype)
    is_behind = graph("Less", votes, graph("GatherElements", votes, first, axis=1))
    return graph("ArgMax", graph("Where", is_behind, dtype(-np.inf), sums), axis=1)


def _duellist(graph: Graph, referee: Referee, scores: str, dtype: Any) -> Callable[[str, str], str]:
    """Give the function that tells whether some entrants beat some others."""
    wins, places = _wins(graph, referee, scores, dtype)
    square = graph.columns(wins, places.ravel())

    def beats(one: str, other: str) -> str:
        place = graph("Add", graph("Mul", one, np.int64(len(places))), other)
        return graph.cast(graph("GatherElements", square, place, axis=1), np.bool_)

    return beats


def _ddag(graph: Graph, referee: Referee, scores: str, dtype: Any) -> str:
    beats, first = (
        _duellist(graph, referee, scores, dtype),
        graph.filled(scores, np.zeros(1, np.int64)),
    )
    for gap in range(len(referee.entrants) - 1, 0, -1):
        stays = beats(first, graph("Add", first, np.int64(gap)))
        first = graph("Where", stays, first, graph("Add", first, np.int64(1)))
    return first


def _adag(graph: Graph, referee: Referee, scores: str, dtype: Any) -> str:
    beats, size = _duellist(graph, referee, scores, dtype), len(referee.entrants)
    live = graph.filled(scores, np.arange(size, dtype=np.int64))
    while size > 1:
        places = np.arange(size - size // 2)  # The middle class meets itself, and so stays.
        one, other = graph.columns(live, places), graph.columns(live, size - 1 - places)
        live, size = graph("Where", beats(one, other), one, other), len(places)
    return live


def _own_scores(graph: Graph, referee: Referee, scores: str) -> str:
    return graph.columns(scores, referee.entrants)


def _paths(referee: Referee) -> Array:
    """Mark, for each side of each node, the entrants that lie below it."""
    below = np.zeros((2, referee.n_duels, referee.n_classes))
    for node in range(referee.n_duels):
        for side, classes in enumerate(referee.duels.sides(node)):
            below[side, node, classes] = 1
    return below.reshape(-1, referee.n_classes)[:, referee.entrants]


def _bdt(graph: Graph, referee: Referee, scores: str, dtype: Any) -> str:
    lost = graph.beside(*reversed(_sides_won(graph, scores, dtype)))
    return graph("ArgMin", graph("MatMul", lost, _paths(referee).astype(np.float32)), axis=1)


def _log_odds(graph: Graph, sigmoids: Array, scores: str) -> str:
    return graph("Sub", graph("Mul", scores, -sigmoids[:, 0]), sigmoids[:, 1].copy())


def _log_path_products(graph: Graph, referee: Referee, log_odds: str) -> str:
    against = graph.beside(graph("Neg", log_odds), log_odds)
    small = graph("Exp", graph("Neg", graph("Abs", against)))
    softplus = graph("Add", graph("Max", against, 0.0), graph("Log", graph("Add", small, 1.0)))
    return graph("MatMul", softplus, -_paths(referee))


def _apbdt(graph: Graph, referee: Referee, scores: str, _: Any) -> str:
    log_odds = _log_odds(graph, referee.sigmoids, graph.cast(scores, graph.real))
    return graph("ArgMax", _log_path_products(graph, referee, log_odds), axis=1)


def _ovr(graph: Graph, referee: Referee, scores: str, _: Any) -> str:
    return graph("ArgMax", _own_scores(graph, referee, scores), axis=1)


def _coupled_pairs(graph: Graph, referee: Referee, log_odds: str) -> str:
    most = MAX_LOG_ODDS if graph.real is np.float64 else MAX_FLOAT32_LOG_ODDS
    odds = graph("Exp", graph("Clip", log_odds, -most, most))
    against = _by_pair(graph, referee, graph("Div", 1.0, odds), odds, graph.real)
    return graph("Neg", graph("Log", graph("Add", graph.total(graph.columns(*against)), 1.0)))


_DECIDERS: dict[Any, Decide] = {
    voting.MAX_WINS: _max_wins,
    dags.DDAG: _ddag,
    dags.ADAG: _adag,
    one_vs_rest.OVR: _ovr,
    tree.BDT: _bdt,
    tree.APBDT: _apbdt,
}
_LOGITS = {PAIRS: _coupled_pairs, one_vs_rest.REST: _own_scores, tree.TREE: _log_path_products}


def decider(referee: Referee) -> Decide:
    """Find what writes a strategy."""
    if referee.family.is_pairwise and len(referee.entrants) == 2:
        return _max_wins  # There is one duel, whatever the strategy.
    return _DECIDERS[referee.definition]


def _with_winner_ahead(graph: Graph, shares: str, winner: str, size: int) -> str:
    own = graph("GatherElements", shares, winner, axis=1)
    in_pool = graph("GreaterOrEqual", shares, graph("Mul", own, 1 - LEAD))
    counts = graph.cast(in_pool, graph.real)
    pooled = graph.total(graph("Mul", shares, counts), keep=True)
    mean = graph("Mul", graph("Div", pooled, graph.total(counts, keep=True)), 1 - LEAD)
    shares = graph("Where", in_pool, mean, shares)
    is_winner = graph("Equal", winner, np.arange(size, dtype=np.int64))
    return graph("Where", is_winner, graph("Add", shares, graph("Mul", pooled, LEAD)), shares)


def probabilities(graph: Graph, model: Portable, scores: str, winner: str) -> str:
    """Give the (rows, classes) probabilities, as `Calibration.probabilities` does."""
    referee, blended = model.referee, ""
    for sigmoids, weight in model.views:
        logits = _LOGITS[referee.family](graph, referee, _log_odds(graph, sigmoids, scores))
        logits = graph("Mul", logits, weight)
        blended = graph("Add", blended, logits) if blended else logits
    shares, size = graph("Softmax", blended, axis=1), len(referee.entrants)
    if model.follows_winner:
        shares = _with_winner_ahead(graph, shares, winner, size)
    places = np.full(referee.n_classes, size)
    places[referee.entrants] = np.arange(size)
    return graph.columns(graph.beside(shares, graph.filled(shares, np.zeros(1))), places)
