"""The leading columns' warps, in their own units."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from duelsvm.core.arrays import Array
from duelsvm.evaluation.canvas import BLUE, plain_text
from duelsvm.steps.catalogue import intake_of
from duelsvm.steps.table.encoding import SECONDS_A_DAY
from duelsvm.steps.unwrapping import unwrap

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
