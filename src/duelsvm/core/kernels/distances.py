"""All distances, or dot products, between some points, for many duels to share."""

import numpy as np

from duelsvm.core.arrays import Array, plain
from duelsvm.core.kernels.catalogue import UNMAPPED, relation_of
from duelsvm.core.kernels.gram import Request
from duelsvm.core.kernels.kernel import Kernel
from duelsvm.core.kernels.layout import as_points, panel_of
from duelsvm.core.kernels.points import Points, padded
from duelsvm.core.kernels.symmetric import WantedPairs, fill_symmetric
from duelsvm.native.threads import run_team


def shared_distances(
    kernel: Kernel, points: Points, rows: Array, wanted: WantedPairs, room: Array, n_threads: int
) -> Points:
    """Tabulate what a kernel maps, among some rows. No bit of any kernel value changes."""
    relation, width = UNMAPPED[relation_of(kernel)], padded(len(rows))
    every = plain(rows.take(np.arange(width), mode="clip"), np.uint32)
    whole = Request(every, np.arange(width) * width, room[: width * width])
    fill = fill_symmetric.bind(relation, points, panel_of(points, rows), whole, wanted)
    run_team(fill, n_threads, lambda _: True)
    return as_points(whole.out.reshape(width, width), room.dtype, lookup=True)
