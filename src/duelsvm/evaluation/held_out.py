"""Rows that a model has not seen, together with that model."""

from typing import Any, NamedTuple

import pandas as pd

from duelsvm.core.arrays import Matrix
from duelsvm.evaluation.answers import Answers
from duelsvm.evaluation.reasons.probe import Probe


class HeldOutRows(NamedTuple):
    """`X` is as the model's first step gives it."""

    probe: Probe
    X: Matrix
    answers: Answers
    places: pd.Index | None = None
    """Where each row is in the user's table, if that is known. Its name is "row" or "line"."""

    @classmethod
    def asked(
        cls,
        model: Any,
        X: Matrix,
        y: Any,
        weights: Any,
        groups: Any,
        places: pd.Index | None = None,
    ) -> "HeldOutRows":
        """Ask a model, leaving any refusals aside."""
        probe = Probe(model)
        return cls(
            probe, X, Answers.of(probe.closed, probe.whole.finish(X), y, weights, groups), places
        )
