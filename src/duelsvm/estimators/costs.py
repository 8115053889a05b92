"""Answering with the class whose cost, times its probability, is the largest."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from duelsvm.columns.names import listed
from duelsvm.core.arrays import Array, count_rows
from duelsvm.estimators.explanation import Explanation
from duelsvm.estimators.predictor import Predictor

VALUES_AT_ONCE = 2**22
LEAST_PROBABILITY = np.finfo(np.float64).tiny


def costs_by_class(costs: Any, classes: Array) -> Array:
    """Give each class's cost, which is 1 unless it is named."""
    if not isinstance(costs, Mapping):
        raise TypeError(f"costs must map labels to numbers, as in {{'bad': 5}}, not {costs!r}.")
    place, values = {label: k for k, label in enumerate(classes.tolist())}, np.ones(len(classes))
    for label, cost in costs.items():
        if label not in place:
            raise ValueError(
                f"There is a cost for {label!r}, but the classes are {listed(classes.tolist())}."
            )
        if not (isinstance(cost, Real) and 0 < float(cost) < np.inf):
            raise ValueError(f"The cost of {label!r} must be a number above 0, not {cost!r}.")
        values[place[label]] = cost
    return values


@dataclass(frozen=True)
class CostedPredictor:
    """A `Predictor` whose scores are log(cost · probability). The probabilities stay."""

    plain: Predictor
    costs: Array

    @property
    def answers(self) -> Array:
        """List the classes."""
        return self.plain.answers

    def probabilities(self, X: Any) -> Array:
        """Give the probabilities, which no cost changes."""
        return self.plain.probabilities(X)

    def grades(self, X: Any) -> Array:
        """Give every class a score for each row."""
        return np.asarray(np.log(np.maximum(self.probabilities(X) * self.costs, LEAST_PROBABILITY)))

    def winners(self, X: Any) -> Array:
        """Give each row's class as a number."""
        step = VALUES_AT_ONCE // len(self.costs)
        chunks = (X[at : at + step] for at in range(0, count_rows(X), step))
        return np.concatenate([(self.probabilities(it) * self.costs).argmax(1) for it in chunks])

    def decisions(self, X: Any) -> Array:
        """Give the grades, or their difference for two classes. Pairs keep their own scores."""
        if len(self.costs) == 2:
            return np.diff(self.grades(X))[:, 0]
        is_of_pairs = getattr(self.plain, "shape", "ovr") == "ovo"
        return self.plain.decisions(X) if is_of_pairs else self.grades(X)

    def explain(self, row: Any) -> Explanation:
        """List the strategy's duels, and the class that the costs then chose."""
        played, chosen = self.plain.explain(row), self.answers[self.winners(row)].tolist()[0]
        return replace(played, strategy=f"{played.strategy} with costs", prediction=chosen)


def under_costs(plain: Predictor, fitted: Any) -> Predictor:
    """Have a predictor answer by the costs in a model's record, if it has any."""
    costs = getattr(fitted, "costs", None)
    return plain if costs is None else CostedPredictor(plain, costs)
