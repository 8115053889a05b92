"""Choosing the few vectors in whose span a model's planes nearly lie."""

from itertools import pairwise

import numpy as np
import scipy.sparse as sp
from scipy.linalg import solve
from scipy.optimize import minimize

from duelsvm.core.arrays import Array, Matrix, starts_of
from duelsvm.core.kernels.catalogue import function_of
from duelsvm.core.kernels.functions.rbf import RBF
from duelsvm.core.kernels.layout import densified, squared_norms
from duelsvm.core.machine.model import Machine
from duelsvm.training.data.clustering import k_means

STEPS = 10  # of moving the vectors; the first few bring most of the gain
RIDGE = 1e-5
MAX_PLANES = 512  # More are mixed at random into so many.
CHUNK_VECTORS = 2048


def _share_out(n_support: Array, n_vectors: int) -> Array:
    """Give each class one vector, and the others in proportion to those that it has."""
    firsts = np.minimum(n_support, 1)
    ends = starts_of(n_support - firsts) * (n_vectors - firsts.sum()) // (n_support - firsts).sum()
    return np.asarray(firsts + np.diff(ends))


def _rbf(A: Array, B: Array) -> Array:
    values = 2 * (A @ B.T)
    values -= squared_norms(A).astype(A.dtype)[:, None]
    values -= squared_norms(B).astype(A.dtype)
    return np.asarray(np.exp(np.minimum(values, 0, out=values), out=values))


def _moved(basis: Array, machine: Machine) -> Array:
    """Move the vectors Z so that more of each plane's w = Σ α φ(s) lies in their span.

    The part that does has the squared length bᵀ K(Z, Z)⁻¹ b, where b = K(Z, S) α.
    """
    vectors, planes = densified(machine.vectors), machine.coefficients
    centre, unit = vectors.mean(axis=0), np.sqrt(machine.kernel.gamma)
    support = ((vectors - centre) * unit).astype(np.float32)
    if (n_planes := planes.shape[0]) > MAX_PLANES:
        alpha = planes.T @ np.random.default_rng(0).normal(size=(n_planes, MAX_PLANES))
    else:
        alpha = planes.T.toarray()
    alpha = (alpha / np.abs(alpha).max()).astype(np.float32)
    chunks = [slice(at, at + CHUNK_VECTORS) for at in range(0, len(support), CHUNK_VECTORS)]

    def loss(flat: Array) -> tuple[float, Array]:
        Z = flat.reshape(basis.shape)
        single, own = Z.astype(np.float32), _rbf(Z, Z)
        across = [_rbf(single, support[chunk]) for chunk in chunks]
        b = np.sum(
            [values @ alpha[it] for values, it in zip(across, chunks, strict=True)], 0, float
        )
        beta = solve(own + RIDGE * np.eye(len(Z)), b, assume_a="pos")
        own *= beta @ beta.T
        slope = own @ Z - own.sum(axis=1)[:, None] * Z
        for values, chunk in zip(across, chunks, strict=True):
            values *= beta.astype(np.float32) @ alpha[chunk].T
            slope += values.sum(axis=1)[:, None] * Z - values @ support[chunk]
        return -float((beta * b).sum()), 4 * slope.ravel()

    start, options = ((basis - centre) * unit).ravel(), {"maxiter": STEPS, "maxfun": 2 * STEPS}
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options=options | {"maxcor": 5})
    return np.asarray(found.x.reshape(basis.shape) / unit + centre)


def choose_basis(machine: Machine, n_support: Array, n_vectors: int) -> tuple[Matrix, Array]:
    """Give the basis, class by class, and how many of its vectors come from each class."""
    vectors, pulls = densified(machine.vectors), abs(machine.coefficients).sum(axis=0)
    pulls = np.maximum(pulls, 1e-6 * pulls.max())
    spans, quotas = pairwise(starts_of(n_support)), _share_out(n_support, n_vectors)
    centres = [
        k_means(vectors[a:b], quota, pulls[a:b]) if quota else vectors[:0]
        for (a, b), quota in zip(spans, quotas.tolist(), strict=True)
    ]
    sizes = np.array([own.shape[0] for own in centres])
    if sp.issparse(vectors):  # Moving them would fill them in.
        return sp.vstack(centres, format="csr"), sizes
    basis, is_rbf = (
        np.vstack(centres),
        function_of(machine.kernel) is RBF and machine.kernel.gamma > 0,
    )
    return _moved(basis, machine) if is_rbf else basis, sizes
