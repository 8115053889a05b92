"""Solving a few jobs at once, while the Python around them stays on the caller's thread.

The caller prepares jobs and finishes them, so that code need not be safe on threads. The package's
parked threads do the jobs. One that has no job joins the teams of the jobs that are under way,
which keeps it busy to the end.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import TypeVar

from duelsvm.native.threads import Invitation, hosted_by, map_in_threads

Job = TypeVar("Job")
Work = Callable[[], None]

WAIT_SECONDS = 0.1  # Windows hears Ctrl-C only between waits.
WAKING_SECONDS = 0.02  # If no helper has come by then, other callers keep them all busy.
LOCK_SECONDS = 1e-3

_HELPER = threading.local()


class _Backlog:
    """The work that helpers can take: jobs first, and otherwise places in the jobs' teams."""

    def __init__(self, at_once: int) -> None:
        self.jobs: deque[Work] = deque()
        self.invitations: deque[Work] = deque()
        self.is_open = True
        self.has_helper = threading.Event()
        self._n_helpers = 0
        self._at_once = at_once
        self._changed = threading.Condition()

    def add(self, queue: deque[Work], *work: Work) -> None:
        with self._changed:
            queue.extend(work)
            self._changed.notify_all()

    def invite(self, work: Callable[[int], None], n_threads: int) -> list[Invitation]:
        invitations = [Invitation(work, member) for member in range(1, n_threads)]
        self.add(self.invitations, *(invitation.take_up for invitation in invitations))
        return invitations

    def close(self) -> None:
        with self._changed:
            self.is_open = False
            self._changed.notify_all()

    def do_one(self, *queues: deque[Work]) -> None:
        """Do the oldest work of the first queue that has any."""
        with self._changed:
            work = next((queue.popleft() for queue in queues if queue), None)
        if work:
            work()

    def serve(self) -> None:
        """Work until the backlog is closed. Only the first helpers to come take jobs."""
        with self._changed:
            self._n_helpers += 1
            takes_jobs = self._n_helpers <= self._at_once
        self.has_helper.set()
        queues = [self.jobs, self.invitations] if takes_jobs else [self.invitations]
        while self.is_open:
            self.do_one(*queues)
            with self._changed:
                self._changed.wait_for(lambda: any(queues) or not self.is_open)


def _direct(
    backlog: _Backlog,
    jobs: Iterable[Job],
    solve: Callable[[Job], None],
    finish: Callable[[Job], None],
    n_ahead: int,
) -> None:
    """Do the caller's part: keep `n_ahead` jobs prepared, and finish each as it comes back."""
    solved: SimpleQueue[Job | BaseException] = SimpleQueue()

    def solve_and_hand_back(job: Job) -> None:
        try:
            solve(job)
            solved.put(job)
        except BaseException as error:
            solved.put(error)

    def wait_for_one() -> Job:
        while True:
            if not backlog.has_helper.is_set():
                backlog.do_one(backlog.jobs)
            with suppress(Empty):
                outcome = solved.get(timeout=WAIT_SECONDS)
                break
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    backlog.has_helper.wait(WAKING_SECONDS)
    n_under_way = 0
    for job in jobs:
        backlog.add(backlog.jobs, partial(solve_and_hand_back, job))
        n_under_way += 1
        if n_under_way == n_ahead:
            finish(wait_for_one())
            n_under_way -= 1
    for _ in range(n_under_way):
        finish(wait_for_one())


def solve_side_by_side(
    jobs: Iterable[Job],
    solve: Callable[[Job], None],
    finish: Callable[[Job], None],
    n_threads: int,
    at_once: int,
) -> None:
    """Draw jobs here, `solve` up to `at_once` of them on other threads, and `finish` them here.

    The first error ends the jobs that are under way, and is raised.
    """
    if min(n_threads, at_once) == 1:
        for job in jobs:
            solve(job)
            finish(job)
        return
    backlog = _Backlog(at_once)
    caller = threading.get_ident()

    def take_part(_: int) -> None:
        with hosted_by(backlog.invite, []):
            try:
                if threading.get_ident() != caller:
                    _HELPER.backlog = backlog
                    backlog.serve()
                elif backlog.is_open:
                    # One more than are solved at once, so that a helper finds its next job waiting.
                    _direct(backlog, jobs, solve, finish, at_once + 1)
            finally:
                _HELPER.backlog = None
                backlog.close()

    # The caller mostly waits, so it does not count as one of the threads.
    map_in_threads(take_part, range(n_threads + 1), n_threads + 1)


@contextmanager
def holding(lock: threading.Lock) -> Iterator[None]:
    """Hold a lock. A job that must wait for it joins the other jobs' teams meanwhile."""
    backlog = getattr(_HELPER, "backlog", None)
    while not lock.acquire(timeout=LOCK_SECONDS):
        if backlog:
            backlog.do_one(backlog.invitations)
    try:
        yield
    finally:
        lock.release()
