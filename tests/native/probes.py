"""Entries that reach one part of the native code each. They exist only in the tests' own build."""

from duelsvm.core.solver.cache import claim, fill_missing, release, reset
from duelsvm.core.solver.newton import newton
from duelsvm.core.solver.outer_loop import take_solver
from duelsvm.core.solver.problem import measure_gap, set_size, set_variable
from duelsvm.core.solver.working_set import choose, copy_in, fetch_row
from duelsvm.native.calling import (
    FloatMatrix,
    Floats,
    IntMatrix,
    Ints,
    RealMatrix,
    Reals,
    entry,
    helper,
)
from duelsvm.native.operations import fetch_add, microseconds, open_arena, peek, publish
from duelsvm.native.team import (
    NO_BLOCK,
    Team,
    await_blocks,
    claim_block,
    finish_block,
    finish_task,
    is_at_work,
    next_task,
    post_blocks,
    told_to_stop,
    wait,
)
from duelsvm.native.vectors import (
    absolute,
    exp2,
    fma,
    is_single,
    keep_order,
    lanes,
    largest,
    load,
    load_like,
    log1p,
    low_bits_as_exponent,
    maximum,
    minimum,
    splat,
    store,
    tag_of,
    tagged,
    total,
    transpose_four,
    where,
    zeros,
)
from duelsvm.training.duel_loop import Workspace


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
    copy_in(working, solver.problem, solver.cache, space.diagonal)
    for k in range(len(beta)):
        fetch_row(working, solver.cache, k, False)
    newton(working, solver.cache.store, 10**6)
    for k in range(len(beta)):
        beta[k] = working.beta[k]


@entry
def read_vector(values: Floats, index: int) -> int:
    return int(total(load(values, index)))


@entry
def apply_operations(a: Reals, b: Reals, c: Reals, out: RealMatrix) -> None:
    """Write each lane-by-lane operation's result in a row."""
    for at in range(0, len(a), lanes(a)):
        x, y, z = load(a, at), load(b, at), load(c, at)
        store(out[0], at, x + y)
        store(out[1], at, x - y)
        store(out[2], at, x * y)
        store(out[3], at, x / y)
        store(out[4], at, absolute(x))
        store(out[5], at, maximum(x, y))
        store(out[6], at, minimum(x, y))
        store(out[7], at, where(x > y, z, x))
        store(out[8], at, splat(x, 2.5))
        store(out[9], at, zeros(a, 32))
        keep_order()
        store(out[10], at, low_bits_as_exponent(x))
        store(out[11], at, fma(x, y, z))
        store(out[12], at, exp2(zeros(a, 32) - absolute(x)))
        store(out[13], at, log1p(minimum(absolute(z) / splat(z, 50.0), splat(z, 1.0))))


@entry
def reduce_vector(values: Reals, out: Floats) -> None:
    vector = load_like(zeros(values, 64), values, 1)
    out[0], out[1], out[2] = total(vector), largest(vector), tag_of(largest(tagged(vector, 32)))
    out[3], out[4] = lanes(vector), is_single(vector)
    store(out, 5, load_like(zeros(out, 64), values, 2))


@entry
def transpose(source: Reals, target: Reals, stride: int) -> None:
    transpose_four(target, 1, stride, source, (0, 7, 3, 11))


@entry
def count_tasks(done_by: Ints, team: Team) -> None:
    """Mark each task once with its member, and wait for the others as `solve_batch` does."""
    while not told_to_stop(team):
        task = next_task(team)
        if task >= len(done_by):
            break
        fetch_add(done_by, task, 1 + 1000 * team.member)
        finish_task(team)
    since = microseconds()
    while is_at_work(team, len(done_by)) and not told_to_stop(team):
        wait(team, since)


@entry
def share_blocks(sums: IntMatrix, team: Team) -> int:
    """Have member 0 post each row in blocks, and count the rows that were whole when awaited."""
    n_blocks, n_whole = sums.shape[1], 0
    for row in range(len(sums) if team.member == 0 else 0):
        publish(sums[0], 0, row)
        post_blocks(team, n_blocks - 1)
        _do_blocks(sums, team)
        await_blocks(team, n_blocks - 1)
        n_whole += sums[row, 1:].sum() == n_blocks - 1
    while team.member and not told_to_stop(team):
        _do_blocks(sums, team)
    return n_whole


@helper
def _do_blocks(sums, team):
    block = claim_block(team, 0)
    while block != NO_BLOCK:
        fetch_add(sums[peek(sums[0], 0)], block + 1, 1)
        finish_block(team, 0)
        block = claim_block(team, 0)


@entry
def work_until_stopped(team: Team) -> None:
    since = microseconds()
    while not told_to_stop(team):
        wait(team, since)
