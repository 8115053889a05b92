"""Keys for parameters that may be any object, such as `cv` and `random_state`."""

from collections.abc import Hashable
from numbers import Integral
from typing import Any

import joblib


class ParameterKeys:
    """Gives equal values equal keys.

    An object is digested only when it is first seen, since drawing from a generator changes it.
    """

    def __init__(self) -> None:
        self._seen: list[tuple[Any, Hashable]] = []

    def of(self, value: Any) -> Hashable:
        """Give a value's key."""
        if value is None or isinstance(value, Integral):
            return None if value is None else int(value)
        for seen, key in self._seen:
            if seen is value:
                return key
        try:
            key = joblib.hash(value)
        except Exception:  # What cannot be pickled is equal only to itself.
            key = "unpicklable", len(self._seen)
        self._seen.append((value, key))
        return key
