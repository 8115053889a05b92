"""What models said of rows that they had not seen, from which any score can be worked out."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if

from duelsvm.core.arrays import Array
from duelsvm.estimators.prediction import class_scores_of
from duelsvm.estimators.protocol import Classifier, checked_rows, predictor_of
from duelsvm.evaluation.intervals import Interval, jackknife, wilson
from duelsvm.evaluation.scorers import Metric
from duelsvm.lazy import computed_once
from duelsvm.tuning.matched_scorers import BY_SCORES, RATERS
from duelsvm.tuning.scoring import COUNTED, count_labels


def scores_by_class(model: Any, X: Any) -> Array:
    """Give any classifier's `decision_function` a column for each class."""
    if isinstance(model, Classifier):
        return class_scores_of(predictor_of(model), len(model.classes_), checked_rows(model, X))
    scores = model.decision_function(X)
    return np.asarray(np.outer(scores, [-1, 1]) if scores.ndim == 1 else scores)


def label_texts(labels: Any) -> Array:
    """Write labels as text."""
    return np.asarray(labels).astype(str).astype(object)


@dataclass(frozen=True, eq=False)
class Answers:
    """Labels are text, and classes are sorted so. Either kind of score may have no columns."""

    classes: Array
    labels: Array
    predicted: Array
    probabilities: Array
    scores: Array
    weights: Array
    groups: Array
    """Empty text for a row that is in no group."""

    @classmethod
    def of(
        cls,
        model: Any,
        X: Any,
        y: Any,
        weights: Any = None,
        groups: Any = None,
        with_scores: bool = True,
    ) -> "Answers":
        """Ask a classifier."""
        classes, n_rows = label_texts(model.classes_), len(y)
        order, none = np.argsort(classes), np.empty((n_rows, 0))
        return cls(
            classes[order],
            label_texts(y),
            label_texts(model.predict(X)),
            model.predict_proba(X)[:, order] if hasattr(model, "predict_proba") else none,
            scores_by_class(model, X)[:, order] if with_scores else none,
            np.ones(n_rows) if weights is None else np.asarray(weights, np.float64),
            np.full(n_rows, "", object) if groups is None else label_texts(groups),
        )

    @property
    def by_row(self) -> list[Array]:
        """List all but the classes."""
        return [getattr(self, it.name) for it in fields(self)[1:]]

    def _among(self, classes: Array) -> "Answers":
        def spread(values: Array, lowest: float) -> Array:
            wide = np.full((len(values), len(classes) * bool(values.shape[1])), lowest)
            wide[:, classes.searchsorted(self.classes)[: values.shape[1]]] = values
            return wide

        scores = spread(self.scores, self.scores.min(initial=0) - 1)
        return replace(
            self, classes=classes, probabilities=spread(self.probabilities, 0.0), scores=scores
        )

    @classmethod
    def joined(cls, parts: Sequence["Answers"]) -> "Answers":
        """Pool the folds' answers. A class that a fold's model lacks has no chance there."""
        classes = np.unique(np.concatenate([it.classes for it in parts]))
        columns = zip(*(it._among(classes).by_row for it in parts), strict=True)
        return cls(classes, *map(np.concatenate, columns))

    @computed_once
    def numbers(self) -> tuple[Array, Array]:
        """Give the true and the predicted labels as numbers. Those of no class come last."""
        codes = pd.factorize(np.concatenate([self.classes, self.labels, self.predicted]))[0]
        true, predicted = np.split(codes[len(self.classes) :], 2)
        return true, predicted

    def rate(self, metric: Metric, rows: Array | None = None) -> float:
        """Score some of the rows, or all. scikit-learn's checks of text labels are slow."""
        rows = np.arange(len(self.labels)) if rows is None else rows
        (true, predicted), weights = (it[rows] for it in self.numbers), self.weights[rows]
        if metric.scorer in COUNTED:
            with np.errstate(invalid="ignore"):
                return float(COUNTED[metric.scorer](count_labels(true, predicted, weights)))
        is_by_scores = metric.scorer in BY_SCORES and self.scores.shape[1]
        columns = self.scores if is_by_scores else self.probabilities
        if metric.scorer in RATERS and columns.shape[1] > self.numbers[0].max():
            return RATERS[metric.scorer](true, columns[rows], weights)
        return metric.rate(_Recalled(self), rows[:, None], self.labels[rows], weights)

    def _rate_if_possible(self, metric: Metric, rows: Array) -> float:
        try:
            return self.rate(metric, rows)
        except (ValueError, ZeroDivisionError):  # The rows that were left out held a whole class.
            return np.nan

    def interval(self, metric: Metric, value: float, n_rows: int | None = None) -> Interval:
        """Give a score's 95% interval. These rows may be a sample of the `n_rows` behind it."""
        own, n_rows = len(self.labels), n_rows or len(self.labels)
        is_alone = self.groups == ""
        if metric.name == "accuracy" and is_alone.all() and not np.ptp(self.weights):
            return wilson(value, n_rows)
        units = pd.factorize(np.where(is_alone, np.arange(own).astype(object), self.groups))[0]
        sampled = own / n_rows if is_alone.all() else 1
        return jackknife(
            value, partial(self._rate_if_possible, metric), units, metric.is_share, sampled
        )


class _Recalled(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Stands in for the model before a scorer. Its one feature is the row's number."""

    def __init__(self, answers: Answers) -> None:
        self.answers = answers

    @property
    def classes_(self) -> Array:
        return self.answers.classes

    def fit(self, X: Array, y: Array) -> None:
        raise TypeError("Answers cannot be fitted, though a scorer asks for this method.")

    def predict(self, X: Array) -> Any:
        return self.answers.predicted[X[:, 0]]

    @available_if(lambda self: self.answers.probabilities.shape[1] > 0)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Array) -> Any:
        return self.answers.probabilities[X[:, 0]]

    @available_if(lambda self: self.answers.scores.shape[1] > 0)  # type: ignore[untyped-decorator]
    def decision_function(self, X: Array) -> Any:
        scores = self.answers.scores[X[:, 0]]
        return scores[:, 1] if scores.shape[1] == 2 else scores
