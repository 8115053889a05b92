"""Labelled rows as the user gave them: an array, a frame, raw texts or anything else."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.utils import check_consistent_length, indexable
from sklearn.utils.validation import has_fit_parameter

from duelsvm.core.arrays import Array
from duelsvm.models.validation import check_groups, check_weights, encode_labels
from duelsvm.table.pipeline import unwrap


def take_rows(X: Any, rows: Array) -> Any:
    """Select rows, in a container of the same kind."""
    if X is None:
        return None
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if hasattr(X, "num_rows"):  # an Arrow table
        return X.take(rows)
    return X[rows] if hasattr(X, "shape") else [X[row] for row in rows]


@dataclass(frozen=True, eq=False)
class Rows:
    """Features and targets in their own containers, with checked labels, weights and groups."""

    X: Any
    y: Any
    classes: Array
    labels: Array
    weights: Array | None = None
    groups: Array | None = None

    @classmethod
    def checked(cls, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> "Rows":
        """Check all but the features, which only the estimator can judge."""
        if hasattr(X, "__dask_graph__") and hasattr(X, "iloc"):
            raise TypeError("A search cannot split a Dask frame. Tune on a sample, in pandas.")
        classes, labels = encode_labels(y)
        check_consistent_length(X, labels)
        # scikit-learn's splitters and scorers refuse numbers that are held as objects.
        holds_objects = classes.dtype == object and not all(isinstance(c, str) for c in classes)
        if holds_objects or len(getattr(y, "shape", ())) != 1:
            y = np.array(classes.tolist())[labels]
        weights = None if sample_weight is None else check_weights(sample_weight, len(labels))
        return cls(indexable(X)[0], y, classes, labels, weights, check_groups(groups, len(labels)))

    def take(self, rows: Array, X: Any = None) -> "Rows":
        """Select some rows, with their own features or with `X` in their place."""
        X = take_rows(self.X, rows) if X is None else X
        y, weights, groups = (take_rows(it, rows) for it in (self.y, self.weights, self.groups))
        return Rows(X, y, self.classes, self.labels[rows], weights, groups)

    def fit(self, estimator: Any) -> Any:
        """Fit an estimator. Its last step gets the weights, and the groups if it takes any."""
        whole = unwrap(estimator, fitted=False)
        prefix, classifier = whole.prefix, whole.classifier
        resamples = any(hasattr(step, "fit_resample") for _, step in whole.steps)  # into other rows
        extra = {} if self.weights is None else {f"{prefix}sample_weight": self.weights}
        if self.groups is not None and has_fit_parameter(classifier, "groups") and not resamples:
            extra[f"{prefix}groups"] = self.groups
        with config_context(enable_metadata_routing=False):
            return estimator.fit(self.X, self.y, **extra)
