"""A duel fought by any scikit-learn classifier."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator, clone

from duelsvm.core.arrays import Array, Matrix

SUREST = 1e-12  # probabilities are kept this far from 0 and 1, so that log-odds stay finite


@dataclass
class Walkover:
    """Stands in for the classifier of a duel in which at most one side has rows."""

    first_side_wins: bool

    def decision_function(self, X: Matrix) -> Array:
        """Give the same score for every row."""
        return np.full(X.shape[0], 1.0 if self.first_side_wins else -1.0)


def settings_by_class(estimator: BaseEstimator) -> list[str]:
    """List the parameters, nested ones too, that hold a value for each class."""
    return [
        name
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] in ("class_weight", "priors", "class_prior")
        and not isinstance(value, str | None)
    ]


def fit_duel(
    estimator: BaseEstimator, X: Matrix, on_first: Array, weights: Array, weighted: bool
) -> BaseEstimator | Walkover:
    """Fit a copy of the estimator, with the first side as class 1, on the rows that have weight."""
    rows = np.flatnonzero(weights)
    target = on_first[rows].astype(np.int64)
    if target.all() or not target.any():
        return Walkover(bool(target.any()))
    extra = {"sample_weight": weights[rows]} if weighted else {}
    return clone(estimator).fit(X[rows], target, **extra)


def score_duel(fitted: BaseEstimator, X: Matrix) -> Array:
    """Score rows, positive for the first side, by the most graded method that there is."""
    if hasattr(fitted, "decision_function"):
        return np.ravel(fitted.decision_function(X))
    if hasattr(fitted, "predict_proba"):
        second, first = np.log(np.maximum(fitted.predict_proba(X), SUREST)).T
        return np.asarray(first - second)
    return np.where(fitted.predict(X) == 1, 1.0, -1.0)


def score_duels(fitted: list[BaseEstimator], X: Matrix) -> Array:
    """Give the (rows, duels) scores."""
    return np.column_stack([score_duel(duel, X) for duel in fitted]).astype(np.float64)
