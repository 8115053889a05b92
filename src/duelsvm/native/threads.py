"""The package's threads: parked between calls, and invited to help whichever thread calls.

The caller always works too, and withdraws the invitations that nobody took up. So a call never
waits for a thread to wake, and calls may nest. joblib's threads would poll every 10 ms.

Three rules keep that safe, and `tests/native/test_threads.py` holds each:

1. When the caller's own share returns, the helpers are abandoned, even on success. So that share
   must return only once all the work has been taken, or in compiled code finished. A helper that
   comes late then finds nothing to do.
2. After an error in any share, the call still waits for the helpers that have started. Only a
   Ctrl-C during that wait leaves them running.
3. So memory that helpers use is given back only after a call that returned, never in a
   ``finally``: the next call would get a block that is still being written.
"""

import ctypes
import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import joblib
import numpy as np
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

from duelsvm.native.team import ABANDON, FIRST_MEMBER, LINE, N_FINISHED, ORDER, WIND_UP, Team

Item = TypeVar("Item")
Result = TypeVar("Result")

NAP_SECONDS = 1e-4  # for a thread that waits in compiled code
IDLE_SECONDS = 1.0  # without work, after which the parked memory is freed


# How many threads `n_jobs` stands for, here and now.


@cache
def _openmp() -> list[Any]:
    """Find the OpenMP runtimes, of which scikit-learn has loaded one. It takes long, so once."""
    return list(ThreadpoolController().select(user_api="openmp").lib_controllers)


@cache
def _openmp_places() -> list[frozenset[int]]:
    """List the sets of cores that OpenMP binds threads to; none, unless it was told to bind."""
    places = []
    for runtime in _openmp():
        library = runtime.dynlib
        n_places = library.omp_get_num_places() if hasattr(library, "omp_get_num_places") else 0
        for place in range(n_places):
            cores = (ctypes.c_int * library.omp_get_place_num_procs(place))()
            library.omp_get_place_proc_ids(place, cores)
            places.append(frozenset(cores))
    return places


def _affinity() -> frozenset[int]:
    """Give the cores that this thread is held to, or none where the system does not say."""
    return frozenset(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ())


def _unbind() -> None:
    """Let this thread use all of OpenMP's places, if it is held to one of them.

    Under `OMP_PROC_BIND` or `OMP_PLACES`, importing scikit-learn binds the importing thread to the
    first place, and every thread that it starts inherits that.
    """
    places = _openmp_places()
    if _affinity() in places:
        with suppress(OSError):
            os.sched_setaffinity(0, frozenset().union(*places))


@cache
def _quota(affinity: frozenset[int]) -> int:
    """Count the cores within a container's limits. It takes long, so once for each affinity."""
    _unbind()
    try:
        return int(joblib.cpu_count())
    finally:
        if _affinity() != affinity:
            os.sched_setaffinity(0, affinity)


def count_cores() -> int:
    """Count the cores that this thread and its helpers may use."""
    return _quota(_affinity())


def _allowed_threads() -> int:
    """Count the threads that `OMP_NUM_THREADS` and `threadpool_limits` leave of the cores."""
    limits = [runtime.num_threads for runtime in _openmp()]  # They have read the variable.
    if limits:
        return int(min(count_cores(), *limits))
    named = os.environ.get("OMP_NUM_THREADS", "")
    if named.isdecimal() and int(named) > 0:
        return min(count_cores(), int(named))
    return count_cores()


def count_threads(n_jobs: int | None) -> int:
    """Resolve `n_jobs` as joblib does, but count from the threads that this worker may use."""
    backend, configured = get_active_backend()
    if n_jobs is None:
        n_jobs = configured or 1
    if n_jobs > 0:
        return int(n_jobs)
    # A worker process of joblib's was given its share of the cores. Its threads were given none.
    if multiprocessing.current_process().name.startswith("LokyProcess"):
        has_cores = threading.current_thread() is threading.main_thread()
    else:
        has_cores = not backend.nesting_level
    n_allowed = _allowed_threads() if has_cores else 1
    return max(1, n_allowed + 1 + int(n_jobs))


class _OneBlasThread:
    """Holds BLAS to the thread that calls it, for as long as any caller is within this context.

    Its own threads would spin beside ours, and their number would change the last bits of a sum.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_within = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_within:
                self._limit = _blas().limit(limits=1)
                _give_up_blas()
            self._n_within += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._n_within -= 1
            if not self._n_within:
                self._limit.restore_original_limits()
                _give_up_blas()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _give_up_blas() -> None:
    """Let any thread change the limit: the last to leave need not be the first that came.

    threadpoolctl reserves it for the thread that set it, until that thread ends a ``with``.
    """
    with _blas().limit(limits=None):
        pass


one_blas_thread = _OneBlasThread()


# The parked threads.


class Invitation:
    """A share of some work, which either a parked thread takes up or the caller withdraws."""

    def __init__(self, work: Callable[[int], None], member: int) -> None:
        self._work = [work]  # emptied afterwards, so that a queued invitation keeps no data alive
        self._member = member
        self._taken = threading.Lock()

    def take_up(self) -> None:
        """Do the share, unless it was withdrawn."""
        if self._taken.acquire(blocking=False):
            self._work.pop()(self._member)
            self._taken.release()

    def withdraw(self) -> None:
        """Take the share back, or wait for the thread that has begun it."""
        self._taken.acquire()
        self._work.clear()


Invite = Callable[[Callable[[int], None], int], list[Invitation]]


class _Pool:
    """The parked threads, and the queue of invitations that they wait on."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        """Start with no threads, as a forked child must."""
        self.invitations: SimpleQueue[Invitation | None] = SimpleQueue()
        self.threads: list[threading.Thread] = []
        self.teams: dict[int, int] = {}  # the size of each calling thread's team
        self.tidy_up: Callable[[], None] = lambda: None

    def _serve(self, invitations: SimpleQueue[Invitation | None]) -> None:
        """Take up invitations until given None. Tidy up once after each spell of work."""
        _unbind()
        timeout: float | None = IDLE_SECONDS
        while True:
            try:
                invitation = invitations.get(timeout=timeout)
            except Empty:
                self.tidy_up()
                timeout = None
                continue
            if invitation is None:
                return
            timeout = IDLE_SECONDS
            invitation.take_up()

    def invite(self, work: Callable[[int], None], n_threads: int) -> list[Invitation]:
        """Ask for help, unless other callers keep all the cores busy."""
        n_callers = len(self.teams)
        n_cores = count_cores()
        if n_callers > 1:
            n_threads = min(n_threads, max(1, n_cores // n_callers))
        # Keep enough threads for this call, or for all the calls under way within the cores.
        n_working = min(sum(self.teams.copy().values()), n_cores)
        wanted = max(n_threads - 1, n_working - n_callers)
        with suppress(RuntimeError):  # If no more threads can start, fewer do the work.
            while len(self.threads) < wanted:
                thread = threading.Thread(
                    target=self._serve, name="duelsvm", args=[self.invitations], daemon=True
                )
                thread.start()
                self.threads.append(thread)
        invitations = [Invitation(work, member) for member in range(1, n_threads)]
        for invitation in invitations:
            self.invitations.put(invitation)
        return invitations

    def retire(self) -> None:
        """End the parked threads before a fork, of which Python would otherwise warn."""
        if not self.teams:
            self.tidy_up()
            invitations, threads = self.invitations, self.threads
            self.invitations = SimpleQueue()
            self.threads = []
            for _ in threads:
                invitations.put(None)
            for thread in threads:
                thread.join(0.1)


class _ThreadState(threading.local):
    """What each thread knows of the calls that it is helping."""

    errors: tuple[list[BaseException], ...] = ()  # a list for each call, the innermost last
    invite: Invite | None = None


_POOL = _Pool()
_HELPING = _ThreadState()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_POOL.retire, after_in_child=_POOL.forget)


def when_idle(tidy_up: Callable[[], None]) -> None:
    """Call a function once the parked threads have had no work for a while; now, if none is."""
    _POOL.tidy_up = tidy_up
    if _POOL.threads:
        _POOL.invitations.put(Invitation(lambda _: None, 0))  # restarts one thread's clock
    else:
        tidy_up()


def quit_if_abandoned() -> None:
    """End a helper's work, if any call that it serves has failed or heard Ctrl-C."""
    if any(_HELPING.errors):
        raise InterruptedError


@contextmanager
def hosted_by(invite: Invite, errors: list[BaseException]) -> Iterator[None]:
    """Have this thread's calls invite other threads than the parked ones, and end on an error."""
    before = _HELPING.invite, _HELPING.errors
    _HELPING.invite = invite
    _HELPING.errors = (*before[1], errors)
    try:
        yield
    finally:
        _HELPING.invite, _HELPING.errors = before


# Sharing work among them.


def _together(work: Callable[[int], None], n_threads: int, abandon: Callable[[], None]) -> None:
    """Run ``work(0)`` here, and ``work(k)`` on each thread that comes. Raise the first error."""
    errors: list[BaseException] = []
    served = (*_HELPING.errors, errors)  # this call's, and those around it

    def guarded(member: int) -> None:
        before = _HELPING.errors
        try:
            if member:
                _HELPING.errors = served
            work(member)
        except BaseException as error:
            errors.append(error)
            abandon()
        finally:
            _HELPING.errors = before

    caller = threading.get_ident()
    invitations = list[Invitation]()
    is_outermost = caller not in _POOL.teams
    try:
        _POOL.teams.setdefault(caller, n_threads)
        invite = _HELPING.invite or _POOL.invite
        invitations = invite(guarded, n_threads) if n_threads > 1 else []
        guarded(0)
        abandon()
        for invitation in invitations:
            invitation.withdraw()
    except BaseException as error:  # Ctrl-C, while waiting for the others
        errors.append(error)
        abandon()
    finally:
        if is_outermost:
            _POOL.teams.pop(caller, None)
    if errors:
        raise errors[0]


def map_in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], n_threads: int
) -> list[Result]:
    """Apply a quick function to each item, on this thread and up to ``n_threads - 1`` more."""
    pending = list(enumerate(items))[::-1]
    results: list[Any] = [None] * len(pending)

    def work(_: int) -> None:
        while pending:
            try:
                index, item = pending.pop()
            except IndexError:  # Another thread took the last one.
                return
            quit_if_abandoned()
            results[index] = function(item)

    _together(work, min(n_threads, len(pending)), pending.clear)
    return results


_Callback = ctypes.CFUNCTYPE(None, ctypes.c_int64)
_nap = _Callback(lambda _: time.sleep(NAP_SECONDS))


def run_team(work: Callable[[Team], object], size: int, go_on: Callable[[int], bool]) -> None:
    """Run a compiled entry on up to `size` threads, each with its own view of the `Team`.

    Now and then the caller's thread tells `go_on` how many tasks have finished. If that returns
    False, the team winds up.
    """
    counters = np.zeros(FIRST_MEMBER + LINE * size, np.int64)
    errors: list[BaseException] = []

    def abandon() -> None:
        counters[ORDER] = ABANDON

    def look() -> None:
        quit_if_abandoned()
        if not go_on(int(counters[N_FINISHED])):
            counters[ORDER] = max(WIND_UP, counters[ORDER])

    def visits() -> Generator[None, int, None]:
        # Ctrl-C is raised as soon as Python resumes. In a plain callback that would be before
        # any `try`, and ctypes would swallow it; a generator resumes inside one.
        while True:
            try:
                while True:
                    should_nap = yield
                    if should_nap:
                        time.sleep(NAP_SECONDS)
                    look()
            except GeneratorExit:
                return
            except BaseException as error:
                abandon()
                errors.append(error)

    def join(member: int) -> None:
        address = ctypes.c_void_p.from_buffer(_nap if member else visit).value or 0
        work(Team(counters, member, size, address))

    look()
    visitor = visits()
    next(visitor)
    visit = _Callback(visitor.send)
    _together(join, size, abandon)
    if errors:
        raise errors[0]
