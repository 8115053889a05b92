"""The types that cross into compiled code. The compiler and the caller both read them.

An entry's arguments are numbers, arrays annotated with one of these types, and named tuples of
those. They cross as a run of 8-byte words, in which an array is its address and then its shape.
"""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, TypeAlias, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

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
