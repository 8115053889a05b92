"""Checking rows, labels and weights before they reach code that has no bounds checks."""

import copy
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.validation import validate_data

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.sparse import canonical
from duelsvm.estimators.callable_kernel import kernel_rows
from duelsvm.training.data.sample import Sample

QUICK_CHECK_VALUES = 2**19  # up to here, checking an array here beats `validate_data`
MAX_CLASSES = 5000
MAX_LONE_CLASSES = 1000  # when there are fewer than two rows a class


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


def as_sample(X: Matrix, y: Any, sample_weight: Any, groups: Any = None, **origin: Any) -> Sample:
    """Join checked rows with their labels, weights and groups."""
    classes, labels = encode_labels(y)
    if X.shape[0] != len(labels):
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {X.shape[0]} and {len(labels)}."
        )
    weights, groups = check_weights(sample_weight, len(labels)), check_groups(groups, len(labels))
    return Sample(canonical(X), labels, classes, weights, groups=groups, **origin)


def is_small_and_sound(X: Any) -> bool:
    """Tell whether rows are a finite float array, which needs no more checking."""
    is_plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype.char in "fd"
    if not (is_plain and 0 < X.size <= QUICK_CHECK_VALUES):
        return False
    return bool(np.count_nonzero(np.isfinite(X)) == X.size)  # `all` takes a microsecond more.


def _first_word(X: Any) -> tuple[Any, str] | None:
    """Find a column with text that is no number, and that text."""
    values = np.asarray(X, object)
    names = list(getattr(X, "columns", range(values.shape[-1])))
    for name, column in zip(names, values.T, strict=False):
        for text in (value for value in column if isinstance(value, str)):
            try:
                float(text)
            except ValueError:
                return name, text
    return None


def validated(model: Any, X: Any, **options: Any) -> Any:
    """Call `validate_data`, and if it trips on text, name the column and the remedy."""
    try:
        return validate_data(model, X, **options)
    except ValueError as error:
        if "string" not in str(error) or np.ndim(X) != 2 or not (found := _first_word(X)):
            raise
        raise ValueError(
            f"Column {found[0]!r} holds text, and could not convert string to float: "
            f"{str(found[1])[:40]!r}. Encode the table first: make_pipeline(TableEncoder(), ...)."
        ) from error


def read_sample(model: Any, X: Any, y: Any, sample_weight: Any, groups: Any = None) -> Sample:
    """Check an SVM's training data. The model only says what kernel it has, and is not changed."""
    kernel, origin = model.kernel, {}
    if callable(kernel):
        encode_labels(y)  # before the kernel is computed in vain
        origin, X = {"given_rows": X}, kernel_rows(kernel, X, X)
    elif kernel == "precomputed" and sp.issparse(X):
        raise TypeError("Sparse precomputed kernels are not supported.")
    elif is_small_and_sound(X):
        X = np.ascontiguousarray(X, np.float64)
    else:
        noted = copy.copy(model)
        X = validated(noted, X, accept_sparse="csr", dtype=np.float64, order="C")
        origin = {"feature_names": getattr(noted, "feature_names_in_", None)}
    if kernel == "precomputed" and X.shape[0] != X.shape[1]:
        raise ValueError(f"A precomputed kernel must be a square matrix, not {X.shape}.")
    return as_sample(X, y, sample_weight, groups, **origin)
