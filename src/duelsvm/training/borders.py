"""The compiled loop of `partition.py`: how far beyond each branch's border a row lies."""

import numpy as np

from duelsvm.native.calling import FloatMatrix, Floats, entry

NEAREST = float(np.finfo(float).tiny)  # that a row can be to a border, and yet beyond it


@entry
def note_excess(distances: FloatMatrix, before: Floats, first: int, beyond: FloatMatrix) -> None:
    """Add to each row's earlier excess how much farther each centre is than the nearest.

    `distances` is (rows, centres), for the rows from `first` on. `before` has a value for every
    row, and the result goes to the (centres, all rows) `beyond`.
    """
    for k in range(len(distances)):
        own = 0
        nearest = distances[k, 0]
        row = first + k
        for centre in range(1, distances.shape[1]):
            own = centre if distances[k, centre] < nearest else own
            nearest = min(nearest, distances[k, centre])
        for centre in range(distances.shape[1]):
            excess = distances[k, centre] - nearest  # NaN, if the distances overflowed
            beyond[centre, row] = before[row] + (excess if excess > NEAREST else NEAREST)
        beyond[own, row] = before[row]
