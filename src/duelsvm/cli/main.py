"""The ``duelsvm`` command, and how it ends when something goes wrong."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import click

from duelsvm import __version__
from duelsvm.cli import windows
from duelsvm.cli.compare import compare
from duelsvm.cli.console import notify
from duelsvm.cli.evaluate import evaluate
from duelsvm.cli.export import export
from duelsvm.cli.inspect import inspect
from duelsvm.cli.predict import predict
from duelsvm.cli.train import train
from duelsvm.cli.update import update


@click.group(
    commands=[train, predict, evaluate, inspect, update, export, compare],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="duelsvm")
def duelsvm() -> None:
    """Fast multi-class kernel SVMs: a labelled table in, a tuned model out.

    DATA is a CSV, TSV, xlsx, Parquet, ARFF or LIBSVM file, "-" for standard input, sklearn:NAME
    or openml:ID. Try:

        duelsvm train sklearn:digits -o digits.npz
    """


def _fail(message: str, status: int = 1) -> NoReturn:
    notify(f"Error: {' '.join(message.split())}")
    sys.exit(status)


def _write_any_text() -> None:
    """Write UTF-8 and LF to a file or a pipe, as ``-o`` does. A terminal shows what it can."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace", newline="\n")


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command. Bad input ends it with one line on standard error."""
    if sys.platform == "win32":
        windows.expand_wildcards(duelsvm)
        windows.recognise_closed_pipes()
    _write_any_text()
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: notify(f"Warning: {message}")
            # Not `duelsvm.main`, which takes a closed pipe for a failure.
            given = sys.argv[1:] if arguments is None else arguments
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
        notify(" ".join(["Interrupted.", *getattr(interruption, "__notes__", [])]))
        sys.exit(130)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except MemoryError as error:
        _fail(f"Out of memory. {error}")
    except ValueError as error:
        _fail(str(error))
    sys.exit(0)
