"""``duelsvm inspect``."""

import logging
from typing import Any, NamedTuple

from duelsvm.cli import options as shared
from duelsvm.cli.console import check_output, show, show_facts, write_figure
from duelsvm.cli.description import describe
from duelsvm.evaluation.reasons import Probe, Reason, Reasoner, as_matrix
from duelsvm.formats.csv_layout import ReadOptions
from duelsvm.formats.model_file import load
from duelsvm.formats.streaming import ModelReader
from duelsvm.models.prediction import Explanation
from duelsvm.table.pipeline import intake_of, unwrap
from duelsvm.table.values import listed
from duelsvm.training.parts import Parts

logger = logging.getLogger(__name__)

# What a model can show of itself, and of how it classifies one row of a file.


N_REASONS = 5


class Insides(NamedTuple):
    """A model's columns, and its SVM where that has a tree or pair errors."""

    names: list[str]
    with_tree: Any = None
    with_pair_errors: Any = None


def look_into(model: Any) -> Insides:
    """Find what there is to show. Cells have many trees and many pair errors, so show none."""
    whole = unwrap(model)
    names, svm = intake_of(whole).names, getattr(whole.classifier, "estimator_", whole.classifier)
    if not isinstance(parts := svm._record, Parts):
        return Insides(names)
    if len(parts.classes) == 2:  # The one duel has nothing to be compared with.
        return Insides(names)
    known = [name for name in (svm.pair_error, "support") if name in parts.pair_errors]
    with_errors = svm.with_strategy(svm.strategy, pair_error=known[0]) if known else None
    return Insides(names, svm if len(parts.referee.children) else None, with_errors)


def explain_row(
    model: Any,
    data: str,
    row: int,
    options: ReadOptions,
) -> tuple[Explanation, list[Reason]]:
    """List the duels played for a row, counted from 1, and the reasons for its class."""
    reader, passed = ModelReader(model), 0
    for chunk in reader.chunks(
        data,
        options,
    ):
        if row <= passed + chunk.X.shape[0]:
            X = chunk.X[row - passed - 1 : row - passed]
            explanation: Explanation = reader.classifier.explain(X)
            if (answer := reader.classifier.predict(X).tolist()[0]) != explanation.prediction:
                logger.info(f"The row is unfamiliar, so the model answers {answer!r} and not this:")
            encoded = as_matrix(chunk.encoded)
            own = encoded[[row - passed - 1]]
            return explanation, next(Reasoner(Probe(model), encoded).leading(own, N_REASONS))
        passed += chunk.X.shape[0]
    raise ValueError(f"{data} has only {passed:,} rows.")


PAIRS_SHOWN = 5


def _hardest_pairs(model: Any) -> str:
    import numpy as np

    first, second = np.triu_indices(len(model.classes_), 1)
    errors, names = model.pair_errors_[first, second], model.classes_
    hardest = np.argsort(-errors, kind="stable")[:PAIRS_SHOWN]
    pairs = [f"{names[first[k]]} / {names[second[k]]} {errors[k]:.1%}" for k in hardest]
    return f"{', '.join(pairs)} (by {model.pair_error})"


def run(model: str, data: str | None, row: int, plot: str | None, **options: Any) -> None:
    """Run the command."""
    check_output(plot, [model], figure=True)

    whole, explanation = load(model), None
    names, tree, with_errors = look_into(whole)
    if plot and not (data or tree or with_errors):
        has = (
            "two classes, and so only one duel"
            if len(whole.classes_) == 2
            else "no tree or pair errors"
        )
        raise ValueError(f"{model} has {has} to plot. Add --explain DATA.")
    if data:
        explanation, reasons = explain_row(
            whole,
            data,
            row,
            shared.take_read_options(options),
        )
        show(explanation)
        if reasons:
            show("\nThe columns that pushed it there, and by how much of its score:")
            show_facts({f"  {it.column}": f"{it.share:+.3f}  {it.in_words}" for it in reasons})
    else:
        facts = describe(whole)
        if names:
            facts["Columns"] = listed(names, 20)
        if with_errors:
            facts["Hardest"] = _hardest_pairs(with_errors)
        show_facts(facts)
    if plot:
        from duelsvm.evaluation.plots import class_tree, draw_explanation, pair_errors

        if explanation is not None:
            write_figure(draw_explanation(explanation, whole.classes_.tolist()), plot)
        else:
            write_figure(class_tree(tree) if tree else pair_errors(with_errors), plot)
