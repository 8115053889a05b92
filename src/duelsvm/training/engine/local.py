"""Running a task on this machine's threads."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from duelsvm.core.arrays import Array, plain, starts_of
from duelsvm.core.kernels.catalogue import is_precomputed
from duelsvm.core.kernels.layout import most_entries
from duelsvm.core.kernels.points import LOOKUP, Points
from duelsvm.core.solver.cache import Capacity
from duelsvm.native.cores import count_threads
from duelsvm.native.memory import borrow, give_back
from duelsvm.native.threads import run_team
from duelsvm.training.engine.batch import memory_needed, put_in_order, solve_batch
from duelsvm.training.engine.budget import Budget
from duelsvm.training.engine.records import (
    DUEL_REPORT,
    NEIGHBOUR,
    NONE,
    PLANE_REPORT,
    Batch,
    BatchBuffers,
    Workspace,
)
from duelsvm.training.engine.sharing import pieces
from duelsvm.training.engine.task import BatchResult, Task

BATCH_COEFFICIENTS = 2**24  # bounds the worst-case buffer of one batch
BATCH_DUELS = 8  # but each thread gets at least this many
TEAM_ROWS = 600  # in all the solves together, below which a second thread would come too late


def _workspace(
    task: Task, points: Points, max_rows: int, budget: Budget, n_solvers: int
) -> Workspace:
    # Each solver packs a copy of its duel's rows. The threads left over read those copies.
    copy_bytes = points.values.nbytes * max_rows // max(1, len(task.data.diagonal))
    if points.layout != LOOKUP and copy_bytes:
        n_solvers = min(n_solvers, 2 + budget.cache_bytes // copy_bytes)
    is_shared = points.layout == LOOKUP and not is_precomputed(task.kernel)
    n_bytes = (budget.cache_bytes - is_shared * points.values.nbytes) // n_solvers
    n_variables = max_rows * task.n_planes
    capacity = Capacity(
        max_rows, n_variables, n_bytes // points.values.itemsize, most_entries(points, n_variables)
    )
    diagonal = plain(task.data.diagonal, task.dtype)
    no_memory = np.empty((0, 0), np.uint8)
    space = Workspace(task.kernel, points, diagonal, capacity, task.linear_method, no_memory)
    return space._replace(memory=borrow(n_solvers, memory_needed(space)))


def _batches(room: Array, n_threads: int) -> Iterator[Array]:
    """Split the duels into runs, given the most coefficients that each may have."""
    ends, start = starts_of(room), 0
    while start < len(room):
        stop = int(ends.searchsorted(ends[start] + BATCH_COEFFICIENTS))
        stop = min(len(room), max(stop, start + BATCH_DUELS * n_threads))
        yield np.arange(start, stop)
        start = stop


def _turns(task: Task, sizes: Array, n_threads: int) -> Array:
    """Order the duels, largest first. One that would keep the others waiting is cut into runs.

    A run begins with a variant that does not start from its neighbour, so no result changes.
    """
    variants, order = task.work.variants, np.argsort(-sizes, kind="stable")
    turns = np.zeros((len(sizes), 3), np.int64)
    turns[:, 0], turns[:, 2] = order, len(variants)
    if len(variants) == 1 or n_threads == 1:
        return turns
    work = sizes[order] ** 1.5 + 1
    bounds = np.flatnonzero((variants["start"] != NEIGHBOUR) & (variants["counts"] != NONE))
    bounds = np.append(bounds, len(variants))
    n_large = np.count_nonzero(work > work.sum() / (2 * n_threads))
    runs = [(duel, *run) for duel in order[:n_large] for run in pairwise(bounds)]
    return np.concatenate([np.array(runs, np.int64).reshape(-1, 3), turns[n_large:]])


def _batch(task: Task, chosen: Array, turns: Array) -> Batch:
    given = task.given_for(chosen)
    starts, classes, on_first = (
        task.duels if len(chosen) == task.duels.size else task.duels.take(chosen)
    )
    return Batch(
        starts,
        classes,
        on_first,
        turns,
        task.c_factors.take(chosen, axis=1),
        plain(() if given is None else given.indptr, np.int64),
        plain(() if given is None else given.indices, np.int32),
        plain(() if given is None else given.data, np.float64),
    )


def _buffers(task: Task, n_duels: int, room: int) -> BatchBuffers:
    shape, n_outputs = (len(task.work.variants), n_duels), task.n_outputs
    places, lengths = np.zeros((2, n_outputs, n_duels * task.n_planes), np.int64)
    return BatchBuffers(
        np.zeros((*shape, task.n_planes), PLANE_REPORT),
        np.zeros(shape, DUEL_REPORT),
        places,
        lengths,
        np.zeros(1, np.int64),
        np.empty(room, np.int32),
        np.empty(room),
        np.zeros((n_outputs, len(task.work.members) * task.watches_rows), np.bool_),
    )


def _result(chosen: Array, buffers: BatchBuffers) -> BatchResult:
    members, coefficients = np.empty(buffers.n_used[0], np.int32), np.empty(buffers.n_used[0])
    put_in_order(buffers, members, coefficients)
    bounds = list(pairwise(starts_of(buffers.lengths.sum(axis=1)).tolist()))
    return BatchResult(
        chosen,
        buffers.planes,
        buffers.duels,
        buffers.lengths,
        [members[start:stop] for start, stop in bounds],
        [coefficients[start:stop] for start, stop in bounds],
        buffers.beaten.nonzero(),
    )


def run_here(task: Task, budget: Budget, report: Callable[[int], None]) -> list[BatchResult]:
    """Solve on a team of threads, watching the deadline and reporting the duels finished."""
    results, n_earlier, n_threads = [], 0, count_threads(budget.n_jobs)

    def go_on(n_finished: int) -> bool:
        report(n_earlier + n_finished)
        return budget.time_left > 0

    for piece, points, origin in pieces(task, budget, n_threads):
        sizes = piece.duel_sizes()
        room, size = sizes * (piece.n_planes * piece.n_outputs), n_threads
        if room.sum() < TEAM_ROWS:
            size = 1
        batches = [(chosen, _turns(piece, sizes[chosen], size)) for chosen in _batches(room, size)]
        n_solvers = min(size, len(batches[0][1]))
        space = _workspace(piece, points, max(1, int(sizes.max())), budget, n_solvers)
        solve = solve_batch.bind(space, piece.work)
        for chosen, turns in batches:
            buffers = _buffers(piece, len(chosen), int(room[chosen].sum()))
            run_team(solve.bind(_batch(piece, chosen, turns), buffers), size, go_on)
            result = _result(chosen, buffers)
            results.append(origin.restore(result) if origin else result)
            n_earlier += len(chosen)
        give_back(space.memory)
    report(n_earlier)
    return results
