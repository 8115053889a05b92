"""How steeply a model's planes change along each feature."""

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, plain
from duelsvm.core.kernels.functions import ABSOLUTE_DISTANCE, function_of
from duelsvm.core.machine.gradient_loops import BLOCK_BYTES, Incidence, add_squared_gradients
from duelsvm.core.machine.model import Machine
from duelsvm.core.sparse import leading_columns
from duelsvm.native.threads import map_in_threads

SLOPES_AT_ONCE = 2**19  # on each thread


def _incidence(machine: Machine) -> Incidence:
    planes = machine.coefficients
    if len(machine.scales):
        planes = sp.csr_array(sp.diags_array(machine.scales) @ planes)
    by_vector = planes.tocsc()
    indices = planes.indptr, planes.indices, by_vector.indptr, by_vector.indices
    starts, vectors, vector_starts, own_planes = (plain(it, np.int64) for it in indices)
    return Incidence(starts, vectors, plain(planes.data, np.float64), vector_starts, own_planes)


def squared_gradients(machine: Machine, n_features: int, n_threads: int) -> Array:
    """Give (vectors, the first features): each vector's own planes' squared gradients, summed.

    Where a row has a vector's very value, the Laplacian kernel's two slopes cancel.
    """
    function, n_vectors = function_of(machine.kernel), len(machine.support)
    if (slope := function.slope) is None:
        raise ValueError(f"The {function.name} kernel has no gradient.")
    if not (n_vectors and n_features):
        return np.zeros((n_vectors, n_features))
    width = n_features + -n_features % (BLOCK_BYTES // 8)
    points, squares = np.zeros((2, n_vectors, width))
    points[:, :n_features] = leading_columns(machine.vectors, n_features)
    is_absolute = function.relation == ABSOLUTE_DISTANCE
    add = add_squared_gradients.bind(_incidence(machine), points.ravel(), width, is_absolute)
    values, step = (
        Machine.of_kernel(machine.kernel, machine.vectors).exact,
        1 + SLOPES_AT_ONCE // n_vectors,
    )

    def serve(first: int) -> None:
        slopes = slope(machine.kernel, values.scores(machine.vectors[first : first + step]))
        add(first, plain(slopes, np.float64), np.empty(n_vectors), squares.ravel())

    map_in_threads(serve, range(0, n_vectors, step), n_threads)
    return np.asarray(squares[:, :n_features])
