"""The ``duelsvm`` command: how it shows the library's messages, and how it ends.

The library logs its notices, warns, and raises `ValueError` for bad input. Each of those becomes a
line on standard error here, with the options that it names spelled as flags.
"""

import errno
import glob
import io
import logging
import os
import stat
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn, TextIO

import click

from duelsvm import __version__
from duelsvm.cli.commands import COMMANDS
from duelsvm.cli.console import as_flags, printable


@click.group(
    commands=COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="duelsvm")
def duelsvm() -> None:
    """Fast multi-class kernel SVMs: a labelled table in, a tuned model out.

    DATA is a CSV, TSV, xlsx, Parquet, ARFF or LIBSVM file, "-" for standard input, sklearn:NAME
    or openml:ID. Try:

        duelsvm train sklearn:digits -o digits.npz
    """


def _tell(message: str) -> None:
    """Write a notice to standard error."""
    click.echo(printable(as_flags(message, duelsvm)), err=True)


class _Notices(logging.Handler):
    """Writes the library's log. Unlike a `StreamHandler`, it lets a closed pipe end the command."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        _tell(prefix + record.getMessage())


@contextmanager
def _showing_notices() -> Iterator[None]:
    """Send what the library logs, and what it warns of, to standard error."""
    library = logging.getLogger("duelsvm")
    handler = _Notices()
    level = library.level
    library.addHandler(handler)
    library.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _tell(f"Warning: {message}")
            yield
    finally:
        library.removeHandler(handler)
        library.setLevel(level)


def _fail(message: str, status: int = 1) -> NoReturn:
    _tell(f"Error: {' '.join(message.split())}")
    sys.exit(status)


def _write_utf8() -> None:
    """Write UTF-8 and LF to a file or a pipe, as ``-o`` does. A terminal shows what it can."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace", newline="\n")


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command. Bad input ends it with one line on standard error."""
    if sys.platform == "win32":
        _expand_wildcards(duelsvm)
        _recognise_closed_pipes()
    _write_utf8()
    given = sys.argv[1:] if arguments is None else arguments
    try:
        with _showing_notices():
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
        _tell(" ".join(["Interrupted.", *getattr(interruption, "__notes__", [])]))
        sys.exit(130)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except MemoryError as error:
        _fail(f"Out of memory. {error}")
    except ValueError as error:
        _fail(str(error))
    sys.exit(0)


# What the shell and the system do for a command elsewhere, and Windows leaves to the program.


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


def _expand_wildcards(group: click.Group) -> None:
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


def _recognise_closed_pipes() -> None:
    """Have the process's own standard streams raise `BrokenPipeError`, as they do elsewhere."""
    if sys.stdout is sys.__stdout__ and sys.stdout is not None:
        sys.stdout = _reopened_if_a_pipe(sys.stdout)
    if sys.stderr is sys.__stderr__ and sys.stderr is not None:
        sys.stderr = _reopened_if_a_pipe(sys.stderr)
