"""Data rows as compiled code reads them: `Points` one by one, a `Panel` many side by side."""

from typing import NamedTuple

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.native.calling import (
    FloatMatrix,
    Floats,
    Indices,
    Ints,
    RealMatrix,
    Reals,
    entry,
    helper,
    inlined,
)
from duelsvm.native.operations import Arena, has_wide_registers, take
from duelsvm.native.vectors import VECTOR_BYTES, fma, lanes, load, splat, total, transpose_four

DENSE, SPARSE, LOOKUP = range(3)

# Rows of kernel values are padded to a multiple of this, so that no loop has a remainder.
PADDING = 32
# A tile of a dense panel fills two registers. Its lanes are never combined, so no result depends
# on its width.
TILE_BYTES, WIDE_TILE_BYTES = 64, 128
# A sparse feature that one column in `COMMON` has is quicker as a full run of values, zeros and
# all. A panel has room for about `FULL_RUNS` of those. `FULL` stands in place of their columns.
COMMON, FULL_RUNS, FULL = 12, 256, 2**32 - 1


class Points(NamedTuple):
    """Dense rows, CSR rows, or a lookup: a matrix whose entry (i, j) relates row i to row j."""

    layout: int  # DENSE, SPARSE or LOOKUP
    width: int
    values: Reals
    features: Indices  # sparse only, like the next
    starts: Ints
    norms: Reals  # each one's distance from 0, if distances are computed from shared features


class Panel(NamedTuple):
    """Some points, called its columns, arranged so that one row is quickly compared with them all.

    Dense points lie in tiles, feature after feature. Sparse points form an inverted index: for each
    feature, the columns that have it, or a full run. A lookup needs only the columns.
    """

    values: Reals
    columns: Indices
    starts: Ints
    norms: Reals


@inlined
def padded(count: int) -> int:
    """Round up to a multiple of `PADDING`."""
    return (count + PADDING - 1) // PADDING * PADDING


@entry
def add_squares(X: RealMatrix, norms: Reals) -> None:
    """Write each row's squared length to `norms`."""
    width = X.shape[1]
    step = lanes(X)
    for row in range(len(X)):
        values = X[row]
        sums = splat(X, 0.0)
        for at in range(0, width - step + 1, step):
            sums = fma(load(values, at), load(values, at), sums)
        norm = float(total(sums))
        for at in range(width // step * step, width):
            norm += values[at] * values[at]
        norms[row] = norm


@entry
def measure_from(X: FloatMatrix, centre: Floats, distances: Floats) -> None:
    """Write each row's squared distance from a point to `distances`."""
    width = X.shape[1]
    step = lanes(X)
    for row in range(len(X)):
        values = X[row]
        sums = splat(X, 0.0)
        for at in range(0, width - step + 1, step):
            difference = load(values, at) - load(centre, at)
            sums = fma(difference, difference, sums)
        distance = total(sums)
        for at in range(width // step * step, width):
            distance += (values[at] - centre[at]) ** 2
        distances[row] = distance


@inlined
def panel_sizes(points: Points, n_rows: int, n_entries: int) -> tuple[int, int, int]:
    """Count the values, columns and starts of a panel. `n_entries` bounds sparse rows' nonzeros."""
    if points.layout == SPARSE:
        n_values = n_entries + min(FULL_RUNS * padded(n_rows), COMMON * n_entries)
        return n_values, n_values, points.width + 2
    n_values = padded(n_rows) * points.width if points.layout == DENSE else 0
    return n_values, padded(n_rows), 0


@helper
def take_panel(arena: Arena, points: Points, n_rows: int, n_entries: int) -> Panel:
    """Lay out a panel for up to `n_rows` of the points."""
    n_values, n_columns, n_starts = panel_sizes(points, n_rows, n_entries)
    return Panel(
        take(arena, points.values.dtype, n_values),
        take(arena, np.uint32, n_columns),
        take(arena, np.int64, n_starts),
        take(arena, points.values.dtype, padded(n_rows)),
    )


@helper
def _pack_tiles(points: Points, rows: Array, panel: Panel) -> None:
    """Transpose dense rows into tiles, four at a time. The padding repeats the last row."""
    values = points.values
    tiles = panel.values
    width = points.width
    tile = (WIDE_TILE_BYTES if has_wide_registers() else TILE_BYTES) // VECTOR_BYTES * lanes(values)
    last = len(rows) - 1
    for column in range(0, padded(len(rows)), 4):
        a, b = rows[min(column, last)] * width, rows[min(column + 1, last)] * width
        c, d = rows[min(column + 2, last)] * width, rows[min(column + 3, last)] * width
        start = column // tile * tile * width + column % tile
        for k in range(0, width - 3, 4):
            transpose_four(tiles, start + k * tile, tile, values, (a + k, b + k, c + k, d + k))
        for k in range(width // 4 * 4, width):
            at = start + k * tile
            tiles[at], tiles[at + 1] = values[a + k], values[b + k]
            tiles[at + 2], tiles[at + 3] = values[c + k], values[d + k]


@helper
def _pack_index(points: Points, rows: Array, panel: Panel) -> None:
    """Invert sparse rows, by a counting sort on their features."""
    # A feature's count sits two places up, and its cursor one. That ends as the next one's start.
    starts = panel.starts
    for feature in range(len(starts)):
        starts[feature] = 0
    for row in rows:
        for feature in points.features[points.starts[row] : points.starts[row + 1]]:
            starts[feature + 2] += 1
    width = padded(len(rows))
    room = len(panel.values)
    for count in starts:
        room -= count
    end = 0
    for cursor in range(1, len(starts) - 1):
        count = starts[cursor + 1]
        starts[cursor] = end
        if count * COMMON >= width and width - count <= room:
            room -= width - count
            count = width
            starts[cursor] = ~end  # It does not move, as each value's column gives its place.
            panel.columns[end] = FULL
            panel.values[end : end + width] = 0
        end += count

    for column in range(len(rows)):
        row = rows[column]
        for nonzero in range(points.starts[row], points.starts[row + 1]):
            cursor = points.features[nonzero] + 1
            at = starts[cursor]
            if at < 0:
                panel.values[~at + column] = points.values[nonzero]
            else:
                panel.columns[at] = column
                panel.values[at] = points.values[nonzero]
                starts[cursor] += 1
    for cursor in range(len(starts)):
        starts[cursor] = starts[cursor] if starts[cursor] >= 0 else ~starts[cursor] + width


@helper
def pack(points: Points, rows: Array, panel: Panel) -> None:
    """Put the given rows in the panel, as its columns."""
    if len(points.norms):
        for column in range(padded(len(rows))):
            panel.norms[column] = points.norms[rows[min(column, len(rows) - 1)]]
    if points.layout == DENSE:
        _pack_tiles(points, rows, panel)
    elif points.layout == SPARSE:
        _pack_index(points, rows, panel)
    else:
        for column in range(padded(len(rows))):
            panel.columns[column] = rows[min(column, len(rows) - 1)]


@entry
def pack_panel(points: Points, rows: Indices, panel: Panel) -> None:
    """Do as `pack` does, from Python."""
    pack(points, rows, panel)
