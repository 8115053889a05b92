"""Density memberships: a row among its own kind weighs more than one among strangers.

Take the ball of some radius around a row. Its membership is the weight of its own class in that
ball, over the most that any row of its class has, times its own class's share of the ball.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import TypeVar

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.kernels.layout import densified
from duelsvm.core.sparse import compacted
from duelsvm.native.threads import count_threads, map_in_threads

Found = TypeVar("Found")

NEIGHBOUR = 10  # the automatic radius is the median distance to this nearest other row
ON_THE_SPHERE = 1 + 1e-9  # gridded data puts rows at exactly the radius
NEIGHBOURS_AT_ONCE = 2**23  # the most that one thread may have to list
TREE_FEATURES = 12  # up to here a k-d tree beats comparing all rows


def memberships(
    X: Matrix, labels: Array, weights: Array, radius: float | None, n_jobs: int | None
) -> Array:
    """Compute every row's membership. Weights are repetitions; a row with none gets 0."""
    from sklearn.neighbors import NearestNeighbors  # Most fits need not wait for it to load.

    result = np.zeros(len(labels))
    rows = np.flatnonzero(weights)
    if not len(rows):
        return result
    labels = labels[rows]
    weights = weights[rows]

    # Merge equal rows, whose lists of neighbours would otherwise grow with their square.
    points, point_of = _distinct_rows(densified(compacted(X[rows])))
    n_points, n_features = points.shape
    if not sp.issparse(points):
        points = points - points.mean(axis=0)  # Distances by dot products need it.
    by_tree = not sp.issparse(points) and n_features <= TREE_FEATURES
    index = NearestNeighbors(algorithm="kd_tree" if by_tree else "brute").fit(points)
    n_threads = count_threads(n_jobs) if by_tree else 1  # Brute force brings its own threads.
    step = max(16, NEIGHBOURS_AT_ONCE // n_points)

    def in_chunks(query: Callable[[int, Matrix], Found]) -> list[Found]:
        starts = range(0, n_points, step)
        return map_in_threads(lambda at: query(at, points[at : at + step]), starts, n_threads)

    if radius is None:
        n_neighbours = min(NEIGHBOUR + 1, n_points)
        found = in_chunks(lambda _, chunk: index.kneighbors(chunk, n_neighbours))
        distances, neighbours = (np.concatenate(part) for part in zip(*found, strict=True))
        copies = np.bincount(point_of, np.maximum(weights, 1))
        radius = _automatic_radius(distances, neighbours, copies, np.bincount(point_of, weights))

    # Weigh each class in each point's ball.
    by_class = sp.csr_array((weights, (point_of, labels)))

    def weigh_balls(start: int, chunk: Matrix) -> Matrix:
        balls = sp.csr_array(index.radius_neighbors_graph(chunk, radius * ON_THE_SPHERE))
        itself = sp.eye_array(chunk.shape[0], n_points, k=start, format="csr")
        return balls.maximum(itself) @ by_class

    in_ball = sp.vstack(in_chunks(weigh_balls), format="csr")
    own_class = in_ball[point_of, labels]
    all_classes = in_ball.sum(axis=1)[point_of]
    densest = np.zeros(labels.max() + 1)
    np.maximum.at(densest, labels, own_class)
    result[rows] = own_class / densest[labels] * own_class / all_classes
    return result


def _distinct_rows(X: Matrix) -> tuple[Matrix, Array]:
    """Give the distinct rows, and each row's number among them."""
    if sp.issparse(X):
        keys = [X.indices[a:b].tobytes() + X.data[a:b].tobytes() for a, b in pairwise(X.indptr)]
    else:
        keys = [row.tobytes() for row in X + 0.0]  # which turns -0.0 into 0.0
    first_with: dict[bytes, int] = {}
    first_equal = np.array([first_with.setdefault(key, row) for row, key in enumerate(keys)])
    firsts, number_of = np.unique(first_equal, return_inverse=True)
    return X[firsts], number_of


def _automatic_radius(distances: Array, neighbours: Array, copies: Array, weights: Array) -> float:
    """Give the median distance to the 10th other row; among distinct rows, if that is 0.

    The first two arrays are of shape (points, neighbours), nearest first. The others say how many
    rows, and how much weight, each point stands for.
    """
    n_others = np.cumsum(copies[neighbours], axis=1) - 1
    reached = np.minimum((n_others < NEIGHBOUR).sum(axis=1), neighbours.shape[1] - 1)
    # The first neighbour is the row itself, whatever rounding made of its distance.
    tenth = np.where(reached == 0, 0.0, distances[np.arange(len(reached)), reached])
    order = np.argsort(tenth)
    passed = np.cumsum(weights[order])
    middle = [passed.searchsorted(passed[-1] / 2, side) for side in ("left", "right")]
    median = tenth[order[np.minimum(middle, len(tenth) - 1)]].mean()
    return float(median or np.median(distances[:, -1]) or 1.0)
