"""The SVM of the squared hinge. With row weights u, it has one plane, positive on the first side.

min ‖w‖²/2 + C Σ u·max(0, 1 - y·f(x))²

Where classes overlap, f comes to follow their odds. So it ranks rows far better than the hinge,
which learns only the boundary. Its program is the C-SVM's, with a ridge in place of the bound.
"""

import math

from duelsvm.core.arrays import Array, Record
from duelsvm.core.solver.problem import Problem, set_size, set_variable
from duelsvm.native.calling import helper

N_PLANES = 1


@helper
def pose(problem: Problem, learner: Record, plane: int, on_first: Array, weights: Array) -> None:
    """Write a variable for each row, given its side and weight."""
    C = learner.penalty[0]
    total_weight = 0.0
    for weight in weights:
        total_weight += weight
    for row in range(len(weights)):
        # No optimum reaches this bound, as one row would then cost more than all do at f = 0.
        # It is for an indefinite kernel, whose program would otherwise have no minimum.
        bound = 2 * C * math.sqrt(weights[row] * total_weight)
        if on_first[row]:
            set_variable(problem, row, row, 1.0, 0.0, bound)
        else:
            set_variable(problem, row, row, -1.0, -bound, 0.0)
        if bound > 0:
            problem.ridge[row] = 1 / (2 * C * weights[row])
    set_size(problem, len(weights))
