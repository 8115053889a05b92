"""The compiled loop that each member of a team runs on a batch of duels."""

from duelsvm.core.arrays import CACHE_LINE
from duelsvm.core.solver.linear.solving import LinearSolver, take_linear_solver
from duelsvm.core.solver.outer_loop import Solver, take_solver
from duelsvm.core.solver.sums import share_in_update
from duelsvm.native.calling import entry
from duelsvm.native.marks import helper
from duelsvm.native.operations import Arena, microseconds, open_arena
from duelsvm.native.signatures import Floats, Int32s
from duelsvm.native.team import (
    NO_BLOCK,
    Team,
    claim_block,
    finish_task,
    is_at_work,
    next_task,
    offer_help,
    told_to_stop,
    wait,
)
from duelsvm.training.engine.duel import Scratch, solve_duel, take_scratch
from duelsvm.training.engine.records import Batch, BatchBuffers, TaskArrays, Workspace


@helper
def _lay_out(space: Workspace, arena: Arena) -> tuple[Solver, LinearSolver, Scratch]:
    return (
        take_solver(arena, space.kernel, space.points, space.diagonal, space.capacity),
        take_linear_solver(arena, space.linear, space.points, space.capacity),
        take_scratch(arena, space.capacity.n_rows),
    )


@entry
def memory_needed(space: Workspace) -> int:
    """Count the bytes of one solver, by laying it out in no memory."""
    arena = open_arena(space.memory)
    start = arena[0]
    _lay_out(space, arena)
    return int(arena[0] - start + CACHE_LINE)


@entry
def solve_batch(
    space: Workspace, work: TaskArrays, batch: Batch, buffers: BatchBuffers, team: Team
) -> None:
    """Solve duels while any are left, and then help with those that others are still solving."""
    n_turns, n_solvers = len(batch.turns), len(space.memory)
    if team.member < n_solvers:
        solver, linear, scratch = _lay_out(space, open_arena(space.memory[team.member]))
        solver.cache.state.n_rows = 0
        while is_at_work(team, n_turns):
            turn = next_task(team)
            if turn >= n_turns:
                break
            solve_duel(solver, linear, scratch, work, batch, buffers, batch.turns[turn], team)
            finish_task(team)

    offer_help(team)
    since = microseconds()
    while is_at_work(team, n_turns):
        for owner in range(n_solvers):
            block = claim_block(team, owner)
            if block != NO_BLOCK:
                theirs = _lay_out(space, open_arena(space.memory[owner]))[0]
                sums = theirs.problem.kernel_sums
                share_in_update(sums, theirs.cache, theirs.changes, team, owner, block)
                since = microseconds()
        told_to_stop(team)
        wait(team, since)


@entry
def put_in_order(buffers: BatchBuffers, members: Int32s, coefficients: Floats) -> None:
    """Copy the coefficients out, output by output and plane by plane."""
    end = 0
    for output in range(len(buffers.places)):
        for plane in range(buffers.places.shape[1]):
            start = buffers.places[output, plane]
            for place in range(start, start + buffers.lengths[output, plane]):
                members[end] = buffers.members[place]
                coefficients[end] = buffers.coefficients[place]
                end += 1
