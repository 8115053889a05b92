"""How steeply a model's planes change along each feature."""

import math

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, plain
from duelsvm.core.kernels.functions import ABSOLUTE_DISTANCE, function_of
from duelsvm.core.kernels.precision import SAFE_RANGE
from duelsvm.core.machine.gradient_loops import BLOCK_BYTES, Incidence, add_squared_gradients
from duelsvm.core.machine.model import Machine
from duelsvm.core.sparse import leading_columns
from duelsvm.native.threads import map_in_threads

SLOPES_AT_ONCE = 2**19  # on each thread


def squared_gradients(machine: Machine, n_features: int, n_threads: int) -> Array:
    """Sum, at each support vector, the squared gradients of the planes that it is in.

    The result is (vectors, n_features), for the first features. Where a row has a vector's very
    value, the Laplacian kernel's two slopes cancel.
    """
    function = function_of(machine.kernel)
    n_vectors = len(machine.support)
    slope = function.slope
    if slope is None:
        raise ValueError(f"The {function.name} kernel has no gradient.")
    if not (n_vectors and n_features):
        return np.zeros((n_vectors, n_features))

    by_plane = machine.coefficients
    if len(machine.scales):
        by_plane = sp.csr_array(sp.diags_array(machine.scales) @ by_plane)
    by_vector = by_plane.tocsc()
    incidence = Incidence(
        plane_starts=plain(by_plane.indptr, np.int64),
        vectors=plain(by_plane.indices, np.int64),
        coefficients=plain(by_plane.data, np.float64),
        vector_starts=plain(by_vector.indptr, np.int64),
        planes=plain(by_vector.indices, np.int64),
    )

    # They only steer a warp, which has centred the rows, so float32 will do.
    block = BLOCK_BYTES // np.dtype(np.float32).itemsize
    n_blocks = math.ceil(n_features / block)
    rows = np.zeros((n_vectors, n_blocks * block), np.float32)
    head = leading_columns(machine.vectors, n_features)
    rows[:, :n_features] = head.clip(-SAFE_RANGE, SAFE_RANGE)
    points = np.array([part.ravel() for part in np.hsplit(rows, n_blocks)])
    squares = np.zeros_like(points)
    is_absolute = function.relation == ABSOLUTE_DISTANCE
    add = add_squared_gradients.bind(incidence, points, is_absolute)
    kernel_values = Machine.of_kernel(machine.kernel, machine.vectors).quick.scores
    step = 1 + SLOPES_AT_ONCE // n_vectors

    def add_from(first: int) -> None:
        slopes = slope(machine.kernel, kernel_values(machine.vectors[first : first + step]))
        add(first, plain(slopes, np.float64), np.empty(n_vectors, np.float32), squares)

    map_in_threads(add_from, range(0, n_vectors, step), n_threads)
    by_block = [part.reshape(n_vectors, block) for part in squares]
    return np.hstack(by_block)[:, :n_features].astype(np.float64)
