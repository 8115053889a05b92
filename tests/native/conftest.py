import subprocess
import sys

import pytest
from filelock import FileLock

from duelsvm.native import library

FOLDER = library.CHECKOUT / "build" / "checked"


@pytest.fixture(scope="module")
def checked_build():
    """Load a build that checks every index, and that has the probes."""
    options = ["--checked", "--isa", library.load(), "--modules", "tests.native.probes"]
    FOLDER.parent.mkdir(exist_ok=True)
    with FileLock(f"{FOLDER}.lock"):
        command = [sys.executable, "-m", "compiler", "--output", FOLDER, *options]
        subprocess.run(command, cwd=library.CHECKOUT, check=True)
    library.load(FOLDER)
    yield
    library.load()
