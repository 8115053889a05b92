"""The figures of a model's report. They are small, so that a phone can show them whole."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from duelsvm.core.arrays import Array
from duelsvm.evaluation.canvas import BLUE, GREY, ORANGE, canvas, plain_text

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
