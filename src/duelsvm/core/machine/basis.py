"""A basis: a few vectors in whose span all of a model's planes lie.

With k(x) a row's kernel values against the basis, and W the basis's *whitening*, the features
φ(x) = k(x)·W have the kernel as their dot product, as far as the span holds it. That is Nyström's
method. A linear model w of those features is the plane whose coefficients on the basis are W·w.
"""

import numpy as np

from duelsvm.core.arrays import Array, Matrix, aligned_empty
from duelsvm.core.kernels.functions import Kernel
from duelsvm.core.kernels.gram import Request, fill_rows
from duelsvm.core.kernels.layout import densified
from duelsvm.core.kernels.precision import prepare
from duelsvm.core.lapack import invert_triangle, pivoted_cholesky
from duelsvm.core.machine.model import Machine
from duelsvm.core.machine.scorer import Scorer

# A vector is needless if the others leave less than this share of the longest one's square.
LEAST_RESIDUAL = 1e-9


class Basis:
    """Some vectors, and their whitening."""

    def __init__(self, kernel: Kernel, vectors: Matrix) -> None:
        self._machine = Machine.of_kernel(kernel, vectors)
        self._scorer = self._machine.exact
        own_values = self.values(vectors)
        if not np.isfinite(own_values).all():
            raise ValueError(
                "The kernel's values overflowed. Scale the features, or lower gamma or degree."
            )
        least = LEAST_RESIDUAL * float(abs(own_values.diagonal().max()))
        features, self.order = pivoted_cholesky(own_values, least)
        """The vector that each feature adds to the span. The first features say most, and need
        only their own vectors. A needless vector has no feature."""
        self.mean_squares = np.einsum("ij,ij->i", features, features) / len(own_values)
        of_pivots = features[:, : len(self.order)]
        self.whitening: Array = np.zeros((len(own_values), len(self.order)))  # vectors by features
        if len(self.order):
            invert_triangle(of_pivots)
            self.whitening[self.order] = of_pivots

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
