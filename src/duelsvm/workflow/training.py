"""The main job: a labelled table in, a tuned model out."""

import time
import warnings
from collections.abc import Callable, Set
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from duelsvm.columns.usefulness import Notify
from duelsvm.estimators.cells.classifier import CellClassifier
from duelsvm.estimators.compression.compressing import check_vector_count
from duelsvm.estimators.kernel_classifier import KernelClassifier
from duelsvm.estimators.open_set import OpenSetClassifier
from duelsvm.estimators.protocol import settings_of
from duelsvm.estimators.wrapper import svm_of
from duelsvm.evaluation.advice import advise
from duelsvm.evaluation.scorers import Metric
from duelsvm.io.data.layout import ReadOptions
from duelsvm.io.training_data import Roles
from duelsvm.steps.catalogue import kind_of
from duelsvm.training.data.folds import ForwardFolds
from duelsvm.training.diagnosis import EarlyStopWarning
from duelsvm.training.plan import check_can_calibrate
from duelsvm.tuning.auto.search import Choice
from duelsvm.tuning.progress import in_words
from duelsvm.workflow import estimate, shrinking, tuning
from duelsvm.workflow.automatic import choose_model
from duelsvm.workflow.listener import Listener
from duelsvm.workflow.rows import EncodedRows, TrainingRows, read_here, read_on_workers
from duelsvm.workflow.shrinking import Size
from duelsvm.workflow.tuning import Score, Tuning


@dataclass(frozen=True, kw_only=True)
class Request:
    """What to train, and on what. The command line's flags have the same meanings."""

    data: str
    svm: KernelClassifier
    """Its `cv` is a count, which also serves the tuning."""
    read_options: ReadOptions = field(default_factory=ReadOptions)
    roles: Roles = field(default_factory=Roles)
    scale: str = "minmax"
    scoring: str = "accuracy"
    to_tune: Set[str] = frozenset({"C", "gamma"})
    is_auto: bool = False
    auto_folds: int | None = None
    """By default, the automatic search decides."""
    always_scores: bool = False
    """Whether to cross-validate even if there is nothing to tune."""
    test_size: float | None = None
    cell_size: int | None = None
    max_vectors: int | None = None
    reject_rate: float | None = None
    unknown_label: str = "unknown"
    is_on_cluster: bool = False


@dataclass(kw_only=True)
class Result:
    """A trained model, and how it was tuned and tested."""

    request: Request
    metric: Metric
    column_uses: dict[str, str]
    n_test_rows: int
    model: Any = None
    """The encoder and the classifier, as a pipeline."""
    seconds: float = 0.0
    search: Any = None
    tuning: Tuning | None = None
    importances: dict[str, float] | None = None
    """Of an automatic model's columns, the largest first."""
    test: Score | None = None
    refused: float | None = None
    """The share of the test rows that an open-set model refuses."""
    sizes: list[Size] | None = None
    """Before and after compressing."""
    advice: str | None = None


def _read(request: Request, notify: Notify) -> TrainingRows:
    is_spread = request.is_on_cluster and request.cell_size and Path(request.data).is_dir()
    read: Any = read_on_workers if is_spread else read_here
    if request.is_auto:
        read = partial(read_here, is_for_auto=True)
    source = request.data, request.read_options, request.roles
    rows: TrainingRows = read(
        *source, request.scale, request.test_size, request.svm.random_state, notify
    )
    if request.reject_rate is not None and (label := request.unknown_label) in rows.here.y:
        raise ValueError(f"{label!r} is a class of {request.data}. Choose another --unknown-label.")
    if request.max_vectors:
        check_vector_count(request.max_vectors, len(set(rows.here.y)))
    return rows


def _fit_naming_columns(classifier: Any, rows: TrainingRows, notify: Notify) -> None:
    """Fit on encoded rows, but have a warning speak of the file's columns and of --scale."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        rows.whole.fit(classifier)
    for warning in (each.message for each in caught):
        message = str(warning)
        if isinstance(warning, EarlyStopWarning) and warning.column is not None:
            columns = kind_of(rows.encoder).intake(rows.encoder).output_columns().items()
            name = next(name for name, features in columns if warning.column in features)
            message = warning.describe(f"Column {name!r}", "--scale minmax")
        notify(f"Warning: {message}")


def _tuned(rows: EncodedRows, result: Result, listener: Listener) -> Any:
    """Give the unfitted classifier, with its best setting."""
    request, svm = result.request, clone(result.request.svm)
    svm.probability |= result.metric.needs_probabilities
    model = CellClassifier(svm, request.cell_size) if request.cell_size else svm
    if not request.cell_size:
        final = replace(
            settings_of(svm), probability=svm.probability or request.reject_rate is not None
        )
        check_can_calibrate(final, len(set(rows.y)))
    is_scored = bool(request.to_tune or request.always_scores or rows.groups is not None)
    if not (request.cell_size or request.is_on_cluster):
        n_settings = estimate.SETTINGS_TRIED if request.to_tune else int(is_scored)
        estimate.warn_if_long(svm, rows, n_settings, svm.cv, listener.notify)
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
    svm_of(choice.estimator).set_params(verbose=listener.shows_progress, max_time=None)
    return choice


def _judge(full: Any, model: Any, rows: TrainingRows, result: Result, test_baseline: float) -> None:
    """Score the final model, and the full one if that was compressed, and work out the advice."""
    request, metric, test = result.request, result.metric, rows.test
    closed = getattr(model, "estimator_", model)  # The scores are of the choice among classes.
    if test:
        result.test = Score(metric.rate(closed, test.X, test.y, test.weights), test_baseline)
        if closed is not model:
            result.refused = float((model.predict(test.X) == request.unknown_label).mean())
    if request.max_vectors:
        scored = test or shrinking.some_of(rows.here)
        result.sizes = [
            shrinking.measure(rows.model_of(it), scored, metric) for it in (full, model)
        ]
    scores = result.tuning and result.tuning.score, result.test
    beats_baseline = all(score.beats_baseline for score in scores if score)
    never_predicted = tuning.never_predicted(closed, rows.here)
    result.advice = advise(beats_baseline, never_predicted, bool(request.svm.class_weight))


def train_table(
    request: Request, listener: Listener, keep: Callable[[Any], None] | None = None
) -> Result:
    """Read, tune, fit and score. `keep` gets the model at once, so that no later fault loses it."""
    rows = _read(request, listener.notify)
    metric = Metric.named(request.scoring, rows.here.y)
    tuning.check_metric(metric, rows.here.y)
    n_test_rows, test_baseline = 0, np.nan
    if rows.test:
        n_test_rows = len(rows.test.y)
        test_baseline = tuning.held_out_baseline(rows.here, rows.test, metric, listener.notify)
    result = Result(
        request=request, metric=metric, column_uses=rows.column_uses, n_test_rows=n_test_rows
    )

    start = time.perf_counter()
    if choice := _chosen(rows, result, listener) if request.is_auto else None:
        model, rows = choice.estimator, rows.warped(choice.warp)
    else:
        model = _tuned(rows.here, result, listener)
    try:
        _fit_naming_columns(model, rows, listener.notify)
    except KeyboardInterrupt as interruption:
        if result.tuning:
            interruption.add_note(f"The best setting was {in_words(result.tuning.params)}.")
        raise
    full = model = choice.finished(model) if choice else model
    if request.max_vectors:
        model = shrinking.shrink(full, rows.here, request.max_vectors, listener.notify)
    for svm in (svm_of(full), svm_of(model), getattr(model, "estimator_", svm_of(model))):
        svm.verbose, svm.cv = False, request.svm.cv
    result.model, result.seconds = rows.model_of(model), time.perf_counter() - start
    if keep:
        keep(result.model)
    _judge(full, model, rows, result, test_baseline)
    return result
