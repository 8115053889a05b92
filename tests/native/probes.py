"""Entries that reach one part of the solver each. They exist only in the tests' own build."""

from duelsvm.core.solver.cache import claim, fill_missing, release, reset
from duelsvm.core.solver.fetching import fetch_row
from duelsvm.core.solver.newton import newton
from duelsvm.core.solver.outer_loop import take_solver
from duelsvm.core.solver.problem import measure_gap, set_size, set_variable
from duelsvm.core.solver.working_set import check_out, choose
from duelsvm.native.calling import entry
from duelsvm.native.marks import helper
from duelsvm.native.operations import open_arena
from duelsvm.native.signatures import FloatMatrix, Floats, IntMatrix, Ints
from duelsvm.native.vectors import load, total
from duelsvm.training.engine.records import Workspace


@helper
def _solver(space, arena):
    solver = take_solver(arena, space.kernel, space.points, space.diagonal, space.capacity)
    for row in range(space.capacity.n_rows):
        solver.cache.rows[row] = row
    reset(solver.cache, space.capacity.n_rows, True)
    return solver


@helper
def _pose(problem, slopes, beta, bound):
    for k in range(len(beta)):
        set_variable(problem, k, k, slopes[k], -bound, bound)
        problem.beta[k], problem.kernel_sums[k] = beta[k], 0.0
    set_size(problem, len(beta))
    problem.state.iterations = 0
    measure_gap(problem)


@entry
def read_rows(space: Workspace, epochs: IntMatrix, out: FloatMatrix) -> int:
    """Claim each epoch's rows together, copy them out, and count those that were computed."""
    cache, n_computed, size = _solver(space, open_arena(space.memory)).cache, 0, epochs.shape[1]
    for epoch in range(len(epochs)):
        release(cache)
        for k in range(size):
            out[epoch * size + k, 0] = claim(cache, epochs[epoch, k])
        fill_missing(cache, 0, cache.state.stride)
        n_computed += cache.state.n_missing
        for k in range(epoch * size, epoch * size + size):
            offset = int(out[k, 0])
            for column in range(out.shape[1]):
                out[k, column] = cache.store[offset + column]
    return n_computed


@entry
def choose_variables(space: Workspace, slopes: Floats, beta: Floats, chosen: Ints) -> int:
    solver = _solver(space, open_arena(space.memory))
    _pose(solver.problem, slopes, beta, 1.0)
    choose(solver.working, solver.problem, True, True)
    for k in range(solver.working.state.size):
        chosen[k] = solver.working.variable[k]
    return solver.working.state.size


@entry
def newton_step(space: Workspace, slopes: Floats, beta: Floats, bound: float) -> None:
    solver = _solver(space, open_arena(space.memory))
    working = solver.working
    _pose(solver.problem, slopes, beta, bound)
    choose(working, solver.problem, False, True)
    check_out(working, solver.problem, solver.cache, space.diagonal)
    for k in range(len(beta)):
        fetch_row(working, solver.cache, k, False)
    newton(working, solver.cache.store, 10**6)
    for k in range(len(beta)):
        beta[k] = working.beta[k]


@entry
def read_vector(values: Floats, index: int) -> int:
    return int(total(load(values, index)))
