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
from duelsvm.storage import Archive, Document, Stored


class Scaling(NamedTuple):
    """The map (x - centre) · factor, with a centre and a factor for each column."""

    centre: Array
    factor: Array
    features: Array | None = None  # their columns, if not all; the rest were 0 in training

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
    c: str  # an expression of `value` and its column `k`, with the arrays' names in braces
    onnx: Callable[[Any, str], str]  # adds it to an `onnx.Graph`, from a (rows, columns) tensor
    scaling: Scaling | None = None  # what it does to a column's size and spread, roughly
    c_helper: str = ""  # a static function that the expression calls


def scaled_by(scaling: Scaling) -> Operation:
    """Shift and stretch every column."""
    return Operation(
        arrays={"centre": scaling.centre, "factor": scaling.factor},
        c="(value - {centre}[k]) * {factor}[k]",
        onnx=lambda graph, rows: graph("Mul", graph.minus(rows, scaling.centre), scaling.factor),
        scaling=scaling,
    )


def clipped_to(limits: Array) -> Operation:
    """Stop each column at its (2, columns) lowest and highest value, which may be infinite."""
    low, high = limits
    return Operation(
        arrays={"low": low, "high": high},
        c="value < {low}[k] ? {low}[k] : value > {high}[k] ? {high}[k] : value",
        onnx=lambda graph, rows: graph("Min", graph("Max", rows, low), high),
    )


@dataclass(frozen=True, kw_only=True)
class StepKind:
    """The forms that the steps of some types can take, each as a function of a fitted step.

    A form may be left out. Whatever needs it then refuses the step by name.
    """

    types: tuple[type, ...]
    describe: Callable[[Any], str]  # what it does to the features, as in "standardised"
    store: Callable[[Any], Stored] | None = None
    restore: Callable[[Document, Archive, int], Any] | None = None  # given its output's width
    operations: Callable[[Any], list[Operation]] | None = None  # for ONNX and C
    scaling: Callable[[Any], Scaling | None] | None = None  # for svm-scale; None changes nothing
