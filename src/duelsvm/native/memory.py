"""Working memory that is kept between calls, as setting it up takes longer than a small job.

The solvers' blocks are parked until the threads fall idle. The first touch of a fresh page costs
more than the kernel values that fill it, and searches and loops of fits would pay that again and
again. A model keeps what its predictions set up in `Spares`.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from duelsvm.native.threads import when_idle

Item = TypeVar("Item")

MIN_BYTES = 2**22  # The allocator itself reuses smaller blocks.
MAX_BYTES = 2**29  # which holds the two caches of a search
MAX_SPARES = 4  # More threads than this have work that dwarfs the setting up.

_parked: list[NDArray[Any]] = []
_keepers: list[None] = []  # one for each `keeping_memory` under way: a counter that needs no lock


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
    """Give (n_rows, n_bytes) uninitialised bytes, from a parked block if one is large enough."""
    size = n_rows * n_bytes
    block = None
    if size >= MIN_BYTES:
        with suppress(IndexError):
            block = _parked.pop()
    if block is None or len(block) < size:
        del block  # before its replacement is allocated
        block = np.empty(size, np.uint8)
    return block[:size].reshape(n_rows, n_bytes)


def give_back(rows: NDArray[Any]) -> None:
    """Park what `borrow` gave, which nothing may use any more: so never after an error."""
    block = rows.base
    if isinstance(block, np.ndarray) and MIN_BYTES <= len(block) <= MAX_BYTES:
        # Fits on several threads, as of cells, each want a block.
        if len(block) + sum(map(len, _parked.copy())) > MAX_BYTES:
            _parked.clear()
        _parked.append(block)
        when_idle(_release)


class Spares(Generic[Item]):
    """A pool of objects that are slow to make, such as bound entries, and that are not in use."""

    def __init__(self) -> None:
        self._free: deque[tuple[object, Item]] = deque(maxlen=MAX_SPARES)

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
