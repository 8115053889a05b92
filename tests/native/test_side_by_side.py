"""Jobs that are solved at once."""

import threading

import pytest

from duelsvm.native import side_by_side
from duelsvm.native.side_by_side import holding, solve_side_by_side
from duelsvm.native.threads import hosted_by, map_in_threads, quit_if_abandoned

PATIENCE = 30


@pytest.fixture
def patient(monkeypatch):
    monkeypatch.setattr(side_by_side, "WAKING_SECONDS", PATIENCE)


def call(job):
    job()


def ignore(job):
    pass


@pytest.mark.parametrize("n_threads", [2, 4])
def test_jobs_meet_in_twos_but_are_drawn_and_finished_on_this_thread(n_threads, patient):
    meeting = threading.Barrier(2, timeout=PATIENCE)
    solved, finished, threads, n_ahead = [], [], set(), []

    def jobs():
        for job in range(6):
            threads.add(threading.get_ident())
            n_ahead.append(job - len(finished))
            yield job

    def solve(job):
        meeting.wait()
        solved.append(job)

    def finish(job):
        assert job in solved
        threads.add(threading.get_ident())
        finished.append(job)

    solve_side_by_side(jobs(), solve, finish, n_threads, 2)
    assert sorted(finished) == list(range(6))
    assert threads == {threading.get_ident()}
    assert max(n_ahead) == 2


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_thread_with_no_job_or_locked_out_of_its_own_helps_the_other(n_jobs, patient):
    meeting, lock, threads = threading.Barrier(2, timeout=PATIENCE), threading.Lock(), set()

    def meet(_):
        threads.add(threading.get_ident())
        meeting.wait()

    def job():
        with holding(lock):
            map_in_threads(meet, range(2), 2)

    solve_side_by_side([job] * n_jobs, call, ignore, 2, 2)
    assert len(threads - {threading.get_ident()}) == 2


def test_if_no_thread_is_free_the_caller_solves_the_jobs():
    solved_on = []
    with hosted_by(lambda work, n_threads: [], []):
        solve_side_by_side(
            range(5), lambda _: solved_on.append(threading.get_ident()), ignore, 2, 2
        )
    assert solved_on == [threading.get_ident()] * 5


@pytest.mark.parametrize("where", ["solving", "drawing"])
def test_an_error_ends_the_other_jobs_before_it_is_raised(where, patient):
    has_begun, has_ended = threading.Event(), threading.Event()

    def endless():
        has_begun.set()
        try:
            while True:
                quit_if_abandoned()
        finally:
            has_ended.set()

    def fail():
        assert has_begun.wait(PATIENCE)
        raise KeyError("first")

    def jobs():
        yield endless
        yield fail if where == "solving" else fail()

    with pytest.raises(KeyError, match="first"):
        solve_side_by_side(jobs(), call, ignore, 2, 2)
    assert has_ended.is_set()
