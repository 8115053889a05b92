"""Cross-validating many methods on many data sets, on the same folds.

`compare` checks its arguments, and `run_comparison` does the work, for it and for the command.
"""

import json
import pickle
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from duelsvm.core.arrays import count_rows
from duelsvm.evaluation.conclusions import SHARES, Measurements
from duelsvm.evaluation.pages import in_full, versions
from duelsvm.evaluation.shared_fits import WhatToTune, fit_all
from duelsvm.formats.output import PathLike, replacing
from duelsvm.formats.sources import naming
from duelsvm.models.classifier import DuelClassifier
from duelsvm.models.targets import training_labels
from duelsvm.models.validation import CV, check_parameters
from duelsvm.search.auto import AutoClassifier
from duelsvm.search.grouping import KEEP_IT, grouped
from duelsvm.search.metrics import Metric, Scorer, count_labels
from duelsvm.search.rows import Rows, collected, take_rows
from duelsvm.table.encoder import AutoEncoder, TableEncoder, quiet_encoding
from duelsvm.table.pipeline import unwrap
from duelsvm.table.scalers import SCALES
from duelsvm.table.sparse import SparseEncoder
from duelsvm.table.unfamiliar import expecting_unfamiliar_rows
from duelsvm.table.values import as_frame
from duelsvm.training.progress import progress_bar
from duelsvm.training.splits import Seed, Splits

Methods = Mapping[str, BaseEstimator]
Encoder = TableEncoder | SparseEncoder


class Comparison(Measurements):
    """What `compare` measured.

    Attributes
    ----------
    folds : DataFrame
        A row for each data set, method and fold. Times are in seconds, and methods that share
        duels each show the time of the shared fit. `duels` is the mean played for a row.
    metric : str
        The column of `folds` that `scores`, the verdict and the report go by.
    record : tuple of (str, str)
        What it takes to repeat the run: data, methods, metric, folds, seed, grid and versions.
    """

    def report(self, path: PathLike) -> None:
        """Write the verdict, tables and figures as one self-contained HTML file."""
        from duelsvm.evaluation.comparison_report import write_comparison

        write_comparison(self, path)


class Procedure(NamedTuple):
    """How every method is prepared and judged. The fields are those of `compare`."""

    cv: CV
    random_state: Seed
    scoring: str | Scorer
    tune: WhatToTune
    scale: str

    def metric_for(self, rows: Rows) -> Metric:
        """Give the metric for one data set, whose labels decide what a score of one class rates."""
        if isinstance(self.scoring, str):
            return Metric.named(self.scoring, rows.y)
        return Metric.of(self.scoring)


def _prepares_its_own_data(method: BaseEstimator) -> bool:
    """Tell whether a method is automatic or a pipeline, or a search or the like around one."""
    if isinstance(method, Pipeline | AutoClassifier):
        return True
    inner = getattr(method, "estimator", None)
    return inner is not None and _prepares_its_own_data(inner)


def type_columns(encoder: Encoder, rows: Rows, methods: Methods) -> Encoder:
    """Fit a copy of an encoder to a whole table, only to decide what each column is.

    A fold's rows might decide otherwise, and then fail on the others. Prose is read as words if an
    automatic model would read it, so that all the methods get the same columns.
    """
    if isinstance(encoder, SparseEncoder):
        return encoder
    reads_prose = any(isinstance(method, AutoClassifier) for method in methods.values())
    kind = AutoEncoder if reads_prose else TableEncoder
    return kind(**encoder.get_params()).fit(rows.X)


def _fold_encoder(typed: Encoder, scale: str) -> Encoder:
    """Give an unfitted encoder that takes the columns as they were typed."""
    if isinstance(typed, SparseEncoder):
        return SparseEncoder(scale)
    own = {"scale": scale, "text": tuple(typed.categories_), "words": tuple(typed.words_)}
    return TableEncoder(**typed.get_params() | own)


def _measure(model: BaseEstimator, rows: Rows, metric: Metric) -> dict[str, float]:
    """Measure a model on held-out rows."""
    if not rows.weights_or_ones.any():
        raise ValueError("The rows that one fold holds out all have weight 0, so it has no score.")
    model.predict(take_rows(rows.X, np.arange(1)))  # so that laying the model out is not timed
    start = time.perf_counter()
    is_right = model.predict(rows.X) == rows.y
    seconds = time.perf_counter() - start

    # The two accuracies do not ask what a wrong answer was.
    predicted = np.where(is_right, rows.labels, len(rows.classes))
    counts = count_labels(rows.labels, predicted, rows.weights_or_ones)
    measured = {name: Metric(name).of_counts(counts) for name in SHARES}
    if metric.name not in SHARES:
        measured[metric.name] = float(metric(model, rows.X, rows.y, rows.weights))
        if not np.isfinite(measured[metric.name]):
            raise ValueError(f"One fold has no {metric.name}. Do its held-out rows lack a class?")

    measured |= {"predict_time": seconds, "duels": np.nan, "support_vectors": np.nan}
    whole = unwrap(model, fitted=False)
    svm: Any = whole.classifier
    if hasattr(svm, "support_"):
        measured["support_vectors"] = float(len(svm.support_))
    if isinstance(whole.classifier, DuelClassifier):  # The duels are counted on a sample.
        sample = np.arange(0, len(rows), max(1, len(rows) // 1000))
        X = svm._check_rows(whole.transform(take_rows(rows.X, sample)))
        measured["duels"] = float(svm._predictor.count_duels(X).mean())
    return measured


def _cross_validate(
    methods: Methods,
    rows: Rows,
    splits: Splits,
    typed: Encoder | None,
    procedure: Procedure,
    count_folds: Callable[[int], object],
) -> list[dict[str, Any]]:
    """Give the measurements of each method on each fold of one data set."""
    metric = procedure.metric_for(rows)
    on_raw = {name: clone(it) for name, it in methods.items() if _prepares_its_own_data(it)}
    on_encoded = {name: it for name, it in methods.items() if name not in on_raw}
    # An automatic model takes the comparison's metric and columns, unless it has its own.
    for method in on_raw.values():
        if isinstance(method, AutoClassifier) and method.scoring is None:
            method.scoring = metric
        if isinstance(method, AutoClassifier) and method.encoder is None and typed is not None:
            method.encoder = _fold_encoder(typed, "none")
    table = rows
    if isinstance(typed, SparseEncoder):
        table = rows.with_features(sp.csr_array(rows.X))
    elif typed is not None:
        frame = as_frame(rows.X).set_axis(typed.file_columns_, axis=1)
        table = rows.with_features(frame[typed.columns_])

    def measure_all(some: Methods, train: Rows, test: Rows) -> dict[str, dict[str, float]]:
        return {
            name: {"fit_time": seconds, **_measure(model, test, metric)}
            for name, model, seconds in fit_all(some, train, metric, procedure.tune)
        }

    results = []
    for fold, (trained, held_out) in enumerate(splits):
        measured: dict[str, dict[str, float]] = {}
        if on_raw:
            measured |= measure_all(on_raw, rows.take_for_training(trained), rows.take(held_out))
        if on_encoded and typed is not None:
            encoder = _fold_encoder(typed, procedure.scale)
            train = table.take_for_training(trained)
            train = train.with_features(encoder.fit_transform(train.X))
            test = table.take(held_out)
            test = test.with_features(encoder.transform(test.X))
            measured |= measure_all(on_encoded, train, test)
        results += [{"method": name, "fold": fold, **measured[name]} for name in methods]
        count_folds(1)
    return results


def _describe_data(rows: Rows) -> str:
    facts = [f"{len(rows):,} rows"]
    if len(getattr(rows.X, "shape", ())) > 1:
        facts.append(f"{rows.X.shape[1]:,} columns")
    facts.append(f"{len(rows.classes):,} classes")
    if rows.is_by_copies:
        facts.append("copies kept together")
    elif rows.groups is not None:
        facts.append(f"{len(set(rows.groups.tolist())):,} {'times' if rows.is_timed else 'groups'}")
    if rows.weights is not None:
        facts.append("weighted")
    digest = joblib.hash((rows.X, rows.y, rows.weights, rows.groups))[:12]
    return f"{', '.join(facts)}; digest {digest}"


def _describe_folds(rows: Rows, splits: Splits, cv: CV) -> str:
    if not isinstance(cv, Integral):
        how = f"by {in_full(cv)}" if hasattr(cv, "split") else "as given"
    elif rows.is_timed:
        how = f"cv={cv}, each validated on later rows"
    else:
        how = f"cv={cv}, shuffled, {'stratified' if rows.groups is None else 'by group'}"
    return f"{len(splits)} ({how}); digest {joblib.hash(list(splits))[:12]}"


def _record(
    methods: Methods, datasets: Mapping[str, Rows], splits: dict[str, Splits], procedure: Procedure
) -> tuple[tuple[str, str], ...]:
    """Give what it takes to repeat a comparison, as named lines of text."""
    cv, seed, _, tune, scale = procedure
    if not tune:
        grid = "not tuned"
    elif tune is True or isinstance(tune, set | frozenset):
        names = "C and gamma" if tune is True else " and ".join(sorted(tune))
        grid = f"{names} of each SVM, found coarse to fine inside each fold"
    else:
        grid = f"{in_full(tune)}, inside each fold"
    metrics = (in_full(procedure.metric_for(rows)) for rows in datasets.values())
    return (
        *((f"Data: {name}", _describe_data(rows)) for name, rows in datasets.items()),
        *((f"Folds: {name}", _describe_folds(datasets[name], splits[name], cv)) for name in splits),
        *((f"Method: {name}", in_full(method)) for name, method in methods.items()),
        ("Metric", ", ".join(dict.fromkeys(metrics))),
        ("Seed", "0" if seed is None else str(seed)),
        ("Grid", grid),
        ("Scaling", f"{scale}, for all but pipelines"),
        ("Versions", versions()),
    )


def _checkpoint_file(folder: PathLike, *work: object) -> Path:
    """Name the file for some results by a digest of all that they depend on."""
    try:
        key = joblib.hash(work)
    except pickle.PicklingError as error:
        raise TypeError("A checkpoint needs methods that can be pickled: no lambda.") from error
    Path(folder).mkdir(parents=True, exist_ok=True)
    return Path(folder, f"{key}.json")


def run_comparison(
    methods: Methods,
    datasets: Mapping[str, Rows],
    typed: Mapping[str, Encoder],
    procedure: Procedure,
    checkpoint: PathLike | None,
    verbose: bool,
    way_on: str = KEEP_IT,
) -> Comparison:
    """Compare methods on checked rows. `typed` has what `type_columns` gave for each data set.

    `way_on` tells the user how to go on past a column that only looks like groups.
    """
    # Labels of a fixed type sort faster than objects.
    datasets = {
        name: replace(rows, y=np.array(rows.classes.tolist())[rows.labels])
        for name, rows in datasets.items()
    }
    splits = {}
    for name, rows in datasets.items():
        with naming(f"Data set {name!r}"):
            if isinstance(procedure.cv, Integral):
                rows = grouped(rows, getattr(typed.get(name), "use", ()), way_on)
                datasets[name] = rows
            splits[name] = rows.split(procedure.cv, procedure.random_state)
            if isinstance(procedure.cv, Integral):
                splits[name] = splits[name].usable(rows.labels)
            if len(splits[name]) < 2:
                raise ValueError("It has too few rows or classes for two folds.")
    record = _record(methods, datasets, splits, procedure)

    frames = []
    with progress_bar(verbose, sum(map(len, splits.values())), "Comparing", "fold") as bar:
        for name, rows in datasets.items():
            work = rows, splits[name], typed.get(name), procedure
            saved = None
            if checkpoint is not None:
                saved = _checkpoint_file(checkpoint, list(methods.items()), *work)
            if saved and saved.exists():
                results = json.loads(saved.read_text("utf-8"))
                bar.update(len(splits[name]))
            else:
                with quiet_encoding(), expecting_unfamiliar_rows():
                    results = _cross_validate(methods, *work, bar.update)
                if saved:
                    with replacing(saved, text=True) as file:
                        json.dump(results, file)
            frames.append(pd.DataFrame(results).assign(dataset=name))

    metric = Metric.of(procedure.scoring).name
    columns = list(Comparison.COLUMNS)
    if metric not in columns:
        columns.insert(columns.index("fit_time"), metric)
    return Comparison(pd.concat(frames, ignore_index=True)[columns], metric, record)


def _check_methods(methods: Methods, scoring: str | Scorer, tune: WhatToTune) -> None:
    if not (isinstance(scoring, str) or callable(scoring)):
        raise TypeError(f"scoring must be one scorer, or its name, not {scoring!r}.")
    needs_probabilities = Metric.of(scoring).needs_probabilities
    for name, method in methods.items():
        if hasattr(method, "__sklearn_tags__") and get_tags(method).input_tags.pairwise:
            raise ValueError(f"Method {name!r} needs a precomputed matrix; compare gives features.")
        if needs_probabilities and not hasattr(method, "predict_proba"):
            raise ValueError(
                f"{scoring} needs probabilities, and method {name!r} gives none. "
                "An SVM needs `probability=True`."
            )
    # Each method leaves out the steps' parameters that it lacks, so a typo would go unnoticed.
    for grid in tune if isinstance(tune, list | tuple) else [tune]:
        for name in grid if isinstance(grid, Mapping) else ():
            if "__" in name and not any(name in it.get_params() for it in methods.values()):
                raise ValueError(f"tune names {name!r}, which is a parameter of no method.")


def _by_data_set(parameter: str, values: Any, datasets: Mapping[str, Any]) -> Mapping[str, Any]:
    """Give `groups`, `times` or `sample_weight` under the data sets' names."""
    if values is None:
        return {}
    if not isinstance(values, Mapping):
        if len(datasets) > 1:
            raise TypeError(f"With several data sets, {parameter} must be a dict with their names.")
        return dict.fromkeys(datasets, values)
    if unknown := [name for name in values if name not in datasets]:
        raise ValueError(f"{parameter} names {unknown[0]!r}, which is not one of the data sets.")
    return values


def compare(
    methods: Methods,
    datasets: Mapping[str, tuple[Any, Any]],
    *,
    cv: CV = 5,
    tune: WhatToTune = False,
    random_state: Seed = None,
    verbose: int = 0,
    scale: str = "minmax",
    checkpoint: PathLike | None = None,
    scoring: str | Scorer | None = "accuracy",
    groups: Any = None,
    times: Any = None,
    sample_weight: Any = None,
) -> Comparison:
    """Cross-validate methods on the same folds. Those that share duels train them once.

    Parameters
    ----------
    methods : dict
        Names and classifiers: this package's, or any of scikit-learn's kind.
    datasets : dict
        Names and ``(X, y)`` pairs. A frame may have text columns and empty cells; the methods
        get it as `TableEncoder` encodes it. But a `Pipeline` or an `AutoClassifier` gets `X` as it
        is.
    cv : int or splitter, default=5
        A count gives stratified folds, shuffled by `random_state`.
    tune : bool, or a `param_grid`, default=False
        Tune each `SVC` and `NPSVC`, bare or at the end of a pipeline, with `SVMSearchCV` inside
        each training fold. Methods that share duels take the setting chosen for the first of them.
    random_state : int, default=None
        None is a fixed seed.
    verbose : int, default=0
        Show a progress bar.
    scale : {"minmax", "standard", "none"}, default="minmax"
        Fitted inside each fold, for all methods but pipelines.
    checkpoint : path, default=None
        A folder that keeps each finished data set's results. The same call resumes from it.
    scoring : str or callable, default="accuracy"
        A scorer of scikit-learn, for the tuning, the verdict and the report.
    groups, times, sample_weight : dict or array-like, default=None
        A value for each row, under its data set's name; one data set needs no dict. Every split,
        inner ones too, keeps a group on one side, or validates on later times. Weights count in
        training and in the scores.

    Returns
    -------
    Comparison
        Its `folds`, `summary` and `scores` are DataFrames.
    """
    check_parameters("compare", {"cv": cv, "random_state": random_state})
    if not isinstance(methods, Mapping) or not isinstance(datasets, Mapping):
        raise TypeError("compare takes two dicts, as in compare({'svc': SVC()}, {'mine': (X, y)}).")
    if not methods or not datasets:
        raise ValueError("compare needs at least one method and one data set.")
    if scale not in SCALES:
        raise ValueError(f"scale must be one of {tuple(SCALES)}, not {scale!r}.")
    scoring = "accuracy" if scoring is None else scoring
    _check_methods(methods, scoring, tune)
    groups = _by_data_set("groups", groups, datasets)
    times = _by_data_set("times", times, datasets)
    weights = _by_data_set("sample_weight", sample_weight, datasets)

    checked = {}
    typed = {}
    needs_encoding = not all(map(_prepares_its_own_data, methods.values()))
    for name, (X, y) in datasets.items():
        X = collected(X)
        if count_rows(X) != count_rows(y):
            raise ValueError(f"Data set {name!r} has {count_rows(X)} rows but {len(y)} labels.")
        is_timed = times.get(name) is not None
        if is_timed and groups.get(name) is not None:
            raise ValueError(f"Data set {name!r} has both groups and times; give one.")
        own_groups = times[name] if is_timed else groups.get(name)
        with naming(f"Data set {name!r}"):
            y, has_label = training_labels(y, X)
            given = [X, y, weights.get(name), own_groups]
            if not has_label.all():
                if not isinstance(cv, Integral):
                    raise ValueError("Some rows have no label. Leave them out before splitting.")
                given = [take_rows(it, np.flatnonzero(has_label)) for it in given]
            X, y, own_weights, own_groups = given
            checked[name] = Rows.checked(X, y, own_weights, own_groups, is_timed)
            if needs_encoding:
                encoder = SparseEncoder() if sp.issparse(X) else TableEncoder()
                typed[name] = type_columns(encoder, checked[name], methods)
    procedure = Procedure(cv, random_state, scoring, tune, scale)
    way_on = "give `cv` a splitter"
    return run_comparison(methods, checked, typed, procedure, checkpoint, bool(verbose), way_on)
