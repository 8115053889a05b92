"""The fitted attributes of a kernel classifier, in scikit-learn's layout."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.machine.model import Machine


def libsvm_layout(machine: Machine, n_support: Array) -> Array:
    """Lay pairs' coefficients out as (classes - 1, support vectors): a row for each opponent."""
    n_classes, planes = len(n_support), machine.coefficients
    both = np.add(*np.triu_indices(n_classes, 1)).astype(np.int32)
    own = np.repeat(np.arange(n_classes, dtype=np.int32), n_support)[planes.indices]
    opponent = np.repeat(both, np.diff(planes.indptr)) - own
    layout = np.zeros((n_classes - 1, planes.shape[1]))
    layout[opponent - (opponent > own), planes.indices] = planes.data
    return layout


class Attributes:
    """Views of a machine that few callers need, so each is made when it is first asked for."""

    def __init__(
        self, machine: Machine, n_support: Array, is_pairwise: bool, is_compressed: bool = False
    ) -> None:
        self.machine, self.n_support, self.is_compressed = machine, n_support, is_compressed
        self.in_libsvm_layout = is_pairwise and not (len(machine.scales) or is_compressed)
        # A single plane is positive for the first class; scikit-learn's is for the second.
        self.sign = -1.0 if len(n_support) == 2 and len(machine.biases) == 1 else 1.0

    @cached_property
    def dual_coef(self) -> Matrix:
        """Give the support vectors' coefficients."""
        if not self.in_libsvm_layout:
            return self.sign * self.machine.coefficients
        layout = libsvm_layout(self.machine, self.n_support)
        layout *= self.sign
        return sp.csr_array(layout) if sp.issparse(self.machine.vectors) else layout

    @cached_property
    def coef(self) -> Matrix:
        """Give each linear plane's normal, read-only, since prediction would not see a change."""
        coef = self.sign * (self.machine.coefficients @ self.machine.vectors)
        (coef.data if sp.issparse(coef) else coef).flags.writeable = False
        return coef

    def __reduce__(self) -> tuple[type, tuple[Machine, Array, bool, bool]]:
        """Leave the views out of a pickle."""
        return Attributes, (self.machine, self.n_support, self.in_libsvm_layout, self.is_compressed)
