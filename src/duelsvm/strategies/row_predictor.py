"""Calling the row loop: on many rows, or on one at a time, where setting up would take longest."""

import numpy as np

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.kernels.points import add_squares
from duelsvm.core.machine.scorer import Scorer
from duelsvm.core.machine.scoring import Scoreboard
from duelsvm.native.calling import Bound
from duelsvm.strategies.catalogue import PLAYS
from duelsvm.strategies.row_loop import IN_DOUBT, WINNER, decide_rows
from duelsvm.strategies.rules import UNDECIDED, Play, Rules, new_class_scratch


def _set_up(
    play: Play, scorer: Scorer, rules: Rules, n_rows: int
) -> tuple[Bound, Array, Scoreboard]:
    outcome, board = np.empty((3, n_rows), np.int64), scorer.scoreboard(n_rows)
    scratch = new_class_scratch(rules.n_classes)
    loop = decide_rows.bind(PLAYS.index(play), board, scorer.expansion, rules, scratch, outcome)
    return loop, outcome, board


def play_rows(play: Play, scorer: Scorer, X: Matrix, rules: Rules) -> tuple[Array, Scoreboard]:
    """Give the row loop's outcome for each row, and the scoreboard as the last row left it."""
    loop, outcome, board = _set_up(play, scorer, rules, X.shape[0])
    loop(scorer.points(X))
    return outcome, board


class RowPredictor:
    """All that one thread needs to play a row, kept from call to call."""

    def __init__(self, play: Play, scorer: Scorer, rules: Rules, row: Matrix) -> None:
        self.scorer = scorer
        self._loop, self._outcome, _ = _set_up(play, scorer, rules, 1)
        if not scorer.is_sparse:  # Dense rows are copied into these points, which are bound once.
            self._points = scorer.points(row.copy())
            self._loop = self._loop.bind(self._points)
            values, norms = self._points.values, self._points.squared_norms
            self._add_squares = add_squares.bind(values[None], norms)

    def play(self, row: Matrix) -> int:
        """Give the row's winner, or `UNDECIDED` if it takes more than the quick loop."""
        scorer = self.scorer
        if scorer.is_sparse:
            self._loop(scorer.points(row))
        else:
            row = row if isinstance(row, np.ndarray) else row.toarray()
            self._points.values[:] = row if scorer.centre is None else row - scorer.centre
            if scorer.by_dots:
                self._add_squares()
            self._loop()
        return UNDECIDED if self._outcome.item(IN_DOUBT) else int(self._outcome.item(WINNER))
