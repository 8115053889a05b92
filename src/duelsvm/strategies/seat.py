"""Deciding one row at a time, where setting up would take longer than the duels."""

from collections.abc import Callable

import numpy as np

from duelsvm.core.arrays import Matrix
from duelsvm.core.jit import version_for
from duelsvm.core.scorer import Scorer
from duelsvm.strategies.catalogue import IN_DOUBT, WINNER
from duelsvm.strategies.rules import UNDECIDED, Rules, new_notes


class Seat:
    """All that one thread needs to play a row, kept from call to call."""

    def __init__(self, loop: Callable[..., None], scorer: Scorer, rules: Rules, row: Matrix):
        self.scorer, self._outcome = scorer, np.empty((3, 1), np.int64)
        self._before = scorer.scoreboard(1), scorer.expansion
        self._after = rules, new_notes(rules.n_classes), self._outcome
        self._loop = version_for(loop, *self._before, scorer.points(row), *self._after)

    def play(self, row: Matrix) -> int:
        """Give the row's winner, or `UNDECIDED` if it takes more than the quick loop."""
        self._loop(*self._before, self.scorer.points(row), *self._after)
        return UNDECIDED if self._outcome.item(IN_DOUBT) else int(self._outcome.item(WINNER))
