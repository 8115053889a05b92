"""What all the plots share: their canvas, their colours, and names that stay text."""

from collections.abc import Sequence
from typing import Any, cast

from matplotlib.axes import Axes
from matplotlib.figure import Figure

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
