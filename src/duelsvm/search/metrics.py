"""The metric: how a score is worked out, and how to speak of it.

A `Metric` gives the scores of scikit-learn's scorers, by one of three routes:

- A score that only counts labels can come from `Counts`. That is for speed: scikit-learn spends
  longer on checking its input than a small fit takes.
- A score that reads a column for each class is matched to the labels by name. scikit-learn matches
  by position, so it fails if a class is absent, and is wrong if another has taken its place.
- Any other goes to the scorer itself.
"""

import inspect
import re
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context, metrics
from sklearn.base import BaseEstimator

from duelsvm.core.arrays import Array

Scorer = Callable[..., Any]  # takes a model, rows and their labels, as scikit-learn's scorers do
COST = "neg_mean_cost"  # negated, since scores rise as models get better
OF_ONE_CLASS = ("f1", "precision", "recall", "jaccard", "average_precision")
BEST_CONSTANT = "the best constant answer"
COMMONEST_CLASS = "always answering the commonest class"
POSITIVE_LABELS = ("1", "+1", "1.0", "true", "yes")
COUNTED = ["accuracy", "balanced_accuracy", "precision_macro", "recall_macro", "f1_macro"]
COUNTED += ["precision_weighted", "recall_weighted", "f1_weighted"]


def _positive_among(y: ArrayLike) -> object:
    """Choose the class that a score of one class rates: 1, true or yes, or else the rarer."""
    classes, sizes = np.unique(y, return_counts=True)
    usual = [label for label in classes if str(label).lower() in POSITIVE_LABELS]
    return usual[0] if usual else classes[sizes.argmin()]


class Counts(NamedTuple):
    """For each class that occurs: the weight of its rows, of its predictions, and of both."""

    true: Array
    predicted: Array
    hits: Array


def count_labels(true: Array, predicted: Array, weights: Array) -> Counts:
    """Count true and predicted class numbers. All three arrays have shape (n_rows,)."""
    occurs = np.bincount(np.concatenate([true, predicted])) > 0
    return Counts(
        true=np.bincount(true, weights, len(occurs))[occurs],
        predicted=np.bincount(predicted, weights, len(occurs))[occurs],
        hits=np.bincount(true, weights * (true == predicted), len(occurs))[occurs],
    )


# Scores that read a column for each class. Each takes the true class numbers, of shape (n_rows,),
# the columns, of shape (n_rows, n_classes), and the rows' weights.


def _with_all_classes(
    function: Scorer, true: Array, columns: Array, weights: Array, sign: int = 1
) -> float:
    """Call a function of scikit-learn, and tell it of the classes that no row has."""
    classes = np.arange(columns.shape[1])
    if len(classes) == 2:
        columns = columns[:, 1]
    return sign * float(function(true, columns, sample_weight=weights, labels=classes))


def _roc_area(
    true: Array, columns: Array, weights: Array, by_pairs: bool = False, by_size: bool = False
) -> float:
    """Average the areas under the ROC curves of the classes that are present."""
    totals = np.bincount(true, weights)
    present = np.flatnonzero(totals)
    if len(present) < 2:
        raise ValueError("they are all of one class, so there is no ROC curve")
    curves = permutations(present, 2) if by_pairs else [(own, present) for own in present]
    areas = []
    sizes = []
    for own, others in curves:
        is_own = true == own
        rows = is_own | np.isin(true, others)
        area = metrics.roc_auc_score(is_own[rows], columns[rows, own], sample_weight=weights[rows])
        areas.append(area)
        sizes.append(weights[rows].sum() if by_pairs else totals[own])
    return float(np.average(areas, weights=sizes if by_size else None))


OF_COLUMNS: dict[str, Callable[[Array, Array, Array], float]] = {
    "neg_log_loss": partial(_with_all_classes, metrics.log_loss, sign=-1),
    "neg_brier_score": partial(_with_all_classes, metrics.brier_score_loss, sign=-1),
    "d2_log_loss_score": partial(_with_all_classes, metrics.d2_log_loss_score),
    # Older versions of scikit-learn lack this function, so it is looked up only when it is used.
    "d2_brier_score": lambda *rows: _with_all_classes(metrics.d2_brier_score, *rows),
    "top_k_accuracy": partial(_with_all_classes, metrics.top_k_accuracy_score),
    "roc_auc": _roc_area,
    "roc_auc_ovr": _roc_area,
    "roc_auc_ovr_weighted": partial(_roc_area, by_size=True),
    "roc_auc_ovo": partial(_roc_area, by_pairs=True),
    "roc_auc_ovo_weighted": partial(_roc_area, by_pairs=True, by_size=True),
}


class Metric:
    """One way of scoring a model. It is itself a scorer, so it can be a search's `scoring`.

    `scoring` is a scorer, the name of one of scikit-learn's or, with costs, `COST`. `positive` is
    the class that a score of one class, such as f1, rates. `costs` has what it costs to miss a row
    of each class, where that is not 1. A model is scored by the answers that it would give under
    these costs, whether or not it has been given them.
    """

    def __init__(
        self,
        scoring: str | Scorer,
        positive: object = None,
        costs: Mapping[Any, float] | None = None,
    ) -> None:
        self.is_named = isinstance(scoring, str)
        self.name = scoring if isinstance(scoring, str) else "score"
        self.positive: object = None
        self.costs = dict(costs or {})
        self._goes_without_weights = False
        if positive is not None:
            self._rate_only(positive)
        elif not (self.name == COST and self.costs):
            self._scorer = metrics.check_scoring(scoring=scoring)

    def _rate_only(self, positive: object) -> None:
        """Become the score of one class."""
        self.positive = positive
        method = ("decision_function", "predict_proba") if self.reads_columns else "predict"
        function = getattr(metrics, f"{self.name}_score")
        self._scorer = metrics.make_scorer(function, response_method=method, pos_label=positive)

    @classmethod
    def of(cls, scoring: str | Scorer | None) -> "Metric":
        """Take the `scoring` of a search. None is accuracy."""
        if isinstance(scoring, Metric):
            return scoring
        if isinstance(scoring, list | tuple | set | dict):
            raise ValueError("scoring must be one scorer, or its name.")
        return cls("accuracy" if scoring is None else scoring)

    @classmethod
    def named(
        cls, name: str | None, y: ArrayLike, costs: Mapping[Any, float] | None = None
    ) -> "Metric":
        """Find a metric for some labels. None is the mean cost of a row.

        A score of one class rates the label 1, true or yes, or else the rarer one.
        """
        if name not in OF_ONE_CLASS:
            return cls(name or COST, costs=costs)
        if len(np.unique(y)) > 2:
            instead = "f1" if name == "average_precision" else name
            raise ValueError(f'`scoring="{name}"` is for two classes. Try {instead}_macro.')
        return cls(name, _positive_among(y), costs)

    def __repr__(self) -> str:
        return self.words if self.is_named else repr(self._scorer)

    @property
    def is_counted(self) -> bool:
        """Whether `of_counts` can score the classes that win a model's duels."""
        return self.name in COUNTED and not self.costs

    @property
    def is_accuracy(self) -> bool:
        """Whether it is the plain share of rows that are right."""
        return self.name == "accuracy" and not self.costs

    @property
    def is_percentage(self) -> bool:
        """Whether the score is a share of some rows."""
        return bool(re.search("accuracy|^(f1|precision|recall|jaccard)", self.name))

    @property
    def is_share(self) -> bool:
        """Whether the score lies between 0 and 1."""
        return self.is_percentage or self.name.startswith(("roc_auc", "average_precision"))

    @property
    def needs_probabilities(self) -> bool:
        """Whether only a model with `predict_proba` can be scored."""
        return bool(self.costs) or "response_method='predict_proba'" in repr(self._scorer)

    @property
    def needs_positive_label(self) -> bool:
        """Whether scikit-learn's own scorer of this name refuses labels that are text."""
        return self.name in OF_ONE_CLASS or "brier" in self.name

    @property
    def reads_columns(self) -> bool:
        """Whether it rates the classes' probabilities or scores, and not the answers."""
        return self.name in OF_COLUMNS or self.name == "average_precision"

    @property
    def prefers_decisions(self) -> bool:
        """Whether its columns are those of `decision_function`, if the model has that."""
        return self.name in ("roc_auc", "top_k_accuracy")

    def takes_weights(self) -> bool:
        """Tell whether the rows' weights count in a named score. Only clusterings' take none."""
        function = getattr(metrics, self.name, None)
        return function is None or "sample_weight" in inspect.signature(function).parameters

    def of_counts(self, counts: Counts) -> float:
        """Give one of the `COUNTED` scores."""
        true, predicted, hits = counts
        if self.name == "accuracy":
            return float(hits.sum() / true.sum())
        if self.name == "balanced_accuracy":
            return float((hits[true > 0] / true[true > 0]).mean())
        kind, average = self.name.split("_")
        whole = {"precision": predicted, "recall": true, "f1": (true + predicted) / 2}[kind]
        by_class = np.divide(hits, whole, out=np.zeros(len(hits)), where=whole > 0)
        return float(by_class.mean() if average == "macro" else np.average(by_class, weights=true))

    def of_columns(self, true: Array, columns: Array, weights: Array, lowest: float) -> float:
        """Give one of the scores `OF_COLUMNS`.

        A class number in `true` that has no column is a class that the model lacks. It is given
        the value `lowest` in every row.
        """
        n_lacking = true.max() + 1 - columns.shape[1]
        if n_lacking > 0:
            columns = np.pad(columns, [(0, 0), (0, n_lacking)], constant_values=lowest)
        return OF_COLUMNS[self.name](true, columns, weights)

    def of_mistakes(self, y: ArrayLike, is_missed: Array, weights: Array | None) -> float:
        """Give the score `COST`, from the true labels and which of the rows were missed."""
        return -float(np.average(is_missed * self.costs_of(y), weights=weights))

    def costs_of(self, labels: ArrayLike) -> Array:
        """Give what it costs to miss each of some labels."""
        return np.array([self.costs.get(label, 1.0) for label in np.asarray(labels).tolist()])

    def __call__(
        self, model: BaseEstimator, X: object, y: ArrayLike, sample_weight: Array | None = None
    ) -> Any:
        """Score a fitted model on some rows. A user's scorer may give a dict of scores."""
        if self.name == COST:
            expected = model.predict_proba(X) * self.costs_of(model.classes_)
            is_missed = model.classes_[expected.argmax(axis=1)] != np.asarray(y)
            return self.of_mistakes(y, is_missed, sample_weight)
        if self.costs and hasattr(model, "with_costs"):
            known = {label: self.costs[label] for label in model.classes_ if label in self.costs}
            model = model.with_costs(known)
        if self.name in OF_ONE_CLASS and self.positive is None:
            classes = model.classes_
            if len(classes) == 2 and 1 not in classes.tolist():  # which scikit-learn would rate
                self._rate_only(_positive_among(np.concatenate([classes, np.asarray(y)])))
        if self.name in OF_COLUMNS:
            labels = np.asarray(y).tolist()
            if self.needs_positive_label or set(labels) != set(model.classes_.tolist()):
                return self._match_columns(model, X, labels, sample_weight)
        return self._call_scorer(model, X, y, sample_weight)

    def _match_columns(
        self, model: BaseEstimator, X: object, labels: list[object], weights: Array | None
    ) -> float:
        """Score a model by class numbers. Its classes need not be those of the rows."""
        classes = dict.fromkeys([*model.classes_.tolist(), *labels])
        numbers = {label: number for number, label in enumerate(classes)}
        true = np.array([numbers[label] for label in labels])
        weights = np.ones(len(true)) if weights is None else weights
        if not (self.prefers_decisions and hasattr(model, "decision_function")):
            return self.of_columns(true, model.predict_proba(X), weights, lowest=0.0)
        scores = model.decision_function(X)
        if scores.ndim == 1:
            scores = np.column_stack([-scores, scores])
        return self.of_columns(true, scores, weights, lowest=scores.min() - 1)

    def _call_scorer(
        self, model: BaseEstimator, X: object, y: ArrayLike, weights: Array | None
    ) -> Any:
        """Call the scorer: with the weights if it takes any, and otherwise with one warning."""
        scorer = self._scorer
        if weights is None or self._goes_without_weights:
            return scorer(model, X, y)
        # `make_scorer` hides its function's signature, so only a call can tell.
        is_scikit_learns = hasattr(scorer, "get_metadata_routing")
        if is_scikit_learns or "sample_weight" in inspect.signature(scorer).parameters:
            try:
                with config_context(enable_metadata_routing=False):
                    return scorer(model, X, y, sample_weight=weights)
            except TypeError as error:
                if "sample_weight" not in str(error):
                    raise
        self._goes_without_weights = True
        message = f"The scoring {scorer} does not support sample_weight, so it goes without."
        warnings.warn(message, stacklevel=3)
        return scorer(model, X, y)

    def rate(self, model: BaseEstimator, X: object, y: ArrayLike, weights: Array | None) -> float:
        """Score a model, without scikit-learn's warnings of classes that the rows lack."""
        with warnings.catch_warnings(action="ignore"):
            return float(self(model, X, y, weights))

    @property
    def words(self) -> str:
        """What the score is called in a sentence."""
        if self.name == COST:
            return "mean cost"
        if self.positive is not None:
            return f"{self.name} of {str(self.positive)!r}"
        return self.name.replace("_accuracy", " accuracy")

    @property
    def constant_answer(self) -> str:
        """What the baseline is called in a sentence."""
        if self.name == COST:
            return BEST_CONSTANT
        if self.reads_columns:
            return "giving every row the same probabilities"
        return COMMONEST_CLASS

    def show(self, score: float) -> str:
        """Write a score. A cost is written without its minus sign."""
        if self.is_percentage:
            return f"{score:.2%}"
        return f"{abs(score) if self.name == COST else score:.4f}"

    def show_interval(self, interval: tuple[float, float]) -> str:
        """Write a 95% interval."""
        if not np.isfinite(interval).all():
            return "too few rows for an interval"
        low, high = interval
        if self.name == COST:
            low, high = min(0, high), low
        return f"95% interval {self.show(low)} to {self.show(high)}"


def metrics_of(scoring: Any) -> dict[str, Metric]:
    """Take a `scoring` as `GridSearchCV` does: several by name, or one, which is called "score"."""
    if not isinstance(scoring, list | tuple | set | dict):
        return {"score": Metric.of(scoring)}
    metrics.check_scoring(scoring=scoring)  # It refuses repeated names, and the like.
    if isinstance(scoring, dict):
        return {name: Metric.of(each) for name, each in scoring.items()}
    return {name: Metric(name) for name in scoring}
