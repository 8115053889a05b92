"""``duelsvm inspect``: what a model can show of itself, and of how it classifies one row."""

import logging

import numpy as np
from sklearn.base import BaseEstimator

from duelsvm.cli.console import check_output, show, show_facts, write_figure
from duelsvm.evaluation.reasons import Reasoner
from duelsvm.formats.csv_layout import ReadOptions
from duelsvm.formats.model_file import load
from duelsvm.formats.streaming import ModelReader
from duelsvm.models.kernel_classifier import KernelClassifier
from duelsvm.models.summary import as_text
from duelsvm.table.pipeline import schema_of, unwrap
from duelsvm.table.values import listed

logger = logging.getLogger(__name__)

COLUMNS_SHOWN = 20
PAIRS_SHOWN = 5
REASONS_SHOWN = 5


def _explain_row(
    model: BaseEstimator, data: str, row: int, options: ReadOptions, plot: str | None
) -> None:
    """Show the duels that are played for one row of a file, and the reasons for its class."""
    reader = ModelReader(model)
    n_passed = 0
    for chunk in reader.chunks(data, options):
        if row <= n_passed + chunk.X.shape[0]:
            break
        n_passed += chunk.X.shape[0]
    else:
        raise ValueError(f"{data} has only {n_passed:,} rows.")
    assert chunk.encoded is not None
    only = slice(row - n_passed - 1, row - n_passed)  # The user counts from 1.
    explanation = reader.classifier.explain(chunk.X[only])
    [answer] = reader.classifier.predict(chunk.X[only]).tolist()
    [reasons] = Reasoner(model, chunk.encoded).leading(chunk.encoded[only], REASONS_SHOWN)

    if answer != explanation.prediction:
        logger.info(f"The row is unfamiliar, so the model answers {answer!r} and not this:")
    show(explanation)
    if reasons:
        show("\nThe columns that pushed it there, and by how much of its score:")
        show_facts({f"  {it.column}": f"{it.share:+.3f}  {it.in_words}" for it in reasons})
    if plot:
        from duelsvm.evaluation.plots import draw_explanation

        write_figure(draw_explanation(explanation, model.classes_.tolist()), plot)


def _with_pair_errors(svm: KernelClassifier) -> KernelClassifier | None:
    """Give the SVM with its own kind of pair errors, or else with those from its support."""
    for kind in (svm.pair_error, "support"):
        if kind in svm._record.pair_errors:
            return svm.with_strategy(svm.strategy, pair_error=kind)
    return None


def _hardest_pairs(svm: KernelClassifier) -> str:
    classes = svm.classes_
    first, second = np.triu_indices(len(classes), 1)
    errors = svm.pair_errors_[first, second]
    hardest = np.argsort(-errors, kind="stable")[:PAIRS_SHOWN]
    pairs = [f"{classes[first[k]]} / {classes[second[k]]} {errors[k]:.1%}" for k in hardest]
    return f"{', '.join(pairs)} (by {svm.pair_error})"


def _describe_model(model: BaseEstimator, path: str, plot: str | None) -> None:
    """Show a model's facts and hardest pairs, and plot its tree or else its pair errors."""
    whole = unwrap(model)
    svm = whole.classifier._closed_set
    has_one_duel = len(svm.classes_) == 2
    has_tree = False
    with_errors = None
    # Cells have many trees and many pair errors, and one duel has nothing to be compared with.
    if isinstance(svm, KernelClassifier) and not has_one_duel:
        has_tree = len(svm._record.referee.children) > 0
        with_errors = _with_pair_errors(svm)
    if plot and not (has_tree or with_errors):
        has = "two classes, and so only one duel" if has_one_duel else "no tree or pair errors"
        raise ValueError(f"{path} has {has} to plot. Add --explain DATA.")

    facts = {}
    names = schema_of(whole).names
    if names and not whole.origin.columns:
        facts["Columns"] = listed(names, COLUMNS_SHOWN)
    if with_errors:
        facts["Hardest"] = _hardest_pairs(with_errors)
    show(as_text(model, **facts))
    if plot:
        from duelsvm.evaluation.plots import class_tree, pair_errors

        write_figure(class_tree(svm) if has_tree else pair_errors(with_errors), plot)


def run(model: str, data: str | None, row: int, plot: str | None, reading: ReadOptions) -> None:
    """Run the command."""
    check_output(plot, model, figure=True)
    if data:
        _explain_row(load(model), data, row, reading, plot)
    else:
        _describe_model(load(model), model, plot)
