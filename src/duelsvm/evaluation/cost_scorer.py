"""Scoring a model by the answers that it would give under some costs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from duelsvm.core.arrays import Array
from duelsvm.tuning.scoring import Scoring


def costs_of_labels(costs: dict[str, float], labels: Any) -> Array:
    """Give what it costs to miss each of some labels."""
    return np.asarray(pd.Series(labels, dtype=object).map(costs).fillna(1), np.float64)


@dataclass(frozen=True, eq=False)
class CostScorer:
    """Gives the negative of a row's mean cost, or else another scorer's score."""

    costs: dict[str, float]
    other: Any = None
    reads_probabilities = True

    def __call__(self, model: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Score a model that has probabilities, whether or not it has been given the costs."""
        if self.other is not None:
            own = {label: self.costs[label] for label in model.classes_ if label in self.costs}
            model = model.with_costs(own) if hasattr(model, "with_costs") else model
            return float(Scoring(model, self.other, "raise").rate(model, X, y, sample_weight))
        expected = model.predict_proba(X) * costs_of_labels(self.costs, model.classes_)
        is_missed = model.classes_[expected.argmax(axis=1)] != np.asarray(y)
        return -float(np.average(is_missed * costs_of_labels(self.costs, y), weights=sample_weight))
