"""Distances between the classes' centres, from which the tree grows."""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import solve_triangular
from scipy.spatial.distance import pdist, squareform

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.sparse import compacted

TREE_METRICS = ("euclidean", "seuclidean", "mahalanobis", "manhattan")
SHRINKAGE = 0.1  # of the pooled covariance towards its diagonal, so that it can be inverted
MAX_MAHALANOBIS_FEATURES = 5000


def _dense(X: Matrix) -> Array:
    return np.asarray(X.toarray() if sp.issparse(X) else X)


def centre_distances(
    X: Matrix, labels: Array, weights: Array, n_classes: int, metric: str
) -> Array:
    """Give the (classes, classes) distances between weighted means."""
    X = compacted(X) if sp.issparse(X) else X - X[0]  # so that no offset swamps the variances
    if metric == "mahalanobis" and X.shape[1] > MAX_MAHALANOBIS_FEATURES:
        raise ValueError(
            f"tree_metric='mahalanobis' takes at most {MAX_MAHALANOBIS_FEATURES:,} features, "
            f"not {X.shape[1]:,}. Use 'seuclidean'."
        )
    totals = np.bincount(labels, weights, n_classes)
    shares = weights / np.where(totals > 0, totals, 1)[labels]
    averaging = sp.csr_array((shares, (labels, np.arange(len(labels)))), (n_classes, len(labels)))
    centres = _dense(averaging @ X)
    if metric in ("seuclidean", "mahalanobis"):
        overall = weights @ (X.multiply(X) if sp.issparse(X) else X * X)
        # A feature that is constant within classes separates them best, but not infinitely so.
        within = np.maximum(overall - totals @ centres**2, 1e-12 * overall)
        spread = np.sqrt(np.where(within > 0, within, 1))
        if metric == "mahalanobis":
            scatter = _dense(X.T @ (sp.diags_array(weights) @ X)) - (centres.T * totals) @ centres
            correlation = (1 - SHRINKAGE) * scatter / np.outer(spread, spread)
            np.fill_diagonal(correlation, 1)
            root = np.linalg.cholesky(correlation)
            centres = solve_triangular(root, (centres / spread).T, lower=True).T
        else:
            centres = centres / spread
    distances: Array = squareform(
        pdist(centres, "cityblock" if metric == "manhattan" else "euclidean")
    )
    return distances
