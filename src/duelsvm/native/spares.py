"""Keeping what a call into compiled code sets up, which takes longer than a few rows do."""

from collections import deque
from typing import Generic, TypeVar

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
