"""The parts of a model's report that ask the model more: about columns, and about mistakes."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.sparse import with_columns_from
from duelsvm.evaluation.answers import label_texts
from duelsvm.evaluation.held_out import HeldOutRows
from duelsvm.evaluation.importance import MAX_COLUMNS
from duelsvm.evaluation.reasons.sharing import Reasoner
from duelsvm.evaluation.reports.figures import draw_dependence
from duelsvm.evaluation.reports.pages import embedded

ROWS_IN_ALL, ROWS, LEAST_ROWS = 60_000, 2000, 20  # that are predicted, and that for one column
N_LISTED, N_DRAWN, N_VALUES, ROWS_A_VALUE = 10, 6, 10, 300
N_MISTAKES, N_REASONS = 8, 3


def _chances(rows: HeldOutRows, X: Matrix) -> Array:
    """Give the probabilities, or else 1 for the answer, in the order of the answers' classes."""
    model, X = rows.probe.closed, rows.probe.whole.finish(X)
    if hasattr(model, "predict_proba"):
        return np.asarray(model.predict_proba(X)[:, np.argsort(label_texts(model.classes_))])
    return np.asarray(label_texts(model.predict(X))[:, None] == rows.answers.classes, np.float64)


def _some(rows: HeldOutRows, count: int) -> Array:
    return np.random.default_rng(0).permutation(rows.X.shape[0])[:count]


def leading_columns_of(folds: Sequence[HeldOutRows]) -> list[tuple[str, float]]:
    """Rank columns by the probability that the true class loses when each is shuffled."""
    losses: Any = Counter()
    if (n_columns := len(folds[0].probe.columns)) > MAX_COLUMNS:
        return []
    for rows in folds:
        some = _some(rows, max(LEAST_ROWS, min(ROWS, ROWS_IN_ALL // n_columns)) // len(folds) + 1)
        X, answers = rows.X[some], rows.answers
        is_true, donors = (
            answers.labels[some, None] == answers.classes,
            X[np.roll(np.arange(len(some)), 1)],
        )
        shares = answers.weights[some] / (answers.weights[some].sum() or 1) / len(folds)
        whole = _chances(rows, X)
        for name, features in rows.probe.columns.items():
            lost = whole - _chances(rows, with_columns_from(X, donors, features))
            losses[name] += shares @ (lost * is_true).sum(axis=1)
    return [(name, loss) for name, loss in losses.most_common(N_LISTED) if loss > 1e-9]


def _donors(values: list[Any]) -> list[int]:
    """Choose rows whose values span a column: its quantiles, or its commonest categories."""
    numbers = sorted(
        (k for k, it in enumerate(values) if not isinstance(it, str)), key=values.__getitem__
    )
    counts = Counter(values)
    if not numbers and len(counts) < len(values) / 2:
        return [values.index(value) for value, _ in counts.most_common(N_VALUES) if value != ""]
    ordered = numbers or sorted(range(len(values)), key=values.__getitem__)  # dates, as text
    places = (np.linspace(0.03, 0.97, N_VALUES) * len(ordered)).astype(int)
    return list({values[ordered[k]]: ordered[k] for k in places}.values())


def dependence(rows: HeldOutRows, names: list[str], watched: list[str]) -> dict[str, str]:
    """Draw the mean prediction as one column is given each of some values in every row."""
    figures, X, pool = {}, rows.X[_some(rows, ROWS_A_VALUE)], rows.X[_some(rows, ROWS)]
    places = {
        it: rows.answers.classes.searchsorted(it) for it in watched if it in rows.answers.classes
    }
    for name in names[:N_DRAWN]:
        values = rows.probe.intake.decode(pool, name, features := rows.probe.columns[name])
        if len(donors := _donors(values)) > 1 and places:
            mixed = (with_columns_from(X, pool[[k] * X.shape[0]], features) for k in donors)
            means = np.array([_chances(rows, it).mean(axis=0) for it in mixed])
            curves = {label: means[:, place] for label, place in places.items()}
            figures[name] = embedded(draw_dependence([values[k] for k in donors], curves))
    return figures


def surest_mistakes(folds: Sequence[HeldOutRows]) -> list[dict[str, Any]]:
    """List the wrong answers that were given most firmly, with their reasons."""
    found = []
    for rows in folds:
        answers = rows.answers
        scores = answers.probabilities if answers.probabilities.shape[1] else answers.scores
        sureness = scores[np.arange(len(scores)), answers.numbers[1]]
        wrong = np.flatnonzero((answers.labels != answers.predicted) & (answers.weights > 0))
        found += [(sureness[k], rows, k) for k in wrong[np.argsort(-sureness[wrong])[:N_MISTAKES]]]
    return [
        {
            "place": "one row"
            if rows.places is None
            else f"{rows.places.name or 'row'} {rows.places[k]}",
            "label": rows.answers.labels[k],
            "answer": rows.answers.predicted[k],
            "probability": sure if rows.answers.probabilities.shape[1] else None,
            "reasons": next(Reasoner(rows.probe, rows.X).leading(rows.X[[k]], N_REASONS)),
        }
        for sure, rows, k in sorted(found, key=lambda it: -it[0])[:N_MISTAKES]
    ]
