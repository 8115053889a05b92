"""Plots of models, searches and comparisons."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import (
    FuncFormatter,
    LogLocator,
    MaxNLocator,
    NullFormatter,
    PercentFormatter,
)
from sklearn.utils.validation import check_is_fitted

from duelsvm.core.arrays import Array
from duelsvm.evaluation.significance import SHARES, Measurements, beaten_in_rank, bonferroni_dunn
from duelsvm.models.prediction import Explanation, describe_side
from duelsvm.strategies.row_loop import STRATEGIES
from duelsvm.table.encoder import SECONDS_A_DAY
from duelsvm.table.pipeline import intake_of, last_step, unwrap
from duelsvm.table.values import reading_order

# What all the plots share: their canvas, their colours, and names that stay text.


BLUE, ORANGE, GREY = "#1f6fb2", "#d95f02", "#8a8f98"
LONGEST_NAME = 28


def plain_text(name: Any) -> str:
    """Shorten a user's name for something, and keep matplotlib from reading it as mathematics."""
    text = " ".join(str(name).split())
    if len(text) > LONGEST_NAME:
        text = f"{text[: LONGEST_NAME // 2]}…{text[-LONGEST_NAME // 2 + 1 :]}"
    return text.replace("$", r"\$")


def canvas(ax: Axes | None, width: float, height: float) -> tuple[Figure, Axes]:
    """Use the given axes, or make a figure that pyplot need not keep alive."""
    if ax is None:
        ax = Figure((width, height), dpi=130, layout="constrained").add_subplot()
    return cast(Figure, ax.figure), ax


def label_size(n_labels: int) -> float:
    """Choose a font size for a run of class names."""
    return 9 if n_labels <= 30 else 7


def name_ticks(ax: Axes, along: str, names: Sequence[Any], most: int = 120) -> None:
    """Put names at 0, 1, 2, ...: all of them, or every few if they could not be read."""
    step = -(-len(names) // most)
    labels = [plain_text(name) for name in names[::step]]
    upright = along == "x" and (len(labels) > 30 or max(map(len, labels)) > 3)
    axis = ax.xaxis if along == "x" else ax.yaxis
    axis.set_ticks(
        range(0, len(names), step), labels, fontsize=label_size(len(names)), rotation=90 * upright
    )


# Plots of one fitted model.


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
    children = model._record.referee.children.tolist()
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


# The leading columns' warps, in their own units.


N_COLUMNS, PER_ROW, N_BARS = 6, 3, 8


def _draw_curve(ax: Axes, knots: Array, heights: Array, is_date: bool) -> None:
    # The outermost knots are the extremes and beyond, which would squeeze the rest into a corner.
    shown = slice(2, -2) if knots[2] < knots[-3] else slice(1, -1)
    along = (knots[shown] * SECONDS_A_DAY).astype("datetime64[s]") if is_date else knots[shown]
    ax.plot(along, heights[shown] - heights[shown][0], color=BLUE, marker=".")
    ax.tick_params("x", labelrotation=30 * is_date)
    if not is_date:
        ax.xaxis.set_major_locator(MaxNLocator(5))


def _draw_bars(ax: Axes, names: list[str], sizes: Array) -> None:
    largest = np.argsort(-sizes, kind="stable")[:N_BARS]
    ax.bar(range(len(largest)), sizes[largest], color=BLUE)
    labels = [plain_text(names[k]) for k in largest]
    ax.set_xticks(range(len(largest)), labels, rotation=30, ha="right", fontsize=8)


def draw_warps(model: Any, importances: dict[str, float]) -> Figure:
    """Draw a curve for each column of numbers, and bars for the parts of any other."""
    whole = unwrap(model)
    (_, encoder), (_, warp) = whole.steps
    curves, columns = warp.curves_, intake_of(whole).output_columns()
    leading, n_curved = list(importances)[:N_COLUMNS], len(curves.knots)
    across, down = min(PER_ROW, len(leading)), -(-len(leading) // PER_ROW)
    figure = Figure((0.8 + 3.2 * across, 0.6 + 2.7 * down), dpi=130, layout="constrained")
    flags = range(n_curved - len(getattr(encoder, "gaps_", ())), n_curved)
    first = None
    for number, name in enumerate(leading, 1):
        ax = figure.add_subplot(down, across, number, sharey=first)
        first, own = first or ax, [k for k in columns[name] if k not in flags]
        if not own or own[0] >= n_curved:
            ax.text(0.5, 0.5, "sparse, and so only scaled", ha="center", transform=ax.transAxes)
            ax.set_xticks([])
        elif len(own) == 1 and name not in getattr(encoder, "categories_", ()):
            is_date = name in getattr(encoder, "dates_", ())
            _draw_curve(ax, curves.knots[own[0]], curves.heights[own[0]], is_date)
        else:
            parts = encoder.get_feature_names_out()[columns[name]]
            rises = curves.heights[columns[name], -2] - curves.heights[columns[name], 1]
            _draw_bars(ax, [part.removeprefix(f"{name}_") for part in parts], rises)
        ax.set_title(f"{plain_text(name)}: {importances[name]:.0%}", fontsize=10)
    figure.supylabel("distance, as the kernel sees it", fontsize=10)
    figure.suptitle("The steeper, the more a difference matters")
    return figure


# Plots of searches and comparisons.


NUMBERED_CELLS = 200


def _tick(value: Any) -> str:
    return (
        f"{value:.3g}"
        if isinstance(value, float) and value < 1000
        else plain_text(value).removesuffix(".0")
    )


def search_scores(search: Any, ax: Axes | None = None) -> Figure:
    """Plot a search's mean score over C and gamma, at the best of any other parameters."""
    check_is_fitted(search, "cv_results_")
    results = search.cv_results_
    metric = search.refit if isinstance(search.refit, str) and search.multimetric_ else "score"
    if f"mean_test_{metric}" not in results:
        raise ValueError("With several scores, refit must name the one to plot.")
    prefix, svm = last_step(search.estimator)
    if hasattr(svm, "estimator"):
        prefix, svm = f"{prefix}estimator__", svm.estimator
    fixed = {prefix + name: getattr(svm, name, "default") for name in ("C", "gamma")}
    cells: dict[tuple[Any, Any], float] = {}
    for setting, score in zip(results["params"], results[f"mean_test_{metric}"], strict=True):
        key = tuple((fixed | setting)[name] for name in fixed)
        cells[key] = np.fmax(cells.get(key, np.nan), score)
    cs, gammas = (
        sorted(
            set(values),
            key=lambda value: (type(value) in (str, tuple), str(type(value) is str), value),
        )
        for values in zip(*cells, strict=True)
    )
    grid = np.array([[cells.get((c, gamma), np.nan) for gamma in gammas] for c in cs])
    if np.isnan(grid).all():
        raise ValueError("The search finished no setting, so there is nothing to plot.")

    figure, ax = canvas(ax, max(5.5, 2.6 + 0.62 * len(gammas)), max(3.2, 1.6 + 0.42 * len(cs)))
    norm = PowerNorm(3, np.nanmin(grid), np.nanmax(grid) + 1e-9)  # The best scores matter most.
    image = ax.imshow(grid, cmap="Blues", norm=norm, origin="lower", aspect="auto")
    name = (
        search.scoring
        if isinstance(search.scoring, str)
        else "accuracy"
        if search.scoring is None
        else metric
    )
    if grid.size <= NUMBERED_CELLS:
        for i, j in np.argwhere(~np.isnan(grid)):
            colour = "white" if norm(grid[i, j]) > 0.6 else "black"
            ax.text(j, i, f"{grid[i, j]:.3f}", ha="center", va="center", color=colour, size=8)
    else:
        figure.colorbar(image, ax=ax)
    best = fixed | getattr(
        search, "best_params_", results["params"][results[f"rank_test_{metric}"].argmin()]
    )
    corner = gammas.index(best[f"{prefix}gamma"]) - 0.5, cs.index(best[f"{prefix}C"]) - 0.5
    ax.add_patch(
        Rectangle(
            corner, 1, 1, fill=False, edgecolor=ORANGE, linewidth=2.5, clip_on=False, zorder=3
        )
    )
    ax.set_xticks(range(len(gammas)), map(_tick, gammas), size=8)
    ax.set_yticks(range(len(cs)), map(_tick, cs), size=8)
    ax.set(
        xlabel="gamma", ylabel="C", title=f"Cross-validated {plain_text(name)}", facecolor="#ececec"
    )
    return figure


def critical_difference(
    comparison: Measurements | Any, ax: Axes | None = None, *, alpha: float = 0.05
) -> Figure:
    """Plot mean ranks, and the band within which a method does not differ from the best.

    It takes a comparison, or a (data sets, methods) table of scores.
    """
    scores = comparison.scores if isinstance(comparison, Measurements) else pd.DataFrame(comparison)
    test = bonferroni_dunn(scores, alpha)
    ranks = test.mean_ranks.sort_values(kind="stable")
    figure, ax = canvas(ax, 7, 1.5 + 0.32 * len(ranks))
    places, best = np.arange(len(ranks)), ranks.iloc[0]
    ax.axvspan(best, best + test.critical_difference, color=BLUE, alpha=0.12, linewidth=0)
    ax.hlines(places, 0.8, ranks, GREY, "dotted", linewidth=0.8)
    is_beaten = ranks.index.isin(beaten_in_rank(scores, alpha))
    ax.scatter(ranks, places, 45, np.where(is_beaten, ORANGE, BLUE), zorder=3)
    for place, rank in enumerate(ranks):
        ax.annotate(
            f"{rank:.2f}", (rank, place), (7, 0), textcoords="offset points", va="center", size=8
        )
    ax.set_yticks(places, map(plain_text, ranks.index))
    ax.set(xlim=(0.8, len(ranks) + 0.45), ylim=(len(ranks) - 0.4, -0.6), xticks=places + 1)
    ax.set_xlabel(f"mean rank over {len(scores)} data sets (1 is best)")
    title = f"Shaded: the critical difference, {test.critical_difference:.2f} at α = {alpha:g}"
    if test.differs.any() and not is_beaten.any():
        title += "\nIt does not apply, as Friedman's test finds no difference"
    ax.set_title(title, size=10)
    ax.spines[["top", "right"]].set_visible(False)
    return figure


def accuracy_vs_cost(
    comparison: Measurements, ax: Axes | None = None, *, cost: str = "predict_time"
) -> Figure:
    """Plot each method's mean score against a cost: "predict_time", "duels" or "fit_time"."""
    by_method = comparison.summary.groupby("method", sort=False)
    points = pd.DataFrame(
        {
            "cost": by_method[cost].agg(lambda costs: np.exp(np.log(costs).mean())),
            "score": by_method[comparison.metric].mean(),
        }
    ).dropna()
    points = points.sort_values(["score", "cost"])
    is_time = cost.endswith("time")
    costs = points["cost"] * (1000 if is_time else 1)
    figure, ax = canvas(ax, 7, max(3.8, 1.2 + 0.25 * len(points)))
    ax.scatter(costs, points["score"], 45, BLUE, zorder=3)
    # Names go in a column at the side: close methods, the usual case, would overprint.
    for place, (name, score) in enumerate(points["score"].items()):
        ax.annotate(
            plain_text(name),
            (costs[name], score),
            (1.03, (place + 0.5) / len(points)),
            textcoords="axes fraction",
            va="center",
            arrowprops={"arrowstyle": "-", "color": GREY, "linewidth": 0.6, "relpos": (0, 0.5)},
        )
    low, high = points["score"].agg(["min", "max"])
    margin = max(0.0025, (high - low) / 8)  # so that a trifling difference looks trifling
    ax.set(
        xscale="log",
        xlim=(costs.min() / 1.6, costs.max() * 1.6),
        ylim=(low - margin, high + margin),
    )
    ax.xaxis.set_major_locator(
        LogLocator(subs=(1, 2, 5) if costs.max() < 100 * costs.min() else (1,))
    )
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
    if comparison.metric in SHARES:
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    legend = (
        f"{cost.replace('_', ' ')} for a fold, ms" if is_time else f"{cost.replace('_', ' ')}, mean"
    )
    metric = plain_text(comparison.metric_name)
    ax.set(xlabel=legend, ylabel=metric, title=f"{metric.capitalize()} against cost")
    ax.spines[["top", "right"]].set_visible(False)
    return figure
