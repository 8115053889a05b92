"""Parameters and labels as JSON, and back with the same types. Nothing here can run code."""

import inspect
import math
from typing import Any

import numpy as np
from sklearn import model_selection


def _splitter_named(name: str) -> Any:
    kind = getattr(model_selection, name, None) if name in model_selection.__all__ else None
    return kind if hasattr(kind, "get_n_splits") else None


def to_json(value: Any) -> Any:
    """Write a value. What JSON lacks becomes an object with one key, which names the type."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, list):
        return [to_json(item) for item in value]
    if isinstance(value, (tuple, range)):
        return {"tuple": to_json(list(value))}
    if isinstance(value, dict):
        return {"dict": [[to_json(key), to_json(item)] for key, item in value.items()]}
    if isinstance(value, np.random.RandomState):
        return {"random_state": to_json(list(value.get_state()))}
    if hasattr(value, "__array__"):
        return {"array": to_json(np.asarray(value).tolist())}
    if _splitter_named(type(value).__name__) is type(value):
        known = vars(value) | getattr(value, "cvargs", {})  # where repeated splitters keep theirs
        arguments = {name: known[name] for name in inspect.signature(type(value)).parameters}
        return {"splitter": [type(value).__name__, to_json(arguments)]}
    raise TypeError(f"a {type(value).__name__} cannot be written to a model file")


def from_json(value: Any) -> Any:
    """Read a value that `to_json` wrote."""
    if isinstance(value, list):
        return [from_json(item) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    content = from_json(content)
    if kind == "random_state":
        _, key, position, *_ = content
        if len(key) != 624 or not 0 <= position <= 624:
            raise ValueError("its random state is impossible")
        state = np.random.RandomState()
        state.set_state(tuple(content))
        return state
    if kind == "splitter":
        return _splitter_named(content[0])(**content[1])
    readers: dict[str, Any] = {"float": float, "tuple": tuple, "dict": dict, "array": np.array}
    return readers[kind](content)
