"""The planes' gradients at their own support vectors, for kernels of distances."""

from typing import NamedTuple

from duelsvm.native.calling import FloatMatrix, Floats, Ints, entry
from duelsvm.native.marks import inlined
from duelsvm.native.vectors import Vector, fma, lanes, load_like, splat, store, where, zeros

BLOCK_BYTES = 64  # of features at a time. Rows are padded to it.


class Incidence(NamedTuple):
    """Which vectors each plane has, and which planes each vector is in."""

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
    links: Incidence,
    points: Floats,
    width: int,
    is_absolute: bool,
    first: int,
    slopes: FloatMatrix,
    weights: Floats,
    out: Floats,
) -> None:
    """Serve the vectors from `first`, which have a row of `slopes` each. `weights` is scratch."""
    zero = zeros(points, BLOCK_BYTES)
    for row in range(slopes.shape[0]):
        own = first + row
        for link in range(links.vector_starts[own], links.vector_starts[own + 1]):
            plane = links.planes[link]
            start, end = links.plane_starts[plane], links.plane_starts[plane + 1]
            for at in range(start, end):
                weights[at - start] = links.coefficients[at] * slopes[row, links.vectors[at]]
            for block in range(0, width, lanes(zero)):
                place = own * width + block
                here, gradient = load_like(zero, points, place), zero
                for at in range(start, end):
                    step = here - load_like(zero, points, links.vectors[at] * width + block)
                    step = _signs(step, zero) if is_absolute else step + step
                    gradient = fma(splat(zero, weights[at - start]), step, gradient)
                store(out, place, fma(gradient, gradient, load_like(zero, out, place)))
