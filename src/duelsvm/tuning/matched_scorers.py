"""Scorers that read a column for each class, on rows whose labels are not the model's classes.

scikit-learn matches columns to labels by position, so it fails if a class is absent, and is wrong
if another has taken its place. Here a class that the model lacks is given no chance at all.
"""

from collections.abc import Callable
from functools import partial
from itertools import permutations
from typing import Any

import numpy as np
from sklearn import metrics

from duelsvm.core.arrays import Array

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
