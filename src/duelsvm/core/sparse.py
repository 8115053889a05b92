"""Checking CSR matrices, and picking and scaling their columns without making them dense."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, Matrix, starts_of


def canonical(X: Matrix) -> Matrix:
    """Give CSR input sorted, distinct and possible indices, without changing the caller's."""
    if not sp.issparse(X):
        return X
    indices = X.indices[: X.indptr[-1]]
    if (np.diff(X.indptr) < 0).any() or (indices < 0).any() or (indices >= X.shape[1]).any():
        raise ValueError("The sparse matrix is corrupt: its indices lie outside its shape.")
    X = sp.csr_array(X)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def resized(X: Matrix, width: int) -> Matrix:
    """Cut or pad a CSR matrix to a width."""
    if X.shape[1] > width:
        return X[:, :width]
    return sp.csr_array((X.data, X.indices, X.indptr), (X.shape[0], width))


def stacked(blocks: Sequence[Matrix]) -> Matrix:
    """Put blocks of rows one below the other. Sparse ones are padded to the widest."""
    if not sp.issparse(blocks[0]):
        return np.concatenate(blocks)
    width = max(block.shape[1] for block in blocks)
    return sp.vstack([resized(block, width) for block in blocks], format="csr")


def _places_among(features: Array, X: Matrix) -> tuple[Array, Array]:
    """Give each stored value's place among some sorted columns, and whether it is in one."""
    if X.shape[1] < len(X.indices):  # A table of all the columns is then quicker.
        place = features.searchsorted(np.arange(X.shape[1])).take(X.indices)
    else:
        place = features.searchsorted(X.indices)
    return place, np.append(features, -1)[place] == X.indices


def compacted(X: Matrix, keep: Array | None = None) -> Matrix:
    """Leave out a CSR matrix's unused columns, which may number billions, or all but `keep`.

    The columns to keep must be sorted. A dense matrix is returned as it is.
    """
    if not sp.issparse(X):
        return X
    used = np.unique(X.indices) if keep is None else keep
    place, is_kept = _places_among(used, X)
    starts = np.concatenate([[0], np.cumsum(is_kept)])[X.indptr]
    return sp.csr_array((X.data[is_kept], place[is_kept], starts), (X.shape[0], max(1, len(used))))


def leading_columns(X: Matrix, count: int) -> Array:
    """Give the first columns, dense and contiguous."""
    head = X[:, :count].toarray() if sp.issparse(X) else X[:, :count]
    return np.ascontiguousarray(head, np.float64)


def joined(dense: Array, *blocks: Matrix) -> Matrix:
    """Join dense columns and some CSR blocks as CSR. SciPy's own way from dense rows is slow."""
    is_stored = dense != 0
    places = np.flatnonzero(is_stored)
    starts = starts_of(np.count_nonzero(is_stored, axis=1))
    columns = places % max(1, dense.shape[1])
    # A matrix, unlike an array, narrows its indices to 32 bits, which scikit-learn's trees need.
    head = sp.csr_matrix((dense.take(places), columns, starts), dense.shape)
    return sp.csr_array(sp.hstack([head, *blocks], format="csr"))


def scaled_columns(X: Matrix, features: Array, factors: Array) -> Matrix:
    """Multiply some columns of a CSR matrix, listed in order, and make the others 0."""
    place, is_listed = _places_among(features, X)
    values = X.data * np.append(factors, 0)[place] * is_listed
    return sp.csr_array((values, X.indices, X.indptr), X.shape)


def with_columns_from(X: Matrix, donors: Matrix, features: Array) -> Matrix:
    """Copy `X`, with some sorted `features` taken from `donors`, which has the same shape."""
    if sp.issparse(X):
        ones = np.ones(len(features))
        return X - scaled_columns(X, features, ones) + scaled_columns(donors, features, ones)
    mixed = X.copy()
    mixed[:, features] = donors[:, features]
    return mixed
