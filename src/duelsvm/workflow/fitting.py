"""Tuning and fitting one model on encoded rows."""

import logging
import warnings
from dataclasses import replace
from typing import Any

from sklearn.base import clone

from duelsvm.models.cells import CellClassifier
from duelsvm.models.open_set import OpenSetClassifier
from duelsvm.search.stages import Choice
from duelsvm.search.trials import in_words
from duelsvm.table.pipeline import kind_of
from duelsvm.training.fitting import EarlyStopWarning
from duelsvm.training.plan import check_can_calibrate
from duelsvm.training.splits import ForwardFolds
from duelsvm.workflow import estimate, shrinking, tuning
from duelsvm.workflow.automatic import choose_model
from duelsvm.workflow.listener import Listener
from duelsvm.workflow.request import Result
from duelsvm.workflow.rows import EncodedRows, TrainingRows

logger = logging.getLogger(__name__)


def _fit_naming_columns(
    classifier: Any,
    rows: TrainingRows,
) -> None:
    """Fit on encoded rows, but have a warning speak of the file's columns and of --scale."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        rows.whole.fit(classifier)
    for warning in (each.message for each in caught):
        message = str(warning)
        if isinstance(warning, EarlyStopWarning) and warning.column is not None:
            columns = kind_of(rows.encoder).intake(rows.encoder).output_columns().items()
            name = next(name for name, features in columns if warning.column in features)
            message = warning.describe(f"Column {name!r}", "--scale minmax")
        logger.warning(f"{message}")


def _tuned(rows: EncodedRows, result: Result, listener: Listener) -> Any:
    """Give the unfitted classifier, with its best setting."""
    request, svm = result.request, clone(result.request.svm)
    svm.probability |= result.metric.needs_probabilities
    model = CellClassifier(svm, request.cell_size) if request.cell_size else svm
    if not request.cell_size:
        final = replace(
            svm._settings(), probability=svm.probability or request.reject_rate is not None
        )
        check_can_calibrate(final, len(set(rows.y)))
    is_scored = bool(request.to_tune or request.always_scores or rows.groups is not None)
    if not (request.cell_size or request.is_on_cluster):
        n_settings = estimate.SETTINGS_TRIED if request.to_tune else int(is_scored)
        estimate.warn_if_long(
            svm,
            rows,
            n_settings,
            svm.cv,
        )
    if request.roles.time:
        svm.cv = ForwardFolds(svm.cv)
    if is_scored and (
        tuned := tuning.tune(model, set(request.to_tune), rows, result.metric, listener)
    ):
        result.search, result.tuning = tuned
        model.set_params(**result.search.best_params_)
    svm.verbose = listener.shows_progress
    if request.reject_rate is None:
        return model
    return OpenSetClassifier(svm, request.reject_rate, request.unknown_label)


def _chosen(rows: TrainingRows, result: Result, listener: Listener) -> Choice:
    """Give the automatic search's choice, whose classifier is unfitted."""
    request = result.request
    model = svm = clone(request.svm).set_params(probability=True)
    if request.cell_size:
        model = CellClassifier(svm, request.cell_size)
    elif request.reject_rate is not None:
        model = OpenSetClassifier(svm, request.reject_rate, request.unknown_label)
    if request.roles.time:
        svm.cv = ForwardFolds(svm.cv)
    folds = svm.cv if request.roles.time else request.auto_folds
    choice, result.tuning = choose_model(
        model, rows, folds, result.metric, listener, not request.max_vectors
    )
    result.importances = dict(sorted(choice.importances.items(), key=lambda item: -item[1]))
    # A model that was cut short is of no use, so the last fit runs to its end.
    choice.estimator._svm.set_params(verbose=listener.shows_progress, max_time=None)
    return choice


def fit_model(rows: TrainingRows, result: Result, listener: Listener) -> Any:
    """Put the model in the result. Give its classifier as it was before any compression."""
    request = result.request
    if choice := _chosen(rows, result, listener) if request.is_auto else None:
        model, rows = choice.estimator, rows.warped(choice.warp)
    else:
        model = _tuned(rows.here, result, listener)
    try:
        _fit_naming_columns(
            model,
            rows,
        )
    except KeyboardInterrupt as interruption:
        if result.tuning:
            interruption.add_note(f"The best setting was {in_words(result.tuning.params)}.")
        raise
    model = choice.finished(model) if choice else model
    if costs := {label: it for label, it in request.costs.items() if label in model.classes_}:
        model = model.with_costs(costs)
    full = model
    if request.max_vectors:
        model = shrinking.shrink(
            full,
            rows.here,
            request.max_vectors,
        )
    for svm in (full._svm, model._svm, getattr(model, "estimator_", model._svm)):
        svm.verbose, svm.cv = False, request.svm.cv
    result.model, result.rows = rows.model_of(model), rows
    return full
