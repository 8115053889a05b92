"""Plots of searches and comparisons."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, PercentFormatter
from sklearn.utils.validation import check_is_fitted

from duelsvm.evaluation.canvas import BLUE, GREY, ORANGE, canvas, plain_text
from duelsvm.evaluation.measurements import SHARES, Measurements
from duelsvm.evaluation.significance import bonferroni_dunn
from duelsvm.evaluation.verdict import beaten_in_rank
from duelsvm.steps.unwrapping import last_step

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
