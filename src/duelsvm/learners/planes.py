"""A learner that the solver can train: its kind, and its settings.

A kind is a module with `N_PLANES`, one or two, and a `pose` that writes a plane as the solver's
program, in at most `N_PLANES` variables for each row.
"""

from collections.abc import Iterable
from types import ModuleType
from typing import NamedTuple

import numpy as np

from duelsvm.core.arrays import Array, Record
from duelsvm.core.solver.problem import Problem
from duelsvm.learners import c_svm, npsvm, squared_hinge
from duelsvm.native.calling import inlined, switch

KINDS = (c_svm, npsvm, squared_hinge)  # Pickles number them from 1, so add only at the end.
LOGISTIC = 0  # the one kind that is no such program; `training/logistic.py` trains it
N_PLANES = (1, *(kind.N_PLANES for kind in KINDS))
_pose = switch(*(kind.pose for kind in KINDS))

HARD_MARGIN = 1e15  # stands in for an infinite C

LEARNER = np.dtype(
    [
        ("kind", np.int64),
        ("penalty", np.float64, (2,)),
        ("band_penalty", np.float64, (2,)),
        ("epsilon", np.float64),
        ("geometric", np.bool_),
    ],
    align=True,
)


Penalty = float | Iterable[float]  # one number for both planes, or one for each


def _for_each_plane(penalty: Penalty) -> tuple[float, float]:
    first, second = penalty if isinstance(penalty, Iterable) else (penalty, penalty)
    return min(float(first), HARD_MARGIN), min(float(second), HARD_MARGIN)


class Learner(NamedTuple):
    """A learner's settings, in the order of the record that compiled code reads."""

    kind: int
    penalty: tuple[float, float]
    band_penalty: tuple[float, float] = (0.0, 0.0)
    epsilon: float = 0.0
    geometric: bool = False

    @classmethod
    def of(
        cls,
        kind: ModuleType,
        C: Penalty,
        C_band: Penalty = 0,
        epsilon: float = 0,
        geometric: bool = False,
    ) -> "Learner":
        """Describe a learner of one of the `KINDS`."""
        penalties = _for_each_plane(C), _for_each_plane(C_band)
        return cls(KINDS.index(kind) + 1, *penalties, float(epsilon), geometric)

    @classmethod
    def logistic(cls, C: Penalty) -> "Learner":
        """Describe the learner of the logistic loss."""
        return cls(LOGISTIC, _for_each_plane(C))

    @property
    def is_logistic(self) -> bool:
        """Tell whether its duels are fitted on a shared basis, and not by the solver."""
        return self.kind == LOGISTIC

    @property
    def n_planes(self) -> int:
        """Count the planes of a duel."""
        return count_planes(self)

    @property
    def largest_penalty(self) -> float:
        """Give the bound on a variable of unit weight, or its typical size if there is none."""
        return max(*self.penalty, *self.band_penalty)


@inlined
def count_planes(learner: Record) -> int:
    """Count the planes of a duel."""
    return int(N_PLANES[learner.kind])


@inlined
def pose(problem: Problem, learner: Record, plane: int, on_first: Array, weights: Array) -> None:
    """Write one plane's variables, given each row's side and weight."""
    _pose(learner.kind - 1, (problem, learner, plane, on_first, weights))


@inlined
def distance_scales(geometric: bool, first_norm: float, second_norm: float) -> tuple[float, float]:
    """Give what each of two planes' |f| is multiplied by, from their ‖w‖.

    A plane with w = 0 has no distance, so that duel compares the plain |f|.
    """
    if geometric and first_norm > 0 and second_norm > 0:
        return 1 / first_norm, 1 / second_norm
    return 1.0, 1.0
