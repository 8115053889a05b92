"""``predict`` through a pipe: held open, dripping, or at full speed."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from helpers import blobs, loans
from sklearn.datasets import dump_svmlight_file

from duelsvm.formats import sources

PATIENCE = 120


@pytest.fixture
def table(duelsvm):
    frame, y = loans(120)
    frame.loc[7, "home"] = "own\n\nland"
    frame.assign(status=y).to_csv("loans.csv", index=False, lineterminator="\n")
    duelsvm("train loans.csv -C 1 --gamma 1 --probability")
    return Path("loans.csv").read_bytes()


def converse(lines, n_silent):
    """Write each line only once the last has been answered. The first few get no answer."""
    command = [sys.executable, "-m", "duelsvm", "predict", "model.npz", "-"]
    with subprocess.Popen(command, stdin=-1, stdout=-1, bufsize=0) as process:
        (guard := threading.Timer(PATIENCE, process.kill)).start()
        answers = []
        for number, line in enumerate(lines):
            process.stdin.write(line)
            n_wanted = (number >= n_silent) + (number == n_silent)
            answers += [process.stdout.readline().decode().strip() for _ in range(n_wanted)]
        guard.cancel()
        process.stdin.close()
        assert process.wait() == 0
    return answers


@pytest.mark.parametrize("has_header", [True, False])
def test_each_record_is_answered_while_the_pipe_stays_open(table, has_header, duelsvm):
    lines = table.replace(b"\n", b"\r\n").splitlines(keepends=True)[not has_header : 8]
    assert converse(lines, has_header) == duelsvm("predict model.npz loans.csv").lines[:8]


def test_so_is_each_line_in_libsvms_format(duelsvm):
    dump_svmlight_file(*blobs(40)[:2], "blobs.svm", zero_based=False)
    duelsvm("train blobs.svm -C 1 --gamma 1")
    lines = Path("blobs.svm").read_bytes().splitlines(keepends=True)
    assert converse(lines, 0) == duelsvm("predict model.npz blobs.svm").lines


@pytest.fixture
def piped(duelsvm, monkeypatch):
    """Run ``predict`` on a real pipe, which is read in blocks of so many bytes."""

    def run(text, n_bytes, **expected):
        monkeypatch.setattr(sources, "PIECE_BYTES", n_bytes)
        monkeypatch.setattr(sources, "PIECES_AT_ONCE", 1)
        monkeypatch.setattr(sources, "HEAD_LINES", 5)
        reading, writing = os.pipe()

        def write():
            with os.fdopen(writing, "wb", buffering=0) as pipe:
                pipe.write(text[:60])
                pipe.write(text[60:])

        threading.Thread(target=write).start()
        with os.fdopen(reading, buffering=512) as stdin:
            monkeypatch.setattr(sys, "stdin", stdin)
            return duelsvm("predict model.npz - --proba --keep home", **expected)

    return run


@pytest.mark.parametrize("n_bytes", [3, 97, 2**16])
def test_a_pipe_gives_what_the_file_gives_wherever_it_is_cut(table, n_bytes, piped, duelsvm):
    lines = table.replace(b"rent", "Zürich".encode(), 8).split(b"\n")
    lines[40:40], lines[70] = [b"", b" "], b'3,part,1,"two\nlines",bad'
    Path("saved.csv").write_bytes(text := b"\xef\xbb\xbfLoans\r\n" + b"\r\n".join(lines) + b"\r\n")
    assert piped(text, n_bytes) == duelsvm("predict model.npz saved.csv --proba --keep home")


@pytest.mark.parametrize("n_bytes", [5, 300])
@pytest.mark.parametrize("fault", [b"1,part,2,own,bad,1,2,3", b'1,"part,2', b"one,part,2,own,bad"])
def test_a_fault_has_the_line_number_that_it_has_in_the_file(table, fault, n_bytes, piped, duelsvm):
    lines = table.split(b"\n")
    Path("saved.csv").write_bytes(text := b"\n".join([*lines[:90], fault, *lines[90:]]))
    of_file = duelsvm("predict model.npz saved.csv", fails_with="line 89").err
    of_pipe = piped(text, n_bytes, fails_with="line 89").err
    assert of_pipe == of_file.replace("saved.csv", "standard input")
