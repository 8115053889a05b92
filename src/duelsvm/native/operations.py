"""Atomics, memory and the processor. Only compiled code can call these.

They are declared here, and `compiler/operations.py` gives each its instructions.
"""
# mypy: disable-error-code="empty-body"

from typing import Any, TypeAlias

from numpy.typing import DTypeLike, NDArray

from duelsvm.native.calling import Ints

Arena: TypeAlias = Any  # memory that is handed out piece by piece. Item 0 is the next free address


def peek(counters: Ints, index: int) -> int:
    """Read a counter that other threads change, and see all that they wrote before it."""


def publish(counters: Ints, index: int, value: int) -> None:
    """Set a counter, after all that this thread has written."""


def fetch_add(counters: Ints, index: int, amount: int) -> int:
    """Add to a counter in one step, and give what it held before."""


def call_back(address: int, argument: int) -> None:
    """Call a C function of one whole number."""


def open_arena(memory: NDArray[Any]) -> Arena:
    """Start handing out an array's bytes. The arena lasts until the calling function returns."""


def take(arena: Arena, dtype: DTypeLike, shape: int | tuple[int, ...]) -> NDArray[Any]:
    """Give the next piece as an array, on a cache line. It neither reads nor writes memory."""


def microseconds() -> int:
    """Read a clock that is right to within a factor of three."""


def relax() -> None:
    """Tell the processor that this thread is only waiting."""


def has_wide_registers() -> bool:
    """Tell whether this library is for AVX-512. The other branch is dropped from it."""


def cpuid(leaf: int) -> tuple[int, int, int, int]:
    """Ask an x86 processor what it can do."""


def saved_registers() -> int:
    """Ask which registers the operating system saves between threads, on x86."""
