"""Deciding one row at a time, where setting up would take longer than the duels."""

import numpy as np

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.machine.scorer import Scorer
from duelsvm.core.machine.scoring import Scoreboard
from duelsvm.native.marks import version_for
from duelsvm.strategies.row_loop import IN_DOUBT, WINNER, row_loop
from duelsvm.strategies.rules import UNDECIDED, Play, Rules, new_class_scratch


class RowPredictor:
    """All that one thread needs to play a row, kept from call to call."""

    def __init__(self, play: Play, scorer: Scorer, rules: Rules, row: Matrix):
        self.scorer, self._outcome = scorer, np.empty((3, 1), np.int64)
        self._before = scorer.scoreboard(1), scorer.expansion
        self._after = rules, new_class_scratch(rules.n_classes), self._outcome
        self._loop = version_for(row_loop(play), *self._before, scorer.points(row), *self._after)

    def play(self, row: Matrix) -> int:
        """Give the row's winner, or `UNDECIDED` if it takes more than the quick loop."""
        self._loop(*self._before, self.scorer.points(row), *self._after)
        return UNDECIDED if self._outcome.item(IN_DOUBT) else int(self._outcome.item(WINNER))


def play_rows(play: Play, scorer: Scorer, X: Matrix, rules: Rules) -> tuple[Array, Scoreboard]:
    """Give the row loop's outcome for each row, and the scoreboard as the last row left it."""
    outcome = np.empty((3, X.shape[0]), np.int64)
    board, scratch = scorer.scoreboard(X.shape[0]), new_class_scratch(rules.n_classes)
    row_loop(play)(board, scorer.expansion, scorer.points(X), rules, scratch, outcome)
    return outcome, board
