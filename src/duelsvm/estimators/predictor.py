"""What answers for a fitted model."""

from typing import Any, Protocol

from duelsvm.core.arrays import Array
from duelsvm.estimators.explanation import Explanation


class Predictor(Protocol):
    """Answers for rows that have been checked."""

    @property
    def answers(self) -> Array:
        """List all that can be predicted: the classes, and then any label for strangers."""

    def winners(self, X: Any) -> Array:
        """Give each row's place among the answers."""

    def grades(self, X: Any) -> Array:
        """Give every class a score for each row, even if there are only two."""

    def decisions(self, X: Any) -> Array:
        """Give the scores in the shape that `decision_function` has."""

    def probabilities(self, X: Any) -> Array:
        """Give every class a probability for each row."""

    def explain(self, row: Any) -> Explanation:
        """List the duels behind one row's class."""
