"""How many threads `n_jobs` stands for, here and now."""

import multiprocessing
import os
import threading
from functools import cache
from typing import Any

import joblib
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController


@cache
def _quota(n_allowed: int) -> int:
    """Count the cores within a container's limits. It takes long, so once for each affinity."""
    return int(joblib.cpu_count())


def count_cores() -> int:
    """Count the cores that this thread may use."""
    return _quota(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0)


@cache
def _openmp() -> list[Any]:
    """Find the OpenMP runtimes, of which scikit-learn has loaded one. It takes long, so once."""
    return list(ThreadpoolController().select(user_api="openmp").lib_controllers)


def _allowed_threads() -> int:
    """Count the threads that `OMP_NUM_THREADS` and `threadpool_limits` leave of the cores."""
    if limits := [runtime.num_threads for runtime in _openmp()]:  # They have read the variable.
        return int(min(count_cores(), *limits))
    named = os.environ.get("OMP_NUM_THREADS", "")
    return min(count_cores(), int(named)) if named.isdecimal() and int(named) else count_cores()


def count_threads(n_jobs: int | None) -> int:
    """Resolve `n_jobs` as joblib does, but count from the threads that this worker may use."""
    backend, configured = get_active_backend()
    if n_jobs is None:
        n_jobs = configured or 1
    if n_jobs > 0:
        return int(n_jobs)
    if multiprocessing.current_process().name.startswith("LokyProcess"):
        has_cores = threading.current_thread() is threading.main_thread()
    else:
        has_cores = not backend.nesting_level
    return max(1, (_allowed_threads() if has_cores else 1) + 1 + int(n_jobs))
