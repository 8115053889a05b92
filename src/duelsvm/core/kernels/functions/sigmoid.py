"""The sigmoid kernel: tanh(gamma · x·z + coef0)."""

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.core.exponential import LOG2_E, exp2
from duelsvm.core.kernels.kernel import DOT, MAP_BYTES, Kernel, KernelFunction
from duelsvm.native.marks import inlined
from duelsvm.native.vectors import fma, lanes, load_like, maximum, splat, store, where, zeros


@inlined
def _tanh(kernel: Kernel, values: Array, first: int, last: int) -> None:
    zero = zeros(values, MAP_BYTES)
    one, gamma, coef0 = splat(zero, 1.0), splat(zero, kernel.gamma), splat(zero, kernel.coef0)
    for at in range(first, last, lanes(zero)):
        x = fma(gamma, load_like(zero, values, at), coef0)
        decay = exp2(splat(x, -2 * LOG2_E) * maximum(x, zero - x))
        size = (one - decay) / (one + decay)
        store(values, at, where(x > zero, size, zero - size))


SIGMOID = KernelFunction(
    name="sigmoid",
    number=3,
    relation=DOT,
    values=lambda kernel, dots: np.tanh(kernel.gamma * dots + kernel.coef0),
    compiled=_tanh,
    noise=lambda kernel, rows: 1 + 4 * kernel.gamma * rows.largest_norm,
    scale_gamma=lambda rows: rows.scale_gamma(),
    c="tanh({gamma} * sum + {coef0})",
    onnx=lambda graph, kernel, related: graph("Tanh", related(kernel.gamma, kernel.coef0)),
    libsvm="sigmoid",
)
