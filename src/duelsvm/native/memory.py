"""Working memory that is kept between calls, as setting it up takes longer than a small job."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from duelsvm.native.threads import when_idle

# The solvers' memory, parked briefly between calls.
#
# The first touch of a fresh page costs more than the kernel values that fill it, and searches and
# loops of fits would pay that again and again.


MIN_BYTES = 2**22  # The allocator itself reuses smaller blocks.
MAX_BYTES = 2**29  # which holds the two caches of a search

_parked: list[NDArray[Any]] = []
_keepers: list[None] = []


def _release() -> None:
    if not _keepers:
        _parked.clear()


@contextmanager
def keeping_memory() -> Iterator[None]:
    """Keep what is parked through many calls, even with no parked thread to free it later."""
    _keepers.append(None)
    try:
        yield
    finally:
        _keepers.pop()
        when_idle(_release)


def borrow(n_rows: int, n_bytes: int) -> NDArray[Any]:
    """Give rows of uninitialised bytes."""
    size = n_rows * n_bytes
    try:
        block = _parked.pop() if size >= MIN_BYTES else None
    except IndexError:
        block = None
    if block is None or len(block) < size:
        del block
        block = np.empty(size, np.uint8)
    return block[:size].reshape(n_rows, n_bytes)


def give_back(rows: Any) -> None:
    """Park what `borrow` gave, which nothing may use any more: so never after an error."""
    if MIN_BYTES <= len(rows.base) <= MAX_BYTES:
        # Fits on several threads, as of cells, each want a block.
        if len(rows.base) + sum(map(len, _parked.copy())) > MAX_BYTES:
            _parked.clear()
        _parked.append(rows.base)
        when_idle(_release)


# Keeping what a call into compiled code sets up, which takes longer than a few rows do.


Item = TypeVar("Item")
MOST_KEPT = 4  # More threads than this have work that dwarfs the setting up.


class Spares(Generic[Item]):
    """Equipment that no thread is using."""

    def __init__(self) -> None:
        self._free: deque[tuple[object, Item]] = deque(maxlen=MOST_KEPT)

    def take(self, purpose: object = None) -> Item | None:
        """Give an item that was made for this very object, if one is at hand."""
        try:
            made_for, item = self._free.pop()
        except IndexError:  # The first call, or other threads have them all.
            return None
        return item if made_for is purpose else None

    def give_back(self, item: Item, purpose: object = None) -> None:
        """Keep an item for the next call."""
        self._free.append((purpose, item))
