"""What a kind of step says about itself. The rest of the package reads this, never its type.

A step is a scikit-learn transformer, so it transforms and names its outputs by itself. One that
is not the first keeps the number and the order of the features. For the exports to ONNX and C,
a step is a list of operations, each of which maps one value at a time.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.storage import Archive, Document
from duelsvm.storage import Stored as Stored
from duelsvm.table.intake import Intake


class Scaling(NamedTuple):
    """The map (x - centre) · factor, with a centre and a factor for each column."""

    centre: Array
    factor: Array
    features: Array | None = None
    """The columns that the two apply to, if not all. The others were 0 in every training row."""

    def spread(self, width: int) -> "Scaling":
        """Give the same scaling, with a centre and a factor for all `width` columns."""
        if self.features is None:
            return self
        centre = np.zeros(width)
        centre[self.features] = self.centre
        factor = np.zeros(width)
        factor[self.features] = self.factor
        return Scaling(centre, factor)

    def then(self, other: "Scaling") -> "Scaling":
        """Join it with the next one. A column that it makes constant stays 0."""
        centre, factor, _ = self.spread(len(other.factor))
        shift = np.divide(other.centre, factor, out=np.zeros(len(factor)), where=factor != 0)
        return Scaling(centre + shift, factor * other.factor)


class Operation(NamedTuple):
    """One map of each value, written both in C and for ONNX."""

    arrays: dict[str, Array]
    c: str
    """An expression of ``value`` and its column ``k``, with the arrays' names in braces."""
    onnx: Callable[[Any, str], str]
    """Adds it to a `formats.onnx.Graph`, given the (rows, columns) tensor, and names the result."""
    scaling: Scaling | None = None
    """What it does to a column's size and spread, roughly."""
    c_helper: str = ""
    """A static function that the expression calls."""


def filling(values: Array) -> Operation:
    """Put each column's value in the place of NaN."""
    return Operation(
        arrays={"fill": values},
        c="isnan(value) ? {fill}[k] : value",
        onnx=lambda graph, rows: graph("Where", graph("IsNaN", rows), values, rows),
    )


def flagging_gaps(is_flag: Array) -> Operation:
    """Turn the columns of a mask into 1 for NaN, and 0 for anything else."""
    return Operation(
        arrays={"is_flag": is_flag.astype(np.float64)},
        c="{is_flag}[k] ? isnan(value) != 0 : value",
        onnx=lambda graph, rows: graph(
            "Where", is_flag, graph.cast(graph("IsNaN", rows), graph.real), rows
        ),
    )


def scaled_by(scaling: Scaling) -> Operation:
    """Shift and stretch every column."""
    return Operation(
        arrays={"centre": scaling.centre, "factor": scaling.factor},
        c="(value - {centre}[k]) * {factor}[k]",
        onnx=lambda graph, rows: graph("Mul", graph.minus(rows, scaling.centre), scaling.factor),
        scaling=scaling,
    )


@dataclass(frozen=True, kw_only=True)
class StepKind:
    """The forms that the steps of some types can take, each as a function of a fitted step.

    A form may be left out. Whatever needs it then refuses the step by name.
    """

    types: tuple[type, ...]
    describe: Callable[[Any], str]
    """Says what it does to the features, as in "standardised"."""
    intake: Callable[[Any], Intake] = Intake.of
    """Gives how it takes a file's columns, if it comes first."""
    store: Callable[[Any], Stored] | None = None
    restore: Callable[[Document, Archive, int], Any] | None = None
    """Checks what was stored and builds the step again, given the width of its output."""
    operations: Callable[[Any], list[Operation]] | None = None
    """For ONNX and C."""
    scaling: Callable[[Any], Scaling | None] | None = None
    """For LIBSVM's ``svm-scale``. It gives None if the step changes nothing."""
