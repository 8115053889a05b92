"""The compiled loop that solves a batch of duels, which each thread of a team runs.

A *variant* is one learner with one set of row weights: the fit itself, one of its folds, or a point
of a search. A thread takes a duel and solves all its variants in turn, on one kernel cache. When no
duel is left, it helps the others to update their kernel sums.

The *active rows* are the training rows that have any weight, listed class by class. Weights and
coefficients are numbered by places in that list.

The file begins with what the loop reads and writes. Start reading the code at `solve_batch`.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from duelsvm.core.arrays import CACHE_LINE, Array, Record
from duelsvm.core.kernels.functions import Kernel
from duelsvm.core.kernels.points import Points, padded
from duelsvm.core.solver import linear
from duelsvm.core.solver.cache import Capacity, RowCache, reset
from duelsvm.core.solver.linear import LinearMethod, LinearSolver
from duelsvm.core.solver.outer_loop import Solver, StopRule, take_solver
from duelsvm.core.solver.problem import Problem, rescale, start_near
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
    helper,
    inlined,
)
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

NONE = -1
# Where a variant starts: from zero, from given coefficients, or from the last one that was no fold.
COLD, GIVEN, NEIGHBOUR = range(3)
CLOSE_CALL = 1e-3  # a win by less may be float32's doing
FLAT_TOLERANCES = 10  # a plane that varies by less than this many is taken for w = 0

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

    members: Ints  # the point behind each active row
    class_starts: Ints
    weights: FloatMatrix  # rows of weights, each with one for every active row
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
    beaten: FlagMatrix  # (outputs, active rows), or no columns if no output has held-out rows


class Scratch(NamedTuple):
    """One thread's vectors over the rows of a duel. The last three have one for each plane."""

    active_row: Array
    on_first: Array
    weight: Array
    start: Array  # the coefficients that the solver starts near
    is_support: Array
    values: Array  # of the decision function
    fit_coefficients: Array  # of the last variant that was no fold, where a NEIGHBOUR starts
    fit_sums: Array


@helper
def _take_scratch(arena: Arena, max_rows: int) -> Scratch:
    return Scratch(
        active_row=take(arena, np.int64, max_rows),
        on_first=take(arena, np.bool_, max_rows),
        weight=take(arena, np.float64, max_rows),
        start=take(arena, np.float64, max_rows),
        is_support=take(arena, np.bool_, max_rows),
        values=take(arena, np.float64, (2, max_rows)),
        fit_coefficients=take(arena, np.float64, (2, max_rows)),
        fit_sums=take(arena, np.float64, (2, max_rows)),
    )


@helper
def _gather_rows(
    cache: RowCache, scratch: Scratch, work: TaskArrays, batch: Batch, duel: int
) -> int:
    """List a duel's rows, and count them. One-vs-rest duels share theirs, and keep the cache."""
    n_rows = 0
    same = True
    for place in range(batch.starts[duel], batch.starts[duel + 1]):
        label = batch.classes[place]
        for active_row in range(work.class_starts[label], work.class_starts[label + 1]):
            same &= scratch.active_row[n_rows] == active_row
            scratch.active_row[n_rows] = active_row
            scratch.on_first[n_rows] = batch.on_first[place]
            cache.rows[n_rows] = work.members[active_row]
            n_rows += 1
    if n_rows and not (same and n_rows == cache.state.n_rows):
        reset(cache, n_rows, True)
    return n_rows


@helper
def _set_weights(scratch: Scratch, weights: Array, scale: float, n_rows: int) -> int:
    """Set the rows' weights. Give 1 or -1 if only the first or second side has any, else 0."""
    has_first = has_second = False
    for row in range(n_rows):
        weight = scratch.weight[row] = scale * weights[scratch.active_row[row]]
        has_first |= scratch.on_first[row] & (weight > 0)
        has_second |= ~scratch.on_first[row] & (weight > 0)
    if has_first and has_second:
        return 0
    return 1 if has_first else -1


@helper
def _restart(problem: Problem, scratch: Scratch, plane: int, n_rows: int, warm: bool) -> None:
    """Set the coefficients and their sums to those of the last fit if `warm`, or else to zero."""
    for row in range(n_rows):
        problem.coefficient[row] = scratch.fit_coefficients[plane, row] if warm else 0.0
        problem.kernel_sums[row] = scratch.fit_sums[plane, row] if warm else 0.0
    for row in range(n_rows, padded(n_rows)):
        problem.kernel_sums[row] = 0.0


@helper
def _read_given(scratch: Scratch, batch: Batch, plane: int, n_rows: int) -> None:
    """Spread one of the batch's given planes over the rows, to start from."""
    at, end = batch.given_starts[plane], batch.given_starts[plane + 1]
    for row in range(n_rows):
        scratch.start[row] = 0.0
        if at < end and batch.given_members[at] == scratch.active_row[row]:
            scratch.start[row] = batch.given_coefficients[at]
            at += 1


@helper
def _report_plane(
    problem: Problem, scratch: Scratch, plane: int, n_rows: int, report: Record, tolerance: float
) -> None:
    """Record a solved plane: its report, its values on the rows, and its support vectors."""
    coefficients, kernel_sums = problem.coefficient, problem.kernel_sums
    bias = problem.state.bias
    squared_norm = squares = 0.0  # ‖w‖² and ‖β‖²
    for row in range(n_rows):
        if coefficients[row] != 0:
            squared_norm += coefficients[row] * kernel_sums[row]
            squares += coefficients[row] ** 2
    is_flat = True
    for row in range(n_rows):
        is_flat &= abs(kernel_sums[row] - kernel_sums[0]) < FLAT_TOLERANCES * tolerance
        scratch.values[plane, row] = kernel_sums[row] + bias
        scratch.is_support[row] = ((plane > 0) & scratch.is_support[row]) | (coefficients[row] != 0)
    report.norm = 0.0 if is_flat or not squared_norm > 0 else math.sqrt(squared_norm)
    report.bias = bias
    report.size = math.sqrt(squares)
    report.iterations = problem.state.iterations


@helper
def _mark_duplicates(problem: Problem, scratch: Scratch, n_rows: int, tolerance: float) -> None:
    """Count the copies of a support vector as such too, so that a weight equals a repetition."""
    bias = problem.state.bias
    sums = problem.kernel_sums
    n_on_margin = 0
    on_margin = scratch.start  # the sums of the vectors that may have such a copy
    for k in range(problem.state.size):
        row = problem.row[k]
        is_vector = (problem.coefficient[row] != 0) & (n_on_margin < n_rows)
        if (abs(problem.slope[k] - bias) <= tolerance) & is_vector:
            on_margin[n_on_margin] = sums[row]
            n_on_margin += 1
    # A copy lies on the margin too, with the very same kernel sum.
    for k in range(problem.state.size):
        row = problem.row[k]
        if (abs(problem.slope[k] - bias) <= tolerance) & ~scratch.is_support[row]:
            n_copies = 0
            own = sums[row]
            for other in on_margin[:n_on_margin]:
                n_copies += other == own
            scratch.is_support[row] = n_copies > 0


@helper
def _count_support(scratch: Scratch, counts: Array, n_rows: int) -> float:
    """Count the duel's support vectors, each as often as `counts` says."""
    total = 0.0
    for row in range(n_rows):
        total += counts[scratch.active_row[row]] * scratch.is_support[row]
    return total


@helper
def _count_mistakes(
    scratch: Scratch, held_out: Array, n_rows: int, reports: Array, beaten: Array
) -> float:
    """Weigh the held-out rows that the duel gets wrong. Their scores are already known.

    Those that it does not clearly win are marked in `beaten`, unless that is empty.
    """
    total = 0.0
    for row in range(n_rows):
        score = scratch.values[0, row]
        active_row = scratch.active_row[row]
        if len(reports) == 2:
            score = abs(scratch.values[1, row]) * reports[1].scale - abs(score) * reports[0].scale
        margin = score if scratch.on_first[row] else -score
        if margin < CLOSE_CALL and held_out[active_row] > 0:
            if (score > 0) != scratch.on_first[row]:
                total += held_out[active_row]
            if len(beaten):
                beaten[active_row] = True
    return total


@helper
def _keep_plane(
    problem: Problem, scratch: Scratch, buffers: BatchBuffers, output: int, plane: int, n_rows: int
) -> None:
    """Append a plane's nonzero coefficients to the buffers, which all the threads share."""
    length = 0
    for row in range(n_rows):
        length += problem.coefficient[row] != 0
    end = fetch_add(buffers.n_used, 0, length)
    buffers.places[output, plane] = end
    buffers.lengths[output, plane] = length
    for row in range(n_rows):
        if problem.coefficient[row] != 0:
            buffers.members[end] = scratch.active_row[row]
            buffers.coefficients[end] = problem.coefficient[row]
            end += 1


@inlined
def _set_constant_plane(problem: Problem, n_planes: int, plane: int, lone_side: int) -> None:
    """Make a constant plane, by which the only side that has rows always wins."""
    if n_planes == 1:
        problem.state.bias = lone_side
    else:
        is_own = (lone_side > 0) == (plane == 0)
        problem.state.bias = 0.0 if is_own else -1.0
    problem.state.iterations = 0


@helper
def _solve_duel(
    solver: Solver,
    on_w: LinearSolver,
    scratch: Scratch,
    work: TaskArrays,
    batch: Batch,
    buffers: BatchBuffers,
    turn: Array,
    team: Team,
) -> None:
    """Solve a run of one duel's variants. Once told to stop, it leaves constant planes."""
    problem = solver.problem
    tolerance, max_iterations, shrinking = work.stop_rule
    duel = turn[0]
    n_rows = 0
    if not told_to_stop(team):
        n_rows = _gather_rows(solver.cache, scratch, work, batch, duel)
    for index in range(turn[1], turn[2]):
        variant = work.variants[index]
        reports = buffers.planes[index, duel]
        learner = variant.learner
        scale = batch.c_factors[variant.scale, duel]
        n_planes = count_planes(learner)
        stop_rule = StopRule(tolerance * variant.slack, max_iterations, shrinking)
        lone_side = _set_weights(scratch, work.weights[variant.weights], scale, n_rows)
        is_warm = variant.start == NEIGHBOUR and not lone_side
        is_fold = variant.counts == NONE
        for plane in range(n_planes):
            # Solve the plane.
            number = duel * n_planes + plane
            _restart(problem, scratch, plane, n_rows, is_warm)
            if lone_side:
                _set_constant_plane(problem, n_planes, plane, lone_side)
                reports[plane].converged = not told_to_stop(team)
            else:
                pose(problem, learner, plane, scratch.on_first, scratch.weight[:n_rows])
                if variant.start == GIVEN:
                    _read_given(scratch, batch, number, n_rows)
                    start_near(problem, scratch.start)
                elif variant.start == NEIGHBOUR:
                    rescale(problem, n_rows)
                    start_near(problem, problem.coefficient)
                reports[plane].converged = linear.solve_by_shape(
                    solver, on_w, stop_rule, variant.start == COLD, team
                )

            # Record it, before the next one takes the solver's memory.
            _report_plane(problem, scratch, plane, n_rows, reports[plane], tolerance)
            if not is_fold and reports[plane].norm > 0:
                _mark_duplicates(problem, scratch, n_rows, tolerance)
            if variant.output != NONE:
                _keep_plane(problem, scratch, buffers, variant.output, number, n_rows)
            if not is_fold:
                for row in range(n_rows):
                    scratch.fit_coefficients[plane, row] = problem.coefficient[row]
                    scratch.fit_sums[plane, row] = problem.kernel_sums[row]

        # Sum up the duel, now that it has all its planes.
        if n_planes == 2:
            reports[0].scale, reports[1].scale = distance_scales(
                learner.geometric, reports[0].norm, reports[1].norm
            )
        summary = buffers.duels[index, duel]
        if not is_fold:
            summary.support = _count_support(scratch, work.weights[variant.counts], n_rows)
        if variant.held_out != NONE:
            held_out = work.weights[variant.held_out]
            beaten = buffers.beaten[max(variant.output, 0)]
            if variant.output == NONE:
                beaten = beaten[:0]
            summary.mistakes = _count_mistakes(scratch, held_out, n_rows, reports, beaten)


@helper
def _lay_out(space: Workspace, arena: Arena) -> tuple[Solver, LinearSolver, Scratch]:
    """Lay out one thread's memory. Doing so again finds the same arrays, and changes nothing."""
    return (
        take_solver(arena, space.kernel, space.points, space.diagonal, space.capacity),
        linear.take_linear_solver(arena, space.linear, space.points, space.capacity),
        _take_scratch(arena, space.capacity.n_rows),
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
    n_turns = len(batch.turns)
    n_solvers = len(space.memory)
    if team.member < n_solvers:
        solver, on_w, scratch = _lay_out(space, open_arena(space.memory[team.member]))
        solver.cache.state.n_rows = 0
        while is_at_work(team, n_turns):
            turn = next_task(team)
            if turn >= n_turns:
                break
            _solve_duel(solver, on_w, scratch, work, batch, buffers, batch.turns[turn], team)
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
        told_to_stop(team)  # only so that the caller looks in on Python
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
