"""Evaluating a model on a labelled file of any length.

The file is predicted a chunk at a time. Its confusions are counted exactly, and all that counts
cannot give, such as the log-loss or the columns' importance, comes from samples of bounded size.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.sparse import stacked
from duelsvm.evaluation import predictions
from duelsvm.evaluation.predictions import Confusions, EncodedModel, Predictions, as_matrix
from duelsvm.evaluation.scores import Evaluation, HeldOut, usual_metric
from duelsvm.evaluation.training_rows import TrainingRowFinder
from duelsvm.formats.csv_layout import ReadOptions
from duelsvm.formats.streaming import ModelReader
from duelsvm.models.classifier import Classifier
from duelsvm.models.prediction import class_scores_of
from duelsvm.models.validation import MAX_CLASSES
from duelsvm.search.importance import shuffling_losses
from duelsvm.search.metrics import COST, Metric, count_labels
from duelsvm.table.labels import as_classes
from duelsvm.table.pipeline import unwrap
from duelsvm.table.values import listed, name_key
from duelsvm.training.progress import progress_bar

logger = logging.getLogger(__name__)

ALWAYS_SHOWN = ("accuracy", "balanced_accuracy", "f1_macro", "neg_log_loss", COST)

# The most that is kept of the predictions, and of the encoded rows for a report.
SCORED_ROWS = 200_000
SCORED_VALUES = 2**23
REPORTED_ROWS = 100_000
REPORTED_VALUES = 2**24
RANKED_CLASSES = 10  # With more, playing every duel takes far longer than predicting.
SHUFFLED_ROWS = 3000  # for each column: a sample of a long table, or a short one several times
SHUFFLED_VALUES = 5 * 10**9  # read by all the predictions together; beyond it, fewer rows are used


class Reservoir:
    """A uniform sample of a stream of rows, in a random order."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._random = np.random.default_rng(0)
        self._keys = np.empty(0)
        self.arrays: list[Matrix] = []

    def add(self, is_offered: Array, *arrays: Matrix) -> None:
        """Offer the marked rows of some arrays, such as features, labels and weights."""
        offered = [array[is_offered] for array in arrays]
        if self.arrays:
            offered = [stacked(pair) for pair in zip(self.arrays, offered, strict=True)]
        # Each row draws a key, and those with the lowest keys stay.
        keys = np.append(self._keys, self._random.random(np.count_nonzero(is_offered)))
        kept = np.argsort(keys)[: self._size]
        self._keys = keys[kept]
        self.arrays = [array[kept] for array in offered]


def _spellings(confusions: Confusions, classifier: Classifier, data: str) -> dict[str, str]:
    """Spell each of the file's labels as the model answers it, and tell of those that it cannot."""
    if n_unlabelled := sum(count for (true, _), count in confusions.rows.items() if not true):
        logger.info(f"Skipped {n_unlabelled:,} row(s) with no label.")
    labels = sorted({true for true, _ in confusions.rows} - {""})
    classes = list(map(str, classifier.classes_))
    spellings = dict(zip(labels, map(str, as_classes(labels, classifier.classes_)), strict=True))

    unknown = [label for label in labels if spellings[label] not in classes]
    bare = {name_key(label).strip(".'\""): label for label in classes}
    hint = ""
    for label in unknown[:20]:
        if near := get_close_matches(name_key(label).strip(".'\""), bare, n=1, cutoff=0.8):
            hint = f" Is {label!r} meant to be {bare[near[0]]!r}? Then spell them alike."
            break
    never_seen = f"never saw the label(s) {listed(unknown)}"
    if unknown and hasattr(classifier, "unknown_label_"):
        logger.info(f"The model {never_seen}: they are strangers.{hint}")
        return spellings | dict.fromkeys(unknown, str(classifier.unknown_label_))
    if len(unknown) == len(labels) or len(unknown) > MAX_CLASSES:
        raise ValueError(
            f"{data}: its labels ({listed(unknown) or 'none'}) are not the model's classes "
            f"({listed(classes)}).{hint or ' Is the right column the `target`?'}"
        )
    if unknown:
        logger.warning(f"the model {never_seen}; they count as errors.{hint}")
    return spellings


def _importance(
    classifier: Classifier, sample: Reservoir, columns: dict[str, Array], verbose: bool
) -> pd.DataFrame:
    """Give what is lost by shuffling each column, with the most important first.

    `importance` is the loss in balanced accuracy. Where that is flat, `margin_importance` decides,
    which is the loss in the true class's lead in the scores.
    """
    X = sample.arrays[0]
    n_values = len(columns) * (1 + X.size // X.shape[0])
    n_rows = max(50, min(SHUFFLED_ROWS, SHUFFLED_VALUES // n_values))
    X, labels, weights = (array[:n_rows] for array in sample.arrays)
    n_repeats = min(10, max(1, n_rows // len(labels)))

    classes = classifier.classes_
    labels = as_classes(labels, classes).astype(str)
    is_true = labels[:, None] == classes.astype(str)
    predictor = classifier._predictor
    numbers, _ = pd.factorize(np.concatenate([labels, predictor.answers.astype(str)]))
    true, answers = np.split(numbers, [len(labels)])
    balanced_accuracy = Metric("balanced_accuracy")
    balanced_weights = weights / np.bincount(true, weights)[true]

    def measure(rows: Matrix) -> Array:
        counts = count_labels(true, answers[predictor.winners(rows)], weights)
        scores = class_scores_of(predictor, len(classes), rows)
        leads = (scores * is_true).sum(axis=1) - np.where(is_true, -np.inf, scores).max(axis=1)
        leads[~is_true.any(axis=1)] = 0  # A stranger has no class of its own.
        lead = np.average(leads, weights=balanced_weights)
        return np.array([balanced_accuracy.of_counts(counts), lead])

    losses = shuffling_losses(measure, X, columns, n_repeats, verbose)
    ranked = sorted(losses, key=lambda name: tuple(-losses[name].round(12)))
    kinds = ["importance", "margin_importance"]
    return pd.DataFrame([losses[name] for name in ranked], ranked, kinds)


class FileEvaluation(NamedTuple):
    """How a model did on a file."""

    evaluation: Evaluation  # of all the rows; an open-set model's refusals count as answers
    metrics: list[Metric]  # those that were asked for, or else the model's own if it is unusual
    weight: str | None  # the column of weights, if one was used
    importance: pd.DataFrame | None
    for_report: Evaluation | None  # of a sample that has kept its rows, with refusals left aside


def evaluate_file(
    model: BaseEstimator,
    data: str,
    options: ReadOptions,
    *,
    target: str | None = None,
    weight: str | None = None,
    scoring: Sequence[str] = (),
    importance: bool = False,
    for_report: bool = False,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> FileEvaluation:
    """Predict a file's rows, and compare with its labels.

    The verdict is to go by the first of `scoring`, or else by what the model aims at.
    """
    reader = ModelReader(model, target=target, labelled=True, weight=weight)
    classifier = reader.classifier
    classifier._set_n_jobs(n_jobs)
    for name in scoring:
        needs_probabilities = Metric.named(name, classifier.classes_).needs_probabilities
        if needs_probabilities and not hasattr(classifier, "predict_proba"):
            raise ValueError(
                f'`scoring="{name}"` needs probabilities. Train with `probability=True`.'
            )
    schema = reader.schema
    columns = schema.output_columns() if importance else {}
    most = predictions.MAX_SHUFFLED_COLUMNS
    if len(columns) > most:
        raise ValueError(f"`importance` takes up to {most:,} columns, not {len(columns):,}.")

    # One pass counts every row, and fills the samples.
    classes = np.sort(predictions.label_texts(classifier.classes_))
    confusions = Confusions(classes)
    scored = Reservoir(min(SCORED_ROWS, SCORED_VALUES // len(classes)))
    shuffled = Reservoir(SHUFFLED_ROWS)
    width = max(schema.n_outputs, len(classes), 0 if schema.stays_sparse else schema.width)
    reported = Reservoir(max(SHUFFLED_ROWS, min(REPORTED_ROWS, REPORTED_VALUES // width)))
    whole = unwrap(model)
    finder = TrainingRowFinder(whole)
    with_scores = bool(scoring) or whole.origin.scoring in ("roc_auc", "average_precision")
    if not hasattr(classifier, "predict_proba"):  # Only the scores can show how it ranks rows.
        with_scores |= len(classes) <= RANKED_CLASSES
    n_read = 0
    with progress_bar(verbose, None, "Predicting", " rows", delay=1) as bar:
        for chunk in reader.chunks(data, options):
            part = Predictions.of(
                classifier, chunk.X, chunk.labels, chunk.weights, chunk.groups, with_scores
            )
            confusions.add(part)
            finder.add(chunk.X)
            has_label = part.labels != ""
            scored.add(has_label, *part.arrays)
            is_active = has_label & (part.weights > 0)
            if importance:
                shuffled.add(is_active, as_matrix(chunk.X), part.labels, part.weights)
            if for_report:
                places = n_read + 1 + np.arange(len(part))
                encoded = as_matrix(chunk.encoded)
                reported.add(is_active, encoded, part.labels, part.weights, part.groups, places)
            n_read += len(part)
            bar.update(len(part))

    # Only now are all the labels known, so that they can be matched to the classes.
    spellings = _spellings(confusions, classifier, data)
    confusions = confusions.respelled(spellings)
    if not confusions.weights.total():
        raise ValueError(f"{data}: every weight in column {reader.weight!r} is 0.")
    sample = Predictions(classes, *scored.arrays)
    sample = replace(sample, labels=pd.Series(sample.labels).map(spellings).to_numpy(object))
    metrics = [Metric.named(name, sample.known_labels) for name in dict.fromkeys(scoring)]
    metric = metrics[0] if metrics else usual_metric(model, sample)
    if not metrics and metric.name not in ALWAYS_SHOWN:
        metrics = [metric]
    is_of_training = finder.are_training_rows(data)

    with_rows = None
    if for_report:
        X, labels, weights, groups, places = reported.arrays
        labels = pd.Series(labels).map(spellings).to_numpy(object)
        fold = HeldOut.predicted(EncodedModel(model), X, labels, weights, groups, pd.Index(places))
        with_rows = replace(Evaluation.of(metric, [fold]), is_of_training=is_of_training)
    losses = _importance(classifier, shuffled, columns, verbose) if importance else None
    evaluation = Evaluation(metric, confusions, sample, is_of_training=is_of_training)
    return FileEvaluation(evaluation, metrics, reader.weight, losses, with_rows)
