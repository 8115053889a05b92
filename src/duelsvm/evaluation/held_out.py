"""Rows that a model has not seen, together with that model."""

from typing import Any, NamedTuple

from duelsvm.core.arrays import Array, Matrix
from duelsvm.evaluation.answers import Answers
from duelsvm.evaluation.reasons.probe import Probe


class HeldOutRows(NamedTuple):
    """`X` is as the model's first step gives it."""

    probe: Probe
    X: Matrix
    answers: Answers
    places: Array | None = None
    """Each row's number in the user's table, from 1, where that is known."""

    @classmethod
    def asked(
        cls, model: Any, X: Matrix, y: Any, weights: Any, groups: Any, places: Array | None = None
    ) -> "HeldOutRows":
        """Ask a model, leaving any refusals aside."""
        probe = Probe(model)
        return cls(
            probe, X, Answers.of(probe.closed, probe.whole.finish(X), y, weights, groups), places
        )
