"""One model's report: an HTML page for a reader who knows the business, and not SVMs.

It opens with the verdict. Each later section of `templates/model.html` has a function here, which
works out what the section says and draws its figure. The figures are small, so that a phone can
show them whole. The page is passed around, so it shows no value that only a few rows have.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import joblib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.base import BaseEstimator
from sklearn.metrics import roc_curve
from sklearn.utils import check_consistent_length, column_or_1d

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.sparse import with_columns_from
from duelsvm.evaluation.intervals import TAIL, wilson
from duelsvm.evaluation.pages import in_full, versions, write_page
from duelsvm.evaluation.plots import BLUE, GREY, ORANGE, canvas, embedded, plain_text
from duelsvm.evaluation.predictions import (
    MAX_SHUFFLED_COLUMNS,
    EncodedModel,
    Predictions,
    label_texts,
)
from duelsvm.evaluation.reasons import Reasoner
from duelsvm.evaluation.scores import Evaluation, HeldOut, Verdict, judge, usual_metric
from duelsvm.evaluation.training_rows import TrainingRowFinder
from duelsvm.formats.output import PathLike
from duelsvm.models.classifier import Classifier
from duelsvm.search.importance import shuffling_losses
from duelsvm.search.metrics import COST, Metric
from duelsvm.search.rows import collected
from duelsvm.table.labels import as_classes, without_gaps
from duelsvm.table.pipeline import unwrap

COLOURS = (BLUE, ORANGE, "#1b9e77", "#7570b3")  # one for each class that a figure shows
MATRIX_CLASSES = 6  # With more, the commonest confusions are listed in place of the matrix.
LISTED_CLASSES = 25
BELIEVABLE = 0.03  # the mean gap between what was said and what happened, beyond chance
CATCH_RATES = (0.5, 0.8, 0.9, 0.95)
TOPS = {"tenth": 0.1, "fifth": 0.2, "half": 0.5}  # of a ranked list
ROWS_IN_ALL = 60_000  # that are predicted while the columns are shuffled
ROWS_A_COLUMN = 2000
N_VALUES = 10  # of a column that is drawn
N_MISTAKES = 8
CROWD = 10  # the rows, or groups, that must share a value or lie beyond it for it to be shown


def _watched_classes(classes: pd.DataFrame, known: Array, costs: dict[str, float]) -> list[str]:
    """Choose what the figures show: the dearer or rarer of two classes, or the hardest of more."""
    present = classes[classes.index.isin(known) & (classes["rows"] > 0)]
    if len(known) > 2:
        return list(present["f1"].nsmallest(len(COLOURS)).index)
    ranked = sorted(present.index, key=lambda label: (-costs.get(label, 1), present["rows"][label]))
    return ranked[:1]


def _canvas_of_shares(across: str, up: str) -> tuple[Figure, Axes]:
    figure, ax = canvas(None, 4.2, 3.5)
    ax.set(xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(alpha=0.25)
    return figure, ax


def _worst_mean(predictions: Predictions, label: str | None) -> dict[str, Any] | None:
    """Find a class whose mean probability is far from its share of the rows, if there is one."""
    weights = predictions.weights / predictions.weights.sum()
    chances = predictions.probabilities
    true, _ = predictions.numbers
    n_classes = len(predictions.classes)
    said = weights @ chances
    shares = np.bincount(true, weights, n_classes)[:n_classes]
    gaps = np.abs(said - shares)
    # For a rare class, a few points are a large part of the whole.
    is_far = gaps > np.minimum(BELIEVABLE, 0.2 * np.minimum(shares, 1 - shares))
    errors = np.sqrt(weights**2 @ (chances * (1 - chances)))
    is_sure = is_far & (gaps > ndtri(1 - TAIL / (n_classes - 1)) * errors)
    worst = (gaps * is_sure).argmax() if label is None else predictions.classes.searchsorted(label)
    if not (is_sure[worst] or (is_far[worst] and label is not None)):
        return None
    found = {"label": predictions.classes[worst], "said": said[worst], "share": shares[worst]}
    return found | {"is_sure": is_sure[worst]}


def _reliability(predictions: Predictions, watched: list[str]) -> dict[str, object] | None:
    """Hold the probabilities against what happened, in up to 10 bins of 30 rows or more."""
    if not (predictions.has_probabilities and watched):
        return None
    # The event is the watched one of two classes, or else the model's own answer.
    label = watched[0] if len(predictions.classes) == 2 else None
    event = predictions.predicted if label is None else np.full(len(predictions), label)
    columns = predictions.classes.searchsorted(event)
    chances = predictions.probabilities[np.arange(len(event)), columns]
    is_so = predictions.labels == event
    weights = predictions.weights

    order = np.argsort(chances, kind="stable")
    order = order[weights[order] > 0]
    bins = np.array_split(order, np.clip(len(order) // 30, 1, 10))
    said = np.array([np.average(chances[rows], weights=weights[rows]) for rows in bins])
    happened = np.array([np.average(is_so[rows], weights=weights[rows]) for rows in bins])
    low, high = np.transpose(list(map(wilson, happened, map(len, bins))))

    figure, ax = _canvas_of_shares("what the model said", "how often it was so")
    ax.plot([0, 1], [0, 1], color=GREY, linestyle="--")
    ax.errorbar(said, happened, [happened - low, high - happened], fmt="o", color=BLUE)
    mean = _worst_mean(predictions, label)
    excess = np.abs(said - said.clip(low, high)).mean()
    if (mean and mean["is_sure"]) or excess > 2 * BELIEVABLE:
        answer = "No."
    elif len(bins) < 3 or mean:
        answer = "There are too few rows to tell."
    else:
        answer = "Yes." if excess < BELIEVABLE else "Only roughly."
    return {
        "answer": answer,
        "mean": mean,
        "label": label,
        "gap": np.abs(said - happened).mean(),
        "figure": embedded(figure),
    }


def _trade_off(predictions: Predictions, watched: list[str]) -> dict[str, object] | None:
    """Show what catching more of a class would cost in false alarms. The text is of the first."""
    figure, ax = _canvas_of_shares("false alarms, of the other rows", "misses, of the class's rows")
    weights = predictions.weights
    lines = []
    curves: list[dict[str, Any]] = []
    for label in watched:
        is_own = predictions.labels == label
        if not (weights[is_own].any() and weights[~is_own].any()):
            continue
        confidence = predictions.confidences[:, predictions.classes.searchsorted(label)]
        alarms, caught, _ = roc_curve(is_own, confidence, sample_weight=weights)
        misses = 1 - caught
        is_named = predictions.predicted == label
        alarms_now = np.average(is_named[~is_own], weights=weights[~is_own])
        misses_now = 1 - np.average(is_named[is_own], weights=weights[is_own])
        lines += ax.plot(alarms, misses, color=COLOURS[len(curves)])
        ax.plot(alarms_now, misses_now, "o", color=COLOURS[len(curves)])
        options = [(rate, alarms[np.argmax(1 - misses >= rate)]) for rate in CATCH_RATES]
        curves.append(
            {"label": label, "alarms": alarms_now, "misses": misses_now, "options": options}
        )
    if not curves:
        return None
    if len(curves) > 1:  # Among many classes, false alarms are all small.
        reach = np.clip(5 * max(curve["alarms"] for curve in curves), 0.02, 1)
        ax.set_xlim(-0.02 * reach, 1.02 * reach)
    ax.legend(lines, [plain_text(curve["label"]) for curve in curves], fontsize=8)
    return curves[0] | {"figure": embedded(figure)}


def _gains(predictions: Predictions) -> dict[str, object] | None:
    """Show how much of the rarer of two classes the top of a ranked list would hold."""
    weights = predictions.weights
    true, _ = predictions.numbers
    sizes = np.bincount(true, weights, 2)[:2]
    if len(predictions.classes) != 2 or not sizes.all():
        return None
    rarer = sizes.argmin()
    label = predictions.classes[rarer]
    share = sizes[rarer] / weights.sum()
    confidence = predictions.confidences[:, rarer]
    alarms, caught, _ = roc_curve(true == rarer, confidence, sample_weight=weights)
    taken = share * caught + (1 - share) * alarms
    tops = np.array(list(TOPS.values()))
    caught_in_tops = np.interp(tops, taken, caught)

    figure, ax = _canvas_of_shares("rows taken, the likeliest first", "caught, of the class's rows")
    ax.plot(taken, caught, color=BLUE, label="ranked by the model")
    ax.plot([0, 1], [0, 1], color=GREY, linestyle="--", label="in a random order")
    ax.plot(tops, caught_in_tops, "o", color=BLUE)
    ax.legend(loc="lower right", fontsize=8)
    return {
        "label": label,
        "share": share,
        "tops": list(zip(TOPS, caught_in_tops, share * caught_in_tops / tops, strict=True)),
        "figure": embedded(figure),
    }


def _chances(fold: HeldOut, X: Matrix) -> Array:
    """Give the probabilities of encoded rows, or else 1 for the answer, by the sorted classes."""
    model = fold.model
    if not fold.predictions.has_probabilities:
        is_answer = label_texts(model.predict(X))[:, None] == fold.predictions.classes
        return np.asarray(is_answer, np.float64)
    order = np.argsort(label_texts(model.closed_set.classes_))
    return np.asarray(model.closed_set.predict_proba(model.whole.finish(X))[:, order])


def _random_rows(fold: HeldOut, count: int) -> Array:
    return np.random.default_rng(0).permutation(fold.X.shape[0])[:count]


def _lost_chances(fold: HeldOut, n_rows: int) -> dict[str, Array]:
    """Give the mean probability that the true class loses when each column is shuffled."""
    rows = _random_rows(fold, n_rows)
    is_true = fold.predictions.labels[rows, None] == fold.predictions.classes
    weights = fold.predictions.weights[rows]
    shares = weights / (weights.sum() or 1)

    def true_chance(X: Matrix) -> Array:
        return np.asarray(shares @ (_chances(fold, X) * is_true).sum(axis=1))

    return shuffling_losses(true_chance, fold.X[rows], fold.model.columns)


def _leading_columns(folds: Sequence[HeldOut]) -> dict[str, float]:
    """Give the ten largest losses, averaged over the folds."""
    n_columns = len(folds[0].model.columns)
    if n_columns > MAX_SHUFFLED_COLUMNS:
        return {}
    n_rows = max(20, min(ROWS_A_COLUMN, ROWS_IN_ALL // n_columns))
    by_fold = [_lost_chances(fold, n_rows // len(folds) + 1) for fold in folds]
    # A fold's encoder may have left a column out, which then loses nothing there.
    losses = pd.DataFrame(by_fold, dtype=np.float64).sum() / len(folds)
    return dict(losses[losses > 1e-9].nlargest(10))


def _shown_values(values: list[Any], units: Array) -> dict[Any, int]:
    """Choose values that span a column and single nobody out, each with a row that has it.

    They are common categories, or else rounded quantiles that stay clear of both ends.
    """
    column = pd.Series(values, dtype=object)
    is_text = column.map(lambda value: isinstance(value, str))
    ordered = column[~is_text].astype(float)
    if ordered.empty:
        ordered = pd.to_datetime(column, errors="coerce", format="ISO8601", utc=True).dropna()
        if ordered.nunique() <= N_VALUES or len(ordered) < len(column) / 2:
            sizes = pd.Series(units).groupby(column).nunique().drop("", errors="ignore")
            common = sizes[sizes >= max(CROWD, 0.02 * len(set(units)))].nlargest(N_VALUES)
            return {value: values.index(value) for value in common.index}

    ordered = ordered.sort_values()
    margin = max(CROWD, len(set(units[ordered.index])) // 33)
    # So many rows or groups lie at or beyond each end.
    own_units = pd.Series(units[ordered.index])
    firsts = own_units.drop_duplicates().index
    lasts = own_units.drop_duplicates(keep="last").index
    if len(firsts) < 3 * CROWD or firsts[margin] >= lasts[-1 - margin]:
        return {}
    chosen = ordered.iloc[np.linspace(firsts[margin], lasts[-1 - margin], N_VALUES).astype(int)]
    if chosen.dtype.kind == "f" and chosen.nunique() > 1:
        chosen = chosen.round(1 - int(np.floor(np.log10(np.ptp(chosen)))))
    return dict(zip(chosen, chosen.index, strict=True))


def _draw_dependence(values: list[Any], curves: dict[str, Array]) -> Figure:
    """Draw how some classes' mean probabilities move with a column's value."""
    figure, ax = canvas(None, 3.4, 2.9)
    are_numbers = not isinstance(values[0], str)
    along = values if are_numbers else list(range(len(values)))
    lines = []
    for chances, colour in zip(curves.values(), COLOURS, strict=False):
        lines += ax.plot(along, chances, "-" if are_numbers else "o", color=colour)
    if isinstance(values[0], pd.Timestamp):
        locator = AutoDateLocator(minticks=2, maxticks=5)  # type: ignore[no-untyped-call]
        formatter = ConciseDateFormatter(locator)  # type: ignore[no-untyped-call]
        ax.xaxis.set(major_locator=locator, major_formatter=formatter)
    elif are_numbers:
        ax.xaxis.set_major_locator(MaxNLocator(4))
    else:
        ax.set_xticks(along, list(map(plain_text, values)), rotation=35, ha="right", fontsize=8)
        ax.set_xlim(-0.5, len(values) - 0.5)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_ylim(0, 1.1 * max(1e-3, *map(np.max, curves.values())))
    ax.grid(alpha=0.25)
    names = list(map(plain_text, curves))
    figure.legend(lines, names, loc="outside upper center", ncols=2, fontsize=8, frameon=False)
    return figure


def _partial_dependence(fold: HeldOut, names: list[str], watched: list[str]) -> dict[str, str]:
    """Draw, for each column, the mean prediction when 300 rows are given each of some values."""
    classes = fold.predictions.classes
    places = {label: classes.searchsorted(label) for label in watched if label in classes}
    X = fold.X[_random_rows(fold, 300)]
    pooled = _random_rows(fold, ROWS_A_COLUMN)
    pool = fold.X[pooled]
    figures = {}
    for name in names:
        if not places or name not in fold.model.columns:
            continue
        features = fold.model.columns[name]
        values = fold.model.schema.decode(pool, name, features)
        shown = _shown_values(values, fold.predictions.units[pooled])
        if len(shown) < 2:
            continue
        donors = shown.values()
        changed = (with_columns_from(X, pool[[row] * X.shape[0]], features) for row in donors)
        means = np.array([_chances(fold, rows).mean(axis=0) for rows in changed])
        curves = {label: means[:, place] for label, place in places.items()}
        figures[name] = embedded(_draw_dependence(list(shown), curves))
    return figures


def _surest_mistakes(folds: Sequence[HeldOut]) -> Iterator[dict[str, object]]:
    """Give the wrong answers that the model was surest of, each with three columns."""
    mistakes = []
    for fold in folds:
        true, predicted = fold.predictions.numbers
        wrong = np.flatnonzero((true != predicted) & (fold.predictions.weights > 0))
        confidences = fold.predictions.confidences[wrong, predicted[wrong]]
        surest = np.argsort(-confidences)[:N_MISTAKES]
        mistakes += [(confidences[k], fold, wrong[k]) for k in surest]
    for confidence, fold, row in sorted(mistakes, key=lambda it: -it[0])[:N_MISTAKES]:
        [reasons] = Reasoner(fold.model, fold.X).leading(fold.X[[row]], 3)
        columns = [reason.column for reason in reasons]
        yield {"confidence": confidence, "fold": fold, "row": row, "columns": columns}


def write_report(
    evaluation: Evaluation, verdict: Verdict, source: str, record: dict[str, str], path: PathLike
) -> None:
    """Write the page, from an evaluation that has kept its folds.

    `source` is a sentence that says why the rows are new to their models, and `record` has what it
    takes to repeat the work.
    """
    folds = evaluation.folds
    predictions = evaluation.predictions
    model = folds[0].model

    counts = evaluation.confusions.matrix()
    mistaken = counts.mask(np.eye(len(counts), dtype=bool), 0).stack()
    classes = evaluation.by_class()
    is_long = len(classes) > LISTED_CLASSES
    watched = _watched_classes(classes, predictions.classes, model.costs)
    leading = _leading_columns(folds)

    digest = joblib.hash([predictions.labels.tolist(), *(fold.X for fold in folds)])[:12]
    judged = {"Rows judged": f"{len(predictions):,}; digest {digest}", "Versions": versions()}
    write_page(
        "model.html",
        path,
        target=model.schema.target_,
        lead=verdict.lead.name,
        evaluation=evaluation,
        accuracy=Metric("accuracy"),
        cost=Metric(COST, costs=model.costs) if model.costs else None,
        other=None if evaluation.metric.name in ("accuracy", COST) else evaluation.metric,
        source=source,
        is_weighted=bool(np.ptp(predictions.weights)),
        may_refuse=model.may_refuse,
        counts=counts if len(counts) <= MATRIX_CLASSES else None,
        mixed_up=mistaken[mistaken > 0].nlargest(10),
        n_classes=len(classes),
        classes=classes.nsmallest(LISTED_CLASSES, "f1") if is_long else classes,
        reliability=_reliability(predictions, watched),
        gains=_gains(predictions),
        trade_off=_trade_off(predictions, watched),
        leading=leading,
        dependence=_partial_dependence(folds[-1], list(leading)[:6], watched),
        mistakes=list(_surest_mistakes(folds)),
        record=(record | judged).items(),
    )


def report(model: BaseEstimator, X: Any, y: ArrayLike, path: PathLike) -> None:
    """Write one self-contained HTML page on how far a model can be trusted, and why it errs.

    Parameters
    ----------
    model : classifier, search or Pipeline
        Fitted, or loaded. Any classifier will do, such as a stack.
    X : frame, array-like or sparse matrix of shape (n_samples, n_columns)
        Rows that the model was not fitted on. On training rows, the page gives no verdict.
    y : array-like of shape (n_samples,)
        Their true labels.
    path : str or path
    """
    X = collected(X)
    opened = EncodedModel(model, X)
    encoded = opened.encode(X)
    given = column_or_1d(np.asarray(y, object))
    check_consistent_length(encoded, given)
    classes = opened.closed_set.classes_
    kept = np.flatnonzero(without_gaps(given, classes) != "")
    labels = as_classes(given[kept], classes)
    if not set(labels.tolist()) & set(classes.tolist()):
        raise ValueError(f"None of the labels, such as {given[0]!r}, is a class of the model.")

    whole = unwrap(model)
    finder = TrainingRowFinder(whole)
    if isinstance(whole.classifier, Classifier):
        is_open = opened.whole.classifier is whole.classifier
        finder.add(opened.whole.finish(encoded) if is_open else whole.transform(X))

    classifier = opened.whole.classifier
    fold = HeldOut.predicted(opened, encoded[kept], labels, places=pd.Index(kept + 1))
    evaluation = Evaluation.of(usual_metric(model, fold.predictions), [fold])
    evaluation = replace(evaluation, is_of_training=finder.are_training_rows())
    source = "" if evaluation.is_of_training else "They were given as held-out rows."
    record = {"Model": in_full(model), "Classifier": in_full(classifier)}
    write_report(evaluation, judge(model, [evaluation]), source, record, path)
