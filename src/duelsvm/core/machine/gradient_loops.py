"""The compiled loop of `gradients.py`, for kernels of distances.

The gradient of a plane at x is Σ coefficient · slope · d, over its support vectors z. The slope is
the derivative of the kernel's map, and d that of the distance: 2·(x - z), or the sign of x - z.
"""

from typing import NamedTuple

from duelsvm.native.calling import FloatMatrix, Floats, Ints, RealMatrix, Reals, entry, inlined
from duelsvm.native.vectors import Vector, fma, lanes, load_like, splat, store, where, zeros

BLOCK_BYTES = 128  # of features at a time. Rows are padded to it.


class Incidence(NamedTuple):
    """Which vectors each plane has (as CSR), and which planes each vector is in (as CSC)."""

    plane_starts: Ints
    vectors: Ints
    coefficients: Floats
    vector_starts: Ints
    planes: Ints


@inlined
def _gradient(
    points: Reals, here: Vector, vectors: Ints, weights: Reals, is_absolute: bool
) -> Vector:
    """Give a plane's gradient along one block of features, from its vectors' weights."""
    zero = splat(here, 0.0)
    gradient = zero
    for k in range(len(vectors)):
        other = load_like(zero, points, vectors[k] * lanes(zero))
        weight = splat(zero, weights[k])
        if is_absolute:
            term = where(here > other, weight, zero) - where(other > here, weight, zero)
            gradient = gradient + term
        else:
            gradient = fma(weight + weight, here - other, gradient)
    return gradient


@entry
def add_squared_gradients(
    incidence: Incidence,
    points: RealMatrix,
    is_absolute: bool,
    first: int,
    slopes: FloatMatrix,
    weights: Reals,
    out: RealMatrix,
) -> None:
    """Add the squared gradients of each vector's own planes to `out`, for the vectors from `first`.

    `points` and `out` have a row for each block of features, which holds it vector after vector.
    `slopes` is (vectors to do, all vectors). `weights` is scratch, with a place for every vector.
    """
    zero = zeros(points, BLOCK_BYTES)
    for row in range(slopes.shape[0]):
        own = first + row
        for link in range(incidence.vector_starts[own], incidence.vector_starts[own + 1]):
            plane = incidence.planes[link]
            start, end = incidence.plane_starts[plane], incidence.plane_starts[plane + 1]
            for at in range(start, end):
                weights[at - start] = (
                    incidence.coefficients[at] * slopes[row, incidence.vectors[at]]
                )
            vectors = incidence.vectors[start:end]
            place = own * lanes(zero)
            for block in range(len(points)):
                here = load_like(zero, points[block], place)
                gradient = _gradient(points[block], here, vectors, weights, is_absolute)
                squares = fma(gradient, gradient, load_like(zero, out[block], place))
                store(out[block], place, squares)
