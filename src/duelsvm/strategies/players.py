"""Calling the row loop, on many rows or on one."""

import numpy as np

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.kernels.points import add_squares
from duelsvm.core.machine.scorer import Scorer
from duelsvm.strategies.catalogue import PLAYS
from duelsvm.strategies.row_loop import IN_DOUBT, WINNER, decide_rows
from duelsvm.strategies.rules import UNDECIDED, Play, Rules, new_class_scratch


class Player:
    """All that one thread needs to play rows."""

    def __init__(
        self, play: Play, rules: Rules, scorer: Scorer, board_rows: int | None = None
    ) -> None:
        self.scorer, self.board = scorer, scorer.scoreboard(board_rows)
        scratch = new_class_scratch(rules.n_classes)
        self._loop = decide_rows.bind(
            PLAYS.index(play), self.board, scorer.expansion, rules, scratch
        )

    def play(self, X: Matrix) -> Array:
        """Give the row loop's outcome for each row. The board is left as the last row left it."""
        outcome = np.empty((3, X.shape[0]), np.int64)
        self._loop(outcome, self.scorer.points(X))
        return outcome


class RowPlayer(Player):
    """A player of one row at a time, which allocates and checks nothing more."""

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
