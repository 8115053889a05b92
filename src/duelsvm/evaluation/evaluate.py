"""Scoring a model on a labelled file of any length."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from duelsvm.core.arrays import Array, Matrix
from duelsvm.evaluation import answers as class_scores
from duelsvm.evaluation.answers import Answers, Pairs, advise, label_texts
from duelsvm.evaluation.reasons import as_matrix
from duelsvm.evaluation.reports import HeldOutRows
from duelsvm.formats.csv_layout import ReadOptions
from duelsvm.formats.streaming import Chunk, ModelReader
from duelsvm.models.kernel_classifier import named_costs, use_threads
from duelsvm.models.prediction import class_scores_of
from duelsvm.models.validation import MAX_CLASSES
from duelsvm.search.importance import (
    MAX_COLUMNS,
    ROWS,
    RowSample,
    affordable_rows,
    permutation_importance,
)
from duelsvm.search.metrics import Metric
from duelsvm.table.labels import as_classes
from duelsvm.table.values import listed
from duelsvm.workflow.listener import Listener

logger = logging.getLogger(__name__)

# What is kept of a stream of labelled rows: exact counts, and a sample of the answers.


MAX_ROWS, MAX_SCORES = 200_000, 2**23  # that are kept, for the scores that counts cannot give
COUNTED_SCORES = ("accuracy", "balanced_accuracy", "f1_macro")


class Tally:
    """Takes one classifier's chunks."""

    def __init__(self, classifier: Any, scoring: Sequence[str]) -> None:
        self._classifier, self._classes = classifier, np.sort(label_texts(classifier.classes_))
        self._scoring = list(dict.fromkeys(scoring))
        self.metrics = [Metric.named(name, self._classes) for name in self._scoring]
        for metric in self.metrics:
            if metric.needs_probabilities and not hasattr(classifier, "predict_proba"):
                raise ValueError(
                    f"--scoring {metric.name} needs probabilities. Train with --probability."
                )
        self.pairs: Pairs = Counter()
        self.weighted: Pairs = Counter()
        self._sample = RowSample(min(MAX_ROWS, MAX_SCORES // len(self._classes)))

    def add(self, chunk: Chunk) -> Answers:
        """Predict more rows."""
        answers = Answers.of(
            self._classifier, chunk.X, chunk.labels, chunk.weights, chunk.groups, bool(self.metrics)
        )
        own = list(zip(answers.labels, answers.predicted, strict=True))
        self.pairs.update(own)
        for pair, amount in zip(
            own, () if chunk.weights is None else chunk.weights.tolist(), strict=False
        ):
            self.weighted[pair] += amount
        self._sample.add(*(it[answers.labels != ""] for it in answers.by_row))
        return answers

    def scores(self, totals: pd.DataFrame, known: dict[str, str], n_rows: int) -> dict[str, Any]:
        """Give the scores and their intervals, from the confusions and each label's class."""
        answers = Answers(self._classes, *self._sample.rows())
        answers = replace(answers, labels=pd.Series(answers.labels).map(known).to_numpy(object))
        results: dict[str, Any] = dict(class_scores.overall(totals))
        intervals: dict[str, Any] = {
            name: answers.interval(Metric(name), results[name], n_rows)
            for name in COUNTED_SCORES
        }

        def measure(
            metric: Metric, key: str, sign: int = 1, into: dict[str, Any] = results
        ) -> None:
            value = answers.rate(metric)
            into[key] = sign * value
            intervals[key] = tuple(sign * end for end in answers.interval(metric, value)[::sign])

        if costs := named_costs(self._classifier):
            results |= class_scores.mean_costs(totals, costs)
            low, high = answers.interval(Metric.of_costs(costs), -results["cost"], n_rows)
            intervals["cost"] = max(0, -high), -low
        if answers.probabilities.shape[1] and not hasattr(self._classifier, "unknown_label_"):
            measure(Metric.named("neg_log_loss", self._classes), "log_loss", -1)
            with suppress(ValueError):  # The rows are all of one class.
                measure(Metric.named("roc_auc_ovr", self._classes), "auc")
        # A scorer of one class takes the rarer, which only the rows can show.
        labels = (
            np.concatenate([self._classes, answers.labels[np.isin(answers.labels, self._classes)]])
            if self._scoring
            else self._classes
        )
        self.metrics, results["scores"] = [Metric.named(name, labels) for name in self._scoring], {}
        for metric in self.metrics:
            if metric.name in COUNTED_SCORES:
                results["scores"][metric.name] = results[metric.name]
            else:
                measure(metric, metric.name, into=results["scores"])
        return results | {"intervals": intervals, "scored_rows": len(answers.labels)}


REPORTED_ROWS, REPORTED_VALUES = 100_000, 2**24


class Scores(NamedTuple):
    """How a model did."""

    results: dict[str, Any]
    classes: pd.DataFrame
    """Each class's rows, recall, precision and F1."""
    counts: pd.DataFrame
    """The confusion matrix."""
    metrics: list[Metric]
    """Those in the results' `scores`."""
    held_out: HeldOutRows | None
    """A sample of the rows, if it was asked for."""


def _known_labels(
    pairs: Pairs,
    classifier: Any,
    data: str,
) -> dict[str, str]:
    """Spell each label as the model answers it, and tell of those that it cannot."""
    if n_unlabelled := sum(count for (true, _), count in pairs.items() if not true):
        logger.info(f"Skipped {n_unlabelled:,} row(s) with no label.")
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
            logger.info(
                f"The model never saw the label(s) {listed(unknown)}: they are strangers.{hint}"
            )
    elif len(unknown) == len(labels) or len(unknown) > MAX_CLASSES:
        raise ValueError(
            f"{data}: its labels ({listed(unknown) or 'none'}) are not the model's classes "
            f"({listed(classes)}).{hint or ' Is the right column the --target?'}"
        )
    elif unknown:
        logger.warning(
            f"the model never saw the label(s) {listed(unknown)}; they count as errors.{hint}"
        )
    return known


def _respelled(pairs: Pairs, known: dict[str, str]) -> Pairs:
    respelled: Pairs = Counter()
    for (true, predicted), count in pairs.items():
        if true:
            respelled[known[true], predicted] += count
    return respelled


def _importance(
    classifier: Any, sample: RowSample, columns: dict[str, Array], verbose: bool
) -> dict[str, Any]:
    """Rank by balanced accuracy, and where that is flat by the true class's lead in the scores."""
    n_rows, classes = affordable_rows(len(columns), sample.rows()[0]), classifier.classes_
    X, labels, weights = (it[:n_rows] for it in sample.rows())
    predictor, labels = classifier._predictor, as_classes(labels, classes).astype(str)
    class_of, is_true = (
        np.unique(labels, return_inverse=True)[1],
        labels[:, None] == classes.astype(str),
    )
    weights, answers = (
        weights / np.bincount(class_of, weights)[class_of],
        predictor.answers.astype(str),
    )

    def measure(rows: Matrix) -> Array:
        scores = class_scores_of(predictor, len(classes), rows)
        leads = (scores * is_true).sum(axis=1) - np.where(is_true, -np.inf, scores).max(axis=1)
        is_right = answers[predictor.winners(rows)] == labels
        return np.asarray(
            np.average([is_right, leads * is_true.any(axis=1)], axis=1, weights=weights)
        )

    losses = permutation_importance(measure, X, columns, verbose)
    ranked = sorted(losses, key=lambda name: tuple(-losses[name].round(12)))
    return {
        key: {name: float(losses[name][place]) for name in ranked}
        for place, key in enumerate(["importance", "margin_importance"])
    }


def _advice(scores: dict[str, Any], classes: pd.DataFrame, classifier: Any) -> str | None:
    n_present = int(np.count_nonzero(classes["rows"]))
    is_balanced = classifier._svm.class_weight is not None and classifier._costs is None
    beats_baseline = n_present == 1 or (
        scores["intervals"]["balanced_accuracy"][0] > 1 / n_present
        if is_balanced
        else scores["intervals"]["accuracy"][0] > scores["baseline"]
    )
    if "cost" in scores:
        beats_baseline = n_present == 1 or scores["intervals"]["cost"][1] < scores["cost_baseline"]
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
    weight: str | None = None,
    scoring: Sequence[str] = (),
    importance: bool = False,
    keeps_rows: bool = False,
    n_jobs: int | None = None,
) -> Scores:
    """Predict a file's rows a chunk at a time, and compare with its labels."""
    reader = ModelReader(model, target=target, labelled=True, weight=weight)
    classifier = use_threads(reader.classifier, n_jobs)
    columns = reader.intake.output_columns() if importance else {}
    if len(columns) > MAX_COLUMNS:
        raise ValueError(f"--importance takes up to {MAX_COLUMNS:,} columns, not {len(columns):,}.")
    tally, shuffled = Tally(classifier, scoring), RowSample()
    width = max(
        reader.intake.n_outputs,
        len(classifier.classes_),
        reader.intake.width * (not reader.intake.stays_sparse),
    )
    kept = RowSample(max(ROWS, min(REPORTED_ROWS, REPORTED_VALUES // width)))
    for chunk in listener.counted(
        reader.chunks(
            data,
            options,
        )
    ):
        places = np.arange(len(chunk.labels)) + tally.pairs.total() + 1
        answers = tally.add(chunk)
        counts = (answers.labels != "") & (answers.weights > 0)
        beside = answers.labels[counts], answers.weights[counts]
        if importance:
            shuffled.add(as_matrix(chunk.X)[counts], *beside)
        if keeps_rows:
            kept.add(
                as_matrix(chunk.encoded)[counts], *beside, answers.groups[counts], places[counts]
            )

    known, names = (
        _known_labels(
            tally.pairs,
            classifier,
            data,
        ),
        list(map(str, classifier.classes_)),
    )
    rows = class_scores.confusion(pairs := _respelled(tally.pairs, known), names)
    if reader.weight and not (pairs := _respelled(tally.weighted, known)).total():
        raise ValueError(f"{data}: every weight in column {reader.weight!r} is 0.")
    totals = class_scores.confusion(pairs, names) if reader.weight else rows
    n_rows, classes = int(rows.to_numpy().sum()), class_scores.by_class(totals)
    results = tally.scores(totals, known, n_rows)
    advice, classes["rows"] = _advice(results, classes, classifier), rows.sum(axis=1)
    results |= {
        "rows": n_rows,
        "weight": reader.weight,
        "classes": classes.to_dict("index"),
        "advice": advice,
    }
    if hasattr(classifier, "unknown_label_"):
        results |= class_scores.refusals(pairs, unknown := str(classifier.unknown_label_))
        results["strangers"] = rows.sum(axis=1).get(unknown, 0)
    if importance:
        results |= _importance(classifier, shuffled, columns, listener.shows_progress)
    held_out = None
    if keeps_rows:
        X, labels, weights, groups, places = kept.rows()
        held_out = HeldOutRows.asked(
            model, X, [known[it] for it in labels], weights, groups, pd.Index(places)
        )
    return Scores(results, classes, rows, tally.metrics, held_out)
