"""How the ``duelsvm`` command starts and ends. The library raises `ValueError` for bad input."""

import errno
import glob
import io
import os
import stat
import sys
from collections.abc import Sequence
from typing import Any, NoReturn, TextIO

import click

from duelsvm.cli.commands import duelsvm
from duelsvm.cli.console import showing_notices, tell


def _fail(message: str, status: int = 1) -> NoReturn:
    tell(f"Error: {' '.join(message.split())}")
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command. Bad input ends it with one line on standard error."""
    if sys.platform == "win32":
        _adapt_to_windows()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file or a pipe gets UTF-8 and LF, as with -o. A terminal shows what it can.
        encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace", newline="\n")
    given = sys.argv[1:] if arguments is None else arguments
    try:
        with showing_notices():
            # Not `duelsvm.main`, which takes a closed pipe for a failure.
            with duelsvm.make_context("duelsvm", list(given)) as context:
                duelsvm.invoke(context)
            sys.stdout.flush()
    except click.exceptions.Exit as done:
        sys.exit(done.exit_code)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except BrokenPipeError:
        # The reader has had enough. Python would complain again as it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt as interruption:
        tell(" ".join(["Interrupted.", *getattr(interruption, "__notes__", [])]))
        sys.exit(130)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}." if error.filename else str(error)
        _fail(" ".join([cause, *getattr(error, "__notes__", [])]))
    except MemoryError as error:
        _fail(f"Out of memory. {error}")
    except ValueError as error:
        _fail(str(error))
    sys.exit(0)


def _adapt_to_windows() -> None:
    """Do what the shell and the system do for a command elsewhere."""
    # The arguments all name files. Click would expand wildcards in options too.
    for command in duelsvm.commands.values():
        for parameter in command.params:
            if isinstance(parameter, click.Argument):
                parameter.callback = _expand
    if sys.stdout is sys.__stdout__ and sys.stdout is not None:
        sys.stdout = _reopened_if_a_pipe(sys.stdout)
    if sys.stderr is sys.__stderr__ and sys.stderr is not None:
        sys.stderr = _reopened_if_a_pipe(sys.stderr)


def _matches(pattern: str) -> list[str]:
    """List the files that ``*`` and ``?`` stand for. Brackets are plain letters on Windows."""
    if not {"*", "?"} & set(pattern):
        return [pattern]
    return sorted(glob.glob(pattern.replace("[", "[[]"))) or [pattern]  # noqa: PTH207 (any drive)


def _expand(
    context: click.Context, argument: click.Parameter, given: str | tuple[str, ...] | None
) -> str | tuple[str, ...] | None:
    if given is None:
        return None
    if isinstance(given, tuple):
        return tuple(path for pattern in given for path in _matches(pattern))
    first, *others = _matches(given)
    if others:
        raise click.BadParameter(f"{given} matches {1 + len(others)} files. Name one of them.")
    return first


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
