"""Data rows as compiled code reads them: `Points` one by one, a `Panel` many side by side."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from duelsvm.core.arrays import Array, Matrix, aligned_empty, plain
from duelsvm.native.marks import compiled, helper, inlined
from duelsvm.native.vectors import fma, lanes, load, splat, store_four, total, zero_tile

DENSE, SPARSE, LOOKUP = range(3)

# Rows of kernel values are padded to a multiple of this, so that no loop has a remainder.
PADDING = 32
# From this share of nonzeros up, dense tiles beat an inverted index for little more memory.
DENSE_ENOUGH = 0.15


class Points(NamedTuple):
    """Dense rows, CSR rows, or a table whose entry (i, j) already relates row i to row j."""

    layout: int
    width: int
    values: Array
    features: Array  # sparse only, like the next
    starts: Array
    squared_norms: Array  # if present, distances are computed from dot products


class Panel(NamedTuple):
    """Some points, arranged so that one row is quickly compared with them all.

    Dense points lie in tiles, feature after feature. Sparse points form an
    inverted index: for each feature, the columns that have it. A table needs only the columns.
    """

    values: Array
    columns: Array
    starts: Array
    squared_norms: Array


@inlined
def padded(count: int) -> int:
    """Round up to whole blocks of vectors."""
    return (count + PADDING - 1) // PADDING * PADDING


def densified(X: Matrix) -> Matrix:
    """Turn a sparse matrix dense if that makes it faster."""
    if sp.issparse(X) and X.nnz >= DENSE_ENOUGH * X.shape[0] * X.shape[1]:
        return X.toarray()
    return X


def squared_norms(X: Matrix) -> Array:
    """Compute each row's squared length."""
    if sp.issparse(X):
        return np.asarray(X.multiply(X).sum(axis=1), np.float64).ravel()
    norms: Array = np.einsum("ij,ij->i", X, X, dtype=np.float64)
    return norms


_NO_FEATURES, _NO_STARTS = np.empty(0, np.uint32), np.empty(0, np.int64)


def vocabulary_of(X: Matrix) -> Array | None:
    """List the features in use, where most are not: hashed features can number billions."""
    return np.unique(X.indices) if sp.issparse(X) and X.shape[1] > X.nnz else None


@compiled
def _add_squares(X: Array, norms: Array) -> None:
    width, step = X.shape[1], lanes(X)
    for row in range(len(X)):
        values, sums = X[row], splat(X, 0.0)
        for at in range(0, width - step + 1, step):
            sums = fma(load(values, at), load(values, at), sums)
        norm = float(total(sums))
        for at in range(width // step * step, width):
            norm += values[at] * values[at]
        norms[row] = norm


def _dense_norms(X: Array) -> Array:
    # Not NumPy's sum, whose last bit depends on where in memory a row lies.
    norms = np.empty(len(X), X.dtype)
    _add_squares(X, norms)
    return norms


def as_points(
    X: Matrix,
    dtype: DTypeLike,
    *,
    lookup: bool = False,
    by_dots: bool = False,
    vocabulary: Array | None = None,
) -> Points:
    """Wrap a matrix. A vocabulary renumbers sparse features, and merges all that it lacks."""
    if isinstance(X, np.ndarray):
        X = plain(X, dtype)
        values = X.reshape(-1)
        norms = _dense_norms(X) if by_dots else values[:0]
        return Points(
            LOOKUP if lookup else DENSE, X.shape[1], values, _NO_FEATURES, _NO_STARTS, norms
        )
    width, features = X.shape[1], X.indices
    if vocabulary is not None:
        width = len(vocabulary) + 1
        known = np.isin(features, vocabulary)
        features = np.where(known, np.searchsorted(vocabulary, features), width - 1)
    return Points(
        SPARSE,
        int(width),
        plain(X.data, dtype),
        plain(features, np.uint32),
        plain(X.indptr, np.int64),
        plain(squared_norms(X), dtype),
    )


def new_panel(points: Points, capacity: int) -> Panel:
    """Allocate a panel that can hold any `capacity` of the points, even with one in it twice."""
    dtype, size = points.values.dtype, padded(capacity)
    n_values, n_columns, n_starts = 0, size, 0
    if points.layout == DENSE:
        n_values = size * points.width
    elif points.layout == SPARSE:
        longest = np.sort(np.diff(points.starts))[::-1][:capacity]
        n_values = n_columns = 2 * int(longest.sum())
        n_starts = points.width + 2
    return Panel(
        aligned_empty(n_values, dtype),
        np.empty(n_columns, np.uint32),
        np.empty(n_starts, np.int64),
        np.zeros(size, dtype),
    )


@helper
def _pack_tiles(points: Points, rows: Array, panel: Panel) -> None:
    values, tiles, width = points.values, panel.values, points.width
    tile, last = lanes(zero_tile(values)), len(rows) - 1
    for column in range(0, padded(len(rows)), 4):
        a, b = (
            values[rows[min(column, last)] * width :],
            values[rows[min(column + 1, last)] * width :],
        )
        c, d = (
            values[rows[min(column + 2, last)] * width :],
            values[rows[min(column + 3, last)] * width :],
        )
        start = column // tile * tile * width + column % tile
        for feature in range(width):
            store_four(
                tiles, start + feature * tile, a[feature], b[feature], c[feature], d[feature]
            )


@helper
def _pack_index(points: Points, rows: Array, panel: Panel) -> None:
    # A counting sort by feature. The counts sit two places up, so that filling leaves the starts.
    starts = panel.starts
    for feature in range(len(starts)):
        starts[feature] = 0
    for row in rows:
        for feature in points.features[points.starts[row] : points.starts[row + 1]]:
            starts[feature + 2] += 1
    for feature in range(1, len(starts)):
        starts[feature] += starts[feature - 1]
    for column in range(len(rows)):
        row = rows[column]
        for entry in range(points.starts[row], points.starts[row + 1]):
            cursor = points.features[entry] + 1
            panel.columns[starts[cursor]] = column
            panel.values[starts[cursor]] = points.values[entry]
            starts[cursor] += 1


@helper
def pack(points: Points, rows: Array, panel: Panel) -> None:
    """Put the given rows in the panel, as its columns."""
    if len(points.squared_norms):
        for column in range(len(rows)):
            panel.squared_norms[column] = points.squared_norms[rows[column]]
    if points.layout == DENSE:
        _pack_tiles(points, rows, panel)
    elif points.layout == SPARSE:
        _pack_index(points, rows, panel)
    else:
        for column in range(padded(len(rows))):
            panel.columns[column] = rows[min(column, len(rows) - 1)]


@compiled
def _pack_from_python(points: Points, rows: Array, panel: Panel) -> None:
    pack(points, rows, panel)


def panel_of(points: Points, rows: Array) -> Panel:
    """Arrange the given rows as a new panel."""
    panel = new_panel(points, len(rows))
    _pack_from_python(points, plain(rows, np.uint32), panel)
    return panel
