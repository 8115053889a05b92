"""The binary tree of classes, followed by its signs (BDT) or by its probabilities (APBDT).

Node k is duel k, and its children come after it. A child is a node's number, or the complement
(``~label``) of a class.
"""

import numpy as np

from duelsvm.core.arrays import Array, starts_of
from duelsvm.core.machine.scoring import Scoreboard, doubt_if_close, first_side_wins, score
from duelsvm.native.calling import helper, inlined
from duelsvm.native.vectors import LOG2_E, exp2, largest, log1p, splat
from duelsvm.strategies.strategy import ClassScratch, Duels, Family, Rules, Strategy, log_odds_of


def grow_tree(distances: Array, entrants: Array) -> Array:
    """Split the entrants around their two farthest centres, again and again.

    `distances` is (classes, classes), between the centres. The result is the (nodes, 2) children.
    """
    groups = [entrants]  # the classes under each node, which grows as the loop goes
    children = []
    for group in groups:
        among = distances[np.ix_(group, group)]
        # With its diagonal lowered, the farthest pair is two classes even if all centres coincide.
        first_seed, second_seed = divmod(int(np.argmax(among - np.eye(len(group)))), len(group))
        is_first = among[first_seed] < among[second_seed]
        is_first[[first_seed, second_seed]] = True, False
        for side in (group[is_first], group[~is_first]):
            if len(side) > 1:
                children.append(len(groups))
                groups.append(side)
            else:
                children.append(~int(side[0]))
    return np.array(children, np.int64).reshape(-1, 2)


def tree_duels(children: Array) -> Duels:
    """List each node's duel: the classes under its first child, against those under its second."""
    sides: dict[int, tuple[Array, Array]] = {}
    for node in reversed(range(len(children))):
        first, second = (
            np.array([~child]) if child < 0 else np.concatenate(sides[child])
            for child in children[node]
        )
        sides[node] = first, second
    classes = [np.union1d(*sides[node]) for node in range(len(children))]
    on_first = [np.isin(both, sides[node][0]) for node, both in enumerate(classes)]
    starts = starts_of([len(both) for both in classes])
    return Duels(starts, np.concatenate(classes).astype(np.int64), np.concatenate(on_first))


def along_paths(children: Array, n_classes: int, steps: Array, combine: np.ufunc) -> Array:
    """Combine (side, rows, nodes) values along the path to each class, into (rows, classes).

    A class that is not in the tree gets -inf.
    """
    by_class = np.full((steps.shape[1], n_classes), -np.inf)
    so_far: dict[int, Array] = {}
    for node, pair in enumerate(children.tolist()):
        above = so_far.pop(node, None)
        for side, child in enumerate(pair):
            value = steps[side, :, node] if above is None else combine(above, steps[side, :, node])
            if child < 0:
                by_class[:, ~child] = value
            else:
                so_far[child] = value
    return by_class


def log_path_products(rules: Rules, log_odds: Array) -> Array:
    """Give each class's log-probability, from the log-odds of each node's first side."""
    steps = -np.logaddexp(0, [-log_odds, log_odds])
    return along_paths(rules.children, rules.n_classes, steps, np.add)


@helper
def bdt(board: Scoreboard, rules: Rules, scratch: ClassScratch) -> int:
    """Follow the signs down to a class."""
    node = 0
    while node >= 0:
        node = rules.children[node, 0 if first_side_wins(board, node) else 1]
    return ~node


@inlined
def _softplus(x: float, like: Array) -> float:
    """Give log(1 + exp(x))."""
    return max(x, 0.0) + largest(log1p(exp2(splat(like, -abs(x) * LOG2_E))))


@helper
def apbdt(board: Scoreboard, rules: Rules, scratch: ClassScratch) -> int:
    """Find the most probable class. Products only fall, so the first class to lead has won."""
    frontier, log_probability = scratch.marks, scratch.values
    frontier[0] = 0
    log_probability[0] = 0.0
    size = 1
    best = 0
    error = 0.0
    while frontier[best] >= 0:
        # Replace the most probable node of the frontier by its two children.
        node = frontier[best]
        so_far = log_probability[best]
        against = rules.sigmoids[node, 0] * score(board, node) + rules.sigmoids[node, 1]
        error += abs(rules.sigmoids[node, 0]) * board.planes.errors[node]
        frontier[best], frontier[size] = rules.children[node, 0], rules.children[node, 1]
        log_probability[best] = so_far - _softplus(against, log_probability)
        log_probability[size] = so_far - _softplus(-against, log_probability)
        size += 1
        for place in range(size):
            if log_probability[place] > log_probability[best]:
                best = place
    for place in range(size):
        if place != best:
            doubt_if_close(board, log_probability[best] - log_probability[place], 2 * error)
    return int(~frontier[best])


def _weakest_steps(rules: Rules, scores: Array) -> Array:
    """Grade each class by the lowest score on its path, which is positive only for the winner."""
    return along_paths(rules.children, rules.n_classes, np.array([scores, -scores]), np.minimum)


TREE = Family(
    name="tree",
    duels=lambda _, children: tree_duels(children),
    count_duels=lambda _, children: len(children),
    logits=log_path_products,
    grow_tree=grow_tree,
    keeps_sigmoids=True,
)
BDT = Strategy(family=TREE, play=bdt, grade=_weakest_steps, unbeaten_wins=True, has_graph=True)
APBDT = Strategy(
    family=TREE,
    play=apbdt,
    grade=lambda rules, scores: log_path_products(rules, log_odds_of(rules.sigmoids, scores)),
    unbeaten_wins=False,
    needs_sigmoids=True,
    has_graph=True,
)
