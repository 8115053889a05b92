"""Checking parameters, rows, labels and weights before they reach code that checks nothing.

scikit-learn's `validate_data` checks rows, except for a small array of finite floats: there it
would take longer than the fit or the prediction itself.
"""

import copy
import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from types import UnionType
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.validation import validate_data

from duelsvm.core.arrays import Array, Matrix, count_rows
from duelsvm.core.kernels.functions import KERNELS, PRECOMPUTED
from duelsvm.core.sparse import canonical
from duelsvm.models import LOSSES, MAX_VECTORS
from duelsvm.strategies.row_loop import STRATEGIES
from duelsvm.training.membership import memberships
from duelsvm.training.sample import TREE_METRICS, Sample

CallableKernel: TypeAlias = Callable[[Any, Any], Any]
CV: TypeAlias = int | BaseCrossValidator | Iterable[tuple[ArrayLike, ArrayLike]] | None
PerRow: TypeAlias = ArrayLike | None  # weights or groups, if there are any

QUICK_CHECK_VALUES = 2**19  # up to here, checking an array here beats `validate_data`
MAX_CLASSES = 5000
MAX_LONE_CLASSES = 1000  # when there are fewer than two rows a class
_BOXED = ("boolean", "integer", "floating", "mixed-integer-float")  # as `infer_dtype` names them

# Parameters.


class ParameterError(ValueError, TypeError):
    """A parameter of the wrong type or value. Like scikit-learn's, it is both kinds of error."""


class Rule(NamedTuple):
    """One kind of value that a parameter may have."""

    accepts: Callable[[Any], bool]
    description: str


def _one_of(*options: str) -> Rule:
    listed = ", ".join(map(repr, options))
    description = f"one of {listed}" if len(options) > 1 else listed
    return Rule(lambda value: isinstance(value, str) and value in options, description)


def _number(holds: Callable[[Any], bool], description: str) -> Rule:
    # The built-in types come first, because asking an abstract class is slow.
    return Rule(lambda value: isinstance(value, (float, int, Real)) and holds(value), description)


def _integer(holds: Callable[[Any], bool], description: str) -> Rule:
    return Rule(lambda value: isinstance(value, (int, Integral)) and holds(value), description)


def _instance(kind: type | UnionType, description: str) -> Rule:
    return Rule(lambda value: isinstance(value, kind), description)


def _list(description: str) -> Rule:
    return Rule(lambda it: isinstance(it, Iterable) and not isinstance(it, str), description)


NONE = _instance(type(None), "None")
BOOLEAN = _instance(bool | np.bool_, "True or False")
POSITIVE = _number(lambda x: x > 0, "a number above 0")
FINITE_POSITIVE = _number(lambda x: 0 < x < math.inf, "a number above 0")
KERNEL_OF_FEATURES = _one_of(*(name for name in KERNELS if name != PRECOMPUTED.name))
POSITIVE_PAIR = Rule(
    lambda value: np.shape(value) == (2,) and all(map(POSITIVE.accepts, value)),
    "a pair of such numbers",
)

RULES: dict[str, list[Rule]] = {
    "C": [POSITIVE, _one_of("svmlight")],
    "loss": [_one_of(*LOSSES)],
    "n_vectors": [
        _integer(lambda x: 1 <= x <= MAX_VECTORS, f"a whole number from 1 to {MAX_VECTORS:,}")
    ],
    "C_band": [POSITIVE, POSITIVE_PAIR, NONE],
    "epsilon": [_number(lambda x: 0 <= x < 1, "a number from 0 up to, but not including, 1")],
    "plane_distance": [_one_of("functional", "geometric")],
    "kernel": [_one_of(*KERNELS), Rule(callable, "a callable")],
    "degree": [_integer(lambda x: 0 <= x < 2**31, "a whole number from 0")],
    "gamma": [_number(lambda x: 0 <= x < math.inf, "a number from 0"), _one_of("scale", "auto")],
    "coef0": [_number(math.isfinite, "a finite number")],
    "shrinking": [BOOLEAN],
    "probability": [BOOLEAN, _one_of("deprecated")],
    "tol": [FINITE_POSITIVE],
    "cache_size": [POSITIVE, NONE],
    "class_weight": [_instance(dict, "a dict"), _one_of("balanced"), NONE],
    "verbose": [BOOLEAN, _integer(lambda x: x >= 0, "a whole number")],
    "max_iter": [_integer(lambda x: x >= -1, "a whole number from 0, or -1")],
    "decision_function_shape": [_one_of("ovr", "ovo")],
    "break_ties": [BOOLEAN],
    "random_state": [
        _integer(lambda x: 0 <= x < 2**32, "a seed"),
        _instance(np.random.RandomState, "a RandomState"),
        NONE,
    ],
    "strategy": [_one_of(*STRATEGIES)],
    "pair_error": [_one_of("cv", "support", "margin")],
    "cv": [
        _integer(lambda x: x >= 2, "a number of folds from 2"),
        Rule(lambda value: hasattr(value, "get_n_splits"), "a splitter"),
        _list("a list of splits"),
        NONE,
    ],
    "vcf_threshold": [_number(lambda x: 0 <= x <= 100, "a percentage from 0 to 100")],
    "class_order": [_list("a list of the classes"), NONE],
    "tree_metric": [_one_of(*TREE_METRICS)],
    "membership": [_one_of("density"), NONE],
    "membership_radius": [_number(lambda x: 0 < x < math.inf, "a distance above 0"), NONE],
    "n_jobs": [_integer(lambda x: x != 0, "a whole number other than 0"), NONE],
    "max_time": [_number(lambda x: x >= 0, "a number of seconds"), NONE],
    "warm_start": [BOOLEAN],
    "reject_rate": [_number(lambda x: 0 <= x < 1, "a share from 0 up to, but not including, 1")],
    "unknown_label": [_instance(str, "a text"), _number(math.isfinite, "a number"), NONE],
    "cell_size": [_integer(lambda x: x >= 2, "a number of rows from 2")],
}


def check_parameters(owner: str, values: Mapping[str, object], **own_rules: list[Rule]) -> None:
    """Raise an error that names the first bad parameter, and says what it may be.

    `own_rules` take the place of those in `RULES`. A name that has no rules is passed over.
    """
    for name, value in values.items():
        rules = own_rules.get(name) or RULES.get(name)
        if not rules:
            continue
        for rule in rules:
            if rule.accepts(value):
                break
        else:
            allowed = ", or ".join(rule.description for rule in rules)
            raise ParameterError(
                f"The {name!r} parameter of {owner} must be {allowed}. Got {value!r} instead."
            )


def asks_for_probabilities(probability: bool | str) -> bool:
    """Read the parameter, whose default in scikit-learn 1.9 is the word "deprecated"."""
    return probability != "deprecated" and bool(probability)


# Labels, weights and groups.


def plain_labels(y: ArrayLike | None) -> Array:
    """Give labels of shape (n_rows,). Nullable or boxed numbers and truths become NumPy's own."""
    if y is None:
        raise ValueError("A classifier requires y to be passed, but the target y is None.")
    if hasattr(y, "to_numpy"):  # scikit-learn would turn the nullable types into floats.
        is_nullable = pd.api.types.is_extension_array_dtype(getattr(y, "dtype", None))
        y = np.asarray(y, object if is_nullable else None)
    column: Array = y if isinstance(y, np.ndarray) and y.ndim == 1 else column_or_1d(y, warn=True)
    if column.dtype == object and pd.api.types.infer_dtype(column, skipna=False) in _BOXED:
        return np.array(column.tolist())
    return column


def encode_labels(y: ArrayLike | None) -> tuple[Array, Array]:
    """Give the sorted classes, and each row's place among them."""
    column = plain_labels(y)
    if column.dtype == object:
        # Sorting only the distinct labels is many times faster than sorting them all.
        values = column.tolist()
        try:
            distinct = sorted(set(values))
        except TypeError as error:
            raise ValueError(f"y has missing labels, or labels of mixed types: {error}.") from error
        place = {label: number for number, label in enumerate(distinct)}
        classes = np.fromiter(distinct, object, len(distinct))
        labels = np.fromiter(map(place.__getitem__, values), np.int64, len(values))
    else:
        classes = np.unique(column)
        labels = classes.searchsorted(column)

    # Refuse labels that are measurements or identifiers.
    n_rows = len(labels)
    if classes.dtype.kind in "fO":
        numbers = np.array([label for label in classes if isinstance(label, Real)], np.float64)
        if not np.isfinite(numbers).all():
            raise ValueError("Input y contains NaN or infinity.")
        if (numbers % 1).any():
            raise ValueError(
                "Unknown label type: continuous. A classifier needs discrete classes; "
                "is this a regression target?"
            )
    if len(classes) > min(MAX_CLASSES, max(MAX_LONE_CLASSES, n_rows / 2)):
        raise ValueError(
            f"The target has {len(classes):,} classes in {n_rows:,} rows; the limit is "
            f"{MAX_CLASSES:,}, or {MAX_LONE_CLASSES:,} with under two rows a class. "
            "Is it a regression target or an identifier?"
        )
    return classes, labels


def check_weights(sample_weight: PerRow, n_rows: int) -> Array:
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


def check_groups(groups: PerRow, n_rows: int) -> Array | None:
    """Give one group for each row, if there are groups."""
    if groups is None:
        return None
    checked = np.asarray(groups)
    if checked.shape != (n_rows,):
        raise ValueError(f"groups has shape {checked.shape}, but X has {n_rows} rows.")
    is_missing = checked != checked  # NaN or NaT, in an array of any type
    if is_missing.any():
        raise ValueError(f"groups is missing at row {np.argmax(is_missing)}.")
    return checked


# Rows.


def _is_small_and_finite(X: Matrix) -> bool:
    """Tell whether rows are a small array of finite floats, which needs no more checking."""
    is_plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype.char in "fd"
    if not (is_plain and 0 < X.size <= QUICK_CHECK_VALUES):
        return False
    return bool(np.count_nonzero(np.isfinite(X)) == X.size)  # `all` takes a microsecond more.


def _find_text(X: ArrayLike) -> tuple[object, str] | None:
    """Find the first text that is no number. Give its column's name or place, and the text."""
    values = np.asarray(X, object)
    names = getattr(X, "columns", range(values.shape[-1]))
    for name, column in zip(names, values.T, strict=False):
        for text in (value for value in column if isinstance(value, str)):
            try:
                float(text)
            except ValueError:
                return name, str(text)
    return None


def validated(model: BaseEstimator, X: ArrayLike, **options: Any) -> Matrix:
    """Call `validate_data`, and if it trips on text, name the column and the remedy."""
    try:
        return validate_data(model, X, **options)
    except ValueError as error:
        found = _find_text(X) if "string" in str(error) and np.ndim(X) == 2 else None
        if found is None:
            raise
        column, text = found
        raise ValueError(
            f"Column {column!r} holds text, and could not convert string to float: "
            f"{text[:40]!r}. Encode the table first: make_pipeline(TableEncoder(), ...)."
        ) from error


def check_rows(model: BaseEstimator, X: Matrix) -> Matrix:
    """Check rows to predict against the columns that a model was fitted on."""
    has_names = hasattr(model, "feature_names_in_")
    if not has_names and _is_small_and_finite(X) and X.shape[1] == model.n_features_in_:
        return X
    # Other types are converted to float a chunk at a time, not in one copy of all the rows.
    return canonical(validated(model, X, accept_sparse="csr", dtype="numeric", reset=False))


def as_one_row(row: Any) -> Matrix:
    """Make a table of a list, an array or a Series."""
    if np.ndim(row) >= 2:
        return row
    if hasattr(row, "to_frame"):
        return row.to_frame().T
    return row.reshape(1, -1) if hasattr(row, "reshape") else [row]


def kernel_rows(kernel: CallableKernel, training_rows: ArrayLike, rows: ArrayLike) -> Array:
    """Compare rows with all the training rows, as scikit-learn does: a kernel may rely on that."""
    given = kernel(rows, training_rows)
    values: Array = check_array(given.toarray() if sp.issparse(given) else given, dtype=np.float64)
    expected = count_rows(rows), count_rows(training_rows)
    if values.shape != expected:
        raise ValueError(f"The kernel returned shape {values.shape}, not {expected}.")
    return values


def as_sample(
    X: Matrix, y: ArrayLike, sample_weight: PerRow, groups: PerRow = None, **origin: Any
) -> Sample:
    """Join checked rows with their labels, weights and groups. `origin` goes to the `Sample`."""
    classes, labels = encode_labels(y)
    n_rows = X.shape[0]
    if n_rows != len(labels):
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} and {len(labels)}."
        )
    weights = check_weights(sample_weight, n_rows)
    groups = check_groups(groups, n_rows)
    return Sample(canonical(X), labels, classes, weights, groups=groups, **origin)


def read_sample(
    model: BaseEstimator, X: Matrix, y: ArrayLike, sample_weight: PerRow, groups: PerRow = None
) -> Sample:
    """Check an SVM's training data. The model only says what kernel it has, and is not changed."""
    kernel = model.kernel
    if callable(kernel):
        encode_labels(y)  # before the kernel is computed in vain
        return as_sample(kernel_rows(kernel, X, X), y, sample_weight, groups, given_rows=X)
    if kernel == "precomputed" and sp.issparse(X):
        raise TypeError("Sparse precomputed kernels are not supported.")
    names = None
    if _is_small_and_finite(X):
        X = np.ascontiguousarray(X, np.float64)
    else:
        scratch = copy.copy(model)  # `validate_data` writes the columns' names into it.
        X = validated(scratch, X, accept_sparse="csr", dtype=np.float64, order="C")
        names = getattr(scratch, "feature_names_in_", None)
    if kernel == "precomputed" and X.shape[0] != X.shape[1]:
        raise ValueError(f"A precomputed kernel must be a square matrix, not {X.shape}.")
    return as_sample(X, y, sample_weight, groups, feature_names=names)


def density_membership(
    X: ArrayLike, y: ArrayLike, radius: float | None = None, *, sample_weight: PerRow = None
) -> Array:
    """Rate how much each row lies among its own class. The lowest are the likeliest mislabelled.

    With `same` the rows of its class within `radius` of a row, itself included, and `all` those
    of any class, its membership is ``same / (largest same in its class) * same / all``.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows, scaled as they will be for training.
    y : array-like of shape (n_samples,)
        Their labels.
    radius : float, default=None
        A Euclidean distance. By default, the median distance to the 10th nearest other row.
    sample_weight : array-like of shape (n_samples,), default=None
        How many rows each one stands for.

    Returns
    -------
    ndarray of shape (n_samples,)
        Memberships in (0, 1], or 0 for a row of no weight.
    """
    check_parameters("density_membership", {"radius": radius}, radius=RULES["membership_radius"])
    sample = as_sample(check_array(X, accept_sparse="csr", dtype=np.float64), y, sample_weight)
    return memberships(sample.X, sample.labels, sample.weights, radius, n_jobs=-1)
