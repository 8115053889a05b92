"""Checking rows, labels and weights before they reach code that has no bounds checks."""

from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array, column_or_1d

from duelsvm.core.arrays import Array, Matrix
from duelsvm.training.data.sample import Sample

MAX_CLASSES = 5000
MAX_LONE_CLASSES = 1000  # when there are fewer than two rows a class


def count_rows(X: Any) -> int:
    """Count the rows of an array, a frame or a list."""
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def canonical(X: Matrix) -> Matrix:
    """Give CSR input sorted, distinct and possible indices, without changing the caller's."""
    if not sp.issparse(X):
        return X
    indices, starts = X.indices[: X.indptr[-1]], X.indptr
    if (np.diff(starts) < 0).any() or (indices < 0).any() or (indices >= X.shape[1]).any():
        raise ValueError("The sparse matrix is corrupt: its indices lie outside its shape.")
    X = sp.csr_array(X)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def encode_labels(y: Any) -> tuple[Array, Array]:
    """Give the sorted classes, and each row's place among them."""
    if y is None:
        raise ValueError("A classifier requires y to be passed, but the target y is None.")
    y = y if isinstance(y, np.ndarray) and y.ndim == 1 else column_or_1d(y, warn=True)
    if y.dtype == object:
        # Sorting only the distinct labels is many times faster than sorting them all.
        values = y.tolist()
        try:
            distinct = sorted(set(values))
        except TypeError as error:
            raise ValueError(f"y has missing labels, or labels of mixed types: {error}.") from error
        place = {label: number for number, label in enumerate(distinct)}
        classes = np.fromiter(distinct, object, len(distinct))
        labels = np.fromiter(map(place.__getitem__, values), np.int64, len(values))
    else:
        classes = np.unique(y)
        labels = classes.searchsorted(y)
    if y.dtype.kind in "fO":
        numbers = np.array([label for label in classes if isinstance(label, Real)], np.float64)
        if not np.isfinite(numbers).all():
            raise ValueError("Input y contains NaN or infinity.")
        if (numbers % 1).any():
            raise ValueError(
                "Unknown label type: continuous. A classifier needs discrete classes; "
                "is this a regression target?"
            )
    n_classes = len(classes)
    if n_classes > MAX_CLASSES or n_classes > max(MAX_LONE_CLASSES, len(y) / 2):
        raise ValueError(
            f"The target has {n_classes:,} classes in {len(y):,} rows; the limit is "
            f"{MAX_CLASSES:,}, or {MAX_LONE_CLASSES:,} with under two rows a class. "
            "Is it a regression target or an identifier?"
        )
    return classes, labels


def check_weights(sample_weight: Any, n_rows: int) -> Array:
    """Give one finite, non-negative weight for each row."""
    if sample_weight is None:
        return np.ones(n_rows)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights: Array = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    if (weights < 0).any():
        raise ValueError(f"sample_weight is negative at row {np.argmax(weights < 0)}.")
    if not weights.any():
        raise ValueError("sample_weight is zero for every row; some weight must be above zero.")
    return weights


def check_groups(groups: Any, n_rows: int) -> Array | None:
    """Give one group for each row, if there are groups."""
    if groups is None:
        return None
    checked = np.asarray(groups)
    if checked.shape != (n_rows,):
        raise ValueError(f"groups has shape {checked.shape}, but X has {n_rows} rows.")
    if (checked != checked).any():
        raise ValueError(f"groups is missing at row {np.argmax(checked != checked)}.")
    return checked


def as_sample(X: Matrix, y: Any, sample_weight: Any, groups: Any = None) -> Sample:
    """Join checked rows with their labels, weights and groups."""
    classes, labels = encode_labels(y)
    if X.shape[0] != len(labels):
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {X.shape[0]} and {len(labels)}."
        )
    weights, groups = check_weights(sample_weight, len(labels)), check_groups(groups, len(labels))
    return Sample(canonical(X), labels, classes, weights, groups=groups)


def class_weights(class_weight: Any, sample: Sample) -> Array:
    """Give each class's factor on C. As in scikit-learn's SVC, "balanced" counts rows."""
    if class_weight is None:
        return np.ones(sample.n_classes)
    return weigh_classes(class_weight, sample.classes, sample.by_class(sample.weights > 0))


def weigh_classes(class_weight: Any, classes: Array, sizes: Array) -> Array:
    """Do as `class_weights` does, from the classes' counts of rows."""
    if class_weight == "balanced":
        share = sizes.sum() / np.count_nonzero(sizes)
        return np.asarray(share / np.where(sizes > 0, sizes, share))
    # Not scikit-learn's function, which cannot find the class "0" under the key "0".
    given, labels = class_weight or {}, classes.tolist()
    by_label = {str(key): weight for key, weight in given.items()} | given
    unweighted = [label for label in labels if label not in by_label]
    if unweighted and len(labels) - len(unweighted) < len(given):
        raise ValueError(f"The classes, {unweighted}, are not in class_weight")
    weights = np.array([by_label.get(label, 1) for label in labels], np.float64)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"class_weight must be finite and not negative; got {class_weight}.")
    return weights


def resized(X: Matrix, width: int) -> Matrix:
    """Cut or pad a CSR matrix to a width."""
    if X.shape[1] > width:
        return X[:, :width]
    return sp.csr_array((X.data, X.indices, X.indptr), (X.shape[0], width))
