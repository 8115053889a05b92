"""Scoring a model on a labelled file of any length."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from duelsvm.columns.labels import as_classes
from duelsvm.columns.names import listed
from duelsvm.columns.usefulness import Notify
from duelsvm.core.arrays import Array
from duelsvm.estimators.inputs import MAX_CLASSES
from duelsvm.estimators.wrapper import svm_of, use_threads
from duelsvm.evaluation import class_scores
from duelsvm.evaluation.advice import advise
from duelsvm.evaluation.class_scores import Pairs
from duelsvm.evaluation.importance import MAX_COLUMNS, RowSample, permutation_importance
from duelsvm.io.data.layout import ReadOptions
from duelsvm.io.streaming import ModelReader
from duelsvm.steps.intake import named_for
from duelsvm.workflow.listener import Listener


class Scores(NamedTuple):
    """How a model did."""

    results: dict[str, Any]
    classes: pd.DataFrame
    """Each class's rows, recall, precision and F1."""
    counts: pd.DataFrame
    """The confusion matrix."""


def _with_known_labels(pairs: Pairs, classifier: Any, data: str, notify: Notify) -> Pairs:
    """Drop the rows with no label, and spell the others' as the model answers them."""
    if n_unlabelled := sum(count for (true, _), count in pairs.items() if not true):
        notify(f"Skipped {n_unlabelled:,} row(s) with no label.")
    labels, classes = (
        sorted({true for true, _ in pairs} - {""}),
        list(map(str, classifier.classes_)),
    )
    known = dict(zip(labels, map(str, as_classes(labels, classifier.classes_)), strict=True))
    unknown = [label for label in labels if known[label] not in classes]
    hint = class_scores.near_match(unknown, classes)
    if hasattr(classifier, "unknown_label_"):
        known |= dict.fromkeys(unknown, str(classifier.unknown_label_))
        if unknown:
            notify(f"The model never saw the label(s) {listed(unknown)}: they are strangers.{hint}")
    elif len(unknown) == len(labels) or len(unknown) > MAX_CLASSES:
        raise ValueError(
            f"{data}: its labels ({listed(unknown) or 'none'}) are not the model's classes "
            f"({listed(classes)}).{hint or ' Is the right column the --target?'}"
        )
    elif unknown:
        notify(
            f"Warning: the model never saw the label(s) {listed(unknown)}; "
            f"they count as errors.{hint}"
        )
    respelled: Pairs = Counter()
    for (true, predicted), count in pairs.items():
        if true:
            respelled[known[true], predicted] += count
    return respelled


def _importance(
    classifier: Any, sample: RowSample, columns: dict[str, Array], verbose: bool
) -> Any:
    X, labels = sample.rows()
    labels = as_classes(labels, classifier.classes_).astype(str)
    _, class_of, sizes = np.unique(labels, return_inverse=True, return_counts=True)

    def balanced_accuracy(rows: Array) -> float:
        predicted = classifier.predict(named_for(classifier, rows))
        return float(np.mean(np.bincount(class_of, predicted.astype(str) == labels) / sizes))

    return permutation_importance(balanced_accuracy, X, columns, verbose)


def _advice(scores: dict[str, float], classes: pd.DataFrame, classifier: Any) -> str | None:
    n_present = int(np.count_nonzero(classes["rows"]))
    is_balanced = svm_of(classifier).class_weight is not None
    beats_baseline = n_present == 1 or (
        scores["balanced_accuracy"] > 1 / n_present
        if is_balanced
        else scores["accuracy"] > scores["baseline"]
    )
    is_own = classes.index.isin(list(map(str, classifier.classes_)))
    return advise(
        beats_baseline, list(classes.index[classes["precision"].isna() & is_own]), is_balanced
    )


def score_table(
    model: Any,
    data: str,
    options: ReadOptions,
    listener: Listener,
    *,
    target: str | None = None,
    importance: bool = False,
    n_jobs: int | None = None,
) -> Scores:
    """Predict a file's rows a chunk at a time, and compare with its labels."""
    reader = ModelReader(model, target=target, labelled=True)
    classifier, sample = use_threads(reader.classifier, n_jobs), RowSample()
    columns = reader.intake.output_columns() if importance else {}
    if len(columns) > MAX_COLUMNS:
        raise ValueError(f"--importance takes up to {MAX_COLUMNS:,} columns, not {len(columns):,}.")
    pairs: Pairs = Counter()
    for X, labels, *_ in listener.counted(reader.chunks(data, options, listener.notify)):
        pairs.update(zip(labels, map(str, classifier.predict(X)), strict=True))
        if importance:
            dense = X.toarray() if sp.issparse(X) else np.asarray(X)
            sample.add(dense[labels != ""], labels[labels != ""])

    pairs = _with_known_labels(pairs, classifier, data, listener.notify)
    counts = class_scores.confusion(pairs, list(map(str, classifier.classes_)))
    scores, classes = class_scores.overall(counts), class_scores.by_class(counts)
    results = scores | {
        "rows": classes["rows"].sum(),
        "classes": classes.to_dict("index"),
        "advice": _advice(scores, classes, classifier),
    }
    if hasattr(classifier, "unknown_label_"):
        results |= class_scores.refusals(pairs, str(classifier.unknown_label_))
    if importance:
        results["importance"] = _importance(classifier, sample, columns, listener.shows_progress)
    return Scores(results, classes, counts)
