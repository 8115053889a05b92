"""Density memberships as a function of their own."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from duelsvm.core.arrays import Array
from duelsvm.estimators.inputs import as_sample
from duelsvm.estimators.parameters import RULES, check_parameters
from duelsvm.training.data.membership import memberships


def density_membership(
    X: Any, y: Any, radius: float | None = None, *, sample_weight: Any = None
) -> Array:
    """Rate how much each row lies among its own class. The lowest are the likeliest mislabelled.

    With `same` the rows of its class within `radius` of a row, itself included, and `all` those
    of any class, its membership is ``same / (largest same in its class) * same / all``.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows, scaled as they will be for training.
    y : array-like of shape (n_samples,)
        Their labels.
    radius : float, default=None
        A Euclidean distance. By default, the median distance to the 10th nearest other row.
    sample_weight : array-like of shape (n_samples,), default=None
        How many rows each one stands for.

    Returns
    -------
    ndarray of shape (n_samples,)
        Memberships in (0, 1], or 0 for a row of no weight.
    """
    check_parameters("density_membership", {"radius": radius}, radius=RULES["membership_radius"])
    sample = as_sample(check_array(X, accept_sparse="csr", dtype=np.float64), y, sample_weight)
    return memberships(sample.X, sample.labels, sample.weights, radius, n_jobs=-1)
