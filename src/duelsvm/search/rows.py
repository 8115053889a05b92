"""Labelled rows as the user gave them: an array, a frame, raw texts or anything else.

Everything above the solver passes its data around as `Rows`. The solver's own `Sample` is made
from them by an estimator's `fit`, once the features are numbers.
"""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.utils import check_consistent_length, indexable
from sklearn.utils.validation import has_fit_parameter

from duelsvm.core.arrays import Array
from duelsvm.models.validation import check_groups, check_weights, encode_labels
from duelsvm.table.pipeline import unwrap
from duelsvm.training.splits import Dealing, Seed, Splits, is_one_group, make_splits

Estimator = TypeVar("Estimator", bound=BaseEstimator)


def collected(X: Any) -> Any:
    """Run the query of a Polars `LazyFrame`, whose rows cannot be counted. All else stays."""
    return X.collect() if type(X).__name__ == "LazyFrame" else X


def take_rows(X: Any, rows: Array) -> Any:
    """Select rows by their numbers, in a container of the same kind. None stays None."""
    if X is None:
        return None
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if hasattr(X, "num_rows"):  # an Arrow table
        return X.take(rows)
    if hasattr(X, "shape"):
        return X[rows]
    return [X[row] for row in rows]


@dataclass(frozen=True, eq=False)
class Rows:
    """Features and targets in their own containers, with checked labels, weights and groups."""

    X: Any
    y: Any
    classes: Array  # The sorted classes of the whole data. A part of it keeps them all.
    labels: Array  # each row's place among the classes
    weights: Array | None = None
    groups: Array | None = None
    is_timed: bool = False
    """Whether the groups are times, so that rows are to be validated on later ones."""
    is_by_copies: bool = False
    """Whether the groups are only copies of rows, each of which is of one class."""
    places: Any = None
    """For the rows of a file, an index of where the user will find each: its "line" or "row"."""
    group_names: Array | None = None  # as a file has them, where `groups` has only numbers

    @classmethod
    def checked(
        cls,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        is_timed: bool = False,
    ) -> "Rows":
        """Check all but the features, which only the estimator can judge."""
        if hasattr(X, "__dask_graph__") and hasattr(X, "iloc"):
            raise TypeError("A search cannot split a Dask frame. Tune on a sample, in pandas.")
        X = collected(X)
        classes, labels = encode_labels(y)
        check_consistent_length(X, labels)
        # scikit-learn's splitters and scorers refuse numbers that are boxed, or nullable.
        holds_objects = classes.dtype == object and not all(isinstance(c, str) for c in classes)
        given_type = getattr(y, "dtype", classes.dtype)
        was_unboxed = classes.dtype.kind in "biuf" and given_type != classes.dtype
        if holds_objects or was_unboxed or len(getattr(y, "shape", ())) != 1:
            y = np.array(classes.tolist())[labels]
        weights = None if sample_weight is None else check_weights(sample_weight, len(labels))
        checked_groups = check_groups(groups, len(labels))
        return cls(indexable(X)[0], y, classes, labels, weights, checked_groups, is_timed)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def weights_or_ones(self) -> Array:
        """Each row's weight, which is 1 unless the user gave any."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def mean_weight(self) -> float:
        """The mean of the weights above 0. Weights multiply C, so a search divides C by it."""
        return 1.0 if self.weights is None else float(self.weights[self.weights > 0].mean())

    def with_features(self, X: Any) -> "Rows":
        """Give the same rows with other features, such as their encoded ones."""
        return replace(self, X=X)

    def take(self, rows: Array) -> "Rows":
        """Select some rows, by their numbers."""
        return replace(
            self,
            X=take_rows(self.X, rows),
            y=take_rows(self.y, rows),
            labels=self.labels[rows],
            weights=take_rows(self.weights, rows),
            groups=take_rows(self.groups, rows),
            places=take_rows(self.places, rows),
            group_names=take_rows(self.group_names, rows),
        )

    def take_for_training(self, rows: Array) -> "Rows":
        """Select a split's training rows. If they are all of one group, they go without groups."""
        part = self.take(rows)
        if part.groups is not None and is_one_group(part.groups):
            return replace(part, groups=None, is_timed=False, is_by_copies=False)
        return part

    def split(self, cv: Any, random_state: Seed = None, dealing: Dealing = Dealing.EVEN) -> Splits:
        """Split by a count, a share to hold out, a splitter or a list, as `make_splits` does."""
        if self.is_by_copies and isinstance(cv, float):
            # Hold out that share of each class's originals, and their copies with them.
            assert self.groups is not None
            _, originals, original_of = np.unique(self.groups, True, True)
            ((_, test),) = make_splits(cv, self.labels[originals], random_state=random_state)
            return Splits([(None, np.flatnonzero(np.isin(original_of, test)))], len(self))
        return make_splits(
            cv,
            self.labels,
            self.groups,
            is_timed=self.is_timed,
            random_state=random_state,
            dealing=dealing,
            X=self.X,
            y=self.y,
        )

    def fit(self, estimator: Estimator) -> Estimator:
        """Fit an estimator. Its last step gets the weights, and the groups if it takes any."""
        whole = unwrap(estimator, fitted=False)
        extra = {}
        if self.weights is not None:
            extra[f"{whole.prefix}sample_weight"] = self.weights
        # A step that resamples hands on other rows than those that the groups are of.
        resamples = any(hasattr(step, "fit_resample") for _, step in whole.steps)
        takes_groups = has_fit_parameter(whole.classifier, "groups") and not resamples
        if self.groups is not None and takes_groups:
            extra[f"{whole.prefix}groups"] = self.groups
        with config_context(enable_metadata_routing=False):
            fitted: Estimator = estimator.fit(self.X, self.y, **extra)
        return fitted
