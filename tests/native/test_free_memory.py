"""The default cache: when it grows, and that it stays within the memory that is free."""

import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest

from duelsvm import SVC
from duelsvm.native import free_memory
from duelsvm.native.free_memory import free_bytes, reserving
from duelsvm.training import settings, workers
from duelsvm.training.settings import MEGABYTE

GIGABYTE = 1024 * MEGABYTE


@pytest.mark.parametrize(
    ("own", "file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/job/memory.limit_in_bytes")],
)
def test_a_containers_limit_binds(own, file, tmp_path, monkeypatch):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("1000\n")
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / "own").write_text(f"{own}\n")
    assert free_bytes() > 1000
    monkeypatch.setattr(free_memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(free_memory, "OWN_CGROUPS", tmp_path / "own")
    assert free_bytes() < 1000


@pytest.mark.skipif(sys.platform != "linux", reason="It sets a limit of Linux's.")
def test_a_limit_on_the_address_space_binds():
    script = """
import resource, psutil
from duelsvm.native.free_memory import free_bytes
limit = psutil.Process().memory_info().vms + 10**8
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
print(free_bytes())
"""
    assert 0 < int(subprocess.check_output([sys.executable, "-c", script])) <= 10**8


def test_fits_at_once_share_the_free_memory_and_give_it_back(monkeypatch):
    monkeypatch.setattr(free_memory, "free_bytes", lambda: 2 * GIGABYTE)
    monkeypatch.setattr(free_memory, "count_cores", lambda: 2)
    with ExitStack() as fits:
        shares = [fits.enter_context(reserving(1, GIGABYTE)) for _ in range(20)]
    assert sum(shares) < 2 * GIGABYTE
    with reserving(1, GIGABYTE) as alone:
        assert alone == shares[0] == GIGABYTE / 2


@pytest.mark.parametrize(
    ("width", "given", "free", "expected"),
    [(100, None, 64, 8), (100, None, 16, 4), (100, None, 0, 1), (100, 2, 64, 2), (20, None, 64, 1)],
)
def test_only_the_default_cache_grows_and_only_for_wide_rows(
    width, given, free, expected, monkeypatch
):
    X = np.random.default_rng(0).normal(size=(700, width))
    y = X[:, 0] * X[:, 1] > 0
    ample = SVC(cache_size=100).fit(X, y)

    monkeypatch.setattr(settings, "USUAL_CACHE", 1)
    monkeypatch.setattr(settings, "LARGEST_CACHE", 8)
    monkeypatch.setattr(free_memory, "free_bytes", lambda: free * MEGABYTE)
    monkeypatch.setattr(free_memory, "count_cores", lambda: 2)
    used = []
    pieces = workers.pieces
    monkeypatch.setattr(workers, "pieces", lambda *given: used.append(given[1]) or pieces(*given))
    model = SVC(cache_size=given).fit(X, y)
    assert {budget.cache_bytes for budget in used} == {expected * MEGABYTE}
    np.testing.assert_array_equal(model.dual_coef_, ample.dual_coef_)
