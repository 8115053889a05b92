"""A warp's numbers, and what they do to rows."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, Matrix, plain
from duelsvm.core.piecewise import map_columns
from duelsvm.core.sparse import leading_columns, scaled_columns
from duelsvm.lazy import computed_once


@dataclass(frozen=True, eq=False)
class Curves:
    """A curve for each of the first columns, and a plain factor for the sparse ones after them.

    The first and last knots lie outside the training rows, and a curve goes straight on beyond
    them. So a far row still looks far.
    """

    knots: Array
    """(curved columns, knots)"""
    heights: Array
    features: Array
    """The later columns that are kept. The others were 0 in every training row."""
    factors: Array

    @computed_once
    def slopes(self) -> Array:
        """Give each piece's slope, which is 0 where two knots are one."""
        rises, runs = np.diff(self.heights), np.diff(self.knots)
        return np.asarray(np.divide(rises, runs, out=np.zeros(runs.shape), where=runs > 0))

    def curved(self, X: Matrix) -> Array:
        """Map the columns that have a curve."""
        head = leading_columns(X, len(self.knots))
        knots, heights = plain(self.knots, np.float64), plain(self.heights, np.float64)
        map_columns(knots, heights, self.slopes, head, out := np.empty(head.shape))
        return out

    def apply(self, X: Matrix) -> Matrix:
        """Map rows. They stay sparse if any column has no curve."""
        if (n_curved := len(self.knots)) == X.shape[1]:
            return self.curved(X)
        rest = scaled_columns(sp.csr_array(X), self.features, self.factors)
        if not n_curved:
            return rest
        return sp.hstack([sp.csr_array(self.curved(X)), rest[:, n_curved:]], format="csr")

    def stretched(self, curves_by: float, factors_by: float) -> "Curves":
        """Multiply the outputs."""
        return replace(self, heights=self.heights * curves_by, factors=self.factors * factors_by)
