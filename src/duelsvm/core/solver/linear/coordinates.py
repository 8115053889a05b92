"""Coordinate steps on w, for rows too wide for a Newton step.

One variable cannot move alone under Σβ = 0. So that constraint joins the objective, as

    b · Σβ + ½ stiffness · (Σβ)²,

and after each pass the bias b grows by stiffness · Σβ: the method of multipliers. The steps and the
shrinking follow Hsieh, Chang, Lin, Keerthi and Sundararajan: "A Dual Coordinate Descent Method for
Large-scale Linear SVM".
"""

import math

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.core.solver.linear.plane import Plane, add_point, dot
from duelsvm.native.marks import helper, inlined
from duelsvm.native.team import Team, told_to_stop

STIFFNESS = 0.03  # of the rows' mean ‖x‖². More would shorten every step, and less slow the bias.
# The work allowed, in passes over all variables. SMO does better where more are needed.
MAX_PASSES, VARIABLES_A_PASS = 1000, 10


@inlined
def _shuffle(order: Array, seed: int) -> None:
    """Shuffle by a linear congruential generator, so that every machine does it alike."""
    state = np.uint64(seed)
    for k in range(len(order) - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((state >> np.uint64(32)) * np.uint64(k + 1)) >> np.uint64(32)
        order[k], order[other] = order[other], order[k]


@helper
def descend(plane: Plane, order: Array, aim: float, max_passes: int, team: Team) -> int:
    """Take passes until one over all variables meets a gap within the aim, and count them."""
    problem, points, rows, diagonal, w, mean_square = plane
    beta, lower, upper, size = problem.beta, problem.lower, problem.upper, 0
    for k in range(problem.state.size):
        order[size] = k
        size += lower[k] < upper[k]
    stiffness, bias, excess = STIFFNESS * mean_square, problem.state.bias, 0.0
    n_active, reach, visits_left = size, math.inf, size * min(MAX_PASSES, size // VARIABLES_A_PASS)
    for passes in range(max_passes):
        if visits_left < 0 or told_to_stop(team):
            return passes
        _shuffle(order[:n_active], passes)
        top, bottom, n_kept, was_whole = -math.inf, math.inf, 0, n_active == size
        for place in range(n_active):
            k = order[place]
            point = rows[problem.row[k]]
            slope = problem.target[k] - dot(points, point, w) - bias - stiffness * excess
            can_rise, can_fall = beta[k] < upper[k], beta[k] > lower[k]
            if (not can_rise and slope > reach) or (not can_fall and slope < -reach):
                continue  # Its bound holds it firmly, so it sits out until the others are done.
            order[place], order[n_kept] = order[n_kept], k
            n_kept += 1
            top = max(top, slope) if can_rise else top
            bottom = min(bottom, slope) if can_fall else bottom
            moved = min(max(beta[k] + slope / (diagonal[point] + stiffness), lower[k]), upper[k])
            if moved != beta[k]:
                add_point(points, point, moved - beta[k], w)
                excess, beta[k] = excess + moved - beta[k], moved
        bias, visits_left = bias + stiffness * excess, visits_left - n_active
        n_active, reach = n_kept, max(top, -bottom, aim)
        if max(top - bottom, stiffness * abs(excess)) < aim:
            if was_whole:
                return passes + 1
            n_active = size
    return max_passes
