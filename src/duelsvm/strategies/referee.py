"""A fitted strategy, which turns a machine's duels into winners and graded scores.

The `Referee` first plays every row the quick way, in compiled code and often in float32. It then
redoes in float64 the rows that rounding may have decided, and leaves those that are still
undecided to the strategy's Python, if it has any.
"""

from collections import defaultdict
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from duelsvm.core.arrays import Array, Matrix, plain
from duelsvm.core.kernels.points import add_squares
from duelsvm.core.machine.model import Machine
from duelsvm.core.machine.scorer import Scorer
from duelsvm.lazy import computed_once
from duelsvm.native.memory import Spares
from duelsvm.native.threads import quit_if_abandoned
from duelsvm.strategies import strategy
from duelsvm.strategies.row_loop import IN_DOUBT, N_PLAYED, PLAYS, STRATEGIES, WINNER, decide_rows
from duelsvm.strategies.strategy import UNDECIDED, Duels, Family, Finisher, Play, Rules, Strategy

LIFT = 1e-9  # how far a winner's graded score is put above the rest, relative to their size


class _BoundLoop:
    """The compiled row loop, bound to a strategy, a scorer and one thread's memory."""

    def __init__(self, play: Play, rules: Rules, scorer: Scorer, n_rows: int | None = None) -> None:
        self.scorer = scorer
        self.board = scorer.scoreboard(n_rows)
        marks, counts = np.empty((2, rules.n_classes), np.int64)
        scratch = strategy.ClassScratch(marks, counts, np.empty(rules.n_classes))
        self._loop = decide_rows.bind(
            PLAYS.index(play), self.board, scorer.expansion, rules, scratch
        )

    def play(self, X: Matrix) -> Array:
        """Give the loop's (3, rows) outcome. The board is left as the last row left it."""
        outcome = np.empty((3, X.shape[0]), np.int64)
        self._loop(outcome, self.scorer.points(X))
        return outcome


class _OneRowLoop(_BoundLoop):
    """The loop for one row at a time, which allocates and checks nothing more for each."""

    def __init__(self, play: Play, rules: Rules, scorer: Scorer, row: Matrix) -> None:
        super().__init__(play, rules, scorer, 1)
        self._outcome = np.empty((3, 1), np.int64)
        self._row_loop = self._loop.bind(self._outcome)
        if not scorer.is_sparse:  # Dense rows are copied into these points, which are bound once.
            self._points = scorer.points(row.copy())
            self._row_loop = self._row_loop.bind(self._points)
            values, norms = self._points.values, self._points.norms
            self._add_squares = add_squares.bind(values[None], norms)

    def play_row(self, row: Matrix) -> int:
        """Give the row's winner, or `UNDECIDED` if it takes more than the quick loop."""
        scorer = self.scorer
        if scorer.is_sparse:
            self._row_loop(scorer.points(row))
        else:
            row = row if isinstance(row, np.ndarray) else row.toarray()
            self._points.values[:] = row if scorer.centre is None else row - scorer.centre
            if scorer.by_dots:
                self._add_squares()
            self._row_loop()
        return UNDECIDED if self._outcome.item(IN_DOUBT) else int(self._outcome.item(WINNER))


@dataclass(frozen=True, eq=False)
class Referee:
    """A strategy with all that it learned. Classes are numbers from 0."""

    strategy: str
    n_classes: int
    entrants: Array  # the classes with any weight in training, in the order that DAGs start from
    break_ties: bool = True
    threshold: float = 10.0
    # Each pair's estimated error, if needed, and its share of support vectors, which orders ties.
    errors: Array = field(default_factory=lambda: np.empty(0))
    support_ratios: Array = field(default_factory=lambda: np.empty(0))
    children: Array = field(default_factory=lambda: np.empty((0, 2), np.int64))
    sigmoids: Array = field(default_factory=lambda: np.empty((0, 2)))

    @computed_once
    def definition(self) -> Strategy:
        """Look up the strategy that is played among this many classes."""
        return STRATEGIES[self.strategy].among(self.n_classes)

    @property
    def family(self) -> Family:
        """Give the family of duels."""
        return self.definition.family

    @property
    def n_duels(self) -> int:
        """Count the duels."""
        return self.family.count_duels(self.n_classes, self.children)

    @computed_once
    def duels(self) -> Duels:
        """List the duels, in the order of the machine's planes."""
        return self.family.duels(self.n_classes, self.children)

    @computed_once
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

    @computed_once
    def _finisher(self) -> Finisher | None:
        make = self.definition.finisher
        return make(self.rules, self.errors) if make else None

    @computed_once
    def _scores_machine(self) -> Machine:
        return Machine.of_scores(self.n_duels)

    @computed_once
    def _spare_loops(self) -> dict[tuple[type, bool], Spares[_BoundLoop]]:
        return defaultdict(Spares)

    @computed_once
    def _spare_row_loops(self) -> Spares[_OneRowLoop]:
        return Spares()

    def _play(self, scorer: Scorer, X: Matrix) -> Array:
        spares = self._spare_loops[scorer.dtype, scorer.is_precomputed]
        loop = spares.take(scorer) or _BoundLoop(self.definition.play, self.rules, scorer)
        outcome = loop.play(X)
        spares.give_back(loop, scorer)
        return outcome

    def _loop_without_shortcut(self) -> _BoundLoop:
        rules = self.rules._replace(shortcut=False)
        return _BoundLoop(self.definition.play, rules, self._scores_machine.exact)

    def decide(self, machine: Machine, X: Matrix) -> Array:
        """Find each row's winner: the quick way, with close calls redone."""
        scorer = machine.quick
        outcome = self._play(scorer, X)
        winners: Array = outcome[WINNER]
        close = outcome[IN_DOUBT].nonzero()[0]
        if len(close) and scorer is not machine.exact:
            winners[close] = self._play(machine.exact, X[close])[WINNER]
        if self._finisher:
            for rows in machine.exact.in_chunks((winners == UNDECIDED).nonzero()[0]):
                for row, scores in zip(rows, machine.exact.scores(X[rows]), strict=True):
                    quit_if_abandoned()
                    winners[row] = self._finisher.play(scores)[0]
        return winners

    def decide_row(self, machine: Machine, row: Matrix) -> int:
        """Do as `decide` does, for one row, in half the time."""
        spares = self._spare_row_loops
        scorer = machine.quick
        loop = spares.take(scorer) or _OneRowLoop(self.definition.play, self.rules, scorer, row)
        winner = loop.play_row(row)
        spares.give_back(loop, scorer)
        return int(self.decide(machine, row)[0]) if winner == UNDECIDED else winner

    def decide_scores(self, scores: Array) -> Array:
        """Find each row's winner from (rows, duels) scores."""
        return self.decide(self._scores_machine, scores)

    def trace(self, scores: Array) -> tuple[int, list[int]]:
        """Play one row's scores as the strategy is defined, and list the duels in order."""
        if self._finisher:
            return self._finisher.play(scores)
        loop = self._loop_without_shortcut()
        outcome = loop.play(scores[None])
        return int(outcome[WINNER, 0]), loop.board.played[: outcome[N_PLAYED, 0]].tolist()

    def count_duels(self, scores: Array) -> Array:
        """Count the duels that the strategy, as defined, plays for each row of scores."""
        if self._finisher:
            return self._finisher.count_duels(scores)
        counts: Array = self._loop_without_shortcut().play(scores)[N_PLAYED]
        return counts

    def grade(self, scores: Array) -> Array:
        """Turn (rows, duels) scores into (rows, classes) grades, with the winner's the largest."""
        graded = self.definition.grade(self.rules, scores)
        if self.definition.votes_as_libsvm and not self.break_ties:
            return graded  # As in scikit-learn, a tie's winner then need not be the argmax.
        if len(self.entrants) < self.n_classes:
            # Finite, for scorers' sake, but so low that its exponential is 0.
            last = graded[:, self.entrants].min(axis=1, keepdims=True) - 1000
            graded = np.where(np.isinf(graded), last, graded)
        # Raise each row's winner just above the rest, where it is not the argmax already.
        winners = self.decide_scores(scores)
        rows = np.flatnonzero(graded.argmax(axis=1) != winners)
        top = graded[rows].max(axis=1)
        graded[rows, winners[rows]] = top + LIFT * np.maximum(1, np.abs(top))
        return graded

    def grade_second_class(self, scores: Array) -> Array:
        """Give one score for each row, positive where the second of two classes wins."""
        if not self.definition.unbeaten_wins:
            first, second = self.grade(scores).T
            return np.asarray(second - first)
        # A score of exactly 0 goes to the second class.
        return np.where(scores[:, 0] == 0, np.finfo(float).tiny, -scores[:, 0])

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what is derived: it holds addresses, and is quickly made again."""
        return {field.name: getattr(self, field.name) for field in fields(self)}
