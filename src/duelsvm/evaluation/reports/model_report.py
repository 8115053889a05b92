"""One model's report, for a reader who knows the business and not SVMs."""

from collections.abc import Sequence
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.utils import check_consistent_length, column_or_1d

from duelsvm.columns.labels import as_classes
from duelsvm.estimators.protocol import Classifier
from duelsvm.estimators.wrapper import named_costs
from duelsvm.evaluation import class_scores
from duelsvm.evaluation.answers import Answers
from duelsvm.evaluation.held_out import HeldOutRows
from duelsvm.evaluation.reasons.probe import Probe
from duelsvm.evaluation.record import in_full, versions
from duelsvm.evaluation.reports import of_answers, of_columns
from duelsvm.evaluation.reports.pages import render_page
from duelsvm.evaluation.scorers import COST, Metric
from duelsvm.io.atomic import PathLike, replacing

MATRIX_CLASSES, LISTED_CLASSES, LISTED_CONFUSIONS = 6, 25, 10


def _verdict(
    answers: Answers, totals: Any, costs: dict[str, float], metric: Metric | None
) -> dict[str, Any]:
    overall, classes = class_scores.overall(totals), class_scores.by_class(totals)
    low, high = answers.interval(Metric.named("accuracy", answers.classes), overall["accuracy"])
    verdict = overall | {"low": low, "high": high, "commonest": classes["rows"].idxmax()}
    verdict["is_better"] = low > overall["baseline"]
    if costs:
        verdict |= class_scores.mean_costs(totals, costs)
        worst, best = answers.interval(Metric.of_costs(costs), -verdict["cost"])
        verdict |= {"cost_low": max(0, -best), "cost_high": -worst}
        verdict["is_better"] = -worst < verdict["cost_baseline"]
    if metric and metric.name not in ("accuracy", COST):
        interval, every = (
            answers.interval(metric, value := answers.rate(metric)),
            np.arange(len(answers.labels)),
        )
        baseline = metric.baseline(answers.labels, answers.weights, every, every)
        verdict["other"] = (
            metric.words,
            metric.show(value),
            metric.show_interval(interval),
            metric.show(baseline),
        )
        verdict["is_better"] = interval[0] > baseline
    return verdict


def write_report(
    folds: Sequence[HeldOutRows],
    metric: Metric | None,
    source: str,
    record: dict[str, str],
    path: PathLike,
) -> None:
    """Write the page. `source` says in a sentence why the rows are new to their models."""
    answers, model = Answers.joined([it.answers for it in folds]), folds[0].probe.whole.classifier
    costs = named_costs(model) if isinstance(model, Classifier) else {}
    counts, totals = (of_answers.confusions(answers, is_weighted) for is_weighted in (False, True))
    classes = class_scores.by_class(totals).assign(rows=counts.sum(axis=1))
    watched, leading = (
        of_answers.watched_classes(classes, answers, costs),
        of_columns.leading_columns_of(folds),
    )
    mixed_up = counts.where(~np.eye(len(counts), dtype=bool), 0).stack().nlargest(LISTED_CONFUSIONS)
    digest = joblib.hash([answers.labels.tolist(), *(it.X for it in folds)])[:12]
    page = render_page(
        "model.html",
        target=folds[0].probe.intake.target,
        n_rows=len(answers.labels),
        source=source,
        is_weighted=bool(np.ptp(answers.weights)),
        refuses=hasattr(model, "unknown_label_"),
        costs=costs,
        verdict=_verdict(answers, totals, costs, metric),
        counts=counts if len(counts) <= MATRIX_CLASSES else None,
        mixed_up=mixed_up[mixed_up > 0],
        n_classes=len(classes),
        classes=classes
        if len(classes) <= LISTED_CLASSES
        else classes.nsmallest(LISTED_CLASSES, "f1"),
        reliability=of_answers.reliability(answers, watched),
        trade=of_answers.trade(answers, watched),
        leading=leading,
        dependence=of_columns.dependence(folds[-1], [name for name, _ in leading], watched),
        mistakes=of_columns.surest_mistakes(folds),
        record=(
            record
            | {"Rows judged": f"{len(answers.labels):,}; digest {digest}", "Versions": versions()}
        ).items(),
    )
    with replacing(path, text=True) as file:
        file.write(page)


def report(model: Any, X: Any, y: Any, path: PathLike) -> None:
    """Write one self-contained HTML page on how far a model can be trusted, and why it errs.

    Parameters
    ----------
    model : classifier, search or Pipeline
        Fitted, or loaded.
    X : frame, array-like or sparse matrix of shape (n_samples, n_columns)
        Rows that the model was **not** fitted on.
    y : array-like of shape (n_samples,)
        Their true labels.
    path : str or path
    """
    probe, y = Probe(model), column_or_1d(np.asarray(y, object))
    check_consistent_length(encoded := probe.encode(X), y)
    labels = as_classes(y, probe.closed.classes_)
    if not set(labels.tolist()) & set(probe.closed.classes_.tolist()):
        raise ValueError(f"None of the labels, such as {y[0]!r}, is a class of the model.")
    rows = HeldOutRows.asked(model, encoded, labels, None, None, pd.RangeIndex(1, 1 + len(y)))
    source = "They were given as held-out rows, which the model was not fitted on."
    write_report(
        [rows],
        None,
        source,
        {"Model": in_full(model), "Classifier": in_full(probe.whole.classifier)},
        path,
    )
