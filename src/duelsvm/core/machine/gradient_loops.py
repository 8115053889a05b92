"""The compiled loop of `gradients.py`, for kernels of distances.

The gradient of a plane at x is Σ coefficient · slope · d, over its support vectors z. The slope is
the derivative of the kernel's map, and d that of the distance: 2·(x - z), or the sign of x - z.
"""

from typing import NamedTuple

from duelsvm.native.calling import FloatMatrix, Floats, Ints, entry, inlined
from duelsvm.native.vectors import Vector, fma, lanes, load_like, splat, store, where, zeros

BLOCK_BYTES = 64  # of features at a time. Rows are padded to it.


class Incidence(NamedTuple):
    """Which vectors each plane has (as CSR), and which planes each vector is in (as CSC)."""

    plane_starts: Ints
    vectors: Ints
    coefficients: Floats
    vector_starts: Ints
    planes: Ints


@inlined
def _signs(differences: Vector, zero: Vector) -> Vector:
    below = where(zero > differences, splat(zero, -1.0), zero)
    return where(differences > zero, splat(zero, 1.0), below)


@entry
def add_squared_gradients(
    incidence: Incidence,
    points: Floats,
    width: int,
    is_absolute: bool,
    first: int,
    slopes: FloatMatrix,
    weights: Floats,
    out: Floats,
) -> None:
    """Add the squared gradients of each vector's own planes to `out`, for the vectors from `first`.

    `points` and `out` are (vectors, width), flattened. `slopes` has a row for each vector to do,
    and a column for every vector. `weights` is scratch, with a place for every vector.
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
            for block in range(0, width, lanes(zero)):
                place = own * width + block
                here = load_like(zero, points, place)
                gradient = zero
                for at in range(start, end):
                    step = here - load_like(zero, points, incidence.vectors[at] * width + block)
                    step = _signs(step, zero) if is_absolute else step + step
                    gradient = fma(splat(zero, weights[at - start]), step, gradient)
                store(out, place, fma(gradient, gradient, load_like(zero, out, place)))
