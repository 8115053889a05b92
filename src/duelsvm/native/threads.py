"""Threads that live no longer than the call that starts them.

joblib's thread backend polls for results every 10 ms, which is longer than many whole fits, and
a standing pool does not survive a fork.
"""

import multiprocessing
import threading
from collections.abc import Callable, Iterable
from functools import cache
from typing import TypeVar

import joblib
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def _cores() -> int:
    return int(joblib.cpu_count())


@cache
def _worker_share() -> int:
    """Count the threads that joblib allowed this worker process, by its limit on the BLAS."""
    limits = [library["num_threads"] for library in ThreadpoolController().info()]
    return min([_cores(), *limits])


def count_threads(n_jobs: int | None) -> int:
    """Resolve `n_jobs` as joblib does, but count from this worker's share of the cores."""
    backend, configured = get_active_backend()
    if n_jobs is None:
        n_jobs = configured or 1
    if n_jobs > 0:
        return int(n_jobs)
    if multiprocessing.current_process().name.startswith("LokyProcess"):
        available = _worker_share() if threading.current_thread() is threading.main_thread() else 1
    else:
        available = 1 if backend.nesting_level else _cores()
    return max(1, available + 1 + int(n_jobs))


def map_in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], n_threads: int
) -> list[Result]:
    """Apply a quick function to each item, on this thread and ``n_threads - 1`` more."""
    pending = list(enumerate(items))[::-1]
    results: dict[int, Result] = {}
    errors: list[BaseException] = []

    def work() -> None:
        while pending and not errors:
            try:
                index, item = pending.pop()
            except IndexError:  # Another thread took the last one.
                return
            try:
                results[index] = function(item)
            except BaseException as error:
                errors.append(error)

    others = [threading.Thread(target=work) for _ in range(min(n_threads, len(pending)) - 1)]
    try:
        for thread in others:
            thread.start()
        work()
    finally:
        pending.clear()
        for thread in others:
            if thread.ident is not None:
                thread.join()
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(results))]
