"""k-means, with a result that depends on neither chance nor the number of threads."""

import os
import threading
import warnings
from functools import cache

import numpy as np
import scipy.sparse as sp
from threadpoolctl import ThreadpoolController

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.sparse import compacted

ROUNDS = 15
_ONE_AT_A_TIME = threading.Lock()  # The limit on threads, and the warnings, are the process's.
if hasattr(os, "register_at_fork"):  # A child must inherit neither the lock nor that limit.
    os.register_at_fork(
        before=_ONE_AT_A_TIME.acquire,
        after_in_parent=_ONE_AT_A_TIME.release,
        after_in_child=_ONE_AT_A_TIME.release,
    )


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def means_of(X: Matrix, cluster_of: Array, weights: Array) -> Matrix:
    """Give the weighted mean of each cluster that has rows. Sparse rows have sparse means."""
    _, cluster_of = np.unique(cluster_of, return_inverse=True)
    shares = weights / np.bincount(cluster_of, weights)[cluster_of]
    means = sp.csr_array((shares, (cluster_of, np.arange(len(shares))))) @ X
    return means.sorted_indices() if sp.issparse(means) else means


def k_means(X: Matrix, n_clusters: int, weights: Array | None = None) -> Matrix:
    """Give up to `n_clusters` centres: fewer, if the rows are not so many different points."""
    from sklearn.cluster import KMeans  # It takes longer to import than a small fit takes.

    weights, points = np.ones(X.shape[0]) if weights is None else weights, X
    if sp.issparse(X):  # Its centres are dense, so leave out the unused columns.
        points = compacted(X)
        points.indices, points.indptr = np.int32(points.indices), np.int32(points.indptr)
    model = KMeans(min(n_clusters, X.shape[0]), n_init=1, max_iter=ROUNDS, random_state=0)
    with _ONE_AT_A_TIME, _libraries().limit(limits=1), warnings.catch_warnings(action="ignore"):
        return means_of(X, model.fit(points, sample_weight=weights).labels_, weights)
