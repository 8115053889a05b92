"""How many threads `n_jobs` stands for, here and now."""

import multiprocessing
import os
import threading
from functools import cache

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
def _worker_share() -> int:
    """Count the threads that joblib allowed this worker process, by its limit on the BLAS."""
    limits = [library["num_threads"] for library in ThreadpoolController().info()]
    return min([count_cores(), *limits])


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
        available = 1 if backend.nesting_level else count_cores()
    return max(1, available + 1 + int(n_jobs))
