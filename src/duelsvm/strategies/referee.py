"""A fitted strategy: it turns a machine's duels into winners and graded scores."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from duelsvm.core.arrays import Array, Matrix, plain
from duelsvm.core.machine.model import Machine
from duelsvm.core.machine.scorer import Scorer
from duelsvm.core.machine.scoring import Scoreboard
from duelsvm.strategies.catalogue import STRATEGIES, Family
from duelsvm.strategies.duels import Duels, each_against_rest, every_pair
from duelsvm.strategies.radag import Radag
from duelsvm.strategies.row_loop import IN_DOUBT, N_PLAYED, WINNER
from duelsvm.strategies.row_predictor import RowPredictor, play_rows
from duelsvm.strategies.rules import UNDECIDED, Rules
from duelsvm.strategies.tree import along_paths, log_path_products, tree_duels
from duelsvm.strategies.voting import max_wins, tally

LIFT = 1e-9  # how far a winner's graded score is put above the rest, relative to their size


def family_of(strategy: str, n_classes: int) -> Family:
    """Name the kind of duels. With two classes, one against the rest is the only pair."""
    family = STRATEGIES[strategy].family
    return "pairs" if family == "rest" and n_classes == 2 else family


def duels_of(family: Family, n_classes: int, children: Array) -> Duels:
    """List the duels of a family."""
    if family == "tree":
        return tree_duels(children)
    return every_pair(n_classes) if family == "pairs" else each_against_rest(n_classes)


def as_square(by_pair: Array, n_classes: int) -> Array:
    """Spread a value for each pair into a symmetric matrix."""
    square = np.zeros((n_classes, n_classes))
    square[np.triu_indices(n_classes, 1)] = by_pair
    return square + square.T


def lift_winners(graded: Array, winners: Array) -> Array:
    """Raise each row's winner just above the rest, where it is not the argmax already."""
    rows = np.flatnonzero(graded.argmax(axis=1) != winners)
    top = graded[rows].max(axis=1)
    graded[rows, winners[rows]] = top + LIFT * np.maximum(1, np.abs(top))
    return graded


@dataclass(frozen=True, eq=False)
class Referee:
    """A strategy with all that it learned. Classes are numbers from 0."""

    strategy: str
    n_classes: int
    entrants: Array
    """The classes that had any weight in training, in the order that the DAGs start from."""
    break_ties: bool = True
    threshold: float = 10.0
    errors: Array = field(default_factory=lambda: np.empty(0))
    """Each pair's estimated error, for the strategies that need it."""
    support_ratios: Array = field(default_factory=lambda: np.empty(0))
    children: Array = field(default_factory=lambda: np.empty((0, 2), np.int64))
    sigmoids: Array = field(default_factory=lambda: np.empty((0, 2)))

    @property
    def family(self) -> Family:
        """Name the kind of duels."""
        return family_of(self.strategy, self.n_classes)

    def with_support_ratios(self, ratios: Array) -> "Referee":
        """Add what orders pairs of equal error."""
        return replace(self, support_ratios=ratios)

    @cached_property
    def duels(self) -> Duels:
        """List the duels, in the order of the machine's planes."""
        return duels_of(self.family, self.n_classes, self.children)

    @cached_property
    def rules(self) -> Rules:
        """Put the settings as compiled code reads them."""
        order = np.empty((0, 2), np.int16)
        if len(self.errors):
            # The sort is stable, and pairs already ascend by (i, j).
            ranked = np.lexsort((self.support_ratios, self.errors))
            pairs = self.duels.classes.reshape(-1, 2)[ranked]
            order = plain(pairs[np.isin(pairs, self.entrants).all(axis=1)], np.int16)
        return Rules(
            self.n_classes,
            plain(self.entrants, np.int64),
            order,
            plain(self.children, np.int64),
            plain(self.sigmoids, np.float64),
            float(self.threshold),
            bool(self.break_ties),
            shortcut=True,
        )

    @cached_property
    def _loop(self) -> Any:
        strategy = STRATEGIES[self.strategy]
        return strategy.play if strategy.family == self.family else max_wins

    @cached_property
    def _radag(self) -> Radag:
        return Radag(as_square(self.errors, self.n_classes), self.entrants)

    @cached_property
    def _scores_machine(self) -> Machine:
        return Machine.of_scores(self.duels.size)

    @cached_property
    def _free_seats(self) -> list[RowPredictor]:
        return []

    def _play(self, scorer: Scorer, X: Matrix, rules: Rules) -> tuple[Array, Scoreboard]:
        return play_rows(self._loop, scorer, X, rules)

    def decide(self, machine: Machine, X: Matrix) -> Array:
        """Find each row's winner: in float32 where that is safe, with close calls redone."""
        scorer = machine.quick
        outcome, _ = self._play(scorer, X, self.rules)
        winners: Array = outcome[WINNER]
        if scorer.dtype is np.float32 and len(close := outcome[IN_DOUBT].nonzero()[0]):
            winners[close] = self._play(machine.exact, X[close], self.rules)[0][WINNER]
        if self.strategy == "radag":
            for rows in machine.exact.in_chunks((winners == UNDECIDED).nonzero()[0]):
                winners[rows] = [self._radag.play(row)[0] for row in machine.exact.scores(X[rows])]
        return winners

    def decide_row(self, machine: Machine, row: Matrix) -> int:
        """Do as `decide` does, for one row, in half the time."""
        seats, scorer = self._free_seats, machine.quick
        try:
            seat = seats.pop()
        except IndexError:  # The first call, or other threads have them all.
            seat = None
        if seat is None or seat.scorer is not scorer:
            seat = RowPredictor(self._loop, scorer, self.rules, row)
        winner = seat.play(row)
        seats.append(seat)
        return int(self.decide(machine, row)[0]) if winner == UNDECIDED else winner

    def decide_scores(self, table: Array) -> Array:
        """Find each row's winner from a (rows, duels) table of scores."""
        return self.decide(self._scores_machine, table)

    def trace(self, scores: Array) -> tuple[int, list[int]]:
        """Play one row of a table as the strategy is defined, and list the duels in order."""
        if self.strategy == "radag":
            return self._radag.play(scores)
        rules = self.rules._replace(shortcut=False)
        outcome, board = self._play(self._scores_machine.exact, scores[None], rules)
        return int(outcome[WINNER, 0]), board.played[: outcome[N_PLAYED, 0]].tolist()

    def count_duels(self, table: Array) -> Array:
        """Count the duels that the strategy, as defined, plays for each row of a table."""
        if self.strategy == "radag":
            return np.full(len(table), len(self.entrants) - 1)
        rules = self.rules._replace(shortcut=False)
        counts: Array = self._play(self._scores_machine.exact, table, rules)[0][N_PLAYED]
        return counts

    def grade(self, table: Array) -> Array:
        """Give every class a score for each row of a table, with the winner's the largest."""
        if self.family == "pairs":
            graded, sums = np.zeros((2, len(table), self.n_classes))
            tally(table, graded, sums)
            # scikit-learn's values: the sums, squeezed to within a third of a vote, break ties.
            graded += sums / (3 * (np.abs(sums) + 1))
            if self.strategy == "max_wins" and not self.break_ties:
                return np.asarray(graded)
        elif self.family == "rest":
            graded = np.full_like(table, -np.inf)
            graded[:, self.entrants] = table[:, self.entrants]
        elif self.strategy == "bdt":
            graded = along_paths(
                self.children, self.n_classes, np.array([table, -table]), np.minimum
            )
        else:
            graded = log_path_products(self.children, self.n_classes, self.sigmoids, table)
        if len(self.entrants) < self.n_classes and self.family != "pairs":
            # Finite, for scorers' sake, but so low that its exponential is 0.
            last = graded[:, self.entrants].min(axis=1, keepdims=True) - 1000
            graded = np.where(np.isinf(graded), last, graded)
        return lift_winners(graded, self.decide_scores(table))

    def grade_second_class(self, table: Array) -> Array:
        """Give one score for each row of a two-class table, positive where the second one wins."""
        if self.strategy == "apbdt":
            first, second = self.grade(table).T
            return np.asarray(second - first)
        # A score of exactly 0 goes to the second class.
        return np.where(table[:, 0] == 0, np.finfo(float).tiny, -table[:, 0])

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what is derived."""
        return {field.name: getattr(self, field.name) for field in fields(self)}
