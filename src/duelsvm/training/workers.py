"""Running a task on this machine's threads, or on a cluster."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise

import joblib
import numpy as np
from joblib.parallel import (
    LokyBackend,
    MultiprocessingBackend,
    SequentialBackend,
    ThreadingBackend,
    get_active_backend,
)

from duelsvm.core.arrays import Array, plain, starts_of
from duelsvm.core.kernels.functions import is_precomputed
from duelsvm.core.kernels.layout import most_entries
from duelsvm.core.kernels.points import LOOKUP, Points
from duelsvm.core.solver.cache import Capacity
from duelsvm.native.memory import borrow, give_back
from duelsvm.native.threads import count_threads, run_team
from duelsvm.strategies.strategy import Duels
from duelsvm.training.duel_loop import (
    DUEL_REPORT,
    NEIGHBOUR,
    NONE,
    PLANE_REPORT,
    Batch,
    BatchBuffers,
    TaskArrays,
    Workspace,
    memory_needed,
    put_in_order,
    solve_batch,
)
from duelsvm.training.settings import Budget
from duelsvm.training.task import BatchResult, Origin, Task, pieces

# Running a task on this machine's threads.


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


# Running a task through a joblib backend that reaches other machines, such as Dask's.


TASKS_PER_WORKER = 3
_ONE_MACHINE = (LokyBackend, MultiprocessingBackend, SequentialBackend, ThreadingBackend)


def cluster_is_active() -> bool:
    """Tell whether the user chose a cluster, and this is not already one of its tasks."""
    backend, _ = get_active_backend()
    return not isinstance(backend, _ONE_MACHINE) and not backend.nesting_level


def soonest_return() -> str:
    """Give joblib's `return_as`: results as they come, if the active backend can do that."""
    backend, _ = get_active_backend()
    return "generator" if getattr(backend, "supports_return_generator", False) else "list"


def share_out(duels: Duels, n_classes: int, n_tasks: int) -> list[Array]:
    """Group duels so that each group needs the rows of few classes.

    Pairs go by tiles of the classes-by-classes matrix: with g groups of classes, each row
    travels g times, however many duels it is in.
    """
    if duels.are_pairs:
        n_groups = min(n_classes, math.ceil(math.sqrt(2 * n_tasks)))
        first, second = (duels.classes % n_groups).reshape(-1, 2).T
        tile = np.minimum(first, second) * n_groups + np.maximum(first, second)
    else:
        tile = np.arange(duels.size) % n_tasks
    return [np.flatnonzero(tile == number) for number in np.unique(tile)]


def _with_own_rows(task: Task, share: Array) -> tuple[Task, Origin]:
    small, origin = task.narrowed(share)
    X, rows = task.data.X, task.work.members[origin.members]
    X = X[np.ix_(rows, rows)] if is_precomputed(task.kernel) else X[rows]
    return replace(small, data=small.data._replace(X=X)), origin


def _run_remotely(task: Task, budget: Budget) -> list[BatchResult]:
    # Arrays may come off the wire unaligned.
    members, starts, weights, variants = (plain(array, array.dtype) for array in task.work[:4])
    work = TaskArrays(members, starts, weights, variants, task.work.stop_rule)
    return run_here(
        replace(task, work=work), Budget(1, budget.cache_size, budget.deadline), lambda _: None
    )


def run_on_cluster(task: Task, budget: Budget, report: Callable[[int], None]) -> list[BatchResult]:
    """Send out narrowed tasks, largest first, and translate their results back."""
    n_tasks = TASKS_PER_WORKER * max(1, joblib.effective_n_jobs(-1))
    work = task.duel_sizes().astype(float) ** 2
    shares = share_out(task.duels, len(task.work.class_starts) - 1, n_tasks)
    shares.sort(key=lambda share: -work[share].sum())
    narrowed = [_with_own_rows(task, share) for share in shares]
    # The rows ride inside a `Task`, where joblib does not scatter them. Scattered data dies with
    # its worker, whereas the scheduler can send a task out again.
    run = joblib.Parallel(n_jobs=-1, batch_size=1, pre_dispatch="all", return_as=soonest_return())
    results = run(joblib.delayed(_run_remotely)(small, budget) for small, _ in narrowed)
    parts: list[BatchResult] = []
    for remote_parts, (_, origin) in zip(results, narrowed, strict=True):
        parts += map(origin.restore, remote_parts)
        report(sum(len(part.duels) for part in parts))
    return parts
