"""exp(-gamma · distance), the map that the RBF and Laplacian kernels share."""

from typing import Any

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.core.exponential import LOG2_E, exp2
from duelsvm.core.kernels.kernel import MAP_BYTES, Kernel, KernelFunction, Related
from duelsvm.native.marks import inlined
from duelsvm.native.vectors import lanes, load_like, splat, store, zeros


@inlined
def _decay(kernel: Kernel, values: Array, first: int, last: int) -> None:
    zero = zeros(values, MAP_BYTES)
    rate = splat(zero, -kernel.gamma * LOG2_E)
    for at in range(first, last, lanes(zero)):
        store(values, at, exp2(rate * load_like(zero, values, at)))


def _expm1(graph: Any, kernel: Kernel, related: Related) -> str:
    half = graph("Tanh", related(-kernel.gamma / 2, 0.0))  # ONNX has no expm1.
    return str(graph("Div", graph("Add", half, half), graph("Sub", np.float32(1), half)))


def decaying(**traits: Any) -> KernelFunction:
    """Describe a kernel that falls exponentially with a distance."""
    return KernelFunction(
        values=lambda kernel, distances: np.exp(-kernel.gamma * distances),
        compiled=_decay,
        slope=lambda kernel, values: -kernel.gamma * values,
        decays=True,
        c="exp(-{gamma} * sum)",
        onnx=lambda graph, kernel, related: graph("Exp", related(-kernel.gamma, 0.0)),
        onnx_less_one=_expm1,
        **traits,
    )
