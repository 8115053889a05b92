"""Running the slow parts of several scripts at once, while their Python stays on this thread.

A script is a generator. Where it yields a job, it waits for a worker to do that, and meanwhile the
other scripts go on. So no script needs to be safe on threads: only its jobs do. A worker with no
job joins the teams that the other workers' jobs have invited, which keeps it busy to the end.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from queue import Empty, SimpleQueue

from duelsvm.native.threads import Invitation, hosted_by

Job = Callable[[], None]
Script = Iterator[Job]

WAIT_SECONDS = 0.1  # Windows hears Ctrl-C only between waits.
LOOK_SECONDS = 1e-3

_WORKER = threading.local()


class _Workers:
    """Threads that take jobs, up to a number at a time, and otherwise invitations."""

    def __init__(self, at_once: int) -> None:
        self.done: SimpleQueue[Script] = SimpleQueue()
        self.errors: list[BaseException] = []
        self._jobs: deque[tuple[Job, Script]] = deque()
        self._invitations: deque[Invitation] = deque()
        self._room, self._is_open, self._changed = at_once, True, threading.Condition()

    def invite(self, work: Callable[[int], None], n_threads: int) -> list[Invitation]:
        invitations = [Invitation(work, member) for member in range(1, n_threads)]
        with self._changed:
            self._invitations.extend(invitations)
            self._changed.notify_all()
        return invitations

    def submit(self, job: Job, script: Script) -> None:
        with self._changed:
            self._jobs.append((job, script))
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._is_open = False
            self._changed.notify_all()

    def help_once(self) -> None:
        try:
            invitation = self._invitations.popleft()
        except IndexError:  # Another worker took the last one.
            return
        invitation.take_up()

    def _do(self, job: Job, script: Script) -> None:
        try:
            job()
        except BaseException as error:
            self.errors.append(error)
        with self._changed:
            self._room += 1
        self.done.put(script)

    def serve(self) -> None:
        _WORKER.workers = self
        with hosted_by(self.invite, self.errors):
            while True:
                with self._changed:
                    while not ((self._jobs and self._room) or self._invitations) and self._is_open:
                        self._changed.wait()
                    if not self._is_open:
                        return
                    taken = self._jobs.popleft() if self._jobs and self._room else None
                    self._room -= taken is not None
                if taken:
                    self._do(*taken)
                else:
                    self.help_once()


@contextmanager
def holding(lock: threading.Lock) -> Iterator[None]:
    """Hold a lock. A worker that must wait for it helps the others meanwhile."""
    while not lock.acquire(timeout=LOOK_SECONDS):
        if workers := getattr(_WORKER, "workers", None):
            workers.help_once()
    try:
        yield
    finally:
        lock.release()


def _direct(workers: _Workers, scripts: Iterator[Script], n_under_way: int) -> None:
    ready, n_waiting = deque(islice(scripts, n_under_way)), 0
    while ready or n_waiting:
        if not ready:
            with suppress(Empty):
                ready.append(workers.done.get(timeout=WAIT_SECONDS))
                n_waiting -= 1
            if workers.errors:
                raise workers.errors[0]
        elif job := next(script := ready.popleft(), None):
            workers.submit(job, script)
            n_waiting += 1
        else:
            ready.extend(islice(scripts, 1))


def run_side_by_side(scripts: Iterable[Script], n_threads: int, at_once: int) -> None:
    """Run the scripts, with up to `at_once` of their jobs under way. Raise the first error."""
    workers, threads = _Workers(at_once), []
    try:
        with suppress(RuntimeError):  # If no more threads can start, fewer do the work.
            for _ in range(n_threads if min(n_threads, at_once) > 1 else 0):
                (thread := threading.Thread(None, workers.serve, "duelsvm", daemon=True)).start()
                threads.append(thread)
        if threads:
            with hosted_by(workers.invite, []):
                # One more script than jobs, so that a worker finds the next job waiting.
                _direct(workers, iter(scripts), at_once + 1)
        else:
            for job in (job for script in scripts for job in script):
                job()
    except BaseException as error:
        workers.errors.append(error)  # which ends the jobs that are under way
        raise
    finally:
        workers.close()
        for thread in threads:
            thread.join()
