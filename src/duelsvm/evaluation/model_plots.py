"""Plots of one fitted model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.utils.validation import check_is_fitted

from duelsvm.columns.values import reading_order
from duelsvm.core.arrays import Array
from duelsvm.estimators.explanation import Explanation, describe_side
from duelsvm.estimators.protocol import fitted_of
from duelsvm.evaluation.canvas import BLUE, GREY, ORANGE, canvas, name_ticks, plain_text
from duelsvm.steps.unwrapping import unwrap
from duelsvm.strategies.catalogue import STRATEGIES

NUMBERED_CLASSES = 30  # up to here, a confusion matrix has room for its counts


def _classifier(model: Any) -> Any:
    check_is_fitted(model := unwrap(model).classifier)
    return model


def _extent(n_classes: int) -> float:
    """Give the inches that so many class names need."""
    return float(np.clip(0.3 * min(n_classes, 30) + 0.06 * max(0, n_classes - 30), 3, 13))


def _class_matrix(
    values: Array, classes: Sequence[Any], legend: str, ax: Axes | None
) -> tuple[Figure, Axes]:
    side = _extent(len(classes))
    figure, ax = canvas(ax, side + 2.6, side + 1.6)
    # The square root lets small values show beside large ones.
    image = ax.imshow(values, cmap="Blues", norm=PowerNorm(0.5, 0, np.nanmax(values) or 1))
    figure.colorbar(image, ax=ax, label=legend, format=PercentFormatter(1), shrink=0.7)
    name_ticks(ax, "x", classes)
    name_ticks(ax, "y", classes)
    return figure, ax


def draw_confusion(counts: pd.DataFrame, ax: Axes | None = None) -> Figure:
    """Draw a square frame of counts: true classes down, predicted ones across."""
    values = counts.to_numpy()
    shares = values / np.maximum(values.sum(axis=1, keepdims=True), 1)
    figure, ax = _class_matrix(shares, counts.index.tolist(), "share of the true class", ax)
    if len(values) <= NUMBERED_CLASSES:
        for i, j in np.argwhere(values):
            colour = "white" if shares[i, j] > 0.35 * shares.max() else "black"
            size = 9 if len(values) <= 10 else 7
            ax.text(j, i, str(values[i, j]), ha="center", va="center", color=colour, size=size)
    accuracy = values.trace() / values.sum()
    ax.set(xlabel="predicted", ylabel="true", title=f"Confusion matrix: {accuracy:.1%} right")
    return figure


def confusion_matrix(model: Any, X: Any, y: Any, ax: Axes | None = None) -> Figure:
    """Plot which classes a model takes for which, on the given rows."""
    true, predicted = (np.asarray(labels).astype(str) for labels in (y, model.predict(X)))
    classes = pd.unique(np.concatenate([np.asarray(model.classes_).astype(str), true]))
    classes = classes[reading_order(classes)]
    return draw_confusion(
        pd.crosstab(true, predicted).reindex(index=classes, columns=classes, fill_value=0), ax
    )


def pair_errors(model: Any, ax: Axes | None = None) -> Figure:
    """Plot each pair's estimated error: the dark cells are the classes hardest to tell apart."""
    model = _classifier(model)
    legends = {
        "cv": "cross-validated error",
        "support": "support vectors",
        "margin": "‖w‖, of the largest",
    }
    order = reading_order(model.classes_)
    errors, classes = model.pair_errors_[np.ix_(order, order)], model.classes_[order].tolist()
    figure, ax = _class_matrix(errors, classes, legends[model.pair_error], ax)
    ax.set_title("Pair errors")
    return figure


def class_tree(model: Any, ax: Axes | None = None) -> Figure:
    """Plot the tree of a "bdt" or "apbdt" model. Each fork is one duel."""
    model = _classifier(model)
    children = fitted_of(model).referee.children.tolist()
    if not children:
        trees = " and ".join(repr(name) for name, it in STRATEGIES.items() if it.family.grow_tree)
        raise ValueError(f"Strategy {model.strategy!r} has no tree; {trees} do.")
    depth, leaves, pending = {0: 0}, [], [0]
    while pending:
        if (node := pending.pop()) < 0:
            leaves.append(node)
        else:
            depth.update(dict.fromkeys(children[node], depth[node] + 1))
            pending += reversed(children[node])
    height: dict[int, float] = {leaf: place for place, leaf in enumerate(leaves)}
    deepest = max(depth.values())
    figure, ax = canvas(ax, 7, _extent(len(leaves)) * 0.85 + 1)
    for node in reversed(range(len(children))):
        first, second = children[node]
        height[node] = (height[first] + height[second]) / 2
        across = [depth[first], depth[node], depth[node], depth[second]]
        ax.plot(across, [height[first]] * 2 + [height[second]] * 2, color=BLUE, linewidth=1.2)
    ends = [depth[leaf] for leaf in leaves]
    ax.hlines(range(len(leaves)), ends, deepest + 0.3, GREY, "dotted", linewidth=0.7)
    ax.scatter(ends, range(len(leaves)), 10, BLUE)
    ax.yaxis.tick_right()
    name_ticks(ax, "y", [model.classes_[~leaf] for leaf in leaves])
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlim=(-0.2, deepest + 0.3), ylim=(len(leaves) - 0.4, -0.6))
    ax.set(xlabel="duels from the root", title="Class tree")
    ax.spines[["top", "left", "right"]].set_visible(False)
    return figure


def _draw_one_duel(explanation: Explanation, ax: Axes | None) -> Figure:
    """Draw the only score there is, on the line between the two classes."""
    duel, (figure, ax) = explanation[0], canvas(ax, 6, 1.9)
    reach = max(1.5, 1.2 * abs(duel.score))
    ax.barh(0, duel.score, 0.4, color=BLUE)
    ax.axvline(0, color=GREY)
    sides = (plain_text(describe_side(side)) for side in (duel.second, duel.first))
    ax.set(
        xlim=(-reach, reach),
        ylim=(-0.6, 0.6),
        yticks=[],
        xlabel="← {}      score      {} →".format(*sides),
    )
    ax.set_title(f"The one duel chose {plain_text(explanation.prediction)}", loc="left")
    ax.spines[["top", "left", "right"]].set_visible(False)
    return figure


def draw_explanation(
    explanation: Explanation, classes: Sequence[Any], ax: Axes | None = None
) -> Figure:
    """Draw duels in the order played, each as a line between its sides' classes."""
    if not len(explanation):
        raise ValueError("That row's cell has one class, so there are no duels to plot.")
    classes = [classes[number] for number in reading_order(classes)]
    if len(classes) == 2:
        return _draw_one_duel(explanation, ax)
    place = {label: number for number, label in enumerate(classes)}
    figure, ax = canvas(
        ax, float(np.clip(3 + 0.16 * len(explanation), 5.5, 14)), _extent(len(classes)) * 0.85 + 1.4
    )
    marks: dict[bool, list[tuple[int, int]]] = {True: [], False: []}
    for number, duel in enumerate(explanation, 1):
        for side, won in ((duel.first, duel.score > 0), (duel.second, not duel.score > 0)):
            marks[won] += [
                (number, place[label]) for label in (side if isinstance(side, tuple) else [side])
            ]
    lines = pd.DataFrame(marks[True] + marks[False]).groupby(0)[1]
    ax.vlines(lines.min().index, lines.min(), lines.max(), GREY, linewidth=0.6, zorder=1)
    size = 28 if max(len(explanation), len(classes)) <= 60 else 10
    winners, losers = np.transpose(marks[True]), np.transpose(marks[False])
    ax.scatter(winners[0], winners[1], size, BLUE, label="won")
    ax.scatter(losers[0], losers[1], size, ORANGE, marker="x", linewidths=1, label="lost")
    chosen = place[explanation.prediction]
    ax.axhspan(chosen - 0.5, chosen + 0.5, color=BLUE, alpha=0.12, linewidth=0)
    name_ticks(ax, "y", classes)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(ylim=(len(classes) - 0.4, -0.6), xlabel="duel")
    ax.set_title(f"{explanation.strategy} chose {plain_text(explanation.prediction)}", loc="left")
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderaxespad=0)
    return figure


def duels_played(model: Any, row: Any, ax: Axes | None = None) -> Figure:
    """Plot the duels that the strategy plays for one row, with their winners and losers."""
    if (whole := unwrap(model)).steps:
        row = whole.transform(row if np.ndim(row) == 2 else pd.DataFrame([row]))
    classifier = _classifier(model)
    return draw_explanation(classifier.explain(row), classifier.classes_.tolist(), ax)
