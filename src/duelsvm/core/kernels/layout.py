"""From NumPy's and SciPy's matrices to the points and panels that compiled code reads."""

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from duelsvm.core.arrays import Array, Matrix, aligned_empty, plain
from duelsvm.core.kernels import functions
from duelsvm.core.kernels.functions import ABSOLUTE_DISTANCE, DOT, SQUARED_DISTANCE, Kernel
from duelsvm.core.kernels.gram import Request, WantedPairs, fill_symmetric
from duelsvm.core.kernels.points import (
    DENSE,
    LOOKUP,
    SPARSE,
    Panel,
    Points,
    add_squares,
    measure_from,
    pack_panel,
    padded,
    panel_sizes,
)
from duelsvm.native.threads import run_team

# From this share of nonzeros up, dense tiles beat an inverted index for little more memory.
DENSE_ENOUGH = 0.15
CHUNK_VALUES = 2**18  # in a temporary copy of some rows

_NO_FEATURES = np.empty(0, np.uint32)
_NO_STARTS = np.empty(0, np.int64)


def densified(X: Matrix) -> Matrix:
    """Turn a sparse matrix dense if that makes it faster."""
    if sp.issparse(X) and X.nnz >= DENSE_ENOUGH * X.shape[0] * X.shape[1]:
        return X.toarray()
    return X


def squared_distances(X: Array, centre: Array) -> Array:
    """Compute each dense row's squared distance from a point."""
    distances = np.empty(len(X))
    measure_from(plain(X, np.float64), plain(centre, np.float64), distances)
    return distances


def squared_norms(X: Matrix) -> Array:
    """Compute each row's squared length."""
    if sp.issparse(X):
        return np.asarray(X.multiply(X).sum(axis=1), np.float64).ravel()
    norms: Array = np.einsum("ij,ij->i", X, X, dtype=np.float64)
    return norms


def norms_of(X: Matrix, relation: int) -> Array:
    """Compute each row's Σ|x| for absolute distances, and otherwise its Σx²."""
    if relation == ABSOLUTE_DISTANCE:
        return np.asarray(abs(X).sum(axis=1), np.float64).ravel()
    return squared_norms(X)


def distances_from(X: Matrix, centre: Array, relation: int) -> Array:
    """Compute each row's distance from a dense point. Sparse rows stay sparse."""
    if not sp.issparse(X):
        if relation == SQUARED_DISTANCE:
            return squared_distances(X, centre)
        chunks = np.array_split(X, 1 + X.size // CHUNK_VALUES)
        return np.concatenate([norms_of(chunk - centre, relation) for chunk in chunks])
    # A row differs from the origin only where it stores values.
    stored = centre[X.indices]
    moved = norms_of(sp.csr_array((X.data - stored, X.indices, X.indptr), X.shape), relation)
    unmoved = norms_of(sp.csr_array((stored, X.indices, X.indptr), X.shape), relation)
    return np.asarray(moved - unmoved + norms_of(centre[None], relation))


def shifted(X: Matrix, centre: Array | None) -> Matrix:
    """Subtract a centre in float64, keeping sparse data sparse."""
    if centre is None:
        return X
    if sp.issparse(X):
        return sp.csr_array(X - sp.csr_array(np.ones((X.shape[0], 1))) @ sp.csr_array(centre[None]))
    return X - centre


def vocabulary_of(X: Matrix) -> Array | None:
    """List the features in use, where most are not: hashed features can number billions."""
    return np.unique(X.indices) if sp.issparse(X) and X.shape[1] > X.nnz else None


def as_points(
    X: Matrix,
    dtype: DTypeLike,
    centre: Array | None = None,
    *,
    relation: int = DOT,
    lookup: bool = False,
    by_dots: bool = False,
    vocabulary: Array | None = None,
) -> Points:
    """Give the rows of a matrix, less a centre, as `Points` of a float type.

    Sparse rows get the norms that `relation` needs, and dense rows get theirs only if distances
    are computed `by_dots`. With `lookup`, the matrix already holds relations. A `vocabulary`
    renumbers sparse features, and merges all that it lacks.
    """
    if isinstance(X, np.ndarray):
        if centre is not None:  # in float64, but with no copy of that type
            X = np.subtract(X, centre, out=np.empty(X.shape, dtype), casting="same_kind")
        X = plain(X, dtype)
        values = X.reshape(-1)
        norms = values[:0]
        if by_dots:  # Not by NumPy's sum, whose last bit depends on where in memory a row lies.
            norms = np.empty(len(X), X.dtype)
            add_squares(X, norms)
        layout = LOOKUP if lookup else DENSE
        return Points(layout, X.shape[1], values, _NO_FEATURES, _NO_STARTS, norms)
    X = shifted(X, centre)
    width = X.shape[1]
    features = X.indices
    if vocabulary is not None:
        width = len(vocabulary) + 1
        known = np.isin(features, vocabulary)
        features = np.where(known, np.searchsorted(vocabulary, features), width - 1)
    features, starts = plain(features, np.uint32), plain(X.indptr, np.int64)
    norms = plain(norms_of(X, relation), dtype)
    return Points(SPARSE, int(width), plain(X.data, dtype), features, starts, norms)


def most_entries(points: Points, n_rows: int) -> int:
    """Bound the nonzeros of any `n_rows` sparse points, even with one of them taken twice."""
    if points.layout != SPARSE:
        return 0
    return 2 * int(np.sort(np.diff(points.starts))[::-1][:n_rows].sum())


def panel_of(points: Points, rows: Array) -> Panel:
    """Arrange the given rows as a new panel."""
    n_values, n_columns, n_starts = panel_sizes(points, len(rows), most_entries(points, len(rows)))
    panel = Panel(
        aligned_empty(n_values, points.values.dtype),
        np.empty(n_columns, np.uint32),
        np.empty(n_starts, np.int64),
        np.empty(padded(len(rows)), points.values.dtype),
    )
    pack_panel(points, plain(rows, np.uint32), panel)
    return panel


def shared_distances(
    kernel: Kernel, points: Points, rows: Array, wanted: WantedPairs, room: Array, n_threads: int
) -> Points:
    """Tabulate a kernel's relation among some rows, for many duels to look up.

    The table lies in `room`, a flat array of at least ``padded(len(rows)) ** 2`` values. No bit of
    any kernel value changes.
    """
    relation = functions.UNMAPPED[functions.relation_of(kernel)]
    width = padded(len(rows))
    every = plain(rows.take(np.arange(width), mode="clip"), np.uint32)
    whole = Request(every, np.arange(width) * width, room[: width * width])
    fill = fill_symmetric.bind(relation, points, panel_of(points, rows), whole, wanted)
    run_team(fill, n_threads, lambda _: True)
    return as_points(whole.out.reshape(width, width), room.dtype, lookup=True)
