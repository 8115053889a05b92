"""Fitting many methods on one training set, with the duels that they share trained once."""

import platform
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from dataclasses import replace
from importlib.metadata import version
from numbers import Integral
from typing import Any, NamedTuple

import joblib
import numpy as np
from sklearn.base import clone
from sklearn.model_selection import check_cv

import duelsvm
from duelsvm.core.arrays import Array, count_rows
from duelsvm.core.kernels.functions import PRECOMPUTED
from duelsvm.models.classifier import DECISION_PARAMETERS, DuelClassifier, assemble
from duelsvm.models.kernel_classifier import KernelClassifier
from duelsvm.models.validation import encode_labels, read_sample
from duelsvm.search.auto import AutoClassifier
from duelsvm.search.metrics import Metric, needs_probabilities
from duelsvm.search.rows import Rows
from duelsvm.search.runners import svm_in
from duelsvm.search.search_cv import SVMSearchCV
from duelsvm.search.trials import own_name
from duelsvm.strategies.row_loop import STRATEGIES
from duelsvm.table.pipeline import last_step
from duelsvm.training.fitting import train
from duelsvm.training.splits import ForwardFolds, index_splits

# The data sets of a comparison, checked and split.


class SplitData(NamedTuple):
    """One data set. If it `is_timed`, its rows' groups are times."""

    rows: Rows
    splits: list[tuple[Array, Array]]
    is_timed: bool


def counted_splits(n_folds: int, random_state: Any, rows: Rows, is_timed: bool) -> list[Any]:
    """Split forward in time, by group, or at random."""
    cv = ForwardFolds(n_folds) if is_timed else n_folds
    return index_splits(cv, random_state, rows.labels, rows.groups)


def _by_data_set(name: str, values: Any, datasets: Mapping[str, Any]) -> Mapping[str, Any]:
    if values is None:
        return {}
    if not isinstance(values, Mapping):
        if len(datasets) > 1:
            raise TypeError(f"With several data sets, {name} must be a dict with their names.")
        return dict.fromkeys(datasets, values)
    if unknown := [key for key in values if key not in datasets]:
        raise ValueError(f"{name} names {unknown[0]!r}, which is not one of the data sets.")
    return values


def _split(rows: Rows, is_timed: bool, cv: Any, random_state: Any) -> SplitData:
    if isinstance(cv, Integral):
        splits = counted_splits(int(cv), random_state, rows, is_timed)
    else:
        every, splitter = np.arange(len(rows.labels)), check_cv(cv, rows.y, classifier=True)
        splits = [(every[a], every[b]) for a, b in splitter.split(rows.X, rows.y, rows.groups)]
    if len(splits) < 2:
        raise ValueError("It has too few rows or classes for two folds.")
    return SplitData(rows, splits, is_timed)


def split_all(
    datasets: Mapping[str, Any], cv: Any, random_state: Any, **columns: Any
) -> dict[str, SplitData]:
    """Join each data set with its `groups`, `times` and `sample_weight`, and split it."""
    given = {name: _by_data_set(name, values, datasets) for name, values in columns.items()}
    prepared = {}
    for name, (X, y) in datasets.items():
        groups, times, weights = (
            given[it].get(name) for it in ("groups", "times", "sample_weight")
        )
        classes, labels = encode_labels(y)
        if count_rows(X) != len(labels):
            raise ValueError(f"Data set {name!r} has {count_rows(X)} rows but {len(y)} labels.")
        if groups is not None and times is not None:
            raise ValueError(f"Data set {name!r} has both groups and times; give one.")
        y = np.array(classes.tolist())[labels]  # of a fixed type, which sorts faster than objects
        try:
            rows = Rows.checked(X, y, weights, groups if times is None else times)
            prepared[name] = _split(rows, times is not None, cv, random_state)
        except ValueError as error:
            raise ValueError(f"Data set {name!r}: {error}") from error
    return prepared


TUNING_FOLDS = 5


class Procedure(NamedTuple):
    """How every method is prepared and judged."""

    metric: str
    scoring: Any
    tune: Any
    scale: str


def _training_key(model: KernelClassifier) -> str:
    """Digest the parameters that decide what is trained."""
    parameters = {k: v for k, v in model.get_params().items() if k not in DECISION_PARAMETERS}
    parameters["strategy"] = STRATEGIES[model.strategy].family.name
    return str(joblib.hash((type(model).__name__, parameters)))


def _grid_for(model: Any, tune: Any) -> Any:
    """Put one grid in a model's own names, since bare SVMs and pipelines may be tuned together."""
    if tune is True or isinstance(tune, Set):
        return None if tune is True else set(map(own_name, tune))
    if not isinstance(tune, Mapping):
        return [_grid_for(model, each) for each in tune]
    known, prefix, grid = model.get_params(), last_step(model)[0], {}
    for name, values in tune.items():
        if name in known:
            grid[name] = values
        elif "__" not in name or prefix + own_name(name) in known:
            grid[prefix + own_name(name)] = values
    return grid


def _tuned_setting(model: Any, rows: Rows, is_timed: bool, procedure: Procedure) -> dict[str, Any]:
    if not procedure.tune or (svm := svm_in(model)) is None:
        return {}
    if not (splits := counted_splits(TUNING_FOLDS, svm.random_state, rows, is_timed)):
        return {}
    searched = clone(model)
    if isinstance(procedure.scoring, str) and not needs_probabilities(procedure.scoring):
        last_step(searched)[1].set_params(probability=False)
    grid = _grid_for(model, procedure.tune)
    search = SVMSearchCV(
        searched, grid, scoring=procedure.scoring, cv=splits, refit=False, n_jobs=svm.n_jobs
    ).fit(rows.X, rows.y, groups=rows.groups, sample_weight=rows.weights)
    return dict(search.best_params_)


def _split_forward(model: Any) -> None:
    """Have the folds that a model makes for itself validate on later rows too."""
    _, last = last_step(model)
    if isinstance(last, DuelClassifier | SVMSearchCV | AutoClassifier) and isinstance(
        last.cv, Integral | None
    ):
        last.cv = ForwardFolds(int(last.cv or TUNING_FOLDS))
    if isinstance(last, SVMSearchCV | AutoClassifier):
        _split_forward(last.estimator)


def _fit_together(models: dict[str, Any], rows: Rows) -> dict[str, Any]:
    """Fit SVMs that differ only in how they decide."""
    settings = [replace(model._settings(), verbose=False) for model in models.values()]
    budget, first = settings[0].budget(), next(iter(models.values()))
    fits = train(settings, read_sample(first, rows.X, rows.y, rows.weights, rows.groups), budget)
    fits[0].warn_if_stopped(budget, stacklevel=1)
    return {name: assemble(models[name], it.parts) for name, it in zip(models, fits, strict=True)}


def fit_all(
    methods: Mapping[str, Any], rows: Rows, is_timed: bool, procedure: Procedure
) -> Iterator[tuple[str, Any, float]]:
    """Give each method's name, a fitted copy, and the seconds that its training took."""
    if rows.groups is not None and (rows.groups == rows.groups[0]).all():
        rows, is_timed = replace(rows, groups=None), False  # One group can only be split at random.
    sharing: dict[Any, dict[str, Any]] = defaultdict(dict)
    for name, method in methods.items():
        model = clone(method)
        if is_timed:
            _split_forward(model)
        if isinstance(model, AutoClassifier) and model.scoring is None:
            model.scoring = procedure.scoring
        is_ours = (
            isinstance(model, KernelClassifier) and model._settings().function is not PRECOMPUTED
        )
        sharing[is_ours, _training_key(model) if is_ours else name][name] = model
    for (is_ours, _), models in sharing.items():
        start, first = time.perf_counter(), next(iter(models.values()))
        setting = _tuned_setting(first, rows, is_timed, procedure)
        for model in models.values():
            model.set_params(**clone(setting, safe=False))
        if is_ours:
            models = _fit_together(models, rows)
        else:
            rows.fit(first)
        seconds = time.perf_counter() - start
        yield from ((name, model, seconds) for name, model in models.items())


# What it takes to repeat a comparison, as lines of text.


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
