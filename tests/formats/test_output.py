"""A file is written whole or not at all."""

import stat
import subprocess
import sys

import pytest

from duelsvm.formats.output import replacing

ENDED = """
import os, sys
from duelsvm.formats.output import replacing
with replacing(sys.argv[1]) as file:
    file.write(b"new")
    file.flush()
    os._exit(3)
"""


@pytest.fixture
def old(tmp_path):
    (tmp_path / "model").write_text("old")
    return tmp_path / "model"


@pytest.mark.parametrize("ending", [KeyboardInterrupt, OSError])
def test_an_interrupted_write_leaves_only_the_old_file(ending, old):
    def write():
        with replacing(old) as file:
            file.write(b"new")
            raise ending

    with pytest.raises(ending):
        write()
    assert [path.read_text() for path in old.parent.iterdir()] == ["old"]


def test_a_process_that_dies_leaves_the_old_file_whole(old):
    assert subprocess.run([sys.executable, "-c", ENDED, old], check=False).returncode == 3
    assert old.read_text() == "old"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such permissions")
def test_permissions_are_those_of_a_plain_write(old):
    usual = old.stat().st_mode
    old.chmod(0o640)
    new = old.with_name("new")
    for path in (old, new):
        with replacing(path, text=True) as file:
            file.write("new")
    assert (old.read_text(), stat.S_IMODE(old.stat().st_mode)) == ("new", 0o640)
    assert new.stat().st_mode == usual
