"""The compiled loop that solves a batch of duels, each with its variants on one kernel cache."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from duelsvm.core.arrays import CACHE_LINE, Array, Record
from duelsvm.core.kernels.functions import Kernel
from duelsvm.core.kernels.points import Points, padded
from duelsvm.core.solver.cache import Capacity, RowCache, reset
from duelsvm.core.solver.linear import (
    LinearMethod,
    LinearSolver,
    solve_by_shape,
    take_linear_solver,
)
from duelsvm.core.solver.outer_loop import Solver, StopRule, take_solver
from duelsvm.core.solver.problem import Problem, start_near
from duelsvm.core.solver.sums import share_in_update
from duelsvm.learners.planes import LEARNER, count_planes, distance_scales, pose
from duelsvm.native.calling import (
    ArrayOf,
    ByteMatrix,
    FlagMatrix,
    Flags,
    FloatMatrix,
    Floats,
    Int32s,
    IntMatrix,
    Ints,
    Reals,
    entry,
)
from duelsvm.native.marks import helper, inlined
from duelsvm.native.operations import Arena, fetch_add, microseconds, open_arena, take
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

# What the compiled loop reads and writes.
#
# A *variant* is one learner with one set of row weights: the fit itself, one of its folds, or a
# point of a search.


NONE = -1
# Where a variant starts: from zero, from given coefficients, or from the last one that was no fold.
COLD, GIVEN, NEIGHBOUR = range(3)


VARIANT = np.dtype(
    [
        ("learner", LEARNER),
        ("weights", np.int64),  # a row of `TaskArrays.weights`, like the next two
        ("counts", np.int64),  # to count support vectors by; NONE marks a fold
        ("held_out", np.int64),  # to count mistakes by, or NONE
        ("scale", np.int64),  # a row of `Batch.c_factors`
        ("start", np.int64),
        ("output", np.int64),  # a row of `BatchBuffers.places`, or NONE to discard the planes
        ("slack", np.float64),  # its tolerance, as a multiple of the task's
    ],
    align=True,
)


PLANE_REPORT = np.dtype(
    [
        ("bias", np.float64),
        ("norm", np.float64),  # ‖w‖
        ("scale", np.float64),
        ("size", np.float64),  # ‖β‖
        ("iterations", np.int64),
        ("converged", np.bool_),
    ],
    align=True,
)


DUEL_REPORT = np.dtype([("support", np.float64), ("mistakes", np.float64)], align=True)


class TaskArrays(NamedTuple):
    """What all the batches of one training run share."""

    members: Ints  # the points, class by class
    class_starts: Ints
    weights: FloatMatrix  # rows of weights, each with one for every member
    variants: Annotated[Array, ArrayOf(VARIANT)]
    stop_rule: StopRule


class Workspace(NamedTuple):
    """The points, and a row of memory for each solver."""

    kernel: Kernel
    points: Points
    diagonal: Reals  # K(x, x) for every point
    capacity: Capacity
    linear: LinearMethod
    memory: ByteMatrix


class Batch(NamedTuple):
    """Some duels, with their factors on C and the CSR planes that GIVEN variants start from."""

    starts: Ints
    classes: Ints
    on_first: Flags
    turns: IntMatrix  # in the order to take them: a duel, and the first and last of its variants
    c_factors: FloatMatrix
    given_starts: Ints
    given_members: Int32s
    given_coefficients: Floats


class BatchBuffers(NamedTuple):
    """A batch's results: reports by (variant, duel), and coefficients in the order of finishing."""

    planes: Annotated[Array, ArrayOf(PLANE_REPORT, 3)]
    duels: Annotated[Array, ArrayOf(DUEL_REPORT, 2)]
    places: IntMatrix  # (outputs, planes): where each one's coefficients begin
    lengths: IntMatrix
    n_used: Ints  # one counter
    members: Int32s
    coefficients: Floats
    beaten: FlagMatrix  # (outputs, members), or no columns if no output has held-out rows


# Solving one duel, with all its variants on one kernel cache.


CLOSE_CALL = 1e-3  # a win by less may be float32's doing
FLAT_TOLERANCES = 10  # a plane that varies by less than this many is taken for w = 0


class Scratch(NamedTuple):
    """One thread's vectors over the rows of a duel. The last three have one for each plane."""

    member: Array
    on_first: Array
    weight: Array
    start: Array
    is_support: Array
    values: Array
    anchor_coefficients: Array
    anchor_sums: Array


@helper
def take_scratch(arena: Arena, max_rows: int) -> Scratch:
    """Lay out the vectors for duels of up to this many rows."""
    return Scratch(
        member=take(arena, np.int64, max_rows),
        on_first=take(arena, np.bool_, max_rows),
        weight=take(arena, np.float64, max_rows),
        start=take(arena, np.float64, max_rows),
        is_support=take(arena, np.bool_, max_rows),
        values=take(arena, np.float64, (2, max_rows)),
        anchor_coefficients=take(arena, np.float64, (2, max_rows)),
        anchor_sums=take(arena, np.float64, (2, max_rows)),
    )


@helper
def _gather_rows(
    cache: RowCache, scratch: Scratch, work: TaskArrays, duels: Batch, duel: int
) -> int:
    """List a duel's rows. One-vs-rest duels all have the same ones, and keep the cache."""
    n_rows, same = 0, True
    for place in range(duels.starts[duel], duels.starts[duel + 1]):
        label = duels.classes[place]
        for member in range(work.class_starts[label], work.class_starts[label + 1]):
            same &= scratch.member[n_rows] == member
            scratch.member[n_rows], scratch.on_first[n_rows] = member, duels.on_first[place]
            cache.rows[n_rows] = work.members[member]
            n_rows += 1
    if n_rows and not (same and n_rows == cache.state.n_rows):
        reset(cache, n_rows, True)
    return n_rows


@helper
def _lone_side(scratch: Scratch, weights: Array, scale: float, n_rows: int) -> int:
    """Set the rows' weights. Give 1 or -1 if only the first or second side has any, else 0."""
    has_first = has_second = False
    for row in range(n_rows):
        weight = scratch.weight[row] = scale * weights[scratch.member[row]]
        has_first |= scratch.on_first[row] & (weight > 0)
        has_second |= ~scratch.on_first[row] & (weight > 0)
    return 0 if has_first and has_second else 1 if has_first else -1


@helper
def _restart(problem: Problem, scratch: Scratch, plane: int, n_rows: int, warm: bool) -> None:
    for row in range(n_rows):
        coefficient = scratch.anchor_coefficients[plane, row] if warm else 0.0
        problem.coefficient[row] = scratch.start[row] = coefficient
        problem.kernel_sums[row] = scratch.anchor_sums[plane, row] if warm else 0.0
    for row in range(n_rows, padded(n_rows)):
        problem.kernel_sums[row] = 0.0


@helper
def _read_given(scratch: Scratch, batch: Batch, plane: int, n_rows: int) -> None:
    entry, end = batch.given_starts[plane], batch.given_starts[plane + 1]
    for row in range(n_rows):
        if entry < end and batch.given_members[entry] == scratch.member[row]:
            scratch.start[row] = batch.given_coefficients[entry]
            entry += 1


@helper
def _report_plane(
    problem: Problem, scratch: Scratch, plane: int, n_rows: int, report: Record, tolerance: float
) -> None:
    coefficients, kernel_sums, bias = problem.coefficient, problem.kernel_sums, problem.state.bias
    energy = squares = 0.0
    for row in range(n_rows):
        if coefficients[row] != 0:
            energy += coefficients[row] * kernel_sums[row]
            squares += coefficients[row] ** 2
    is_flat = True
    for row in range(n_rows):
        is_flat &= abs(kernel_sums[row] - kernel_sums[0]) < FLAT_TOLERANCES * tolerance
        scratch.values[plane, row] = kernel_sums[row] + bias
        scratch.is_support[row] = ((plane > 0) & scratch.is_support[row]) | (coefficients[row] != 0)
    report.norm = 0.0 if is_flat or not energy > 0 else math.sqrt(energy)
    report.bias, report.size = problem.state.bias, math.sqrt(squares)
    report.iterations = problem.state.iterations


@helper
def _mark_duplicates(problem: Problem, scratch: Scratch, n_rows: int, tolerance: float) -> None:
    """Count the copies of a support vector as such too, so that a weight equals a repetition."""
    bias, sums, n_on_margin = problem.state.bias, problem.kernel_sums, 0
    on_margin = scratch.start  # the sums of the vectors that may have such a copy
    for k in range(problem.state.size):
        row = problem.row[k]
        is_vector = (problem.coefficient[row] != 0) & (n_on_margin < n_rows)
        if (abs(problem.slope[k] - bias) <= tolerance) & is_vector:
            on_margin[n_on_margin] = sums[row]
            n_on_margin += 1
    for k in range(problem.state.size):
        row = problem.row[k]
        if (abs(problem.slope[k] - bias) <= tolerance) & ~scratch.is_support[row]:
            n_copies, own = 0, sums[row]
            for other in on_margin[:n_on_margin]:
                n_copies += other == own
            scratch.is_support[row] = n_copies > 0


@helper
def _count_support(scratch: Scratch, counts: Array, n_rows: int) -> float:
    total = 0.0
    for row in range(n_rows):
        total += counts[scratch.member[row]] * scratch.is_support[row]
    return total


@helper
def _count_mistakes(
    scratch: Scratch, held_out: Array, n_rows: int, reports: Array, beaten: Array
) -> float:
    """Weigh the held-out rows that the duel gets wrong. Their scores are already known."""
    total = 0.0
    for row in range(n_rows):
        score, member = scratch.values[0, row], scratch.member[row]
        if len(reports) == 2:
            score = abs(scratch.values[1, row]) * reports[1].scale - abs(score) * reports[0].scale
        if (score if scratch.on_first[row] else -score) < CLOSE_CALL and held_out[member] > 0:
            total += held_out[member] * ((score > 0) != scratch.on_first[row])
            if len(beaten):
                beaten[member] = True
    return total


@helper
def _keep_plane(
    problem: Problem, scratch: Scratch, buffers: BatchBuffers, output: int, plane: int, n_rows: int
) -> None:
    length = 0
    for row in range(n_rows):
        length += problem.coefficient[row] != 0
    end = fetch_add(buffers.n_used, 0, length)
    buffers.places[output, plane], buffers.lengths[output, plane] = end, length
    for row in range(n_rows):
        if problem.coefficient[row] != 0:
            buffers.members[end] = scratch.member[row]
            buffers.coefficients[end] = problem.coefficient[row]
            end += 1


@inlined
def _forfeit(problem: Problem, n_planes: int, plane: int, side: int) -> None:
    """Make a constant plane, by which the only side that has rows always wins."""
    is_own = (side > 0) == (plane == 0)
    problem.state.bias = side if n_planes == 1 else 0.0 if is_own else -1.0
    problem.state.iterations = 0


@helper
def solve_duel(
    solver: Solver,
    linear: LinearSolver,
    scratch: Scratch,
    work: TaskArrays,
    batch: Batch,
    buffers: BatchBuffers,
    turn: Array,
    team: Team,
) -> None:
    """Solve a run of one duel's variants. Once told to stop, it leaves constant planes."""
    problem, (tolerance, max_iterations, shrinking) = solver.problem, work.stop_rule
    duel, n_rows = turn[0], 0
    if not told_to_stop(team):
        n_rows = _gather_rows(solver.cache, scratch, work, batch, duel)
    for index in range(turn[1], turn[2]):
        variant, reports = work.variants[index], buffers.planes[index, duel]
        learner, scale = variant.learner, batch.c_factors[variant.scale, duel]
        n_planes = count_planes(learner)
        stop_rule = StopRule(tolerance * variant.slack, max_iterations, shrinking)
        side = _lone_side(scratch, work.weights[variant.weights], scale, n_rows)
        for plane in range(n_planes):
            number = duel * n_planes + plane
            _restart(problem, scratch, plane, n_rows, variant.start == NEIGHBOUR and not side)
            if side:
                _forfeit(problem, n_planes, plane, side)
                reports[plane].converged = not told_to_stop(team)
            else:
                if variant.start == GIVEN:
                    _read_given(scratch, batch, number, n_rows)
                pose(problem, learner, plane, scratch.on_first, scratch.weight[:n_rows])
                if variant.start != COLD:
                    start_near(problem, scratch.start)
                reports[plane].converged = solve_by_shape(
                    solver, linear, stop_rule, variant.start == COLD, team
                )
            _report_plane(problem, scratch, plane, n_rows, reports[plane], tolerance)
            if variant.counts != NONE and reports[plane].norm > 0:
                _mark_duplicates(problem, scratch, n_rows, tolerance)
            if variant.output != NONE:
                _keep_plane(problem, scratch, buffers, variant.output, number, n_rows)
            if variant.counts != NONE:
                for row in range(n_rows):
                    scratch.anchor_coefficients[plane, row] = problem.coefficient[row]
                    scratch.anchor_sums[plane, row] = problem.kernel_sums[row]

        if n_planes == 2:
            reports[0].scale, reports[1].scale = distance_scales(
                learner.geometric, reports[0].norm, reports[1].norm
            )
        summary = buffers.duels[index, duel]
        if variant.counts != NONE:
            counts = work.weights[variant.counts]
            summary.support = _count_support(scratch, counts, n_rows)
        if variant.held_out != NONE:
            held_out = work.weights[variant.held_out]
            beaten = buffers.beaten[max(variant.output, 0)]
            beaten = beaten[: 0 if variant.output == NONE else len(beaten)]
            summary.mistakes = _count_mistakes(scratch, held_out, n_rows, reports, beaten)


# The compiled loop that each member of a team runs on a batch of duels.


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
