"""When float32 is safe. It is a means to speed, and must never show in the answers.

Rounding hurts most where rows lie far from the origin. So `prepare` finds a centre to subtract, and
estimates the error that is left. Training and prediction choose their float type by that.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.kernels import functions
from duelsvm.core.kernels.functions import DOT, SQUARED_DISTANCE, Extent, Kernel, Noise, function_of
from duelsvm.core.kernels.layout import norms_of, shifted, squared_distances

ROUNDING = 2.0**-24
SAFE_RANGE = 1e12  # squares of numbers within it, and their sums, fit float32
WIDE = 32  # features from which distances by dot products pay
COMPACT = 16.0  # the largest gamma · |x - centre|² at which their cancellation is tolerable
FAR = 8.0  # kernel widths from the origin, beyond which rows are worth centring
MAX_CENTRE = 2**20  # columns. A longer centre would dwarf sparse rows, so they go without.


class Prepared(NamedTuple):
    """Data, the centre at which rounding hurts least, and the error to expect of float32 there."""

    X: Matrix
    centre: Array | None
    diagonal: Array  # K(x, x) for each row
    noise: float  # a float32 kernel value's typical absolute error; infinite if it cannot be used
    by_dots: bool = False  # Dense distances come from dot products: half the work, but they cancel.


def _reach(X: Matrix) -> float:
    """Give the largest size of any value."""
    values = X.data if sp.issparse(X) else X
    return float(max(values.max(), -values.min())) if values.size else 0.0


def _centre_of(X: Matrix) -> Array | None:
    """Give the mean. Of sparse columns, only those that have no zeros can lie far from 0."""
    if not sp.issparse(X):
        return np.asarray(np.einsum("ij->j", X) / len(X))
    if X.shape[1] > max(X.nnz, MAX_CENTRE):
        return None
    columns, inverse, counts = np.unique(X.indices, return_inverse=True, return_counts=True)
    means = np.where(counts == X.shape[0], np.bincount(inverse, X.data) / X.shape[0], 0.0)
    if not means.any():
        return None
    centre = np.zeros(X.shape[1])
    centre[columns] = means
    return centre


def _prepare_wide(X: Array, kernel: Kernel, noise: Noise) -> Prepared | None:
    """Prepare wide rows for distances by dot products, unless those would cancel too much."""
    with np.errstate(over="ignore", invalid="ignore"):
        centre = np.einsum("ij->j", X) / len(X)
        norms = squared_distances(X, centre)
    if not (kernel.gamma * norms.max() < COMPACT and SAFE_RANGE**-2 < norms.max() < SAFE_RANGE**2):
        return None
    size = noise(kernel, Extent(X.shape[1], np.sqrt(norms.max()), norms.max(), norms.mean()))
    diagonal = function_of(kernel).values(kernel, np.zeros(len(X)))
    return Prepared(X, centre, diagonal, ROUNDING * float(size), by_dots=True)


def prepare(X: Matrix, kernel: Kernel, *, centre_linear: bool = False) -> Prepared:
    """Find a centre if the kernel allows it and it helps, and estimate float32's error.

    A shift leaves distances alone. As Σβ = 0, it changes only the bias of a linear plane.
    """
    if functions.is_precomputed(kernel):
        return Prepared(X, None, X.diagonal(), np.inf)
    function = function_of(kernel)
    relation, noise = function.relation, function.noise
    is_wide = not sp.issparse(X) and X.shape[1] >= WIDE and X.shape[0] > 0
    if noise and is_wide and relation == SQUARED_DISTANCE:
        prepared = _prepare_wide(X, kernel, noise)
        if prepared:
            return prepared

    given = X
    centre = None
    reach = _reach(X)
    per_unit = np.sqrt(kernel.gamma) if relation == SQUARED_DISTANCE else kernel.gamma
    is_far = relation != DOT and reach * per_unit > FAR
    if is_far or (function.is_linear and centre_linear and X.shape[0]):
        centre = _centre_of(X)
        X = shifted(X, centre)
        reach = _reach(X)
    with np.errstate(over="ignore", invalid="ignore"):
        zeros = np.zeros(X.shape[0])
        norms = norms_of(X, relation) if relation == DOT or sp.issparse(X) else zeros
        diagonal = function.values(kernel, norms if relation == DOT else zeros)
        size = noise(kernel, Extent(X.shape[1], reach, norms.max(initial=0.0))) if noise else np.inf
    in_range = 1 / SAFE_RANGE < reach < SAFE_RANGE and kernel.gamma < SAFE_RANGE**2
    return Prepared(given, centre, diagonal, ROUNDING * float(size) if in_range else np.inf)
