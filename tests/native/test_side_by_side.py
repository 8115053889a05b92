"""Scripts whose jobs run at once."""

import threading

import pytest

from duelsvm.native.side_by_side import holding, run_side_by_side
from duelsvm.native.threads import map_in_threads, quit_if_abandoned

PATIENCE = 30


def test_jobs_meet_while_the_scripts_stay_on_this_thread_and_in_order():
    meeting, log = threading.Barrier(2, timeout=PATIENCE), []

    def script(name):
        yield meeting.wait
        yield lambda: log.append((name, "job"))
        log.append((name, threading.get_ident()))

    run_side_by_side(map(script, "ab"), 2, 2)
    for name in "ab":
        assert [what for who, what in log if who == name] == ["job", threading.get_ident()]


@pytest.mark.parametrize("is_locked_out", [False, True])
def test_a_worker_with_nothing_to_do_helps_the_other(is_locked_out):
    meeting, lock, threads = threading.Barrier(2, timeout=PATIENCE), threading.Lock(), set()

    def meet(_):
        threads.add(threading.get_ident())
        meeting.wait()

    def job():
        with holding(lock):
            map_in_threads(meet, range(2), 2)

    run_side_by_side([iter([job]) for _ in range(1 + is_locked_out)], 2, 2)
    assert len(threads - {threading.get_ident()}) == 2


@pytest.mark.parametrize("where", ["job", "script"])
def test_an_error_ends_the_other_jobs_and_leaves_no_thread(where):
    has_begun, before = threading.Event(), set(threading.enumerate())

    def endless():
        has_begun.set()
        while True:
            quit_if_abandoned()

    def fail():
        assert has_begun.wait(PATIENCE)
        raise KeyError("first")

    def failing():
        yield fail if where == "job" else fail()

    with pytest.raises(KeyError, match="first"):
        run_side_by_side([iter([endless]), failing()], 2, 2)
    assert set(threading.enumerate()) <= before
