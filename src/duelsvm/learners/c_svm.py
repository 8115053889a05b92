"""The C-SVM. With row weights u, it has one plane, positive on the duel's first side.

min ‖w‖²/2 + C Σ u·max(0, 1 - y·f(x))
"""

from duelsvm.core.arrays import Array, Record
from duelsvm.core.solver.problem import Problem, set_size, set_variable
from duelsvm.native.calling import helper

N_PLANES = 1


@helper
def pose(problem: Problem, learner: Record, plane: int, on_first: Array, weights: Array) -> None:
    """Write a variable for each row, given its side and weight."""
    for row in range(len(weights)):
        bound = learner.penalty[0] * weights[row]
        if on_first[row]:
            set_variable(problem, row, row, 1.0, 0.0, bound)
        else:
            set_variable(problem, row, row, -1.0, -bound, 0.0)
    set_size(problem, len(weights))
