"""How the package's functions are compiled and cached."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from duelsvm.native.linking import link_into_callers

Function = TypeVar("Function", bound=Callable[..., Any])

# Compiled code allocates nothing, so it needs no reference counts. They would cost an atomic
# operation for every array of a named tuple, at every call.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def _fingerprint() -> str:
    """Digest all compiled source, as Numba's cache misses a change to a callee in another file."""
    checksum = int(bool(numba.config.BOUNDSCHECK))
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        source = path.read_bytes()
        if b"duelsvm.native.marks" in source or path.parent.name == "native":
            checksum = zlib.crc32(source, checksum)
    return f"{checksum:08x}"


_FINGERPRINT = _fingerprint()


def compiled(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk."""
    function.__qualname__ += f"_{_FINGERPRINT}"
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))
    except RuntimeError:  # Numba found no folder that it may write to.
        return cast(Function, numba.njit(nogil=True, **_OPTIONS)(function))


def version_for(function: Any, *arguments: Any) -> Callable[..., Any]:
    """Give a compiled function without its check of the types, which takes some 10 µs.

    It must only be called with arguments of the same types as these.
    """
    version: Callable[..., Any] = function.compile(tuple(map(numba.typeof, arguments)))
    return version


def helper(function: Function) -> Function:
    """Let compiled code call a function."""
    link_into_callers(function, inline=False)
    return function


def inlined(function: Function) -> Function:
    """Let compiled code call a function at no cost, for the bodies of inner loops."""
    link_into_callers(function, inline=True)
    return function
