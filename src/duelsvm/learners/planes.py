"""The C-SVM and the nonparallel SVM, each written as the solver's one program.

With row weights u, the **C-SVM** has one plane, positive on the duel's first side::

    min ‖w‖²/2 + C Σ u·max(0, 1 - y·f(x))

The **NPSVM** has a plane for each side, which runs through its own rows and away from the rest::

    min ‖w‖²/2 + C_band Σ_own u·max(0, |f(x)| - ε) + C Σ_other u·max(0, 1 + f(x))
"""

from typing import NamedTuple

import numpy as np

from duelsvm.core.arrays import Array, Record
from duelsvm.core.solver.problem import Problem, set_size, set_variable
from duelsvm.native.marks import helper, inlined

HARD_MARGIN = 1e15  # stands in for an infinite C

LEARNER = np.dtype(
    [
        ("n_planes", np.int64),
        ("penalty", np.float64, (2,)),
        ("band_penalty", np.float64, (2,)),
        ("epsilon", np.float64),
        ("geometric", np.bool_),
    ],
    align=True,
)


class Learner(NamedTuple):
    """A learner's settings, in the order of the record that compiled code reads."""

    n_planes: int
    penalty: tuple[float, float]
    band_penalty: tuple[float, float] = (0.0, 0.0)
    epsilon: float = 0.0
    geometric: bool = False

    @property
    def largest_penalty(self) -> float:
        """Give the bound on a variable of unit weight."""
        return max(*self.penalty, *self.band_penalty)


def c_svm(C: float) -> Learner:
    """Describe the C-SVM."""
    penalty = min(float(C), HARD_MARGIN)
    return Learner(1, (penalty, penalty))


def npsvm(C: object, C_band: object, epsilon: float, geometric: bool) -> Learner:
    """Describe the nonparallel SVM. Each penalty is one number, or one for each plane."""

    def per_plane(penalty: object) -> tuple[float, float]:
        first, second = np.broadcast_to(np.minimum(np.asarray(penalty, float), HARD_MARGIN), 2)
        return float(first), float(second)

    return Learner(2, per_plane(C), per_plane(C_band), float(epsilon), geometric)


@helper
def pose(problem: Problem, learner: Record, plane: int, on_first: Array, weights: Array) -> None:
    """Write one plane's variables, given each row's side and weight."""
    penalty, band_penalty = learner.penalty[plane], learner.band_penalty[plane]
    n_planes, epsilon, k = learner.n_planes, learner.epsilon, 0
    for row in range(len(weights)):
        weight, is_own = weights[row], on_first[row] == (plane == 0)
        if not is_own:
            set_variable(problem, k, row, -1.0, -penalty * weight, 0.0)
        elif n_planes == 1:
            set_variable(problem, k, row, 1.0, 0.0, penalty * weight)
        else:
            set_variable(problem, k, row, -epsilon, 0.0, band_penalty * weight)
            k += 1
            set_variable(problem, k, row, epsilon, -band_penalty * weight, 0.0)
        k += 1
    set_size(problem, k)


@inlined
def distance_scales(geometric: bool, first_norm: float, second_norm: float) -> tuple[float, float]:
    """Give what each of two planes' |f| is multiplied by, from their ‖w‖.

    A plane with w = 0 has no distance, so that duel compares the plain |f|.
    """
    if geometric and first_norm > 0 and second_norm > 0:
        return 1 / first_norm, 1 / second_norm
    return 1.0, 1.0
