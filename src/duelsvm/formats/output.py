"""Writing files: whole or not at all, and with users' text kept as text."""

import errno
import os
import re
import secrets
import shutil
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

# Writing a file whole or not at all.


PathLike = str | os.PathLike[str]
_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_drafts: dict[Path, int] = {}  # each with its process, as a forked child inherits them


def _end(number: int, _: Any) -> None:
    """Remove the drafts, and then die of the signal as the process would have."""
    for draft, process in list(_drafts.items()):
        if process == os.getpid():
            with suppress(OSError):
                draft.unlink()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


@contextmanager
def _removing(draft: Path) -> Iterator[None]:
    """Leave no draft, even at a signal that runs no `finally`. A program's own handlers stay."""
    can_handle = threading.current_thread() is threading.main_thread()
    taken = [it for it in _ENDINGS if can_handle and signal.getsignal(it) == signal.SIG_DFL]
    _drafts[draft] = os.getpid()
    try:
        for number in taken:
            signal.signal(number, _end)
        yield
    finally:
        with suppress(OSError):  # It has taken the file's place, or was never made.
            draft.unlink()
        del _drafts[draft]
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


def is_stream(path: PathLike) -> bool:
    """Tell whether a path is a device or a pipe, which can only be written to."""
    return Path(path).exists() and not Path(path).is_file()


def check_replaceable(path: PathLike) -> None:
    """Refuse a file that Windows would not replace. Other systems mind neither reason."""
    if sys.platform == "win32" and Path(path).is_file():
        target = Path(path).resolve()
        if not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, "It is read-only", str(path))
        try:
            target.rename(target)  # This changes nothing, but needs what replacing it needs.
        except PermissionError:
            reason = "It is open in another program, or protected. Close it, or choose another name"
            raise PermissionError(errno.EACCES, reason, str(path)) from None


@contextmanager
def _naming(path: PathLike) -> Iterator[None]:
    """Have an error name the file that was asked for, and not its hidden draft."""
    try:
        yield
    except OSError as error:
        raise type(error)(error.errno, error.strerror, str(path)) from None


@contextmanager
def replacing(path: PathLike, text: bool = False) -> Iterator[IO[Any]]:
    """Write beside a file and then take its place, so that a failure leaves the old one whole."""
    options: dict[str, Any] = {"encoding": "utf-8", "newline": ""} if text else {}
    kind = "" if text else "b"
    if is_stream(path):
        with Path(path).open("w" + kind, **options) as stream:
            yield stream
        return
    check_replaceable(path)
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    with _removing(draft):
        with _naming(path):
            stream = draft.open("x" + kind, **options)
        with stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        check_replaceable(path)  # It may have been opened meanwhile.
        with _naming(path):
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)


def write_together(path: PathLike, texts: dict[str, str], endings: Iterable[str]) -> list[str]:
    """Write a file and its neighbours, by their endings. Remove and list those that are stale."""
    if is_stream(path) and len(texts) > 1:
        raise ValueError(
            f"{path} is not a file, so the {' and '.join(filter(None, texts))} cannot go beside it."
        )
    with ExitStack() as stack:
        for ending, text in texts.items():
            stack.enter_context(replacing(f"{os.fspath(path)}{ending}", text=True)).write(text)
    others = (f"{os.fspath(path)}{ending}" for ending in endings if ending not in texts)
    stale = [name for name in others if Path(name).is_file()]
    for name in stale:
        Path(name).unlink()
    return stale


# Writing users' text where a spreadsheet may open it.


def inert(text: str) -> str:
    """Keep a spreadsheet from running text as a formula. Plain numbers, such as +1, stay."""
    is_formula = len(text) > 1 and text.lstrip()[:1] in ("=", "+", "-", "@")
    is_number = re.fullmatch(r"\s*[+-](\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", text)
    return f"'{text}" if is_formula and not is_number else text
