"""Running a task on this machine's threads."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, plain, starts_of
from duelsvm.core.kernels.distances import shared_distances
from duelsvm.core.kernels.functions import PRECOMPUTED, RBF
from duelsvm.core.kernels.layout import as_points, most_entries, vocabulary_of
from duelsvm.core.kernels.points import LOOKUP, Points
from duelsvm.core.solver.cache import Capacity
from duelsvm.native.cores import count_threads
from duelsvm.native.threads import run_team
from duelsvm.training.engine.batch import memory_needed, put_in_order, solve_batch
from duelsvm.training.engine.budget import Budget
from duelsvm.training.engine.records import (
    DUEL_REPORT,
    PLANE_REPORT,
    Batch,
    BatchBuffers,
    Workspace,
)
from duelsvm.training.engine.task import BatchResult, Task

BATCH_COEFFICIENTS = 2**24  # bounds the worst-case buffer of one batch
BATCH_DUELS = 8  # but each thread gets at least this many
# In multiply-adds: what it costs to mirror and store a shared distance, and to look one up.
STORE_COST, LOOKUP_COST = 50, 24
ROWS_NEEDED = 300  # the kernel rows that a duel of dense data typically asks for
DISTANCES_SHARE = 0.6  # of the cache's budget


def _sharing_pays(task: Task, budget: Budget) -> bool:
    """Tell whether to compute all distances once, in place of each duel the rows that it needs."""
    X, sizes = task.data.X, task.duel_sizes().astype(float)
    n_entries = len(task.work.members) ** 2
    if task.kernel.kind == PRECOMPUTED:
        return False
    if budget.expected_passes == 1 and budget.deadline < np.inf:
        return False  # A fit that may be cut short should spend its time on duels.
    if n_entries * np.dtype(task.dtype).itemsize > budget.cache_bytes * DISTANCES_SHARE:
        return False
    # Most rows of sparse data become support vectors.
    needed = sizes if sp.issparse(X) else np.minimum(sizes, ROWS_NEEDED)
    saved = needed @ sizes * budget.expected_passes * (X.shape[1] - LOOKUP_COST)
    return bool(saved > n_entries * (X.shape[1] / 2 + STORE_COST))


def _lay_out(task: Task, budget: Budget, n_threads: int) -> tuple[Task, Points]:
    """Give the points that the solvers read, and the task in their numbering."""
    X, centre, diagonal, _, by_dots = task.data
    members, is_shared = task.work.members, _sharing_pays(task, budget)
    key = task.dtype, task.kernel.kind == RBF, by_dots, centre is None, members.tobytes()
    if not (is_shared and key in budget.distances):
        budget.distances.clear()
        is_precomputed, known = task.kernel.kind == PRECOMPUTED, vocabulary_of(X)
        points = as_points(X, task.dtype, lookup=is_precomputed, by_dots=by_dots, vocabulary=known)
        if not is_shared:
            return task, points
        # In the members' order, so that a duel reads a few runs of each row.
        budget.distances[key] = shared_distances(task.kernel, points, members, n_threads)
    data = task.data._replace(diagonal=diagonal[members])
    work = task.work._replace(members=np.arange(len(members)))
    return replace(task, data=data, work=work), budget.distances[key]


def _workspace(
    task: Task, points: Points, max_rows: int, budget: Budget, n_solvers: int
) -> Workspace:
    # Each solver packs a copy of its duel's rows. The threads left over read those copies.
    copy_bytes = points.values.nbytes * max_rows // len(task.data.diagonal)
    if points.layout != LOOKUP and copy_bytes:
        n_solvers = min(n_solvers, 2 + budget.cache_bytes // copy_bytes)
    is_shared = points.layout == LOOKUP and task.kernel.kind != PRECOMPUTED
    n_bytes = (budget.cache_bytes - is_shared * points.values.nbytes) // n_solvers
    n_variables = max_rows * task.n_planes
    capacity = Capacity(
        max_rows, n_variables, n_bytes // points.values.itemsize, most_entries(points, n_variables)
    )
    diagonal = plain(task.data.diagonal, task.dtype)
    space = Workspace(task.kernel, points, diagonal, capacity, np.empty((0, 0), np.uint8))
    return space._replace(memory=np.empty((n_solvers, memory_needed(space)), np.uint8))


def _batches(room: Array, n_threads: int) -> Iterator[Array]:
    """Split the duels into runs, given the most coefficients that each may have."""
    ends, start = starts_of(room), 0
    while start < len(room):
        stop = int(ends.searchsorted(ends[start] + BATCH_COEFFICIENTS))
        stop = min(len(room), max(stop, start + BATCH_DUELS * n_threads))
        yield np.arange(start, stop)
        start = stop


def _batch(task: Task, chosen: Array, sizes: Array) -> Batch:
    given = task.given_for(chosen)
    starts, classes, on_first = (
        task.duels if len(chosen) == task.duels.size else task.duels.take(chosen)
    )
    return Batch(
        starts,
        classes,
        on_first,
        np.argsort(-sizes, kind="stable"),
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
    sizes, n_threads = task.duel_sizes(), count_threads(budget.n_jobs)
    task, points = _lay_out(task, budget, n_threads)
    space = _workspace(task, points, max(1, int(sizes.max())), budget, min(n_threads, len(sizes)))
    solve, room = solve_batch.bind(space, task.work), sizes * (task.n_planes * task.n_outputs)
    results, n_earlier = [], 0

    def go_on(n_finished: int) -> bool:
        report(n_earlier + n_finished)
        return budget.time_left > 0

    for chosen in _batches(room, n_threads):
        buffers = _buffers(task, len(chosen), int(room[chosen].sum()))
        run_team(solve.bind(_batch(task, chosen, sizes[chosen]), buffers), n_threads, go_on)
        results.append(_result(chosen, buffers))
        n_earlier += len(chosen)
    report(n_earlier)
    return results
