"""A basis: a few vectors in whose span all of a model's planes lie.

With k(x) a row's kernel values against the basis, and W the basis's *whitening*, the features
φ(x) = k(x)·W have the kernel as their dot product, as far as the span holds it. That is Nyström's
method. A linear model w of those features is the plane whose coefficients on the basis are W·w.
"""

import numpy as np
from scipy.linalg import lapack

from duelsvm.core.arrays import Array, Matrix, aligned_empty
from duelsvm.core.kernels.functions import Kernel
from duelsvm.core.kernels.gram import Request, fill_rows
from duelsvm.core.kernels.layout import densified
from duelsvm.core.kernels.precision import prepare
from duelsvm.core.machine.model import Machine
from duelsvm.core.machine.scorer import Scorer

# A vector is needless if the others leave less than this share of the longest one's square.
LEAST_RESIDUAL = 1e-9


class Basis:
    """Some vectors, and their whitening."""

    def __init__(self, kernel: Kernel, vectors: Matrix) -> None:
        self._machine = Machine.of_kernel(kernel, vectors)
        self._scorer = self._machine.exact
        factor, self.order = _pivoted_cholesky(self.values(vectors))
        """The vector that each feature adds to the span. The first features say most, and need
        only their own vectors. A needless vector has no feature."""
        self.mean_squares = np.einsum("ij,ij->j", factor, factor) / len(factor)  # of the features
        self.whitening: Array = np.zeros(factor.shape)  # (vectors, features)
        if len(self.order):
            inverse, _ = lapack.dtrtri(factor[: len(self.order)], lower=1, overwrite_c=1)
            self.whitening[self.order] = inverse.T

    def choose_float_type(self, tolerance: float) -> tuple[type, float]:
        """Give kernel values in float32 from now on, if features then err by under a tolerance.

        Return the type, and the error to expect of a row's features.
        """
        prepared = prepare(densified(self._machine.vectors), self._machine.kernel)
        magnification = float(np.linalg.norm(self.whitening))
        if prepared.noise * magnification < tolerance:
            self._scorer = Scorer(self._machine, np.float32, prepared)
            return np.float32, prepared.noise * magnification
        rounding = np.finfo(np.float64).eps * np.abs(prepared.diagonal).max()
        return np.float64, float(8 * rounding * magnification)

    def values(self, X: Matrix) -> Array:
        """Give the (rows, vectors) kernel values."""
        kernel, panel, stride = self._scorer.expansion
        rows = np.arange(X.shape[0])
        out = aligned_empty(len(rows) * stride, self._scorer.dtype)
        request = Request(rows.astype(np.uint32), rows * stride, out)
        fill_rows(kernel, self._scorer.points(X), panel, request, stride)
        return out.reshape(len(rows), stride)[:, : len(self._machine.support)]


def _pivoted_cholesky(own_values: Array) -> tuple[Array, Array]:
    """Give the vectors' own features, with the pivots' rows first, and those pivots."""
    if not np.isfinite(own_values).all():
        raise ValueError(
            "The kernel's values overflowed. Scale the features, or lower gamma or degree."
        )
    least = LEAST_RESIDUAL * abs(own_values.diagonal().max())
    factor, pivots, rank, _ = lapack.dpstrf(own_values.T, least, lower=1, overwrite_a=1)
    return np.triu(factor.T[:rank]).T, pivots[:rank] - 1
