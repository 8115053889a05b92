"""The compiled loops of `search/evidence.py`: a batch's Laplacian kernel, and its gradient.

A column gives each row one *height*. Two numbers are as far apart as their heights. Two different
categories are the sum of their heights apart, just as their one-hot features would be. So a text
column costs the same however many values it has.
"""

from typing import NamedTuple

from duelsvm.native.calling import RealMatrix, Reals, entry, inlined
from duelsvm.native.vectors import (
    LOG2_E,
    Vector,
    absolute,
    exp2,
    lanes,
    load_like,
    splat,
    store,
    total,
    where,
    zeros,
)

TILE_BYTES = 128  # of rows at a time, which divides their padding
BLOCK_ROWS = 8  # that share what has been read into the processor's nearest cache


class Heights(NamedTuple):
    """A batch, column by column. Each matrix has the shape (columns, padded rows)."""

    of_numbers: RealMatrix
    of_categories: RealMatrix
    codes: RealMatrix  # which category each of those is


@inlined
def _if_different(heights: Heights, column: int, row: int, at: int, value: Vector) -> Vector:
    """Keep a value for those rows from `at` on whose category is not that of `row`."""
    codes = heights.codes[column]
    zero = splat(value, 0.0)
    return where(absolute(splat(zero, codes[row]) - load_like(zero, codes, at)) > zero, value, zero)


@inlined
def _distances(heights: Heights, row: int, at: int, zero: Vector) -> Vector:
    """Give a row's distances from the rows from `at` on."""
    distances = zero
    for column in range(len(heights.of_numbers)):
        own = heights.of_numbers[column]
        distances = distances + absolute(splat(zero, own[row]) - load_like(zero, own, at))
    for column in range(len(heights.codes)):
        own = heights.of_categories[column]
        both = splat(zero, own[row]) + load_like(zero, own, at)
        distances = distances + _if_different(heights, column, row, at, both)
    return distances


@entry
def fill_laplacian(heights: Heights, signal: float, out: RealMatrix) -> None:
    """Write signal · exp(-distance) for each pair of rows, to the (rows, padded rows) `out`."""
    zero = zeros(out, TILE_BYTES)
    for first in range(0, len(out), BLOCK_ROWS):
        for at in range(0, out.shape[1], lanes(zero)):
            for row in range(first, min(first + BLOCK_ROWS, len(out))):
                exponents = splat(zero, -LOG2_E) * _distances(heights, row, at, zero)
                store(out[row], at, splat(zero, signal) * exp2(exponents))


@inlined
def _slope_of_number(heights: Reals, row: int, pulls: Reals, zero: Vector) -> float:
    own = splat(zero, heights[row])
    above = below = zero
    for at in range(0, len(pulls), lanes(zero)):
        other, pull = load_like(zero, heights, at), load_like(zero, pulls, at)
        above = where(own > other, above + pull, above)
        below = where(other > own, below + pull, below)
    return total(above - below)


@inlined
def _slope_of_category(
    heights: Heights, column: int, row: int, pulls: Reals, zero: Vector
) -> float:
    sums = zero
    for at in range(0, len(pulls), lanes(zero)):
        sums = sums + _if_different(heights, column, row, at, load_like(zero, pulls, at))
    return total(sums)


@entry
def add_up_slopes(heights: Heights, pulls: RealMatrix, out: RealMatrix) -> None:
    """For each height, add up how fast its row's distances grow with it, times their `pulls`.

    `pulls` is (rows, padded rows), and 0 in the padding. `out` is (columns, rows), numbers first.
    """
    zero = zeros(out, TILE_BYTES)
    n_numbers = len(heights.of_numbers)
    for first in range(0, len(pulls), BLOCK_ROWS):
        last = min(first + BLOCK_ROWS, len(pulls))
        for column in range(n_numbers):
            for row in range(first, last):
                out[column, row] = _slope_of_number(
                    heights.of_numbers[column], row, pulls[row], zero
                )
        for column in range(len(heights.codes)):
            for row in range(first, last):
                out[n_numbers + column, row] = _slope_of_category(
                    heights, column, row, pulls[row], zero
                )
