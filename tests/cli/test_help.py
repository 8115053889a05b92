"""Help that can be read, and that comes at once."""

import re
import subprocess
import sys

import pytest

from duelsvm.cli.commands import duelsvm as group

CODE = """
import sys
from duelsvm.cli.main import main

try:
    main(["train", "--help"])
finally:
    print([name for name in ("numpy", "pandas", "sklearn") if name in sys.modules])
"""


@pytest.mark.parametrize("command", ["train", "compare"])
def test_every_flag_is_in_a_short_group(command, duelsvm):
    groups = re.split(
        r"^(\w.*):$", duelsvm(f"{command} --help").out.partition("Start here")[2], flags=re.M
    )
    flags = [re.findall(r"^  (-[\w-]+)", text, re.M) for text in groups[::2]]
    assert {"--auto", "--target", "-o"} <= set(flags[0])
    assert (groups[-2], flags[-1]) == ("Other options", ["-h"])
    assert max(map(len, flags)) <= 12
    assert sum(map(len, flags)) == len(group.commands[command].params)  # with -h, and without DATA


def test_it_imports_nothing_heavy():
    assert subprocess.check_output([sys.executable, "-c", CODE], text=True).split()[-1] == "[]"
