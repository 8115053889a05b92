"""Fitting many methods on one training set, with the duels that they share trained once."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import joblib
from sklearn.base import clone

from duelsvm.core.kernels.functions.unmapped import PRECOMPUTED
from duelsvm.estimators.duel_classifier import DECISION_PARAMETERS, DuelClassifier
from duelsvm.estimators.inputs import read_sample
from duelsvm.estimators.kernel_classifier import KernelClassifier
from duelsvm.estimators.protocol import assemble, settings_of
from duelsvm.evaluation.split_data import counted_splits
from duelsvm.steps.unwrapping import last_step
from duelsvm.strategies.catalogue import STRATEGIES
from duelsvm.training.data.folds import ForwardFolds
from duelsvm.training.fitting import train
from duelsvm.tuning.auto.classifier import AutoClassifier
from duelsvm.tuning.rows import Rows
from duelsvm.tuning.runners import svm_in
from duelsvm.tuning.scoring import needs_probabilities
from duelsvm.tuning.search_cv import SVMSearchCV
from duelsvm.tuning.trials import own_name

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
    settings = [replace(settings_of(model), verbose=False) for model in models.values()]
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
            isinstance(model, KernelClassifier) and settings_of(model).function is not PRECOMPUTED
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
