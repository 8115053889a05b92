"""What a model said of rows that it had not seen, from which any score can be worked out.

The model is asked once. Its `Predictions` are then scored many times: by several metrics, and on
the subsets that an interval takes. `Confusions` only counts them, so it can take a stream of any
length.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.metaestimators import available_if

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.sparse import canonical
from duelsvm.evaluation.raw_columns import RawColumns
from duelsvm.lazy import computed_once
from duelsvm.models.classifier import Classifier
from duelsvm.models.prediction import class_scores_of
from duelsvm.search.metrics import COST, COUNTED, OF_COLUMNS, Metric, count_labels
from duelsvm.table.pipeline import Unwrapped, is_registered, schema_of, unwrap
from duelsvm.table.values import reading_order

MAX_SHUFFLED_COLUMNS = 20_000  # Measuring a column's importance takes a prediction of its own.


def as_matrix(X: Any) -> Matrix:
    """Give numbers as a dense array, or in CSR form."""
    if sp.issparse(X):
        return canonical(sp.csr_array(X, dtype=np.float64))
    return np.asarray(X, np.float64)


def label_texts(labels: ArrayLike) -> Array:
    """Write labels as text."""
    return np.asarray(labels).astype(str).astype(object)


def scores_by_class(classifier: BaseEstimator, X: Matrix) -> Array:
    """Give any classifier's `decision_function`, or the nearest it has, a column for each class."""
    if isinstance(classifier, Classifier):
        n_classes = len(classifier.classes_)
        return class_scores_of(classifier._predictor, n_classes, classifier._check_rows(X))
    if hasattr(classifier, "decision_function"):
        scores = classifier.decision_function(X)
    elif hasattr(classifier, "predict_proba"):
        scores = classifier.predict_proba(X)
    else:
        scores = (classifier.predict(X)[:, None] == classifier.classes_).astype(np.float64)
    return np.asarray(np.outer(scores, [-1, 1]) if scores.ndim == 1 else scores)


def _is_raw(X: object) -> bool:
    """Tell whether rows have names or types that a matrix of numbers would lose."""
    return hasattr(X, "columns") or (isinstance(X, np.ndarray) and X.dtype.kind in "OUS")


class EncodedModel:
    """A whole model, opened after its first step.

    There, each of the user's columns is a few features, so a column can be shuffled or replaced
    without encoding the rows again. Its methods take such encoded rows. A model that cannot
    be opened needs `X`, the one table that it will be asked about, unless it takes only numbers.
    """

    def __init__(self, model: BaseEstimator, X: Any = None) -> None:
        self.model = model
        self.whole = unwrap(model)
        if not all(is_registered(step) for _, step in self.whole.steps):
            # A foreign step may mix the columns, so the model stays closed.
            self.whole = Unwrapped([], "model", model, "", [])
        is_closed = not (self.whole.steps or isinstance(self.whole.classifier, Classifier))
        if is_closed and _is_raw(X):
            raw = RawColumns(model, X)
            back = FunctionTransformer(raw.table).set_output(transform="default")
            self.whole = self.whole._replace(steps=[("numbers", raw), ("table", back)])
        self.schema = schema_of(self.whole)
        self.columns = self.schema.output_columns()  # the features that each column becomes
        classifier = self.whole.classifier
        is_ours = isinstance(classifier, Classifier)
        self.closed_set = classifier._closed_set if is_ours else classifier  # It refuses no row.
        self.costs: dict[str, float] = classifier._named_costs if is_ours else {}
        self.may_refuse = hasattr(classifier, "unknown_label_")

    def encode(self, X: Any) -> Matrix:
        """Encode raw rows."""
        if self.whole.steps:
            _, first_step = self.whole.steps[0]
            return as_matrix(first_step.transform(X))
        if hasattr(X, "columns") and self.schema.names:
            X = X[self.schema.locate(list(X.columns), True, None, None)]
        return as_matrix(X)

    def predict(self, X: Matrix) -> Array:
        """Give each row's class, leaving any refusal aside."""
        return np.asarray(self.closed_set.predict(self.whole.finish(X)))


@dataclass(frozen=True, eq=False)
class Predictions:
    """A classifier's answers beside the truth. All labels are text, and the classes are sorted."""

    classes: Array
    labels: Array
    predicted: Array
    probabilities: Array  # (n_rows, n_classes), or (n_rows, 0) if the classifier has none
    scores: Array  # those of `decision_function`, likewise
    weights: Array
    groups: Array  # empty text for a row that is in no group

    @classmethod
    def of(
        cls,
        classifier: BaseEstimator,
        X: Matrix,
        y: ArrayLike,
        weights: Array | None = None,
        groups: Array | None = None,
        with_scores: bool = True,
    ) -> "Predictions":
        """Ask a classifier about some rows."""
        classes = label_texts(classifier.classes_)
        order = np.argsort(classes)
        predictions = cls.of_labels(classes[order], y, classifier.predict(X), weights, groups)
        if hasattr(classifier, "predict_proba"):
            predictions = replace(predictions, probabilities=classifier.predict_proba(X)[:, order])
        if with_scores:
            predictions = replace(predictions, scores=scores_by_class(classifier, X)[:, order])
        return predictions

    @classmethod
    def of_labels(
        cls,
        classes: Array,
        y: ArrayLike,
        predicted: ArrayLike,
        weights: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> "Predictions":
        """Hold predicted labels, with neither probabilities nor scores."""
        labels = label_texts(y)
        weights = np.ones(len(labels)) if weights is None else np.asarray(weights, np.float64)
        groups = np.full(len(labels), "", object) if groups is None else label_texts(groups)
        none = np.empty((len(labels), 0))
        return cls(classes, labels, label_texts(predicted), none, none, weights, groups)

    @classmethod
    def pooled(cls, folds: Sequence["Predictions"]) -> "Predictions":
        """Join the folds' rows. A class that a fold's model lacks has no chance there."""
        classes = np.unique(np.concatenate([fold.classes for fold in folds]))

        def widened(columns: Array, own_classes: Array, lowest: float) -> Array:
            if not columns.shape[1]:
                return columns
            wide = np.full((len(columns), len(classes)), lowest)
            wide[:, classes.searchsorted(own_classes)] = columns
            return wide

        parts = []
        for fold in folds:
            probabilities = widened(fold.probabilities, fold.classes, 0.0)
            scores = widened(fold.scores, fold.classes, fold.scores.min(initial=0) - 1)
            parts.append(replace(fold, probabilities=probabilities, scores=scores).arrays)
        return cls(classes, *map(np.concatenate, zip(*parts, strict=True)))

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def arrays(self) -> list[Array]:
        """The fields that have an entry for each row: all but the classes."""
        return [getattr(self, field.name) for field in fields(self)[1:]]

    @property
    def has_probabilities(self) -> bool:
        """Whether the classifier gave any."""
        return bool(self.probabilities.shape[1])

    @property
    def confidences(self) -> Array:
        """The probabilities, or else the scores."""
        return self.probabilities if self.has_probabilities else self.scores

    @property
    def known_labels(self) -> Array:
        """The classes, and then the rows' labels that are among them, which show the rarer."""
        true, _ = self.numbers
        return np.concatenate([self.classes, self.labels[true < len(self.classes)]])

    @computed_once
    def has_groups(self) -> bool:
        """Whether any row is in a group."""
        return bool((self.groups != "").any())

    @computed_once
    def units(self) -> Array:
        """Give a number to each group, and each row that is in none."""
        rows = np.arange(len(self))
        if not self.has_groups:
            return rows
        numbers, _ = pd.factorize(np.where(self.groups == "", rows.astype(object), self.groups))
        return np.asarray(numbers)

    @computed_once
    def numbers(self) -> tuple[Array, Array]:
        """Give the true and the predicted labels as class numbers. Those of no class come last."""
        codes, _ = pd.factorize(np.concatenate([self.classes, self.labels, self.predicted]))
        true, predicted = np.split(codes[len(self.classes) :], 2)
        return true, predicted

    def score(self, metric: Metric, rows: Array | None = None) -> float:
        """Score the rows of some numbers, or all. The model must have had the metric's costs."""
        rows = np.arange(len(self)) if rows is None else rows
        true, predicted = (numbers[rows] for numbers in self.numbers)
        weights = self.weights[rows]

        # Class numbers serve where they can, since scikit-learn's checks of text are slow.
        if metric.name in COUNTED:
            with np.errstate(invalid="ignore"):
                return metric.of_counts(count_labels(true, predicted, weights))
        if metric.name == COST:
            return metric.of_mistakes(self.labels[rows], true != predicted, weights)
        if metric.name in OF_COLUMNS:
            if metric.prefers_decisions and self.scores.size:
                return metric.of_columns(true, self.scores[rows], weights, self.scores.min() - 1)
            return metric.of_columns(true, self.probabilities[rows], weights, 0.0)
        return metric.rate(_Replay(self), rows[:, None], self.labels[rows], weights)


class _Replay(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Stands in for the model before a scorer. Its one feature is the row's number."""

    def __init__(self, predictions: Predictions) -> None:
        self.predictions = predictions
        self.classes_ = predictions.classes

    def fit(self, X: Array, y: Array) -> None:
        raise TypeError("Predictions cannot be fitted, though a scorer asks for this method.")

    def predict(self, X: Array) -> Array:
        return np.asarray(self.predictions.predicted[X[:, 0]])

    @available_if(lambda self: self.predictions.has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Array) -> Array:
        return np.asarray(self.predictions.probabilities[X[:, 0]])

    @available_if(lambda self: self.predictions.scores.size)  # type: ignore[untyped-decorator]
    def decision_function(self, X: Array) -> Array:
        scores = self.predictions.scores[X[:, 0]]
        return np.asarray(scores[:, 1] if scores.shape[1] == 2 else scores)


class Confusions:
    """For each pair of a true and a predicted label: how many rows have it, and their weight."""

    def __init__(self, classes: Array, parts: Iterable[Predictions] = ()) -> None:
        self.classes = classes
        self.rows: Counter[tuple[str, str]] = Counter()
        self.weights: Counter[tuple[str, str]] = Counter()
        for predictions in parts:
            self.add(predictions)

    def add(self, predictions: Predictions) -> None:
        """Count more rows."""
        pairs = list(zip(predictions.labels, predictions.predicted, strict=True))
        counts = Counter(pairs)
        self.rows.update(counts)
        if (predictions.weights == 1).all():
            self.weights.update(counts)
            return
        for pair, weight in zip(pairs, predictions.weights.tolist(), strict=True):
            self.weights[pair] += weight

    def respelled(self, spellings: Mapping[str, str]) -> "Confusions":
        """Spell the true labels otherwise, and leave out those that have no spelling."""
        other = Confusions(self.classes)
        for (true, predicted), count in self.rows.items():
            if true in spellings:
                other.rows[spellings[true], predicted] += count
                other.weights[spellings[true], predicted] += self.weights[true, predicted]
        return other

    def _names(self) -> list[str]:
        """List the classes and any other labels, in the order in which to show them."""
        others = (label for pair in sorted(self.rows) for label in pair)
        names = list(dict.fromkeys([*self.classes, *others]))
        return [names[place] for place in reading_order(names)]

    def matrix(self) -> pd.DataFrame:
        """Give the numbers of rows as a square frame: true labels down, predicted ones across."""
        names = self._names()
        counts = pd.Series(self.rows).unstack(fill_value=0)
        return counts.reindex(index=names, columns=names, fill_value=0)

    def by_class(self) -> pd.DataFrame:
        """Give the rows, recall, precision and F1 of each label that is true or is predicted.

        The scores are weighted. One that is undefined, such as the precision of a class that is
        never predicted, is NaN.
        """
        names = pd.Index(self._names(), name="class")

        def total(values: pd.Series, side: int) -> pd.Series:
            return values.groupby(level=side).sum().reindex(names, fill_value=0)

        weights = pd.Series(self.weights)
        true = total(weights, 0)
        predicted = total(weights, 1)
        hits = pd.Series([self.weights[name, name] for name in names], names)
        columns = {
            "rows": total(pd.Series(self.rows), 0),
            "recall": hits / true,
            "precision": hits / predicted,
            "f1": 2 * hits / (true + predicted),
        }
        return pd.DataFrame(columns)[true + predicted > 0]
