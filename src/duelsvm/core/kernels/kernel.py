"""What a kernel function says about itself. The rest of the package reads this, never its name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from duelsvm.core.arrays import Array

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
