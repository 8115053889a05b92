"""Running a task on this machine's threads."""

import ctypes
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, plain
from duelsvm.core.kernels.distances import shared_distances
from duelsvm.core.kernels.functions import PRECOMPUTED, RBF
from duelsvm.core.kernels.points import LOOKUP, PADDING, Points, as_points, vocabulary_of
from duelsvm.core.solver.outer_loop import Solver, apply_changes, new_solver
from duelsvm.native.threads import count_threads, map_in_threads
from duelsvm.training.engine.batch import (
    DUEL_REPORT,
    PLANE_REPORT,
    Batch,
    BatchBuffers,
    Scratch,
    new_scratch,
    solve_batch,
)
from duelsvm.training.engine.budget import Budget
from duelsvm.training.engine.task import BatchResult, Task

BATCH_COEFFICIENTS = 2**22  # bounds the worst-case buffer of one batch
SMALLEST_SHARE = 1 / 16  # of a thread's work; smaller batches cost more Python than they balance
DUEL_OVERHEAD = 2000  # a duel costs about its rows squared, plus this
# In multiply-adds: what it costs to mirror and store a table's entry, and to look one up.
STORE_COST, LOOKUP_COST = 50, 24
ROWS_NEEDED = 300  # the kernel rows that a duel of dense data typically asks for
DISTANCES_SHARE = 0.6  # of the cache's budget
POLL_SECONDS = 0.1


def split_evenly(sizes: Array, per_row: int, n_threads: int) -> list[Array]:
    """Batch the duels, largest first, in shares that dwindle so that threads finish together."""
    order = np.argsort(-sizes, kind="stable")
    work = np.cumsum(sizes[order].astype(float) ** 2 + DUEL_OVERHEAD)
    room = np.cumsum(sizes[order]) * per_row
    batches, start = [], 0
    while start < len(order):
        done, used = (work[start - 1], room[start - 1]) if start else (0, 0)
        share = max((work[-1] - done) / 2, SMALLEST_SHARE * work[-1]) / n_threads
        by_work = work.searchsorted(done + share, "right") if n_threads > 1 else len(order)
        stop = max(start + 1, min(by_work, room.searchsorted(used + BATCH_COEFFICIENTS)))
        batches.append(order[start:stop])
        start = int(stop)
    return batches


class _Worker:
    """One thread's solver, which may call on a team of more threads for its large updates."""

    def __init__(self, task: Task, solver: Solver, scratch: Scratch, team_size: int) -> None:
        self.task, self.solver, self.scratch = task, solver, scratch
        self.team_size = team_size
        self.error: BaseException | None = None

    def _update_as_team(self, team: ThreadPoolExecutor) -> None:
        solver = self.solver
        update = partial(apply_changes, solver.cache, solver.changes, solver.problem.kernel_sums)
        blocks = np.linspace(0, solver.cache.state["stride"] // PADDING, self.team_size + 1)
        own, *others = pairwise((blocks.astype(int) * PADDING).tolist())
        try:
            shares = [team.submit(update, *span) for span in others]
            update(*own)
            for share in shares:
                share.result()
        except BaseException as error:  # It cannot travel up through compiled code.
            self.error, solver.signals["stop"] = error, True

    @contextmanager
    def _team_on_call(self) -> Iterator[None]:
        with ThreadPoolExecutor(self.team_size - 1) as team:
            callback = ctypes.CFUNCTYPE(None)(partial(self._update_as_team, team))
            self.solver.signals["team"] = ctypes.c_void_p.from_buffer(callback).value
            yield

    def solve(self, chosen: Array, n_rows: int) -> BatchResult:
        """Solve some duels, which have `n_rows` rows between them."""
        task, given = self.task, self.task.given_for(chosen)
        shape, outputs = (len(task.work.variants), len(chosen)), task.n_outputs
        batch = Batch(
            task.duels.take(chosen),
            plain(task.c_factors[:, chosen], np.float64),
            plain(() if given is None else given.indptr, np.int64),
            plain(() if given is None else given.indices, np.int32),
            plain(() if given is None else given.data, np.float64),
        )
        buffers = BatchBuffers(
            np.zeros((*shape, task.n_planes), PLANE_REPORT),
            np.zeros(shape, DUEL_REPORT),
            np.zeros((outputs, len(chosen) * task.n_planes + 1), np.int64),
            np.empty((outputs, n_rows * task.n_planes), np.int32),
            np.empty((outputs, n_rows * task.n_planes)),
            np.zeros((outputs, len(task.work.members) * task.watches_rows), np.bool_),
        )
        with self._team_on_call() if self.team_size > 1 else nullcontext():
            solve_batch(self.solver, self.scratch, task.work, batch, buffers)
        ends = list(enumerate(buffers.starts[:, -1].tolist()))
        return BatchResult(
            chosen,
            buffers.planes,
            buffers.duels,
            np.diff(buffers.starts),
            [buffers.members[output, :end].copy() for output, end in ends],
            [buffers.coefficients[output, :end].copy() for output, end in ends],
            buffers.beaten.nonzero(),
        )

    def compile(self) -> None:
        """Compile on the calling thread, where Ctrl-C can interrupt it."""
        solver = self.solver
        self.solve(np.empty(0, np.int64), 0)
        if self.team_size > 1:
            apply_changes(solver.cache, solver.changes, solver.problem.kernel_sums, 0, 0)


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
    members, wants_table = task.work.members, _sharing_pays(task, budget)
    key = task.dtype, task.kernel.kind == RBF, by_dots, centre is None, members.tobytes()
    if not (wants_table and key in budget.tables):
        budget.tables.clear()
        is_precomputed, known = task.kernel.kind == PRECOMPUTED, vocabulary_of(X)
        points = as_points(X, task.dtype, lookup=is_precomputed, by_dots=by_dots, vocabulary=known)
        if not wants_table:
            return task, points
        # In the members' order, so that a duel reads a few runs of each row.
        budget.tables[key] = shared_distances(task.kernel, points, members, n_threads)
    data = task.data._replace(diagonal=diagonal[members])
    work = task.work._replace(members=np.arange(len(members)))
    return replace(task, data=data, work=work), budget.tables[key]


def _hire(task: Task, max_rows: int, budget: Budget) -> list[_Worker]:
    n_threads = count_threads(budget.n_jobs)
    n_workers = min(n_threads, task.duels.size)
    task, points = _lay_out(task, budget, n_threads)
    diagonal = plain(task.data.diagonal, task.dtype)
    is_shared = points.layout == LOOKUP and task.kernel.kind != PRECOMPUTED
    each = (budget.cache_bytes - is_shared * points.values.nbytes) // n_workers
    return [
        _Worker(
            task,
            new_solver(task.kernel, points, diagonal, max_rows, max_rows * task.n_planes, each),
            new_scratch(max_rows),
            n_threads // n_workers,
        )
        for _ in range(n_workers)
    ]


def run_here(task: Task, budget: Budget, report: Callable[[int], None]) -> list[BatchResult]:
    """Solve on threads, while this one watches for Ctrl-C and the deadline and reports progress."""
    sizes = task.duel_sizes()
    workers = _hire(task, max(1, int(sizes.max())), budget)
    with budget.off_the_clock():
        workers[0].compile()
    pending = iter(split_evenly(sizes, task.n_planes * task.n_outputs, len(workers)))
    parts: list[BatchResult] = []
    abandoned = False

    def stop() -> None:
        for worker in workers:
            worker.solver.signals["stop"] = True

    def work(worker: _Worker) -> None:
        try:
            while not abandoned and (chosen := next(pending, None)) is not None:
                parts.append(worker.solve(chosen, int(sizes[chosen].sum())))
        except BaseException as error:
            worker.error = error
            stop()

    def lead() -> None:
        # The first worker starts the rest. This thread would wait milliseconds for a core to do it.
        try:
            map_in_threads(work, workers, len(workers))
        except BaseException as error:  # No more threads could be started.
            workers[0].error = error
        finally:
            done.set()

    leader, done = threading.Thread(target=lead), threading.Event()
    if budget.time_left <= 0:
        stop()
    try:
        leader.start()
        # Not `join`: interrupted by Ctrl-C, it can mark a running thread as finished.
        while not done.wait(min(POLL_SECONDS, max(budget.time_left, 0.001))):
            if budget.time_left <= 0:
                stop()
            report(sum(int(each.solver.signals["finished"]) for each in workers))
    finally:
        abandoned = True
        stop()
        if leader.ident is not None:
            leader.join()
    for worker in workers:
        if worker.error:
            raise worker.error
    report(task.duels.size)
    return parts
