import signal
import subprocess
import sys
from importlib.util import find_spec
from typing import NamedTuple

import pytest


def pytest_configure(config):
    """Bring the native code up to date, before anything imports it. A wheel needs no compiler."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job would ignore it.
    if find_spec("numba") and not hasattr(config, "workerinput"):
        subprocess.run([sys.executable, "-m", "compiler"], cwd=config.rootpath, check=True)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return self.out.splitlines()


@pytest.fixture
def duelsvm(capsys, tmp_path, monkeypatch):
    """Run a command in a scratch folder. It must succeed, unless told what it fails with."""
    from duelsvm.cli.main import main

    monkeypatch.chdir(tmp_path)

    def run(command, *more, fails_with=None):
        with pytest.raises(SystemExit) as ending:
            main([*command.split(), *more])
        outcome = Outcome(ending.value.code, *capsys.readouterr())
        if fails_with is None:
            assert outcome.status == 0, outcome.err
        else:
            assert outcome.status != 0
            assert outcome.err.splitlines()[-1].startswith("Error: ")
            assert fails_with in outcome.err.splitlines()[-1]
        return outcome

    return run
