"""Choosing the library, refusing stale code, and checking what crosses into it."""

import os
import platform
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import sklearn.svm
from helpers import blobs, sparse_blobs

from duelsvm import SVC
from duelsvm.core.kernels.points import add_squares
from duelsvm.native import library

ROOT, PACKAGE = Path(__file__).parents[2], Path(library.__file__).parents[1]
FIT = "from duelsvm import SVC; print(SVC().fit([[0], [1], [5]], list('abc')).predict([[4.9]])[0])"


def python(code, *before, **environment):
    command = [*before, sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


@pytest.mark.parametrize("isa", library.runnable(PACKAGE / "native" / "lib"))
@pytest.mark.parametrize("tol", [1e-3, 1e-7], ids=["float32", "float64"])
def test_each_instruction_set_agrees_with_scikit_learn(isa, tol, request):
    request.addfinalizer(library.load)
    library.load(isa=isa)
    for X, y, fresh in (blobs(700, 3, 5), blobs(333, 5, 70, 4), sparse_blobs()):
        X, fresh = (rows.toarray() if y.size == 150 and tol < 1e-3 else rows for rows in (X, fresh))
        ours, theirs = (
            kind(tol=tol, decision_function_shape="ovo").fit(X, y)
            for kind in (SVC, sklearn.svm.SVC)
        )
        np.testing.assert_allclose(
            ours.decision_function(fresh), theirs.decision_function(fresh), atol=max(5 * tol, 1e-5)
        )
        assert (ours.predict(fresh) == theirs.predict(fresh)).mean() > 0.97


def test_an_unknown_instruction_set_is_refused():
    assert "DUELSVM_ISA=sse9 cannot be used" in python("import duelsvm", DUELSVM_ISA="sse9").stderr
    assert python(FIT, DUELSVM_ISA="Baseline").stdout == "c\n"


@pytest.mark.skipif(
    not shutil.which("qemu-x86_64") or platform.machine() != "x86_64",
    reason="needs qemu-user on x86-64",
)
@pytest.mark.parametrize(
    ("cpu", "best", "lacking"), [("Nehalem", "baseline", "avx2"), ("Haswell", "avx2", "avx512")]
)
def test_an_older_processor_gets_its_own_library(cpu, best, lacking):
    emulator, code = (
        ("qemu-x86_64", "-cpu", cpu),
        "from duelsvm.native import library as l; print(l.load())",
    )
    assert python(code, *emulator, DUELSVM_ISA="").stdout.strip() == best
    assert (
        f"DUELSVM_ISA={lacking} cannot be used"
        in python(code, *emulator, DUELSVM_ISA=lacking).stderr
    )


def test_a_checkout_with_changed_source_fails_at_import(tmp_path):
    for folder, copy in ((PACKAGE, "src/duelsvm"), (ROOT / "compiler", "compiler")):
        shutil.copytree(folder, tmp_path / copy, copy_function=shutil.copy)  # Wine 8 has no copy2.
    assert python("import duelsvm", PYTHONPATH=str(tmp_path / "src")).returncode == 0
    with (tmp_path / "src/duelsvm/core/solver/smo.py").open("a") as file:
        file.write("MIN_CURVATURE = 1\n")
    assert "python -m compiler" in python("import duelsvm", PYTHONPATH=str(tmp_path / "src")).stderr


def test_a_zipped_package_runs_without_the_compiler(tmp_path):
    archive = shutil.make_archive(tmp_path / "package", "zip", PACKAGE.parent, "duelsvm")
    code = f"import sys; sys.modules.update(numba=None, llvmlite=None); {FIT}"
    code += "; import duelsvm; print(duelsvm.__file__)"
    (scratch := tmp_path / "scratch").mkdir()
    n_left = []
    for _ in range(2):
        ended = python(code, PYTHONPATH=archive, TMPDIR=str(scratch))
        assert ended.stdout.splitlines() == ["c", str(Path(archive, "duelsvm", "__init__.py"))]
        assert ended.stderr == ""
        n_left.append(len(list(scratch.iterdir())))
    # Windows keeps the probe and one library, until the next run.
    assert n_left == ([2, 2] if sys.platform == "win32" else [0, 0])


def test_the_build_and_the_tests_pin_the_same_compiler():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert (
        project["build-system"]["requires"]
        == project["project"]["optional-dependencies"]["compiler"]
    )


@pytest.mark.parametrize(
    "X",
    [
        np.ones((4, 6), np.int64),
        np.ones((4, 6), np.float32),
        np.ones((4, 6), ">f8"),
        np.ones((4, 6), order="F"),
        np.ones((4, 12))[:, ::2],
        np.ones(24),
        np.zeros(193, np.uint8)[1:].view(np.float64).reshape(4, 6),
        [[1.0] * 6] * 4,
    ],
    ids=["integers", "mixed", "swapped", "by column", "strided", "flat", "unaligned", "list"],
)
def test_an_array_of_the_wrong_kind_never_reaches_compiled_code(X):
    norms = np.zeros(4)
    with pytest.raises(TypeError, match=r"X must be|cannot mix"):
        add_squares(X, norms)
    assert not norms.any()
    add_squares(np.ones((4, 6)), norms)
    assert (norms == 6).all()
