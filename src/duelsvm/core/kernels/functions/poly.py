"""The polynomial kernel: (gamma · x·z + coef0) ** degree."""

from typing import Any

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.core.kernels.kernel import DOT, MAP_BYTES, Extent, Kernel, KernelFunction, Related
from duelsvm.native.marks import inlined
from duelsvm.native.vectors import fma, lanes, load_like, splat, store, zeros


@inlined
def _raise_to_degree(kernel: Kernel, values: Array, first: int, last: int) -> None:
    zero = zeros(values, MAP_BYTES)
    gamma, coef0 = splat(zero, kernel.gamma), splat(zero, kernel.coef0)
    for at in range(first, last, lanes(zero)):
        base = fma(gamma, load_like(zero, values, at), coef0)
        power, exponent = splat(zero, 1.0), kernel.degree
        while exponent:
            if exponent & 1:
                power = power * base
            base, exponent = base * base, exponent >> 1
        store(values, at, power)


def _noise(kernel: Kernel, rows: Extent) -> Any:
    return kernel.degree * (kernel.gamma * rows.largest_norm + abs(kernel.coef0)) ** kernel.degree


def _onnx(graph: Any, kernel: Kernel, related: Related) -> str:
    # Such a kernel is exported in the graph's widest type.
    return str(graph("Pow", related(kernel.gamma, kernel.coef0), np.float64(kernel.degree)))


POLY = KernelFunction(
    name="poly",
    number=1,
    relation=DOT,
    values=lambda kernel, dots: (kernel.gamma * dots + kernel.coef0) ** kernel.degree,
    compiled=_raise_to_degree,
    noise=_noise,
    scale_gamma=lambda rows: rows.scale_gamma(),
    has_degree=True,
    is_unbounded=True,
    c="pow({gamma} * sum + {coef0}, {degree})",
    onnx=_onnx,
    libsvm="polynomial",
)
