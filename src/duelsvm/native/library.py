"""Choosing and loading the compiled library.

A build leaves a folder with one library for each instruction set, and a manifest. On x86-64 it
also has a small library that asks the processor which of the others it can run. In a checkout,
the manifest's digest shows whether the source has changed since the build.
"""

import ctypes
import json
import os
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from importlib.resources import as_file, files
from importlib.resources.abc import Traversable
from pathlib import Path

X86_LEVELS = ("baseline", "avx2", "avx512")
PROBE = "processor"  # the small library that finds the level
MANIFEST = "manifest.json"
CHECKOUT = Path(__file__).parents[3]
_COPY_PREFIX = "duelsvm-unzipped-"
_REBUILD = f"Run `python -m compiler` in {CHECKOUT}, with the test extra installed."

_loaded: ctypes.CDLL | None = None


def digest(root: Path, sources: Iterable[str]) -> str:
    """Give a checksum of some source files. One that is gone counts as empty."""
    checksum = 0
    for path in map(root.joinpath, sources):
        checksum = zlib.crc32(path.read_bytes() if path.exists() else b"", checksum)
    return f"{checksum:08x}"


def _is_checkout() -> bool:
    return (CHECKOUT / "compiler" / "build.py").exists()


def _require(file: Traversable) -> None:
    """Say how to get a file of the build, if it is missing."""
    if not file.is_file():
        remedy = "Install it again with pip, or bundle that file with your app."
        raise ImportError(
            f"duelsvm's native code has not been built, or is incomplete: {file} is missing. "
            + (_REBUILD if _is_checkout() else remedy)
        )


def _open_lasting_copy(file: Traversable) -> ctypes.CDLL:
    """Load a copy, which a later run removes. Windows cannot delete a library that is loaded."""
    for earlier in Path(tempfile.gettempdir()).glob(f"{_COPY_PREFIX}*.dll"):
        with suppress(OSError):  # It is still in use.
            earlier.unlink()
    with tempfile.NamedTemporaryFile(prefix=_COPY_PREFIX, suffix=".dll", delete=False) as copy:
        copy.write(file.read_bytes())
        held = Path(copy.name).open("rb")  # noqa: SIM115 (so that no other run removes it yet)
    with held:
        return ctypes.CDLL(copy.name)


def _open(file: Traversable) -> ctypes.CDLL:
    _require(file)
    if sys.platform == "win32" and not isinstance(file, Path):
        return _open_lasting_copy(file)
    with as_file(file) as path:  # A zipped package has it extracted.
        return ctypes.CDLL(str(path))


def runnable(folder: Traversable) -> dict[str, Traversable]:
    """Give the libraries of a folder that this processor can run, by level, the best last."""
    _require(folder / MANIFEST)
    manifest = json.loads((folder / MANIFEST).read_bytes())
    if _is_checkout() and digest(CHECKOUT, manifest["sources"]) != manifest["digest"]:
        raise ImportError(f"duelsvm's compiled source has changed since it was built. {_REBUILD}")
    names = manifest["libraries"]
    level = _open(folder / names[PROBE]).duelsvm_highest_level(None) if PROBE in names else 0
    return {isa: folder / names[isa] for isa in X86_LEVELS[: level + 1] if isa in names}


def load(folder: Traversable | None = None, isa: str | None = None) -> str:
    """Load the library that is asked for, or else the best, and name its instruction set."""
    global _loaded
    choices = runnable(folder or files(__package__) / "lib")
    best = next(reversed(choices), X86_LEVELS[0])
    isa = isa or os.environ.get("DUELSVM_ISA", "").strip().lower() or best
    if isa not in choices:
        raise ImportError(
            f"DUELSVM_ISA={isa} cannot be used. On this processor, this build of duelsvm runs "
            f"{', '.join(choices) or 'nothing'}. Choose one of those, or unset DUELSVM_ISA."
        )
    _loaded = _open(choices[isa])
    function.cache_clear()
    return isa


@cache
def function(symbol: str) -> Callable[[bytes], int]:
    """Find an entry in the loaded library."""
    if _loaded is None or not hasattr(_loaded, symbol):
        raise ImportError(f"duelsvm's native code lacks {symbol}. {_REBUILD}")
    found = _loaded[symbol]
    found.argtypes = [ctypes.c_char_p]
    found.restype = ctypes.c_int64
    return found
