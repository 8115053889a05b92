"""Fitting many methods on one training set, with the duels that they share trained once.

SVMs that differ only in how they decide, such as by their strategy, have the same duels. They are
tuned once, and trained in one call.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from dataclasses import replace
from numbers import Integral
from typing import Any

import joblib
from sklearn.base import BaseEstimator, clone

from duelsvm.core.kernels.functions import PRECOMPUTED
from duelsvm.models.classifier import DECISION_PARAMETERS, Classifier, assemble
from duelsvm.models.kernel_classifier import KernelClassifier
from duelsvm.models.validation import read_sample
from duelsvm.search.auto import AutoClassifier
from duelsvm.search.metrics import Metric
from duelsvm.search.rows import Rows
from duelsvm.search.runners import svm_in
from duelsvm.search.search_cv import SVMSearchCV
from duelsvm.search.trials import own_name
from duelsvm.strategies.row_loop import STRATEGIES
from duelsvm.table.pipeline import last_step
from duelsvm.training.fitting import train
from duelsvm.training.splits import DEFAULT_FOLDS, ForwardFolds

WhatToTune = Any  # whether to tune; or a set of the names to tune; or a `param_grid`


def _split_forward(model: BaseEstimator) -> None:
    """Have the folds that a model makes for itself validate on later rows too, at every depth."""
    _, last = last_step(model)
    is_search = isinstance(last, SVMSearchCV | AutoClassifier)
    if not (is_search or isinstance(last, Classifier)):
        return  # Another package's model is not given the times.
    cv = getattr(last, "cv", None)
    if isinstance(cv, Integral):
        last.cv = ForwardFolds(int(cv))
    elif is_search and cv is None:
        last.cv = ForwardFolds(DEFAULT_FOLDS)
    inner = last.estimator if is_search else last._svm
    if inner is not None and inner is not last:
        _split_forward(inner)


def _grid_for(model: BaseEstimator, tune: WhatToTune) -> Any:
    """Put one grid in a model's own names, since bare SVMs and pipelines may be tuned together."""
    if tune is True:
        return None
    if isinstance(tune, Set):
        return set(map(own_name, tune))
    if not isinstance(tune, Mapping):
        return [_grid_for(model, grid) for grid in tune]
    known = model.get_params()
    prefix, _ = last_step(model)
    grid = {}
    for name, values in tune.items():
        if name in known:
            grid[name] = values
        elif "__" not in name or prefix + own_name(name) in known:
            grid[prefix + own_name(name)] = values
    return grid


def _best_setting(
    model: BaseEstimator, rows: Rows, metric: Metric, tune: WhatToTune
) -> dict[str, Any]:
    """Tune a model, if it has an SVM and the rows can be split."""
    svm = svm_in(model) if tune else None
    if svm is None:
        return {}
    splits = rows.split(DEFAULT_FOLDS, svm.random_state).usable(rows.labels)
    if not splits:
        return {}
    searched = clone(model)
    if metric.is_named and not metric.needs_probabilities:
        last_step(searched)[1]._svm.probability = False
    grid = _grid_for(model, tune)
    search = SVMSearchCV(
        searched, grid, scoring=metric, cv=list(splits), refit=False, n_jobs=svm.n_jobs
    )
    return dict(rows.fit(search).best_params_)


def _training_key(model: BaseEstimator) -> str | None:
    """Digest the parameters that decide which duels are trained, if they can be shared."""
    if not isinstance(model, KernelClassifier) or model._settings().function is PRECOMPUTED:
        return None
    parameters = model.get_params() | dict.fromkeys(DECISION_PARAMETERS)
    parameters["strategy"] = STRATEGIES[model.strategy].family.name
    return str(joblib.hash((type(model).__name__, parameters)))


def _fit_together(models: list[KernelClassifier], rows: Rows) -> list[KernelClassifier]:
    """Fit SVMs that have one training key."""
    settings = [replace(model._settings(), verbose=False) for model in models]
    budget = settings[0].budget()
    sample = read_sample(models[0], rows.X, rows.y, rows.weights, rows.groups)
    fits = train(settings, sample, budget)
    fits[0].warn_if_stopped(budget, stacklevel=1)
    return [assemble(model, fit.parts) for model, fit in zip(models, fits, strict=True)]


def fit_all(
    methods: Mapping[str, BaseEstimator], rows: Rows, metric: Metric, tune: WhatToTune
) -> Iterator[tuple[str, BaseEstimator, float]]:
    """Give each method's name, a fitted copy, and the seconds that its training took."""
    # A method that can share nothing is a group of its own.
    groups: dict[tuple[str | None, ...], dict[str, BaseEstimator]] = defaultdict(dict)
    for name, method in methods.items():
        model = clone(method)
        if rows.is_timed:
            _split_forward(model)
        key = _training_key(model)
        groups[key, None if key else name][name] = model

    for (key, _), group in groups.items():
        start = time.perf_counter()
        models = list(group.values())
        setting = _best_setting(models[0], rows, metric, tune)
        for model in models:
            model.set_params(**clone(setting, safe=False))
        if key:
            models = _fit_together(models, rows)
        else:
            rows.fit(models[0])
        seconds = time.perf_counter() - start
        for name, model in zip(group, models, strict=True):
            yield name, model, seconds
