"""Metrics: what a score is called, how it is worked out, and the baseline that gives it meaning."""

import inspect
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import permutations
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import config_context, metrics
from sklearn.dummy import DummyClassifier
from sklearn.metrics import check_scoring, get_scorer

from duelsvm.core.arrays import Array
from duelsvm.search.rows import Rows

# Scorers that read a column for each class, on rows whose labels are not the model's classes.
#
# scikit-learn matches columns to labels by position, so it fails if a class is absent, and is wrong
# if another has taken its place. Here a class that the model lacks is given no chance at all.


Rater = Callable[[Array, Array, Array | None], float]
"""Takes class numbers, a column for each class, and weights."""


def _with_labels(function: str, sign: int = 1) -> Rater:
    def rate(true: Array, columns: Array, weights: Array | None) -> float:
        labels, values = (
            np.arange(columns.shape[1]),
            columns[:, 1] if columns.shape[1] == 2 else columns,
        )
        return sign * float(
            getattr(metrics, function)(true, values, sample_weight=weights, labels=labels)
        )

    return rate


def _area(
    by_pairs: bool, by_share: bool, true: Array, columns: Array, weights: Array | None
) -> float:
    """Average the areas under the ROC curves of the classes that are present."""
    weights = np.ones(len(true)) if weights is None else weights
    if len(present := np.flatnonzero(totals := np.bincount(true, weights))) < 2:
        raise ValueError("they are all of one class, so there is no ROC curve")
    areas, shares = [], []
    for own, others in permutations(present, 2) if by_pairs else [(it, present) for it in present]:
        rows = (true == own) | np.isin(true, others)
        areas.append(
            metrics.roc_auc_score(
                true[rows] == own, columns[rows, own], sample_weight=weights[rows]
            )
        )
        shares.append(weights[rows].sum() if by_pairs else totals[own])
    return float(np.average(areas, weights=shares if by_share else None))


RATERS: dict[str, Rater] = {
    "neg_log_loss": _with_labels("log_loss", -1),
    "neg_brier_score": _with_labels("brier_score_loss", -1),
    "d2_log_loss_score": _with_labels("d2_log_loss_score"),
    "d2_brier_score": _with_labels("d2_brier_score"),
    "top_k_accuracy": _with_labels("top_k_accuracy_score"),
    "roc_auc": partial(_area, False, False),
    "roc_auc_ovr": partial(_area, False, False),
    "roc_auc_ovr_weighted": partial(_area, False, True),
    "roc_auc_ovo": partial(_area, True, False),
    "roc_auc_ovo_weighted": partial(_area, True, True),
}
BY_SCORES = ("roc_auc", "top_k_accuracy")  # which prefer `decision_function`


def needs_matching(scorer: Any, model: Any, y: Any) -> bool:
    """Tell whether scikit-learn's scorer of this name would misread the model's columns."""
    is_known = isinstance(scorer, str) and scorer in RATERS
    return is_known and set(np.asarray(y).tolist()) != set(model.classes_.tolist())


def rate_matched(name: str, model: Any, X: Any, y: Any, weights: Array | None) -> float:
    """Score a model, with its columns matched to the labels by name."""
    labels = np.asarray(y).tolist()
    place = {label: k for k, label in enumerate(dict.fromkeys([*model.classes_.tolist(), *labels]))}
    if name in BY_SCORES and hasattr(model, "decision_function"):
        known = model.decision_function(X)
        known = np.column_stack([-known, known]) if known.ndim == 1 else known
        lowest = known.min() - 1
    else:
        known, lowest = model.predict_proba(X), 0.0
    columns = np.pad(known, [(0, 0), (0, len(place) - known.shape[1])], constant_values=lowest)
    return RATERS[name](np.array([place[label] for label in labels]), columns, weights)


# Scoring models as `GridSearchCV` does, with a short cut for the scores that only count labels.


class Counts(NamedTuple):
    """For each class that occurs: the weight of its rows, of its predictions, and of both."""

    true: Array
    predicted: Array
    hits: Array


def _ratio(part: Array, whole: Array) -> Array:
    return np.asarray(np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0))


def _averaged(of_class: Callable[[Counts], Array], is_weighted: bool, counts: Counts) -> Any:
    return np.average(of_class(counts), weights=counts.true if is_weighted else None)


_OF_CLASS: dict[str, Callable[[Counts], Array]] = {
    "precision": lambda c: _ratio(c.hits, c.predicted),
    "recall": lambda c: _ratio(c.hits, c.true),
    "f1": lambda c: _ratio(2 * c.hits, c.true + c.predicted),
}
# scikit-learn's scorers spend longer on checking their input than a small fit takes.
COUNTED: dict[str, Callable[[Counts], Any]] = {
    "accuracy": lambda c: c.hits.sum() / c.true.sum(),
    "balanced_accuracy": lambda c: _ratio(c.hits, c.true)[c.true > 0].mean(),
    **{
        f"{name}_{average}": partial(_averaged, of_class, average == "weighted")
        for name, of_class in _OF_CLASS.items()
        for average in ("macro", "weighted")
    },
}


def count_labels(true: Array, predicted: Array, weights: Array) -> Counts:
    """Count class numbers."""
    occurs = np.bincount(np.concatenate([true, predicted])) > 0
    pairs = (true, weights), (predicted, weights), (true, weights * (true == predicted))
    return Counts(*(np.bincount(labels, each, len(occurs))[occurs] for labels, each in pairs))


def needs_probabilities(scoring: Any) -> bool:
    """Tell whether a scorer of scikit-learn, or its name, calls only `predict_proba`."""
    is_marked = getattr(scoring, "reads_probabilities", False)
    return is_marked or "response_method='predict_proba'" in repr(get_scorer(scoring))


def _may_take_weights(scorer: Any) -> bool:
    is_scikit_learns = hasattr(scorer, "get_metadata_routing")
    return is_scikit_learns or "sample_weight" in inspect.signature(scorer).parameters


def _as_number(score: Any) -> Any:
    score = score.item() if getattr(score, "size", None) == 1 else score
    if not isinstance(score, Number):
        raise ValueError(f"scoring must return a number, got {score!r} instead.")
    return score


class Scoring:
    """One scorer, or several by name."""

    def __init__(self, estimator: Any, scoring: Any, error_score: float | str) -> None:
        self.error_score = error_score
        self.is_several = isinstance(scoring, (list, tuple, set, dict))
        whole = check_scoring(estimator, scoring)
        if not self.is_several:
            self._given = {"score": "accuracy" if scoring is None else scoring}
        else:
            self._given = scoring if isinstance(scoring, dict) else {name: name for name in scoring}
        self._scorers = {name: check_scoring(estimator, it) for name, it in self._given.items()}
        self._unweighted: set[str] = set()
        self._failures: set[str] = set()
        self.scorer = self._scorers if self.is_several else whole
        self.names = list(self._given) if self.is_several else None
        self.are_named = all(isinstance(it, str) for it in self._given.values())
        self.is_accuracy = all(it == "accuracy" for it in self._given.values())
        self.are_counted = self.are_named and all(it in COUNTED for it in self._given.values())

    def _joined(self, scores: dict[str, Any]) -> Any:
        return scores if self.is_several else scores["score"]

    def of_counts(self, counts: Counts) -> Any:
        """Score predictions, if the scorers `are_counted`."""
        return self._joined({name: float(COUNTED[it](counts)) for name, it in self._given.items()})

    def rate(self, model: Any, X: Any, y: Any, weights: Array | None, name: str = "score") -> Any:
        """Call one scorer: with the weights if it takes any, and otherwise with a warning."""
        scorer = self._scorers[name]
        if needs_matching(self._given[name], model, y):
            return rate_matched(self._given[name], model, X, y, weights)
        if weights is not None and name not in self._unweighted:
            try:
                if _may_take_weights(scorer):
                    with config_context(enable_metadata_routing=False):
                        return scorer(model, X, y, sample_weight=weights)
            except TypeError as error:  # `make_scorer` hides its function's signature.
                if "sample_weight" not in str(error):
                    raise
            self._unweighted.add(name)
            message = f"The scoring {scorer} does not support sample_weight, so it goes without."
            warnings.warn(message, stacklevel=2)
        return scorer(model, X, y)

    def _score(self, name: str, model: Any, rows: Rows) -> Any:
        try:
            score = self.rate(model, rows.X, rows.y, rows.weights, name)
        except Exception as error:
            if self.error_score == "raise":
                raise
            cause = f"{type(error).__name__}: {error}"
            if cause not in self._failures:
                self._failures.add(cause)
                warnings.warn(
                    f"Scoring failed, and gives {self.error_score}. {cause}", stacklevel=2
                )
            return self.error_score
        if isinstance(score, dict):
            return {key: _as_number(value) for key, value in score.items()}
        return _as_number(score)

    def of_model(self, rows: Rows, model: Any, chosen: Array) -> Any:
        """Score a model on some rows. A scorer that fails gives `error_score`."""
        taken = rows.take(chosen)
        return self._joined({name: self._score(name, model, taken) for name in self._scorers})


# Scoring a model by the answers that it would give under some costs.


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


# Scorers by name, for labels that are text, and the baseline that gives a score its meaning.


COST = "neg_mean_cost"
PERCENTAGES = "accuracy|^(f1|precision|recall|jaccard)"
OF_ONE_CLASS = ("f1", "precision", "recall", "jaccard", "average_precision")
POSITIVE_LABELS = ("1", "+1", "1.0", "true", "yes")


class Metric(NamedTuple):
    """A scorer, and how to speak of it."""

    name: str
    scorer: Any
    """As the `scoring` of a search."""
    words: str

    @classmethod
    def named(cls, name: str, y: Array) -> "Metric":
        """Find a scorer. One that rates a single class takes 1, true or yes, or else the rarer."""
        if name not in OF_ONE_CLASS:
            return cls(name, name, name.replace("_accuracy", " accuracy"))
        classes, sizes = np.unique(y, return_counts=True)
        if len(classes) > 2:
            instead = "f1" if name == "average_precision" else name
            raise ValueError(f"--scoring {name} is for two classes. Try {instead}_macro.")
        known = [label for label in classes if str(label).lower() in POSITIVE_LABELS]
        positive = known[0] if known else classes[sizes.argmin()]
        response = (
            ("decision_function", "predict_proba") if name == "average_precision" else "predict"
        )
        function = getattr(metrics, f"{name}_score")
        scorer = metrics.make_scorer(function, response_method=response, pos_label=positive)
        return cls(name, scorer, f"{name} of {str(positive)!r}")

    @classmethod
    def of_costs(cls, costs: dict[str, float]) -> "Metric":
        """Give the mean cost of a row. It is negated, since scores rise as models get better."""
        return cls(COST, CostScorer(costs), "mean cost")

    def under(self, costs: dict[str, float]) -> "Metric":
        """Give the same score of the answers that some costs lead to."""
        return self._replace(scorer=CostScorer(costs, self.scorer))

    @property
    def is_share(self) -> bool:
        """Tell whether the score lies between 0 and 1."""
        return bool(re.search(f"{PERCENTAGES}|^(roc_auc|average_precision)", self.name))

    @property
    def constant_answer(self) -> str:
        """Say what the baseline is."""
        if self.name == COST:
            return "the best constant answer"
        return "always answering the commonest class"

    @property
    def needs_probabilities(self) -> bool:
        """Tell whether the scorer reads `predict_proba`."""
        return needs_probabilities(self.scorer)

    def rate(self, model: Any, X: Any, y: Array, weights: Array | None) -> float:
        """Score a model on some rows."""
        with warnings.catch_warnings(action="ignore"):  # of classes that the rows lack
            return float(Scoring(model, self.scorer, "raise").rate(model, X, y, weights))

    def takes_weights(self) -> bool:
        """Tell whether the rows' weights count in the score."""
        function = getattr(metrics, self.name, None)  # Only those of clusterings take none.
        return function is None or "sample_weight" in inspect.signature(function).parameters

    def baseline(self, y: Array, weights: Array | None, train: Array, test: Array) -> float:
        """Score always answering the training rows' commonest class."""
        own, held_out = (None if weights is None else weights[rows] for rows in (train, test))
        commonest = DummyClassifier().fit(train[:, None], y[train], own)
        return self.rate(commonest, test[:, None], y[test], held_out)

    def show(self, score: float) -> str:
        """Write a score: as a percentage, if it is a share."""
        if re.search(PERCENTAGES, self.name):
            return f"{score:.2%}"
        return f"{abs(score) if self.name == COST else score:.4f}"

    def show_interval(self, interval: tuple[float, float]) -> str:
        """Write a 95% interval."""
        if not np.isfinite(interval).all():
            return "too few rows for an interval"
        ends = (min(0, interval[1]), interval[0]) if self.name == COST else interval
        return f"95% interval {self.show(ends[0])} to {self.show(ends[1])}"
