"""What it takes to repeat a comparison, as lines of text."""

import platform
from collections.abc import Mapping
from importlib.metadata import version
from numbers import Integral
from typing import Any

import joblib
import numpy as np

import duelsvm
from duelsvm.evaluation.scorers import Metric
from duelsvm.evaluation.shared_fits import Procedure
from duelsvm.evaluation.split_data import SplitData

LIBRARIES = ("scikit-learn", "numpy", "scipy", "pandas")


def in_full(value: Any) -> str:
    """Write a value on one line, with none of its parts left out."""
    with np.printoptions(threshold=10**6, precision=17):
        is_estimator = hasattr(value, "__sklearn_tags__") and not isinstance(value, type)
        try:
            text = value.__repr__(N_CHAR_MAX=10**6) if is_estimator else repr(value)
        except TypeError:  # It has a `__repr__` of its own.
            text = repr(value)
    return " ".join(text.split())


def _data(data: SplitData) -> str:
    rows = data.rows
    shape = getattr(rows.X, "shape", ())
    facts = [f"{len(rows.labels):,} rows", *(f"{width:,} columns" for width in shape[1:2])]
    facts.append(f"{len(rows.classes):,} classes")
    if rows.groups is not None:
        facts.append(f"{len(set(rows.groups.tolist())):,} {'times' if data.is_timed else 'groups'}")
    if rows.weights is not None:
        facts.append("weighted")
    digest = joblib.hash((rows.X, rows.y, rows.weights, rows.groups))[:12]
    return f"{', '.join(facts)}; digest {digest}"


def _folds(data: SplitData, cv: Any) -> str:
    if not isinstance(cv, Integral):
        how = f"by {in_full(cv)}" if hasattr(cv, "split") else "as given"
    elif data.is_timed:
        how = f"cv={cv}, each validated on later rows"
    else:
        how = f"cv={cv}, shuffled, {'stratified' if data.rows.groups is None else 'by group'}"
    return f"{len(data.splits)} ({how}); digest {joblib.hash(data.splits)[:12]}"


def _grid(tune: Any) -> str:
    if not tune:
        return "not tuned"
    if tune is True or isinstance(tune, set | frozenset):
        names = "C and gamma" if tune is True else " and ".join(sorted(tune))
        return f"{names} of each SVM, found coarse to fine inside each fold"
    return f"{in_full(tune)}, inside each fold"


def versions() -> str:
    """List the versions of the package, of Python and of the main libraries."""
    own = [f"duelsvm {duelsvm.__version__}", f"Python {platform.python_version()}"]
    return ", ".join([*own, *(f"{name} {version(name)}" for name in LIBRARIES)])


def record_of(
    methods: Mapping[str, Any],
    datasets: Mapping[str, SplitData],
    procedure: Procedure,
    cv: Any,
    random_state: Any,
) -> tuple[tuple[str, str], ...]:
    """List the data, methods, metric, folds, seed, grid and versions."""
    metrics = [in_full(procedure.scoring)]
    if isinstance(procedure.scoring, str):
        metrics = [Metric.named(procedure.scoring, data.rows.y).words for data in datasets.values()]
    return (
        *((f"Data: {name}", _data(data)) for name, data in datasets.items()),
        *((f"Folds: {name}", _folds(data, cv)) for name, data in datasets.items()),
        *((f"Method: {name}", in_full(method)) for name, method in methods.items()),
        ("Metric", ", ".join(dict.fromkeys(metrics))),
        ("Seed", "0" if random_state is None else str(random_state)),
        ("Grid", _grid(procedure.tune)),
        ("Scaling", f"{procedure.scale}, for all but pipelines"),
        ("Versions", versions()),
    )
