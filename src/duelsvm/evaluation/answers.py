"""What models said of rows that they had not seen, from which any score can be worked out."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from difflib import get_close_matches
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if

from duelsvm.core.arrays import Array
from duelsvm.lazy import computed_once
from duelsvm.models.classifier import Classifier
from duelsvm.models.prediction import class_scores_of
from duelsvm.search.metrics import BY_SCORES, COUNTED, RATERS, Metric, count_labels
from duelsvm.table.values import listed, name_key, reading_order

# How far a held-out score may lie from the truth.


Interval = tuple[float, float]
LEVEL = 0.95
N_BLOCKS = 20  # of rows or groups, each of which is left out once


def wilson(
    share: float, n_rows: float, critical: float = float(ndtri((1 + LEVEL) / 2))
) -> Interval:
    """Give the interval of a share of independent rows. It is sound near 0 and 1 too."""
    pull = critical**2 / n_rows
    reach = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = np.clip((share + pull / 2 + np.array([-reach, reach])) / (1 + pull), 0, 1)
    return min(float(low), share), max(float(high), share)


def jackknife(
    value: float, rate: Callable[[Array], float], units: Array, is_share: bool, sampled: float = 1
) -> Interval:
    """Give a score's interval, from how it moves as whole units of rows are left out.

    `units` numbers each row's group from 0. The rows are a share `sampled` of those behind `value`.
    """
    if (n_units := int(units.max()) + 1) < 2:
        return (0.0, 1.0) if is_share else (np.nan, np.nan)
    blocks = np.random.default_rng(0).permutation(n_units)[units] % N_BLOCKS
    scores = np.array([rate(np.flatnonzero(blocks != it)) for it in np.unique(blocks)])
    if len(scores := scores[np.isfinite(scores)]) < 2:
        return np.nan, np.nan
    variance = (len(scores) - 1) * scores.var() * sampled
    critical = float(stdtrit(len(scores) - 1, (1 + LEVEL) / 2))
    if not is_share:
        return value - critical * np.sqrt(variance), value + critical * np.sqrt(variance)
    # As many independent rows would be as uncertain.
    n_like = value * (1 - value) / variance if variance > 1e-24 else 0
    return wilson(value, n_like or n_units, critical)


def lead_of_chance(error: float, n_settings: int) -> float:
    """Give the lead that the best of some settings may have by chance. They are much alike."""
    return float(ndtri(1 - (1 - LEVEL) / np.sqrt(n_settings)) * error)


def scores_by_class(model: Any, X: Any) -> Array:
    """Give any classifier's `decision_function` a column for each class."""
    if isinstance(model, Classifier):
        return class_scores_of(model._predictor, len(model.classes_), model._check_rows(X))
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


# Scores from the counts of true and predicted labels, which a stream of any length can give.


Pairs = Counter[tuple[str, str]]
"""How many rows have each true and predicted label."""


def near_match(unknown: list[str], classes: list[str]) -> str:
    """Point out, in a sentence, a label that is nearly a class; or say nothing."""
    bare = {name_key(label).strip(".'\""): label for label in classes}
    for label in unknown[:20]:
        if near := get_close_matches(name_key(label).strip(".'\""), bare, 1, 0.8):
            return f" Is {label!r} meant to be {bare[near[0]]!r}? Then spell them alike."
    return ""


def confusion(pairs: Pairs, classes: list[str]) -> pd.DataFrame:
    """Give the counts as a square frame, whose rows are the true classes."""
    names = list(dict.fromkeys([*classes, *(label for pair in sorted(pairs) for label in pair)]))
    place = {label: number for number, label in enumerate(names)}
    counts = np.zeros((len(names), len(names)), np.result_type(0, *set(map(type, pairs.values()))))
    for (true, predicted), count in pairs.items():
        counts[place[true], place[predicted]] += count
    order = reading_order(place)
    return pd.DataFrame(counts, names, names).iloc[order, order]


def by_class(counts: pd.DataFrame) -> pd.DataFrame:
    """Give the rows, recall, precision and F1 of each class that occurs or is predicted."""
    right, n_true, n_predicted = np.diag(counts), counts.sum(axis=1), counts.sum(axis=0)
    scores = {
        "rows": n_true,
        "recall": right / n_true,
        "precision": right / n_predicted,
        "f1": 2 * right / (n_true + n_predicted),
    }
    return pd.DataFrame(scores)[n_true + n_predicted > 0].rename_axis("class")


def overall(counts: pd.DataFrame) -> dict[str, float]:
    """Give the scores of all the rows, and the accuracy of always answering their commonest."""
    classes = by_class(counts)
    return {
        "accuracy": float(np.trace(counts) / classes["rows"].sum()),
        "balanced_accuracy": float(classes["recall"].mean()),
        "f1_macro": float(classes["f1"].mean()),
        "baseline": float(classes["rows"].max() / classes["rows"].sum()),
    }


def refusals(pairs: Pairs, unknown: str) -> dict[str, float]:
    """Give the shares of each kind of mistake, for a model that answers `unknown` to strangers."""
    counts: Counter[str] = Counter()
    for (true, predicted), count in pairs.items():
        if true == unknown:
            counts.update(strangers=count, accepted=count * (predicted != unknown))
        else:
            counts.update(known=count, refused=count * (predicted == unknown))
            counts.update(mistaken=count * (predicted not in (true, unknown)))
    return {
        "strangers": counts["strangers"],
        "strangers_accepted": counts["accepted"] / (counts["strangers"] or np.nan),
        "known_refused": counts["refused"] / (counts["known"] or np.nan),
        "known_mistaken": counts["mistaken"] / (counts["known"] or np.nan),
    }


def mean_costs(counts: pd.DataFrame, costs: dict[str, float]) -> dict[str, Any]:
    """Give a row's mean cost, beside that of the best constant answer, and that answer."""
    prices, sizes = pd.Series(costs).reindex(counts.index, fill_value=1), counts.sum(axis=1)
    at_stake = prices * sizes
    return {
        "cost": float((at_stake - prices * np.diag(counts)).sum() / sizes.sum()),
        "cost_baseline": float((at_stake.sum() - at_stake.max()) / sizes.sum()),
        "cost_baseline_answer": at_stake.idxmax(),
    }


# One line on what to do about a poor model.


def advise(beats_baseline: bool, never_predicted: Sequence[str], is_balanced: bool) -> str | None:
    """Give advice if the model learned nothing, or gave up on a class."""
    remedy = "gather more rows" if is_balanced else "try --class-weight balanced"
    if not beats_baseline:
        return (
            "The model is no better than always answering the commonest class, as far as these "
            "rows can show. Check that the columns can tell the labels apart; if some classes "
            f"are rare, {remedy}."
        )
    if len(never_predicted):
        return f"The model never predicts {listed(never_predicted)}; if that matters, {remedy}."
    return None
