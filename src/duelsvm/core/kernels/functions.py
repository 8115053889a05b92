"""The kernel functions: what each says about itself, and its map in NumPy and in compiled code."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple, Protocol

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.core.exponential import LOG2_E, exp2
from duelsvm.core.kernels import KERNEL_MODULES
from duelsvm.native.marks import helper, inlined, switch
from duelsvm.native.vectors import fma, lanes, load_like, maximum, splat, store, where, zeros

# What a kernel function says about itself. The rest of the package reads this, never its name.


# What a kernel maps: x·z, Σ(x - z)² or Σ|x - z|.
DOT, SQUARED_DISTANCE, ABSOLUTE_DISTANCE = range(3)
MAP_BYTES = 128  # a compiled map's step: several registers, which hide each other's latency


class Kernel(NamedTuple):
    """A kernel function's number, with LIBSVM's parameters."""

    kind: int
    gamma: float = 0.0
    coef0: float = 0.0
    degree: int = 0


class Extent(NamedTuple):
    """How large some centred rows are, which decides what float32 does to their kernel values."""

    n_features: int
    reach: float
    """The largest size of any value."""
    largest_norm: float = 0.0
    """The largest relation of a row with the origin. It is 0 where differences are summed."""
    mean_norm: float = 0.0
    """Their mean, only where dense distances come from dot products."""


class Spread(Protocol):
    """How far apart the training rows lie. Each is an inverse, and 1 if the rows are all equal."""

    def scale_gamma(self) -> float:
        """Give 1 / (features · variance of all values)."""

    def spread_gamma(self, relation: int) -> float:
        """Give 1 / the rows' mean distance from their centre, which no offset changes."""


Noise = Callable[[Kernel, Extent], Any]
Related = Callable[[float, float], str]
"""Adds ``scale · relation + offset``, between rows and vectors, to an ONNX graph."""


@dataclass(frozen=True, kw_only=True)
class KernelFunction:
    """A map from a relation between two rows to their kernel value. A form may be left out."""

    name: str
    number: int
    """Its place in the compiled switch. Pickles of 0.2 hold it, so it never changes."""
    relation: int
    values: Callable[[Kernel, Array], Array]
    """The map, in NumPy."""
    compiled: Callable[[Kernel, Array, int, int], None]
    """The map of ``values[first:last]`` in place, `MAP_BYTES` at a time."""
    slope: Callable[[Kernel, Array], Array] | None = None
    """The map's derivative, from the kernel's values. Gradients need it."""
    noise: Noise | None = None
    """A float32 value's typical error, in roundings. Without it, all work is in float64."""
    scale_gamma: Callable[[Spread], float] | None = None
    """What ``gamma="scale"`` stands for. A kernel without it has no parameters."""
    first_gamma: Callable[[Spread], float] | None = None
    """Where a search starts, if not from `scale_gamma`."""
    has_degree: bool = False
    decays: bool = False
    """Whether it falls from 1 with distance. Its noise then holds for any new row too."""
    is_unbounded: bool = False
    """Whether it grows with the features, so that one outsized column stalls the solver."""
    is_linear: bool = False
    """Whether a plane is a single vector, w."""
    c: str | None = None
    """The map as a C expression of ``sum``, with the parameters in braces."""
    onnx: Callable[[Any, Kernel, Related], str] | None = None
    """Adds the map to a graph, and names the result."""
    onnx_less_one: Callable[[Any, Kernel, Related], str] | None = None
    """Adds the map less 1, without losing the digits of a value near 1."""
    libsvm: str | None = None
    """Its ``kernel_type`` in LIBSVM's model files."""


# The functions that give a relation as it is. None of these is a kernel that users choose.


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


# exp(-gamma · distance), the map that the RBF and Laplacian kernels share.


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


# The RBF kernel: exp(-gamma · Σ(x - z)²).


def _noise(kernel: Kernel, rows: Extent) -> Any:
    # Distances from norms and dot products cancel.
    if rows.mean_norm:
        return 1 + kernel.gamma * rows.mean_norm * np.sqrt(rows.n_features) / 4
    if rows.largest_norm:
        return 1 + 4 * kernel.gamma * rows.largest_norm
    # Rounding the inputs moves each point; the sum over features adds a little more.
    return 1 + np.sqrt(kernel.gamma) * rows.reach / 2 + np.sqrt(rows.n_features) / 16


RBF = decaying(
    name="rbf",
    number=2,
    relation=SQUARED_DISTANCE,
    noise=_noise,
    scale_gamma=lambda rows: rows.scale_gamma(),
    first_gamma=lambda rows: rows.spread_gamma(SQUARED_DISTANCE),
    libsvm="rbf",
)


# The Laplacian kernel: exp(-gamma · Σ|x - z|).


def _noise_laplacian(kernel: Kernel, rows: Extent) -> Any:
    if rows.largest_norm:  # Distances from norms and overlaps cancel.
        return 1 + 4 * kernel.gamma * rows.largest_norm
    # Each feature's rounding moves the distance by itself, and so does each step of their sum.
    return 1 + np.sqrt(rows.n_features) * (kernel.gamma * rows.reach / 2 + 1 / 16)


LAPLACIAN = decaying(
    name="laplacian",
    number=6,
    relation=ABSOLUTE_DISTANCE,
    noise=_noise_laplacian,
    scale_gamma=lambda rows: rows.spread_gamma(ABSOLUTE_DISTANCE),
)


# The linear kernel: x·z.


LINEAR = unmapped(
    name="linear",
    number=0,
    relation=DOT,
    noise=lambda _, rows: rows.largest_norm,
    is_unbounded=True,
    is_linear=True,
    c="sum",
    onnx=lambda graph, kernel, related: related(1.0, 0.0),
    libsvm="linear",
)


# The polynomial kernel: (gamma · x·z + coef0) ** degree.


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


def _noise_poly(kernel: Kernel, rows: Extent) -> Any:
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
    noise=_noise_poly,
    scale_gamma=lambda rows: rows.scale_gamma(),
    has_degree=True,
    is_unbounded=True,
    c="pow({gamma} * sum + {coef0}, {degree})",
    onnx=_onnx,
    libsvm="polynomial",
)


# The sigmoid kernel: tanh(gamma · x·z + coef0).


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


# The registered kernel functions: by name, and by number for compiled code.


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
