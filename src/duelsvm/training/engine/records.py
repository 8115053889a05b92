"""What the compiled loop reads and writes.

A *variant* is one learner with one set of row weights: the fit itself, one of its folds, or a
point of a search.
"""

from typing import Annotated, NamedTuple

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.core.kernels.kernel import Kernel
from duelsvm.core.kernels.points import Points
from duelsvm.core.solver.cache import Capacity
from duelsvm.core.solver.linear.solving import LinearMethod
from duelsvm.core.solver.outer_loop import StopRule
from duelsvm.learners.planes import LEARNER
from duelsvm.native.signatures import (
    ArrayOf,
    ByteMatrix,
    FlagMatrix,
    Flags,
    FloatMatrix,
    Floats,
    Int32s,
    IntMatrix,
    Ints,
    Reals,
)

NONE = -1
# Where a variant starts: from zero, from given coefficients, or from the last one that was no fold.
COLD, GIVEN, NEIGHBOUR = range(3)


VARIANT = np.dtype(
    [
        ("learner", LEARNER),
        ("weights", np.int64),  # a row of `TaskArrays.weights`, like the next two
        ("counts", np.int64),  # to count support vectors by; NONE marks a fold
        ("held_out", np.int64),  # to count mistakes by, or NONE
        ("scale", np.int64),  # a row of `Batch.c_factors`
        ("start", np.int64),
        ("output", np.int64),  # a row of `BatchBuffers.places`, or NONE to discard the planes
        ("slack", np.float64),  # its tolerance, as a multiple of the task's
    ],
    align=True,
)


PLANE_REPORT = np.dtype(
    [
        ("bias", np.float64),
        ("norm", np.float64),  # ‖w‖
        ("scale", np.float64),
        ("size", np.float64),  # ‖β‖
        ("iterations", np.int64),
        ("converged", np.bool_),
    ],
    align=True,
)


DUEL_REPORT = np.dtype([("support", np.float64), ("mistakes", np.float64)], align=True)


class TaskArrays(NamedTuple):
    """What all the batches of one training run share."""

    members: Ints  # the points, class by class
    class_starts: Ints
    weights: FloatMatrix  # rows of weights, each with one for every member
    variants: Annotated[Array, ArrayOf(VARIANT)]
    stop_rule: StopRule


class Workspace(NamedTuple):
    """The points, and a row of memory for each solver."""

    kernel: Kernel
    points: Points
    diagonal: Reals  # K(x, x) for every point
    capacity: Capacity
    linear: LinearMethod
    memory: ByteMatrix


class Batch(NamedTuple):
    """Some duels, with their factors on C and the CSR planes that GIVEN variants start from."""

    starts: Ints
    classes: Ints
    on_first: Flags
    turns: IntMatrix  # in the order to take them: a duel, and the first and last of its variants
    c_factors: FloatMatrix
    given_starts: Ints
    given_members: Int32s
    given_coefficients: Floats


class BatchBuffers(NamedTuple):
    """A batch's results: reports by (variant, duel), and coefficients in the order of finishing."""

    planes: Annotated[Array, ArrayOf(PLANE_REPORT, 3)]
    duels: Annotated[Array, ArrayOf(DUEL_REPORT, 2)]
    places: IntMatrix  # (outputs, planes): where each one's coefficients begin
    lengths: IntMatrix
    n_used: Ints  # one counter
    members: Int32s
    coefficients: Floats
    beaten: FlagMatrix  # (outputs, members), or no columns if no output has held-out rows
