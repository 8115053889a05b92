"""L-BFGS for many smooth convex functions at once, where one evaluation serves them all.

SciPy's would take them for a single function, with one step length and one history. Here each has
its own, and drops out once it has converged. Points are the rows of a matrix.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from duelsvm.core.arrays import Array

HISTORY = 8  # steps
FIRST_ROUND = 6  # steps on one preconditioner. Each later one serves twice as many.
SUFFICIENT = 1e-4  # of the gain that a step's slope promises
MAX_SHORTENINGS = 10


class Objective(NamedTuple):
    """Some functions at their points."""

    values: Array
    gradients: Array
    scales: Array  # It has converged when a step would gain under tol² times this.


class Functions(Protocol):
    """What is to be minimised."""

    def evaluate(self, chosen: Array, points: Array) -> Objective:
        """Evaluate some of the functions, given by their numbers."""

    def preconditioner(self) -> Callable[[Array], Array]:
        """Give what divides gradients by about the Hessian at the last points."""


class Minimum(NamedTuple):
    """Where each function's search ended."""

    points: Array
    n_steps: Array
    converged: Array


History = deque[tuple[Array, Array]]  # steps, and how the gradients changed along them


def _dots(first: Array, second: Array) -> Array:
    """Multiply two matrices row by row, into a column."""
    return np.asarray(np.einsum("ij,ij->i", first, second)[:, None])


def _ratio(part: Array, whole: Array, otherwise: float = 0) -> Array:
    return np.asarray(
        np.divide(part, whole, out=np.full(part.shape, otherwise, float), where=whole > 0)
    )


def _newton_steps(gradients: Array, history: History, divide: Callable[[Array], Array]) -> Array:
    """Estimate Newton's steps by the two-loop recursion."""
    steps = -gradients
    shares = []
    for step, change in reversed(history):
        shares.append(_ratio(_dots(step, steps), _dots(step, change)))
        steps -= shares[-1] * change
    steps = divide(steps)
    if history:  # Scale the preconditioner to each function's own curvature.
        step, change = history[-1]
        steps *= _ratio(_dots(step, change), _dots(change, divide(change)), 1).clip(1e-3, 1e3)
    for (step, change), share in zip(history, reversed(shares), strict=True):
        steps += (share - _ratio(_dots(change, steps), _dots(step, change))) * step
    return steps


def _line_search(
    functions: Functions, chosen: Array, points: Array, steps: Array, at: Objective, rounding: float
) -> Objective:
    """Shorten, in place, the steps that gain too little, and give the functions at their ends."""
    after = functions.evaluate(chosen, points + steps)
    for _ in range(MAX_SHORTENINGS):
        slopes = _dots(at.gradients, steps)[:, 0]
        rises = after.values - at.values
        # Near the minimum the gain drowns in rounding, but the slope at the step's end still tells.
        is_level = (rises <= rounding * at.values) & (_dots(after.gradients, steps)[:, 0] < -slopes)
        is_long = ~((rises <= SUFFICIENT * slopes) | is_level)
        if not is_long.any():
            break
        # Go to the bottom of the parabola through what is known.
        shares = -slopes[is_long] / (2 * (rises - slopes)[is_long])
        steps[is_long] *= shares.clip(0.1, 0.5)[:, None]
        again = functions.evaluate(chosen[is_long], (points + steps)[is_long])
        for whole, part in zip(after, again, strict=True):
            whole[is_long] = part
    return after


def minimise(
    functions: Functions,
    start: Array,
    tol: float,
    max_steps: int,
    rounding: float,
    go_on: Callable[[], bool],
) -> Minimum:
    """Minimise functions whose values are positive, and right to a share `rounding` of them."""
    found = Minimum(start.copy(), np.zeros(len(start), np.int64), np.zeros(len(start), np.bool_))
    chosen = np.arange(len(start))
    at = functions.evaluate(chosen, start)
    history: History = deque(maxlen=HISTORY)
    next_round = 0
    for n_steps in range(max_steps + 1):
        if n_steps == next_round:
            divide = functions.preconditioner()
            next_round = 2 * next_round + FIRST_ROUND
        steps = _newton_steps(at.gradients, history, divide)

        is_done = -_dots(at.gradients, steps)[:, 0] < tol**2 * at.scales
        found.converged[chosen] = is_done
        if is_done.all() or n_steps == max_steps or not go_on():
            break
        if is_done.any():
            chosen, steps = chosen[~is_done], steps[~is_done]
            at = Objective(*(part[~is_done] for part in at))
            history = deque(((s[~is_done], c[~is_done]) for s, c in history), HISTORY)

        after = _line_search(functions, chosen, found.points[chosen], steps, at, rounding)
        history.append((steps, after.gradients - at.gradients))
        found.points[chosen] += steps
        found.n_steps[chosen] += 1
        at = after
    return found
