"""Marking the functions that the build compiles, and calling them from Python.

An `entry` is called from Python. A `helper` or an `inlined` function is called from other compiled
code, and also stays callable as plain Python.

An entry's annotations are its signature, which the compiler and the caller both read. Its
arguments are numbers, arrays of the types named below, and named tuples of those. They cross as a
run of 8-byte words, in which an array is its address and then its shape. Compiled code checks
nothing, so every argument is checked here as it is packed.
"""

import ctypes
import operator
import struct
import typing
from collections.abc import Callable
from typing import Annotated, Any, Generic, NamedTuple, ParamSpec, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from duelsvm.lazy import computed_once
from duelsvm.native import library

Function = TypeVar("Function", bound=Callable[..., Any])
Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

MARKED: dict[
    Callable[..., Any], bool
] = {}  # what compiled code may call, and whether it is inlined


def entry(function: Callable[Parameters, Result]) -> "Entry[Parameters, Result]":
    """Mark a function to compile for Python to call."""
    return Entry(function)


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


# The types that cross into compiled code.

REAL = "real"  # float32 or float64, whichever all such arrays of one call are
REAL_TYPES = (np.dtype(np.float32), np.dtype(np.float64))


class ArrayOf(NamedTuple):
    """A contiguous, aligned array."""

    dtype: DTypeLike
    ndim: int = 1


class RecordOf(NamedTuple):
    """The only record of an array."""

    dtype: DTypeLike


class TupleOf(NamedTuple):
    """A named tuple: its class, and the declared type of each field."""

    kind: type
    fields: dict[str, Any]


Declared: TypeAlias = ArrayOf | RecordOf | TupleOf | type  # The last is int, float or bool.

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
    """Turn an annotation into a `Declared`."""
    if typing.get_origin(annotation) is Annotated:
        return annotation.__metadata__[0]
    if annotation in (int, float, bool):
        return annotation
    if hasattr(annotation, "_fields"):
        return TupleOf(annotation, declared_types(annotation))
    raise TypeError(f"{annotation} cannot cross into compiled code.")


def declared_types(owner: Callable[..., Any]) -> dict[str, Declared]:
    """Read the types of a function's parameters, or of a named tuple's fields."""
    hints = typing.get_type_hints(owner, include_extras=True)
    return {name: _describe(hint) for name, hint in hints.items() if name != "return"}


def has_reals(declared: Declared) -> bool:
    """Tell whether a type has a float32 and a float64 version."""
    if isinstance(declared, TupleOf):
        return any(map(has_reals, declared.fields.values()))
    return isinstance(declared, ArrayOf) and declared.dtype is REAL


# Packing the arguments, and making the call.

Packer = Callable[[Any, list[int], list[np.dtype[Any]]], None]
"""Appends a value's words to one list, and its arrays' float types to another."""

_from_buffer = ctypes.c_char.from_buffer


def _array_packer(name: str, declared: ArrayOf) -> Packer:
    is_real = declared.dtype is REAL
    ndim = declared.ndim
    allowed = REAL_TYPES if is_real else (np.dtype(declared.dtype),)

    def pack(array: Any, words: list[int], reals: list[Any]) -> None:
        if not (isinstance(array, np.ndarray) and array.dtype in allowed and array.ndim == ndim):
            wanted = " or ".join(map(str, allowed))
            raise TypeError(f"{name} must be a {ndim}-dimensional array of {wanted}.")
        if not array.size:
            words.append(0)
        elif array.flags.carray:  # It is writeable, so this is three times as quick as `ctypes`.
            words.append(ctypes.addressof(_from_buffer(array)))  # type: ignore[arg-type]
        elif array.flags.c_contiguous and array.flags.aligned:
            words.append(array.ctypes.data)
        else:
            raise TypeError(f"{name} must be contiguous, in C's order, and aligned.")
        words += array.shape
        if is_real:
            reals.append(array.dtype)

    return pack


def _packer(name: str, declared: Declared) -> Packer:
    """Make the packer of one argument. Its errors call the argument `name`."""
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
    """Read a float's eight bytes as a whole number."""
    return int(struct.unpack("q", struct.pack("d", number))[0])


class Bound:
    """An entry with its first arguments checked and packed, for the calls that share them."""

    def __init__(
        self, entry: "Entry[..., Any]", packed: bytes, reals: list[Any], held: tuple[Any, ...]
    ) -> None:
        self._entry = entry
        self._packed = packed
        self._reals = reals
        self._held = held  # The words are only addresses, so this keeps the arrays alive.

    def bind(self, *arguments: Any) -> "Bound":
        """Check and pack the next arguments, and give a new `Bound` that has them too."""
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
        call = self.bind(*arguments) if arguments else self
        entry = self._entry
        if len(call._held) != len(entry.packers):
            raise TypeError(f"{entry.name} takes {len(entry.packers)} arguments.")
        result = library.function(entry.symbol(*call._reals[:1]))(call._packed)
        if result < 0:  # Only a bounds-checked build can fail.
            raise IndexError(f"{entry.name} went outside an array.")
        return result


class Entry(Generic[Parameters, Result]):
    """A compiled function that Python calls. It returns nothing, or a number from 0."""

    def __init__(self, function: Callable[Parameters, Result]) -> None:
        self.function = function
        self.name = function.__name__.lstrip("_")

    def symbol(self, real: np.dtype[Any] | None = None) -> str:
        """Name the library's version of this entry for a float type, or its only version."""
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
