"""What the commands share in talking to the user and in writing files.

Results go to standard output. What the library logs or warns of goes to standard error, with the
options that it names spelled as flags.
"""

import json
import logging
import math
import os
import re
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from duelsvm.cli.commands import duelsvm
from duelsvm.formats.output import check_replaceable, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

logger = logging.getLogger(__name__)

FIGURE_FORMATS = (".png", ".svg", ".pdf")
# Users' text in quotes, or else an option in backticks, with or without a value.
_QUOTED_OR_OPTION = re.compile(
    r"""(?<!\w)(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")(?!\w)"""
    r"|(?<![\w/\\])`(?P<name>\w+)(?:=(?P<value>[^`]+))?`(?!\w)"
)


def as_flags(message: str) -> str:
    """Spell the options that a message names, such as `scale="minmax"`, as the commands' flags.

    What is in quotes is the user's own text, such as a column's name, and stays as it is.
    """
    # Where commands differ over a name, the first has its way.
    commands = list(duelsvm.commands.values())
    options = {it.name: it for command in reversed(commands) for it in command.params}

    def spell(found: re.Match[str]) -> str:
        option = options.get(found["name"])
        if not isinstance(option, click.Option):
            return found[0]
        flag = next((it for it in option.opts if it.startswith("--")), option.opts[0])
        value = found["value"]
        if value in (None, "True"):
            return flag
        if value == "False":
            return option.secondary_opts[0] if option.secondary_opts else f"no {flag}"
        # A list of one is that one. Quotes stay only where a shell might need them.
        value = value.removeprefix("[").removesuffix("]")
        word = re.fullmatch(r"""['"](\w[\w.-]*)['"]""", value)
        return f"{flag} {word[1] if word else value}"

    return _QUOTED_OR_OPTION.sub(spell, message)


def printable(text: object) -> str:
    """Keep control characters in users' text from acting on the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], str(text))


def tell(message: str) -> None:
    """Write a notice to standard error."""
    click.echo(printable(as_flags(message)), err=True)


@contextmanager
def showing_notices(subject: str = "") -> Iterator[None]:
    """Tell the user what the library logs, and what it warns of, with `subject` before each."""

    class Notices(
        logging.Handler
    ):  # Unlike a StreamHandler, it lets a closed pipe end the command.
        def emit(self, record: logging.LogRecord) -> None:
            prefix = "Warning: " if record.levelno >= logging.WARNING else ""
            tell(prefix + subject + record.getMessage())

    library = logging.getLogger("duelsvm")
    handlers = library.handlers
    level = library.level
    library.handlers = [Notices()]
    library.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {subject}{message}")
            yield
    finally:
        library.handlers = handlers
        library.setLevel(level)


def show(text: object = "") -> None:
    """Write a result to standard output."""
    click.echo(printable(text))


def show_facts(facts: Mapping[str, str]) -> None:
    """Write results as two columns."""
    from duelsvm.models.summary import aligned  # Help must not wait for the library.

    show(aligned(facts))


def show_json(results: Mapping[str, object]) -> None:
    """Write one JSON object to standard output."""
    click.echo(json.dumps(_plain(results), indent=2))


def _plain(value: object) -> object:
    """Convert NumPy's scalars for JSON. What is not a finite number becomes null."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "item"):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _is_standard_input(path: Path) -> bool:
    """Tell whether the shell has opened this file as standard input."""
    try:
        return path.is_file() and os.path.samestat(path.stat(), os.fstat(sys.stdin.fileno()))
    except (OSError, ValueError):  # Standard input is closed, or is no file of the system's.
        return False


def check_output(path: str | None, *inputs: str | None, figure: bool = False) -> None:
    """Refuse now an output that could not be written, or that would destroy an input."""
    if path is None:
        return
    output = Path(path)
    if output.is_dir():
        raise ValueError(f"Cannot write {path}: it is a folder.")
    if not output.exists() and not os.access(output.resolve().parent, os.W_OK):
        raise ValueError(f"Cannot write {path}: its folder is missing or read-only.")
    if "-" in inputs and _is_standard_input(output):
        raise ValueError(f"Writing {path} would overwrite standard input. Choose another name.")
    for other in map(Path, filter(None, inputs)):
        if other.is_dir() and output.resolve().is_relative_to(other.resolve()):
            raise ValueError(
                f"Writing {path} would change the folder {other}, which is being read. "
                "Choose a name outside it."
            )
        is_same = other.exists() and output.is_file() and output.samefile(other)
        if is_same or output.resolve() == other.resolve():
            raise ValueError(f"Writing {path} would overwrite {other}. Choose another name.")
    if figure and output.suffix.lower() not in FIGURE_FORMATS:
        raise ValueError(f"Cannot write {path}: a plot must end in {', '.join(FIGURE_FORMATS)}.")
    check_replaceable(path)


def write_figure(figure: "Figure", path: str) -> None:
    """Save a plot in the format that its name asks for."""
    with replacing(path) as file:
        figure.savefig(file, format=Path(path).suffix[1:].lower())
    logger.info(f"Wrote {path}.")
