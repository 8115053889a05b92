"""Calling compiled code, which checks nothing: so every argument is checked here."""

import ctypes
import operator
import struct
from collections.abc import Callable
from typing import (
    Annotated,
    Any,
    Generic,
    NamedTuple,
    ParamSpec,
    TypeAlias,
    TypeVar,
    get_origin,
    get_type_hints,
)

import numpy as np
from numpy.typing import NDArray

from duelsvm.lazy import computed_once
from duelsvm.native import library

# The types that cross into compiled code. The compiler and the caller both read them.
#
# An entry's arguments are numbers, arrays annotated with one of these types, and named tuples of
# those. They cross as a run of 8-byte words, in which an array is its address and then its shape.


REAL = "real"
"""Stands for float32 or float64, whichever all such arrays of one call are."""
REAL_TYPES = (np.dtype(np.float32), np.dtype(np.float64))


class ArrayOf(NamedTuple):
    """A contiguous, aligned array."""

    dtype: Any
    ndim: int = 1


class RecordOf(NamedTuple):
    """The only record of an array."""

    dtype: Any


class TupleOf(NamedTuple):
    """A named tuple."""

    kind: Any
    fields: dict[str, Any]


Reals: TypeAlias = Annotated[NDArray[Any], ArrayOf(REAL)]
RealMatrix: TypeAlias = Annotated[NDArray[Any], ArrayOf(REAL, 2)]
Floats: TypeAlias = Annotated[NDArray[Any], ArrayOf(np.float64)]
FloatMatrix: TypeAlias = Annotated[NDArray[Any], ArrayOf(np.float64, 2)]
Ints: TypeAlias = Annotated[NDArray[Any], ArrayOf(np.int64)]
IntMatrix: TypeAlias = Annotated[NDArray[Any], ArrayOf(np.int64, 2)]
Int32s: TypeAlias = Annotated[NDArray[Any], ArrayOf(np.int32)]
Indices: TypeAlias = Annotated[NDArray[Any], ArrayOf(np.uint32)]
Flags: TypeAlias = Annotated[NDArray[Any], ArrayOf(np.bool_)]
FlagMatrix: TypeAlias = Annotated[NDArray[Any], ArrayOf(np.bool_, 2)]
ByteMatrix: TypeAlias = Annotated[NDArray[Any], ArrayOf(np.uint8, 2)]


def _describe(annotation: Any) -> Any:
    if get_origin(annotation) is Annotated:
        return annotation.__metadata__[0]
    if annotation in (int, float, bool):
        return annotation
    if hasattr(annotation, "_fields"):
        return TupleOf(annotation, declared_types(annotation))
    raise TypeError(f"{annotation} cannot cross into compiled code.")


def declared_types(owner: Callable[..., Any]) -> dict[str, Any]:
    """Read the types of a function's parameters, or of a named tuple's fields."""
    hints = get_type_hints(owner, include_extras=True)
    return {name: _describe(hint) for name, hint in hints.items() if name != "return"}


def has_reals(declared: Any) -> bool:
    """Tell whether a type has a float32 and a float64 version."""
    if isinstance(declared, TupleOf):
        return any(map(has_reals, declared.fields.values()))
    return isinstance(declared, ArrayOf) and declared.dtype is REAL


Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

Packer = Callable[[Any, list[int], list[Any]], None]
"""Appends a value's words to one list, and its arrays' float types to another."""


def _array_packer(name: str, declared: ArrayOf) -> Packer:
    is_real, ndim = declared.dtype is REAL, declared.ndim
    allowed = REAL_TYPES if is_real else (np.dtype(declared.dtype),)

    def pack(array: Any, words: list[int], reals: list[Any]) -> None:
        if not (isinstance(array, np.ndarray) and array.dtype in allowed and array.ndim == ndim):
            wanted = " or ".join(map(str, allowed))
            raise TypeError(f"{name} must be a {ndim}-dimensional array of {wanted}.")
        if not ((flags := array.flags).c_contiguous and flags.aligned):
            raise TypeError(f"{name} must be contiguous, in C's order, and aligned.")
        if not array.size:
            words.append(0)
        elif flags.writeable:  # three times as quick as the array's own `ctypes`
            words.append(ctypes.addressof(ctypes.c_char.from_buffer(array)))  # type: ignore[arg-type]
        else:
            words.append(array.ctypes.data)
        words += array.shape
        if is_real:
            reals.append(array.dtype)

    return pack


def _packer(name: str, declared: Any) -> Packer:
    if isinstance(declared, ArrayOf):
        return _array_packer(name, declared)
    if isinstance(declared, RecordOf):
        pack_array = _array_packer(name, ArrayOf(declared.dtype))
        return lambda record, words, reals: pack_array(record.base, words, reals)
    if isinstance(declared, TupleOf):
        packers = [_packer(f"{name}.{field}", each) for field, each in declared.fields.items()]

        def pack(values: Any, words: list[int], reals: list[Any]) -> None:
            for pack_field, value in zip(packers, values, strict=True):
                pack_field(value, words, reals)

        return pack
    to_word: Any = {int: operator.index, bool: bool, float: _bits}[declared]
    return lambda number, words, _: words.append(to_word(number))


def _bits(number: float) -> int:
    return int(struct.unpack("q", struct.pack("d", number))[0])


class Bound:
    """An entry with its first arguments checked and packed, for the calls that share them."""

    def __init__(
        self, entry: "Entry[..., Any]", packed: bytes, reals: list[Any], held: tuple[Any, ...]
    ) -> None:
        self._entry, self._packed, self._reals = entry, packed, reals
        self._held = held  # The words hold only addresses.

    def bind(self, *arguments: Any) -> "Bound":
        """Add the next arguments."""
        words: list[int] = []
        reals = self._reals[:1]
        for place, argument in enumerate(arguments, len(self._held)):
            self._entry.packers[place](argument, words, reals)
        if reals and reals.count(reals[0]) != len(reals):
            raise TypeError(f"{self._entry.name} cannot mix float32 and float64.")
        packed = self._packed + struct.pack(f"{len(words)}q", *words)
        return Bound(self._entry, packed, reals, self._held + arguments)

    def __call__(self, *arguments: Any) -> int:
        """Call with the remaining arguments. The GIL is released meanwhile."""
        call, entry = self.bind(*arguments) if arguments else self, self._entry
        if len(call._held) != len(entry.packers):
            raise TypeError(f"{entry.name} takes {len(entry.packers)} arguments.")
        result = library.function(entry.symbol(*call._reals[:1]))(call._packed)
        if result < 0:  # Only a bounds-checked build can fail.
            raise IndexError(f"{entry.name} went outside an array.")
        return result


class Entry(Generic[Parameters, Result]):
    """A compiled function that Python calls. It returns nothing, or a number from 0."""

    def __init__(self, function: Callable[Parameters, Result]) -> None:
        self.function, self.name = function, function.__name__.lstrip("_")

    def symbol(self, real: np.dtype[Any] | None = None) -> str:
        """Name one version in the library."""
        return f"duelsvm_{self.name}" if real is None else f"duelsvm_{self.name}_{real.char}"

    @computed_once
    def packers(self) -> list[Packer]:
        """Give a packer for each parameter."""
        return [_packer(name, each) for name, each in declared_types(self.function).items()]

    def bind(self, *arguments: Any) -> Bound:
        """Check and pack the first arguments once."""
        return Bound(self, b"", [], ()).bind(*arguments)

    def __call__(self, *arguments: Parameters.args, **_: Parameters.kwargs) -> int:
        """Call the compiled version."""
        return self.bind(*arguments)()


def entry(function: Callable[Parameters, Result]) -> Entry[Parameters, Result]:
    """Mark a function to compile for Python to call. Its annotations are its signature."""
    return Entry(function)
