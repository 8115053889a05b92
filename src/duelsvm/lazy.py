"""Names that a package offers without importing their modules until they are asked for."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def offer(package: str, **homes: str) -> Callable[[str], Any]:
    """Make a package's ``__getattr__``, given the module within it that defines each name."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(f"{package}.{homes[name]}")
        return module if homes[name] == name else getattr(module, name)

    return find
