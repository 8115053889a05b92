"""All squared distances, or dot products, between some points, for many duels to share."""

import numpy as np

from duelsvm.core.arrays import Array, plain
from duelsvm.core.kernels.functions import LINEAR, RBF, SQUARED_DISTANCE, Kernel
from duelsvm.core.kernels.gram import Request, fill_symmetric
from duelsvm.core.kernels.layout import as_points, panel_of
from duelsvm.core.kernels.points import PADDING, Points, padded
from duelsvm.native.threads import map_in_threads

ROWS_AT_ONCE = 3 * PADDING


def shared_distances(kernel: Kernel, points: Points, rows: Array, n_threads: int) -> Points:
    """Tabulate what a kernel maps, among some rows. No bit of any kernel value changes."""
    relation = Kernel(SQUARED_DISTANCE if kernel.kind == RBF else LINEAR)
    rows, width = plain(rows, np.uint32), padded(len(rows))
    panel, distances = panel_of(points, rows), np.empty((len(rows), width), points.values.dtype)
    offsets = np.arange(len(rows)) * width

    def fill_some(start: int) -> None:
        some = slice(start, start + ROWS_AT_ONCE)
        fill_symmetric(
            relation, points, panel, Request(rows[some], offsets[some], distances.ravel()), start
        )

    map_in_threads(fill_some, reversed(range(0, len(rows), ROWS_AT_ONCE)), n_threads)
    return as_points(distances, distances.dtype, lookup=True)
