"""The registered kernel functions: by name, and by number for compiled code."""

from importlib import import_module

from duelsvm.core.arrays import Array
from duelsvm.core.kernels import KERNEL_MODULES
from duelsvm.core.kernels.functions.linear import LINEAR
from duelsvm.core.kernels.functions.unmapped import (
    ABSOLUTE_DISTANCES,
    PRECOMPUTED,
    SQUARED_DISTANCES,
)
from duelsvm.core.kernels.kernel import Kernel, KernelFunction
from duelsvm.native.marks import helper, inlined, switch

KERNELS: dict[str, KernelFunction] = {
    name: getattr(import_module(module), name.upper()) for name, module in KERNEL_MODULES.items()
} | {PRECOMPUTED.name: PRECOMPUTED}
"""Those that users may name."""

UNMAPPED = {
    it.relation: Kernel(it.number) for it in (LINEAR, SQUARED_DISTANCES, ABSOLUTE_DISTANCES)
}
"""For each relation, the kernel whose values it is."""

_BY_NUMBER = sorted(
    [*KERNELS.values(), SQUARED_DISTANCES, ABSOLUTE_DISTANCES], key=lambda it: it.number
)
if (_numbers := [it.number for it in _BY_NUMBER]) != list(range(len(_numbers))):
    raise ImportError(f"A new kernel must take the next free number, but they are {_numbers}.")
_RELATIONS = tuple(it.relation for it in _BY_NUMBER)
_map = switch(*(it.compiled for it in _BY_NUMBER))


def function_of(kernel: Kernel) -> KernelFunction:
    """Give what a kernel's function says about itself."""
    return _BY_NUMBER[kernel.kind]


def is_precomputed(kernel: Kernel) -> bool:
    """Tell whether the rows already are kernel values."""
    return kernel.kind == PRECOMPUTED.number


@inlined
def relation_of(kernel: Kernel) -> int:
    """Tell what a kernel maps."""
    return _RELATIONS[kernel.kind]


@helper
def apply_kernel(kernel: Kernel, values: Array, first: int, last: int) -> None:
    """Map the relations in ``values[first:last]`` to kernel values."""
    _map(kernel.kind, (kernel, values, first, last))
