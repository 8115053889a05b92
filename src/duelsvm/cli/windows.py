"""What the shell and the system do for a command elsewhere, and Windows leaves to the program."""

import errno
import glob
import io
import os
import stat
import sys
from typing import Any, TextIO

import click


def _matches(pattern: str) -> list[str]:
    """List the files that ``*`` and ``?`` stand for. Brackets are plain letters on Windows."""
    if not {"*", "?"} & set(pattern):
        return [pattern]
    return sorted(glob.glob(pattern.replace("[", "[[]"))) or [pattern]  # noqa: PTH207 (any drive)


def _expand(context: click.Context, argument: click.Parameter, given: Any) -> Any:
    if given is None:
        return None
    if isinstance(given, tuple):
        return tuple(path for pattern in given for path in _matches(pattern))
    first, *others = _matches(given)
    if others:
        raise click.BadParameter(f"{given} matches {1 + len(others)} files. Name one of them.")
    return first


def expand_wildcards(group: click.Group) -> None:
    """Expand the commands' arguments, which all name files. Click would expand options too."""
    for command in group.commands.values():
        for parameter in command.params:
            if isinstance(parameter, click.Argument):
                parameter.callback = _expand


class _Pipe(io.FileIO):
    """A pipe that says when its reader has gone. Windows calls that an invalid argument."""

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno == errno.EINVAL:
                raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) from None
            raise


def _reopened_if_a_pipe(stream: TextIO) -> TextIO:
    if not stat.S_ISFIFO(os.fstat(stream.fileno()).st_mode):
        return stream
    stream.flush()
    buffer = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
    by_line = bool(stream.line_buffering)
    return io.TextIOWrapper(buffer, stream.encoding, stream.errors, line_buffering=by_line)


def recognise_closed_pipes() -> None:
    """Have the process's own standard streams raise `BrokenPipeError`, as they do elsewhere."""
    if sys.stdout is sys.__stdout__ and sys.stdout is not None:
        sys.stdout = _reopened_if_a_pipe(sys.stdout)
    if sys.stderr is sys.__stderr__ and sys.stderr is not None:
        sys.stderr = _reopened_if_a_pipe(sys.stderr)
