"""The kernel functions.

Every kernel is a map of one *relation* between two rows: their dot product, their squared
distance or their absolute distance. A `KernelFunction` holds that map in each form that the package
needs: in NumPy, compiled, and for the exports. Other modules read those, and never test its name.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.native.calling import helper, inlined, switch
from duelsvm.native.vectors import (
    LOG2_E,
    exp2,
    fma,
    lanes,
    load_like,
    maximum,
    splat,
    store,
    where,
    zeros,
)

# The relations: x·z, Σ(x - z)² or Σ|x - z|.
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
    reach: float  # the largest size of any value
    largest_norm: float = 0.0  # the largest relation with the origin; 0 if differences are summed
    mean_norm: float = 0.0  # their mean, only where dense distances come from dot products


class Spread(Protocol):
    """How far apart the training rows lie. Each is an inverse, and 1 if the rows are all equal."""

    def scale_gamma(self) -> float:
        """Give 1 / (features · variance of all values)."""

    def spread_gamma(self, relation: int) -> float:
        """Give 1 / the rows' mean distance from their centre, which no offset changes."""


AddNode = Callable[..., str]  # adds an operator with its inputs to an ONNX graph, and names it
AddRelation = Callable[[float, float], str]  # likewise, scale · relation + offset with the vectors
OnnxForm = Callable[[AddNode, Kernel, AddRelation], str]
Noise = Callable[[Kernel, Extent], float]  # a float32 value's typical error, in roundings


@dataclass(frozen=True, kw_only=True)
class KernelFunction:
    """A map from a relation to a kernel value. An export refuses a kernel that lacks its form."""

    name: str
    number: int  # its place in the compiled switch. Pickles of 0.2 hold it, so it never changes
    relation: int
    values: Callable[[Kernel, Array], Array]  # the map, in NumPy
    compiled: Callable[[Kernel, Array, int, int], None]  # maps values[first:last], by MAP_BYTES
    slope: Callable[[Kernel, Array], Array] | None = None  # the derivative, from the map's values
    noise: Noise | None = None  # Without it, all work is in float64.
    scale_gamma: Callable[[Spread], float] | None = None  # gamma="scale"; None if no parameters
    first_gamma: Callable[[Spread], float] | None = None  # where a search starts, if not there
    has_degree: bool = False
    decays: bool = False  # It falls from 1 with distance, so its noise holds for any new row too.
    is_unbounded: bool = False  # It grows with the features: an outsized column stalls the solver.
    is_linear: bool = False  # A plane is a single vector, w.
    c: str | None = None  # the map as a C expression of `sum`, with the parameters in braces
    onnx: OnnxForm | None = None  # adds the map to a graph, and names the result
    onnx_less_one: OnnxForm | None = None  # the map less 1, keeping the digits of a value near 1
    libsvm: str | None = None  # its kernel_type in LIBSVM's model files


# The functions whose value is the relation itself.


@inlined
def _identity(kernel: Kernel, values: Array, first: int, last: int) -> None:
    pass


def _unmapped(**traits: Any) -> KernelFunction:
    """Describe a function whose value is the relation itself."""
    return KernelFunction(values=lambda _, relation: relation, compiled=_identity, **traits)


LINEAR = _unmapped(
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
# Its values are looked up, so nothing reads its relation.
PRECOMPUTED = _unmapped(name="precomputed", number=4, relation=DOT)
# Users never choose these two. They tabulate distances, for several kernels or duels to share.
SQUARED_DISTANCES = _unmapped(name="squared distances", number=5, relation=SQUARED_DISTANCE)
ABSOLUTE_DISTANCES = _unmapped(name="absolute distances", number=7, relation=ABSOLUTE_DISTANCE)


# The RBF kernel, exp(-gamma · Σ(x - z)²), and the Laplacian kernel, exp(-gamma · Σ|x - z|).


@inlined
def _decay(kernel: Kernel, values: Array, first: int, last: int) -> None:
    zero = zeros(values, MAP_BYTES)
    rate = splat(zero, -kernel.gamma * LOG2_E)
    for at in range(first, last, lanes(zero)):
        store(values, at, exp2(rate * load_like(zero, values, at)))


def _decay_less_one(graph: AddNode, kernel: Kernel, related: AddRelation) -> str:
    # ONNX has no expm1, but exp(x) - 1 = 2·t / (1 - t), where t = tanh(x / 2).
    half = graph("Tanh", related(-kernel.gamma / 2, 0.0))
    return graph("Div", graph("Add", half, half), graph("Sub", np.float32(1), half))


def _decaying(**traits: Any) -> KernelFunction:
    """Describe a kernel that falls exponentially with a distance."""
    return KernelFunction(
        values=lambda kernel, distances: np.exp(-kernel.gamma * distances),
        compiled=_decay,
        slope=lambda kernel, values: -kernel.gamma * values,
        decays=True,
        c="exp(-{gamma} * sum)",
        onnx=lambda graph, kernel, related: graph("Exp", related(-kernel.gamma, 0.0)),
        onnx_less_one=_decay_less_one,
        **traits,
    )


def _rbf_noise(kernel: Kernel, rows: Extent) -> float:
    # Distances from norms and dot products cancel.
    if rows.mean_norm:
        return 1 + kernel.gamma * rows.mean_norm * math.sqrt(rows.n_features) / 4
    if rows.largest_norm:
        return 1 + 4 * kernel.gamma * rows.largest_norm
    # Rounding the inputs moves each point; the sum over features adds a little more.
    return 1 + float(np.sqrt(kernel.gamma)) * rows.reach / 2 + math.sqrt(rows.n_features) / 16


def _laplacian_noise(kernel: Kernel, rows: Extent) -> float:
    if rows.largest_norm:  # Distances from norms and overlaps cancel.
        return 1 + 4 * kernel.gamma * rows.largest_norm
    # Each feature's rounding moves the distance by itself, and so does each step of their sum.
    return 1 + math.sqrt(rows.n_features) * (kernel.gamma * rows.reach / 2 + 1 / 16)


RBF = _decaying(
    name="rbf",
    number=2,
    relation=SQUARED_DISTANCE,
    noise=_rbf_noise,
    scale_gamma=lambda rows: rows.scale_gamma(),
    first_gamma=lambda rows: rows.spread_gamma(SQUARED_DISTANCE),
    libsvm="rbf",
)
LAPLACIAN = _decaying(
    name="laplacian",
    number=6,
    relation=ABSOLUTE_DISTANCE,
    noise=_laplacian_noise,
    scale_gamma=lambda rows: rows.spread_gamma(ABSOLUTE_DISTANCE),
)


# The polynomial kernel: (gamma · x·z + coef0) ** degree.


@inlined
def _raise_to_degree(kernel: Kernel, values: Array, first: int, last: int) -> None:
    zero = zeros(values, MAP_BYTES)
    gamma, coef0 = splat(zero, kernel.gamma), splat(zero, kernel.coef0)
    for at in range(first, last, lanes(zero)):
        base = fma(gamma, load_like(zero, values, at), coef0)
        power = splat(zero, 1.0)
        exponent = kernel.degree
        while exponent:  # by repeated squaring
            if exponent & 1:
                power = power * base
            base = base * base
            exponent = exponent >> 1
        store(values, at, power)


def _poly_noise(kernel: Kernel, rows: Extent) -> float:
    return kernel.degree * (kernel.gamma * rows.largest_norm + abs(kernel.coef0)) ** kernel.degree


POLY = KernelFunction(
    name="poly",
    number=1,
    relation=DOT,
    values=lambda kernel, dots: (kernel.gamma * dots + kernel.coef0) ** kernel.degree,
    compiled=_raise_to_degree,
    noise=_poly_noise,
    scale_gamma=lambda rows: rows.scale_gamma(),
    has_degree=True,
    is_unbounded=True,
    c="pow({gamma} * sum + {coef0}, {degree})",
    # Such a kernel is exported in the graph's widest type.
    onnx=lambda graph, kernel, related: graph(
        "Pow", related(kernel.gamma, kernel.coef0), np.float64(kernel.degree)
    ),
    libsvm="polynomial",
)


# The sigmoid kernel: tanh(gamma · x·z + coef0).


@inlined
def _tanh(kernel: Kernel, values: Array, first: int, last: int) -> None:
    zero = zeros(values, MAP_BYTES)
    one, gamma, coef0 = splat(zero, 1.0), splat(zero, kernel.gamma), splat(zero, kernel.coef0)
    for at in range(first, last, lanes(zero)):
        x = fma(gamma, load_like(zero, values, at), coef0)
        # tanh|x| = (1 - e) / (1 + e), where e = exp(-2|x|) cannot overflow.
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


_NAMED = (RBF, LAPLACIAN, LINEAR, POLY, SIGMOID, PRECOMPUTED)
KERNELS = {function.name: function for function in _NAMED}  # those that users may name

_IDENTITIES = (LINEAR, SQUARED_DISTANCES, ABSOLUTE_DISTANCES)
UNMAPPED = {function.relation: Kernel(function.number) for function in _IDENTITIES}
"""For each relation, the kernel whose values it is."""

_BY_NUMBER = sorted({*_NAMED, *_IDENTITIES}, key=lambda function: function.number)
_NUMBERS = [function.number for function in _BY_NUMBER]
if list(range(len(_NUMBERS))) != _NUMBERS:
    raise ImportError(f"A new kernel must take the next free number, but they are {_NUMBERS}.")
_RELATIONS = tuple(function.relation for function in _BY_NUMBER)
_map = switch(*(function.compiled for function in _BY_NUMBER))


def function_of(kernel: Kernel) -> KernelFunction:
    """Look up a kernel's function."""
    return _BY_NUMBER[kernel.kind]


def is_precomputed(kernel: Kernel) -> bool:
    """Tell whether the rows already are kernel values."""
    return kernel.kind == PRECOMPUTED.number


@inlined
def relation_of(kernel: Kernel) -> int:
    """Give the relation that a kernel maps."""
    return _RELATIONS[kernel.kind]


@helper
def apply_kernel(kernel: Kernel, values: Array, first: int, last: int) -> None:
    """Map the relations in ``values[first:last]`` to kernel values."""
    _map(kernel.kind, (kernel, values, first, last))
