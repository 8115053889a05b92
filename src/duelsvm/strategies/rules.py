"""What a compiled strategy knows besides the scores, and the memory it works in."""

from collections.abc import Callable
from typing import Annotated, NamedTuple

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.core.machine.scoring import Scoreboard
from duelsvm.native.signatures import ArrayOf, FloatMatrix, Floats, IntMatrix, Ints

UNDECIDED = -1


class Rules(NamedTuple):
    """A strategy's fitted settings. Each strategy reads the few that concern it."""

    n_classes: int
    entrants: Ints  # the classes that can win, in the order that the DAGs start from
    order: Annotated[
        Array, ArrayOf(np.int16, 2)
    ]  # (pairs, 2): the entrants' pairs, most reliable first
    children: IntMatrix  # (nodes, 2): a node's number, or the complement (~) of a class
    sigmoids: FloatMatrix  # (nodes, 2): Platt's A and B
    threshold: float
    break_ties: bool
    shortcut: bool  # look for an unbeaten class first


class ClassScratch(NamedTuple):
    """Three vectors over the classes, for a strategy to use as it likes."""

    marks: Ints
    counts: Ints
    values: Floats


Play = Callable[[Scoreboard, Rules, ClassScratch], int]


def new_class_scratch(n_classes: int) -> ClassScratch:
    """Allocate one thread's scratch."""
    return ClassScratch(
        np.empty(n_classes, np.int64), np.empty(n_classes, np.int64), np.empty(n_classes)
    )
