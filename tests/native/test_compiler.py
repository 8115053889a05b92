"""The build's guards."""

import json
import subprocess
import sys
from importlib.metadata import version

import pytest

from duelsvm.native import library

pytest.importorskip("numba", reason="needs the compiler")

BUILD = """
import pathlib, sys
from compiler import build

def list_missing(pool, make, recipes):
    print(sum(not path.exists() for path in recipes), len(recipes))
    raise SystemExit

real, build._make_missing = build.version, list_missing
build.version = lambda name: real(name) + ".1" * (name == sys.argv[1])
build.build(build.IN_PLACE, sys.argv[2])
"""


def python(*arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=library.CHECKOUT, capture_output=True, text=True)


@pytest.mark.parametrize("tool", ["numba", "llvmlite", "ziglang"])
def test_another_version_of_a_tool_rebuilds_everything(tool):
    folder = library.CHECKOUT / "src/duelsvm/native/lib"
    manifest = json.loads((folder / library.MANIFEST).read_text())
    assert manifest["tools"][tool] == version(tool)
    n_missing, n_units = python("-c", BUILD, tool, manifest["platform"]).stdout.split()
    assert n_missing == n_units != "0"
    unchanged = python("-c", BUILD, "nothing", manifest["platform"])
    assert (unchanged.returncode, unchanged.stdout) == (0, "")


@pytest.mark.parametrize(
    ("system", "machine", "python_is_for", "outcome"),
    [
        ("Windows", "ARM64", "win-amd64", "windows-x86_64"),
        ("Windows", "ARM64", "win-arm64", "not for windows-aarch64."),
        ("Windows", "AMD64", "win32", "not for windows-win32."),
        ("Darwin", "arm64", "macosx-10.9-universal2", "darwin-aarch64"),
    ],
)
def test_the_target_suits_the_python_that_runs(system, machine, python_is_for, outcome):
    code = f"""
import platform, sysconfig
from compiler.targets import this_platform

platform.system, platform.machine = lambda: {system!r}, lambda: {machine!r}
sysconfig.get_platform = lambda: {python_is_for!r}
print(this_platform())
"""
    ended = python("-c", code)
    assert (ended.stdout + ended.stderr).endswith(outcome + "\n")


def test_an_assignment_expression_stops_the_build(tmp_path):
    built = python("-m", "compiler", "--output", tmp_path, "--modules", "tests.native.with_walrus")
    assert built.returncode
    assert "with_walrus.py:12: compiled code cannot use :=" in built.stderr
    assert not list(tmp_path.iterdir())
