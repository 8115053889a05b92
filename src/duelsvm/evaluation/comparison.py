"""Cross-validating many methods on many data sets, on the same folds."""

import json
import pickle
import time
from collections.abc import Callable, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.model_selection import check_cv
from sklearn.utils import get_tags

from duelsvm.core.arrays import Array, Matrix
from duelsvm.estimators.base import DuelClassifier
from duelsvm.estimators.inputs import count_rows, encode_labels
from duelsvm.estimators.parameters import check_parameters
from duelsvm.estimators.queries import count_duels_played
from duelsvm.evaluation.results import Comparison
from duelsvm.evaluation.shared_fits import fit_all
from duelsvm.io.atomic import PathLike, replacing
from duelsvm.io.data.cells import with_types
from duelsvm.io.encoders import SCALES, SparseEncoder, TableEncoder
from duelsvm.training.data.folds import index_splits
from duelsvm.training.engine.budget import progress_bar

ROWS_FOR_DUEL_COUNTS = 1000


def _measure(model: Any, X: Matrix, y: Array) -> dict[str, float]:
    model.predict(X[:1])  # so that no method is charged for laying its model out
    start = time.perf_counter()
    is_right = model.predict(X) == y
    seconds = time.perf_counter() - start
    duels = np.nan
    if isinstance(model, DuelClassifier):
        some = X[:: max(1, len(y) // ROWS_FOR_DUEL_COUNTS)]
        duels = count_duels_played(model, some).mean()
    return {
        "accuracy": float(is_right.mean()),
        "balanced_accuracy": float(pd.Series(is_right).groupby(y).mean().mean()),
        "predict_time": seconds,
        "duels": float(duels),
        "support_vectors": float(len(model.support_)) if hasattr(model, "support_") else np.nan,
    }


def _cross_validate(
    methods: Mapping[str, Any],
    X: Any,
    y: Array,
    splits: list[Any],
    tune: Any,
    scale: str,
    report: Callable[[int], None],
) -> list[dict[str, Any]]:
    is_sparse = sp.issparse(X)
    X = sp.csr_array(X) if is_sparse else with_types(pd.DataFrame(X).rename(columns=str))
    rows = []
    for fold, (train, test) in enumerate(splits):
        raw_train, raw_test = (X[side] if is_sparse else X.iloc[side] for side in (train, test))
        encoder = (SparseEncoder if is_sparse else TableEncoder)(scale).fit(raw_train)
        X_train, X_test = encoder.transform(raw_train), encoder.transform(raw_test)
        measured = {
            name: {"fit_time": seconds, **_measure(model, X_test, y[test])}
            for name, model, seconds in fit_all(methods, X_train, y[train], tune)
        }
        rows += [{"method": name, "fold": fold, **measured[name]} for name in methods]
        report(1)
    return rows


def _splits(name: str, X: Any, y: Array, cv: Any, random_state: Any) -> list[Any]:
    if count_rows(X) != len(y):
        raise ValueError(f"Data set {name!r} has {count_rows(X)} rows but {len(y)} labels.")
    if isinstance(cv, Integral):
        splits = index_splits(int(cv), random_state, y)
    else:
        splits = list(check_cv(cv, y, classifier=True).split(X, y))
    if len(splits) < 2:
        raise ValueError(f"Data set {name!r} has too few rows or classes for two folds.")
    return splits


def _check_entries(methods: Any, datasets: Any) -> None:
    if not isinstance(methods, Mapping) or not isinstance(datasets, Mapping):
        raise TypeError("compare takes two dicts, as in compare({'svc': SVC()}, {'mine': (X, y)}).")
    if not methods or not datasets:
        raise ValueError("compare needs at least one method and one data set.")
    for name, method in methods.items():
        if hasattr(method, "__sklearn_tags__") and get_tags(method).input_tags.pairwise:
            raise ValueError(f"Method {name!r} needs a precomputed matrix; compare gives features.")


def _checkpoint_file(folder: PathLike, *work: Any) -> Path:
    try:
        key = joblib.hash(work)
    except pickle.PicklingError as error:
        raise TypeError("A checkpoint needs methods that can be pickled: no lambda.") from error
    Path(folder).mkdir(parents=True, exist_ok=True)
    return Path(folder, f"{key}.json")


def compare(
    methods: Mapping[str, Any],
    datasets: Mapping[str, tuple[Any, Any]],
    *,
    cv: Any = 5,
    tune: Any = False,
    random_state: Any = None,
    verbose: int = 0,
    scale: str = "minmax",
    checkpoint: PathLike | None = None,
) -> Comparison:
    """Cross-validate methods on the same folds. Those that share duels train them once.

    Parameters
    ----------
    methods : dict
        Names and classifiers: this package's, or any of scikit-learn's kind.
    datasets : dict
        Names and ``(X, y)`` pairs. A frame may have text columns and empty cells; the methods
        get it encoded, as an array.
    cv : int or splitter, default=5
        A count gives stratified folds, shuffled by `random_state`.
    tune : bool, or a `param_grid`, default=False
        Tune each `SVC` and `NPSVC` with `SVMSearchCV` inside each training fold. Methods that
        share duels take the setting chosen for the first of them.
    random_state : int, default=None
        None is a fixed seed.
    verbose : int, default=0
        Show a progress bar.
    scale : {"minmax", "standard", "none"}, default="minmax"
        Fitted inside each fold.
    checkpoint : path, default=None
        A folder that keeps each finished data set's results. The same call resumes from it.

    Returns
    -------
    Comparison
        Its `folds`, `summary` and `scores` are DataFrames.
    """
    check_parameters("compare", {"cv": cv, "random_state": random_state})
    _check_entries(methods, datasets)
    if scale not in SCALES:
        raise ValueError(f"scale must be one of {SCALES}, not {scale!r}.")
    prepared = {}
    for name, (X, y) in datasets.items():
        classes, labels = encode_labels(y)
        y = np.array(classes.tolist())[labels]  # of a fixed type, which sorts faster than objects
        prepared[name] = X, y, _splits(name, X, y, cv, random_state)

    frames = []
    total = sum(len(splits) for *_, splits in prepared.values())
    with progress_bar(bool(verbose), total, "Comparing", "fold") as bar:
        for name, (X, y, splits) in prepared.items():
            saved = None
            if checkpoint is not None:
                saved = _checkpoint_file(checkpoint, [*methods.items()], X, y, splits, tune, scale)
            if saved and saved.exists():
                rows = json.loads(saved.read_text("utf-8"))
                bar.update(len(splits))
            else:
                rows = _cross_validate(methods, X, y, splits, tune, scale, bar.update)
                if saved:
                    with replacing(saved, text=True) as file:
                        json.dump(rows, file)
            frames.append(pd.DataFrame(rows).assign(dataset=name))
    return Comparison(pd.concat(frames, ignore_index=True)[Comparison.COLUMNS])
