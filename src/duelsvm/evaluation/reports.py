"""Self-contained HTML pages: on one model, and on a comparison."""

import base64
import io
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jinja2
import joblib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.metrics import roc_curve
from sklearn.utils import check_consistent_length, column_or_1d

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.sparse import with_columns_from
from duelsvm.evaluation import answers as class_scores
from duelsvm.evaluation.answers import Answers, label_texts, wilson
from duelsvm.evaluation.plots import (
    BLUE,
    GREY,
    ORANGE,
    accuracy_vs_cost,
    canvas,
    critical_difference,
    plain_text,
)
from duelsvm.evaluation.reasons import Probe, Reasoner
from duelsvm.evaluation.shared_fits import in_full, versions
from duelsvm.evaluation.significance import (
    SHARES,
    Measurements,
    beaten_on_folds,
    leaders,
    pair_level,
    win_draw_loss,
)
from duelsvm.formats.output import PathLike, replacing
from duelsvm.models.classifier import Classifier
from duelsvm.models.kernel_classifier import named_costs
from duelsvm.search.importance import MAX_COLUMNS
from duelsvm.search.metrics import COST, Metric
from duelsvm.table.labels import as_classes

# Rows that a model has not seen, together with that model.


class HeldOutRows(NamedTuple):
    """`X` is as the model's first step gives it."""

    probe: Probe
    X: Matrix
    answers: Answers
    places: pd.Index | None = None
    """Where each row is in the user's table, if that is known. Its name is "row" or "line"."""

    @classmethod
    def asked(
        cls,
        model: Any,
        X: Matrix,
        y: Any,
        weights: Any,
        groups: Any,
        places: pd.Index | None = None,
    ) -> "HeldOutRows":
        """Ask a model, leaving any refusals aside."""
        probe = Probe(model)
        return cls(
            probe, X, Answers.of(probe.closed, probe.whole.finish(X), y, weights, groups), places
        )


# What the reports share. A page escapes all text, and loads nothing from outside.


def embedded(figure: Figure) -> str:
    """Give a picture as an address that holds it."""
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=160, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def render_page(template: str, **values: Any) -> str:
    """Fill a template in."""
    loader = jinja2.PackageLoader(__package__)
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    return pages.get_template(template).render(**values)


# The figures of a model's report. They are small, so that a phone can show them whole.


COLOURS = (BLUE, ORANGE, "#1b9e77", "#7570b3")


def _of_shares(across: str, up: str) -> tuple[Figure, Axes]:
    figure, ax = canvas(None, 4.2, 3.5)
    ax.set(xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_formatter(PercentFormatter(1))
    ax.grid(alpha=0.25)
    return figure, ax


def draw_reliability(said: Array, happened: Array, intervals: Array) -> Figure:
    """Draw how often something happened, against the probability that it was given."""
    figure, ax = _of_shares("what the model said", "how often it was so")
    ax.plot([0, 1], [0, 1], color=GREY, linestyle="--")
    ax.errorbar(said, happened, np.abs(intervals.T - happened), fmt="o", color=BLUE)
    return figure


def draw_trades(curves: Mapping[str, tuple[Array, Array, tuple[float, float]]]) -> Figure:
    """Draw some classes' misses against their false alarms, with a dot where the model stands."""
    figure, ax = _of_shares("false alarms, of the other rows", "misses, of the class's rows")
    lines = []
    for (alarms, misses, now), colour in zip(curves.values(), COLOURS, strict=False):
        lines += ax.plot(alarms, misses, color=colour)
        ax.plot(*now, "o", color=colour)
    if len(curves) > 1:  # Among many classes, false alarms are all small.
        reach = min(1, max(0.02, *(5 * now[0] for _, _, now in curves.values())))
        ax.set_xlim(-0.02 * reach, 1.02 * reach)
    ax.legend(lines, list(map(plain_text, curves)), fontsize=8)
    return figure


def draw_dependence(values: list[Any], curves: Mapping[str, Array]) -> Figure:
    """Draw how some classes' mean probabilities move with a column's value."""
    figure, ax = canvas(None, 3.4, 2.9)
    are_numbers = not any(isinstance(it, str) for it in values)
    along, lines = values if are_numbers else list(range(len(values))), []
    for shares, colour in zip(curves.values(), COLOURS, strict=False):
        lines += ax.plot(along, shares, ".-" if are_numbers else "o", color=colour)
    if are_numbers:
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


# The parts of a model's report that need only its answers.


N_BINS, ROWS_A_BIN = 10, 30
BELIEVABLE = 0.03  # the mean gap between what was said and what happened, beyond chance
CATCH_RATES = (0.5, 0.8, 0.9, 0.95)


def confusions(answers: Answers, is_weighted: bool) -> pd.DataFrame:
    """Count the rows, or add up their weights, by true and predicted class."""
    weights = pd.Series(answers.weights if is_weighted else np.ones(len(answers.labels), np.int64))
    pairs = weights.groupby([answers.labels, answers.predicted]).sum().to_dict()
    return class_scores.confusion(Counter(pairs), list(answers.classes))


def watched_classes(classes: pd.DataFrame, answers: Answers, costs: dict[str, float]) -> list[str]:
    """Choose what the figures show: the dearer or rarer of two classes, or the hardest of more."""
    own = classes[classes.index.isin(answers.classes) & (classes["rows"] > 0)]
    if len(answers.classes) == 2:
        return sorted(own.index, key=lambda it: (-costs.get(it, 1), own["rows"][it]))[:1]
    return list(own["f1"].nsmallest(len(COLOURS)).index)


def reliability(answers: Answers, watched: list[str]) -> dict[str, Any] | None:
    """Hold the probabilities against what happened, in bins of as many rows."""
    if not (answers.probabilities.shape[1] and watched):
        return None
    event = (
        np.full(len(answers.labels), watched[0]) if len(answers.classes) == 2 else answers.predicted
    )
    chances = answers.probabilities[np.arange(len(event)), answers.classes.searchsorted(event)]
    order = np.argsort(chances, kind="stable")
    order = order[answers.weights[order] > 0]
    bins = np.array_split(order, np.clip(len(order) // ROWS_A_BIN, 1, N_BINS))
    said, happened = (
        np.array([np.average(values[it], weights=answers.weights[it]) for it in bins])
        for values in (chances, answers.labels == event)
    )
    intervals = np.array([wilson(share, len(it)) for share, it in zip(happened, bins, strict=True)])
    return {
        "label": watched[0] if len(answers.classes) == 2 else None,
        "gap": np.abs(said - happened).mean(),
        "is_too_few": len(bins) < 3,
        "is_believable": np.abs(said - said.clip(*intervals.T)).mean() < BELIEVABLE,
        "figure": embedded(draw_reliability(said, happened, intervals)),
    }


def trade(answers: Answers, watched: list[str]) -> dict[str, Any] | None:
    """Show what catching more of a class would cost in false alarms."""
    scores, curves = answers.probabilities if answers.probabilities.shape[1] else answers.scores, {}
    for label in watched:
        is_own, weights = answers.labels == label, answers.weights
        if weights[is_own].any() and weights[~is_own].any():
            alarms, caught, _ = roc_curve(
                is_own, scores[:, answers.classes.searchsorted(label)], sample_weight=weights
            )
            alarmed, hit = (
                np.average(answers.predicted[it] == label, weights=weights[it])
                for it in (~is_own, is_own)
            )
            curves[label] = alarms, 1 - caught, (alarmed, 1 - hit)
    if not curves:
        return None
    label, (alarms, misses, now) = next(iter(curves.items()))
    return {
        "label": label,
        "now": now,
        "options": [(rate, alarms[np.argmax(1 - misses >= rate)]) for rate in CATCH_RATES],
        "figure": embedded(draw_trades(curves)),
    }


# The parts of a model's report that ask the model more: about columns, and about mistakes.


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


# One model's report, for a reader who knows the business and not SVMs.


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
    counts, totals = (confusions(answers, is_weighted) for is_weighted in (False, True))
    classes = class_scores.by_class(totals).assign(rows=counts.sum(axis=1))
    watched, leading = (
        watched_classes(classes, answers, costs),
        leading_columns_of(folds),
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
        reliability=reliability(answers, watched),
        trade=trade(answers, watched),
        leading=leading,
        dependence=dependence(folds[-1], [name for name, _ in leading], watched),
        mistakes=surest_mistakes(folds),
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


# A comparison as one self-contained HTML page.


def render_report(comparison: Measurements) -> str:
    """Give the page. Names are escaped, and the figures are embedded."""
    scores, metric = comparison.scores, comparison.metric
    best = {name: leaders(row) for name, row in scores.iterrows()}
    beaten = {name: beaten_on_folds(by_fold) for name, by_fold in comparison.by_fold.items()}
    tables: dict[Any, list[dict[str, Any]]] = {}
    for row in comparison.summary.to_dict("records"):
        dataset, method = row["dataset"], row["method"]
        row["score"], row["spread"] = map(comparison.written, (row[metric], row[f"{metric}_std"]))
        row["is_best"], row["is_beaten"] = method in best[dataset], method in beaten[dataset]
        tables.setdefault(dataset, []).append(row)
    records = None
    if scores.shape[1] > 1:
        records = win_draw_loss(comparison.folds, pair_level(scores.shape[1]), metric=metric)
    figures = {"Score against prediction time": accuracy_vs_cost(comparison)}
    if min(scores.shape) > 1:
        figures = {
            "Mean ranks and the critical difference": critical_difference(comparison)
        } | figures
    return render_page(
        "comparison.html",
        verdict=comparison.verdict,
        metric=comparison.metric_name,
        others=[name for name in SHARES if name != metric],
        tables=tables,
        scores=scores,
        records=records,
        figures={caption: embedded(figure) for caption, figure in figures.items()},
        record=comparison.record,
    )
