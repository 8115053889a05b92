"""The functions that give a relation as it is. None of these is a kernel that users choose."""

from typing import Any

from duelsvm.core.arrays import Array
from duelsvm.core.kernels.kernel import (
    ABSOLUTE_DISTANCE,
    DOT,
    SQUARED_DISTANCE,
    Kernel,
    KernelFunction,
)
from duelsvm.native.marks import inlined


@inlined
def _leave(kernel: Kernel, values: Array, first: int, last: int) -> None:
    pass


def unmapped(**traits: Any) -> KernelFunction:
    """Describe a function whose value is the relation itself."""
    return KernelFunction(values=lambda _, relation: relation, compiled=_leave, **traits)


# Its values are looked up, so nothing reads its relation.
PRECOMPUTED = unmapped(name="precomputed", number=4, relation=DOT)
SQUARED_DISTANCES = unmapped(name="squared distances", number=5, relation=SQUARED_DISTANCE)
ABSOLUTE_DISTANCES = unmapped(name="absolute distances", number=7, relation=ABSOLUTE_DISTANCE)
