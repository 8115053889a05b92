import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from filelock import FileLock

from duelsvm.native import library

ROOT = Path(__file__).parents[2]


def build_checked():
    folder = ROOT / "build" / "checked"
    options = ["--checked", "--isa", library.load(), "--modules", "tests.native.probes"]
    folder.parent.mkdir(exist_ok=True)
    with FileLock(f"{folder}.lock"):
        command = [sys.executable, "-m", "compiler", "--output", folder, *options]
        subprocess.run(command, cwd=ROOT, check=True)
    return folder


@pytest.fixture(scope="module")
def checked_build():
    """Load a build that checks every index, and that has the probes."""
    if find_spec("numba"):
        library.load(build_checked())
    elif sys.platform == "win32":
        library.load(ROOT / "build" / "checked-windows-x86_64")  # .ci/windows builds it.
    else:
        pytest.skip("needs the compiler")
    yield
    library.load()
