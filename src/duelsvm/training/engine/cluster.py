"""Running a task through a joblib backend that reaches other machines, such as Dask's."""

import math
from collections.abc import Callable
from dataclasses import replace

import joblib
import numpy as np
from joblib.parallel import (
    LokyBackend,
    MultiprocessingBackend,
    SequentialBackend,
    ThreadingBackend,
    get_active_backend,
)

from duelsvm.core.arrays import Array, plain
from duelsvm.core.kernels.catalogue import is_precomputed
from duelsvm.strategies.duels import Duels
from duelsvm.training.engine.budget import Budget
from duelsvm.training.engine.local import run_here
from duelsvm.training.engine.records import TaskArrays
from duelsvm.training.engine.task import BatchResult, Origin, Task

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
