"""Running a task: on this machine's threads, or through a joblib backend such as Dask's.

`run_here` gives each solver its memory, and calls the compiled loop on batches of duels. On a
cluster, each worker gets some duels with only their rows, and calls `run_here` on those.
"""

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
from duelsvm.training import duel_loop
from duelsvm.training.duel_loop import NEIGHBOUR, NONE, Batch, BatchBuffers, TaskArrays, Workspace
from duelsvm.training.settings import USUAL_CACHE, Budget
from duelsvm.training.task import BatchResult, Origin, Task, pieces

BATCH_COEFFICIENTS = 2**24  # bounds the worst-case buffer of one batch
BATCH_DUELS = 8  # but each thread gets at least this many
TEAM_ROWS = 600  # in all the solves together, below which a second thread would come too late


def run_here(task: Task, budget: Budget, report: Callable[[int], object]) -> list[BatchResult]:
    """Solve on a team of threads until the deadline, and `report` the count of finished duels."""
    if is_precomputed(task.kernel):
        return _run_within(task, budget, report)
    with budget.suited_to(task.data.X) as suited:
        return _run_within(task, suited, report)


def _run_within(task: Task, budget: Budget, report: Callable[[int], object]) -> list[BatchResult]:
    n_threads = count_threads(budget.n_jobs)
    results = []
    n_earlier = 0

    def go_on(n_finished: int) -> bool:
        report(n_earlier + n_finished)
        return budget.time_left > 0

    for piece, points, origin in pieces(task, budget, n_threads):
        sizes = piece.duel_sizes()
        max_coefficients = sizes * (piece.n_planes * piece.n_outputs)
        team_size = n_threads if max_coefficients.sum() >= TEAM_ROWS else 1
        batches = [
            (duels, _turns(piece, sizes[duels], team_size))
            for duels in _batches(max_coefficients, team_size)
        ]
        # A thread with no duel of its own helps the others, and needs no solver.
        _, first_turns = batches[0]
        n_solvers = min(team_size, len(first_turns))
        space = _workspace(piece, points, max(1, int(sizes.max())), budget, n_solvers)

        solve = duel_loop.solve_batch.bind(space, piece.work)
        for duels, turns in batches:
            buffers = _buffers(piece, len(duels), int(max_coefficients[duels].sum()))
            run_team(solve.bind(_batch(piece, duels, turns), buffers), team_size, go_on)
            result = _result(duels, buffers)
            results.append(origin.restore(result) if origin else result)
            n_earlier += len(duels)
        give_back(space.memory)
    report(n_earlier)
    return results


def _batches(max_coefficients: Array, n_threads: int) -> Iterator[Array]:
    """Split the duels into runs, given the most coefficients that each may have."""
    n_duels = len(max_coefficients)
    offsets = starts_of(max_coefficients)
    start = 0
    while start < n_duels:
        stop = int(offsets.searchsorted(offsets[start] + BATCH_COEFFICIENTS))
        stop = min(n_duels, max(stop, start + BATCH_DUELS * n_threads))
        yield np.arange(start, stop)
        start = stop


def _turns(task: Task, sizes: Array, n_threads: int) -> Array:
    """Give the threads' queue, largest duel first, as rows of (duel, first variant, stop variant).

    A duel that would keep the other threads waiting is cut into runs of variants. A run begins
    with a variant that does not start from its neighbour, so no result changes.
    """
    variants = task.work.variants
    order = (-sizes).argsort(kind="stable")
    turns = np.zeros((len(sizes), 3), np.int64)
    turns[:, 0] = order
    turns[:, 2] = len(variants)
    if len(variants) == 1 or n_threads == 1:
        return turns
    work = sizes[order] ** 1.5 + 1
    n_large = np.count_nonzero(work > work.sum() / (2 * n_threads))
    begins_run = (variants["start"] != NEIGHBOUR) & (variants["counts"] != NONE)
    bounds = np.append(np.flatnonzero(begins_run), len(variants))
    runs = [(duel, first, stop) for duel in order[:n_large] for first, stop in pairwise(bounds)]
    return np.concatenate([np.array(runs, np.int64).reshape(-1, 3), turns[n_large:]])


def _workspace(
    task: Task, points: Points, max_rows: int, budget: Budget, n_solvers: int
) -> Workspace:
    """Share the cache's budget out among up to `n_solvers`, and borrow their memory."""
    cache_bytes = budget.cache_bytes
    if points.layout != LOOKUP:
        # Each solver packs a copy of its duel's rows. The threads left over read those copies.
        copy_bytes = points.values.nbytes * max_rows // max(1, len(task.data.diagonal))
        if copy_bytes:
            n_solvers = min(n_solvers, 2 + cache_bytes // copy_bytes)
    elif not is_precomputed(task.kernel):
        cache_bytes -= points.values.nbytes  # which the shared distances take
    n_values = cache_bytes // n_solvers // points.values.itemsize
    n_variables = max_rows * task.n_planes
    capacity = Capacity(max_rows, n_variables, n_values, most_entries(points, n_variables))
    diagonal = plain(task.data.diagonal, task.dtype)
    no_memory = np.empty((0, 0), np.uint8)
    space = Workspace(task.kernel, points, diagonal, capacity, task.linear_method, no_memory)
    return space._replace(memory=borrow(n_solvers, duel_loop.memory_needed(space)))


def _batch(task: Task, chosen: Array, turns: Array) -> Batch:
    """Give the compiled loop's input for some duels."""
    duels = task.duels if len(chosen) == task.duels.size else task.duels.take(chosen)
    given = task.given_for(chosen)
    starts = plain([] if given is None else given.indptr, np.int64)
    columns = plain([] if given is None else given.indices, np.int32)
    values = plain([] if given is None else given.data, np.float64)
    return Batch(*duels, turns, task.c_factors.take(chosen, axis=1), starts, columns, values)


def _buffers(task: Task, n_duels: int, max_coefficients: int) -> BatchBuffers:
    """Allocate the compiled loop's output for some duels."""
    variants = task.work.variants
    places, lengths = np.zeros((2, task.n_outputs, n_duels * task.n_planes), np.int64)
    # Rows are watched if any variant, other than a fold, holds some out.
    is_watching = (variants["counts"] != NONE) & (variants["held_out"] != NONE)
    n_watched = len(task.work.members) if is_watching.any() else 0
    return BatchBuffers(
        planes=np.zeros((len(variants), n_duels, task.n_planes), duel_loop.PLANE_REPORT),
        duels=np.zeros((len(variants), n_duels), duel_loop.DUEL_REPORT),
        places=places,
        lengths=lengths,
        n_used=np.zeros(1, np.int64),
        members=np.empty(max_coefficients, np.int32),
        coefficients=np.empty(max_coefficients),
        beaten=np.zeros((task.n_outputs, n_watched), np.bool_),
    )


def _result(duels: Array, buffers: BatchBuffers) -> BatchResult:
    """Copy the coefficients out of the buffers, where they lie in the order of finishing."""
    columns = np.empty(buffers.n_used[0], np.int32)
    coefficients = np.empty(buffers.n_used[0])
    duel_loop.put_in_order(buffers, columns, coefficients)
    outputs = list(pairwise(starts_of(buffers.lengths.sum(axis=1)).tolist()))
    return BatchResult(
        duels,
        buffers.planes,
        buffers.duels,
        buffers.lengths,
        [columns[start:stop] for start, stop in outputs],
        [coefficients[start:stop] for start, stop in outputs],
        buffers.beaten.nonzero(),
    )


# On a cluster.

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


def run_on_cluster(
    task: Task, budget: Budget, report: Callable[[int], object]
) -> list[BatchResult]:
    """Send out narrowed tasks, largest first, and translate their results back."""
    n_tasks = TASKS_PER_WORKER * max(1, joblib.effective_n_jobs(-1))
    shares = share_out(task.duels, len(task.work.class_starts) - 1, n_tasks)
    work = task.duel_sizes().astype(float) ** 2
    shares.sort(key=lambda share: -work[share].sum())
    narrowed = [_with_own_rows(task, share) for share in shares]

    # The rows ride inside a `Task`, where joblib does not scatter them. Scattered data dies with
    # its worker, whereas the scheduler can send a task out again.
    run = joblib.Parallel(n_jobs=-1, batch_size=1, pre_dispatch="all", return_as=soonest_return())
    answers = run(joblib.delayed(_run_remotely)(small, budget) for small, _ in narrowed)
    results: list[BatchResult] = []
    for answer, (_, origin) in zip(answers, narrowed, strict=True):
        results.extend(map(origin.restore, answer))
        report(sum(len(result.duels) for result in results))
    return results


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


def _with_own_rows(task: Task, duels: Array) -> tuple[Task, Origin]:
    """Narrow a task to some duels, with a copy of their rows."""
    small, origin = task.narrowed(duels)
    rows = task.work.members[origin.columns]
    X = task.data.X[np.ix_(rows, rows)] if is_precomputed(task.kernel) else task.data.X[rows]
    return replace(small, data=small.data._replace(X=X)), origin


def _run_remotely(task: Task, budget: Budget) -> list[BatchResult]:
    """Solve a task on one thread of a worker."""
    # Arrays may come off the wire unaligned.
    rows, class_starts, weights, variants = (plain(array, array.dtype) for array in task.work[:4])
    work = TaskArrays(rows, class_starts, weights, variants, task.work.stop_rule)
    # The cache does not grow, as the worker may have a limit of its own.
    budget = Budget(1, budget.cache_size or USUAL_CACHE, budget.deadline)
    return run_here(replace(task, work=work), budget, lambda _: None)
