"""The default number of threads, under the limits that scikit-learn's estimators obey."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import sklearn  # noqa: F401 (It loads the OpenMP runtime.)
from threadpoolctl import threadpool_info, threadpool_limits

from duelsvm.native.threads import count_cores, count_threads, one_blas_thread

pytestmark = pytest.mark.skipif(count_cores() < 2, reason="One core cannot be limited.")
FIT = """
import threading
from sklearn.datasets import load_digits
from duelsvm import SVC, SVMSearchCV

X, y = load_digits(return_X_y=True)
SVMSearchCV(SVC(probability=True), {"gamma": [0.001, 0.01]}, cv=2).fit(X, y).predict(X)
print(threading.active_count() > 1)
"""


@pytest.mark.parametrize("limit", [1, 2])
def test_omp_num_threads_limits_a_whole_job(limit):
    limited = os.environ | {"OMP_NUM_THREADS": str(limit)}
    said = subprocess.check_output([sys.executable, "-c", FIT], env=limited, text=True)
    assert said.strip() == str(limit > 1)


def test_threadpool_limits_holds_while_it_lasts_and_a_count_overrules_it():
    with threadpool_limits(2):
        with threadpool_limits(1):
            assert [count_threads(n_jobs) for n_jobs in (-1, -2, 3)] == [1, 1, 3]
        with threadpool_limits(1, user_api="blas"):
            assert count_threads(-1) == 2


def blas_threads():
    return [it["num_threads"] for it in threadpool_info() if it["user_api"] == "blas"]


def test_blas_gets_its_threads_back_whichever_caller_leaves_last():
    before = blas_threads()
    with ThreadPoolExecutor(1) as other:
        other.submit(one_blas_thread.__enter__).result()
        with one_blas_thread:
            other.submit(one_blas_thread.__exit__).result()
            assert 1 in blas_threads()
        assert blas_threads() == before
        assert other.submit(blas_threads).result() == before


BOUND = """
import os, threading
from duelsvm import SVC
from duelsvm.native.threads import count_threads, map_in_threads

before = os.sched_getaffinity(0)
both = threading.Barrier(2, timeout=30)

def cores(_):
    both.wait()
    return os.sched_getaffinity(0)

print(count_threads(-1), max(map(len, map_in_threads(cores, range(2), 2))))
assert os.sched_getaffinity(0) == before
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only there do threads inherit a binding.")
@pytest.mark.parametrize("binding", [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "threads"}])
def test_openmps_binding_of_the_first_thread_does_not_hold_the_others(binding):
    bound = os.environ | binding | {"OMP_NUM_THREADS": "2"}
    said = subprocess.check_output([sys.executable, "-c", BOUND], env=bound, text=True)
    assert said.split() == ["2", str(len(os.sched_getaffinity(0)))]
