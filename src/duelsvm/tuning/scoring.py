"""Scoring models as `GridSearchCV` does, with a short cut for the scores that only count labels."""

import inspect
import warnings
from collections.abc import Callable
from functools import partial
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.metrics import check_scoring, get_scorer

from duelsvm.core.arrays import Array
from duelsvm.tuning.matched_scorers import needs_matching, rate_matched
from duelsvm.tuning.rows import Rows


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
