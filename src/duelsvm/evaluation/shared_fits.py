"""Fitting many methods on one training set, with the duels that they share trained once."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import joblib
from sklearn.base import clone

from duelsvm.core.arrays import Array, Matrix
from duelsvm.estimators.base import DECISION_PARAMETERS
from duelsvm.estimators.kernel_classifier import KernelClassifier
from duelsvm.estimators.search.search_cv import SVMSearchCV
from duelsvm.strategies.catalogue import STRATEGIES
from duelsvm.training.data.folds import index_splits
from duelsvm.training.engine.budget import Budget
from duelsvm.training.trainer import Trainer


def _training_key(model: KernelClassifier) -> str:
    """Digest the parameters that decide what is trained."""
    parameters = {k: v for k, v in model.get_params().items() if k not in DECISION_PARAMETERS}
    parameters["strategy"] = STRATEGIES[model.strategy].family
    return str(joblib.hash((type(model).__name__, parameters)))


def _fit_group(models: list[KernelClassifier], X: Matrix, y: Array, tune: Any) -> None:
    first = models[0]
    if tune:
        splits = index_splits(5, first.random_state, y)
        grid, searched = None if tune is True else tune, clone(first).set_params(probability=False)
        search = SVMSearchCV(searched, grid, cv=splits, refit=False, n_jobs=first.n_jobs).fit(X, y)
        for model in models:
            model.set_params(**search.best_params_)
    sample = first._read_sample(X, y, None)
    for model in models:
        model.n_features_in_ = X.shape[1]
        model.cv, model.random_state = first.cv, first.random_state  # equal, and now identical
    plans = [model._plan(sample) for model in models]
    job = replace(
        max((plan.job for plan in plans), key=lambda job: len(job.folds)),
        keep_folds=any(plan.job.keep_folds for plan in plans),
    )
    budget = Budget.starting_now(first.n_jobs, first.cache_size, first.max_time)
    solution = Trainer(sample, budget).train(job)
    for model, plan in zip(models, plans, strict=True):
        model._adopt(sample, plan, solution)
    if first.fit_status_:
        first._warn_of_early_stop(sample, job, solution, budget)


def fit_all(
    methods: Mapping[str, Any], X: Matrix, y: Array, tune: Any
) -> Iterator[tuple[str, Any, float]]:
    """Give each method's name, a fitted copy, and the seconds that its training took."""
    groups: dict[Any, dict[str, Any]] = defaultdict(dict)
    for name, method in methods.items():
        model = clone(method)
        if is_ours := isinstance(model, KernelClassifier) and model._has_features:
            model._check_combination()
        groups[is_ours, _training_key(model) if is_ours else name][name] = model
    for (is_ours, _), models in groups.items():
        start = time.perf_counter()
        if is_ours:
            _fit_group(list(models.values()), X, y, tune)
        else:
            next(iter(models.values())).fit(X, y)
        seconds = time.perf_counter() - start
        yield from ((name, model, seconds) for name, model in models.items())
