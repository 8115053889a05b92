"""Measuring what float32 kernel values do to a plane, where a bound would be far too wide."""

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.core.kernels.kernel import Kernel
from duelsvm.core.kernels.layout import shifted, squared_norms
from duelsvm.core.kernels.precision import Prepared
from duelsvm.core.machine.model import Machine
from duelsvm.core.machine.scorer import Scorer

N_SPREAD, N_FARTHEST = 96, 32  # the vectors at which it is measured
MARGIN = 2  # for the rest: the worst of a million normal errors is twice that of a hundred


def measure_rounding(kernel: Kernel, data: Prepared, rows: Array, coefficients: Array) -> float:
    """Estimate the largest error of a plane at its own vectors, which are the given rows."""
    vectors = data.X[rows]
    # Those far from the centre lose most digits.
    farthest = np.argsort(squared_norms(shifted(vectors, data.centre)))[-N_FARTHEST:]
    probes = np.union1d(farthest, np.linspace(0, len(rows) - 1, N_SPREAD).astype(int))
    each = Machine.of_kernel(kernel, vectors)
    rough, exact = (Scorer(each, it, data._replace(X=vectors)) for it in (np.float32, np.float64))
    errors = [
        np.einsum("ij,j->i", rough.scores(chunk) - exact.scores(chunk), coefficients)
        for chunk in map(vectors.__getitem__, exact.in_chunks(probes))
    ]
    return MARGIN * float(np.abs(np.concatenate(errors)).max())
