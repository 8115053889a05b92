"""Progress on standard error: a tqdm bar, or that bar's text in a log line now and then.

Long work opens a `progress_bar` and updates it. A command wraps its work in `progress_lines`,
for when standard error is a log that a bar would clutter.
"""

import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path

logger = logging.getLogger(__name__)

LINE_SECONDS = 30.0


class Bar:
    """The part of tqdm's interface that the package uses. This class itself shows nothing.

    Even a disabled tqdm starts a thread, and takes longer to import than a small fit takes.
    """

    n: float = 0
    total: float | None = None
    bar_format: str | None = None

    def update(self, n: float) -> None:
        """Count `n` more units of work as done."""

    def set_postfix_str(self, text: str) -> None:
        """Show some text after the bar."""


# Within `progress_lines`: a list that holds the bar of the outermost work, while there is any.
_logged: ContextVar[list[Bar] | None] = ContextVar("logged bar", default=None)


def progress_bar(
    shown: bool, total: int | None, description: str, unit: str, delay: float = 0
) -> AbstractContextManager[Bar]:
    """Follow some work. If `shown`, the bar is drawn once it has run for `delay` seconds."""
    if shown:
        from tqdm.auto import tqdm

        bar: AbstractContextManager[Bar] = tqdm(
            total=total, desc=description, unit=unit, delay=delay
        )
        return bar
    logged = _logged.get()
    if logged is None or logged:
        return nullcontext(Bar())
    return _logged_bar(logged, total, description, unit)


@contextmanager
def _logged_bar(logged: list[Bar], total: int | None, description: str, unit: str) -> Iterator[Bar]:
    """Open a bar that is drawn nowhere, for `progress_lines` to read."""
    from tqdm import tqdm

    with (
        Path(os.devnull).open("w", encoding="utf-8") as nowhere,
        tqdm(total=total, desc=description, unit=unit, file=nowhere, ncols=0, ascii=True) as bar,
    ):
        logged.append(bar)
        try:
            yield bar
        finally:
            logged.clear()


@contextmanager
def progress_lines() -> Iterator[None]:
    """Log every half minute how far the outermost work has come, unless on a terminal."""
    if sys.stderr.isatty():
        yield
        return
    logged: list[Bar] = []
    start = time.monotonic()
    has_ended = threading.Event()

    # tqdm writes only when it is updated, and one step of the work may take many minutes.
    def log_until_the_end() -> None:
        while not has_ended.wait(LINE_SECONDS):
            state = next(iter(logged), "Still working.")
            logger.info(f"After {time.monotonic() - start:.0f} s. {state}")

    token = _logged.set(logged)
    timer = threading.Thread(target=log_until_the_end, name="duelsvm progress", daemon=True)
    timer.start()
    try:
        yield
    finally:
        has_ended.set()
        timer.join()
        _logged.reset(token)
