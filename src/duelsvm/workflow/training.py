"""The main job: a labelled table in, a tuned model out."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.evaluation.answers import advise
from duelsvm.evaluation.reports import HeldOutRows
from duelsvm.models.compress import check_vector_count
from duelsvm.models.prediction import costs_by_class
from duelsvm.search.metrics import Metric
from duelsvm.table.labels import matched_costs
from duelsvm.workflow import shrinking, tuning
from duelsvm.workflow.fitting import fit_model
from duelsvm.workflow.listener import Listener
from duelsvm.workflow.nesting import nested_score
from duelsvm.workflow.request import Request, Result
from duelsvm.workflow.rows import TrainingRows, read_here, read_on_workers
from duelsvm.workflow.tuning import Score


def _read(
    request: Request,
) -> TrainingRows:
    is_spread = request.is_on_cluster and request.cell_size and Path(request.data).is_dir()
    read: Any = read_on_workers if is_spread else read_here
    if request.is_auto or request.is_nested:
        read = partial(read_here, is_for_auto=request.is_auto, keeps_table=request.is_nested)
    source = request.data, request.read_options, request.roles
    rows: TrainingRows = read(
        *source,
        request.scale,
        request.test_size,
        request.svm.random_state,
    )
    if request.reject_rate is not None and (label := request.unknown_label) in rows.here.y:
        raise ValueError(f"{label!r} is a class of {request.data}. Choose another --unknown-label.")
    if request.max_vectors:
        check_vector_count(request.max_vectors, len(set(rows.here.y)))
    return rows


def _metric(request: Request, y: Array) -> Metric:
    if request.scoring is None:
        return Metric.of_costs(request.costs)
    metric = Metric.named(request.scoring, y)
    return metric.under(request.costs) if request.costs else metric


def _advice(result: Result) -> str | None:
    """Held-out rows overrule the tuning's own score, but a few need only agree with it."""
    tuned = result.tuning.score if result.tuning else None
    is_sure = tuned is not None and tuned.beats_baseline
    held_out = [it for it in (result.test, result.nested) if it]
    beats_baseline = is_sure or tuned is None
    if held_out:
        beats_baseline = all(
            it.beats_baseline or (is_sure and it.value > it.baseline) for it in held_out
        )
    closed = getattr(result.model[-1], "estimator_", result.model[-1])
    never_predicted = tuning.never_predicted(closed, result.rows.here)
    return advise(beats_baseline, never_predicted, bool(result.request.svm.class_weight))


def _judge(full: Any, rows: TrainingRows, result: Result, test_baseline: float) -> None:
    """Score the final model, and the full one if that was compressed."""
    request, metric, model, final = result.request, result.metric, result.model[-1], result.rows
    if rows.test:
        X, y, weights, groups = rows.test
        held_out = HeldOutRows.asked(
            result.model, X, y, weights, None if request.roles.time else groups, rows.test_places
        )
        value, result.held_out = held_out.answers.rate(metric), [held_out]
        result.test = Score(value, test_baseline, held_out.answers.interval(metric, value))
        if request.reject_rate is not None:
            result.refused = float((model.predict(final.test.X) == request.unknown_label).mean())
    if request.max_vectors:
        scored = final.test or shrinking.some_of(final.here)
        result.sizes = [
            shrinking.measure(final.model_of(it), scored, metric) for it in (full, model)
        ]


def train_table(
    request: Request, listener: Listener, keep: Callable[[Any], None] | None = None
) -> Result:
    """Read, tune, fit and score. `keep` gets the model at once, so that no later fault loses it."""
    rows = _read(
        request,
    )
    if request.costs:
        classes = np.unique(rows.here.y)
        request = replace(request, costs=matched_costs(request.costs, classes))
        costs_by_class(request.costs, classes)  # refuses now a label that is no class
    tuning.check_metric(metric := _metric(request, rows.here.y), rows.here.y)
    n_test_rows, test_baseline = 0, np.nan
    if rows.test:
        n_test_rows = len(rows.test.y)
        test_baseline = tuning.held_out_baseline(
            rows.here,
            rows.test,
            metric,
        )
    result = Result(
        request=request, metric=metric, column_uses=rows.column_uses, n_test_rows=n_test_rows
    )
    start = time.perf_counter()
    full = fit_model(rows, result, listener)
    result.seconds = time.perf_counter() - start
    if keep:
        keep(result.model)
    _judge(full, rows, result, test_baseline)
    if request.is_nested:
        result.nested, folds = nested_score(rows.table, rows.here, result, listener)
        result.held_out = result.held_out or folds
    result.advice = _advice(result)
    return result
