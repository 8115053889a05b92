"""Marks for the functions that the build compiles. They stay callable from Python."""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

MARKED: dict[Callable[..., Any], bool] = {}
"""Each marked function, and whether it is always inlined."""


def helper(function: Function) -> Function:
    """Let compiled code call a function, with positional arguments."""
    MARKED[function] = False
    return function


def inlined(function: Function) -> Function:
    """Let compiled code call a function at no cost, for the bodies of inner loops."""
    MARKED[function] = True
    return function


def switch(first: Callable[..., Any], *rest: Callable[..., Any]) -> Callable[..., Any]:
    """Join marked functions into ``f(number, arguments)``, which calls the one of that number."""
    if not rest:
        return inlined(lambda number, arguments: first(*arguments))
    others = switch(*rest)

    @inlined
    def choose(number: int, arguments: tuple[Any, ...]) -> Any:
        return first(*arguments) if number == 0 else others(number - 1, arguments)

    return choose
