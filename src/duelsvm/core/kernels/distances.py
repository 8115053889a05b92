"""All squared distances, or dot products, between some points, for many duels to share."""

import numpy as np

from duelsvm.core.arrays import Array, plain
from duelsvm.core.kernels.functions import LINEAR, RBF, SQUARED_DISTANCE, Kernel
from duelsvm.core.kernels.gram import Request, fill
from duelsvm.core.kernels.points import PADDING, Panel, Points, as_points, padded, panel_of
from duelsvm.native.marks import compiled
from duelsvm.native.threads import map_in_threads

ROWS_AT_ONCE = 3 * PADDING


@compiled
def _fill_rows(kernel: Kernel, points: Points, panel: Panel, request: Request, first: int) -> None:
    """Compute some rows, from row `first` on, up to the diagonal; mirror them above it."""
    _, offsets, table = request
    fill(kernel, points, panel, request, 0, padded(first + len(offsets)))
    for column in range(first):
        mirrored = table[column * (offsets[0] // first) + first :]
        for k in range(len(offsets)):
            mirrored[k] = table[np.uint64(offsets[k] + column)]


def shared_distances(kernel: Kernel, points: Points, rows: Array, n_threads: int) -> Points:
    """Tabulate what a kernel maps, among some rows. No bit of any kernel value changes."""
    relation = Kernel(SQUARED_DISTANCE if kernel.kind == RBF else LINEAR)
    rows, width = plain(rows, np.uint32), padded(len(rows))
    panel, table = panel_of(points, rows), np.empty((len(rows), width), points.values.dtype)
    offsets = np.arange(len(rows)) * width

    def fill_some(start: int) -> None:
        some = slice(start, start + ROWS_AT_ONCE)
        _fill_rows(
            relation, points, panel, Request(rows[some], offsets[some], table.ravel()), start
        )

    map_in_threads(fill_some, reversed(range(0, len(rows), ROWS_AT_ONCE)), n_threads)
    return as_points(table, table.dtype, lookup=True)
