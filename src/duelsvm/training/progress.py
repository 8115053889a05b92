"""Progress on standard error: a bar, or a line now and then where a bar would clutter a log."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

logger = logging.getLogger(__name__)

LINE_SECONDS = 30.0


@dataclass
class _HiddenBar:
    """Keeps what a bar would show."""

    description: str
    unit: str
    total: float | None
    n: float = 0
    postfix: str = ""

    def update(self, count: float) -> None:
        self.n += count

    def set_postfix_str(self, text: str) -> None:
        self.postfix = text

    def __str__(self) -> str:
        count = (
            f"{self.n:,} of {self.total:,} {self.unit}s" if self.total else f"{self.n}{self.unit}"
        )
        return f"{self.description}: {self.postfix or f'{count} done'}"


_under_way: ContextVar[list[_HiddenBar]] = ContextVar("bars")


@contextmanager
def progress_bar(shown: bool, total: int | None, description: str, unit: str) -> Iterator[Any]:
    """Follow some work, and show it if asked to."""
    if shown:
        from tqdm.auto import tqdm

        with tqdm(total=total, desc=description, unit=unit) as bar:
            yield bar
        return
    (bars := _under_way.get([])).append(_HiddenBar(description, unit, total))
    try:
        yield bars[-1]
    finally:
        bars.pop()


@contextmanager
def progress_lines() -> Iterator[None]:
    """Say every half minute how far this thread's outermost work has come."""
    bars, start, has_ended = list[_HiddenBar](), time.monotonic(), threading.Event()

    def report() -> None:
        while not has_ended.wait(LINE_SECONDS):
            state = next(iter(bars[:1]), "Still working")
            logger.info(f"After {time.monotonic() - start:.0f} s. {state}.")

    token = _under_way.set(bars)
    (reporter := threading.Thread(None, report, "duelsvm progress", daemon=True)).start()
    try:
        yield
    finally:
        has_ended.set()
        reporter.join()
        _under_way.reset(token)
