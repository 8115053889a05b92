"""Where Windows differs: wildcards, files that are open, line ends and pipes."""

import os
import stat
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pytest

from duelsvm.formats.output import replacing

QUICK = "-C 1 --gamma 1"
COMPARE = f"{QUICK} --strategy we,ovr --cv 2"
ROWS = "x,y\n" + "1,a\n2,b\n" * 5
COMMAND = [sys.executable, "-m", "duelsvm"]
on_windows = pytest.mark.skipif(sys.platform != "win32", reason="only Windows behaves so")


@pytest.fixture
def trained(duelsvm):
    Path("a.csv").write_text(ROWS)
    duelsvm(f"train a.csv {QUICK}")


@on_windows
def test_wildcards_are_expanded_in_arguments(duelsvm):
    Path("[x]").mkdir()
    for name in ("b.csv", "a.csv", "[x]/c.csv"):
        Path(name).write_text(ROWS)
    duelsvm(f"compare *.csv [x]/?.csv {COMPARE} -o folds.txt")
    names = pd.read_csv("folds.txt")["dataset"].unique()
    assert [Path(name).stem for name in names] == ["a", "b", "c"]
    duelsvm(f"train a*.csv {QUICK}")
    assert duelsvm("predict *.npz b*").lines[1:3] == ["a", "b"]
    duelsvm("predict model.npz *.csv", fails_with="*.csv matches 2 files")
    assert "20 rows" in duelsvm(f"train *.csv {QUICK} -o both.npz").out
    duelsvm("compare *.tsv", fails_with="*.tsv")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no shell that expands them")
def test_elsewhere_wildcards_are_left_to_the_shell(duelsvm):
    Path("a.csv").write_text(ROWS)
    duelsvm("compare *.csv", fails_with="*.csv")


def test_the_value_of_an_option_is_never_expanded(duelsvm):
    Path("a.csv").write_text("x,y\n" + "01*2020,a\n09*2020,b\n" * 5)
    Path("%m-%Y").touch()
    subprocess.run([*COMMAND, *f"train a.csv {QUICK} --date-format %m*%Y".split()], check=True)
    Path("new.csv").write_text("x\n02*2020\n08*2020\n")
    assert duelsvm("predict model.npz new.csv").lines[1:] == ["a", "b"]


@on_windows
@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("train absent.csv -o out.npz", "out.npz"),
        ("predict absent.npz absent.csv -o out.csv", "out.csv"),
        ("compare absent.csv --report out.html", "out.html"),
        ("evaluate absent.npz absent.csv --plot out.png", "out.png"),
        ("export absent.npz --format c -o out.c", "out.c.inputs.json"),
    ],
)
def test_an_open_output_is_refused_before_anything_is_read(command, output, duelsvm):
    Path(output).write_text("old")
    with Path(output).open():
        duelsvm(command, fails_with=f"{output}: It is open in another program")
    duelsvm(command, fails_with="absent")
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [(output, "old")]


@on_windows
def test_a_read_only_output_is_refused_too(duelsvm):
    Path("out.npz").touch()
    Path("out.npz").chmod(stat.S_IREAD)
    duelsvm("train absent.csv -o out.npz", fails_with="out.npz: It is read-only")


@on_windows
def test_a_file_that_is_opened_meanwhile_is_named_and_kept(tmp_path):
    (target := tmp_path / "out").write_text("old")
    refused = pytest.raises(PermissionError, match="open in another program")
    with ExitStack() as others, refused as caught, replacing(target):
        others.enter_context(target.open())
    assert caught.value.filename == str(target)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_failure_to_replace_names_the_target_and_not_the_draft(tmp_path):
    with pytest.raises(OSError, match="out") as caught, replacing(tmp_path / "out"):
        (tmp_path / "out").mkdir()
    assert (caught.value.filename, caught.value.filename2) == (str(tmp_path / "out"), None)


@pytest.mark.usefixtures("trained")
def test_the_null_device_takes_any_output(duelsvm):
    before = set(Path().iterdir())
    for command in ("predict model.npz a.csv", "export model.npz --format c"):
        duelsvm(command, "-o", os.devnull)
    assert set(Path().iterdir()) == before


@pytest.mark.usefixtures("trained")
def test_lines_end_alike_on_standard_output_and_in_files(duelsvm):
    duelsvm("predict model.npz a.csv -o out.csv")
    piped = subprocess.check_output([*COMMAND, "predict", "model.npz", "a.csv"])
    assert piped == Path("out.csv").read_bytes() == b"prediction\n" + b"a\nb\n" * 5
    duelsvm(f"compare a.csv {COMPARE} -o folds.csv")
    assert b"\r" not in Path("folds.csv").read_bytes()


@pytest.mark.usefixtures("trained")
@pytest.mark.parametrize("command", ["--help", "predict model.npz a.csv"])
def test_a_pipe_that_nobody_reads_ends_any_command_quietly(command):
    reader, writer = os.pipe()
    os.close(reader)
    ended = subprocess.run([*COMMAND, *command.split()], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (ended.stderr, ended.returncode) == (b"", 0)
