"""The nonparallel SVM. Each side's plane runs through its own rows, and away from the rest.

min ‖w‖²/2 + C_band Σ_own u·max(0, |f(x)| - ε) + C Σ_other u·max(0, 1 + f(x))
"""

from duelsvm.core.arrays import Array, Record
from duelsvm.core.solver.problem import Problem, set_size, set_variable
from duelsvm.native.calling import helper

N_PLANES = 2


@helper
def pose(problem: Problem, learner: Record, plane: int, on_first: Array, weights: Array) -> None:
    """Write two variables for each row of the plane's own side, and one for each of the others."""
    penalty = learner.penalty[plane]
    band_penalty = learner.band_penalty[plane]
    k = 0
    for row in range(len(weights)):
        if on_first[row] == (plane == 0):
            set_variable(problem, k, row, -learner.epsilon, 0.0, band_penalty * weights[row])
            set_variable(problem, k + 1, row, learner.epsilon, -band_penalty * weights[row], 0.0)
            k += 2
        else:
            set_variable(problem, k, row, -1.0, -penalty * weights[row], 0.0)
            k += 1
    set_size(problem, k)
