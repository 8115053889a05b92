"""Density memberships: a row among its own kind weighs more than one among strangers."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.kernels.layout import densified
from duelsvm.core.sparse import compacted
from duelsvm.native.threads import count_threads, map_in_threads

NEIGHBOUR = 10  # the automatic radius is the median distance to this nearest other row
ON_THE_SPHERE = 1 + 1e-9  # gridded data puts rows at exactly the radius
NEIGHBOURS_AT_ONCE = 2**23  # the most that one thread may have to list
TREE_FEATURES = 12  # up to here a k-d tree beats comparing all rows


def _distinct_rows(X: Matrix) -> tuple[Matrix, Array]:
    """Merge equal rows, whose lists of neighbours would otherwise grow with their square."""
    if sp.issparse(X):
        bounds = zip(X.indptr[:-1], X.indptr[1:], strict=True)
        keys = [X.indices[a:b].tobytes() + X.data[a:b].tobytes() for a, b in bounds]
    else:
        keys = [row.tobytes() for row in X + 0.0]  # which turns -0.0 into 0.0
    first_of: dict[bytes, int] = {}
    twins = np.array([first_of.setdefault(key, row) for row, key in enumerate(keys)])
    firsts, place = np.unique(twins, return_inverse=True)
    return X[firsts], place


def _weighted_median(values: Array, weights: Array) -> float:
    order = np.argsort(values)
    passed = np.cumsum(weights[order])
    middle = [passed.searchsorted(passed[-1] / 2, side) for side in ("left", "right")]
    return float(values[order[np.minimum(middle, len(values) - 1)]].mean())


def _automatic_radius(distances: Array, neighbours: Array, copies: Array, weights: Array) -> float:
    """Give the median distance to the 10th other row; among distinct rows, if that is 0."""
    others = np.cumsum(copies[neighbours], axis=1) - 1
    reached = np.minimum((others < NEIGHBOUR).sum(axis=1), neighbours.shape[1] - 1)
    # The first neighbour is the row itself, whatever rounding made of its distance.
    tenth = np.where(reached == 0, 0.0, distances[np.arange(len(reached)), reached])
    return _weighted_median(tenth, weights) or float(np.median(distances[:, -1])) or 1.0


def memberships(
    X: Matrix, labels: Array, weights: Array, radius: float | None, n_jobs: int | None
) -> Array:
    """Compute every row's membership. Weights are repetitions; a row with none gets 0."""
    from sklearn.neighbors import NearestNeighbors  # Most fits need not wait for it to load.

    result, rows = np.zeros(len(labels)), np.flatnonzero(weights)
    if not len(rows):
        return result
    labels, weights = labels[rows], weights[rows]
    points, place = _distinct_rows(densified(compacted(X[rows])))
    n_points, is_dense = points.shape[0], not sp.issparse(points)
    if is_dense:
        points = points - points.mean(axis=0)  # Distances by dot products need it.
    by_tree = is_dense and points.shape[1] <= TREE_FEATURES
    index = NearestNeighbors(algorithm="kd_tree" if by_tree else "brute").fit(points)
    step = max(16, NEIGHBOURS_AT_ONCE // n_points)

    def in_chunks(query: Any) -> list[Any]:
        # The brute-force search brings its own threads.
        n_threads = count_threads(n_jobs) if by_tree else 1
        return map_in_threads(
            lambda start: query(start, points[start : start + step]),
            range(0, n_points, step),
            n_threads,
        )

    if radius is None:
        k = min(NEIGHBOUR + 1, n_points)
        found = in_chunks(lambda _, chunk: index.kneighbors(chunk, k))
        distances, neighbours = (np.concatenate(part) for part in zip(*found, strict=True))
        copies = np.bincount(place, np.maximum(weights, 1))
        radius = _automatic_radius(distances, neighbours, copies, np.bincount(place, weights))

    by_class = sp.csr_array((weights, (place, labels)))

    def count(start: int, chunk: Matrix) -> Matrix:
        balls = sp.csr_array(index.radius_neighbors_graph(chunk, radius * ON_THE_SPHERE))
        itself = sp.eye_array(chunk.shape[0], n_points, k=start, format="csr")
        return balls.maximum(itself) @ by_class

    in_ball = sp.vstack(in_chunks(count), format="csr")
    same, everyone = in_ball[place, labels], in_ball.sum(axis=1)[place]
    densest = np.zeros(labels.max() + 1)
    np.maximum.at(densest, labels, same)
    result[rows] = same / densest[labels] * same / everyone
    return result
