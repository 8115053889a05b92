"""Inverting a positive definite matrix in compiled code.

LAPACK takes twice as long, and SciPy's wrappers of it hold the GIL, so folds could not run side by
side. With A = L·Lᵀ and R = L⁻¹, the inverse is Rᵀ·R. Elimination finds a strip of rows at a time,
which holds R up to the diagonal and Lᵀ after it. The strip's product with itself is then added to
the rows above, where the inverse grows, and taken from the rows below, which are still to do.
"""

import math

import numpy as np

from duelsvm.core.arrays import Array, aligned_empty
from duelsvm.core.kernels.points import PADDING, TILE_BYTES, WIDE_TILE_BYTES, padded
from duelsvm.native.calling import RealMatrix, entry, helper, inlined
from duelsvm.native.operations import has_wide_registers
from duelsvm.native.vectors import Vector, fma, lanes, load_like, splat, store, zeros

STRIP_ROWS = PADDING


@helper
def _take_strip(matrix: RealMatrix, strip: RealMatrix, top: int) -> None:
    """Move whole rows out of the lower triangle, and leave zeros in their place."""
    for k in range(STRIP_ROWS):
        for column in range(top):
            strip[k, column] = matrix[top + k, column]
        matrix[top + k, :top] = 0
    for row in range(top, len(matrix)):
        for k in range(STRIP_ROWS):
            strip[k, row] = matrix[row, top + k]
            matrix[row, top + k] = 0


@helper
def _eliminate(strip: RealMatrix, top: int) -> bool:
    """Eliminate within a strip, and tell whether its pivots were positive."""
    zero = zeros(strip, TILE_BYTES)
    for k in range(STRIP_ROWS):
        pivot_row = strip[k]
        if not pivot_row[top + k] > 0:
            return False
        scale = splat(zero, 1 / math.sqrt(pivot_row[top + k]))
        pivot_row[top + k] = 1
        for at in range(0, len(pivot_row), lanes(zero)):
            store(pivot_row, at, scale * load_like(zero, pivot_row, at))
        for later in range(k + 1, STRIP_ROWS):
            row = strip[later]
            factor = splat(zero, -pivot_row[top + later])
            row[top + k] = 0
            for at in range(0, len(row), lanes(zero)):
                own = load_like(zero, row, at)
                store(row, at, fma(factor, load_like(zero, pivot_row, at), own))
        pivot_row[top + k + 1 : top + STRIP_ROWS] = 0
    return True


@inlined
def _add_products(matrix: RealMatrix, strip: RealMatrix, top: int, zero: Vector) -> None:
    """Add the strip's product with itself to the rows up to its own, and take it from the rest."""
    size = len(matrix)
    for row in range(0, size, 4):
        sign = splat(zero, 1.0 if row < top + STRIP_ROWS else -1.0)
        for column in range(0, row // STRIP_ROWS * STRIP_ROWS + STRIP_ROWS, lanes(zero)):
            a = b = c = d = zero
            for k in range(STRIP_ROWS):
                tile = load_like(zero, strip, k * size + column)
                a = fma(splat(zero, strip[k, row]), tile, a)
                b = fma(splat(zero, strip[k, row + 1]), tile, b)
                c = fma(splat(zero, strip[k, row + 2]), tile, c)
                d = fma(splat(zero, strip[k, row + 3]), tile, d)
            at = row * size + column
            for product in (a, b, c, d):
                store(matrix, at, fma(sign, product, load_like(zero, matrix, at)))
                at += size


@entry
def _invert(matrix: RealMatrix, strip: RealMatrix) -> int:
    """Replace a matrix of a padded size by its inverse. Give 1, or 0 if it is not positive.

    `strip` is scratch, with `STRIP_ROWS` rows of the same width.
    """
    for top in range(0, len(matrix), STRIP_ROWS):
        _take_strip(matrix, strip, top)
        if not _eliminate(strip, top):
            return 0
        if has_wide_registers():
            _add_products(matrix, strip, top, zeros(strip, WIDE_TILE_BYTES))
        else:
            _add_products(matrix, strip, top, zeros(strip, TILE_BYTES))

    # Mirror the lower triangle, a strip at a time so that it stays in the cache.
    for top in range(0, len(matrix), STRIP_ROWS):
        for row in range(top):
            for column in range(top, top + STRIP_ROWS):
                matrix[row, column] = matrix[column, row]
    return 1


def inverse_of(matrix: Array) -> Array:
    """Invert a positive definite matrix of float32 or float64."""
    size = len(matrix)
    width = padded(size)
    memory = aligned_empty((width + STRIP_ROWS) * width, matrix.dtype).reshape(-1, width)
    square = memory[:width]
    square[:size, :size] = matrix
    square[:size, size:] = 0
    square[size:] = np.eye(width - size, width, size)
    if not _invert(square, memory[width:]):
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    return square[:size, :size]
