"""Spreading sparse coefficients into the blocks that scoring reads."""

import numpy as np

from duelsvm.core.machine.scoring import PackedPlanes
from duelsvm.native.calling import entry
from duelsvm.native.signatures import Floats, Indices, Int32s, Ints

DEVIATIONS = 8  # of a sum of independent errors


@entry
def find_blocks(indptr: Ints, indices: Int32s, step: int, starts: Ints, columns: Indices) -> None:
    """List, for each plane, the blocks of `step` columns that hold any coefficient."""
    count = 0
    for plane in range(len(indptr) - 1):
        starts[plane], end = count, 0
        for column in indices[indptr[plane] : indptr[plane + 1]]:
            if column >= end:
                columns[count], end = column & -step, (column & -step) + step
                count += 1
    starts[len(indptr) - 1] = count


@entry
def fill_blocks(
    indptr: Ints, indices: Int32s, data: Floats, step: int, planes: PackedPlanes, strongest: Floats
) -> None:
    """Spread coefficients into their blocks, and bound each duel's error for unit noise.

    A vector's pull is that of its largest coefficient. `strongest` starts as a 0 for each.
    """
    for plane in range(len(indptr) - 1):
        block, absolute, squares = planes.starts[plane], 0.0, 0.0
        for nonzero in range(indptr[plane], indptr[plane + 1]):
            column, value = indices[nonzero], data[nonzero]
            block += column >= planes.columns[block] + step
            planes.coefficients[block * step + column - planes.columns[block]] = value
            absolute, squares = absolute + abs(value), squares + value**2
            if len(planes.pulls) and abs(value) >= strongest[column]:
                planes.pulls[column], strongest[column] = 2 * plane + (value < 0), abs(value)
        # Errors are independent, so many of them add up in squares.
        bound = min(absolute, DEVIATIONS * np.sqrt(squares))
        if len(planes.scales):
            planes.errors[plane // 2] += bound * planes.scales[plane]
        else:
            planes.errors[plane] = bound
