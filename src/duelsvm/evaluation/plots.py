"""Plots of one fitted model or search, and the canvas and colours that all the plots share.

Figures are made without pyplot, which would keep them alive and may need a display. Every name that
comes from the user passes through `plain_text`.
"""

import base64
import io
import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from duelsvm.core.arrays import Array
from duelsvm.evaluation.predictions import Confusions, Predictions, label_texts
from duelsvm.models.prediction import Explanation, describe_side
from duelsvm.search.metrics import Metric
from duelsvm.strategies.row_loop import STRATEGIES
from duelsvm.table.encoder import SECONDS_A_DAY
from duelsvm.table.pipeline import last_step, schema_of, type_of, unwrap
from duelsvm.table.values import reading_order

BLUE = "#1f6fb2"
ORANGE = "#d95f02"
GREY = "#8a8f98"

LONGEST_NAME = 28
FEW_CLASSES = 30  # Up to here, names have the full size, and a matrix has room for its counts.


def plain_text(name: object) -> str:
    """Shorten a user's name for something, and keep matplotlib from reading it as mathematics."""
    text = " ".join(str(name).split())
    if len(text) > LONGEST_NAME:
        text = f"{text[: LONGEST_NAME // 2]}…{text[-LONGEST_NAME // 2 + 1 :]}"
    return text.replace("$", r"\$")


def canvas(ax: Axes | None, width: float, height: float) -> tuple[Figure, Axes]:
    """Use the given axes, or make a figure of so many inches."""
    if ax is None:
        ax = Figure((width, height), dpi=130, layout="constrained").add_subplot()
    return cast(Figure, ax.figure), ax


def embedded(figure: Figure) -> str:
    """Give a picture as an address that holds it."""
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=160, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def _name_ticks(axis: Axis, names: Sequence[object]) -> None:
    """Put names at 0, 1, 2, ...: all of them, or every few, as over 120 could not be read."""
    step = math.ceil(len(names) / 120)
    labels = [plain_text(name) for name in names[::step]]
    is_crowded = len(labels) > FEW_CLASSES or max(map(len, labels)) > 3
    rotation = 90 if isinstance(axis, XAxis) and is_crowded else 0
    size = 9 if len(names) <= FEW_CLASSES else 7
    axis.set_ticks(range(0, len(names), step), labels, fontsize=size, rotation=rotation)


def _inches_for(n_classes: int) -> float:
    """Give the length that so many class names need."""
    n_large = min(n_classes, FEW_CLASSES)
    return float(np.clip(0.3 * n_large + 0.06 * (n_classes - n_large), 3, 13))


def _fitted_classifier(model: BaseEstimator) -> Any:
    classifier = unwrap(model).classifier
    check_is_fitted(classifier)
    return classifier


def _draw_class_matrix(
    values: Array, classes: Sequence[object], legend: str, ax: Axes | None
) -> tuple[Figure, Axes]:
    side = _inches_for(len(classes))
    figure, ax = canvas(ax, side + 2.6, side + 1.6)
    # The square root lets small values show beside large ones.
    image = ax.imshow(values, cmap="Blues", norm=PowerNorm(0.5, 0, np.nanmax(values) or 1))
    figure.colorbar(image, ax=ax, label=legend, format=PercentFormatter(1), shrink=0.7)
    _name_ticks(ax.xaxis, classes)
    _name_ticks(ax.yaxis, classes)
    return figure, ax


def draw_confusion(counts: pd.DataFrame, ax: Axes | None = None) -> Figure:
    """Draw a square frame of counts: true classes down, predicted ones across."""
    values = counts.to_numpy()
    shares = values / np.maximum(values.sum(axis=1, keepdims=True), 1)
    figure, ax = _draw_class_matrix(shares, counts.index.tolist(), "share of the true class", ax)
    if len(values) <= FEW_CLASSES:
        size = 9 if len(values) <= 10 else 7
        for i, j in np.argwhere(values):
            colour = "white" if shares[i, j] > 0.35 * shares.max() else "black"
            ax.text(j, i, str(values[i, j]), ha="center", va="center", color=colour, size=size)
    accuracy = values.trace() / values.sum()
    ax.set(xlabel="predicted", ylabel="true", title=f"Confusion matrix: {accuracy:.1%} right")
    return figure


def confusion_matrix(model: BaseEstimator, X: Any, y: ArrayLike, ax: Axes | None = None) -> Figure:
    """Plot which classes a model takes for which, on the given rows."""
    predictions = Predictions.of_labels(np.sort(label_texts(model.classes_)), y, model.predict(X))
    return draw_confusion(Confusions(predictions.classes, [predictions]).matrix(), ax)


def pair_errors(model: BaseEstimator, ax: Axes | None = None) -> Figure:
    """Plot each pair's estimated error: the dark cells are the classes hardest to tell apart."""
    svm = _fitted_classifier(model)
    order = reading_order(svm.classes_)
    errors = svm.pair_errors_[np.ix_(order, order)]
    classes = svm.classes_[order].tolist()
    legends = {
        "cv": "cross-validated error",
        "support": "support vectors",
        "margin": "‖w‖, of the largest",
    }
    figure, ax = _draw_class_matrix(errors, classes, legends[svm.pair_error], ax)
    ax.set_title("Pair errors")
    return figure


def class_tree(model: BaseEstimator, ax: Axes | None = None) -> Figure:
    """Plot the tree of a "bdt" or "apbdt" model. Each fork is one duel."""
    svm = _fitted_classifier(model)
    children = svm._record.referee.children.tolist()
    if not children:
        trees = " and ".join(repr(name) for name, it in STRATEGIES.items() if it.family.grow_tree)
        raise ValueError(f"Strategy {svm.strategy!r} has no tree; {trees} do.")

    # Walk the tree for each node's depth, and the order of the leaves. Class k's leaf is ~k.
    depth = {0: 0}
    leaves = []
    pending = [0]
    while pending:
        node = pending.pop()
        if node < 0:
            leaves.append(node)
        else:
            depth.update(dict.fromkeys(children[node], depth[node] + 1))
            pending += reversed(children[node])

    # A fork stands halfway between its children, whose numbers are higher than its own.
    figure, ax = canvas(ax, 7, _inches_for(len(leaves)) * 0.85 + 1)
    height: dict[int, float] = {leaf: place for place, leaf in enumerate(leaves)}
    for node in reversed(range(len(children))):
        first, second = children[node]
        height[node] = (height[first] + height[second]) / 2
        across = [depth[first], depth[node], depth[node], depth[second]]
        down = [height[first], height[first], height[second], height[second]]
        ax.plot(across, down, color=BLUE, linewidth=1.2)

    ends = [depth[leaf] for leaf in leaves]
    right = max(ends) + 0.3
    ax.hlines(range(len(leaves)), ends, right, GREY, "dotted", linewidth=0.7)
    ax.scatter(ends, range(len(leaves)), 10, BLUE)
    ax.yaxis.tick_right()
    _name_ticks(ax.yaxis, [svm.classes_[~leaf] for leaf in leaves])
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlim=(-0.2, right), ylim=(len(leaves) - 0.4, -0.6))
    ax.set(xlabel="duels from the root", title="Class tree")
    ax.spines[["top", "left", "right"]].set_visible(False)
    return figure


def _draw_one_duel(explanation: Explanation, ax: Axes | None) -> Figure:
    """Draw the only score there is, on the line between the two classes."""
    duel = explanation[0]
    figure, ax = canvas(ax, 6, 1.9)
    ax.barh(0, duel.score, 0.4, color=BLUE)
    ax.axvline(0, color=GREY)
    reach = max(1.5, 1.2 * abs(duel.score))
    ax.set(xlim=(-reach, reach), ylim=(-0.6, 0.6), yticks=[])
    left = plain_text(describe_side(duel.second))
    right = plain_text(describe_side(duel.first))
    ax.set_xlabel(f"← {left}      score      {right} →")
    ax.set_title(f"The one duel chose {plain_text(explanation.prediction)}", loc="left")
    ax.spines[["top", "left", "right"]].set_visible(False)
    return figure


def draw_explanation(
    explanation: Explanation, classes: Sequence[object], ax: Axes | None = None
) -> Figure:
    """Draw duels in the order played, each as a line between its sides' classes."""
    n_duels = len(explanation)
    if not n_duels:
        raise ValueError("That row's cell has one class, so there are no duels to plot.")
    if len(classes) == 2:
        return _draw_one_duel(explanation, ax)
    classes = [classes[number] for number in reading_order(classes)]
    places = {label: place for place, label in enumerate(classes)}

    # There is a mark for each class on each side of each duel.
    records = []
    for number, duel in enumerate(explanation, 1):
        first_won = duel.score > 0
        for side, has_won in ((duel.first, first_won), (duel.second, not first_won)):
            labels = side if isinstance(side, tuple) else [side]
            records += [(number, places[label], has_won) for label in labels]
    marks = pd.DataFrame(records, columns=["duel", "place", "has_won"])
    won = marks[marks["has_won"]]
    lost = marks[~marks["has_won"]]
    spans = marks.groupby("duel")["place"].agg(["min", "max"])

    width = float(np.clip(3 + 0.16 * n_duels, 5.5, 14))
    figure, ax = canvas(ax, width, _inches_for(len(classes)) * 0.85 + 1.4)
    ax.vlines(spans.index, spans["min"], spans["max"], GREY, linewidth=0.6, zorder=1)
    size = 28 if max(n_duels, len(classes)) <= 60 else 10
    ax.scatter(won["duel"], won["place"], size, BLUE, label="won")
    ax.scatter(lost["duel"], lost["place"], size, ORANGE, marker="x", linewidths=1, label="lost")
    chosen = places[explanation.prediction]
    ax.axhspan(chosen - 0.5, chosen + 0.5, color=BLUE, alpha=0.12, linewidth=0)
    _name_ticks(ax.yaxis, classes)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(ylim=(len(classes) - 0.4, -0.6), xlabel="duel")
    ax.set_title(f"{explanation.strategy} chose {plain_text(explanation.prediction)}", loc="left")
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderaxespad=0)
    return figure


def duels_played(model: BaseEstimator, row: Any, ax: Axes | None = None) -> Figure:
    """Plot the duels that the strategy plays for one row, with their winners and losers."""
    whole = unwrap(model)
    if whole.steps:
        row = whole.transform(row if np.ndim(row) == 2 else pd.DataFrame([row]))
    classifier = _fitted_classifier(model)
    return draw_explanation(classifier.explain(row), classifier.classes_.tolist(), ax)


def _draw_warp(
    ax: Axes, encoder: BaseEstimator, warp: BaseEstimator, name: str, features: Array
) -> None:
    """Draw a curve for a column of numbers, and bars for the features of any other."""
    curves = warp.curves_
    n_curved = len(curves.knots)
    gap_flags = range(n_curved - len(getattr(encoder, "gaps_", ())), n_curved)
    own = [feature for feature in features if feature not in gap_flags]
    is_text = name in getattr(encoder, "categories_", ())
    if not own or (own[0] >= n_curved and not is_text):
        ax.text(0.5, 0.5, "sparse, and so only scaled", ha="center", transform=ax.transAxes)
        ax.set_xticks([])
    elif len(own) == 1 and not is_text:
        knots = curves.knots[own[0]]
        # The outermost knots are the extremes and beyond, which would squeeze the rest together.
        shown = slice(2, -2) if knots[2] < knots[-3] else slice(1, -1)
        knots = knots[shown]
        heights = curves.heights[own[0], shown]
        if name in getattr(encoder, "dates_", ()):
            knots = (knots * SECONDS_A_DAY).astype("datetime64[s]")
            ax.tick_params("x", labelrotation=30)
        else:
            ax.xaxis.set_major_locator(MaxNLocator(5))
        ax.plot(knots, heights - heights[0], color=BLUE, marker=".")
    else:
        rises = curves.rises[features]
        largest = np.argsort(-rises, kind="stable")[:8]
        names = encoder.get_feature_names_out()[features][largest]
        labels = [plain_text(each.removeprefix(f"{name}_")) for each in names]
        ax.bar(range(len(largest)), rises[largest], color=BLUE)
        ax.set_xticks(range(len(largest)), labels, rotation=30, ha="right", fontsize=8)


def warps(model: BaseEstimator) -> Figure:
    """Plot an automatic model's warps of the six columns that matter most, on one scale."""
    whole = unwrap(model)
    if [type_of(step) for _, step in whole.steps[1:]] != ["warp"]:
        raise ValueError("Only an automatic model has warps to plot.")
    encoder, warp = (step for _, step in whole.steps)
    columns = schema_of(whole).output_columns()
    importances = whole.origin.importances or {}  # A model of version 0.3 has none.
    leading = [name for name in importances or columns if name in columns][:6]
    across = min(3, len(leading))
    down = math.ceil(len(leading) / across)
    figure = Figure((0.8 + 3.2 * across, 0.6 + 2.7 * down), dpi=130, layout="constrained")
    for number, name in enumerate(leading, 1):
        first = figure.axes[0] if figure.axes else None
        ax = figure.add_subplot(down, across, number, sharey=first)
        _draw_warp(ax, encoder, warp, name, columns[name])
        share = f": {importances[name]:.0%}" if importances else ""
        ax.set_title(plain_text(name) + share, fontsize=10)
    figure.supylabel("distance, as the kernel sees it", fontsize=10)
    figure.suptitle("The steeper, the more a difference matters")
    return figure


def _tick(value: object) -> str:
    if isinstance(value, float) and value < 1000:
        return f"{value:.3g}"
    return plain_text(value).removesuffix(".0")


def _in_order(values: set[Any]) -> list[Any]:
    """Sort a parameter's values: numbers, then tuples, then words such as "scale"."""
    return sorted(values, key=lambda it: (isinstance(it, str), isinstance(it, tuple), it))


def _c_and_gamma(search: BaseEstimator, setting: dict[str, Any]) -> tuple[Any, ...]:
    """Give the C and the gamma of one of a search's settings, whether or not they were tuned."""
    prefix, svm = last_step(search.estimator)
    if hasattr(svm, "estimator"):
        prefix += "estimator__"
        svm = svm.estimator
    return tuple(setting.get(prefix + it, getattr(svm, it, "default")) for it in ("C", "gamma"))


def search_scores(search: BaseEstimator, ax: Axes | None = None) -> Figure:
    """Plot a search's mean score over C and gamma, at the best of any other parameters."""
    check_is_fitted(search, "cv_results_")
    results = search.cv_results_
    metric = search.refit if isinstance(search.refit, str) and search.multimetric_ else "score"
    if f"mean_test_{metric}" not in results:
        raise ValueError("With several scores, refit must name the one to plot.")

    cells: dict[tuple[Any, ...], float] = {}
    for setting, score in zip(results["params"], results[f"mean_test_{metric}"], strict=True):
        cell = _c_and_gamma(search, setting)
        cells[cell] = np.fmax(cells.get(cell, np.nan), score)
    cs = _in_order({c for c, _ in cells})
    gammas = _in_order({gamma for _, gamma in cells})
    grid = np.array([[cells.get((c, gamma), np.nan) for gamma in gammas] for c in cs])
    if np.isnan(grid).all():
        raise ValueError("The search finished no setting, so there is nothing to plot.")

    figure, ax = canvas(ax, max(5.5, 2.6 + 0.62 * len(gammas)), max(3.2, 1.6 + 0.42 * len(cs)))
    norm = PowerNorm(3, np.nanmin(grid), np.nanmax(grid) + 1e-9)  # The best scores matter most.
    image = ax.imshow(grid, cmap="Blues", norm=norm, origin="lower", aspect="auto")
    if grid.size <= 200:  # There is room to write each score.
        for i, j in np.argwhere(~np.isnan(grid)):
            colour = "white" if norm(grid[i, j]) > 0.6 else "black"
            ax.text(j, i, f"{grid[i, j]:.3f}", ha="center", va="center", color=colour, size=8)
    else:
        figure.colorbar(image, ax=ax)

    first_in_rank = results["params"][results[f"rank_test_{metric}"].argmin()]
    c, gamma = _c_and_gamma(search, getattr(search, "best_params_", first_in_rank))
    corner = gammas.index(gamma) - 0.5, cs.index(c) - 0.5
    ax.add_patch(Rectangle(corner, 1, 1, fill=False, ec=ORANGE, lw=2.5, clip_on=False, zorder=3))

    if isinstance(search.scoring, str | Metric | None):
        metric = Metric.of(search.scoring).name
    ax.set_xticks(range(len(gammas)), map(_tick, gammas), size=8)
    ax.set_yticks(range(len(cs)), map(_tick, cs), size=8)
    ax.set(xlabel="gamma", ylabel="C", title=f"Cross-validated {plain_text(metric)}")
    ax.set_facecolor("#ececec")
    return figure
