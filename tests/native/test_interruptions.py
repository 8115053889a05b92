"""Forks and Ctrl-C, while other threads are at work."""

import os
import subprocess
import sys
import threading

import pytest

from duelsvm.native.threads import map_in_threads, quit_if_abandoned

FORKS = """
import os, signal, threading
import numpy as np
from duelsvm import SVC, CellClassifier

X, y = np.random.default_rng(0).random((60, 3)), np.arange(60) % 3

def work():
    for model in SVC(probability=True, n_jobs=2), CellClassifier(SVC(), 40):
        model.fit(X, y).predict(X)

def keep_working():
    while True:
        work()

work()
threading.Thread(target=keep_working, daemon=True).start()
for _ in range(200):
    if not (child := os.fork()):
        signal.alarm(30)
        work()
        os._exit(0)
    if os.waitpid(child, 0)[1]:
        os._exit(1)
os._exit(0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="There is no fork.")
def test_a_child_forked_beside_a_working_thread_runs():
    subprocess.run([sys.executable, "-W", "ignore", "-c", FORKS], check=True)


def test_nested_work_hears_the_callers_interruption():
    caller, has_begun, is_over = threading.get_ident(), threading.Event(), threading.Event()
    endings = []

    def inner(_):
        has_begun.set()
        try:
            for _ in range(3000):
                quit_if_abandoned()
                is_over.wait(0.01)
        except InterruptedError:
            endings.append("heard")
            raise
        endings.append("deaf")

    def outer(_):
        if threading.get_ident() != caller:
            return map_in_threads(inner, range(2), 2)
        has_begun.wait(30)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        map_in_threads(outer, range(2), 2)
    assert set(endings) == {"heard"}
