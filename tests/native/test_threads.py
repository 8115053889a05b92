"""The thread team alone, and the rules that `native/threads.py` states."""

import threading
import time

import numpy as np
import pytest
from helpers import blobs
from native import probes

from duelsvm import SVC
from duelsvm.native.team import ABANDON, ORDER
from duelsvm.native.threads import map_in_threads, run_team
from duelsvm.training import workers

pytestmark = pytest.mark.usefixtures("checked_build")
sizes = pytest.mark.parametrize("size", [1, 2, 5])


@sizes
def test_every_task_is_done_once(size):
    for n_tasks in (0, 1, 200_000):
        done_by = np.zeros(n_tasks, np.int64)
        run_team(probes.count_tasks.bind(done_by), size, lambda _: True)
        assert (done_by % 1000 == 1).all()
        assert (done_by // 1000 < size).all()


@sizes
def test_posted_blocks_are_all_done_when_the_wait_ends(size):
    sums, counts = np.zeros((3000, 40), np.int64), []
    run_team(lambda team: counts.append(probes.share_blocks(sums, team)), size, lambda _: True)
    assert max(counts) == len(sums)
    assert (sums[:, 1:] == 1).all()


@sizes
@pytest.mark.parametrize("error", [None, KeyboardInterrupt, ZeroDivisionError])
def test_python_is_visited_and_can_stop_the_team(size, error):
    visits = []

    def go_on(n_finished):
        visits.append(n_finished)
        if len(visits) == 4 and error:
            raise error
        return len(visits) < 4

    if error:
        with pytest.raises(error):
            run_team(probes.work_until_stopped, size, go_on)
    else:
        run_team(probes.work_until_stopped, size, go_on)
    assert len(visits) >= 4


def test_helpers_are_abandoned_even_on_success():
    has_come, orders = threading.Event(), []

    def work(team):
        if team.member:
            has_come.set()
            probes.work_until_stopped(team)
            orders.append(team.counters[ORDER])
        else:
            assert has_come.wait(30)

    run_team(work, 2, lambda _: True)
    assert orders == [ABANDON]


@pytest.mark.parametrize("failing", [0, 1], ids=["caller", "helper"])
def test_an_error_is_raised_only_after_the_others_have_ended(failing):
    both, ended = threading.Barrier(2, timeout=30), []

    def work(team):
        both.wait()
        if team.member == failing:
            raise OSError("this one")
        time.sleep(0.05)
        ended.append(team.member)

    with pytest.raises(OSError, match="this one"):
        run_team(work, 2, lambda _: True)
    assert ended == [1 - failing]


def test_memory_is_not_given_back_after_an_interruption(monkeypatch):
    X, y, given_back = *blobs()[:2], []
    monkeypatch.setattr(workers, "give_back", given_back.append)
    SVC().fit(X, y)
    assert len(given_back) == 1

    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(workers, "run_team", interrupted)
    with pytest.raises(KeyboardInterrupt):
        SVC().fit(X, y)
    assert len(given_back) == 1


@sizes
def test_calls_may_nest_and_keep_their_order(size):
    def row(k):
        return map_in_threads(lambda j: k * j, range(7), size)

    assert map_in_threads(row, range(9), size) == np.outer(range(9), range(7)).tolist()
