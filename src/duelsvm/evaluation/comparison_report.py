"""A comparison's two plots, and the HTML page that holds them with its tables."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter
from numpy.typing import ArrayLike

from duelsvm.evaluation import conclusions
from duelsvm.evaluation.conclusions import SHARES, Measurements
from duelsvm.evaluation.pages import write_page
from duelsvm.evaluation.plots import BLUE, GREY, ORANGE, canvas, embedded, plain_text
from duelsvm.evaluation.significance import bonferroni_dunn, win_draw_loss
from duelsvm.formats.output import PathLike


def critical_difference(
    comparison: Measurements | ArrayLike, ax: Axes | None = None, *, alpha: float = 0.05
) -> Figure:
    """Plot mean ranks, and the band within which a method does not differ from the best.

    It takes a comparison, or a (data sets, methods) table of scores.
    """
    scores = comparison.scores if isinstance(comparison, Measurements) else pd.DataFrame(comparison)
    test = bonferroni_dunn(scores, alpha)
    ranks = pd.Series(test.mean_ranks).sort_values(kind="stable")
    is_beaten = ranks.index.isin(conclusions.beaten_in_rank(scores, alpha))
    places = np.arange(len(ranks))

    figure, ax = canvas(ax, 7, 1.5 + 0.32 * len(ranks))
    best = ranks.iloc[0]
    ax.axvspan(best, best + test.critical_difference, color=BLUE, alpha=0.12, linewidth=0)
    ax.hlines(places, 0.8, ranks, GREY, "dotted", linewidth=0.8)
    ax.scatter(ranks, places, 45, np.where(is_beaten, ORANGE, BLUE), zorder=3)
    for place, rank in enumerate(ranks):
        text = f"{rank:.2f}"
        ax.annotate(text, (rank, place), (7, 0), textcoords="offset points", va="center", size=8)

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
    geometric_means = by_method[cost].agg(lambda costs: np.exp(np.log(costs).mean()))
    points = pd.DataFrame({"cost": geometric_means, "score": by_method[comparison.metric].mean()})
    points = points.dropna().sort_values(["score", "cost"])
    is_time = cost.endswith("time")
    costs = 1000 * points["cost"] if is_time else points["cost"]
    scores = points["score"]

    figure, ax = canvas(ax, 7, max(3.8, 1.2 + 0.25 * len(points)))
    ax.scatter(costs, scores, 45, BLUE, zorder=3)
    # Names go in a column at the side: close methods, the usual case, would overprint.
    line = {"arrowstyle": "-", "color": GREY, "linewidth": 0.6, "relpos": (0, 0.5)}
    style: dict[str, Any] = {"textcoords": "axes fraction", "va": "center", "arrowprops": line}
    for place, (name, score) in enumerate(scores.items()):
        beside = 1.03, (place + 0.5) / len(points)
        ax.annotate(plain_text(name), (costs[name], score), beside, **style)

    ax.set(xscale="log", xlim=(costs.min() / 1.6, costs.max() * 1.6))
    is_narrow = costs.max() < 100 * costs.min()
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if is_narrow else (1,)))
    ax.xaxis.set_major_formatter(lambda value, _: f"{value:g}")
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.set_xlabel(cost.replace("_", " ") + (" for a fold, ms" if is_time else ", mean"))

    # The margin has a floor, so that a trifling difference looks trifling.
    margin = max(0.0025, (scores.max() - scores.min()) / 8)
    ax.set_ylim(scores.min() - margin, scores.max() + margin)
    if comparison.metric in SHARES:
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    metric = plain_text(comparison.metric_name)
    ax.set(ylabel=metric, title=f"{metric.capitalize()} against cost")
    ax.spines[["top", "right"]].set_visible(False)
    return figure


def write_comparison(comparison: Measurements, path: PathLike) -> None:
    """Write the page."""
    scores = comparison.scores
    by_fold = comparison.by_fold
    tables = {}
    for dataset, means in comparison.summary.groupby("dataset", sort=False):
        tables[dataset] = means.assign(
            written=means[comparison.metric].map(comparison.written),
            spread=means[f"{comparison.metric}_std"].map(comparison.written),
            is_best=means["method"].isin(conclusions.leaders(scores.loc[dataset])),
            is_beaten=means["method"].isin(conclusions.beaten_on_folds(by_fold[dataset])),
        ).to_dict("records")

    records = None
    figures = {}
    if scores.shape[1] > 1:
        level = conclusions.pair_level(scores.shape[1])
        records = win_draw_loss(comparison.folds, level, metric=comparison.metric)
        if len(scores) > 1:
            figures["Mean ranks and the critical difference"] = critical_difference(comparison)
    figures["Score against prediction time"] = accuracy_vs_cost(comparison)
    write_page(
        "comparison.html",
        path,
        conclusion=comparison.verdict,
        metric=comparison.metric_name,
        others=[name for name in SHARES if name != comparison.metric],
        tables=tables,
        scores=scores,
        records=records,
        figures={caption: embedded(figure) for caption, figure in figures.items()},
        record=comparison.record,
    )
