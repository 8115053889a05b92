"""Checking parameters, rows, labels and weights before they reach code that checks nothing."""

import copy
import math
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.validation import validate_data

from duelsvm.core.arrays import Array, Matrix, count_rows
from duelsvm.core.kernels.functions import KERNELS
from duelsvm.core.sparse import canonical
from duelsvm.strategies.row_loop import STRATEGIES
from duelsvm.training.membership import memberships
from duelsvm.training.sample import TREE_METRICS, Sample

# What each parameter may be.


Rule = tuple[Callable[[Any], bool], str]


class ParameterError(ValueError, TypeError):
    """A parameter of the wrong type or value. Like scikit-learn's, it is both kinds of error."""


def _one_of(*options: str) -> Rule:
    return (lambda value: isinstance(value, str) and value in options), (
        f"one of {', '.join(map(repr, options))}" if len(options) > 1 else repr(options[0])
    )


def _number(holds: Callable[[Any], bool], description: str, kind: Any = Real) -> Rule:
    return (lambda value: isinstance(value, kind) and bool(holds(value))), description


def _instance(kinds: Any, description: str) -> Rule:
    return (lambda value: isinstance(value, kinds)), description


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


NONE = _instance(type(None), "None")
BOOLEAN = _instance((bool, np.bool_), "True or False")
POSITIVE = _number(lambda x: x > 0, "a number above 0")
POSITIVE_PAIR: Rule = (
    lambda value: np.shape(value) == (2,) and all(map(POSITIVE[0], value)),
    "a pair of such numbers",
)

RULES: dict[str, list[Rule]] = {
    "C": [POSITIVE, _one_of("svmlight")],
    "C_band": [POSITIVE, POSITIVE_PAIR, NONE],
    "epsilon": [_number(lambda x: 0 <= x < 1, "a number from 0 up to, but not including, 1")],
    "plane_distance": [_one_of("functional", "geometric")],
    "kernel": [_one_of(*KERNELS), (callable, "a callable")],
    "degree": [_number(lambda x: 0 <= x < 2**31, "a whole number from 0", Integral)],
    "gamma": [_number(lambda x: 0 <= x < math.inf, "a number from 0"), _one_of("scale", "auto")],
    "coef0": [_number(math.isfinite, "a finite number")],
    "shrinking": [BOOLEAN],
    "probability": [BOOLEAN, _one_of("deprecated")],
    "tol": [_number(lambda x: 0 < x < math.inf, "a number above 0")],
    "cache_size": [POSITIVE],
    "class_weight": [_instance(dict, "a dict"), _one_of("balanced"), NONE],
    "verbose": [BOOLEAN, _number(lambda x: x >= 0, "a whole number", Integral)],
    "max_iter": [_number(lambda x: x >= -1, "a whole number from 0, or -1", Integral)],
    "decision_function_shape": [_one_of("ovr", "ovo")],
    "break_ties": [BOOLEAN],
    "random_state": [
        _number(lambda x: 0 <= x < 2**32, "a seed", Integral),
        _instance(np.random.RandomState, "a RandomState"),
        NONE,
    ],
    "strategy": [_one_of(*STRATEGIES)],
    "pair_error": [_one_of("cv", "support", "margin")],
    "cv": [
        _number(lambda x: x >= 2, "a number of folds from 2", Integral),
        (lambda value: hasattr(value, "get_n_splits"), "a splitter"),
        (_is_list, "a list of splits"),
        NONE,
    ],
    "vcf_threshold": [_number(lambda x: 0 <= x <= 100, "a percentage from 0 to 100")],
    "class_order": [(_is_list, "a list of the classes"), NONE],
    "tree_metric": [_one_of(*TREE_METRICS)],
    "membership": [_one_of("density"), NONE],
    "membership_radius": [_number(lambda x: 0 < x < math.inf, "a distance above 0"), NONE],
    "n_jobs": [_number(lambda x: x != 0, "a whole number other than 0", Integral), NONE],
    "max_time": [_number(lambda x: x >= 0, "a number of seconds"), NONE],
    "warm_start": [BOOLEAN],
    "reject_rate": [_number(lambda x: 0 <= x < 1, "a share from 0 up to, but not including, 1")],
    "unknown_label": [_instance(str, "a text"), _number(math.isfinite, "a number"), NONE],
    "cell_size": [_number(lambda x: x >= 2, "a number of rows from 2", Integral)],
}


# Checking takes a tenth of a small fit, and most values are the very ones checked last time.
_LAST_SOUND: dict[str, Any] = {}
_IMMUTABLE = (bool, int, float, str, type(None))


def check_parameters(owner: str, values: dict[str, Any], **own_rules: list[Rule]) -> None:
    """Raise an error that names the first bad parameter and says what it may be."""
    for name, value in values.items():
        rules = own_rules.get(name) or RULES.get(name)
        if not rules or (name not in own_rules and _LAST_SOUND.get(name, rules) is value):
            continue
        if any(holds(value) for holds, _ in rules):
            if name not in own_rules and type(value) in _IMMUTABLE:
                _LAST_SOUND[name] = value
        else:
            allowed = ", or ".join(description for _, description in rules)
            raise ParameterError(
                f"The {name!r} parameter of {owner} must be {allowed}. Got {value!r} instead."
            )


def asks_for_probabilities(probability: Any) -> bool:
    """Read the parameter, whose default in scikit-learn 1.9 is the word "deprecated"."""
    return probability != "deprecated" and bool(probability)


# A kernel that the user computes.


CallableKernel = Callable[[Any, Any], Any]


def kernel_rows(kernel: CallableKernel, training_rows: Any, rows: Any) -> Array:
    """Compare rows with all the training rows, as scikit-learn does: a kernel may rely on that."""
    given = kernel(rows, training_rows)
    values: Array = check_array(given.toarray() if sp.issparse(given) else given, dtype=np.float64)
    if values.shape != (expected := (count_rows(rows), count_rows(training_rows))):
        raise ValueError(f"The kernel returned shape {values.shape}, not {expected}.")
    return values


# Checking rows, labels and weights before they reach code that has no bounds checks.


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


# Density memberships as a function of their own.


def density_membership(
    X: Any, y: Any, radius: float | None = None, *, sample_weight: Any = None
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
