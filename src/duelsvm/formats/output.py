"""Writing files: whole or not at all, and with users' text kept as text."""

import errno
import os
import re
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

PathLike = str | os.PathLike[str]
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def is_stream(path: PathLike) -> bool:
    """Tell whether a path is a device or a pipe, which can only be written to."""
    return Path(path).exists() and not Path(path).is_file()


def check_replaceable(path: PathLike) -> None:
    """Refuse a file that is read-only or open, on Windows. Other systems replace such files."""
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
def _blaming(path: PathLike, draft: Path | None = None) -> Iterator[None]:
    """Give a failed write the name that the user knows. The system gives the draft's, or none."""
    try:
        yield
    except OSError as error:
        is_full = error.filename is None and error.errno in _NO_ROOM
        if is_full or (draft and error.filename == str(draft)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise


@contextmanager
def replacing(path: PathLike, text: bool = False) -> Iterator[IO[Any]]:
    """Open a hidden draft beside a file, and put it in the file's place once it is complete.

    A write that fails or is interrupted leaves the old file whole. Text is written as UTF-8.
    """
    options: dict[str, Any] = {"encoding": "utf-8", "newline": ""} if text else {}
    if is_stream(path):
        with _blaming(path), Path(path).open("w" if text else "wb", **options) as stream:
            yield stream
        return

    check_replaceable(path)
    target = Path(path).resolve()
    # A file made by `tempfile` would be readable only by its owner, whatever the umask.
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        with _blaming(path, draft):
            with draft.open("x" if text else "xb", **options) as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            check_replaceable(path)  # It may have been opened meanwhile.
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    finally:
        with suppress(OSError):  # It has taken the file's place, or was never made.
            draft.unlink()


def write_together(path: PathLike, texts: dict[str, str], endings: Iterable[str]) -> list[str]:
    """Write a file and its companions, whose names are the path and an ending.

    `texts` maps each ending to its file's text, with "" for the path itself. A file with any other
    of the `endings` was left by an earlier export. Those are removed, and their names returned.
    """
    if is_stream(path) and len(texts) > 1:
        companions = " and ".join(ending for ending in texts if ending)
        raise ValueError(f"{path} is not a file, so the {companions} cannot go beside it.")
    with ExitStack() as stack:
        for ending, text in texts.items():
            file = stack.enter_context(replacing(os.fspath(path) + ending, text=True))
            file.write(text)

    others = [os.fspath(path) + ending for ending in endings if ending not in texts]
    stale = [name for name in others if Path(name).is_file()]
    for name in stale:
        Path(name).unlink()
    return stale


def inert(text: str) -> str:
    """Keep a spreadsheet from running text as a formula. Plain numbers, such as +1, stay."""
    is_formula = len(text) > 1 and text.lstrip()[:1] in ("=", "+", "-", "@")
    is_number = re.fullmatch(r"\s*[+-](\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", text)
    return f"'{text}" if is_formula and not is_number else text
