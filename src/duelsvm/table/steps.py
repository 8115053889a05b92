"""What a kind of step says about itself. The rest of the package reads this, never its type.

A step is a scikit-learn transformer, so it transforms and names its outputs by itself. One that
is not the first keeps the number and the order of the features.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.storage import Archive
from duelsvm.table.intake import Intake

# What an export does to its inputs, value by value, before the kernel.


class Scaling(NamedTuple):
    """(x - centre) · factor."""

    centre: Array
    factor: Array
    features: Array | None = None
    """The columns that the two apply to, if not all. The others were 0 in every training row."""

    def spread(self, width: int) -> "Scaling":
        """Give it for every column."""
        if self.features is None:
            return self
        centre, factor = np.zeros((2, width))
        centre[self.features], factor[self.features] = self.centre, self.factor
        return Scaling(centre, factor)

    def then(self, other: "Scaling") -> "Scaling":
        """Join it with the next one. A column that it makes constant stays 0."""
        centre, factor, _ = self.spread(len(other.factor))
        shift = np.divide(other.centre, factor, out=np.zeros(len(factor)), where=factor != 0)
        return Scaling(centre + shift, factor * other.factor)


class Operation(NamedTuple):
    """One map of each value, in the words of both exports."""

    arrays: dict[str, Array]
    c: str
    """An expression of ``value`` and its column ``k``, with the arrays' names in braces."""
    onnx: Callable[[Any, str], str]
    """Adds it to a graph, given the (rows, columns) tensor, and names the result."""
    scaling: Scaling | None = None
    """What it does to a column's size and spread, roughly."""
    c_helper: str = ""
    """A static function that the expression calls."""


def filling(values: Array) -> Operation:
    """Put a value in the place of NaN."""
    return Operation(
        {"fill": values},
        "isnan(value) ? {fill}[k] : value",
        lambda graph, rows: graph("Where", graph("IsNaN", rows), values, rows),
    )


def flagging_gaps(is_flag: Array) -> Operation:
    """Turn some columns into 1 for NaN, and 0 for anything else."""

    def in_onnx(graph: Any, rows: str) -> str:
        return str(graph("Where", is_flag, graph.cast(graph("IsNaN", rows), graph.real), rows))

    return Operation(
        {"is_flag": is_flag * 1.0}, "{is_flag}[k] ? isnan(value) != 0 : value", in_onnx
    )


def scaled_by(scaling: Scaling) -> Operation:
    """Shift and stretch every column."""
    centre, factor, _ = scaling
    return Operation(
        {"centre": centre, "factor": factor},
        "(value - {centre}[k]) * {factor}[k]",
        lambda graph, rows: graph("Mul", graph.minus(rows, centre), factor),
        scaling,
    )


Stored = tuple[dict[str, Any], dict[str, Array]]
"""A JSON document and arrays."""


@dataclass(frozen=True, kw_only=True)
class StepKind:
    """The forms of some transformers. One that is left out is refused by the step's name."""

    types: tuple[type, ...]
    describe: Callable[[Any], str]
    """Says what it does to the features, as in "standardised"."""
    intake: Callable[[Any], Intake] = Intake.of
    """Gives how it takes a file's columns, if it comes first."""
    store: Callable[[Any], Stored] | None = None
    restore: Callable[[dict[str, Any], Archive, int], Any] | None = None
    """Checks what was stored, given the width of its output."""
    operations: Callable[[Any], list[Operation]] | None = None
    """For ONNX and C."""
    scaling: Callable[[Any], Scaling | None] | None = None
    """For LIBSVM's ``svm-scale``. None stands for no change."""
