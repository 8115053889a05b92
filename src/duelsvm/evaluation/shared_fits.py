"""Fitting many methods on one training set, with the duels that they share trained once."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import joblib
from sklearn.base import clone

from duelsvm.core.arrays import Array, Matrix
from duelsvm.estimators.base import DECISION_PARAMETERS
from duelsvm.estimators.kernel_classifier import KernelClassifier, fit_together
from duelsvm.estimators.queries import check_trainable, reads_features
from duelsvm.estimators.search.search_cv import SVMSearchCV
from duelsvm.strategies.catalogue import STRATEGIES
from duelsvm.training.data.folds import index_splits


def _training_key(model: KernelClassifier) -> str:
    """Digest the parameters that decide what is trained."""
    parameters = {k: v for k, v in model.get_params().items() if k not in DECISION_PARAMETERS}
    parameters["strategy"] = STRATEGIES[model.strategy].family.name
    return str(joblib.hash((type(model).__name__, parameters)))


def _fit_group(models: list[KernelClassifier], X: Matrix, y: Array, tune: Any) -> None:
    first = models[0]
    if tune:
        splits = index_splits(5, first.random_state, y)
        grid, searched = None if tune is True else tune, clone(first).set_params(probability=False)
        search = SVMSearchCV(searched, grid, cv=splits, refit=False, n_jobs=first.n_jobs).fit(X, y)
        for model in models:
            model.set_params(**search.best_params_)
    fit_together(models, X, y)


def fit_all(
    methods: Mapping[str, Any], X: Matrix, y: Array, tune: Any
) -> Iterator[tuple[str, Any, float]]:
    """Give each method's name, a fitted copy, and the seconds that its training took."""
    groups: dict[Any, dict[str, Any]] = defaultdict(dict)
    for name, method in methods.items():
        model = clone(method)
        if is_ours := isinstance(model, KernelClassifier) and reads_features(model):
            check_trainable(model)
        groups[is_ours, _training_key(model) if is_ours else name][name] = model
    for (is_ours, _), models in groups.items():
        start = time.perf_counter()
        if is_ours:
            _fit_group(list(models.values()), X, y, tune)
        else:
            next(iter(models.values())).fit(X, y)
        seconds = time.perf_counter() - start
        yield from ((name, model, seconds) for name, model in models.items())
