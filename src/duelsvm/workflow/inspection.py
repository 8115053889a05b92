"""What a model can show of itself, and of how it classifies one row of a file."""

from typing import Any, NamedTuple

from duelsvm.columns.usefulness import Notify
from duelsvm.estimators.explanation import Explanation
from duelsvm.estimators.protocol import fitted_of
from duelsvm.evaluation.reasons.probe import Probe, as_matrix
from duelsvm.evaluation.reasons.sharing import Reason, Reasoner
from duelsvm.io.data.layout import ReadOptions
from duelsvm.io.streaming import ModelReader
from duelsvm.steps.catalogue import intake_of
from duelsvm.steps.unwrapping import unwrap
from duelsvm.training.parts import Parts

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
    if not isinstance(parts := fitted_of(svm), Parts):
        return Insides(names)
    if len(parts.classes) == 2:  # The one duel has nothing to be compared with.
        return Insides(names)
    known = [name for name in (svm.pair_error, "support") if name in parts.pair_errors]
    with_errors = svm.with_strategy(svm.strategy, pair_error=known[0]) if known else None
    return Insides(names, svm if len(parts.referee.children) else None, with_errors)


def explain_row(
    model: Any, data: str, row: int, options: ReadOptions, notify: Notify
) -> tuple[Explanation, list[Reason]]:
    """List the duels played for a row, counted from 1, and the reasons for its class."""
    reader, passed = ModelReader(model), 0
    for chunk in reader.chunks(data, options, notify):
        if row <= passed + chunk.X.shape[0]:
            X = chunk.X[row - passed - 1 : row - passed]
            explanation: Explanation = reader.classifier.explain(X)
            if (answer := reader.classifier.predict(X).tolist()[0]) != explanation.prediction:
                notify(f"The row is unfamiliar, so the model answers {answer!r} and not this:")
            encoded = as_matrix(chunk.encoded)
            own = encoded[[row - passed - 1]]
            return explanation, next(Reasoner(Probe(model), encoded).leading(own, N_REASONS))
        passed += chunk.X.shape[0]
    raise ValueError(f"{data} has only {passed:,} rows.")
