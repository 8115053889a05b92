"""Work that waits until it is asked for: a package's imports, and an object's properties."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


def offer(package: str, **homes: str) -> Callable[[str], Any]:
    """Make a module's ``__getattr__``, which imports each name when it is first used.

    `homes` gives each name's module, relative to `package`. A name that is its own home stands for
    that module.
    """

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(f"{package}.{homes[name]}")
        return module if homes[name] == name else getattr(module, name)

    return find


class computed_once(Generic[Value]):
    """A property whose value is kept. Two threads may both compute it, and one value stays.

    Python 3.11's `cached_property` holds one lock for all instances, which a fork leaves held.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value: Value = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return value
