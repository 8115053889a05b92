"""How much each feature moves the chosen model's scores."""

import numpy as np

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.kernels.catalogue import function_of
from duelsvm.core.machine.gradients import squared_gradients
from duelsvm.core.machine.model import Machine
from duelsvm.core.sparse import compacted
from duelsvm.steps.warp.curves import Curves


def _of_sparse(machine: Machine, features: Array) -> Array:
    """Go by each plane's linear part, since gradients would be dense."""
    vectors, kernel = compacted(machine.vectors, features), machine.kernel
    function, planes = function_of(kernel), machine.coefficients
    assert function.slope
    slope = 2 * function.slope(kernel, function.values(kernel, np.ones(1)))
    squares = np.diff(planes.indptr) @ (planes @ vectors).power(2) * slope**2
    return np.asarray(squares * (vectors.power(2).mean(axis=0) - vectors.mean(axis=0) ** 2))


def feature_weights(
    curves: Curves, machine: Machine, X: Matrix, n_threads: int
) -> dict[int, float]:
    """Give the squared gradient along each feature, times that feature's variance."""
    n_curved = len(curves.knots)
    squares = squared_gradients(machine, n_curved, n_threads).sum(axis=0)
    weights = dict(enumerate((squares * curves.curved(X).var(axis=0)).tolist()))
    if len(curves.features) and len(machine.support):
        later = _of_sparse(machine, curves.features).clip(0)
        weights |= dict(zip(curves.features.tolist(), later.tolist(), strict=True))
    return weights
