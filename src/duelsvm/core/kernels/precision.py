"""When float32 is safe. It is a means to speed, and must never show in the answers."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.kernels.functions import LINEAR, POLY, PRECOMPUTED, RBF, Kernel
from duelsvm.core.kernels.layout import shifted, squared_distances, squared_norms

ROUNDING = 2.0**-24
SAFE_RANGE = 1e12  # squares of numbers within it, and their sums, fit float32
WIDE = 32  # features from which distances by dot products pay
COMPACT = 16.0  # the largest gamma · |x - centre|² at which their cancellation is tolerable
FAR = 8.0  # kernel widths from the origin, beyond which RBF data is worth centring


class Prepared(NamedTuple):
    """Data, the centre at which rounding hurts least, and the error to expect of float32 there."""

    X: Matrix
    centre: Array | None
    diagonal: Array
    noise: float
    """The typical absolute error of a float32 kernel value; infinite where it cannot be used."""
    by_dots: bool = False
    """Whether dense distances come from dot products: half the work, but cancellation."""


def _reach(X: Matrix) -> float:
    values = X.data if sp.issparse(X) else X
    return float(max(values.max(), -values.min())) if values.size else 0.0


def _centre_of(X: Matrix) -> Array | None:
    """Give the mean. Of sparse columns, only those that have no zeros can lie far from 0."""
    if not sp.issparse(X):
        return np.asarray(np.einsum("ij->j", X) / len(X))
    columns, inverse, counts = np.unique(X.indices, return_inverse=True, return_counts=True)
    means = np.where(counts == X.shape[0], np.bincount(inverse, X.data) / X.shape[0], 0.0)
    if not means.any():
        return None
    centre = np.zeros(X.shape[1])
    centre[columns] = means
    return centre


def _prepare_wide(X: Array, gamma: float) -> Prepared | None:
    with np.errstate(over="ignore", invalid="ignore"):
        centre = np.einsum("ij->j", X) / len(X)
        norms = squared_distances(X, centre)
    if not (gamma * norms.max() < COMPACT and SAFE_RANGE**-2 < norms.max() < SAFE_RANGE**2):
        return None
    size = 1 + gamma * norms.mean() * np.sqrt(X.shape[1]) / 4
    return Prepared(X, centre, np.ones(len(X)), ROUNDING * float(size), by_dots=True)


def prepare(X: Matrix, kernel: Kernel, *, centre_linear: bool = False) -> Prepared:
    """Find a centre if the kernel allows it and it helps, and estimate float32's error.

    A shift leaves RBF values alone. As Σβ = 0, it changes only the bias of a linear plane.
    """
    if kernel.kind == PRECOMPUTED:
        return Prepared(X, None, X.diagonal(), np.inf)
    is_wide = not sp.issparse(X) and X.shape[1] >= WIDE and X.shape[0]
    if kernel.kind == RBF and is_wide and (prepared := _prepare_wide(X, kernel.gamma)):
        return prepared
    given, centre, reach = X, None, _reach(X)
    far = kernel.kind == RBF and reach * np.sqrt(kernel.gamma) > FAR
    if far or (kernel.kind == LINEAR and centre_linear and X.shape[0]):
        centre = _centre_of(X)
        X = shifted(X, centre)
        reach = _reach(X)

    with np.errstate(over="ignore", invalid="ignore"):
        if kernel.kind == RBF and not sp.issparse(X):
            diagonal = np.ones(X.shape[0])
            # Rounding the inputs moves each point; the sum over features adds a little more.
            size: Any = 1 + np.sqrt(kernel.gamma) * reach / 2 + np.sqrt(X.shape[1]) / 16
        else:
            norms = squared_norms(X)
            diagonal = kernel.of(np.zeros_like(norms) if kernel.kind == RBF else norms)
            largest = norms.max(initial=0.0)
            if kernel.kind == LINEAR:
                size = largest
            elif kernel.kind == POLY:
                size = kernel.degree * (kernel.gamma * largest + abs(kernel.coef0)) ** kernel.degree
            else:
                size = 1 + 4 * kernel.gamma * largest
    in_range = 1 / SAFE_RANGE < reach < SAFE_RANGE and kernel.gamma < SAFE_RANGE**2
    return Prepared(given, centre, diagonal, ROUNDING * float(size) if in_range else np.inf)
